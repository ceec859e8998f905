//! The group coordinator: membership under three protocols, and committed offsets.

mod classic;
mod consumer;
mod embedded;
mod offsets;
mod roster;
mod share;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

pub(crate) use classic::{Classic, Join, JoinReply, Protocol, Sync, SyncReply};
pub(crate) use consumer::{Consumer, Heartbeat, HeartbeatReply, TopicIdPartition, TopicView};
use offsets::Offsets;
pub(crate) use offsets::{Commit, Committer, Position};
use roster::Roster;
pub(crate) use share::{ShareGroup, ShareHeartbeat};

use crate::broker::deadlines::Deadlines;
use crate::broker::outbox::Outbox;
use crate::model::config::GroupConfig;
use crate::model::error::Error;
use crate::model::kafka::{ErrorCode, Name, ProcessId, Refusal};
use crate::model::spelling;
use crate::model::time::Time;
use crate::model::wording::quoted;
use crate::observe::trace::EventKind;

/// Kafka's `offsets.retention.check.interval.ms`.
const RETENTION_CHECK_MS: i64 = 600_000;
const SESSION_EXPIRED: &str = "sent no heartbeat within its session timeout";

/// A reply that is filled in at once, or later with a wake of the group's watch.
pub(crate) type AwaitedReply<T> = Arc<OnceLock<T>>;

/// Who a request says it is from.
#[derive(Clone, Copy)]
pub(crate) struct MemberIdentity<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
}

/// The client behind a member.
#[derive(Clone, Default)]
pub(crate) struct Client {
    pub id: Name,
    pub process: ProcessId,
}

pub(crate) struct GroupCoordinator {
    groups: BTreeMap<Name, Group>,
    /// The brokers' settings for groups, none of which can change while the cluster runs.
    defaults: GroupConfig,
    /// Of the groups that have their own. A config needs no group, and outlives it.
    configs: BTreeMap<Name, GroupConfig>,
    /// Each group's earliest timer.
    deadlines: Deadlines<Name>,
    /// The groups with pending offsets, by offsets partition and producer id.
    transactions: BTreeMap<(i32, i64), BTreeSet<Name>>,
    random: fastrand::Rng,
    /// Of each service that is supervised. They start together, so a group's first rebalance waits for so many.
    instances: usize,
}

pub(crate) struct Group {
    pub id: Name,
    pub membership: Membership,
    offsets: Offsets,
    timers: Deadlines<Timer>,
    roster: Roster,
}

/// A consumer group may also have classic members, as `group.consumer.migration.policy` allows.
pub(crate) enum Membership {
    Classic(Classic),
    Consumer(Consumer),
    Share(ShareGroup),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Session(Name),
    /// How long a member of a consumer group may take to give up partitions.
    Revocation(Name),
    /// How long a classic member of a consumer group may take to join again, and then to sync.
    Join(Name),
    Sync(Name),
    /// The end of a classic group's join or sync phase.
    Phase,
    Retention,
}

/// What a group's state machine works with, besides its own state.
struct Context<'a> {
    group: &'a Name,
    config: &'a GroupConfig,
    out: &'a mut Outbox,
    timers: &'a mut Deadlines<Timer>,
    random: &'a mut fastrand::Rng,
    instances: usize,
    /// Members and their partitions change only with an event of their group.
    has_recorded: bool,
    /// What a consumer group has been downgraded to.
    successor: Option<Classic>,
}

impl Context<'_> {
    fn schedule(&mut self, timer: Timer, ms: impl Into<i64>) {
        self.timers.set(&timer, Some(self.out.now.after(ms)));
    }

    fn cancel(&mut self, timer: Timer) {
        self.timers.set(&timer, None);
    }

    fn record(&mut self, state: &str, generation: i32, members: usize, reason: impl Into<String>) {
        self.has_recorded = true;
        self.out.record(EventKind::Group {
            group: self.group.clone(),
            state: state.into(),
            generation,
            members: members as u32,
            reason: reason.into(),
        });
    }

    fn uuid(&mut self) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(self.random.u128(..).to_be_bytes()).into_uuid()
    }
}

impl Membership {
    pub(crate) fn protocol(&self) -> &'static str {
        match self {
            Self::Classic(_) => "classic",
            Self::Consumer(_) => "consumer",
            Self::Share(_) => "share",
        }
    }

    pub(crate) fn state(&self) -> &'static str {
        match self {
            Self::Classic(group) => group.state(),
            Self::Consumer(group) => group.state(),
            Self::Share(group) => group.state(),
        }
    }

    fn is_empty(&self) -> bool {
        self.state() == "Empty"
    }

    fn generation(&self) -> i32 {
        match self {
            Self::Classic(group) => group.generation,
            Self::Consumer(group) => group.epoch,
            Self::Share(group) => group.epoch,
        }
    }

    /// Ends the sessions of the members that are `chosen`, by their client and whether they can be replaced.
    /// False if there are none.
    fn expire_members(
        &mut self,
        chosen: impl Fn(&Client, bool) -> bool,
        why: &str,
        cx: &mut Context,
    ) -> bool {
        let ids = match self {
            Self::Classic(group) => group.members_of(chosen),
            Self::Consumer(group) => group.members_of(chosen),
            Self::Share(group) => group.members_of(chosen),
        };
        match self {
            Self::Classic(group) => group.evict(&ids, why, cx),
            Self::Consumer(group) => group.evict(&ids, why, cx),
            Self::Share(group) => group.evict(&ids, why, cx),
        }
        !ids.is_empty()
    }
}

fn not_found(group: &str) -> Refusal {
    ErrorCode::GroupIdNotFound.because(format!("Group {group} not found."))
}

fn not_of_protocol(group: &str, protocol: &str) -> Refusal {
    ErrorCode::GroupIdNotFound.because(format!("Group {group} is not a {protocol} group."))
}

/// Says what some members did, without listing them all.
fn reason_for(members: &[Name], what: &str) -> String {
    match members {
        [] => format!("no member {what}"),
        [only] => format!("{only} {what}"),
        [first, rest @ ..] => format!("{first} {what}, along with {} more", rest.len()),
    }
}

impl GroupCoordinator {
    pub(crate) fn new(defaults: GroupConfig, seed: u64, instances: usize) -> Self {
        Self {
            defaults,
            instances,
            groups: BTreeMap::new(),
            configs: BTreeMap::new(),
            deadlines: Deadlines::default(),
            transactions: BTreeMap::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Group> {
        self.groups.values()
    }

    pub(crate) fn configs(&self) -> &BTreeMap<Name, GroupConfig> {
        &self.configs
    }

    pub(crate) fn config(&self, id: &str) -> &GroupConfig {
        self.configs.get(id).unwrap_or(&self.defaults)
    }

    /// Each member meets it with its next heartbeat.
    pub(crate) fn configure(&mut self, id: &str, config: GroupConfig) {
        if config.overrides.is_empty() {
            self.configs.remove(id);
        } else {
            self.configs.insert(id.into(), config);
        }
    }

    fn get(&self, id: &str) -> Result<&Group, Refusal> {
        self.groups.get(id).ok_or_else(|| not_found(id))
    }

    fn retention_check_ms(&self) -> i64 {
        self.defaults
            .offsets_retention_ms
            .clamp(1, RETENTION_CHECK_MS)
    }

    /// A new group is an empty classic one.
    fn create_if_absent(&mut self, id: &str, now: Time) {
        if self.groups.contains_key(id) {
            return;
        }
        let mut group = Group {
            id: id.into(),
            membership: Membership::Classic(Classic::default()),
            offsets: Offsets::default(),
            timers: Deadlines::default(),
            roster: Roster::default(),
        };
        let due = Some(now.after(self.retention_check_ms()));
        group.timers.set(&Timer::Retention, due);
        self.deadlines.set(&group.id, due);
        self.groups.insert(group.id.clone(), group);
    }

    /// Every change that can touch a timer goes through here. `None` if there is no such group.
    fn update<T>(
        &mut self,
        id: &str,
        out: &mut Outbox,
        change: impl FnOnce(&mut Membership, &mut Offsets, &mut Context) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let mut cx = Context {
            group: &group.id,
            config: self.configs.get(id).unwrap_or(&self.defaults),
            out,
            timers: &mut group.timers,
            random: &mut self.random,
            instances: self.instances,
            has_recorded: false,
            successor: None,
        };
        let result = change(&mut group.membership, &mut group.offsets, &mut cx);
        if let Some(classic) = cx.successor {
            group.membership = Membership::Classic(classic);
        }
        if cx.has_recorded {
            group.record_members(out);
        }
        self.deadlines.set(&group.id, group.timers.earliest());
        Some(result)
    }

    /// The groups that are `chosen` have no coordinator, so none of their timers runs out.
    pub(crate) fn unload(&mut self, chosen: impl Fn(&str) -> bool) {
        for group in self.groups.values_mut().filter(|it| chosen(&it.id)) {
            group.timers = Deadlines::default();
            self.deadlines.set(&group.id, None);
        }
    }

    /// The groups that are `chosen` have a new coordinator. It knows what Kafka stores, and starts every timer anew.
    pub(crate) fn load(&mut self, chosen: impl Fn(&str) -> bool, out: &mut Outbox) {
        let check_ms = self.retention_check_ms();
        for id in Vec::from_iter(self.groups.keys().filter(|id| chosen(id)).cloned()) {
            self.update(&id, out, |membership, _, cx| {
                *cx.timers = Deadlines::default();
                cx.schedule(Timer::Retention, check_ms);
                match membership {
                    Membership::Classic(group) => group.load(cx),
                    Membership::Consumer(group) => group.load(cx),
                    Membership::Share(group) => group.load(cx),
                }
            });
        }
    }

    /// Removes members at their own or an operator's request, and answers for each.
    pub(crate) fn leave(
        &mut self,
        id: &str,
        members: &[MemberIdentity],
        out: &mut Outbox,
    ) -> Vec<Result<(), ErrorCode>> {
        let results = self.update(id, out, |membership, _, cx| {
            let mut leaving = BTreeSet::new();
            let choose = |who: &MemberIdentity| {
                let member = match &*membership {
                    Membership::Classic(group) => group.leaving_member(*who)?,
                    Membership::Consumer(group) => group.leaving_member(*who)?,
                    Membership::Share(_) => return Err(ErrorCode::UnknownMemberId),
                };
                let first = leaving.insert(member);
                first.then_some(()).ok_or(ErrorCode::UnknownMemberId)
            };
            let results = members.iter().map(choose).collect();
            let leaving = Vec::from_iter(leaving);
            match membership {
                Membership::Classic(group) => group.leave(&leaving, cx),
                Membership::Consumer(group) => group.evict(&leaving, "left", cx),
                Membership::Share(_) => {}
            }
            results
        });
        results.unwrap_or_else(|| vec![Err(ErrorCode::UnknownMemberId); members.len()])
    }

    pub(crate) fn delete(&mut self, id: &str, out: &mut Outbox) -> Result<(), Refusal> {
        if !self.get(id)?.membership.is_empty() {
            return Err(ErrorCode::NonEmptyGroup.into());
        }
        self.remove(id, "deleted on request", out);
        Ok(())
    }

    fn remove(&mut self, id: &str, reason: &str, out: &mut Outbox) {
        if let Some(group) = self.groups.remove(id) {
            self.deadlines.set(&group.id, None);
            out.record(EventKind::Group {
                group: group.id,
                state: "Dead".into(),
                generation: group.membership.generation(),
                members: 0,
                reason: reason.into(),
            });
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.deadlines.earliest()
    }

    pub(crate) fn expire(&mut self, out: &mut Outbox) {
        let retention_ms = self.defaults.offsets_retention_ms;
        let check_ms = self.retention_check_ms();
        while let Some(id) = self.deadlines.pop_due(out.now) {
            let unused = self.update(&id, out, |membership, offsets, cx| {
                match (cx.timers.pop_due(cx.out.now), membership) {
                    (None, _) | (Some(Timer::Retention), Membership::Share(_)) => {}
                    (Some(Timer::Retention), membership) => {
                        offsets.expire(membership, retention_ms, cx.out.now);
                        // Each member has a timer, even one that has only asked for an id.
                        let idle = membership.is_empty() && cx.timers.earliest().is_none();
                        cx.schedule(Timer::Retention, check_ms);
                        return idle && offsets.is_empty();
                    }
                    (Some(timer), Membership::Classic(group)) => group.on_timer(timer, cx),
                    (Some(timer), Membership::Consumer(group)) => group.on_timer(timer, cx),
                    (Some(timer), Membership::Share(group)) => group.on_timer(timer, cx),
                }
                false
            });
            if unused == Some(true) {
                self.remove(&id, "it has no members and no offsets left", out);
            }
        }
    }

    pub(crate) fn expire_members(
        &mut self,
        group: &str,
        client_id: Option<&str>,
        process: Option<ProcessId>,
        out: &mut Outbox,
    ) -> Result<(), Error> {
        let chosen = |client: &Client, _| {
            client_id.is_none_or(|id| *id == *client.id)
                && process.is_none_or(|id| id == client.process)
        };
        let expired = self.update(group, out, |membership, _, cx| {
            membership.expire_members(chosen, "was expired by an action", cx)
        });
        let place = if process.is_some() {
            " in that process"
        } else {
            ""
        };
        let message = match (expired, client_id) {
            (Some(true), _) => return Ok(()),
            (None, _) => spelling::unknown("group", group, self.groups.keys()).to_string(),
            (_, None) => format!("group {} has no members{place}", quoted(group)),
            (_, Some(id)) => {
                let [group, id] = [group, id].map(quoted);
                format!("group {group} has no member with the client id {id}{place}")
            }
        };
        Err(Error::not_found(message))
    }

    /// As if another member came and went.
    pub(crate) fn rebalance(&mut self, group: &str, out: &mut Outbox) -> Result<(), Error> {
        const WHY: &str = "an action asked for a rebalance";
        let had_members = self.update(group, out, |membership, _, cx| {
            match membership {
                _ if membership.is_empty() => return false,
                Membership::Classic(group) => group.rebalance(WHY.into(), cx),
                Membership::Consumer(group) => group.displace(WHY.into(), cx),
                Membership::Share(group) => group.raise_epoch(WHY.into(), cx),
            }
            true
        });
        let message = match had_members {
            Some(true) => return Ok(()),
            Some(false) => format!("group {} has no members", quoted(group)),
            None => spelling::unknown("group", group, self.groups.keys()).to_string(),
        };
        Err(Error::not_found(message))
    }

    /// In every group. `chosen` is told a member's client, and whether a successor could take its place.
    pub(crate) fn expire_all_members(
        &mut self,
        chosen: impl Fn(&Client, bool) -> bool,
        why: &str,
        out: &mut Outbox,
    ) {
        for id in Vec::from_iter(self.groups.keys().cloned()) {
            self.update(&id, out, |membership, _, cx| {
                membership.expire_members(&chosen, why, cx)
            });
        }
    }
}
