//! The writes that elections have cut, until their fate is sealed. An unclean election can bring them back.

use std::collections::{BTreeMap, BTreeSet};

use super::branches::{Branches, Tip};
use super::writes::{Stretch, position};
use crate::model::kafka::Offset;
use crate::model::steps;
use crate::observe::ledger::write::Write;

/// A write that is not in the leader's log any more.
#[derive(Clone, Copy)]
pub(in crate::observe) struct Cut {
    pub write: Write,
    /// The branch whose leader did not have it.
    pub by: u32,
}

#[derive(Clone)]
struct CutStretch {
    writes: Stretch,
    by: u32,
}

impl CutStretch {
    /// How many of its writes this log has.
    fn held_by(&self, log: Tip, branches: &Branches) -> usize {
        let last = &self.writes[self.writes.len() - 1];
        let own = Tip {
            branch: last.branch,
            end: last.end(),
        };
        let agreed = branches.agreed(log, own);
        self.writes.partition_point(|write| write.end() <= agreed)
    }

    fn cuts(&self) -> impl Iterator<Item = Cut> {
        let by = self.by;
        self.writes.iter().map(move |&write| Cut { write, by })
    }
}

#[derive(Clone, Default)]
pub(in crate::observe) struct CutWrites {
    /// Few, because each was part of a log that still mattered at the last election.
    stretches: Vec<CutStretch>,
    /// The rest, by branch and offset.
    abandoned: BTreeMap<(u32, Offset), Cut>,
}

fn name(cut: &Cut) -> (u32, Offset) {
    (cut.write.branch, cut.write.offset)
}

impl CutWrites {
    pub(in crate::observe) fn len(&self) -> usize {
        let lengths = self.stretches.iter().map(|it| it.writes.len());
        self.abandoned.len() + lengths.sum::<usize>()
    }

    /// By branch and offset.
    pub(in crate::observe) fn to_vec(&self) -> Vec<Cut> {
        let stretches = self.stretches.iter().flat_map(CutStretch::cuts);
        let mut all = Vec::from_iter(self.abandoned.values().copied().chain(stretches));
        all.sort_by_key(name);
        all
    }

    /// With the election that cut it.
    pub(in crate::observe::ledger) fn find(
        &mut self,
        branch: u32,
        offset: Offset,
    ) -> Option<(&mut Write, u32)> {
        if let Some(cut) = self.abandoned.get_mut(&(branch, offset)) {
            return Some((&mut cut.write, cut.by));
        }
        self.stretches.iter_mut().find_map(|stretch| {
            let index = position(&stretch.writes, offset)?;
            let write = &mut stretch.writes[index];
            (write.branch == branch).then_some((write, stretch.by))
        })
    }

    pub(super) fn add(&mut self, stretches: Vec<Stretch>, by: u32) {
        let cut = |writes| CutStretch { writes, by };
        self.stretches.extend(stretches.into_iter().map(cut));
    }

    /// Those that this log has.
    pub(super) fn writes_in(&self, log: Tip, branches: &Branches) -> impl Iterator<Item = &Write> {
        let stretches = self.stretches.iter();
        stretches.flat_map(move |it| it.writes.range(..it.held_by(log, branches)))
    }

    /// The elections that have cut something from this log.
    pub(super) fn elections_in(&self, log: Tip, branches: &Branches) -> impl Iterator<Item = u32> {
        let stretches = self.stretches.iter();
        stretches.filter_map(move |it| (it.held_by(log, branches) > 0).then_some(it.by))
    }

    /// Takes out those that this log has.
    pub(super) fn take_back(&mut self, log: Tip, branches: &Branches) -> Vec<Stretch> {
        let mut taken = Vec::new();
        for stretch in &mut self.stretches {
            let held = stretch.held_by(log, branches);
            if held > 0 {
                let rest = stretch.writes.split_off(held);
                steps::take(rest.len());
                taken.push(std::mem::replace(&mut stretch.writes, rest));
            }
        }
        self.stretches.retain(|it| !it.writes.is_empty());
        taken
    }

    /// Spares later elections the stretches of which none of these logs has a part.
    pub(super) fn abandon_all_but(&mut self, logs: &[Tip], branches: &Branches) {
        self.stretches.retain(|stretch| {
            let is_held = logs.iter().any(|log| stretch.held_by(*log, branches) > 0);
            if !is_held {
                steps::take(stretch.writes.len());
                let cuts = stretch.cuts().map(|cut| (name(&cut), cut));
                self.abandoned.extend(cuts);
            }
            is_held
        });
    }

    /// Takes out, by branch and offset, what any but these elections have cut.
    pub(super) fn take_all_but(&mut self, elections: &BTreeSet<u32>) -> Vec<Cut> {
        let (kept, stretches) = std::mem::take(&mut self.stretches)
            .into_iter()
            .partition(|it| elections.contains(&it.by));
        self.stretches = kept;
        steps::take(self.abandoned.len());
        let (kept, abandoned) = std::mem::take(&mut self.abandoned)
            .into_iter()
            .partition(|(_, cut)| elections.contains(&cut.by));
        self.abandoned = kept;
        let taken = Self {
            stretches,
            abandoned,
        };
        steps::take(taken.len());
        taken.to_vec()
    }
}
