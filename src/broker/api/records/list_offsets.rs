//! ListOffsets.

use std::collections::BTreeSet;

use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code};
use crate::broker::engine::Engine;
use crate::model::kafka::{ErrorCode, Isolation, TopicPartition};
use crate::model::request::RequestSummary;

impl Handler for ListOffsetsRequest {
    type Response = ListOffsetsResponse;
    const QUIET: bool = true;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        for topic in &self.topics {
            summary.add(
                engine.topics.name(&topic.name),
                topic
                    .partitions
                    .iter()
                    .map(|partition| partition.partition_index),
            );
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (version, broker, isolation) = (
            call.version,
            call.broker,
            Isolation::from_wire(self.isolation_level),
        );
        let named = self.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|partition| (&topic.name, partition.partition_index))
        });
        let mut seen = BTreeSet::new();
        let repeated: BTreeSet<_> = named.filter(|partition| !seen.insert(*partition)).collect();
        let mut response = ListOffsetsResponse::default();
        for topic in &self.topics {
            let name = engine.topics.name(&topic.name);
            let once = topic
                .partitions
                .iter()
                .filter(|asked| seen.remove(&(&topic.name, asked.partition_index)));
            let answers = once.map(|asked| {
                let id = TopicPartition::new(name.clone(), asked.partition_index);
                let result = call.attempt_partition(&id, || {
                    if repeated.contains(&(&topic.name, id.partition)) {
                        return Err(ErrorCode::InvalidRequest.into());
                    }
                    if version < first_version_with(asked.timestamp) {
                        return Err(ErrorCode::UnsupportedVersion.into());
                    }
                    match engine.topics.partition(&id)?.list_offset(
                        broker,
                        asked.current_leader_epoch,
                        isolation,
                        asked.timestamp,
                    ) {
                        Err(refusal)
                            if refusal.error == ErrorCode::OffsetNotAvailable && version < 5 =>
                        {
                            Err(ErrorCode::LeaderNotAvailable.into())
                        }
                        result => result,
                    }
                });
                let mut answer = ListOffsetsPartitionResponse::default()
                    .with_partition_index(id.partition)
                    .with_error_code(code(&result));
                if let Ok(Some((offset, timestamp, epoch))) = result {
                    (answer.offset, answer.timestamp, answer.leader_epoch) =
                        (offset, timestamp, if version >= 4 { epoch } else { -1 });
                }
                answer
            });
            response.topics.push(
                ListOffsetsTopicResponse::default()
                    .with_name(topic.name.clone())
                    .with_partitions(answers.collect()),
            );
        }
        Outcome::Reply(response)
    }
}

/// Negative timestamps stand for places in the log, and were added one by one.
fn first_version_with(timestamp: i64) -> i16 {
    match timestamp {
        -2.. => 0,
        -3 => 7,
        -4 => 8,
        -5 => 9,
        _ => i16::MAX,
    }
}
