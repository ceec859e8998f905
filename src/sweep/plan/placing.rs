//! Which cases need a fresh start, and where the others strike in a later lap.

use std::collections::BTreeSet;

use super::Case;
use super::census::{Census, Points};
use super::kind::FaultKind::*;
use super::planned_fault::PlannedFault;
use super::repeats::Repeats;
use super::target::Target;
use crate::model::kafka::Api;

impl Case {
    /// Whether no lap can follow it.
    pub(in crate::sweep) fn lasts(&self) -> bool {
        self.0.iter().any(|fault| fault.kind.lasts())
    }

    /// Whether it can strike only a program that has just been started.
    fn needs_a_start(&self, clean: &Census) -> bool {
        let (first, last) = (&self.0[0], self.last());
        let is_at_work = |points| clean.is_at_work(points, first.ordinal);
        // The leaders are gathered for that error before the client knows of them.
        last.kind == UnexpectedError && last.target.is_delivery()
            || !first.target.is_input() && !clean.points_of(&first.target).is_some_and(is_at_work)
    }

    /// The same faults in the last of these laps, at a point in the same situation as in the `clean` runs.
    /// `is_whole` says whether each lap has as much input as those, or a part of it.
    pub(in crate::sweep) fn placed(
        &self,
        clean: &Census,
        laps: &[&Census],
        is_whole: bool,
    ) -> Option<Self> {
        let (lap, earlier) = laps.split_last()?;
        let mut placed = self.in_lap(earlier.len());
        let first = &mut placed.0[0];
        if first.changes_input() || first.kind == Backlog && !is_whole {
            return None;
        }
        if self.needs_a_start(clean) {
            return earlier.is_empty().then_some(placed);
        }
        if !is_whole && first.is_for_one_record(clean) {
            let count = |lap: &Census| lap.points_of(&first.target).map_or(0, Points::count);
            let own = first
                .ordinal
                .checked_sub(earlier.iter().map(|it| count(it)).sum());
            first.ordinal = own.filter(|it| (1..=count(lap)).contains(it))?;
        } else if !first.target.is_input() {
            first.ordinal = first.ordinal_in(clean, lap, is_whole)?;
        }
        Some(placed)
    }

    /// Whether only one part of the input has its point.
    pub(in crate::sweep) fn is_for_one_record(&self, clean: &Census) -> bool {
        self.0[0].is_for_one_record(clean)
    }

    /// No fault, but each of so many laps has its input all at once.
    pub(in crate::sweep) fn backlogs(laps: usize) -> Self {
        let backlog = Self(vec![PlannedFault::new(Target::input(None), 1, Backlog)]);
        Self((0..laps).flat_map(|lap| backlog.in_lap(lap).0).collect())
    }

    /// The laps that have a fault.
    pub(in crate::sweep) fn laps(&self) -> Vec<usize> {
        Vec::from_iter(BTreeSet::from_iter(self.0.iter().filter_map(|it| it.lap)))
    }

    pub(in crate::sweep) fn in_lap(&self, lap: usize) -> Self {
        let mut case = self.clone();
        case.0.iter_mut().for_each(|it| it.lap = Some(lap));
        case
    }

    /// The last lap that has a fault.
    pub(in crate::sweep) fn last_lap(&self) -> Option<usize> {
        self.0.iter().filter_map(|it| it.lap).max()
    }

    /// Its faults in those laps.
    pub(in crate::sweep) fn within(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let own = self.0.iter().filter(|it| is_kept(it.lap.unwrap_or(0)));
        Self(own.cloned().collect())
    }

    /// Whether one's failure makes the other's likely.
    pub(in crate::sweep) fn is_like(&self, other: &Self) -> bool {
        let (own, other) = (self.last(), other.last());
        (own.kind, own.target.api) == (other.kind, other.target.api)
    }
}

impl PlannedFault {
    /// Whether it is one of those that strike record after record, since a record's path may not show in the trace.
    fn is_for_one_record(&self, clean: &Census) -> bool {
        let points = clean.points_of(&self.target);
        points.is_some_and(|it| {
            matches!(self.kind.repeats(&self.target, it, clean), Repeats::UpTo(_))
        })
    }

    fn changes_input(&self) -> bool {
        self.target.is_input() && self.target.subject.name().is_some()
    }

    fn ordinal_in(&self, clean: &Census, lap: &Census, is_whole: bool) -> Option<u64> {
        let (points, theirs) = (clean.points_of(&self.target)?, lap.points_of(&self.target)?);
        let by_count = Some(self.ordinal.min(theirs.count()));
        let Some(situation) = clean.situation(points, self.ordinal) else {
            return by_count;
        };
        let alike = (1..=theirs.count()).filter(|it| lap.situation(theirs, *it) == Some(situation));
        let alike = Vec::from_iter(alike);
        // After the last, no input comes that could mend its harm.
        let rank = match self.ordinal > 1 && self.ordinal >= points.steady_count() {
            true => usize::MAX,
            false => (1..self.ordinal)
                .filter(|it| clean.situation(points, *it) == Some(situation))
                .count(),
        };
        // Where a transaction ends is a matter of timing, which is another in a warm program.
        let is_timed = is_whole && self.target.api == Api::EndTxn;
        alike
            .get(rank)
            .or(alike.last())
            .copied()
            .or(by_count.filter(|_| is_timed))
    }
}

/// For each of the cases, whether it gets a fresh start. Besides those that need one, these are for each service the
/// first of each fault that may go otherwise before anything is committed. `is_whole` is as for [`Case::placed`].
pub(in crate::sweep) fn fresh(cases: &[Case], clean: &Census, is_whole: bool) -> Vec<bool> {
    let mut seen = BTreeSet::new();
    let is_fresh = |case: &Case| {
        let first = &case.0[0];
        let step = clean
            .points_of(&first.target)
            .and_then(|it| clean.step(it, first.ordinal));
        // An eviction that follows a delivery may come after the commit.
        let is_early =
            first.ordinal == 1 && !(first.kind == MemberEvicted && first.target.is_delivery());
        let service = step
            .filter(|_| is_early)
            .map(|it| clean.services.get(&it.process));
        let is_kill_at_a_commit =
            matches!(first.kind, KilledBefore | KilledAfter) && first.target.is_commit();
        case.needs_a_start(clean)
            || first.changes_input()
            // What a record does outside Kafka may depend on those before it, and no later lap would show that.
            || is_whole && clean.is_judged_outside && is_kill_at_a_commit
            || first.kind.is_worth_a_start()
                && service.is_some_and(|it| seen.insert((first.kind, it)))
    };
    cases.iter().map(is_fresh).collect()
}
