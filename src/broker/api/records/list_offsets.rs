//! ListOffsets.

use std::collections::BTreeSet;

use kafka_protocol::messages::list_offsets_request::ListOffsetsTopic;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, partitions_of, repeated,
};
use crate::broker::partition::Asker;
use crate::model::kafka::{ErrorCode, Isolation, TopicPartition};

fn named(topic: &ListOffsetsTopic) -> impl Iterator<Item = TopicPartition> {
    let indexes = topic.partitions.iter().map(|asked| &asked.partition_index);
    partitions_of(topic.name.as_str(), indexes)
}

impl Handler for ListOffsetsRequest {
    type Response = ListOffsetsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(self.topics.iter().flat_map(named));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let version = call.version;
        let broker = call.broker;
        let asker = match self.replica_id.0 {
            -1 => Asker::Consumer(Isolation::from_wire(self.isolation_level)),
            -2 => Asker::Debugger,
            _ => Asker::Replica,
        };
        let twice = repeated(self.topics.iter().flat_map(named));
        let mut seen = BTreeSet::new();
        let topics = self.topics.iter().map(|topic| {
            let rows = named(topic).zip(&topic.partitions);
            let once = rows.filter(|(id, _)| seen.insert(id.clone()));
            let answers = once.map(|(id, asked)| {
                let result = call.attempt_partition(&id, || {
                    if twice.contains(&id) {
                        return Err(ErrorCode::InvalidRequest.into());
                    }
                    if version < first_version_with(asked.timestamp) {
                        return Err(ErrorCode::UnsupportedVersion.into());
                    }
                    let partition = engine.topics().partition(&id)?;
                    let epoch = asked.current_leader_epoch;
                    let found = partition.list_offset(broker, epoch, asker, asked.timestamp);
                    found.map_err(|refusal| match (refusal.error, version) {
                        (ErrorCode::OffsetNotAvailable, ..5) => {
                            ErrorCode::LeaderNotAvailable.into()
                        }
                        _ => refusal,
                    })
                });
                let mut answer = ListOffsetsPartitionResponse::default()
                    .with_partition_index(id.partition)
                    .with_error_code(code(&result));
                if let Ok(Some((offset, timestamp, epoch))) = result {
                    answer.offset = offset;
                    answer.timestamp = timestamp;
                    answer.leader_epoch = if version >= 4 { epoch } else { -1 };
                }
                answer
            });
            ListOffsetsTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(answers.collect())
        });
        Outcome::Reply(ListOffsetsResponse::default().with_topics(topics.collect()))
    }
}

/// Negative timestamps stand for places in the log, and were added one by one.
fn first_version_with(timestamp: i64) -> i16 {
    match timestamp {
        -2.. => 0,
        -3 => 7,
        -4 => 8,
        -5 => 9,
        -6 => 11,
        _ => i16::MAX,
    }
}
