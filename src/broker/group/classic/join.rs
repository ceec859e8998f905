//! The join phase of a classic group: who is let in, what starts a rebalance, and how it ends.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{Classic, ClassicMember, Phase, Protocol, fulfil, ready};
use crate::broker::group::{
    AwaitedReply, Client, Context, GroupCoordinator, MemberIdentity, Membership, Timer, TopicView,
    reason_for,
};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{ErrorCode, Name};

/// How long a new member's first join may stay parked.
const NEW_MEMBER_TIMEOUT_MS: i32 = 300_000;

pub(crate) struct Join<'a> {
    pub who: MemberIdentity<'a>,
    pub client: Client,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: &'a str,
    pub protocols: Vec<Protocol>,
    /// The client asks for a member id first, and then joins with it.
    pub two_steps: bool,
    /// The client understands being made the leader without being asked to assign.
    pub can_skip_assignment: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct JoinReply {
    pub member_id: Name,
    pub result: Result<Joined, ErrorCode>,
}

#[derive(Clone, Debug)]
pub(crate) struct Joined {
    pub generation: i32,
    pub protocol_type: Name,
    pub protocol: Name,
    pub leader: Name,
    pub skip_assignment: bool,
    /// For the leader: each member's id, instance id and metadata.
    pub members: Vec<(Name, Option<Name>, Bytes)>,
}

impl JoinReply {
    pub(crate) fn refused(member_id: &str, error: ErrorCode) -> Self {
        Self {
            member_id: member_id.into(),
            result: Err(error),
        }
    }
}

/// Those of `offered` that each of the `members` supports.
pub(in crate::broker::group) fn common_protocols<'a, 'b>(
    offered: &'a [Protocol],
    members: impl Iterator<Item = &'b [Protocol]>,
) -> BTreeSet<&'a str> {
    let mut shared = BTreeSet::from_iter(offered.iter().map(|protocol| &*protocol.name));
    for protocols in members {
        let own = protocols.iter().map(|protocol| &*protocol.name);
        shared = own.filter_map(|name| shared.get(name).copied()).collect();
    }
    shared
}

impl GroupCoordinator {
    pub(crate) fn join(
        &mut self,
        id: &str,
        join: Join,
        topics_version: u64,
        topics: impl Iterator<Item = TopicView>,
        out: &mut Outbox,
    ) -> AwaitedReply<JoinReply> {
        let member_id = join.who.member_id;
        if member_id.is_empty() {
            self.create_if_absent(id, out.now);
        }
        let result = self.update(id, out, |membership, _, cx| {
            let convertible = membership.is_empty() && member_id.is_empty();
            if convertible && matches!(membership, Membership::Consumer(_)) {
                *membership = Membership::Classic(Classic::default());
            }
            match membership {
                Membership::Classic(group) => group.join(join, cx),
                Membership::Share(_) => Err(ErrorCode::InconsistentGroupProtocol),
                Membership::Consumer(group) if group.members.is_empty() => {
                    Err(ErrorCode::UnknownMemberId)
                }
                Membership::Consumer(group) => {
                    let reply =
                        group.classic_join(join, topics_version, &Vec::from_iter(topics), cx);
                    Ok(ready(
                        reply.unwrap_or_else(|error| JoinReply::refused("", error)),
                    ))
                }
            }
        });
        result
            .unwrap_or(Err(ErrorCode::UnknownMemberId))
            .unwrap_or_else(|error| ready(JoinReply::refused(member_id, error)))
    }
}

impl Classic {
    fn join(&mut self, join: Join, cx: &mut Context) -> Result<AwaitedReply<JoinReply>, ErrorCode> {
        let who = join.who;
        if !self.has_room_for(who.member_id, cx.config.max_size) {
            let error = ErrorCode::GroupMaxSizeReached;
            self.remove(&who.member_id.into(), error, cx);
            return Ok(ready(JoinReply::refused("", error)));
        }
        if !self.supports(&join) {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        if who.member_id.is_empty() {
            return Ok(self.join_without_id(join, cx));
        }
        if self.pending.contains_key(who.member_id) {
            return match who.instance_id {
                Some(_) => Err(ErrorCode::UnknownServerError),
                None => Ok(self.add(who.member_id.into(), join, cx)),
            };
        }
        let id = self.check_member(who)?;
        Ok(self.rejoin(&id, join, cx))
    }

    fn rejoin(&mut self, id: &Name, join: Join, cx: &mut Context) -> AwaitedReply<JoinReply> {
        let why = match self.phase {
            Phase::InitialDelay { .. } | Phase::Joining => None,
            _ if self.members[id].protocols != join.protocols => Some("changed its metadata"),
            // That is how the leader says that the topics have changed.
            Phase::Stable if *id == self.leader => Some("joined again as the leader"),
            _ => return ready(self.join_reply(id, &self.leader, false)),
        };
        let promise = self.park(id, join);
        match why {
            Some(why) => self.rebalance(format!("{id} {why}"), cx),
            None => self.complete_join_if_ready(cx),
        }
        promise
    }

    fn has_room_for(&self, member_id: &str, max_size: i64) -> bool {
        // During a rebalance, only those who have joined again keep a place.
        let rejoining = self.check_not_joining().is_err();
        let counts = |member: &&ClassicMember| !rejoining || member.joining.is_some();
        self.members.get(member_id).filter(counts).is_some()
            || (self.members.values().filter(counts).count() as i64) < max_size
    }

    fn supports(&self, join: &Join) -> bool {
        if self.phase == Phase::Empty {
            return !join.protocol_type.is_empty() && !join.protocols.is_empty();
        }
        *self.protocol_type == *join.protocol_type
            && !self.common_protocols(&join.protocols).is_empty()
    }

    fn common_protocols<'a>(&self, offered: &'a [Protocol]) -> BTreeSet<&'a str> {
        common_protocols(offered, self.members.values().map(|own| &*own.protocols))
    }

    fn join_without_id(&mut self, join: Join, cx: &mut Context) -> AwaitedReply<JoinReply> {
        let instance_id = join.who.instance_id;
        // The id has to fit a string field, however long the client's own names are.
        let prefix = instance_id.unwrap_or(&join.client.id).chars().take(1000);
        let id = Name::from(format!("{}-{}", String::from_iter(prefix), cx.uuid()));
        if let Some(old) = instance_id.and_then(|instance| self.static_member(instance)) {
            return self.replace(&old, id, join, cx);
        }
        if instance_id.is_some() || !join.two_steps {
            return self.add(id, join, cx);
        }
        cx.schedule(Timer::Session(id.clone()), join.session_timeout_ms);
        self.pending.insert(id.clone(), join.client);
        ready(JoinReply::refused(&id, ErrorCode::MemberIdRequired))
    }

    fn add(&mut self, id: Name, join: Join, cx: &mut Context) -> AwaitedReply<JoinReply> {
        if self.members.is_empty() {
            self.protocol_type = join.protocol_type.into();
            self.leader = id.clone();
        }
        if let Phase::InitialDelay { grown, .. } = &mut self.phase {
            *grown = true;
        }
        let member = ClassicMember {
            instance_id: join.who.instance_id.map(Name::from),
            client: join.client.clone(),
            new: true,
            ..ClassicMember::default()
        };
        self.pending.remove(&id);
        self.members.insert(id.clone(), member);
        cx.schedule(Timer::Session(id.clone()), NEW_MEMBER_TIMEOUT_MS);
        let promise = self.park(&id, join);
        self.rebalance(format!("{id} joined"), cx);
        promise
    }

    /// A static member has restarted: it takes its old place, with no rebalance if the group is stable.
    fn replace(
        &mut self,
        old: &Name,
        id: Name,
        join: Join,
        cx: &mut Context,
    ) -> AwaitedReply<JoinReply> {
        let old_leader = self.leader.clone();
        let member = self.remove(old, ErrorCode::FencedInstanceId, cx);
        let mut member = member.expect("found by its instance id");
        member.new = false;
        member.client = join.client.clone();
        self.members.insert(id.clone(), member);
        cx.schedule(Timer::Session(id.clone()), join.session_timeout_ms);
        if old_leader == *old {
            self.leader = id.clone();
        }
        let can_skip = join.can_skip_assignment;
        let promise = self.park(&id, join);
        let reason = format!("{id} took the place of {old}");
        if self.phase == Phase::Stable && self.vote() == self.protocol {
            // An older client that learnt it leads would assign, so it is told the former id.
            let leader = if can_skip { &self.leader } else { &old_leader };
            self.answer_join(&id, self.join_reply(&id, leader, true), cx);
            self.enter(Phase::Stable, reason, cx);
        } else {
            self.rebalance(reason, cx);
        }
        promise
    }

    fn member(&mut self, id: &Name) -> &mut ClassicMember {
        self.members.get_mut(id).expect("the id is a member's")
    }

    /// A join that repeats a parked one shares its answer.
    fn park(&mut self, id: &Name, join: Join) -> AwaitedReply<JoinReply> {
        let member = self.member(id);
        member.protocols = join.protocols;
        member.session_timeout_ms = join.session_timeout_ms;
        member.rebalance_timeout_ms = join.rebalance_timeout_ms;
        member.joining.get_or_insert_default().clone()
    }

    fn answer_join(&mut self, id: &Name, reply: JoinReply, cx: &mut Context) {
        let member = self.member(id);
        fulfil(&mut member.joining, reply, cx);
        member.new = false;
        member.renew_session(id, cx);
    }

    fn join_reply(&self, id: &Name, leader: &Name, skip_assignment: bool) -> JoinReply {
        let leads = id == leader;
        let members = self.members.iter().take_while(|_| leads);
        let members = members.map(|(id, member)| {
            let metadata = member.metadata(&self.protocol);
            (id.clone(), member.instance_id.clone(), metadata)
        });
        JoinReply {
            member_id: id.clone(),
            result: Ok(Joined {
                generation: self.generation,
                protocol_type: self.protocol_type.clone(),
                protocol: self.protocol.clone(),
                leader: leader.clone(),
                skip_assignment: skip_assignment && leads,
                members: members.collect(),
            }),
        }
    }

    /// The shared protocol that most members prefer.
    pub(super) fn vote(&self) -> Name {
        let Some(any) = self.members.values().next() else {
            return Name::default();
        };
        let shared = self.common_protocols(&any.protocols);
        let is_shared = |protocol: &&Protocol| shared.contains(&*protocol.name);
        let mut votes = BTreeMap::<&Name, usize>::new();
        for member in self.members.values() {
            if let Some(choice) = member.protocols.iter().find(is_shared) {
                *votes.entry(&choice.name).or_default() += 1;
            }
        }
        let winner = votes.into_iter().rev().max_by_key(|(_, votes)| *votes);
        winner.map(|(name, _)| name.clone()).unwrap_or_default()
    }

    fn rebalance_timeout_ms(&self) -> i64 {
        let timeouts = self.members.values().map(|own| own.rebalance_timeout_ms);
        timeouts.fold(0, i32::max).into()
    }

    /// Waits one more initial delay, out of the time that remains.
    pub(super) fn initial_delay(left_ms: i64, waited_ms: i64, cx: &mut Context) -> Phase {
        let delay_ms = cx.config.initial_rebalance_delay_ms.min(left_ms);
        cx.schedule(Timer::Phase, delay_ms);
        Phase::InitialDelay {
            left_ms: left_ms - delay_ms,
            waited_ms: waited_ms + delay_ms,
            grown: false,
        }
    }

    /// Starts a rebalance, or lets the one in progress go on.
    pub(in crate::broker::group) fn rebalance(&mut self, reason: String, cx: &mut Context) {
        let delay_ms = cx.config.initial_rebalance_delay_ms;
        let phase = match self.phase {
            Phase::Empty if delay_ms == 0 => {
                self.enter(Phase::Joining, reason, cx);
                return self.complete_join(cx);
            }
            Phase::Empty => Self::initial_delay(self.rebalance_timeout_ms().max(delay_ms), 0, cx),
            Phase::InitialDelay { .. } | Phase::Joining => self.phase,
            Phase::Syncing | Phase::Stable => {
                if self.phase == Phase::Syncing {
                    self.abandon_sync(cx);
                }
                cx.schedule(Timer::Phase, self.rebalance_timeout_ms());
                Phase::Joining
            }
        };
        self.enter(phase, reason, cx);
        self.complete_join_if_ready(cx);
    }

    fn abandon_sync(&mut self, cx: &mut Context) {
        for (id, member) in &mut self.members {
            member.assignment.clear();
            member.answer_sync(id, Err(ErrorCode::RebalanceInProgress), cx);
        }
    }

    pub(super) fn complete_join_if_ready(&mut self, cx: &mut Context) {
        let all_joined = || self.members.values().all(|member| member.joining.is_some());
        if self.phase == Phase::Joining && self.pending.is_empty() && all_joined() {
            self.complete_join(cx);
        }
    }

    pub(super) fn complete_join(&mut self, cx: &mut Context) {
        // A static member keeps its place until its session ends.
        let late = self.ids(|member| member.joining.is_none() && member.instance_id.is_none());
        for id in &late {
            self.remove(id, ErrorCode::UnknownMemberId, cx);
        }
        let joined = self.ids(|member| member.joining.is_some());
        if joined.is_empty() && !self.members.is_empty() {
            // Nobody can lead. Their sessions will end, or one of them will join.
            return cx.schedule(Timer::Phase, self.rebalance_timeout_ms().max(1000));
        }
        if !joined.is_empty() && !joined.contains(&self.leader) {
            self.leader = joined[0].clone();
        }
        self.generation = self.generation.saturating_add(1);
        self.protocol = self.vote();
        let reason = if !late.is_empty() {
            reason_for(&late, "did not join again within the rebalance timeout")
        } else if joined.is_empty() {
            "no member is left".into()
        } else {
            format!("the members have joined, and {} leads", self.leader)
        };
        if joined.is_empty() {
            cx.cancel(Timer::Phase);
            return self.enter(Phase::Empty, reason, cx);
        }
        for id in self.ids(|_| true) {
            self.answer_join(&id, self.join_reply(&id, &self.leader, false), cx);
            self.member(&id).synced = false;
        }
        cx.schedule(Timer::Phase, self.rebalance_timeout_ms());
        self.enter(Phase::Syncing, reason, cx);
    }
}
