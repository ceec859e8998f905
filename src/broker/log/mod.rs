//! One log: record batches as bytes, with the producer state and the transactions that follow from them.

mod producers;
#[cfg(test)]
mod properties;
mod store;
mod transactions;
mod validate;

pub(crate) use producers::{Admission, BatchMetadata, Producers, stale_epoch};
pub(crate) use transactions::TransactionIndex;
pub(crate) use validate::{Rejection, ValidBatch, frame, validate};

use self::store::{LogSlice, Store};
use crate::model::kafka::{LeaderEpoch, Offset};
use crate::model::records::batch::{Batch, Marker};

/// What the indexes and the report keep for a batch and for a producer, roughly.
const BATCH_OVERHEAD: usize = 128;
const PRODUCER_OVERHEAD: usize = 320;

/// All that can be worked out by reading the batches in order.
#[derive(Clone, Default)]
struct Derived {
    producers: Producers,
    transactions: TransactionIndex,
}

impl Derived {
    fn apply(&mut self, batch: &Batch) -> Option<Offset> {
        let first_offset = self.producers.apply(batch)?;
        let id = batch.claimed_producer().id;
        let index = &mut self.transactions;
        match batch.marker() {
            Some(marker) => index.end(id, first_offset, batch.base_offset(), marker.committed),
            None => index.begin(id, first_offset),
        }
        Some(first_offset)
    }
}

#[derive(Default)]
pub(crate) struct Log {
    batches: Store,
    start: Offset,
    end: Offset,
    /// Each leader epoch with the offset at which it began.
    epochs: Vec<(LeaderEpoch, Offset)>,
    derived: Derived,
    /// What the deleted batches add up to: where a rebuild begins.
    deleted: Derived,
}

impl Log {
    pub(crate) fn start_offset(&self) -> Offset {
        self.start
    }

    pub(crate) fn end_offset(&self) -> Offset {
        self.end
    }

    /// The bytes of its batches.
    pub(crate) fn size(&self) -> usize {
        self.batches.size()
    }

    /// What it counts for against `--max-memory`.
    pub(crate) fn memory(&self) -> usize {
        let producers = self.producers().iter().len();
        self.size() + self.batches.len() * BATCH_OVERHEAD + producers * PRODUCER_OVERHEAD
    }

    pub(crate) fn producers(&self) -> &Producers {
        &self.derived.producers
    }

    pub(crate) fn transactions(&self) -> &TransactionIndex {
        &self.derived.transactions
    }

    pub(crate) fn last_stable_offset(&self, high_watermark: Offset) -> Offset {
        let stable = self.transactions().last_stable_offset(high_watermark);
        stable.max(self.start)
    }

    /// 0 if it has none.
    pub(crate) fn end_of_committed_records(&self) -> Offset {
        let is_committed = |batch: &&Batch| {
            let end = || {
                self.transactions()
                    .end_of(batch.claimed_producer().id, batch.base_offset())
            };
            !batch.is_control()
                && (!batch.is_transactional() || end().is_some_and(|it| it.committed))
        };
        let last = self.batches_from(self.start_offset()).rfind(is_committed);
        last.map_or(0, Batch::end_offset)
    }

    pub(crate) fn start_verification(&mut self, batch: &Batch, v2: bool, timestamp: i64) {
        let producers = &mut self.derived.producers;
        producers.start_verification(batch, v2, timestamp);
    }

    /// They are in no log, so only the leader that began them knows of them.
    pub(crate) fn forget_verifications(&mut self) {
        self.derived.producers.forget_verifications();
    }

    /// Appends a batch that [`Producers::admit`] let in. Gives the first offset of a transaction that it opens or ends.
    pub(crate) fn append(&mut self, valid: &ValidBatch, epoch: LeaderEpoch) -> Option<Offset> {
        self.batches.append(valid, self.end, epoch);
        self.index_last_batch()
    }

    pub(crate) fn append_marker(
        &mut self,
        marker: Marker,
        epoch: LeaderEpoch,
        timestamp: i64,
    ) -> Option<Offset> {
        let valid = ValidBatch {
            batch: Batch::from_marker(marker, timestamp),
            max_timestamp: timestamp,
            log_append_time: false,
        };
        self.append(&valid, epoch)
    }

    /// Adds a batch that already has its offsets, as a follower does.
    pub(crate) fn push(&mut self, batch: &Batch) {
        self.batches.restore(batch);
        self.index_last_batch();
    }

    fn index_last_batch(&mut self) -> Option<Offset> {
        self.begin_epoch(self.batches.back()?.leader_epoch());
        let batch = self.batches.back()?;
        self.end = batch.end_offset();
        self.derived.apply(batch)
    }

    pub(crate) fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        if self.epochs.last().is_none_or(|(last, _)| *last != epoch) {
            self.epochs
                .retain(|(known, start)| *known < epoch && *start < self.end);
            self.epochs.push((epoch, self.end));
        }
    }

    /// The greatest epoch not above `epoch`, and where it ends.
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        if self.epochs.last()?.0 == epoch {
            return Some((epoch, self.end));
        }
        let next = self.epochs.partition_point(|(known, _)| *known <= epoch);
        let (known, later) = self.epochs.split_at(next);
        let (_, end) = later.first().filter(|_| epoch != -1)?;
        Some((known.last().map_or(epoch, |(known, _)| *known), *end))
    }

    pub(crate) fn first_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.first().map(|(epoch, _)| *epoch)
    }

    /// The batches from the one that holds `offset`.
    pub(crate) fn batches_from(&self, offset: Offset) -> impl DoubleEndedIterator<Item = &Batch> {
        self.batches.range(self.position(offset)..)
    }

    /// The batches from the one that holds `offset`, as far as they end by `bound`.
    pub(crate) fn read(
        &self,
        offset: Offset,
        bound: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> LogSlice {
        let wanted = self.position(offset)..self.position(bound.max(offset));
        self.batches.read(wanted, max_bytes, at_least_one)
    }

    fn position(&self, offset: Offset) -> usize {
        let batches = &self.batches;
        match batches.back() {
            // Most readers are at the end of the log.
            Some(last) if offset >= last.base_offset() => {
                batches.len() - usize::from(offset < self.end)
            }
            _ => batches.partition_point(|batch| batch.end_offset() <= offset),
        }
    }

    /// Cuts the log at a batch boundary, rebuilds what is derived from the rest, and gives what was cut.
    pub(crate) fn truncate(&mut self, offset: Offset) -> Vec<Batch> {
        if offset >= self.end {
            return Vec::new();
        }
        let doomed = self.position(offset)..self.batches.len();
        let mut cut: Vec<Batch> = doomed.filter_map(|_| self.batches.pop_back()).collect();
        cut.reverse();
        self.epochs.retain(|(_, start)| *start < offset);
        if self.batches.is_empty() && cut.first().map_or(self.end, Batch::base_offset) > offset {
            // The cut falls among deleted batches, so what they add up to no longer holds.
            self.deleted = Derived::default();
        }
        self.start = self.start.min(offset);
        self.end = offset;
        self.derived = self.deleted.clone();
        for batch in self.batches.iter() {
            self.derived.apply(batch);
        }
        cut
    }

    /// Raises the log start offset. Producer state outlives the records, as in Kafka.
    pub(crate) fn delete_before(&mut self, offset: Offset) {
        self.start = self.start.max(offset);
        for batch in (0..self.position(offset)).filter_map(|_| self.batches.pop_front()) {
            self.deleted.apply(&batch);
        }
        self.derived.transactions.delete_before(offset);
        self.deleted.transactions.delete_before(offset);
        let begun = self.epochs.partition_point(|(_, start)| *start <= offset);
        self.epochs.drain(..begun.saturating_sub(1));
        if let Some((_, start)) = self.epochs.first_mut() {
            *start = offset.max(*start);
        }
    }

    /// Gives the ids that it forgot.
    pub(crate) fn expire_producers(&mut self, last_heard_of: i64) -> Vec<i64> {
        self.deleted.producers.expire(last_heard_of);
        self.derived.producers.expire(last_heard_of)
    }

    /// The first record whose timestamp is at least `timestamp`: its offset, timestamp and leader epoch.
    pub(crate) fn find_timestamp(&self, timestamp: i64) -> Option<(Offset, i64, LeaderEpoch)> {
        let reaches = |batch: &&Batch| batch.max_timestamp() >= timestamp;
        self.batches.iter().filter(reaches).find_map(|batch| {
            let mut found = None;
            batch.for_each_record(|offset, stamped, _| {
                if found.is_none() && stamped >= timestamp && offset >= self.start {
                    found = Some((offset, stamped, batch.leader_epoch()));
                }
            });
            found
        })
    }

    pub(crate) fn max_timestamp(&self) -> Option<i64> {
        self.batches.iter().map(Batch::max_timestamp).max()
    }
}
