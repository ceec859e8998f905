//! The records that the clean runs have in one output, and how to know each again.

use std::collections::BTreeSet;

use super::inputs::InputId;
use super::naming::{Naming, RecordName, Sample, digest};
use super::{ByHash, agree};
use crate::model::records::parts::hash;
use crate::observe::report::{Identity, Stored};

/// All the records of one name.
pub(super) struct Owed {
    /// From the first clean run.
    pub example: Stored,
    pub name: RecordName,
    pub input: Option<InputId>,
    /// The fewest that any clean run has.
    pub count: u32,
}

pub(super) struct Holdings {
    pub naming: Naming,
    /// That of `--identity`. Records that share it are copies, even where it is drawn afresh in each run.
    pub given: Option<Identity>,
    /// Whether it also names them across runs.
    pub is_given_steady: bool,
    /// Whether these are only the last of each key.
    pub is_table: bool,
    /// In the order of the first clean run.
    pub owed: Vec<Owed>,
    pub index: ByHash<usize>,
    /// Whether every clean run has the same. Copies of a traced record do not count.
    pub is_steady: bool,
}

/// The last record of each key, unless that is a tombstone.
pub(super) fn last_values<T: Copy>(records: &[T], stored: impl Fn(&T) -> &Stored) -> Vec<T> {
    let mut keys = ByHash::default();
    let is_last = |it: &&T| {
        let (record, raw) = (stored(it), stored(it).raw());
        keys.insert(hash((&record.partition.topic, raw.key)), ())
            .is_none()
            && raw.value.is_some()
    };
    let mut last = Vec::from_iter(records.iter().rev().filter(is_last).copied());
    last.reverse();
    last
}

impl Holdings {
    /// `naming` is learnt unless it is known.
    pub(super) fn learn(
        runs: &[Vec<Sample<'_>>],
        identity: &Identity,
        is_table: bool,
        naming: Option<&Naming>,
    ) -> Self {
        let names_a_value = matches!(identity, Identity::Value | Identity::Json(_));
        let is_given = *identity != Identity::Record && (names_a_value || !is_table);
        let mut holdings = Self {
            naming: Naming::default(),
            given: is_given.then(|| identity.clone()),
            is_given_steady: false,
            is_table,
            owed: Vec::new(),
            index: ByHash::default(),
            is_steady: true,
        };
        let runs = Vec::from_iter(runs.iter().map(|run| holdings.distinct(run)));
        let operations = |run: &Vec<Sample<'_>>| {
            digest(run.iter().filter_map(|it| holdings.operation(it.0)), true)
        };
        holdings.is_given_steady = is_given && agree(runs.iter().map(operations));
        let mut unnamed = runs.clone();
        for run in unnamed.iter_mut().filter(|_| holdings.is_given_steady) {
            run.retain(|(record, _)| holdings.operation(record).is_none());
        }
        holdings.naming = naming.cloned().unwrap_or_else(|| Naming::learn(&unnamed));
        holdings.naming.reads_value |= holdings.is_given_steady;
        holdings.count(&runs);
        holdings
    }

    /// Those of one more clean run, whose records are named as these are.
    pub(super) fn of_another(&self, run: &[Sample<'_>]) -> Self {
        let mut holdings = Self {
            naming: self.naming.clone(),
            given: self.given.clone(),
            owed: Vec::new(),
            index: ByHash::default(),
            ..*self
        };
        holdings.count(&[self.distinct(run)]);
        holdings
    }

    fn distinct<'a>(&self, run: &[Sample<'a>]) -> Vec<Sample<'a>> {
        if self.is_table {
            return last_values(run, |it| it.0);
        }
        let mut seen = ByHash::default();
        let is_first = |it: &&Sample<'_>| {
            self.operation(it.0)
                .is_none_or(|it| seen.insert(it, ()).is_none())
        };
        run.iter().filter(is_first).copied().collect()
    }

    fn count(&mut self, runs: &[Vec<Sample<'_>>]) {
        for (record, input) in &runs[0] {
            let (name, input) = (self.name(record, || *input), *input);
            let place = *self.index.entry(name.whole).or_insert(self.owed.len());
            if place == self.owed.len() {
                let example = Stored::clone(record);
                self.owed.push(Owed {
                    example,
                    name,
                    input,
                    count: 0,
                });
            }
            self.owed[place].count += 1;
            self.owed[place]
                .input
                .take_if(|known| Some(*known) != input);
        }
        for run in &runs[1..] {
            let mut counts = vec![0; self.owed.len()];
            for (record, input) in run {
                match self.index.get(&self.name(record, || *input).whole) {
                    Some(place) => counts[*place] += 1,
                    None => self.is_steady = false,
                }
            }
            for (owed, count) in self.owed.iter_mut().zip(counts) {
                self.is_steady &= count == owed.count || count > 0 && owed.input.is_some();
                owed.count = count.min(owed.count);
            }
        }
        let traced = |run: &Vec<Sample<'_>>| BTreeSet::from_iter(run.iter().filter_map(|it| it.1));
        self.is_steady &= self.is_given_steady || agree(runs.iter().map(traced));
    }

    /// What `--identity` calls it.
    pub(super) fn operation(&self, record: &Stored) -> Option<u64> {
        let raw = record.raw();
        let key = raw.key.filter(|_| self.is_table);
        Some(hash((key, self.given.as_ref()?.of(&raw)?)))
    }

    pub(super) fn name(
        &self,
        record: &Stored,
        trace: impl FnOnce() -> Option<InputId>,
    ) -> RecordName {
        if let Some(whole) = self.operation(record).filter(|_| self.is_given_steady) {
            let key = hash(record.raw().key);
            return RecordName {
                whole,
                body: whole,
                key,
            };
        }
        let mut name = self.naming.name(record);
        if self.naming.needs_trace {
            name.whole = hash((name.whole, trace()));
        }
        name
    }

    /// Whether nothing tells these records apart, so that they can only be counted.
    pub(super) fn is_counted(&self, owed: &Owed) -> bool {
        owed.count > 1 && owed.input.is_none() && self.operation(&owed.example).is_none()
    }
}
