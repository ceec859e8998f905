//! What the runs without faults have in common, which is all that a run with a fault can be held to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::judge::{ALWAYS_DENIED, ANY, Judge, Measure};
use super::names::{TopicNames, matches};
use super::run::Run;
use crate::model::kafka::Api;
use crate::model::wording::listed;
use crate::observe::finding::FindingKind;
use crate::observe::report::{Contents, RecordSet};

pub(super) struct Standard {
    given: Judge,
    first: Run,
    names: TopicNames,
    topics: BTreeMap<String, Expected>,
    /// The findings that clean runs have in different numbers.
    unsteady: BTreeSet<(FindingKind, String)>,
}

/// A topic of the first clean run, and what of it every other has repeated.
struct Expected {
    contents: Arc<Contents>,
    /// As `--expect` counts.
    number: u64,

    same_number: bool,
    same_records: bool,
    same_copies: bool,
    same_keys: bool,
    same_last_values: bool,
}

impl Expected {
    fn of(run: &Run, name: &str, names: &TopicNames, judge: &Judge) -> Self {
        let chosen = |topic: &str| matches(name, topic) && !judge.ignores(topic);
        let own = |topic: &str| names.name_for(topic) == name && !judge.ignores(topic);
        let contents = run.page.snapshot.contents(&judge.identity, own, usize::MAX);
        let (operations, deleted) = run.report.holdings(chosen).unwrap_or_default();
        let whole = contents.whole;
        let keyed = whole && contents.last_values.is_some();
        Self {
            contents: Arc::new(contents),
            number: operations + deleted,
            same_number: true,
            same_records: whole,
            same_copies: whole,
            same_keys: keyed,
            same_last_values: keyed,
        }
    }

    fn narrow(&mut self, other: &Self) {
        let last_values = self
            .contents
            .last_values
            .as_ref()
            .zip(other.contents.last_values.as_ref());
        let agree = |test: fn(&RecordSet, &RecordSet) -> bool| {
            other.same_keys && last_values.is_some_and(|(a, b)| test(a, b))
        };
        self.same_keys &= agree(|a, b| a.count() == b.count());
        self.same_last_values &= agree(RecordSet::is_same_as);
        let counted = |it: &Self| it.contents.whole.then(|| it.contents.operations.count());
        let all_lives = counted(self).zip(counted(other));
        self.same_number &= self.number == other.number && all_lives.is_none_or(|(a, b)| a == b);
        self.same_copies &= self.contents.repeats.is_same_as(&other.contents.repeats);
        self.same_records &= other.same_records
            && self
                .contents
                .operations
                .is_same_as(&other.contents.operations);
    }

    fn measure(&self) -> Option<Measure> {
        let compacted = self.contents.compacted;
        let closest_first = [
            (
                !compacted && self.same_records && self.same_copies,
                Measure::Copies,
            ),
            (!compacted && self.same_records, Measure::Records),
            (!compacted && self.same_number, Measure::Number),
            (self.same_last_values, Measure::LastValues),
            (compacted && self.same_keys, Measure::Keys),
        ];
        let mut measures = closest_first.into_iter();
        measures.find_map(|(holds, measure)| holds.then_some(measure))
    }

    /// What a pass leaves open, as it goes on from the topic's name.
    fn caveat(&self) -> Option<&'static str> {
        let compacted = self.contents.compacted;
        Some(match self.measure() {
            Some(Measure::Copies | Measure::Records) => return None,
            Some(Measure::Number) if !self.contents.whole => {
                "has deleted records, which can be counted but not compared"
            }
            Some(Measure::Number) => {
                "has other records in each clean run, so only their number is compared"
            }
            Some(Measure::LastValues) if compacted => {
                "is compacted, so it is judged by the last value of each key, and not for duplicates"
            }
            Some(Measure::LastValues) => {
                "varies between clean runs, so only the last value of each key is compared"
            }
            Some(Measure::Keys) => {
                "is compacted and its values vary, so it is judged only by its number of keys"
            }
            None => {
                "varies between clean runs, so it is left out: nothing can be missing from it without --expect"
            }
        })
    }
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

    /// A repeat does not change a table. And a stream processor that merges updates until it commits
    /// writes more of them when a fault delays it, of which some may be equal.
    fn may_repeat(&self, topic: &Expected) -> bool {
        let is_processed =
            self.first.census.has(Api::TxnOffsetCommit) && !topic.contents.has_plain_writes;
        topic.contents.compacted || is_processed && topic.contents.whole && !topic.same_number
    }

    fn add_allowances(&self, learnt: &mut Judge, notes: &mut Vec<String>) {
        let mut allowed = self.findings(&self.first);
        allowed.extend(self.unsteady.iter().map(|key| (key.clone(), ANY)));
        let repeating = self.topics.iter().filter(|(_, it)| self.may_repeat(it));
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
                0 => {}
                // Its caveat says so.
                _ if repeating.contains(key) && self.topics[name].contents.compacted => {}
                _ if repeating.contains(key) => notes.push(format!(
                    "{name} is not judged for {kind}: its records depend on where the transactions fall, \
                     so an equal one may be new."
                )),
                ANY => notes.push(format!("{name} is not judged for {kind}, which varies between clean runs.")),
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

fn topics_of(run: &Run, judge: &Judge) -> BTreeSet<String> {
    let topics = run.report.counts.operations.keys();
    topics
        .filter(|topic| !judge.ignores(topic))
        .cloned()
        .collect()
}
