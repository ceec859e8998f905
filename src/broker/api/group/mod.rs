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

use crate::broker::api::wire::{Call, Engine, Outcome, by_topic, code, needs};
use crate::broker::engine::EachResult;
use crate::broker::group::{AwaitedReply, Client, MemberIdentity};
use crate::broker::outbox::Watch;
use crate::model::acl::ResourceType;
use crate::model::kafka::{ErrorCode, Name, Refusal, TopicPartition};

/// Every client is said to be here, as the core knows no sockets.
pub(super) const CLIENT_HOST: &str = "/127.0.0.1";

fn identity<'a>(member_id: &'a str, instance_id: &'a Option<StrBytes>) -> MemberIdentity<'a> {
    MemberIdentity {
        member_id,
        instance_id: instance_id.as_deref(),
    }
}

/// Kafka cannot parse a string that an older version could not carry, and one that we kept would spoil later replies.
pub(super) fn close_if_too_long<'a, R>(
    kept: impl IntoIterator<Item = &'a str>,
) -> Option<Outcome<R>> {
    let length = kept.into_iter().map(str::len).max()?;
    (length > i16::MAX as usize)
        .then(|| Outcome::Close(format!("a string field has {length} bytes")))
}

/// Replies when the promise is filled in.
fn reply_when_ready<T: Clone + Send + Sync + 'static, R: 'static>(
    group: &str,
    promise: AwaitedReply<T>,
    call: &mut Call,
    respond: fn(Result<T, Refusal>, &mut Call) -> R,
) -> Outcome<R> {
    if let Some(reply) = promise.get() {
        return Outcome::Reply(respond(Ok(reply.clone()), call));
    }
    let watch = vec![Watch::Group(group.into())];
    Outcome::wait(watch, None, move |_, call| {
        Some(respond(Ok(promise.get()?.clone()), call))
    })
}

/// What the reply says of the group as a whole.
pub(super) fn group_result<T: Clone>(
    call: &mut Call,
    own: Result<T, Refusal>,
) -> Result<T, Refusal> {
    let result = call.attempt(|| own.clone());
    match result.as_ref().map_err(|refusal| refusal.error) {
        // Clients understand these errors only on a partition, so a fault injects them only there.
        Err(
            ErrorCode::GroupSubscribedToTopic
            | ErrorCode::TopicAuthorizationFailed
            | ErrorCode::UnknownTopicOrPartition
            | ErrorCode::UnstableOffsetCommit,
        ) => own,
        _ => result,
    }
}

/// Refuses the partitions that are unknown or meet a fault, and has `work` answer for the rest.
/// Gives each topic's partitions with their error codes, the refused ones first, as Kafka does.
fn on_known_partitions<T>(
    engine: &mut Engine,
    call: &mut Call,
    rows: impl Iterator<Item = (TopicPartition, T)>,
    work: impl FnOnce(&mut Engine, Vec<(TopicPartition, T)>) -> EachResult,
) -> impl Iterator<Item = (Name, Vec<(i32, i16)>)> {
    let mut results = Vec::new();
    let mut known = Vec::new();
    for (id, row) in rows {
        match call.before_partition(&id) {
            Ok(()) if engine.topics().contains(&id) => known.push((id, row)),
            Ok(()) => results.push((id, Err(ErrorCode::UnknownTopicOrPartition))),
            Err(refusal) => results.push((id, Err(refusal.error))),
        }
    }
    let ids = Vec::from_iter(known.iter().map(|(id, _)| id.clone()));
    let answers = work(engine, known).unwrap_or_else(|refusal| vec![Err(refusal.error); ids.len()]);
    results.extend(ids.into_iter().zip(answers));
    by_topic(results.into_iter().map(|(id, result)| {
        let result = call.after_partition(&id, None, result.map_err(Refusal::from));
        (id.topic, (id.partition, code(&result)))
    }))
}

/// Puts what [`on_known_partitions`] gives in the types that one reply has for a topic and a partition.
macro_rules! topics_of {
    ($codes:expr, $topic:ty, $partition:ty) => {
        Vec::from_iter($codes.map(|(topic, partitions)| {
            let partitions = partitions.into_iter().map(|(index, code)| {
                <$partition>::default()
                    .with_partition_index(index)
                    .with_error_code(code)
            });
            <$topic>::default()
                .with_name(crate::broker::api::wire::text(&topic))
                .with_partitions(partitions.collect())
        }))
    };
}
use topics_of;

pub(super) fn client(call: &Call) -> Client {
    Client {
        id: call.client_id.clone().unwrap_or_default(),
        process: call.process,
    }
}

/// A group is described only to those who may describe all the topics that its members are assigned.
pub(super) fn check_assigned<'a>(
    mut topics: impl Iterator<Item = &'a str> + Clone,
    engine: &mut Engine,
    call: &mut Call,
) -> Result<(), Refusal> {
    call.access
        .require(engine, needs::ASSIGNMENT, topics.clone());
    let allowed = topics.try_for_each(|topic| call.access.check(ResourceType::Topic, topic));
    call.after(None, None, allowed)
}
