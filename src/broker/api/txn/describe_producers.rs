//! DescribeProducers v0. A follower gives the leader's answer, and a partition that is named twice is answered once.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, message};
use crate::broker::api::wire::rows::{partitions_of, selectable};
use crate::broker::engine::{Engine, Topics};
use crate::model::kafka::{BrokerId, ErrorCode, Refusal, TopicPartition};
use crate::model::request::RequestSummary;

fn named(topic: &TopicRequest) -> impl Iterator<Item = (TopicPartition, ())> {
    partitions_of(
        &topic.name,
        topic.partition_indexes.iter().map(|index| (*index, ())),
    )
}

impl Handler for DescribeProducersRequest {
    type Response = DescribeProducersResponse;
    const QUIET: bool = true;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary
            .partitions
            .extend(self.topics.iter().flat_map(named).map(selectable));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (broker, mut seen) = (call.broker, BTreeSet::new());
        let topics = self.topics.iter().map(|topic| {
            let partitions =
                named(topic)
                    .filter(|(id, ())| seen.insert(id.clone()))
                    .map(|(id, ())| {
                        let result = call.attempt_partition(&id, || producers(engine, broker, &id));
                        PartitionResponse::default()
                            .with_partition_index(id.partition)
                            .with_error_code(code(&result))
                            .with_error_message(message(&result))
                            .with_active_producers(result.unwrap_or_default())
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
    let partition = engine.topics.partition(id)?;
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
