//! AddPartitionsToTxn. Clients use versions 0 to 3; the later ones are what Kafka's brokers send each other.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::coordinate;
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code};
use crate::broker::engine::Engine;
use crate::model::kafka::{ErrorCode, Producer, Refusal, TopicPartition};
use crate::model::request::RequestSummary;

impl Handler for AddPartitionsToTxnRequest {
    type Response = AddPartitionsToTxnResponse;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        let batched = self
            .transactions
            .iter()
            .map(|transaction| (&transaction.transactional_id, &transaction.topics));
        for (id, topics) in batched.chain([(
            &self.v3_and_below_transactional_id,
            &self.v3_and_below_topics,
        )]) {
            summary
                .transactional_ids
                .extend((!id.is_empty()).then(|| id.as_str().into()));
            topics.iter().for_each(|topic| {
                summary.add(
                    engine.topics.name(&topic.name),
                    topic.partitions.iter().copied(),
                )
            });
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
        }
        for transaction in self.transactions {
            let result = AddPartitionsToTxnResult::default().with_topic_results(add(
                &transaction,
                engine,
                call,
            ));
            response
                .results_by_transaction
                .push(result.with_transactional_id(transaction.transactional_id));
        }
        Outcome::Reply(response)
    }
}

fn add(
    transaction: &AddPartitionsToTxnTransaction,
    engine: &mut Engine,
    call: &mut Call,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let (id, producer) = (
        &transaction.transactional_id,
        Producer::new(transaction.producer_id.0, transaction.producer_epoch),
    );
    let mut partitions: Vec<(TopicPartition, Result<(), Refusal>)> = Vec::new();
    for topic in &transaction.topics {
        let name = engine.topics.name(&topic.name);
        partitions.extend(topic.partitions.iter().map(|&index| {
            (
                TopicPartition::new(name.clone(), index),
                call.before(Some(&name), Some(index)),
            )
        }));
    }
    // One unknown partition keeps all the others from being added.
    let all_known = partitions
        .iter()
        .all(|(partition, _)| engine.topics.contains(partition));
    let wanted: Vec<TopicPartition> = partitions
        .iter()
        .filter(|(_, result)| result.is_ok())
        .map(|(partition, _)| partition.clone())
        .collect();
    let added = if !all_known || wanted.is_empty() && !partitions.is_empty() {
        Err(ErrorCode::OperationNotAttempted.into())
    } else {
        coordinate(
            engine,
            call.broker,
            id,
            call.version >= 2,
            |engine| match transaction.verify_only {
                true => Ok(()),
                false => {
                    engine
                        .transactions
                        .add(id, producer, wanted, &engine.config, &mut engine.out)
                }
            },
        )
    };
    let mut answers = partitions.into_iter().map(|(partition, result)| {
        let result = result.and_then(|()| {
            engine.topics.partition(&partition)?;
            added.clone()?;
            if transaction.verify_only {
                engine.transactions.verify(id, producer, &partition)
            } else {
                Ok(())
            }
        });
        let code = code(&call.after_partition(&partition, None, result));
        AddPartitionsToTxnPartitionResult::default()
            .with_partition_index(partition.partition)
            .with_partition_error_code(code)
    });
    let by_topic = transaction.topics.iter().map(|topic| {
        let answers = answers.by_ref().take(topic.partitions.len()).collect();
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(answers)
    });
    by_topic.collect()
}
