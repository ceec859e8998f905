//! What the runs without faults have in common, which is all that a run with a fault can be held to.

use std::collections::{BTreeMap, BTreeSet};

use super::expected::Expected;
use super::judge::{ALWAYS_DENIED, ANY, Judge, Measure};
use super::names::{TopicNames, matches};
use super::run::Run;
use crate::model::wording::listed;
use crate::observe::finding::FindingKind;

pub(super) struct Standard {
    given: Judge,
    first: Run,
    names: TopicNames,
    topics: BTreeMap<String, Expected>,
    /// The findings that clean runs have in different numbers.
    unsteady: BTreeSet<(FindingKind, String)>,
}

impl Standard {
    pub(super) fn new(given: Judge, first: Run) -> Self {
        let mut standard = Self {
            names: TopicNames::of(topics_of(&first, &given)),
            given,
            first,
            topics: BTreeMap::new(),
            unsteady: BTreeSet::new(),
        };
        standard.follow_names();
        standard
    }

    pub(super) fn first(&self) -> &Run {
        &self.first
    }

    fn follow_names(&mut self) {
        let mut known = std::mem::take(&mut self.topics);
        for name in self.names.iter() {
            let fresh = || Expected::of(&self.first, name, &self.names, &self.given);
            let expected = known.remove(name).unwrap_or_else(fresh);
            self.topics.insert(name.clone(), expected);
        }
    }

    /// Takes another run without faults. The standard can only become looser by it.
    pub(super) fn learn(&mut self, run: &Run) {
        self.names.learn(&topics_of(run, &self.given));
        self.follow_names();
        for (name, expected) in &mut self.topics {
            expected.narrow(&Expected::of(run, name, &self.names, &self.given));
        }
        let first = self.findings(&self.first);
        let other = self.findings(run);
        let varying = first
            .keys()
            .chain(other.keys())
            .filter(|key| first.get(key) != other.get(key));
        // No program is meant to lose a write now and then.
        self.unsteady.extend(
            varying
                .filter(|(kind, _)| *kind != FindingKind::Lost)
                .cloned(),
        );
    }

    pub(super) fn loses_as_the_first(&self, run: &Run) -> bool {
        let lost = |run| {
            let mut findings = self.findings(run);
            findings.retain(|(kind, _), _| *kind == FindingKind::Lost);
            findings
        };
        lost(&self.first) == lost(run)
    }

    /// The most of each denied kind that the run has in a topic of each name.
    fn findings(&self, run: &Run) -> BTreeMap<(FindingKind, String), u64> {
        let mut findings = BTreeMap::new();
        for (finding, count) in self.given.denied(&run.report) {
            if let Some(topic) = finding
                .topic
                .as_ref()
                .filter(|_| !ALWAYS_DENIED.contains(&finding.kind))
            {
                let name = self.names.name_for(topic).to_owned();
                let most = findings.entry((finding.kind, name)).or_default();
                *most = count.max(*most);
            }
        }
        findings
    }

    /// What it adds to the given judge, wherever that is silent, and notes on what it leaves unjudged.
    pub(super) fn learnt(&self) -> (Judge, Vec<String>) {
        let mut learnt = Judge {
            names: self.names.clone(),
            compacted_input: self.first.compacted_input(),
            ..Judge::default()
        };
        let mut notes = Vec::new();
        let ignored = Vec::from_iter(
            self.first
                .report
                .counts
                .operations
                .keys()
                .filter(|it| self.given.ignores(it)),
        );
        if !ignored.is_empty() {
            notes.push(format!(
                "--ignore leaves out {}.",
                listed(ignored.iter(), ignored.len())
            ));
        }
        self.add_allowances(&mut learnt, &mut notes);
        for (name, expected) in &self.topics {
            let kind = FindingKind::Reordered;
            if self.given.deny.contains(&kind) {
                learnt
                    .order
                    .extend(expected.order().map(|order| (name.clone(), order)));
                notes.extend(expected.varies_in_order().then(|| unjudged(name, kind)));
            }
            let is_given = self
                .given
                .expect
                .iter()
                .any(|(glob, _)| matches(glob, name));
            if is_given || expected.number == 0 {
                continue;
            }
            let measure = expected.measure();
            if matches!(
                measure,
                Some(Measure::Copies | Measure::Records | Measure::Number)
            ) {
                learnt.expect.push((name.clone(), expected.number));
            }
            if let Some(measure) = measure {
                learnt
                    .compare
                    .insert(name.clone(), (measure, expected.contents.clone()));
            }
            notes.extend(expected.caveat().map(|caveat| format!("{name} {caveat}.")));
        }
        (learnt, notes)
    }

    fn add_allowances(&self, learnt: &mut Judge, notes: &mut Vec<String>) {
        let mut allowed = self.findings(&self.first);
        allowed.extend(self.unsteady.iter().map(|key| (key.clone(), ANY)));
        let repeating = self.topics.iter().filter(|(_, it)| it.may_repeat());
        let repeating =
            BTreeSet::from_iter(repeating.map(|(name, _)| (FindingKind::Duplicate, name.clone())));
        if self.given.deny.contains(&FindingKind::Duplicate) {
            allowed.extend(repeating.iter().map(|key| (key.clone(), ANY)));
        }
        // A glob's allowance must not spill over to a topic that has a name of its own.
        for (kind, glob) in Vec::from_iter(allowed.keys().cloned()) {
            for name in self.names.iter().filter(|name| matches(&glob, name)) {
                allowed.entry((kind, name.clone())).or_insert(0);
            }
        }
        allowed.retain(|(kind, name), _| self.given.allowance(*kind, name).is_none());
        for (key @ (kind, name), &count) in &allowed {
            match count {
                // Its caveat says so.
                _ if count == 0 || repeating.contains(key) => {}
                ANY => notes.push(unjudged(name, *kind)),
                _ => notes.push(format!(
                    "The clean runs have {kind} in {name} too, so every run gets --allow {kind}:{name}:{count}."
                )),
            }
            learnt.allow.push((*kind, name.clone(), count));
        }
    }

    pub(super) fn judge(&self) -> Judge {
        self.given.and(&self.learnt().0)
    }
}

fn unjudged(name: &str, kind: FindingKind) -> String {
    format!("{name} is not judged for {kind}, which varies between clean runs.")
}

fn topics_of(run: &Run, judge: &Judge) -> BTreeSet<String> {
    let topics = run.report.counts.operations.keys();
    topics
        .filter(|topic| !judge.ignores(topic) && !run.input_topics.contains(topic.as_str()))
        .cloned()
        .collect()
}
