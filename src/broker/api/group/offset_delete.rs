//! OffsetDelete v0.

use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::{check_group, is_of_partition, on_known_partitions};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::api::wire::rows::{partitions_of, selectable};
use crate::broker::engine::Engine;
use crate::model::kafka::TopicPartition;
use crate::model::request::RequestSummary;

impl Handler for OffsetDeleteRequest {
    type Response = OffsetDeleteResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.groups.push(self.group_id.as_str().into());
        summary.partitions.extend(rows(self).map(selectable));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let checked = check_group(engine, call, group)
            .and_then(|()| Ok(engine.groups.check_offset_delete(group)?));
        let result = match call.attempt(|| checked.clone()) {
            Err(refusal) if is_of_partition(&refusal) => checked.clone(),
            result => result,
        };
        let unapplied = call.before(None, None).is_err();
        let applicable = if unapplied { result.clone() } else { checked };
        let codes = on_known_partitions(engine, call, rows(&self), |engine, rows| {
            let partitions = Vec::from_iter(rows.into_iter().map(|(id, ())| id));
            applicable.map_err(|refusal| refusal.error)?;
            engine.groups.delete_offsets(group, &partitions)
        });
        if result.is_err() {
            return Outcome::Reply(OffsetDeleteResponse::default().with_error_code(code(&result)));
        }
        let topics = codes.into_iter().map(|(topic, partitions)| {
            let partitions = partitions.into_iter().map(|(index, code)| {
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(code)
            });
            OffsetDeleteResponseTopic::default()
                .with_name(text(&topic))
                .with_partitions(partitions.collect())
        });
        Outcome::Reply(OffsetDeleteResponse::default().with_topics(topics.collect()))
    }
}

fn rows(request: &OffsetDeleteRequest) -> impl Iterator<Item = (TopicPartition, ())> {
    request.topics.iter().flat_map(|topic| {
        partitions_of(
            &topic.name,
            topic.partitions.iter().map(|p| (p.partition_index, ())),
        )
    })
}
