//! AlterReplicaLogDirs v1-2. A broker has one directory, so no replica ever has to move.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};

use super::LOG_DIR;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, partitions_of, text,
};
use crate::model::kafka::{ErrorCode, TopicPartition};

fn moves(request: &AlterReplicaLogDirsRequest) -> impl Iterator<Item = (TopicPartition, &str)> {
    request.dirs.iter().flat_map(|dir| {
        let topics = dir.topics.iter();
        let ids = topics.flat_map(|topic| partitions_of(topic.name.as_str(), &topic.partitions));
        ids.map(|id| (id, dir.path.as_str()))
    })
}

impl Handler for AlterReplicaLogDirsRequest {
    type Response = AlterReplicaLogDirsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(moves(self).map(|(id, _)| id));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let rows = BTreeMap::from_iter(moves(&self))
            .into_iter()
            .map(|(id, path)| {
                let result = call.attempt_partition(&id, || {
                    if path != LOG_DIR {
                        return Err(ErrorCode::LogDirNotFound.into());
                    }
                    if !engine.topics().partition(&id)?.has_replica_on(broker) {
                        return Err(ErrorCode::ReplicaNotAvailable.into());
                    }
                    Ok(())
                });
                let row = AlterReplicaLogDirPartitionResult::default()
                    .with_partition_index(id.partition)
                    .with_error_code(code(&result));
                (id.topic, row)
            });
        let results = by_topic(rows).map(|(name, rows)| {
            AlterReplicaLogDirTopicResult::default()
                .with_topic_name(text(&name))
                .with_partitions(rows)
        });
        Outcome::Reply(AlterReplicaLogDirsResponse::default().with_results(results.collect()))
    }
}
