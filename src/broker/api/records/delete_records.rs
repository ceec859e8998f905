//! DeleteRecords v0-2. Replicas share one log start offset, so the reply never waits for a follower.

use std::collections::BTreeMap;

use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, partitions_of, text,
};
use crate::model::kafka::{Offset, TopicPartition};

fn offsets(request: &DeleteRecordsRequest) -> impl Iterator<Item = (TopicPartition, Offset)> {
    request.topics.iter().flat_map(|topic| {
        let indexes = topic.partitions.iter().map(|one| &one.partition_index);
        let offsets = topic.partitions.iter().map(|one| one.offset);
        partitions_of(topic.name.as_str(), indexes).zip(offsets)
    })
}

impl Handler for DeleteRecordsRequest {
    type Response = DeleteRecordsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(offsets(self).map(|(id, _)| id));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        // Of two offsets for one partition, the later counts.
        let offsets = BTreeMap::from_iter(offsets(&self));
        let rows = offsets.into_iter().map(|(id, offset)| {
            let result = call.attempt_partition(&id, || engine.delete_records(broker, &id, offset));
            let row = DeleteRecordsPartitionResult::default()
                .with_partition_index(id.partition)
                .with_error_code(code(&result));
            (id.topic, row.with_low_watermark(result.unwrap_or(-1)))
        });
        let topics = by_topic(rows).map(|(name, rows)| {
            DeleteRecordsTopicResult::default()
                .with_name(text(&name))
                .with_partitions(rows)
        });
        Outcome::Reply(DeleteRecordsResponse::default().with_topics(topics.collect()))
    }
}
