//! Brings the producers from the old leader's log to the new one's.
//! That goes write by write, until it has cost as much as a copy of them.
//! Then a copy is saved, and a later election starts from whichever is nearest.

use std::collections::BTreeSet;

use super::History;
use super::branches::Tip;
use super::producers::ProducerHistories;
use crate::model::steps;
use crate::observe::ledger::write::Write;

#[derive(Clone, Default)]
pub(super) struct Saved {
    /// Each as of the end of a log.
    producers: Vec<(Tip, ProducerHistories)>,
    /// The writes gone over since the last copy.
    work: usize,
    is_given_up: bool,
}

impl Saved {
    pub(super) fn logs(&self) -> impl Iterator<Item = Tip> {
        self.producers.iter().map(|(log, _)| *log)
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(Tip) -> bool) {
        self.producers.retain(|(log, _)| is_kept(*log));
    }

    /// Once writes are deleted or producers forgotten, a log alone no longer says what is known of its producers.
    pub(super) fn give_up(&mut self) {
        self.producers.clear();
        self.is_given_up = true;
    }
}

impl History {
    /// Follows the moving of the writes.
    pub(super) fn bring_producers_from(&mut self, old: Tip) {
        let from = self.swap_in_nearest(old);
        let fork = self.agreed(from);
        let undone = self.cut.writes_in(from, &self.branches);
        let undone = undone.inspect(|_| steps::take_one());
        let touched = BTreeSet::from_iter(undone.filter_map(Write::producer));
        if fork < self.head.end {
            self.save_if_paid_for(from);
        }
        let backwards = self.writes.before(fork).rev();
        self.saved.work += self.producers.rewind(touched, backwards, &self.past);
        for write in self.writes.since(fork) {
            steps::take_one();
            self.saved.work += 1;
            // Each write was checked when it was appended.
            drop(self.producers.apply(write, &self.past));
        }
        self.keep_nearest();
    }

    fn save_if_paid_for(&mut self, log: Tip) {
        if !self.saved.is_given_up && self.saved.work > self.producers.len() {
            steps::take(self.producers.len());
            self.saved.producers.push((log, self.producers.clone()));
            self.saved.work = 0;
        }
    }

    /// The saved producers that are nearest to `log`, if any are nearer than those of `other`.
    fn nearest(&self, log: Tip, other: Tip) -> Option<usize> {
        let distances = self.saved.logs().map(|it| self.branches.distance(it, log));
        let (distance, index) = distances.zip(0..).min()?;
        (distance < self.branches.distance(other, log)).then_some(index)
    }

    /// Gives the log that `self.producers` then stand for.
    fn swap_in_nearest(&mut self, old: Tip) -> Tip {
        let Some(index) = self.nearest(self.head, old) else {
            return old;
        };
        let (log, producers) = &mut self.saved.producers[index];
        std::mem::swap(producers, &mut self.producers);
        std::mem::replace(log, old)
    }

    /// At most one copy for each replica.
    fn keep_nearest(&mut self) {
        let replicas = self.replicas.iter();
        let wanted = Vec::from_iter(replicas.filter_map(|it| self.nearest(it.tip, self.head)));
        let all = std::mem::take(&mut self.saved.producers).into_iter();
        let kept = all.enumerate().filter(|(index, _)| wanted.contains(index));
        self.saved.producers = kept.map(|(_, saved)| saved).collect();
    }
}
