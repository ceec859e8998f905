//! Which of a point's repeats a fault strikes. Their number does not grow with the input.

use std::collections::BTreeSet;

use super::census::{Census, Points, Situation};
use super::kind::FaultKind::{self, *};
use super::target::Target;
use crate::model::call::Callee;
use crate::model::kafka::{Api, Name};

/// The faults that tell most strike so many repeats.
pub(super) const MANY: usize = 12;
/// The same for calls. In a row, they take in each call that one record needs, also where none has a name.
pub(super) const CALLS: usize = 32;
/// Of a point that repeats more often, a handful is four.
const FEW: usize = 6;
/// So many more are struck for being in a situation of their own.
const SITUATIONS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeats {
    /// So many, and one in each other situation.
    UpTo(usize),
    /// The same, but a topic's other partitions get only those in other situations.
    Distinct(usize),
    Handful,
    /// And at only one of a topic's partitions.
    One,
}

impl FaultKind {
    pub(super) fn repeats(self, target: &Target, points: &Points, census: &Census) -> Repeats {
        let (callee, has_services) = (target.callee(), !census.services.is_empty());
        let few = if has_services {
            Repeats::Distinct(3)
        } else {
            Repeats::Handful
        };
        let is_transactional = census.step(points, 1).is_some_and(|it| it.is_transactional);
        match self {
            CallLost | CallReplyLost | CallFails => Repeats::UpTo(CALLS),
            CallKeepsFailing | CallLate | DependencyDown => Repeats::One,
            // Calls of one name mostly come from one place in the program.
            KilledBefore | KilledAfter | FrozenBefore
                if callee.is_some_and(|it| it.name.is_none()) =>
            {
                Repeats::UpTo(MANY)
            }
            // Each instance starts as the others do.
            _ if has_services && callee.is_none() && !census.is_at_work(points, points.count()) => {
                Repeats::Distinct(1)
            }
            KilledBefore | KilledAfter if callee.is_some() => few,
            KilledBefore | KilledAfter if !has_services => Repeats::UpTo(MANY),
            // What a record leaves in a service's memory or files may differ where the trace does not.
            KilledBefore | KilledAfter if target.is_commit() => Repeats::UpTo(MANY),
            KilledBefore | KilledOutputStuck
                if has_services && target.api == Api::Produce && !is_transactional =>
            {
                Repeats::UpTo(MANY)
            }
            KilledBefore | KilledAfter => Repeats::Distinct(2),
            KilledWhileWorking | KilledMarkersLate if census.shows_all_state() => Repeats::One,
            ResponseLost if target.api == Api::Produce && !is_transactional => Repeats::UpTo(MANY),
            WriteFails if has_services && !is_transactional => Repeats::UpTo(MANY),
            _ if self.family() == "basic" && !has_services => Repeats::UpTo(MANY),
            Stopped if target.is_delivery() => Repeats::Distinct(2),
            BrokerLost
            | SlowElection
            | NoLeader
            | NoLeaderAfterApply
            | KilledOutputStuck
            | KilledOutputLongStuck => Repeats::One,
            _ if matches!(self.family(), "consumer" | "deploy") => Repeats::One,
            _ => few,
        }
    }
}

/// The first, the second, one between and the last, unless there are only a few.
pub(super) fn handful(ordinals: Vec<u64>) -> Vec<u64> {
    if ordinals.len() > FEW {
        spread(&ordinals, 4)
    } else {
        ordinals
    }
}

/// A fault at a target, whatever its partition.
type Aim = (FaultKind, Api, Option<Name>, Option<Callee>);

/// Chooses for one target after another.
#[derive(Default)]
pub(super) struct Thinner {
    aimed: BTreeSet<Aim>,
    covered: BTreeSet<(Aim, Situation)>,
    /// Each target of which many repeats were left out, with their number.
    pub thinned: Vec<(Target, u64)>,
}

impl Thinner {
    pub(super) fn ordinals(
        &mut self,
        kind: FaultKind,
        target: &Target,
        points: &Points,
        census: &Census,
    ) -> Vec<u64> {
        let all = kind.ordinals(target, points, census);
        if all.is_empty() {
            return all;
        }
        let aim = (
            kind,
            target.api,
            target.subject.name().cloned(),
            target.callee().cloned(),
        );
        let repeats = kind.repeats(target, points, census);
        // The writes of a transaction stand or fall together, whatever their topics.
        let is_pending = census.step(points, all[0]).is_some_and(|it| it.is_pending);
        let is_one_of_many =
            is_pending && target.api == Api::Produce && !census.services.is_empty();
        let name = aim.2.clone().filter(|_| !is_one_of_many);
        let is_new = self.aimed.insert((kind, target.api, name, aim.3.clone()));
        let mut chosen = match repeats {
            // By its second time, a request has something before it. After a first delivery, more will come.
            Repeats::One => {
                let one = all
                    .get(usize::from(!target.is_delivery()))
                    .unwrap_or(&all[0]);
                return Vec::from_iter(is_new.then_some(*one));
            }
            Repeats::Handful => handful(all.clone()),
            Repeats::Distinct(_) if !is_new => Vec::new(),
            Repeats::UpTo(most) | Repeats::Distinct(most) => spread(&all, most),
        };
        let mut is_uncovered = |ordinal: &u64| {
            let situation = census.situation(points, *ordinal);
            situation.is_some_and(|it| self.covered.insert((aim.clone(), it)))
        };
        chosen.iter().for_each(|it| _ = is_uncovered(it));
        if repeats != Repeats::Handful {
            chosen.extend(all.iter().copied().filter(is_uncovered).take(SITUATIONS));
        }
        let is_said = self.thinned.last().is_some_and(|it| it.0 == *target);
        if all.len() > chosen.len().max(FEW) && !is_said {
            self.thinned.push((target.clone(), points.count()));
        }
        chosen
    }
}

/// At most so many: the first, the second, the last and one between, and then more from both ends.
fn spread(all: &[u64], most: usize) -> Vec<u64> {
    let last = all.len() - 1;
    let ends = (1..all.len()).flat_map(|nth| [nth + 1, last - nth]);
    let mut places = BTreeSet::new();
    for place in [0, 1, last, last / 2]
        .into_iter()
        .chain(ends)
        .filter(|it| *it <= last)
    {
        if places.len() == most {
            break;
        }
        places.insert(place);
    }
    places.into_iter().map(|place| all[place]).collect()
}
