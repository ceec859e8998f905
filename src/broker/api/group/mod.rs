//! What the requests about groups share.

mod consumer_group_describe;
mod consumer_group_heartbeat;
mod delete_groups;
mod describe_groups;
mod heartbeat;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod sync_group;

use kafka_protocol::protocol::StrBytes;

use super::wire::handler::{Call, Outcome, Wait, code};
use super::wire::rows::by_topic;
use crate::broker::engine::Engine;
use crate::broker::group::{Commit, MemberIdentity, Position, Promise};
use crate::broker::outbox::Watch;
use crate::model::kafka::{ErrorCode, Name, Refusal, TopicPartition};

/// Every client is said to be here, as the core knows no sockets.
pub(crate) const CLIENT_HOST: &str = "/127.0.0.1";

pub(crate) fn identity<'a>(
    member_id: &'a str,
    instance_id: &'a Option<StrBytes>,
) -> MemberIdentity<'a> {
    MemberIdentity {
        member_id,
        instance_id: instance_id.as_deref(),
    }
}

/// For the requests that, unlike OffsetCommit and its kin, do not allow the empty group id.
pub(crate) fn check_group(engine: &Engine, call: &Call, group: &str) -> Result<(), Refusal> {
    if group.is_empty() {
        return Err(ErrorCode::InvalidGroupId.into());
    }
    engine.brokers.check_group_coordinator(call.broker, group)
}

/// Kafka cannot parse a string that an older version could not carry, and one that we kept would spoil later replies.
pub(crate) fn close_if_too_long<'a, R>(
    kept: impl IntoIterator<Item = &'a str>,
) -> Option<Outcome<R>> {
    let length = kept.into_iter().map(str::len).max()?;
    (length > i16::MAX as usize)
        .then(|| Outcome::Close(format!("a string field has {length} bytes")))
}

/// The bits of the operations on a group that a client may carry out, or Kafka's value for "not asked".
pub(crate) fn authorized_operations(asked: bool) -> i32 {
    // Read, Delete, Describe, DescribeConfigs and AlterConfigs.
    let all = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;
    if asked { all } else { i32::MIN }
}

/// Replies when the promise is kept, or when this broker stops being the group's coordinator.
pub(crate) fn when_kept<T: Clone + Send + Sync + 'static, R: 'static>(
    group: &str,
    promise: Promise<T>,
    call: &mut Call,
    respond: fn(Result<T, Refusal>, &mut Call) -> R,
) -> Outcome<R> {
    if let Some(reply) = promise.get() {
        return Outcome::Reply(respond(Ok(reply.clone()), call));
    }
    let group = Name::from(group);
    Outcome::Wait(Wait {
        watch: vec![Watch::Group(group.clone()), Watch::Coordinators],
        deadline: None,
        poll: Box::new(move |engine, call| {
            let here = engine.brokers.check_group_coordinator(call.broker, &group);
            let reply = here.map(|()| promise.get().cloned()).transpose()?;
            Some(respond(reply, call))
        }),
    })
}

/// Clients understand these errors only on a partition, and all others only on the group.
pub(crate) fn is_of_partition(refusal: &Refusal) -> bool {
    matches!(
        refusal.error,
        ErrorCode::GroupSubscribedToTopic
            | ErrorCode::TopicAuthorizationFailed
            | ErrorCode::UnknownTopicOrPartition
            | ErrorCode::UnstableOffsetCommit
    )
}

/// Each topic with its partitions' indexes and error codes.
pub(crate) type Codes = Vec<(Name, Vec<(i32, i16)>)>;

/// Refuses the partitions that are unknown or meet a fault, has `work` answer for the rest,
/// and lists the refused ones first, as Kafka does.
pub(crate) fn on_known_partitions<T>(
    engine: &mut Engine,
    call: &mut Call,
    rows: impl Iterator<Item = (TopicPartition, T)>,
    work: impl FnOnce(
        &mut Engine,
        Vec<(TopicPartition, T)>,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode>,
) -> Codes {
    let (mut results, mut known) = (Vec::new(), Vec::new());
    for (id, row) in rows {
        match call.before(Some(&id.topic), Some(id.partition)) {
            Ok(()) if engine.topics.contains(&id) => known.push((id, row)),
            Ok(()) => results.push((id, Err(ErrorCode::UnknownTopicOrPartition))),
            Err(refusal) => results.push((id, Err(refusal.error))),
        }
    }
    let ids = Vec::from_iter(known.iter().map(|(id, _)| id.clone()));
    let answers = work(engine, known).unwrap_or_else(|error| vec![Err(error); ids.len()]);
    results.extend(ids.into_iter().zip(answers));
    by_topic(results.into_iter().map(|(id, result)| {
        let result = call.after_partition(&id, None, result.map_err(Refusal::from));
        (id.topic, (id.partition, code(&result)))
    }))
}

pub(crate) fn position(offset: i64, leader_epoch: i32, metadata: &Option<StrBytes>) -> Position {
    Position {
        offset,
        leader_epoch: leader_epoch.max(-1),
        metadata: metadata.as_deref().unwrap_or_default().into(),
    }
}

pub(crate) fn commits(engine: &Engine, rows: Vec<(TopicPartition, Position)>) -> Vec<Commit> {
    let commit = |(partition, position): (TopicPartition, Position)| Commit {
        topic_id: engine
            .topics
            .get(&partition.topic)
            .map_or(0, |topic| topic.id),
        partition,
        position,
    };
    rows.into_iter().map(commit).collect()
}
