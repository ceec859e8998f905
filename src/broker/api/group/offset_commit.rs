//! OffsetCommit v2-9.

use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{close_if_too_long, commits, identity, on_known_partitions, position};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, text};
use crate::broker::api::wire::rows::{partitions_of, selectable};
use crate::broker::engine::Engine;
use crate::broker::group::{Committer, Position};
use crate::model::kafka::TopicPartition;
use crate::model::request::RequestSummary;

impl Handler for OffsetCommitRequest {
    type Response = OffsetCommitResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.groups.push(self.group_id.as_str().into());
        summary.partitions.extend(rows(self).map(selectable));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let names = self.topics.iter().map(|topic| topic.name.as_str());
        if let Some(close) = close_if_too_long(names.chain([group])) {
            return close;
        }
        let by = Committer {
            who: identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id_or_member_epoch,
            producer_id: None,
            knows_epochs: call.version >= 9,
            retention_ms: Some(self.retention_time_ms).filter(|ms| *ms != -1),
        };
        let checked = engine.brokers.check_group_coordinator(call.broker, group);
        let codes = on_known_partitions(engine, call, rows(&self), |engine, rows| {
            checked.map_err(|refusal| refusal.error)?;
            let commits = commits(engine, rows);
            engine
                .groups
                .commit(group, &by, commits, &engine.config.group, &mut engine.out)
        });
        let topics = codes.into_iter().map(|(topic, partitions)| {
            let partitions = partitions.into_iter().map(|(index, code)| {
                OffsetCommitResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(code)
            });
            OffsetCommitResponseTopic::default()
                .with_name(text(&topic))
                .with_partitions(partitions.collect())
        });
        Outcome::Reply(OffsetCommitResponse::default().with_topics(topics.collect()))
    }
}

fn rows(request: &OffsetCommitRequest) -> impl Iterator<Item = (TopicPartition, Position)> {
    request.topics.iter().flat_map(|topic| {
        let partitions = topic.partitions.iter().map(|p| {
            let position = position(
                p.committed_offset,
                p.committed_leader_epoch,
                &p.committed_metadata,
            );
            (p.partition_index, position)
        });
        partitions_of(&topic.name, partitions)
    })
}
