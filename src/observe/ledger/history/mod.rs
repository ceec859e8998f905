//! One partition as its events tell it, and the guarantees that each event must keep.
//! It shares no code with what it checks.

mod elections;
mod producers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub(in crate::observe) use self::elections::Cut;
use self::elections::{Branch, Tip};
use self::producers::ProducerHistories;
use super::check::{Check, require};
use super::unstored::{UNSTORED, UnstoredWrites};
use super::write::Write;
use crate::model::kafka::{BrokerId, LeaderEpoch, Name, Offset, TopicPartition};
use crate::model::queue;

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
    pub writes: VecDeque<Write>,
    /// What elections have cut, by branch and offset, until its fate is sealed. An unclean one can bring it back.
    pub cut: BTreeMap<(u32, Offset), Cut>,
    pub branches: Vec<Branch>,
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
            writes: VecDeque::new(),
            cut: BTreeMap::new(),
            branches: Vec::new(),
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
            has_been_cut: false,
        }
    }

    pub(super) fn branch(&self) -> u32 {
        self.head.branch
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
        match self.position(offset).map(|index| &mut self.writes[index]) {
            Some(write) if write.branch == branch => Some(write),
            _ => Some(&mut self.cut.get_mut(&(branch, offset))?.write),
        }
    }

    /// The write that begins there in the leader's log.
    pub(in crate::observe) fn write_at(&self, offset: Offset) -> Option<&Write> {
        self.writes.get(self.position(offset)?)
    }

    fn position(&self, offset: Offset) -> Option<usize> {
        // Most are asked for just after their append.
        if self.writes.back()?.offset == offset {
            return Some(self.writes.len() - 1);
        }
        self.writes
            .binary_search_by_key(&offset, |it| it.offset)
            .ok()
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
        let first = self.writes.partition_point(|write| write.end() <= from);
        let writes = self.writes.range_mut(first..);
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
        let in_order = self.producers.apply(&write);
        self.writes.push_back(write);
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
        let first = self.write_at(retry.offset);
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
            self.producers.delete(*write);
            self.writes.pop_front();
        }
        queue::trim(&mut self.writes);
        self.start = start;
        require!(
            start <= self.high_watermark,
            "records were deleted up to offset {start}, past the high watermark {}",
            self.high_watermark
        )
    }

    pub(super) fn forget_producers(&mut self, ids: &[i64]) -> Check {
        self.producers.forget(ids)
    }
}
