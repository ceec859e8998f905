//! The classic protocol: all members join, the leader assigns, and all sync.
//!
//! What makes a rebalance eager or cooperative is in the clients, so both look the same from here.

mod join;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
pub(crate) use join::{Join, JoinReply};
pub(super) use join::{Joined, common_protocols};

use super::{
    AwaitedReply, Client, Context, GroupCoordinator, MemberIdentity, Membership, Timer, embedded,
    not_of_protocol,
};
use crate::broker::outbox::{Outbox, Watch};
use crate::model::kafka::{ErrorCode, Name, Refusal, TopicPartition};
use crate::model::time::Time;

#[derive(Default)]
pub(crate) struct Classic {
    phase: Phase,
    pub generation: i32,
    /// Empty for a group that has only ever stored offsets.
    pub protocol_type: Name,
    pub(super) protocol: Name,
    leader: Name,
    pub members: BTreeMap<Name, ClassicMember>,
    /// Member ids that were handed out and have not joined yet, with their clients.
    pending: BTreeMap<Name, Client>,
    /// Since when the group has been without the members that it once had.
    pub emptied: Option<Time>,
    /// The group as it was when it last became stable or empty.
    stored: Option<Box<Self>>,
}

/// How long instances are waited for: Kafka's default initial delay.
const GATHERING_MS: i64 = 3000;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    /// The first rebalance, which waits for as long as new members keep arriving.
    InitialDelay {
        left_ms: i64,
        waited_ms: i64,
        grown: bool,
    },
    Joining,
    Syncing,
    Stable,
}

#[derive(Clone, Default)]
pub(crate) struct ClassicMember {
    pub instance_id: Option<Name>,
    pub client: Client,
    pub assignment: Bytes,
    pub(super) protocols: Vec<Protocol>,
    pub(super) session_timeout_ms: i32,
    pub(super) rebalance_timeout_ms: i32,
    joining: Option<AwaitedReply<JoinReply>>,
    syncing: Option<AwaitedReply<SyncReply>>,
    /// Not yet part of any generation.
    new: bool,
    synced: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Protocol {
    pub name: Name,
    pub metadata: Bytes,
}

pub(crate) struct Sync<'a> {
    pub who: MemberIdentity<'a>,
    pub generation: i32,
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    pub assignments: BTreeMap<&'a str, &'a [u8]>,
}

pub(crate) type SyncReply = Result<Synced, ErrorCode>;

#[derive(Clone, Debug)]
pub(crate) struct Synced {
    pub protocol_type: Name,
    pub protocol: Name,
    pub assignment: Bytes,
}

/// Answers a parked request, if there is one.
fn fulfil<T>(parked: &mut Option<AwaitedReply<T>>, reply: T, cx: &mut Context) -> bool {
    let Some(promise) = parked.take() else {
        return false;
    };
    promise.get_or_init(|| reply);
    cx.out.wake(Watch::Group(cx.group.clone()));
    true
}

fn ready<T>(reply: T) -> AwaitedReply<T> {
    AwaitedReply::new(reply.into())
}

impl ClassicMember {
    pub(crate) fn metadata(&self, protocol: &str) -> Bytes {
        let found = self.protocols.iter().find(|own| *own.name == *protocol);
        found.map(|own| own.metadata.clone()).unwrap_or_default()
    }

    pub(super) fn renew_session(&self, id: &Name, cx: &mut Context) {
        cx.schedule(Timer::Session(id.clone()), self.session_timeout_ms);
    }

    fn answer_sync(&mut self, id: &Name, reply: SyncReply, cx: &mut Context) {
        if fulfil(&mut self.syncing, reply, cx) {
            self.renew_session(id, cx);
        }
    }
}

impl GroupCoordinator {
    pub(crate) fn classic(&self, id: &str) -> Result<&Classic, Refusal> {
        match &self.get(id)?.membership {
            Membership::Classic(group) => Ok(group),
            _ => Err(not_of_protocol(id, "classic")),
        }
    }

    pub(crate) fn sync(
        &mut self,
        id: &str,
        sync: &Sync,
        topic_exists: impl Fn(u128) -> bool,
        out: &mut Outbox,
    ) -> AwaitedReply<SyncReply> {
        let result = self.update(id, out, |membership, _, cx| match membership {
            Membership::Classic(group) => group.sync(sync, cx),
            Membership::Consumer(group) => Ok(ready(group.classic_sync(sync, topic_exists, cx))),
            Membership::Share(_) => Err(ErrorCode::UnknownMemberId),
        });
        result
            .unwrap_or(Err(ErrorCode::UnknownMemberId))
            .unwrap_or_else(|error| ready(Err(error)))
    }

    pub(crate) fn classic_heartbeat(
        &mut self,
        id: &str,
        who: MemberIdentity,
        generation: i32,
        out: &mut Outbox,
    ) -> Result<(), ErrorCode> {
        let result = self.update(id, out, |membership, _, cx| match membership {
            Membership::Classic(group) => {
                let id = group.check_generation(who, generation)?;
                group.members[&id].renew_session(&id, cx);
                group.check_not_joining()
            }
            Membership::Consumer(group) => group.classic_heartbeat(who, generation, cx),
            Membership::Share(_) => Err(ErrorCode::UnknownMemberId),
        });
        result.unwrap_or(Err(ErrorCode::UnknownMemberId))
    }
}

impl Classic {
    pub(crate) fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::InitialDelay { .. } | Phase::Joining => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub(crate) fn stable_protocol(&self) -> Option<&str> {
        (self.phase == Phase::Stable).then_some(&self.protocol)
    }

    fn enter(&mut self, phase: Phase, reason: impl Into<String>, cx: &mut Context) {
        self.phase = phase;
        self.emptied = (phase == Phase::Empty).then_some(cx.out.now);
        if matches!(phase, Phase::Empty | Phase::Stable) {
            self.store();
        }
        cx.record(self.state(), self.generation, self.members.len(), reason);
    }

    fn ids(&self, chosen: impl Fn(&ClassicMember) -> bool) -> Vec<Name> {
        let members = self.members.iter().filter(|(_, member)| chosen(member));
        members.map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn members_of(&self, chosen: impl Fn(&Client, bool) -> bool) -> Vec<Name> {
        let mut ids = self.ids(|member| chosen(&member.client, member.instance_id.is_some()));
        let pending = self
            .pending
            .iter()
            .filter(|(_, client)| chosen(client, false));
        ids.extend(pending.map(|(id, _)| id.clone()));
        ids
    }

    fn static_member(&self, instance_id: &str) -> Option<Name> {
        self.ids(|member| member.instance_id.as_deref() == Some(instance_id))
            .pop()
    }

    fn check_member(&self, who: MemberIdentity) -> Result<Name, ErrorCode> {
        if let Some((id, member)) = self.members.get_key_value(who.member_id)
            && (who.instance_id.is_none() || who.instance_id == member.instance_id.as_deref())
        {
            return Ok(id.clone());
        }
        match who.instance_id.and_then(|id| self.static_member(id)) {
            Some(_) => Err(ErrorCode::FencedInstanceId),
            None => Err(ErrorCode::UnknownMemberId),
        }
    }

    fn check_generation(&self, who: MemberIdentity, generation: i32) -> Result<Name, ErrorCode> {
        let id = self.check_member(who)?;
        if generation != self.generation {
            return Err(ErrorCode::IllegalGeneration);
        }
        Ok(id)
    }

    fn check_not_joining(&self) -> Result<(), ErrorCode> {
        match self.phase {
            Phase::InitialDelay { .. } | Phase::Joining => Err(ErrorCode::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    /// A plain commit also counts as a heartbeat.
    pub(super) fn admit_commit(
        &self,
        who: MemberIdentity,
        generation: i32,
        transactional: bool,
        cx: &mut Context,
    ) -> Result<(), ErrorCode> {
        let anonymous = who.member_id.is_empty() && who.instance_id.is_none();
        if generation < 0 && (self.phase == Phase::Empty || anonymous && transactional) {
            return Ok(());
        }
        let id = self.check_generation(who, generation)?;
        if !transactional {
            if self.phase == Phase::Syncing {
                return Err(ErrorCode::RebalanceInProgress);
            }
            self.members[&id].renew_session(&id, cx);
        }
        Ok(())
    }

    fn sync(
        &mut self,
        sync: &Sync,
        cx: &mut Context,
    ) -> Result<AwaitedReply<SyncReply>, ErrorCode> {
        let id = self.check_generation(sync.who, sync.generation)?;
        let differs =
            |sent: Option<&str>, own: &str| sent.is_some_and(|sent| !own.is_empty() && sent != own);
        if differs(sync.protocol_type, &self.protocol_type)
            || differs(sync.protocol, &self.protocol)
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        self.check_not_joining()?;

        let synced = |member: &ClassicMember| Synced {
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            assignment: member.assignment.clone(),
        };
        let member = self.members.get_mut(&id).expect("checked above");
        member.synced = true;
        if self.phase == Phase::Stable {
            return Ok(ready(Ok(synced(member))));
        }
        let promise = member.syncing.get_or_insert_default().clone();
        if id == self.leader {
            for (id, member) in &mut self.members {
                let assignment = sync.assignments.get(&**id).copied();
                member.assignment = Bytes::copy_from_slice(assignment.unwrap_or_default());
                member.answer_sync(id, Ok(synced(member)), cx);
            }
            self.enter(Phase::Stable, "the leader sent the assignment", cx);
        }
        Ok(promise)
    }

    /// The member that a LeaveGroup names. An operator may name a static one by its instance id alone.
    pub(super) fn leaving_member(&self, who: MemberIdentity) -> Result<Name, ErrorCode> {
        match (who.member_id, who.instance_id) {
            ("", Some(instance)) => self
                .static_member(instance)
                .ok_or(ErrorCode::UnknownMemberId),
            (id, _) if self.pending.contains_key(id) => Ok(id.into()),
            _ => self.check_member(who),
        }
    }

    /// Takes a member out, and tells its parked requests `error`.
    fn remove(&mut self, id: &Name, error: ErrorCode, cx: &mut Context) -> Option<ClassicMember> {
        cx.cancel(Timer::Session(id.clone()));
        self.pending.remove(id);
        let mut member = self.members.remove(id)?;
        if self.leader == *id
            && let Some(next) = self.members.keys().next()
        {
            self.leader = next.clone();
        }
        let fenced = error == ErrorCode::FencedInstanceId;
        let told = if fenced { id } else { "" };
        fulfil(&mut member.joining, JoinReply::refused(told, error), cx);
        fulfil(&mut member.syncing, Err(error), cx);
        Some(member)
    }

    /// Tells every member whose request is parked to join again.
    pub(super) fn interrupt(&mut self, cx: &mut Context) {
        // That delay is klamm's own, and Kafka cannot upgrade a group during it.
        if cx.instances > 1 && matches!(self.phase, Phase::InitialDelay { .. }) {
            return self.complete_join(cx);
        }
        const AGAIN: ErrorCode = ErrorCode::RebalanceInProgress;
        for (id, member) in &mut self.members {
            if fulfil(&mut member.joining, JoinReply::refused(id, AGAIN), cx) && !member.new {
                member.renew_session(id, cx);
            }
            member.answer_sync(id, Err(AGAIN), cx);
        }
    }

    /// Makes a stable group of the members that a consumer group has left it.
    /// `assign` is told each one's place among them, and its subscription.
    pub(super) fn take_over(&mut self, generation: i32, assign: impl Fn(usize, &[u8]) -> Bytes) {
        self.phase = Phase::Stable;
        self.generation = generation;
        self.protocol_type = embedded::CONSUMER.into();
        self.protocol = self.vote();
        self.leader = self.members.keys().next().cloned().unwrap_or_default();
        for (place, member) in self.members.values_mut().enumerate() {
            member.assignment = assign(place, &member.metadata(&self.protocol));
        }
        self.store();
    }

    /// Removes members, and rebalances without them.
    pub(super) fn evict(&mut self, ids: &[Name], why: &str, cx: &mut Context) {
        let mut gone = ids.to_vec();
        gone.retain(|id| self.remove(id, ErrorCode::UnknownMemberId, cx).is_some());
        if gone.is_empty() {
            self.complete_join_if_ready(cx);
        } else {
            self.rebalance(super::reason_for(&gone, why), cx);
        }
    }

    /// Kafka rebalances even for a member that had only asked for its id.
    pub(super) fn leave(&mut self, ids: &[Name], cx: &mut Context) {
        let was_formed = matches!(self.phase, Phase::Syncing | Phase::Stable);
        let are_pending = !ids.is_empty() && ids.iter().all(|id| self.pending.contains_key(id));
        self.evict(ids, "left", cx);
        if was_formed && are_pending {
            self.rebalance(super::reason_for(ids, "left before it had joined"), cx);
        }
    }

    pub(super) fn on_timer(&mut self, timer: Timer, cx: &mut Context) {
        match timer {
            Timer::Session(id) => {
                // A member cannot send heartbeats while its request is parked.
                let parked = |member: &ClassicMember| {
                    !member.new && (member.joining.is_some() || member.syncing.is_some())
                };
                if !self.members.get(&id).is_some_and(parked) {
                    self.evict(&[id], super::SESSION_EXPIRED, cx);
                }
            }
            Timer::Phase => self.phase_timed_out(cx),
            Timer::Revocation(_) | Timer::Join(_) | Timer::Sync(_) | Timer::Retention => {}
        }
    }

    fn phase_timed_out(&mut self, cx: &mut Context) {
        let is_short = self.generation == 0 && self.members.len() < cx.instances;
        match self.phase {
            Phase::InitialDelay {
                left_ms,
                waited_ms,
                grown,
            } if left_ms > 0 && (grown || is_short && waited_ms < GATHERING_MS) => {
                self.phase = Self::initial_delay(left_ms, waited_ms, cx);
            }
            Phase::InitialDelay { .. } | Phase::Joining => self.complete_join(cx),
            Phase::Syncing | Phase::Stable => {
                let late = self.ids(|member| !member.synced);
                self.evict(&late, "did not sync within the rebalance timeout", cx);
            }
            Phase::Empty => {}
        }
    }

    fn has_consumers(&self) -> bool {
        &*self.protocol_type == embedded::CONSUMER
    }

    /// The topics that members read, or `None` if their metadata does not tell.
    pub(super) fn subscriptions(&self) -> Option<BTreeSet<Name>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let metadata = member.metadata(&self.protocol);
            topics.extend(embedded::topics(&metadata).filter(|_| self.has_consumers())?);
        }
        Some(topics)
    }

    pub(super) fn check_offset_delete(&self) -> Result<(), ErrorCode> {
        let allowed = self.phase == Phase::Empty || self.has_consumers();
        allowed.then_some(()).ok_or(ErrorCode::NonEmptyGroup)
    }

    pub(super) fn assigned(&self, member: &ClassicMember) -> Option<Vec<TopicPartition>> {
        embedded::assigned(&member.assignment).filter(|_| self.has_consumers())
    }
}
