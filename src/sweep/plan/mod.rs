//! What to try: each fault at each point that it fits.

pub(super) mod census;
pub(crate) mod choice;
pub(crate) mod kind;
pub(super) mod narrowing;
pub(super) mod pairs;
pub(super) mod placing;
mod planned_fault;
mod reading;
mod repeats;
pub(super) mod rules;
mod scenes;
pub(crate) mod selection;
mod target;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::BTreeSet;
use std::fmt;

use self::census::{Census, Points};
use self::choice::Choice;
use self::kind::FaultKind;
use self::planned_fault::PlannedFault;
use self::repeats::{MANY, Repeats, Thinner};
use self::target::Target;
use crate::model::wording::{counted, joined, listed};

/// Work gets one moment for each so many milliseconds that it lasts.
const MS_PER_MOMENT: u32 = 8;
/// Moments for work so long that the others would all come after these.
const EARLY_MS: [u32; 3] = [5, 25, 125];
/// Its multiples spread evenly over any stretch, and fall in step with no loop of the program's.
const GOLDEN_RATIO: f64 = 0.618_034;

/// The faults of one run: one, a pair, or those of several laps.
#[derive(Clone, Default)]
pub(crate) struct Case(pub(super) Vec<PlannedFault>);

impl Case {
    pub(super) fn last(&self) -> &PlannedFault {
        self.0.last().expect("a case has a fault")
    }

    /// The faults that may fail by themselves, if it has two. A backlog alone is a clean run.
    pub(super) fn parts(&self) -> impl Iterator<Item = Self> {
        let parts = self
            .0
            .iter()
            .rev()
            .filter(|it| self.0.len() > 1 && it.kind != FaultKind::Backlog);
        parts.map(|fault| Self(vec![fault.clone()]))
    }

    pub(super) fn is_slow(&self) -> bool {
        // After an error, a client may sit out a time-out of its own.
        self.0
            .iter()
            .any(|fault| fault.kind.is_slow() || fault.kind.family() == "errors")
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(&self.0, "; then "))
    }
}

/// When the fault comes: `None` is at the point itself, and the others are in the work that follows it.
fn moments(census: &Census, fault: &PlannedFault, points: &Points) -> Vec<Option<u32>> {
    let interrupts = fault.kind.interrupts_work();
    let is_delivery = fault.target.is_delivery();
    if !(is_delivery && fault.kind.follows_delivery() || interrupts) {
        return vec![None];
    }
    let work_ms = census.work_ms(&fault.target, points, fault.ordinal);
    let most = match (is_delivery && fault.ordinal == 1, interrupts) {
        _ if fault.kind.repeats(&fault.target, points, census) == Repeats::One => 1,
        (true, true) if census.shows_all_state() => 4,
        (true, true) => 8,
        (true, false) | (false, true) => 2,
        (false, false) => 1,
    };
    let count = (work_ms / MS_PER_MOMENT).clamp(is_delivery.into(), most);
    let moment = |number: u32| {
        let share = (0.5 + f64::from(number) * GOLDEN_RATIO).fract();
        Some(((share * f64::from(work_ms)) as u32).max(1))
    };
    // A service may be done with its records long before it commits them.
    let is_first_work = is_delivery && fault.ordinal == 1 && !census.services.is_empty();
    let ends_work = interrupts || fault.kind == FaultKind::Stopped;
    // Between two points, the trace shows one state. So one early moment stands for the others.
    let earlies = if census.shows_all_state() {
        1
    } else {
        EARLY_MS.len()
    };
    let early = EARLY_MS
        .into_iter()
        .filter(|ms| ends_work && is_first_work && ms * 2 * count < work_ms);
    early
        .take(earlies)
        .map(Some)
        .chain((0..count).map(moment))
        .collect()
}

/// In the order of the points, and then those that need none. `at_once` had all its input together.
/// With them come notes on what is left out.
pub(super) fn cases(
    census: &Census,
    at_once: &Census,
    choice: &Choice,
) -> (Vec<Case>, Vec<String>) {
    let (mut cases, mut thinner) = (Vec::new(), Thinner::default());
    let mut targets = census.targets();
    targets.retain(|(target, points)| !census.is_left_from_a_restore(target, points));
    for (target, points) in targets {
        let mut places = BTreeSet::new();
        for &kind in &choice.kinds {
            let struck = kind.twin().filter(|it| choice.has(*it)).unwrap_or(kind);
            let ordinals = thinner.ordinals(kind, target, points, census);
            places.extend(ordinals.into_iter().map(|ordinal| (ordinal, struck)));
        }
        for (ordinal, kind) in places {
            let fault = PlannedFault::new(target.clone(), ordinal, kind);
            for after_ms in moments(census, &fault, points) {
                cases.push(Case(vec![PlannedFault {
                    after_ms,
                    ..fault.clone()
                }]));
            }
        }
    }
    let thinning = thinning(&thinner.thinned, &cases);
    cases.extend(scenes::cases(census, at_once, choice));
    let notes = [thinning, fixed_topics(census, choice, &cases)];
    (cases, notes.into_iter().flatten().collect())
}

/// Says so if a topic of `--input` gains no partition, although that was to be tried.
fn fixed_topics(census: &Census, choice: &Choice, cases: &[Case]) -> Option<String> {
    let grown = cases
        .iter()
        .map(Case::last)
        .filter(|it| it.kind == FaultKind::PartitionAdded);
    let grown = BTreeSet::from_iter(grown.filter_map(|it| it.target.subject.name()));
    let topics = census.topology.feeds.iter().map(|feed| &feed.input.topic);
    let fixed = Vec::from_iter(topics.filter(|it| !grown.contains(it)));
    (choice.has(FaultKind::PartitionAdded) && !fixed.is_empty()).then(|| {
        format!(
            "No partition is added to {}: it is read outside a group, or goes with a topic that is, or with one of \
             state.",
            listed(fixed.iter(), fixed.len())
        )
    })
}

/// Of the points that some fault has `thinned`, says which have repeats that no fault strikes, if any do.
fn thinning(thinned: &[(Target, u64)], cases: &[Case]) -> Option<String> {
    let mut untouched = 0;
    let shares = Vec::from_iter(thinned.iter().filter_map(|(target, count)| {
        let own = cases
            .iter()
            .map(Case::last)
            .filter(|it| it.target == *target);
        let struck = BTreeSet::from_iter(own.map(|it| it.ordinal)).len() as u64;
        untouched += count - struck;
        (struck < *count).then(|| format!("{struck} of {count} for {target}"))
    }));
    let advice = match thinned.iter().any(|(_, count)| *count > MANY as u64) {
        true => format!(" Put each kind of record into an input of at most {MANY}."),
        false => String::new(),
    };
    (!shares.is_empty()).then(|| {
        format!(
            "Where a point repeats often, most faults are tried at only a handful of its repeats. Those that get \
             any fault are {}. That leaves {} without any, and a bug that only their records meet would pass.{advice}",
            listed(shares.iter(), shares.len()),
            counted(untouched, "repeat")
        )
    })
}
