//! Members of a consumer group that speak the classic protocol. A join stands for a heartbeat, and never waits.

use std::collections::BTreeSet;

use super::member::{ClassicMetadata, Pattern};
use super::{Consumer, Heartbeat, TopicView, existing};
use crate::broker::group::classic::{Joined, Synced, common_protocols};
use crate::broker::group::embedded::{self, CONSUMER};
use crate::broker::group::{Context, Join, JoinReply, MemberIdentity, Sync, Timer};
use crate::model::kafka::{ErrorCode, Name};

impl Consumer {
    pub(in crate::broker::group) fn classic_join(
        &mut self,
        join: Join,
        topics_version: u64,
        topics: &[TopicView],
        cx: &mut Context,
    ) -> Result<JoinReply, ErrorCode> {
        let who = join.who;
        if !cx.config.may_upgrade && !cx.config.may_downgrade {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        self.check_room(who.member_id, cx).map_err(|it| it.error)?;
        let others = self.members.values().flat_map(|own| &own.classic);
        let shared = common_protocols(&join.protocols, others.map(|own| &*own.protocols));
        if join.protocol_type != CONSUMER || shared.is_empty() {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let id = Self::member_id(who, cx);
        if who.instance_id.is_none() && who.member_id.is_empty() && join.two_steps {
            return Ok(JoinReply::refused(&id, ErrorCode::MemberIdRequired));
        }
        if who.instance_id.is_some() && !who.member_id.is_empty() {
            self.check_member(who, "").map_err(|it| it.error)?;
        }
        let protocol = join.protocols[0].clone();
        let subscription = embedded::subscription(&protocol.metadata);
        let subscription = subscription.ok_or(ErrorCode::UnknownServerError)?;

        let holder = who.instance_id.and_then(|it| self.static_member(it));
        let is_rolled_back = holder.is_some_and(|(_, own)| own.classic.is_none());
        if let Some((old, _)) = holder.filter(|_| who.member_id.is_empty()) {
            self.replace(&old.clone(), &id, cx);
        }
        self.members.entry(id.clone()).or_default().classic = Some(ClassicMetadata {
            session_timeout_ms: join.session_timeout_ms,
            protocols: join.protocols,
        });
        let beat = Heartbeat {
            who,
            epoch: 0,
            client: join.client,
            rack_id: subscription.rack_id.as_deref(),
            rebalance_timeout_ms: Some(join.rebalance_timeout_ms).filter(|ms| *ms != -1),
            topic_names: Some(BTreeSet::from_iter(subscription.topics)),
            regex: None,
            assignor: None,
            owned: None,
        };
        let (pattern, views) = (Some(Pattern::default()), topics.iter().cloned());
        let downgrades = is_rolled_back && self.can_downgrade(cx);
        let before = downgrades.then(|| (self.epoch, self.topics.clone()));
        self.subscribe(&id, beat, pattern, topics_version, views);
        let is_stale = self.epoch != self.assignment_epoch || self.displaced;
        if let Some(before) = before.filter(|_| is_stale) {
            // The classic group starts from what was stored, and its leader will assign.
            (self.epoch, self.topics) = before;
        } else {
            self.assign_if_stale();
            let owned = existing(&subscription.owned, topics).map(|(id, _)| id);
            self.reconcile(&id, Some(&owned.collect()), cx);
        }
        let joined = Joined {
            generation: self.members[&id].epoch,
            protocol_type: CONSUMER.into(),
            protocol: protocol.name,
            leader: Name::default(),
            skip_assignment: false,
            members: Vec::new(),
        };
        if downgrades {
            self.downgrade(&format!("{id} joined"), is_stale, cx);
        } else {
            cx.cancel(Timer::Join(id.clone()));
            cx.schedule(Timer::Session(id.clone()), join.session_timeout_ms);
            cx.schedule(Timer::Sync(id.clone()), join.rebalance_timeout_ms);
            self.record(format!("{id} joined by the classic protocol"), cx);
        }
        Ok(JoinReply {
            member_id: id,
            result: Ok(joined),
        })
    }

    fn check_generation(
        &self,
        who: MemberIdentity,
        generation: i32,
    ) -> Result<(Name, &ClassicMetadata), ErrorCode> {
        let id = self.check_member(who, "").map_err(|it| it.error)?;
        let member = &self.members[&id];
        match &member.classic {
            None => Err(ErrorCode::UnknownMemberId),
            Some(_) if member.epoch != generation => Err(ErrorCode::IllegalGeneration),
            Some(classic) => Ok((id, classic)),
        }
    }

    /// Its time runs from when it is first told.
    fn ask_to_rejoin(&self, id: Name, cx: &mut Context) -> ErrorCode {
        let timeout_ms = self.members[&id].rebalance_timeout_ms;
        let timer = Timer::Join(id);
        if !cx.timers.contains(&timer) {
            cx.schedule(timer, timeout_ms);
        }
        ErrorCode::RebalanceInProgress
    }

    pub(in crate::broker::group) fn classic_sync(
        &self,
        sync: &Sync,
        topic_exists: impl Fn(u128) -> bool,
        cx: &mut Context,
    ) -> Result<Synced, ErrorCode> {
        let (id, classic) = self.check_generation(sync.who, sync.generation)?;
        let (member, protocol) = (&self.members[&id], &classic.protocols[0]);
        if sync.protocol_type.is_some_and(|sent| sent != CONSUMER)
            || sync.protocol.is_some_and(|sent| *sent != *protocol.name)
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        // One that has to give up partitions learns here which.
        if member.epoch < self.assignment_epoch && member.revoking.is_empty() {
            return Err(self.ask_to_rejoin(id, cx));
        }
        cx.cancel(Timer::Sync(id.clone()));
        cx.schedule(Timer::Session(id), classic.session_timeout_ms);
        let assigned = member.assigned.iter().filter(|(id, _)| topic_exists(id.0));
        let assigned = assigned.map(|((_, index), holding)| (&holding.topic, *index));
        Ok(Synced {
            protocol_type: CONSUMER.into(),
            protocol: protocol.name.clone(),
            assignment: embedded::assign(&protocol.metadata, assigned),
        })
    }

    pub(in crate::broker::group) fn classic_heartbeat(
        &self,
        who: MemberIdentity,
        generation: i32,
        cx: &mut Context,
    ) -> Result<(), ErrorCode> {
        let (id, classic) = self.check_generation(who, generation)?;
        cx.schedule(Timer::Session(id.clone()), classic.session_timeout_ms);
        let member = &self.members[&id];
        let mut awaited = member.target.iter();
        let can_gain = member.waiting
            && awaited.all(|it| member.assigned.contains_key(it) || self.is_free(*it));
        let is_behind = member.epoch < self.assignment_epoch || !member.revoking.is_empty();
        if is_behind || can_gain || self.is_vacated() {
            return Err(self.ask_to_rejoin(id, cx));
        }
        Ok(())
    }
}
