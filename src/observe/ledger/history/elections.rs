//! What an election does to a history: the writes that it cuts, and those that it brings back.

use std::collections::BTreeSet;

use super::History;
use super::branches::Tip;
use super::cut::Cut;
use super::producers::ProducerHistories;
use crate::model::kafka::{BrokerId, LeaderEpoch, Offset};
use crate::observe::ledger::check::{Check, require};

impl History {
    pub(in crate::observe::ledger) fn elect(
        &mut self,
        (leader, epoch): (BrokerId, LeaderEpoch),
        (high_watermark, end): (Offset, Offset),
        unclean: bool,
        seq: u64,
    ) -> Check {
        let held = Tip {
            end,
            ..self.tip(leader)
        };
        let fork = self.agreed(held);
        let old = self.head;
        self.head = self.branches.add(held, leader, unclean, seq);
        self.high_watermark = high_watermark;
        self.follow(leader, end);
        if fork < old.end {
            self.cut_at(fork, old.end);
        }
        self.restore();
        self.bring_producers_from(old);
        let replicas = self.replicas.iter().map(|replica| replica.tip);
        let logs = Vec::from_iter(replicas.chain(self.saved.logs()));
        self.cut.abandon_all_but(&logs, &self.branches);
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
            self.producers = ProducerHistories::default();
            self.past.deleted_open.clear();
        }
        self.start = self.start.min(fork);
        let cut = self.writes.split_off(fork);
        self.has_been_cut |= !cut.is_empty();
        self.cut.add(cut, self.head.branch);
    }

    /// Takes back the cut writes that the new leader still had.
    fn restore(&mut self) {
        let restored = self.cut.take_back(self.head, &self.branches);
        let replicas = self.replicas.iter();
        let forks = Vec::from_iter(replicas.map(|replica| self.agreed(replica.tip)));
        self.writes.extend(restored, &forks);
    }

    /// Takes out what elections have cut, except the `unanswered` ones and those of which a replica still has a write.
    pub(in crate::observe::ledger) fn take_cut_for_good(
        &mut self,
        unanswered: BTreeSet<u32>,
    ) -> Vec<Cut> {
        let mut kept = unanswered;
        for replica in &self.replicas {
            kept.extend(self.cut.elections_in(replica.tip, &self.branches));
        }
        // Saved producers are of use only while their log's writes are there to be undone.
        self.saved.retain(|log| {
            let mut elections = self.cut.elections_in(log, &self.branches);
            elections.all(|election| kept.contains(&election))
        });
        self.cut.take_all_but(&kept)
    }
}
