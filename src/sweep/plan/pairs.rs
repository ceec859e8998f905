//! The second faults of `--depth 2`: in the recovery from a first, and in the requests beside it.

use std::collections::BTreeSet;

use super::Case;
use super::census::{Census, Points};
use super::kind::FaultKind;
use super::planned_fault::PlannedFault;
use super::repeats::handful;
use super::rules::REFUSAL_MS;
use crate::model::kafka::Api;

/// The writes to so many other partitions are struck.
const NEIGHBOURS: usize = 2;
/// An idempotent producer has no more requests in flight to one broker.
const IN_FLIGHT: usize = 5;

pub(in crate::sweep) struct Pairing {
    pub clean: Census,
    pub kinds: BTreeSet<FaultKind>,
}

impl Pairing {
    /// The recovery from a point's other repeats is taken to be like one of these.
    pub(in crate::sweep) fn begins_with(&self, first: &PlannedFault) -> bool {
        let count = self.clean.steady_count_of(&first.target);
        match first.kind {
            _ if count == 0 => false,
            // It is a pair already.
            FaultKind::RetryRefused => false,
            // The briefer one leaves the same to recover from.
            FaultKind::KilledOutputLongStuck => false,
            // What a restart finds depends on how far the program had come.
            kind if kind.kills() => handful((1..=count).collect()).contains(&first.ordinal),
            _ => [1, 2, count].contains(&first.ordinal),
        }
    }

    /// `run` is the census of a run that survived the `first` fault.
    pub(in crate::sweep) fn pairs(&self, first: &PlannedFault, run: &Census) -> Vec<Case> {
        let targets = run.targets_named_as_in(&self.clean);
        let own = targets.iter().find(|(target, _)| **target == first.target);
        let Some(struck) = own.and_then(|(_, points)| points.place_of(first.ordinal)) else {
            return Vec::new();
        };
        let mut neighbours = targets.clone();
        neighbours
            .retain(|(target, _)| first.target.api == Api::Produce && target.api == Api::Produce);
        neighbours.retain(|(target, _)| **target != first.target);
        neighbours
            .sort_by_key(|(_, points)| points.places.iter().map(|it| it.abs_diff(struck)).min());
        neighbours.truncate(NEIGHBOURS);

        let mut pairs = Vec::new();
        for (target, points) in targets {
            let before = points.places.partition_point(|place| *place <= struck) as u64;
            // After a restart, the same number of requests may come from other code.
            let added = points
                .count()
                .saturating_sub(self.clean.steady_count_of(target));
            let added = added
                .max(first.kind.kills().into())
                .min(points.count() - before);
            let mut ordinals = BTreeSet::from_iter([1, 2, added].map(|nth| before + nth));
            ordinals.retain(|ordinal| (before + 1..=before + added).contains(ordinal));
            if neighbours.iter().any(|(neighbour, _)| *neighbour == target) {
                ordinals.extend(in_flight(first, struck, points, run));
            }
            // Faults on a delivery come at a moment, and not at a point.
            ordinals.retain(|_| !target.is_delivery());
            for kind in self.second_kinds() {
                let possible = kind.ordinals(target, points, run);
                for &ordinal in ordinals.iter().filter(|it| possible.contains(it)) {
                    let second = PlannedFault::new(target.clone(), ordinal, kind);
                    pairs.push(Case(vec![first.clone(), second]));
                }
            }
        }
        pairs
    }

    fn second_kinds(&self) -> Vec<FaultKind> {
        let mut kinds = Vec::from_iter(self.kinds.iter().copied());
        if kinds.iter().any(|kind| kind.is_good_second()) {
            kinds.retain(|kind| kind.is_good_second());
        }
        kinds.retain(|kind| !kind.interrupts_work() && *kind != FaultKind::KilledOutputLongStuck);
        kinds
    }
}

/// The ordinals of another partition's writes that come at about the time of the one at the place `struck`.
fn in_flight(first: &PlannedFault, struck: u32, points: &Points, run: &Census) -> Vec<u64> {
    let mut near = Vec::from_iter((1..).zip(&points.places));
    near.retain(|(_, place)| run.ms_between(**place, struck) <= 2 * REFUSAL_MS);
    near.sort_by_key(|(_, place)| place.abs_diff(struck));
    // A refusal keeps the connection, so it alone lets requests pile up.
    near.truncate(if first.kind == FaultKind::Refused {
        IN_FLIGHT
    } else {
        2
    });
    near.into_iter().map(|(ordinal, _)| ordinal).collect()
}
