//! OffsetFetch v1-9. A group or partition that is named twice is answered once.

use std::collections::BTreeSet;

use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::{close_if_too_long, is_of_partition};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::api::wire::rows::{by_topic, distinct, partitions_of, selectable};
use crate::broker::engine::Engine;
use crate::broker::group::Position;
use crate::model::kafka::{ErrorCode, Name, TopicPartition};
use crate::model::request::RequestSummary;

/// What is asked of one group.
struct Query<'a> {
    group: &'a str,
    member_id: Option<&'a str>,
    member_epoch: i32,
    /// `None` asks for all that the group has committed.
    topics: Option<Vec<(&'a str, &'a [i32])>>,
}

/// Each topic with its partitions' indexes, positions and error codes.
type Found = Vec<(Name, Vec<(i32, Position, i16)>)>;

/// The versions with one group and with several have the same rows under different types.
macro_rules! topics {
    ($found:expr, $topic:ty, $partition:ty) => {
        Vec::from_iter($found.into_iter().map(|(name, partitions)| {
            let partitions = partitions.into_iter().map(|(index, position, code)| {
                <$partition>::default()
                    .with_partition_index(index)
                    .with_committed_offset(position.offset)
                    .with_committed_leader_epoch(position.leader_epoch)
                    .with_metadata(Some(text(&position.metadata)))
                    .with_error_code(code)
            });
            <$topic>::default()
                .with_name(text(&name))
                .with_partitions(partitions.collect())
        }))
    };
}

impl Handler for OffsetFetchRequest {
    type Response = OffsetFetchResponse;
    const QUIET: bool = true;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        let only = self.groups.is_empty().then(|| only_query(self));
        for query in queries(self).chain(only) {
            summary.groups.push(query.group.into());
            summary.partitions.extend(query.rows().map(selectable));
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let topics = queries(&self)
            .chain([only_query(&self)])
            .flat_map(|query| query.topics)
            .flatten();
        if let Some(close) = close_if_too_long(topics.map(|(name, _)| name)) {
            return close;
        }
        let response = OffsetFetchResponse::default();
        if call.version < 8 {
            let (code, found) = fetch(&only_query(&self), self.require_stable, engine, call);
            let topics = topics!(
                found,
                OffsetFetchResponseTopic,
                OffsetFetchResponsePartition
            );
            return Outcome::Reply(response.with_error_code(code).with_topics(topics));
        }
        let mut seen = BTreeSet::new();
        let groups = queries(&self)
            .filter(|query| seen.insert(query.group))
            .map(|query| {
                let (code, found) = fetch(&query, self.require_stable, engine, call);
                OffsetFetchResponseGroup::default()
                    .with_group_id(text(query.group))
                    .with_error_code(code)
                    .with_topics(topics!(
                        found,
                        OffsetFetchResponseTopics,
                        OffsetFetchResponsePartitions
                    ))
            });
        Outcome::Reply(response.with_groups(groups.collect()))
    }
}

fn only_query(request: &OffsetFetchRequest) -> Query<'_> {
    let topics = request.topics.as_ref();
    Query {
        group: &request.group_id,
        member_id: None,
        member_epoch: -1,
        topics: topics.map(|all| {
            all.iter()
                .map(|t| (t.name.as_str(), &*t.partition_indexes))
                .collect()
        }),
    }
}

fn queries(request: &OffsetFetchRequest) -> impl Iterator<Item = Query<'_>> {
    request.groups.iter().map(|group| {
        let topics = group.topics.as_ref();
        Query {
            group: &group.group_id,
            member_id: group.member_id.as_deref(),
            member_epoch: group.member_epoch,
            topics: topics.map(|all| {
                all.iter()
                    .map(|t| (t.name.as_str(), &*t.partition_indexes))
                    .collect()
            }),
        }
    })
}

impl Query<'_> {
    fn rows(&self) -> impl Iterator<Item = (TopicPartition, ())> {
        let topics = self.topics.iter().flatten();
        topics.flat_map(|(topic, indexes)| {
            partitions_of(topic, indexes.iter().map(|index| (*index, ())))
        })
    }
}

fn fetch(query: &Query, require_stable: bool, engine: &Engine, call: &mut Call) -> (i16, Found) {
    let offsets = engine
        .brokers
        .check_group_coordinator(call.broker, query.group)
        .and_then(|()| {
            Ok(engine
                .groups
                .offsets(query.group, query.member_id, query.member_epoch)?)
        });
    let offsets = match call.attempt(|| offsets.clone()) {
        Err(refusal) if is_of_partition(&refusal) => offsets,
        result => result,
    };
    // Version 1 has no error field for the group, so each partition carries it.
    if offsets.is_err() && call.version >= 2 {
        return (code(&offsets), Vec::new());
    }
    let partitions: Vec<_> = match (&query.topics, &offsets) {
        (None, Ok(Some(offsets))) => offsets.partitions().cloned().collect(),
        _ => distinct(query.rows().map(|(id, ())| id)).collect(),
    };
    let rows = partitions.into_iter().map(|id| {
        let result = call.attempt_partition(&id, || match offsets.clone()? {
            Some(offsets) if require_stable && offsets.is_pending(&id) => {
                Err(ErrorCode::UnstableOffsetCommit.into())
            }
            offsets => Ok(offsets.and_then(|offsets| offsets.get(&id))),
        });
        let code = code(&result);
        let position = result.ok().flatten().cloned().unwrap_or(Position {
            offset: -1,
            leader_epoch: -1,
            metadata: Name::default(),
        });
        (id.topic, (id.partition, position, code))
    });
    (0, by_topic(rows))
}
