//! What a sweep has learnt of its program from the runs so far.

use std::collections::{BTreeMap, BTreeSet};

use super::judge::Judge;
use super::outcome::Failure;
use super::run::Run;
use super::standard::Standard;
use crate::model::wording::counted;
use crate::observe::finding::FindingKind;

/// So many failures of one cause are each set against a fresh clean run.
const FRESH_CLEAN_RUNS: u32 = 3;

/// It grows with every run in which no fault fired.
pub(super) struct Knowledge {
    pub standard: Standard,
    /// What follows from the standard.
    pub judge: Judge,
    /// The titles of the offences that such runs have had.
    own_offences: BTreeSet<String>,
    /// By the title of the offence that they were made for.
    fresh_clean_runs: BTreeMap<String, u32>,
    /// The ids of the user's rules that have fired.
    pub fired: BTreeSet<u64>,
    /// In how many runs each topic had a dirty read that is not denied.
    dirty_reads: BTreeMap<String, u64>,
    /// In how many runs a consumer waited behind an orphan.
    stalls: u64,
    /// In how many runs the cleaner changed the input.
    incomparable: u64,
    /// In how many runs each topic had more operations than in the clean runs.
    surpluses: BTreeMap<String, u64>,
}

impl Knowledge {
    pub(super) fn new(standard: Standard) -> Self {
        Self {
            judge: standard.judge(),
            standard,
            own_offences: BTreeSet::new(),
            fresh_clean_runs: BTreeMap::new(),
            fired: BTreeSet::new(),
            dirty_reads: BTreeMap::new(),
            stalls: 0,
            incomparable: 0,
            surpluses: BTreeMap::new(),
        }
    }

    pub(super) fn wants_clean_run(&mut self, title: &str) -> bool {
        let made = self.fresh_clean_runs.entry(title.into()).or_default();
        *made += 1;
        *made <= FRESH_CLEAN_RUNS
    }

    /// What a pass leaves open.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = self.standard.learnt().1;
        for (topic, &runs) in &self.dirty_reads {
            notes.push(format!(
                "In {}, a read_uncommitted consumer was given aborted records of {topic} (dirty-read). \
                 Set isolation.level=read_committed, and add dirty-read to --deny.",
                counted(runs, "run")
            ));
        }
        for (topic, &runs) in &self.surpluses {
            notes.push(format!(
                "In {}, {topic} had more operations than in the clean runs. If those are duplicates that differ, \
                 as by a fresh id or header, give an --identity that stays the same.",
                counted(runs, "run")
            ));
        }
        if self.stalls > 0 {
            notes.push(format!(
                "In {}, a consumer waited behind the transaction of a killed process, which klamm then timed out. \
                 On Kafka it would stall until transaction.timeout.ms, and fail if it waits less long than that.",
                counted(self.stalls, "run")
            ));
        }
        if self.incomparable > 0 {
            notes.push(format!(
                "In {}, the cleaner may have left a consumer other records than in the clean runs. \
                 Nothing can be missing there without --expect, or reordered.",
                counted(self.incomparable, "run")
            ));
        }
        notes
    }

    pub(super) fn learn(&mut self, run: &Run) {
        // One that ended early says nothing of what a whole run leaves behind.
        if run.ended_well() {
            self.standard.learn(run);
            self.judge = self.standard.judge();
        }
        let offences = run.verdict(&self.judge).offences;
        self.own_offences
            .extend(offences.into_iter().map(|it| it.title));
    }

    /// Whether runs without faults have failed in each way that this one did.
    pub(super) fn is_own(&self, failure: &Failure) -> bool {
        let mut offences = failure.offences.iter();
        offences.all(|it| self.own_offences.contains(&it.title))
    }

    pub(super) fn note(&mut self, run: &Run, judge: &Judge, rules: u64) {
        self.fired
            .extend((1..=rules).filter(|id| run.was_struck_by(*id)));
        self.stalls += u64::from(run.waited_for_an_orphan());
        self.incomparable += u64::from(!run.is_comparable(judge));
        for (name, expected) in judge
            .expect
            .iter()
            .filter(|it| judge.compare.contains_key(&it.0))
        {
            let chosen = |topic: &str| judge.counts(name, topic);
            if run
                .report
                .holdings(chosen)
                .is_some_and(|(found, _)| found > *expected)
            {
                *self.surpluses.entry(name.clone()).or_default() += 1;
            }
        }
        let kind = FindingKind::DirtyRead;
        let findings = run.report.findings.iter();
        let shown = findings.filter(|it| it.kind == kind && !judge.deny.contains(&kind));
        let topics = shown
            .filter_map(|it| it.topic.as_ref())
            .filter(|it| !judge.ignores(it));
        for topic in BTreeSet::from_iter(topics.map(|it| judge.names.name_for(it))) {
            *self.dirty_reads.entry(topic.into()).or_default() += 1;
        }
    }
}
