//! DescribeShareGroupOffsets v0-1, AlterShareGroupOffsets v0 and DeleteShareGroupOffsets v0.

use std::collections::BTreeSet;

use kafka_protocol::messages::alter_share_group_offsets_response as altered;
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::describe_share_group_offsets_response as described;
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse, DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse, DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsResponse,
};
use uuid::Uuid;

use crate::broker::api::group::{close_if_too_long, group_result};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, message, partitions_of, text,
};
use crate::model::acl::ResourceType::{Group, Topic};
use crate::model::kafka::{Name, TopicPartition};

/// Nil for one that does not exist.
fn topic_id(engine: &Engine, name: &str) -> Uuid {
    Uuid::from_u128(engine.topics().get(name).map_or(0, |it| it.id))
}

fn asked(group: &DescribeShareGroupOffsetsRequestGroup) -> impl Iterator<Item = TopicPartition> {
    let topics = group.topics.iter().flatten();
    topics.flat_map(|it| partitions_of(it.topic_name.as_str(), &it.partitions))
}

impl Handler for DescribeShareGroupOffsetsRequest {
    type Response = DescribeShareGroupOffsetsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for group in &self.groups {
            summary.add_group(&group.group_id);
            summary.add_partitions(asked(group));
            summary.asks_for_more |= group.topics.is_none();
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        // A group is answered once, since its answer can be long.
        let mut seen = BTreeSet::new();
        let groups = self
            .groups
            .iter()
            .filter(|it| seen.insert(&it.group_id))
            .map(|group| {
                let id = group.group_id.as_str();
                // Only the coordinator knows all of a group's topics.
                let result = call
                    .access
                    .check(Group, id)
                    .and_then(|()| match group.topics {
                        None => engine.check_group_coordinator(call.broker, id),
                        Some(_) => Ok(()),
                    });
                let result = group_result(call, result);
                let mut ids = Vec::new();
                if result.is_ok() && group.topics.is_none() {
                    let all = engine.shares().of(id).map(|(id, _)| id.clone());
                    ids.extend(all.filter(|id| call.access.shows(engine, Topic, &id.topic)));
                }
                ids.extend(asked(group).filter(|_| result.is_ok()));
                let rows = ids
                    .into_iter()
                    .map(|it| (it.topic.clone(), offset(engine, call, id, &it)));
                let topics = by_topic(Vec::from_iter(rows)).map(|(name, partitions)| {
                    let is_shown = call.access.check(Topic, &name).is_ok();
                    described::DescribeShareGroupOffsetsResponseTopic::default()
                        .with_topic_name(text(&name))
                        .with_topic_id(if is_shown {
                            topic_id(engine, &name)
                        } else {
                            Uuid::nil()
                        })
                        .with_partitions(partitions)
                });
                described::DescribeShareGroupOffsetsResponseGroup::default()
                    .with_topics(topics.collect())
                    .with_group_id(text(id))
                    .with_error_code(code(&result))
                    .with_error_message(message(&result))
            });
        Outcome::Reply(DescribeShareGroupOffsetsResponse::default().with_groups(groups.collect()))
    }
}

fn offset(
    engine: &Engine,
    call: &mut Call,
    group: &str,
    id: &TopicPartition,
) -> described::DescribeShareGroupOffsetsResponsePartition {
    let result = call.attempt_partition(id, || Ok(engine.shares().get(group, id)));
    let mut row = described::DescribeShareGroupOffsetsResponsePartition::default()
        .with_partition_index(id.partition)
        .with_start_offset(-1)
        .with_error_code(code(&result))
        .with_error_message(message(&result));
    if let (Ok(Some(share)), Ok(partition)) = (result, engine.topics().partition(id)) {
        row.leader_epoch = share.leader_epoch;
        if let Some((start, done)) = share.stored {
            row.start_offset = start;
            if call.version >= 1 {
                row.lag = partition
                    .high_watermark()
                    .saturating_sub(start)
                    .saturating_sub(done);
            }
        }
    }
    call.count(row)
}

fn starts(request: &AlterShareGroupOffsetsRequest) -> impl Iterator<Item = (TopicPartition, i64)> {
    request.topics.iter().flat_map(|topic| {
        let ids = partitions_of(
            topic.topic_name.as_str(),
            topic.partitions.iter().map(|it| &it.partition_index),
        );
        ids.zip(topic.partitions.iter().map(|it| it.start_offset))
    })
}

impl Handler for AlterShareGroupOffsetsRequest {
    type Response = AlterShareGroupOffsetsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
        summary.add_partitions(starts(self).map(|(id, _)| id));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = Name::from(self.group_id.as_str());
        if let Some(close) = close_if_too_long([&*group]) {
            return close;
        }
        let allowed = call.access.check_request();
        let own = allowed.and_then(|()| engine.check_idle_share_group(call.broker, &group, true));
        let result = group_result(call, own);
        let rows = starts(&self).filter(|_| result.is_ok()).map(|(id, start)| {
            let result =
                call.attempt_partition(&id, || engine.set_share_offset(&group, &id, start));
            let row = altered::AlterShareGroupOffsetsResponsePartition::default()
                .with_partition_index(id.partition)
                .with_error_code(code(&result))
                .with_error_message(message(&result));
            (id.topic, row)
        });
        let topics = by_topic(Vec::from_iter(rows)).map(|(name, partitions)| {
            altered::AlterShareGroupOffsetsResponseTopic::default()
                .with_topic_name(text(&name))
                .with_topic_id(topic_id(engine, &name))
                .with_partitions(partitions)
        });
        let response = AlterShareGroupOffsetsResponse::default()
            .with_responses(topics.collect())
            .with_error_code(code(&result));
        Outcome::Reply(response.with_error_message(message(&result)))
    }
}

impl Handler for DeleteShareGroupOffsetsRequest {
    type Response = DeleteShareGroupOffsetsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
        self.topics
            .iter()
            .for_each(|it| summary.add_topic(&it.topic_name));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = Name::from(self.group_id.as_str());
        let own = engine.check_idle_share_group(call.broker, &group, false);
        let result = group_result(call, own);
        let topics = self
            .topics
            .into_iter()
            .filter(|_| result.is_ok())
            .map(|topic| {
                let name = topic.topic_name;
                let result =
                    call.attempt_topic(&name, || engine.delete_share_offsets(&group, &name));
                DeleteShareGroupOffsetsResponseTopic::default()
                    .with_topic_id(
                        result
                            .as_ref()
                            .map_or(Uuid::nil(), |()| topic_id(engine, &name)),
                    )
                    .with_topic_name(name)
                    .with_error_code(code(&result))
                    .with_error_message(message(&result))
            });
        let response = DeleteShareGroupOffsetsResponse::default()
            .with_responses(topics.collect())
            .with_error_code(code(&result));
        Outcome::Reply(response.with_error_message(message(&result)))
    }
}
