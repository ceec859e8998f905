//! What an election does to a history: the writes that it cuts, and those that it brings back.

use std::collections::{BTreeMap, BTreeSet};

use super::{Branch, Cut, History, Tip};
use crate::model::kafka::{BrokerId, LeaderEpoch, Offset};
use crate::model::steps;
use crate::observe::ledger::check::{Check, require};
use crate::observe::ledger::write::{Kind, Write};

impl History {
    pub(in crate::observe::ledger) fn elect(
        &mut self,
        (leader, epoch): (BrokerId, LeaderEpoch),
        (high_watermark, end): (Offset, Offset),
        unclean: bool,
        seq: u64,
    ) -> Check {
        let parent = self.tip(leader).branch;
        let fork = self.agreed(Tip {
            end,
            ..self.tip(leader)
        });
        let branch = self.branches.len() as u32;
        let old_end = self.head.end;
        self.branches.push(Branch {
            parent,
            start: end,
            leader,
            unclean,
            seq,
        });
        self.head = Tip { branch, end };
        self.high_watermark = high_watermark;
        self.follow(leader, end);
        if fork < old_end {
            self.cut_at(fork, old_end);
        }
        if fork < end {
            self.restore(fork);
        }
        let committed = self.committed;
        self.committed = committed.min(fork);
        let before = self.leader.replace((leader, epoch));
        require!(
            before.is_none_or(|(_, before)| epoch > before),
            "broker {leader} was elected without raising the leader epoch above {epoch}"
        )?;
        require!(
            unclean || fork >= committed,
            "the clean election of broker {leader} cut the log at offset {fork}, below the high watermark {committed}"
        )
    }

    fn cut_at(&mut self, fork: Offset, old_end: Offset) {
        if fork < self.writes.front().map_or(old_end, |write| write.offset) {
            // The cut falls among deleted writes, so nothing that is known of them holds.
            self.producers.clear();
            self.open.clear();
            self.deleted_open.clear();
        }
        self.start = self.start.min(fork);
        let kept = self.writes.partition_point(|write| write.offset < fork);
        let by = self.head.branch;
        let mut touched = BTreeSet::new();
        for write in self.writes.drain(kept..) {
            self.has_been_cut = true;
            touched.extend(write.producer());
            self.cut
                .insert((write.branch, write.offset), Cut { write, by });
        }
        self.rewind(touched);
    }

    /// Works these producers out again, each from its last write that left no transaction open.
    fn rewind(&mut self, mut ids: BTreeSet<i64>) {
        let mut since = BTreeMap::new();
        for id in &ids {
            let producer = self.producers.remove(id);
            since.insert(*id, producer.map_or(0, |producer| producer.since));
            if let Some(first) = producer.and_then(|producer| producer.open) {
                self.open.remove(&first);
            }
        }
        let mut replay = Vec::new();
        let mut sought = BTreeSet::from_iter(since.iter().map(|(id, since)| (*since, *id)));
        for write in self.writes.iter().rev() {
            if sought
                .first()
                .is_none_or(|(since, _)| write.offset < *since)
            {
                break;
            }
            steps::take_one();
            if ids.contains(&write.producer_id) {
                replay.push(*write);
                if write.kind != Kind::Transactional {
                    ids.remove(&write.producer_id);
                    sought.remove(&(since[&write.producer_id], write.producer_id));
                }
            }
        }
        // Each write was checked when it was appended.
        for id in ids {
            if let Some(first) = self.deleted_open.get(&id).copied() {
                drop(self.apply(&first));
                self.producers
                    .entry(id)
                    .and_modify(|producer| producer.next_sequence = None);
            }
        }
        for write in replay.iter().rev() {
            drop(self.apply(write));
        }
        for (id, since) in since {
            self.producers.entry(id).and_modify(|it| it.since = since);
        }
    }

    /// Takes back the cut writes that the new leader still had.
    fn restore(&mut self, fork: Offset) {
        for write in self.cut_writes_in(self.head, fork) {
            self.cut.remove(&(write.branch, write.offset));
            drop(self.apply(&write));
            self.writes.push_back(write);
        }
    }

    /// The cut writes that are in this log, from `from` on, in order.
    fn cut_writes_in(&self, tip: Tip, from: Offset) -> Vec<Write> {
        let oldest = self
            .cut
            .keys()
            .next()
            .map_or(u32::MAX, |(branch, _)| *branch);
        let Tip {
            mut branch,
            mut end,
        } = tip;
        let mut writes = Vec::new();
        while end > from && branch >= oldest {
            steps::take_one();
            let own = self.cut.range((branch, 0)..(branch, end)).rev();
            writes.extend(own.map(|(_, cut)| cut.write).filter(|it| it.end() <= end));
            let Some(fork) = self.branches.get(branch as usize).filter(|_| branch > 0) else {
                break;
            };
            end = end.min(fork.start);
            branch = fork.parent;
        }
        writes.reverse();
        writes
    }

    /// The cut writes that some replica still has, so that an election can bring them back.
    pub(in crate::observe::ledger) fn recoverable(&self) -> impl Iterator<Item = Write> {
        let replicas = self.replicas.iter();
        replicas.flat_map(|replica| self.cut_writes_in(replica.tip, self.agreed(replica.tip)))
    }
}
