//! Makes the partition's log that of a new leader.
//! Batches are cut and brought back one by one, until that has cost as much as a copy of the log.
//! Then the old log is set aside whole, and replicas that take turns only swap logs.

use std::sync::Arc;

use super::Partition;
use super::replica::{Aside, Replica};
use crate::broker::log::Log;
use crate::model::records::batch::Batch;
use crate::model::steps;

impl Partition {
    /// Makes `self.log` what this replica really holds. Producer state is rebuilt only if that differs.
    pub(super) fn adopt_log_of(&mut self, index: usize) {
        let fork = self.replicas[index].shared;
        // A deletion or an expiry holds for the next leader too, and a log that lay aside would not know of it.
        let may_swap = fork >= self.log.start_offset() && self.log.is_as_rebuilt();
        if !may_swap {
            self.drop_logs_aside();
        }
        let cleaned = self.log.take_cleaned(fork);
        if let Some(aside) = self.replicas[index].aside.clone() {
            self.swap_log(aside.log);
        }
        let Replica {
            shared, diverged, ..
        } = &self.replicas[index];
        let kept = Vec::from_iter(diverged.iter().cloned());
        self.replayed += kept.len() + self.log.cost_of_rebuild(*shared);
        if let Some(first) = kept.first()
            && may_swap
            && self.replayed > self.log.cost_of_copy()
        {
            self.set_copy_aside(first);
        }
        self.replace_tail(index, &kept);
        self.log.put_cleaned(cleaned);
        for replica in &mut self.replicas {
            replica.compare_with(&self.log);
        }
    }

    pub(super) fn drop_logs_aside(&mut self) {
        self.replicas.iter_mut().for_each(Replica::drop_aside);
    }

    /// Each replica stays with the log that it is a length of.
    fn swap_log(&mut self, new: Arc<Log>) {
        let old = Arc::new(std::mem::take(&mut self.log));
        for replica in &mut self.replicas {
            if replica.aside.is_none() {
                replica.go_aside(&old);
            }
            let is_on_new = |aside: &mut Aside| Arc::ptr_eq(&aside.log, &new);
            if let Some(aside) = replica.aside.take_if(is_on_new) {
                replica.shared = aside.shared;
            }
        }
        self.log = Arc::unwrap_or_clone(new);
    }

    /// For the replicas that have none of the tail which begins with `first`.
    fn set_copy_aside(&mut self, first: &Batch) {
        steps::take(self.log.cost_of_copy());
        let copy = Arc::new(self.log.clone());
        self.replayed = 0;
        for replica in &mut self.replicas {
            if replica.aside.is_none() && replica.diverged.front() != Some(first) {
                replica.go_aside(&copy);
            }
        }
    }

    fn replace_tail(&mut self, index: usize, kept: &[Batch]) {
        let fork = self.replicas[index].shared;
        let cut = self.log.truncate(fork);
        for replica in self.replicas.iter_mut().filter(|it| it.aside.is_none()) {
            replica.rebase(fork, &cut, kept);
        }
        for batch in kept {
            self.log.push(batch);
        }
    }
}
