//! OffsetDelete v0.

use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::{group_result, on_known_partitions, topics_of};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, partitions_of,
};
use crate::model::kafka::TopicPartition;

impl Handler for OffsetDeleteRequest {
    type Response = OffsetDeleteResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
        summary.add_partitions(named(self));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let broker = call.broker;
        let result = group_result(call, engine.check_offset_delete(broker, group));
        let refused_by_fault = call.before(None, None).is_err();
        let rows = named(&self).map(|id| (id, ()));
        let codes = on_known_partitions(engine, call, rows, |engine, rows| {
            if refused_by_fault {
                result.clone()?;
            }
            let partitions = Vec::from_iter(rows.into_iter().map(|(id, ())| id));
            engine.delete_offsets(broker, group, &partitions)
        });
        if result.is_err() {
            return Outcome::Reply(OffsetDeleteResponse::default().with_error_code(code(&result)));
        }
        let topics = topics_of!(
            codes,
            OffsetDeleteResponseTopic,
            OffsetDeleteResponsePartition
        );
        Outcome::Reply(OffsetDeleteResponse::default().with_topics(topics))
    }
}

fn named(request: &OffsetDeleteRequest) -> impl Iterator<Item = TopicPartition> {
    request.topics.iter().flat_map(|topic| {
        let indexes = topic.partitions.iter().map(|row| &row.partition_index);
        partitions_of(topic.name.as_str(), indexes)
    })
}
