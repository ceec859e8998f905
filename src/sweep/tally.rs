//! What the runs of a sweep have shown so far, which decides how far the next failure is checked.

use std::collections::{BTreeMap, BTreeSet};

use super::course::Obstacle;
use super::judge::story::FailureOrigin;
use super::judge::verdict::{Culprit, Offence, Verdict, cause};
use super::run::services::Patience;
use super::summary::outcome::{Failure, RunOutcome};

/// So many failures of one cause are each set against a fresh clean run.
const FRESH_CLEAN_RUNS: u32 = 3;

#[derive(Default)]
pub(super) struct SweepTally {
    /// How the first run without a fault failed, if one has.
    pub own_cause: Option<String>,
    /// The outputs, or else the ways, in which such runs have failed.
    own_subjects: BTreeSet<String>,
    /// By the title of the offence that they were made for.
    fresh_clean_runs: BTreeMap<String, u32>,
    /// The causes of the failures that have come again.
    confirmed: Vec<(String, FailureOrigin)>,
    /// The titles for which a sequence of faults has been narrowed, or is being.
    pub narrowed: BTreeSet<String>,
    /// Whether the next conviction is repeated with no other run beside it, and so need not be before.
    pub repeats_alone: bool,
    /// That of the next runs, by what has come of the long wait so far.
    pub patience: Patience,
    /// Whether a check that had failed has passed after the long wait, once that has been tried.
    pub checks_too_early: Option<bool>,
    /// The topics that faulty runs have diverted records to, and what a clean run has shown that lasted as long.
    pub dead_ends: BTreeSet<String>,
    pub late_output: Option<Obstacle>,
    /// The ids of the user's rules that have fired.
    pub fired: BTreeSet<u64>,
    /// In how many runs a consumer waited behind an orphan.
    pub orphans: u64,
}

fn subject(offence: &Offence) -> &String {
    match &offence.culprit {
        Culprit::Finding(_, Some(output)) => output,
        _ => &offence.title,
    }
}

impl SweepTally {
    /// Counts the run, if it is wanted.
    pub(super) fn wants_a_clean_run(&mut self, offence: &Offence) -> bool {
        let made = self
            .fresh_clean_runs
            .entry(offence.title.clone())
            .or_default();
        *made += 1;
        *made <= FRESH_CLEAN_RUNS
    }

    pub(super) fn confirm(&mut self, offence: &Offence) {
        self.confirmed.push((offence.title.clone(), offence.origin));
    }

    pub(super) fn is_confirmed(&self, offence: &Offence) -> bool {
        self.confirmed
            .contains(&(offence.title.clone(), offence.origin))
    }

    /// Services that have once been only slow are never hurried again.
    pub(super) fn note_long_wait(&mut self, outcome: Patience) {
        if self.patience != Patience::Long {
            self.patience = outcome;
        }
    }

    pub(super) fn note_faultless(&mut self, verdict: &Verdict) {
        let all = [&verdict.offences[..], &verdict.doubts].concat();
        self.own_subjects.extend(all.iter().map(subject).cloned());
        if !all.is_empty() {
            self.own_cause.get_or_insert(cause(&all));
        }
    }

    /// Marks it if runs without faults have failed wherever this one did.
    pub(super) fn review(&self, failure: &mut Failure) {
        if failure.outcome != RunOutcome::Accepted
            && failure
                .offences
                .iter()
                .all(|it| self.own_subjects.contains(subject(it)))
        {
            failure.outcome = RunOutcome::Own;
        }
    }
}
