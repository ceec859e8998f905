//! AddPartitionsToTxn. Clients use versions 0 to 3; the later ones are what Kafka's brokers send each other.

use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::caller;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, partitions_of,
};
use crate::model::acl::ResourceType;
use crate::model::kafka::{ErrorCode, Producer, TopicPartition};

fn named(
    topics: &[AddPartitionsToTxnTopic],
    engine: &Engine,
) -> impl Iterator<Item = TopicPartition> {
    let topics = topics.iter();
    topics.flat_map(|topic| partitions_of(engine.topics().name(&topic.name), &topic.partitions))
}

impl Handler for AddPartitionsToTxnRequest {
    type Response = AddPartitionsToTxnResponse;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        let is_old = summary.version < 4;
        let mut note = |id: &str, topics| {
            summary.add_transactional_id(id);
            summary.add_partitions(named(topics, engine));
        };
        for transaction in &self.transactions {
            note(&transaction.transactional_id, &transaction.topics);
        }
        if is_old {
            note(
                &self.v3_and_below_transactional_id,
                &self.v3_and_below_topics,
            );
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut response = AddPartitionsToTxnResponse::default();
        if call.version < 4 {
            let transaction = AddPartitionsToTxnTransaction::default()
                .with_transactional_id(self.v3_and_below_transactional_id)
                .with_producer_id(self.v3_and_below_producer_id)
                .with_producer_epoch(self.v3_and_below_producer_epoch)
                .with_topics(self.v3_and_below_topics);
            response.results_by_topic_v3_and_below = add(&transaction, engine, call);
        } else if call.access.check_request().is_err() {
            return Outcome::Reply(response.with_error_code(code(&call.attempt(|| Ok(())))));
        }
        for transaction in self.transactions {
            let result = AddPartitionsToTxnResult::default()
                .with_topic_results(add(&transaction, engine, call))
                .with_transactional_id(transaction.transactional_id);
            response.results_by_transaction.push(result);
        }
        Outcome::Reply(response)
    }
}

fn add(
    transaction: &AddPartitionsToTxnTransaction,
    engine: &mut Engine,
    call: &mut Call,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let id = transaction.transactional_id.as_str();
    let producer = Producer::new(transaction.producer_id.0, transaction.producer_epoch);
    let partitions = Vec::from_iter(named(&transaction.topics, engine));
    // One partition that is unknown or denied keeps all the others from being added.
    let is_allowed =
        |id: &TopicPartition| call.access.check(ResourceType::Topic, &id.topic).is_ok();
    let all_known = call.access.check_request().is_ok()
        && partitions
            .iter()
            .all(|id| engine.topics().contains(id) && is_allowed(id));
    let mut wanted = partitions.clone();
    wanted.retain(|partition| call.before_partition(partition).is_ok());
    let added = if !all_known || wanted.is_empty() && !partitions.is_empty() {
        Err(ErrorCode::OperationNotAttempted.into())
    } else if transaction.verify_only {
        engine.check_txn_coordinator(call.broker, id)
    } else {
        engine.add_partitions_to_transaction(caller(call, id, producer), wanted)
    };
    let mut answers = partitions.iter().map(|partition| {
        let result = call.attempt_partition(partition, || {
            engine.topics().partition(partition)?;
            added.clone()?;
            if transaction.verify_only {
                engine.transactions().verify(id, producer, partition)?;
            }
            Ok(())
        });
        AddPartitionsToTxnPartitionResult::default()
            .with_partition_index(partition.partition)
            .with_partition_error_code(code(&result))
    });
    let by_topic = transaction.topics.iter().map(|topic| {
        let answers = answers.by_ref().take(topic.partitions.len()).collect();
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(answers)
    });
    by_topic.collect()
}
