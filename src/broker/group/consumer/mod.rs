//! The consumer protocol (KIP-848): the coordinator assigns, and heartbeats carry each member to its target.

mod assignor;
mod classic_members;
mod heartbeat;
mod member;
mod migration;

use std::collections::BTreeMap;

pub(crate) use heartbeat::{Heartbeat, HeartbeatReply};
use member::ConsumerMember;

use super::offsets::{Commit, Committer};
use super::{
    Client, Context, GroupCoordinator, MemberIdentity, Membership, SESSION_EXPIRED, Timer,
    not_of_protocol, reason_for,
};
use crate::model::kafka::{ErrorCode, Name, Refusal, TopicPartition};

/// A topic id and a partition index.
pub(crate) type TopicIdPartition = (u128, i32);

/// All that groups know of a topic.
#[derive(Clone, PartialEq)]
pub(crate) struct TopicView {
    pub name: Name,
    pub id: u128,
    pub partitions: i32,
    /// No pattern matches a topic that the sender of the heartbeat may not describe.
    pub is_hidden: bool,
}

/// Those of the partitions that exist, each with its topic's name.
fn existing(
    partitions: &[TopicPartition],
    topics: &[TopicView],
) -> impl Iterator<Item = (TopicIdPartition, Name)> {
    let topics = BTreeMap::from_iter(topics.iter().map(|topic| (&topic.name, topic)));
    partitions.iter().filter_map(move |it| {
        let topic = topics.get(&it.topic)?;
        let exists = (0..topic.partitions).contains(&it.partition);
        exists.then(|| ((topic.id, it.partition), topic.name.clone()))
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    fn named(name: &str) -> Result<Self, Refusal> {
        match name {
            "uniform" => Ok(Self::Uniform),
            "range" => Ok(Self::Range),
            _ => Err(ErrorCode::UnsupportedAssignor.because(format!(
                "ServerAssignor {name} is not supported. Supported assignors: uniform, range."
            ))),
        }
    }
}

pub(crate) struct Consumer {
    /// Rises when the members, their subscriptions or the subscribed topics change.
    pub epoch: i32,
    /// The group epoch for which the members' targets were computed.
    pub assignment_epoch: i32,
    pub members: BTreeMap<Name, ConsumerMember>,
    /// The topics that any member subscribes to, as of `topics_version`.
    topics: BTreeMap<u128, TopicView>,
    topics_version: u64,
    /// Whether all partitions are meant for members that do not exist, which leave once they have them.
    displaced: bool,
}

impl Default for Consumer {
    fn default() -> Self {
        Self {
            epoch: 1,
            assignment_epoch: 1,
            members: BTreeMap::new(),
            topics: BTreeMap::new(),
            topics_version: 0,
            displaced: false,
        }
    }
}

impl GroupCoordinator {
    pub(crate) fn consumer(&self, id: &str) -> Result<&Consumer, Refusal> {
        match &self.get(id)?.membership {
            Membership::Consumer(group) => Ok(group),
            _ => Err(not_of_protocol(id, "consumer")),
        }
    }
}

impl Consumer {
    pub(crate) fn state(&self) -> &'static str {
        let reconciled = |member: &ConsumerMember| member.is_reconciled(self.assignment_epoch);
        if self.members.is_empty() {
            "Empty"
        } else if self.epoch != self.assignment_epoch {
            "Assigning"
        } else if self.members.values().all(reconciled) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    /// The assignor that most members ask for.
    pub(crate) fn assignor(&self) -> Assignor {
        let votes = |assignor| {
            let members = self.members.values();
            members.filter(|own| own.assignor == Some(assignor)).count()
        };
        if votes(Assignor::Range) > votes(Assignor::Uniform) {
            Assignor::Range
        } else {
            Assignor::Uniform
        }
    }

    /// Sets each member's target for the current group epoch. False if they have it.
    fn assign_if_stale(&mut self) -> bool {
        if self.epoch == self.assignment_epoch {
            return false;
        }
        let assign = match self.assignor() {
            Assignor::Uniform => assignor::uniform,
            Assignor::Range => assignor::range,
        };
        assign(&mut Vec::from_iter(self.members.values_mut()), &self.topics);
        self.assignment_epoch = self.epoch;
        self.displaced = false;
        true
    }

    /// Each member must give up its partitions, and gets them back once all have.
    pub(super) fn displace(&mut self, reason: String, cx: &mut Context) {
        self.raise_epoch();
        self.assignment_epoch = self.epoch;
        self.members.values_mut().for_each(|own| own.target.clear());
        self.displaced = true;
        self.record(reason, cx);
    }

    fn is_vacated(&self) -> bool {
        self.displaced && self.members.values().all(|own| own.held().is_empty())
    }

    fn is_free(&self, partition: TopicIdPartition) -> bool {
        let mut members = self.members.values();
        members.all(|own| own.held_since(partition).is_none())
    }

    fn record(&self, reason: String, cx: &mut Context) {
        cx.record(self.state(), self.epoch, self.members.len(), reason);
    }

    fn raise_epoch(&mut self) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
    }

    pub(super) fn members_of(&self, chosen: impl Fn(&Client, bool) -> bool) -> Vec<Name> {
        // Any other static member keeps its successor out until its session has ended.
        let is_replaceable = |own: &ConsumerMember| {
            own.epoch == heartbeat::STATIC_LEAVE
                || own.instance_id.is_some() && own.classic.is_some()
        };
        let members = self.members.iter();
        let chosen = members.filter(|(_, own)| chosen(&own.client, is_replaceable(own)));
        chosen.map(|(id, _)| id.clone()).collect()
    }

    fn static_member(&self, instance_id: &str) -> Option<(&Name, &ConsumerMember)> {
        let mut members = self.members.iter();
        members.find(|(_, member)| member.instance_id.as_deref() == Some(instance_id))
    }

    fn check_member(&self, who: MemberIdentity, group: &str) -> Result<Name, Refusal> {
        let id = who.member_id;
        let Some(instance) = who.instance_id else {
            let known = self.members.get_key_value(id).map(|(id, _)| id.clone());
            return known.ok_or_else(|| {
                let reason = format!("Member {id} is not a member of group {group}.");
                ErrorCode::UnknownMemberId.because(reason)
            });
        };
        let Some((holder, _)) = self.static_member(instance) else {
            let reason = format!("Instance id {instance} is unknown.");
            return Err(ErrorCode::UnknownMemberId.because(reason));
        };
        if **holder != *id {
            return Err(ErrorCode::FencedInstanceId.because(format!(
                "Static member {id} with instance id {instance} was fenced by member {holder}."
            )));
        }
        Ok(holder.clone())
    }

    /// The member that a LeaveGroup names. An operator may name a static one by its instance id alone.
    pub(super) fn leaving_member(&self, who: MemberIdentity) -> Result<Name, ErrorCode> {
        match who.instance_id.and_then(|id| self.static_member(id)) {
            Some((id, _)) if who.member_id.is_empty() => Ok(id.clone()),
            _ => self.check_member(who, "").map_err(|refusal| refusal.error),
        }
    }

    fn remove(&mut self, id: &Name, cx: &mut Context) -> Option<ConsumerMember> {
        for timer in [Timer::Session, Timer::Revocation, Timer::Join, Timer::Sync] {
            cx.cancel(timer(id.clone()));
        }
        self.members.remove(id)
    }

    /// Removes members; the next heartbeat of another shares out their partitions.
    pub(super) fn evict(&mut self, ids: &[Name], why: &str, cx: &mut Context) {
        let mut gone = ids.to_vec();
        gone.retain(|id| self.remove(id, cx).is_some());
        match reason_for(&gone, why) {
            _ if gone.is_empty() => {}
            reason if self.can_downgrade(cx) => self.downgrade(&reason, true, cx),
            reason => self.shrink(reason, cx),
        }
    }

    /// After members were removed.
    fn shrink(&mut self, reason: String, cx: &mut Context) {
        let members = &self.members;
        let subscribed = |topic: &u128| members.values().any(|own| own.topics.contains(topic));
        self.topics.retain(|topic, _| subscribed(topic));
        self.raise_epoch();
        self.record(reason, cx);
    }

    pub(super) fn load(&self, cx: &mut Context) {
        for (id, member) in &self.members {
            cx.schedule(
                Timer::Session(id.clone()),
                cx.config.consumer_session_timeout_ms,
            );
            if !member.revoking.is_empty() {
                cx.schedule(Timer::Revocation(id.clone()), member.rebalance_timeout_ms);
            }
        }
    }

    pub(super) fn on_timer(&mut self, timer: Timer, cx: &mut Context) {
        let (id, why) = match timer {
            Timer::Session(id) => (id, SESSION_EXPIRED),
            Timer::Revocation(id) => (id, "kept partitions past its rebalance timeout"),
            Timer::Join(id) => (id, "did not join again within its rebalance timeout"),
            Timer::Sync(id) => (id, "did not sync within its rebalance timeout"),
            Timer::Phase | Timer::Retention => return,
        };
        self.evict(&[id], why, cx);
    }

    pub(super) fn subscriptions(&self) -> impl Iterator<Item = Name> {
        let named = self.members.values().flat_map(|own| &own.topic_names);
        let matched = self.topics.values().map(|topic| &topic.name);
        named.chain(matched).cloned()
    }

    pub(super) fn admit_commit<'a>(
        &self,
        by: &Committer,
        mut commits: impl Iterator<Item = &'a Commit>,
    ) -> Result<(), ErrorCode> {
        let epoch = by.generation;
        let transactional = by.producer_id.is_some();
        let anonymous = epoch == -1 && by.who.member_id.is_empty() && by.who.instance_id.is_none();
        if epoch < 0 && self.members.is_empty() || anonymous && transactional {
            return Ok(());
        }
        let member = self.members.get(by.who.member_id);
        let member = member.ok_or(ErrorCode::UnknownMemberId)?;
        if !transactional && !by.knows_epochs && member.classic.is_none() {
            return Err(ErrorCode::UnsupportedVersion);
        }
        // An older epoch still serves for partitions that the member has held ever since (KIP-1251).
        let held = |commit: &Commit| {
            let since = member.held_since((commit.topic_id, commit.partition.partition));
            since.is_some_and(|since| since <= epoch)
        };
        if epoch == member.epoch || epoch < member.epoch && commits.all(held) {
            Ok(())
        } else if transactional {
            Err(ErrorCode::IllegalGeneration)
        } else {
            Err(member.epoch_error())
        }
    }

    pub(super) fn admit_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        match member_id.and_then(|id| self.members.get(id)) {
            None if member_id.is_none() && epoch < 0 => Ok(()),
            None => Err(ErrorCode::UnknownMemberId),
            Some(member) if member.epoch == epoch => Ok(()),
            Some(member) => Err(member.epoch_error()),
        }
    }
}
