//! The cases that are still to be tried: one begins each run, and one more goes with each lap that a run can take.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::course::{Course, Lap, Outlook};
use super::plan::Case;

/// No run is started for cases that those in progress will take within so many laps.
const LAPS_AHEAD: usize = 2;

/// A case, and where it is to be tried.
pub(super) struct Errand {
    /// Its place in the plan, from 1.
    pub number: usize,
    pub case: Case,
    /// The same faults in a lap, unless they have a run without laps.
    pub placed: Option<(Case, Arc<Lap>)>,
}

#[derive(Default)]
pub(super) struct Worklist {
    /// All those of the plan. The others are known by their numbers, which count from 1.
    pub cases: Vec<Case>,
    pub waiting: Vec<usize>,
    /// Those that begin a run.
    pub fresh: BTreeSet<usize>,
    /// Those that need all the input too.
    apart: BTreeSet<usize>,
    /// Whether the fresh ones wait for their turn.
    pub keeps_order: bool,
    /// Those that were given out, and have no result yet.
    pub begun: BTreeSet<usize>,
    /// How many runs were begun, and how many later laps.
    pub runs: usize,
    pub laps: usize,
}

impl Worklist {
    pub(super) fn case(&self, number: usize) -> &Case {
        &self.cases[number - 1]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    fn give(&mut self, number: usize, placed: Option<(Case, Arc<Lap>)>) -> Errand {
        self.waiting.retain(|it| *it != number);
        self.begun.insert(number);
        let case = self.case(number).clone();
        Errand {
            number,
            case,
            placed,
        }
    }

    /// That of a new run, beside so many that take laps.
    pub(super) fn first_errand(
        &mut self,
        course: Option<&Course>,
        takers: usize,
    ) -> Option<Errand> {
        let course = course.filter(|it| !matches!(it.outlook(1), Outlook::Never));
        let urgent = self
            .waiting
            .iter()
            .find(|it| course.is_some() && self.fresh.contains(it));
        if course.is_some() && urgent.is_none() && self.waiting.len() <= takers * LAPS_AHEAD {
            return None;
        }
        let number = *urgent
            .filter(|_| !self.keeps_order)
            .or(self.waiting.first())?;
        let case = self.case(number);
        let placed = match course.map(|it| (it, it.outlook(0))) {
            // It has named its laps itself.
            Some((course, _)) if case.last_lap().is_some() && course.is_awaited() => return None,
            _ if case.last_lap().is_some() => None,
            Some((course, Outlook::Known(lap))) if course.repeats => Some((case.in_lap(0), lap)),
            _ if self.apart.contains(&number) => None,
            Some((course, Outlook::Known(lap))) => course.place(case, &lap).map(|it| (it, lap)),
            Some((_, Outlook::Awaited)) => return None,
            _ => None,
        };
        self.runs += 1;
        Some(self.give(number, placed))
    }

    /// One that lasts would end the run. It is kept for the last lap, or until the other `takers` can do the rest.
    pub(super) fn next_errand(
        &mut self,
        course: &Course,
        index: usize,
        takers: usize,
    ) -> Option<Errand> {
        let lap = course.lap(index)?;
        let may_end = index + 1 == course.length() || self.waiting.len() <= 2 * LAPS_AHEAD * takers;
        let mut warm = Vec::from_iter(
            self.waiting
                .iter()
                .filter(|it| !self.fresh.contains(it))
                .copied(),
        );
        if !self.keeps_order {
            let is_bound = |case: &Case| !course.repeats && case.is_for_one_record(&course.clean);
            warm.sort_by_cached_key(|it| {
                (!is_bound(self.case(*it)), self.case(*it).lasts() != may_end)
            });
        }
        let (number, placed) = warm
            .into_iter()
            .find_map(|it| Some((it, course.place(self.case(it), &lap)?)))?;
        self.laps += 1;
        Some(self.give(number, Some((placed, lap))))
    }

    /// It was not reached in its lap.
    pub(super) fn take_back(&mut self, number: usize) {
        self.begun.remove(&number);
        self.waiting.push(number);
        self.set_apart(number);
    }

    /// It has not passed. In a lap its like would fail too, and then need a run of their own all the same.
    pub(super) fn distrust(&mut self, number: usize) {
        let mut alike = self.waiting.clone();
        alike.retain(|it| self.case(*it).is_like(self.case(number)));
        alike.into_iter().for_each(|it| self.set_apart(it));
    }

    fn set_apart(&mut self, number: usize) {
        self.fresh.insert(number);
        self.apart.insert(number);
    }
}
