//! What the services are known to do, from any of their processes and from the first clean run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{PATIENCE, SETTLE_TIME, SLOW_TIMER};
use crate::model::call::Callee;
use crate::model::kafka::Name;

#[derive(Clone, Default)]
pub(in crate::sweep) struct Habits {
    /// By service. COMMAND's is under `None`.
    pub(super) each: BTreeMap<Option<usize>, Habit>,
    /// The longest quiet that a process has ended by connecting or by output.
    pub(super) write_pause: Duration,
    /// The longest that it has ended with a commit.
    pub(super) commit_pause: Duration,
    /// Whether output has come when all seemed done.
    pub(super) is_late: bool,
    /// The kinds of call that have gone through a proxy.
    pub(super) calls: BTreeSet<Callee>,
    /// The groups in which offsets are committed.
    pub(super) committing: BTreeSet<Name>,
    /// The topics that the first clean run left partly uncommitted.
    pub(super) uncommitted: BTreeSet<Name>,
}

#[derive(Clone, Default)]
pub(super) struct Habit {
    pub fetched: BTreeSet<Name>,
    /// The topics from which it was given records.
    pub given: BTreeSet<Name>,
    pub written: BTreeSet<Name>,
    /// The most that one process has joined.
    pub groups: usize,
    /// Whether it has committed offsets. One that has asked for them may only be slow to commit.
    pub uses_offsets: bool,
}

impl Habit {
    /// To read back its own output, as a store does its changelog, is not to consume.
    pub(super) fn consumes(&self) -> bool {
        self.groups > 0 || !self.fetched.is_subset(&self.written)
    }

    /// Its work comes from outside Kafka, as an outbox relay's does.
    pub(super) fn is_source(&self) -> bool {
        !self.consumes() && !self.written.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.consumes() && self.written.is_empty()
    }
}

impl Habits {
    pub(super) fn services(&self) -> impl Iterator<Item = (usize, &Habit)> {
        let all = self.each.iter();
        all.filter_map(|(service, habit)| Some(((*service)?, habit)))
    }

    /// A service that has had records, and does not tell Kafka how far it has come with them.
    pub(super) fn unaccountable(&self) -> Option<usize> {
        let is_silent = |habit: &Habit| match habit.uses_offsets {
            true => !habit.given.is_disjoint(&self.uncommitted),
            false => !habit.given.is_subset(&habit.written),
        };
        let mut services = self.services();
        services.find_map(|(service, habit)| is_silent(habit).then_some(service))
    }

    /// Whether committed offsets show how far all the work has come.
    pub(super) fn commits_tell(&self) -> bool {
        self.unaccountable().is_none() && !self.services().any(|(_, it)| it.is_source())
    }

    /// Whether some call may store work, rather than do it. It takes one kind of request for each.
    pub(super) fn may_store_by_a_call(&self) -> bool {
        let writes = self.services().any(|(_, it)| !it.written.is_empty());
        let is_one_of_several = |it: &Callee| writes || self.calls.len() > 1 || it.name.is_none();
        self.calls.iter().any(is_one_of_several)
    }

    /// Whether work has gone on after more quiet than is usually waited for.
    pub(in crate::sweep) fn has_paused_long(&self) -> bool {
        self.write_pause >= PATIENCE
    }

    /// After how much quiet no more is to come.
    pub(super) fn settle_time(&self) -> Duration {
        match self.commits_tell() && !self.is_late {
            true => SETTLE_TIME,
            false => (2 * self.write_pause).clamp(6 * SETTLE_TIME, SLOW_TIMER),
        }
    }
}
