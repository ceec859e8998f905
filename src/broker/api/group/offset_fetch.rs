//! OffsetFetch v1-9. A group or partition that is named twice is answered once.

use std::collections::BTreeSet;

use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::{close_if_too_long, group_result};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, distinct, partitions_of, text,
};
use crate::model::acl::ResourceType;
use crate::model::kafka::{ErrorCode, TopicPartition};

impl Handler for OffsetFetchRequest {
    type Response = OffsetFetchResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        let only = self.groups.is_empty().then(|| only_group(self));
        for group in self.groups.iter().chain(&only) {
            summary.add_group(&group.group_id);
            summary.add_partitions(named(group));
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let only = only_group(&self);
        let all = self.groups.iter().chain([&only]);
        let topics = all.flat_map(|group| &group.topics).flatten();
        if let Some(close) = close_if_too_long(topics.map(|topic| topic.name.as_str())) {
            return close;
        }
        if call.version < 8 {
            let group = fetch(&only, self.require_stable, engine, call);
            let response = OffsetFetchResponse::default().with_error_code(group.error_code);
            let topics = group.topics.into_iter().map(old_topic);
            return Outcome::Reply(response.with_topics(topics.collect()));
        }
        let mut seen = BTreeSet::new();
        let groups = self.groups.iter();
        let once = groups.filter(|group| seen.insert(&group.group_id));
        let groups = once.map(|group| fetch(group, self.require_stable, engine, call));
        Outcome::Reply(OffsetFetchResponse::default().with_groups(groups.collect()))
    }
}

/// Versions before 8 ask about one group, with the same rows under other types.
fn only_group(request: &OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.iter().flatten().map(|topic| {
        OffsetFetchRequestTopics::default()
            .with_name(topic.name.clone())
            .with_partition_indexes(topic.partition_indexes.clone())
    });
    OffsetFetchRequestGroup::default()
        .with_group_id(request.group_id.clone())
        .with_topics(request.topics.is_some().then(|| topics.collect()))
}

fn old_topic(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|row| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(row.partition_index)
            .with_committed_offset(row.committed_offset)
            .with_committed_leader_epoch(row.committed_leader_epoch)
            .with_metadata(row.metadata)
            .with_error_code(row.error_code)
    });
    OffsetFetchResponseTopic::default()
        .with_name(topic.name)
        .with_partitions(partitions.collect())
}

fn named(group: &OffsetFetchRequestGroup) -> impl Iterator<Item = TopicPartition> {
    let topics = group.topics.iter().flatten();
    topics.flat_map(|topic| partitions_of(topic.name.as_str(), &topic.partition_indexes))
}

fn fetch(
    asked: &OffsetFetchRequestGroup,
    require_stable: bool,
    engine: &mut Engine,
    call: &mut Call,
) -> OffsetFetchResponseGroup {
    let group = asked.group_id.as_str();
    let member = asked.member_id.as_deref();
    let allowed = call.access.check(ResourceType::Group, group);
    let here = allowed.and_then(|()| engine.check_group_coordinator(call.broker, group));
    let offsets =
        here.and_then(|()| Ok(engine.groups().offsets(group, member, asked.member_epoch)?));
    let offsets = group_result(call, offsets);
    let answer = OffsetFetchResponseGroup::default().with_group_id(text(group));
    // Version 1 has no error field for the group, so each partition carries it.
    if offsets.is_err() && call.version >= 2 {
        return answer.with_error_code(code(&offsets));
    }
    let partitions: Vec<_> = match (&asked.topics, &offsets) {
        // No list of topics asks for all that the group has committed.
        (None, Ok(Some(offsets))) => {
            let is_shown =
                |id: &&TopicPartition| call.access.shows(engine, ResourceType::Topic, &id.topic);
            offsets.partitions().filter(is_shown).cloned().collect()
        }
        _ => distinct(named(asked)).collect(),
    };
    let mut unstable = false;
    let rows = partitions.into_iter().map(|id| {
        let result = call.attempt_partition(&id, || match offsets.clone()? {
            Some(offsets) if require_stable && offsets.is_pending(&id) => {
                unstable = true;
                Err(ErrorCode::UnstableOffsetCommit.into())
            }
            offsets => Ok(offsets.and_then(|offsets| offsets.get(&id))),
        });
        let mut row = OffsetFetchResponsePartitions::default()
            .with_partition_index(id.partition)
            .with_committed_offset(-1)
            .with_error_code(code(&result));
        if let Ok(Some(position)) = result {
            row.committed_offset = position.offset;
            row.committed_leader_epoch = position.leader_epoch;
            row.metadata = Some(text(&position.metadata));
        }
        (id.topic, call.count(row))
    });
    let topics = by_topic(rows).map(|(name, rows)| {
        OffsetFetchResponseTopics::default()
            .with_name(text(&name))
            .with_partitions(rows)
    });
    let answer = answer.with_topics(topics.collect());
    if unstable {
        engine.note_offsets_stall(call.process, group);
    }
    answer
}
