//! What the requests of share groups have in common.

mod acknowledge;
mod describe;
mod fetch;
mod heartbeat;
mod offsets;

use std::collections::BTreeMap;

use kafka_protocol::messages::GroupId;
use kafka_protocol::protocol::StrBytes;

use crate::broker::api::wire::{Call, Engine, RequestSummary};
use crate::broker::group::TopicIdPartition;
use crate::broker::share::{Acknowledgement, RENEW, SessionKey};
use crate::model::kafka::{BrokerId, ErrorCode, Refusal, TopicPartition};
use crate::model::request::GroupProtocol;

/// By partition. As in Kafka, only the last mention of one counts.
type Acknowledgements = BTreeMap<TopicIdPartition, Vec<Acknowledgement>>;

/// Both requests have them, in types of their own.
macro_rules! acknowledgements {
    ($topics:expr) => {
        super::Acknowledgements::from_iter($topics.into_iter().flat_map(|topic| {
            topic.partitions.into_iter().map(move |partition| {
                let own = partition.acknowledgement_batches.into_iter();
                let own = own.map(|it| crate::broker::share::Acknowledgement {
                    first: it.first_offset,
                    last: it.last_offset,
                    types: it.acknowledge_types,
                });
                (
                    (topic.topic_id.as_u128(), partition.partition_index),
                    own.collect(),
                )
            })
        }))
    };
}
use acknowledgements;

fn check_member_id(id: &str) -> Result<(), Refusal> {
    match id.encode_utf16().count() {
        1..=36 => Ok(()),
        _ => Err(ErrorCode::InvalidRequest.because("a member id has 1 to 36 characters")),
    }
}

fn session_key(
    broker: BrokerId,
    group: &Option<GroupId>,
    member: &Option<StrBytes>,
) -> Result<SessionKey, Refusal> {
    let group = group.as_ref().filter(|it| it.len() <= i16::MAX as usize);
    let group = group
        .ok_or_else(|| ErrorCode::InvalidRequest.because("the group id is null or too long"))?;
    let member = member.as_deref().unwrap_or_default();
    check_member_id(member)?;
    Ok(SessionKey {
        broker,
        group: group.as_str().into(),
        member: member.into(),
    })
}

fn named(engine: &Engine, (topic, index): TopicIdPartition) -> Result<TopicPartition, Refusal> {
    let topic = engine
        .topics()
        .by_id(topic)
        .ok_or(ErrorCode::UnknownTopicId)?;
    Ok(TopicPartition::new(topic.name.clone(), index))
}

/// Each partition comes with the first offset that its group could be given.
fn describe(
    engine: &Engine,
    group: &Option<GroupId>,
    partitions: impl Iterator<Item = TopicIdPartition>,
    summary: &mut RequestSummary,
) {
    let Some(group) = group else { return };
    summary.add_group(group);
    summary.member = Some(GroupProtocol::Share);
    for id in partitions.filter_map(|id| named(engine, id).ok()) {
        let share = engine.shares().get(group, &id);
        summary.offsets.push(share.map_or(0, |it| it.next_offset()));
        summary.partitions.push((id.topic, Some(id.partition)));
    }
}

/// Work on the session. Of the errors that faults inject, clients understand only these few here.
fn on_session<T>(call: &mut Call, work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    use ErrorCode::*;
    let is_whole = |it: &Refusal| {
        matches!(
            it.error,
            GroupAuthorizationFailed
                | ShareSessionNotFound
                | InvalidShareSessionEpoch
                | ShareSessionLimitReached
        )
    };
    let struck = call
        .injection
        .as_ref()
        .and_then(|it| it.strike(None, None).err());
    if struck.is_none_or(|it| is_whole(&it)) {
        return call.attempt(work);
    }
    let result = call.access.check_request().and_then(|()| work());
    result.inspect_err(|refusal| call.error = Some(refusal.error))
}

/// `may_renew` if the request says that it does.
fn acknowledge(
    engine: &mut Engine,
    call: &mut Call,
    key: &SessionKey,
    all: Acknowledgements,
    may_renew: bool,
) -> BTreeMap<TopicIdPartition, Result<(), Refusal>> {
    let mut acknowledge = |id, own: Vec<Acknowledgement>| {
        let id = named(engine, id)?;
        let types = 0..=RENEW - i8::from(!may_renew);
        let is_valid = |it: &Acknowledgement| {
            let has_each = it.last.checked_sub(it.first) == Some(it.types.len() as i64 - 1);
            (-1..=it.last).contains(&it.first)
                && (it.types.len() == 1 || has_each)
                && it.types.iter().all(|it| types.contains(it))
        };
        let result = match own.iter().all(is_valid)
            && own.windows(2).all(|it| it[0].last <= it[1].first)
        {
            true => call.before_partition(&id).and_then(|()| match own[..] {
                [] => engine.topics().partition(&id).map(drop),
                _ => engine.acknowledge(key, &id, &own),
            }),
            false => Err(ErrorCode::InvalidRequest.because("the acknowledgements are malformed")),
        };
        call.after_partition(&id, None, result)
    };
    // Kafka is silent on a request that acknowledges nothing.
    let has_any = all.values().any(|own| !own.is_empty());
    all.into_iter()
        .map(|(id, own)| (id, acknowledge(id, own)))
        .filter(|(_, result)| has_any || result.is_err())
        .collect()
}
