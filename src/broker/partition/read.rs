//! What consumers may see: Fetch, ListOffsets and OffsetForLeaderEpoch.

use std::cmp::Ordering;
use std::ops::Range;

use bytes::{Buf, Bytes};

use super::Partition;
use crate::model::kafka::{BrokerId, ErrorCode, Isolation, LeaderEpoch, Offset, Refusal};
use crate::model::records::batch::{Batch, LENGTH};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;

/// What a consumer asks of one partition. Epochs are -1 where it gives none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub broker: BrokerId,
    pub follower_may_answer: bool,
    pub isolation: Isolation,
    pub offset: Offset,
    pub current_leader_epoch: LeaderEpoch,
    pub last_fetched_epoch: LeaderEpoch,
    pub max_bytes: usize,
    /// Return the first batch even if it exceeds `max_bytes`, so that the consumer makes progress.
    pub at_least_one: bool,
}

/// Who asks for an offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker {
    Consumer(Isolation),
    /// It sees the leader's whole log.
    Replica,
    /// It sees that of any replica.
    Debugger,
}

#[derive(Debug, Default)]
pub(crate) struct Read {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    /// Whole batches, one or more in each piece.
    pub batches: Vec<Bytes>,
    pub size: usize,
    /// `None` if there are none.
    pub end_offset: Option<Offset>,
    /// Waiting would bring no more: `max_bytes` cut it short, or the offset lies beyond what is visible.
    pub complete: bool,
    /// Producer ids with first offsets; `None` under read_uncommitted.
    pub aborted: Option<Vec<(i64, Offset)>>,
    /// Where the batches end, if they were read without regard to a transaction that is open or aborted there.
    pub uncommitted_end: Option<Offset>,
    /// An open transaction keeps it from the records that follow.
    pub stalled: bool,
    /// The consumer read records that a new leader does not have: the last epoch that they share, and its end.
    pub diverging: Option<(LeaderEpoch, Offset)>,
}

impl Read {
    /// Keeps only the records in that third of the log which holds `offset`.
    pub(crate) fn ration(&mut self, offset: Offset) {
        let third = self.high_watermark / 3 + Offset::from(self.high_watermark % 3 > 0);
        let end = (offset / third.max(1) + 1) * third;
        if self.end_offset <= Some(end) {
            return;
        }
        let mut rest = Bytes::from(std::mem::take(&mut self.batches).concat());
        while let Some(mut length) = rest.get(LENGTH) {
            let size = LENGTH.end + length.get_u32() as usize;
            let batch = Batch::new(rest.split_to(size));
            // After compaction, the first may begin beyond the end.
            let kept = match batch.base_offset() < end {
                true if batch.end_offset() > end => batch.below(end),
                false if !self.batches.is_empty() => break,
                _ => batch,
            };
            self.end_offset = Some(kept.end_offset());
            self.batches.push(kept.run);
        }
        self.size = self.batches.iter().map(Bytes::len).sum();
        self.uncommitted_end = self.uncommitted_end.min(self.end_offset);
    }
}

impl Partition {
    fn check_leader_epoch(&self, broker: BrokerId, epoch: LeaderEpoch) -> Result<(), Refusal> {
        match epoch.cmp(&self.leader_epoch) {
            _ if !self.has_replica_on(broker) => self.check_leader(broker),
            Ordering::Less if epoch != -1 => Err(ErrorCode::FencedLeaderEpoch.into()),
            Ordering::Greater => Err(ErrorCode::UnknownLeaderEpoch.into()),
            _ => Ok(()),
        }
    }

    /// The leader's offsets, and no records.
    pub(crate) fn read_bounds(&self, reading: Reading) -> Result<Read, Refusal> {
        self.check_leader_epoch(reading.broker, reading.current_leader_epoch)?;
        Ok(Read {
            high_watermark: self.high_watermark,
            last_stable_offset: self.last_stable_offset(),
            log_start_offset: self.log.start_offset(),
            ..Read::default()
        })
    }

    pub(crate) fn read(&self, reading: Reading) -> Result<Read, Refusal> {
        let Reading { broker, offset, .. } = reading;
        self.check_leader_epoch(broker, reading.current_leader_epoch)?;
        let start = self.log.start_offset();
        let (high_watermark, end) = match self.index_of(broker).map(|index| &self.replicas[index]) {
            Some(follower) if reading.follower_may_answer && self.leader != Some(broker) => (
                follower.high_watermark.min(follower.shared).max(start),
                follower.log_end_offset().max(start),
            ),
            _ => {
                self.check_leader(broker)?;
                (self.high_watermark, self.log.end_offset())
            }
        };
        let last_stable_offset = self.log.last_stable_offset(high_watermark);
        let mut read = Read {
            high_watermark,
            last_stable_offset,
            log_start_offset: start,
            ..Read::default()
        };
        if reading.last_fetched_epoch != -1 && offset >= start {
            let shared = self.log.end_of_epoch(reading.last_fetched_epoch);
            let (epoch, epoch_end) = shared.ok_or(ErrorCode::OffsetOutOfRange)?;
            if epoch < reading.last_fetched_epoch || epoch_end < offset {
                read.diverging = Some((epoch, epoch_end));
                return Ok(read);
            }
        }
        if !(start..=end).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange.into());
        }
        let bound = match reading.isolation {
            Isolation::ReadCommitted => last_stable_offset,
            Isolation::ReadUncommitted => high_watermark,
        };
        let slice = self
            .log
            .read(offset, bound, reading.max_bytes, reading.at_least_one);
        read.complete = offset > bound || slice.is_cut_short;
        read.batches = slice.pieces;
        read.size = slice.size;
        read.end_offset = slice.end_offset;
        let reached = slice.end_offset.unwrap_or(offset);
        if reading.isolation == Isolation::ReadCommitted {
            let aborted = self.log.aborted(offset, reached);
            let aborted = aborted.take_while(|_| reached > offset);
            read.stalled = (last_stable_offset..high_watermark).contains(&offset);
            read.aborted = Some(
                aborted
                    .map(|it| (it.producer_id, it.first_offset))
                    .collect(),
            );
        } else if self.has_uncommitted(&(offset..reached)) {
            read.uncommitted_end = slice.end_offset;
        }
        Ok(read)
    }

    /// Whether a transaction is open or aborted there. The cleaner leaves only committed records.
    pub(crate) fn has_uncommitted(&self, offsets: &Range<Offset>) -> bool {
        let is_aborted = || {
            self.log
                .aborted(offsets.start, offsets.end)
                .next()
                .is_some()
        };
        (self.log.first_dirty_offset()..offsets.end).contains(&offsets.start)
            && (offsets.end > self.last_stable_offset() || is_aborted())
    }

    /// The offset, timestamp and leader epoch for a timestamp or one of Kafka's negative stand-ins for it.
    pub(crate) fn list_offset(
        &self,
        broker: BrokerId,
        current_leader_epoch: LeaderEpoch,
        asker: Asker,
        timestamp: i64,
    ) -> Result<Option<(Offset, i64, LeaderEpoch)>, Refusal> {
        self.check_leader_epoch(broker, current_leader_epoch)?;
        if asker != Asker::Debugger {
            self.check_leader(broker)?;
        }
        let bound = match (asker, self.index_of(broker)) {
            (Asker::Consumer(Isolation::ReadCommitted), _) => self.last_stable_offset(),
            (Asker::Debugger | Asker::Replica, Some(index)) => {
                self.replicas[index].log_end_offset()
            }
            _ => self.high_watermark,
        };
        let is_consumer = matches!(asker, Asker::Consumer(_));
        let found = match timestamp {
            EARLIEST | EARLIEST_LOCAL => {
                let epoch = self.log.first_epoch().unwrap_or(-1);
                return Ok(Some((self.log.start_offset(), -1, epoch)));
            }
            MAX_TIMESTAMP => self
                .log
                .max_timestamp()
                .and_then(|max| self.log.find_timestamp(max)),
            0.. => self.log.find_timestamp(timestamp),
            _ => None,
        };
        match found.filter(|(offset, ..)| *offset < bound) {
            // Until a new leader's high watermark has caught up, it could answer lower than the old leader did.
            None if is_consumer && self.high_watermark < self.epoch_start_offset => {
                Err(ErrorCode::OffsetNotAvailable.into())
            }
            None if timestamp == LATEST => Ok(Some((bound, -1, self.leader_epoch))),
            found => Ok(found),
        }
    }

    pub(crate) fn end_of_epoch(
        &self,
        broker: BrokerId,
        current_leader_epoch: LeaderEpoch,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, Refusal> {
        self.check_leader_epoch(broker, current_leader_epoch)?;
        self.check_leader(broker)?;
        Ok(self.log.end_of_epoch(epoch))
    }
}
