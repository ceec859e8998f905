//! One partition as its events tell it, and the guarantees that each event must keep.
//! It shares no code with what it checks.

mod branches;
mod cut;
mod elections;
mod producers;
mod saved;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use self::branches::{Branches, Tip};
pub(in crate::observe) use self::cut::Cut;
use self::cut::CutWrites;
use self::producers::{Past, ProducerHistories};
use self::saved::Saved;
use self::writes::Writes;
use super::check::{Check, require};
use super::unstored::{UNSTORED, UnstoredWrites};
use super::write::{Kind, Write};
use crate::model::kafka::{BrokerId, LeaderEpoch, Name, Offset, TopicPartition};

#[derive(Clone)]
struct ReplicaHistory {
    broker: BrokerId,
    tip: Tip,
    in_sync: bool,
}

#[derive(Clone)]
pub(in crate::observe) struct History {
    pub id: TopicPartition,
    /// The leader's log, from the write that holds `start`.
    pub writes: Writes,
    pub cut: CutWrites,
    pub branches: Branches,
    pub start: Offset,
    pub high_watermark: Offset,
    pub deleted_records: u64,
    pub unstored: UnstoredWrites,
    /// Roughly how many writes may have had their fate sealed since that was last looked into.
    pub(super) unreviewed: usize,
    /// The client ids of its first few `read_uncommitted` consumers.
    pub uncommitted_readers: BTreeSet<Name>,
    /// The highest high watermark so far: a new leader's may step back, but its log may not.
    committed: Offset,
    head: Tip,
    leader: Option<(BrokerId, LeaderEpoch)>,
    replicas: Vec<ReplicaHistory>,
    producers: ProducerHistories,
    past: Past,
    saved: Saved,
    has_been_cut: bool,
}

impl History {
    pub(super) fn new(id: TopicPartition, replicas: &[BrokerId]) -> Self {
        let replica = |&broker| ReplicaHistory {
            broker,
            tip: Tip::default(),
            in_sync: true,
        };
        Self {
            id,
            writes: Writes::default(),
            cut: CutWrites::default(),
            branches: Branches::default(),
            start: 0,
            high_watermark: 0,
            deleted_records: 0,
            unstored: UnstoredWrites::default(),
            unreviewed: 0,
            uncommitted_readers: BTreeSet::new(),
            committed: 0,
            head: Tip::default(),
            leader: None,
            replicas: replicas.iter().map(replica).collect(),
            producers: ProducerHistories::default(),
            past: Past::default(),
            saved: Saved::default(),
            has_been_cut: false,
        }
    }

    pub(super) fn branch(&self) -> u32 {
        self.head.branch
    }

    /// The offset up to which this log is the leader's.
    fn agreed(&self, tip: Tip) -> Offset {
        self.branches.agreed(tip, self.head)
    }

    fn tip(&self, broker: BrokerId) -> Tip {
        let replica = self.replicas.iter().find(|known| known.broker == broker);
        replica.map(|replica| replica.tip).unwrap_or_default()
    }

    /// This broker now holds the leader's log up to `end`, and nothing else.
    pub(super) fn follow(&mut self, broker: BrokerId, end: Offset) {
        if let Some(replica) = self.replicas.iter_mut().find(|r| r.broker == broker) {
            replica.tip = Tip { end, ..self.head };
        }
    }

    /// `None` once it has been deleted.
    pub(super) fn write_mut(&mut self, branch: u32, offset: Offset) -> Option<&mut Write> {
        if branch == UNSTORED {
            return Some(&mut self.unstored.writes.get_mut(&(offset as usize))?.write);
        }
        match self.writes.at_mut(offset) {
            Some(write) if write.branch == branch => Some(write),
            _ => Some(self.cut.find(branch, offset)?.0),
        }
    }

    pub(in crate::observe) fn was_written(&self) -> bool {
        self.head.end > 0 || self.has_been_cut
    }

    pub(super) fn knows_producer(&self, id: i64) -> bool {
        self.producers.knows(id)
    }

    /// The first write of each transaction without a marker, by offset.
    pub(in crate::observe) fn open(&self) -> &BTreeMap<Offset, Write> {
        &self.producers.open
    }

    pub(super) fn read_uncommitted(&mut self, from: Offset, to: Offset, reader: Option<&Name>) {
        let writes = self.writes.since_mut(from);
        for write in writes.take_while(|write| write.offset < to) {
            write.read_uncommitted = true;
        }
        if self.uncommitted_readers.len() < 3 {
            self.uncommitted_readers.extend(reader.cloned());
        }
    }

    pub(super) fn append(&mut self, broker: BrokerId, epoch: LeaderEpoch, write: Write) -> Check {
        let offset = write.offset;
        let end = self.head.end;
        self.head.end = write.end();
        self.follow(broker, write.end());
        let in_order = self.producers.apply(&write, &self.past);
        self.writes.push(write);
        require!(
            self.leader == Some((broker, epoch)),
            "broker {broker} appended at leader epoch {epoch}, which it does not lead"
        )?;
        require!(
            offset == end,
            "a batch got offset {offset} in a log that ended at {end}"
        )?;
        in_order
    }

    /// Gives the branch of the batch that a retry was taken for, unless that has been deleted.
    pub(super) fn original(&self, retry: &Write) -> Result<Option<u32>, String> {
        let first = self.writes.at(retry.offset);
        let name = |w: &Write| (w.producer_id, w.producer_epoch, w.sequence, w.records);
        let deleted = self.writes.front().map_or(self.head.end, |w| w.offset) > retry.offset;
        require!(
            first.map_or(deleted, |first| name(first) == name(retry)),
            "a batch was dropped as a retry of offset {}, which does not hold it",
            retry.offset
        )?;
        Ok(first.map(|first| first.branch))
    }

    /// The leader has answered acks=all with success. Under a later leader, an unclean election may have come between.
    pub(super) fn check_replicated(&self, write: &Write) -> Check {
        require!(
            write.branch != self.head.branch || write.end() <= self.committed,
            "offset {} was acknowledged with acks=all before the high watermark had passed it",
            write.offset
        )
    }

    /// A follower has, or has told the leader that it has, the leader's log up to `offset`.
    pub(super) fn check_copied(&self, broker: BrokerId, offset: Offset) -> Check {
        let agreed = self.agreed(self.tip(broker));
        require!(
            offset <= agreed,
            "broker {broker} was taken to hold the leader's log up to offset {offset}, and holds it up to {agreed}"
        )
    }

    /// A broker that had a replica before, and gets one again, starts with nothing.
    pub(super) fn set_replicas(&mut self, brokers: &[BrokerId]) {
        let replica = |&broker| {
            let known = self.replicas.iter().find(|known| known.broker == broker);
            known.cloned().unwrap_or(ReplicaHistory {
                broker,
                tip: Tip {
                    end: 0,
                    ..self.head
                },
                in_sync: false,
            })
        };
        self.replicas = brokers.iter().map(replica).collect();
    }

    pub(super) fn set_isr(&mut self, isr: &[BrokerId]) -> Check {
        for replica in &mut self.replicas {
            replica.in_sync = isr.contains(&replica.broker);
        }
        self.check_isr_holds(self.committed)
    }

    fn check_isr_holds(&self, offset: Offset) -> Check {
        let mut isr = self.replicas.iter().filter(|replica| replica.in_sync);
        match isr.find(|replica| self.agreed(replica.tip) < offset) {
            Some(ReplicaHistory { broker, .. }) => Err(format!(
                "broker {broker} is in the ISR without all that is below the high watermark {offset}"
            )),
            None => Ok(()),
        }
    }

    pub(super) fn raise_high_watermark(&mut self, new: Offset, stable: Offset) -> Check {
        let old = std::mem::replace(&mut self.high_watermark, new);
        self.committed = self.committed.max(new);
        require!(
            new >= old,
            "the high watermark fell from {old} to {new} under one leader"
        )?;
        self.check_isr_holds(new)?;
        let open = self.open().first_key_value();
        let limit = open.map_or(new, |(first, _)| new.min(*first).max(self.start));
        require!(
            stable <= limit,
            "the last stable offset is {stable}, past an open transaction or the high watermark at {limit}"
        )
    }

    pub(super) fn lose_leader(&mut self) {
        self.leader = None;
    }

    pub(super) fn delete_before(&mut self, start: Offset) -> Check {
        while let Some(write) = self.writes.front().filter(|write| write.offset < start) {
            if !write.is_marker() {
                let deleted = write.end().min(start) - write.offset.max(self.start);
                self.deleted_records += deleted.max(0) as u64;
            }
            if write.end() > start {
                break;
            }
            let deleted_open = &mut self.past.deleted_open;
            match write.kind {
                Kind::Plain => {}
                Kind::Transactional => _ = deleted_open.entry(write.producer_id).or_insert(*write),
                Kind::Commit | Kind::Abort => _ = deleted_open.remove(&write.producer_id),
            }
            self.writes.pop_front();
        }
        self.saved.give_up();
        self.start = start;
        require!(
            start <= self.high_watermark,
            "records were deleted up to offset {start}, past the high watermark {}",
            self.high_watermark
        )
    }

    pub(super) fn forget_producers(&mut self, ids: &[i64]) -> Check {
        self.past.has_forgotten_producers = true;
        self.saved.give_up();
        self.producers.forget(ids)
    }
}
