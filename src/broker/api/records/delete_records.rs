//! DeleteRecords v0-2. Replicas share one log start offset, so the reply never waits for a follower.

use std::collections::BTreeMap;

use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::api::wire::rows::{by_topic, partitions_of, selectable};
use crate::broker::engine::Engine;
use crate::model::kafka::{Offset, TopicPartition};
use crate::model::request::RequestSummary;

fn offsets(request: &DeleteRecordsRequest) -> impl Iterator<Item = (TopicPartition, Offset)> {
    request.topics.iter().flat_map(|topic| {
        partitions_of(
            &topic.name,
            topic
                .partitions
                .iter()
                .map(|one| (one.partition_index, one.offset)),
        )
    })
}

impl Handler for DeleteRecordsRequest {
    type Response = DeleteRecordsResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.partitions.extend(offsets(self).map(selectable));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        // Of two offsets for one partition, the later counts.
        let rows = BTreeMap::from_iter(offsets(&self))
            .into_iter()
            .map(|(id, offset)| {
                let result = call.attempt_partition(&id, || {
                    engine.change_partition(&id, |partition, out| {
                        partition.delete_records(broker, offset, out)
                    })?
                });
                let row = DeleteRecordsPartitionResult::default()
                    .with_partition_index(id.partition)
                    .with_error_code(code(&result));
                (id.topic, row.with_low_watermark(result.unwrap_or(-1)))
            });
        let topics = by_topic(rows).into_iter().map(|(name, rows)| {
            DeleteRecordsTopicResult::default()
                .with_name(text(&name))
                .with_partitions(rows)
        });
        Outcome::Reply(DeleteRecordsResponse::default().with_topics(topics.collect()))
    }
}
