//! The heartbeat by which a member of a consumer group joins, subscribes, learns its partitions and leaves.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::member::{ConsumerMember, Owned, Pattern};
use super::{Assignor, Consumer, TopicIdPartition, TopicView};
use crate::broker::group::{
    Client, Context, GroupCoordinator, MemberIdentity, Membership, Timer, not_found,
    not_of_protocol,
};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{ErrorCode, Name, Refusal};

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
/// A static member leaves and means to come back.
pub(super) const STATIC_LEAVE: i32 = -2;

/// A field that is `None` has not changed since the last heartbeat.
pub(crate) struct Heartbeat<'a> {
    pub who: MemberIdentity<'a>,
    pub epoch: i32,
    pub client: Client,
    pub rack_id: Option<&'a str>,
    pub rebalance_timeout_ms: Option<i32>,
    pub topic_names: Option<BTreeSet<Name>>,
    pub regex: Option<&'a str>,
    pub assignor: Option<&'a str>,
    pub owned: Option<BTreeSet<TopicIdPartition>>,
}

#[derive(Debug)]
pub(crate) struct HeartbeatReply {
    pub member_id: Name,
    pub epoch: i32,
    pub interval_ms: i32,
    pub assignment: Option<BTreeSet<TopicIdPartition>>,
    /// Whether that is another than the member had.
    pub has_moved: bool,
}

impl Heartbeat<'_> {
    /// The checks that need no group. Only the oldest clients leave their id to the coordinator.
    pub(crate) fn validate(&self, group: &str, brings_own_id: bool) -> Result<(), Refusal> {
        let blank = |text: Option<&str>| text.is_some_and(|text| text.trim().is_empty());
        let needs_id = brings_own_id || self.epoch > JOIN || self.epoch == LEAVE;
        let owns_nothing = self.owned.as_ref().is_some_and(BTreeSet::is_empty);
        let mistake = match self.epoch {
            _ if needs_id && blank(Some(self.who.member_id)) => "MemberId can't be empty.",
            _ if blank(Some(group)) => "GroupId can't be empty.",
            _ if blank(self.who.instance_id) => "InstanceId can't be empty.",
            _ if blank(self.rack_id) => "RackId can't be empty.",
            JOIN if self.rebalance_timeout_ms.is_none() => {
                "RebalanceTimeoutMs must be provided in first request."
            }
            JOIN if !owns_nothing => "TopicPartitions must be empty when (re-)joining.",
            JOIN if !self.subscribes() => {
                "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
            }
            STATIC_LEAVE if self.who.instance_id.is_none() => "InstanceId can't be null.",
            ..STATIC_LEAVE => "MemberEpoch is invalid.",
            _ => return self.assignor.map(Assignor::named).transpose().map(drop),
        };
        Err(ErrorCode::InvalidRequest.because(mistake))
    }

    fn subscribes(&self) -> bool {
        self.topic_names.is_some() || self.regex.is_some()
    }

    /// Copies the fields that it brings. True if the subscription changed.
    fn apply_to(self, member: &mut ConsumerMember, pattern: Option<Pattern>) -> bool {
        member.client = self.client;
        if let Some(instance_id) = self.who.instance_id {
            member.instance_id = Some(instance_id.into());
        }
        if let Some(rack_id) = self.rack_id {
            member.rack_id = Some(rack_id.into());
        }
        if let Some(timeout_ms) = self.rebalance_timeout_ms {
            member.rebalance_timeout_ms = timeout_ms;
        }
        let mut resubscribed = false;
        if let Some(names) = self.topic_names {
            resubscribed |= names != member.topic_names;
            member.topic_names = names;
        }
        if let Some(pattern) = pattern {
            resubscribed |= pattern.source != member.pattern.source;
            member.pattern = pattern;
        }
        resubscribed
    }
}

impl GroupCoordinator {
    /// `topics` is walked only when a subscription or `topics_version` has changed.
    pub(crate) fn consumer_heartbeat(
        &mut self,
        id: &str,
        beat: Heartbeat,
        topics_version: u64,
        topics: impl Iterator<Item = TopicView> + Clone,
        out: &mut Outbox,
    ) -> Result<HeartbeatReply, Refusal> {
        let epoch = beat.epoch;
        let pattern = beat.regex.filter(|_| epoch >= JOIN).map(Pattern::new);
        let pattern = pattern.transpose()?;
        if epoch == JOIN {
            self.create_if_absent(id, out.now);
        }
        let result = self.update(id, out, |membership, _, cx| {
            if let (JOIN, Membership::Classic(classic)) = (epoch, &mut *membership) {
                *membership = Membership::Consumer(if classic.state() == "Empty" {
                    Consumer::default()
                } else {
                    let topics = Vec::from_iter(topics.clone());
                    Consumer::upgrade(classic, beat.who.member_id, topics_version, &topics, cx)?
                });
            }
            match membership {
                Membership::Consumer(group) if epoch < JOIN => group.leave(&beat, cx),
                Membership::Consumer(group) => {
                    group.heartbeat(beat, pattern, topics_version, topics, cx)
                }
                _ => Err(not_of_protocol(id, "consumer")),
            }
        });
        result.unwrap_or_else(|| match epoch {
            ..JOIN => Err(not_found(id)),
            _ => Err(ErrorCode::GroupIdNotFound.because(format!("Consumer group {id} not found."))),
        })
    }
}

impl Consumer {
    fn member(&mut self, id: &Name) -> &mut ConsumerMember {
        self.members.get_mut(id).expect("the id is a member's")
    }

    fn leave(&mut self, beat: &Heartbeat, cx: &mut Context) -> Result<HeartbeatReply, Refusal> {
        let id = self.check_member(beat.who, cx.group)?;
        if beat.epoch == STATIC_LEAVE {
            self.member(&id).leave_static(STATIC_LEAVE);
            cx.cancel(Timer::Revocation(id.clone()));
            self.record(format!("{id} left, and keeps its partitions for now"), cx);
        } else {
            self.evict(std::slice::from_ref(&id), "left", cx);
        }
        Ok(HeartbeatReply {
            member_id: id,
            epoch: beat.epoch,
            interval_ms: 0,
            assignment: None,
            has_moved: false,
        })
    }

    pub(super) fn check_room(&self, member_id: &str, cx: &Context) -> Result<(), Refusal> {
        let max_size = cx.config.consumer_max_size;
        if self.members.len() as i64 >= max_size && !self.members.contains_key(member_id) {
            return Err(ErrorCode::GroupMaxSizeReached.because(format!(
                "The consumer group has reached its maximum capacity of {max_size} members."
            )));
        }
        Ok(())
    }

    pub(super) fn member_id(who: MemberIdentity, cx: &mut Context) -> Name {
        match who.member_id {
            "" => BASE64_URL_SAFE_NO_PAD.encode(cx.uuid()).into(),
            own => own.into(),
        }
    }

    /// Finds or adds the member that a heartbeat is from.
    fn admit(&mut self, beat: &Heartbeat, cx: &mut Context) -> Result<Name, Refusal> {
        self.check_room(beat.who.member_id, cx)?;
        if beat.epoch != JOIN {
            let id = self.check_member(beat.who, cx.group)?;
            self.members[&id].check_epoch(beat.epoch, beat.owned.as_ref())?;
            return Ok(id);
        }
        let id = Self::member_id(beat.who, cx);
        if let Some(instance) = beat.who.instance_id
            && let Some((old, member)) = self.static_member(instance)
        {
            // A classic member has no way to say that it will come back.
            if member.epoch != STATIC_LEAVE && member.classic.is_none() {
                return Err(ErrorCode::UnreleasedInstanceId.because(format!(
                    "Static member {id} with instance id {instance} cannot join the group because \
                     the instance id is owned by {old} member."
                )));
            }
            self.replace(&old.clone(), &id, cx);
        }
        self.members.entry(id.clone()).or_default();
        Ok(id)
    }

    /// A static member has restarted, and takes its old place under a new id.
    pub(super) fn replace(&mut self, old: &Name, id: &Name, cx: &mut Context) {
        if id != old && self.remove(id, cx).is_some() {
            self.shrink(format!("{id} lost its id to a static member"), cx);
        }
        let mut member = self.remove(old, cx).expect("found by its instance id");
        member.epoch = JOIN;
        self.members.insert(id.clone(), member);
    }

    /// Takes in what a member says. Tells whether its subscription changed, and whether the group's topics did.
    pub(super) fn subscribe(
        &mut self,
        id: &Name,
        beat: Heartbeat,
        pattern: Option<Pattern>,
        topics_version: u64,
        topics: impl Iterator<Item = TopicView>,
    ) -> (bool, bool) {
        let resubscribed = beat.apply_to(self.member(id), pattern);
        let topics_changed = (resubscribed || topics_version != self.topics_version)
            && self.resolve(id, topics_version, &Vec::from_iter(topics));
        if resubscribed || topics_changed || self.is_vacated() {
            self.raise_epoch();
        }
        (resubscribed, topics_changed)
    }

    fn heartbeat(
        &mut self,
        mut beat: Heartbeat,
        pattern: Option<Pattern>,
        topics_version: u64,
        topics: impl Iterator<Item = TopicView>,
        cx: &mut Context,
    ) -> Result<HeartbeatReply, Refusal> {
        let assignor = beat.assignor.map(Assignor::named).transpose()?;
        let id = self.admit(&beat, cx)?;
        // A client sends every field when it joins, and after an error.
        let full = beat.rebalance_timeout_ms.is_some() && beat.subscribes() && beat.owned.is_some();

        let joining = beat.epoch == JOIN;
        let owned = beat.owned.take();
        let member = self.member(&id);
        let epoch_before = member.epoch;
        member.assignor = assignor.or(member.assignor);
        member.classic = None;
        let (resubscribed, topics_changed) =
            self.subscribe(&id, beat, pattern, topics_version, topics);
        let reassigned = self.assign_if_stale();
        let moved = self.reconcile(&id, owned.as_ref(), cx);
        let session_ms = cx.config.consumer_session_timeout_ms;
        cx.schedule(Timer::Session(id.clone()), session_ms);

        let member = &self.members[&id];
        let assigned = member.assigned.len();
        let revoking = member.revoking.len();
        if joining {
            self.record(format!("{id} joined"), cx);
        } else if resubscribed {
            self.record(format!("{id} changed its subscription"), cx);
        } else if topics_changed {
            self.record("the subscribed topics changed".into(), cx);
        } else if moved && revoking > 0 {
            let reason = format!("{id} must give up {revoking} of its partitions");
            self.record(reason, cx);
        } else if moved || reassigned || member.epoch != epoch_before {
            self.record(format!("{id} holds {assigned} of the partitions"), cx);
        }
        let interval_ms = cx.config.consumer_heartbeat_interval_ms;
        Ok(HeartbeatReply {
            epoch: member.epoch,
            interval_ms: interval_ms.try_into().unwrap_or(i32::MAX),
            assignment: (full || moved).then(|| member.assigned.keys().copied().collect()),
            has_moved: moved,
            member_id: id,
        })
    }

    /// Matches subscriptions to topics: one member's, or all if the topics are new. True if the group's topics changed.
    pub(super) fn resolve(&mut self, id: &str, version: u64, topics: &[TopicView]) -> bool {
        let mut subscribed = BTreeSet::<u128>::new();
        for (member_id, member) in &mut self.members {
            if **member_id == *id || version != self.topics_version {
                member.resolve(topics);
            }
            subscribed.extend(&member.topics);
        }
        self.topics_version = version;
        let topics = topics.iter().filter(|topic| subscribed.contains(&topic.id));
        let topics = topics.map(|topic| (topic.id, topic.clone())).collect();
        std::mem::replace(&mut self.topics, topics) != self.topics
    }

    /// Moves a member towards its target. True if its assigned partitions changed.
    pub(super) fn reconcile(&mut self, id: &Name, owned: Owned, cx: &mut Context) -> bool {
        if self.members[id].is_reconciled(self.assignment_epoch) {
            return false;
        }
        let mut member = std::mem::take(self.member(id));
        let before = Vec::from_iter(member.assigned.keys().copied());
        member.reconcile(self.assignment_epoch, owned, &self.topics, |partition| {
            self.is_free(partition)
        });
        let moved = !member.assigned.keys().eq(&before);
        if member.revoking.is_empty() {
            cx.cancel(Timer::Revocation(id.clone()));
        } else if moved && member.classic.is_none() {
            cx.schedule(Timer::Revocation(id.clone()), member.rebalance_timeout_ms);
        }
        *self.member(id) = member;
        moved
    }
}
