//! DescribeProducers v0. A follower gives the leader's answer, and a partition that is named twice is answered once.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, partitions_of,
};
use crate::broker::engine::Topics;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal, TopicPartition};

fn named(topic: &TopicRequest) -> impl Iterator<Item = TopicPartition> {
    partitions_of(topic.name.as_str(), &topic.partition_indexes)
}

impl Handler for DescribeProducersRequest {
    type Response = DescribeProducersResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(self.topics.iter().flat_map(named));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let mut seen = BTreeSet::new();
        let topics = self.topics.iter().map(|topic| {
            let once = named(topic).filter(|id| seen.insert(id.clone()));
            let partitions = once.map(|id| {
                let result = call.attempt_partition(&id, || producers(engine, broker, &id));
                let row = PartitionResponse::default()
                    .with_partition_index(id.partition)
                    .with_error_code(code(&result))
                    .with_error_message(message(&result))
                    .with_active_producers(result.unwrap_or_default());
                call.count(row)
            });
            TopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        Outcome::Reply(DescribeProducersResponse::default().with_topics(topics.collect()))
    }
}

fn producers(
    engine: &Engine,
    broker: BrokerId,
    id: &TopicPartition,
) -> Result<Vec<ProducerState>, Refusal> {
    Topics::check_name(&id.topic)?;
    let partition = engine.topics().partition(id)?;
    if !partition.has_replica_on(broker) {
        return Err(ErrorCode::NotLeaderOrFollower.into());
    }
    let producers = partition.log().producers().iter().map(|(id, state)| {
        ProducerState::default()
            .with_producer_id(id.into())
            .with_producer_epoch(state.epoch.into())
            .with_last_sequence(state.last_sequence().map_or(-1, |sequence| sequence.0))
            .with_last_timestamp(state.last_timestamp)
            .with_coordinator_epoch(state.coordinator_epoch)
            .with_current_txn_start_offset(state.transaction_first_offset.unwrap_or(-1))
    });
    Ok(producers.collect())
}
