//! What an election does to a history: the writes that it cuts, and those that it brings back.
//! Each leader continues the log that it held, so all logs that ever existed form a tree with a branch for each leader.

use std::collections::BTreeSet;

use super::History;
use super::producers::ProducerHistories;
use crate::model::kafka::{BrokerId, LeaderEpoch, Offset};
use crate::observe::ledger::check::{Check, require};
use crate::observe::ledger::write::Write;

#[derive(Clone)]
pub(in crate::observe) struct Branch {
    /// The log that its leader held.
    parent: Tip,
    pub leader: BrokerId,
    pub unclean: bool,
    /// The event of its election.
    pub seq: u64,
}

/// A log: the path through the tree that leads to `end` on `branch`.
#[derive(Clone, Copy, Default)]
pub(super) struct Tip {
    pub branch: u32,
    pub end: Offset,
}

/// A write that is not in the leader's log any more.
#[derive(Clone, Copy)]
pub(in crate::observe) struct Cut {
    pub write: Write,
    /// The branch whose leader did not have it.
    pub by: u32,
}

impl History {
    /// The offset up to which this log is the leader's.
    pub(super) fn agreed(&self, tip: Tip) -> Offset {
        let mut agreed = tip.end.min(self.head.end);
        let (mut a, mut b) = (tip.branch, self.head.branch);
        while a != b {
            let parent = self.branches[a.max(b) as usize].parent;
            agreed = agreed.min(parent.end);
            (a, b) = (a.min(b), parent.branch);
        }
        agreed
    }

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
        let old_end = self.head.end;
        let branch = self.branches.len() as u32;
        self.branches.push(Branch {
            parent: held,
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
        for write in self.cut_writes_in(self.head, fork) {
            self.cut.remove(&(write.branch, write.offset));
            // It was checked when it was appended.
            drop(self.producers.apply(&write));
            self.writes.push_back(write);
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
            self.producers = ProducerHistories::default();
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
        self.producers.reread(&touched, self.writes.iter());
    }

    /// The cut writes that this log has, from `from` on, in order.
    fn cut_writes_in(&self, mut log: Tip, from: Offset) -> Vec<Write> {
        let mut writes = Vec::new();
        while log.end > from {
            let own = self.cut.range((log.branch, 0)..(log.branch, log.end)).rev();
            writes.extend(
                own.map(|(_, cut)| cut.write)
                    .filter(|it| it.end() <= log.end),
            );
            if log.branch == 0 {
                break;
            }
            let parent = self.branches[log.branch as usize].parent;
            log.branch = parent.branch;
            log.end = log.end.min(parent.end);
        }
        writes.reverse();
        writes
    }

    /// Takes out what elections have cut, unless a reply may yet tell of a write or a replica still has one.
    /// All that one election cut goes together, because a finding joins its writes.
    pub(in crate::observe::ledger) fn take_cut_for_good(
        &mut self,
        unanswered: impl Iterator<Item = (u32, Offset)>,
    ) -> Vec<Cut> {
        let logs = self.replicas.iter().map(|replica| replica.tip);
        let held = logs.flat_map(|log| self.cut_writes_in(log, self.agreed(log)));
        let open = held.map(|it| (it.branch, it.offset)).chain(unanswered);
        let kept = BTreeSet::from_iter(open.filter_map(|name| Some(self.cut.get(&name)?.by)));
        let mut sealed = Vec::new();
        self.cut.retain(|_, cut| {
            sealed.extend((!kept.contains(&cut.by)).then_some(*cut));
            kept.contains(&cut.by)
        });
        sealed
    }
}
