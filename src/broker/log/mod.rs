//! One log: record batches as bytes, with the producer state and the transactions that follow from them.

mod chunk;
mod cleaner;
mod producers;
#[cfg(test)]
mod properties;
mod store;
mod transactions;
mod validate;

pub(crate) use cleaner::Round;
pub(crate) use producers::{Admission, BatchMetadata, Producers, stale_epoch};
pub(crate) use transactions::TransactionIndex;
pub(crate) use validate::{Rejection, ValidBatch, frame, validate};

use self::cleaner::Cleaned;
use self::store::{LogSlice, Store};
use self::transactions::EndedTxn;
use crate::model::kafka::{LeaderEpoch, Offset};
use crate::model::records::batch::{Batch, Marker};

/// What the indexes and the report keep for a batch and for a producer, roughly.
const BATCH_OVERHEAD: usize = 128;
const PRODUCER_OVERHEAD: usize = 320;

#[derive(Default)]
pub(crate) struct Log {
    /// As they were written. Producer state, replicas and the report go by these.
    batches: Store,
    /// What readers get in place of the first of them.
    cleaned: Cleaned,
    start: Offset,
    end: Offset,
    /// Each leader epoch with the offset at which it began.
    epochs: Vec<(LeaderEpoch, Offset)>,
    producers: Producers,
    transactions: TransactionIndex,
    /// What the deleted batches add up to: where a rebuild begins.
    deleted: Producers,
}

impl Log {
    pub(crate) fn start_offset(&self) -> Offset {
        self.start
    }

    pub(crate) fn end_offset(&self) -> Offset {
        self.end
    }

    /// The bytes of the batches that readers get.
    pub(crate) fn size(&self) -> usize {
        self.batches.size() - self.cleaned.replaced_size + self.cleaned_size()
    }

    /// What it counts for against `--max-memory`.
    pub(crate) fn memory(&self) -> usize {
        let producers = self.producers().iter().len();
        let bytes = self.batches.size() + self.cleaned.rewritten_size;
        let batches = self.batches.len() + self.cleaned.batches.len();
        bytes + batches * BATCH_OVERHEAD + producers * PRODUCER_OVERHEAD
    }

    pub(crate) fn producers(&self) -> &Producers {
        &self.producers
    }

    pub(crate) fn transactions(&self) -> &TransactionIndex {
        &self.transactions
    }

    pub(crate) fn last_stable_offset(&self, high_watermark: Offset) -> Offset {
        let stable = self.transactions().last_stable_offset(high_watermark);
        stable.max(self.start)
    }

    /// The aborted transactions that a reader of the offsets `from..to` is told of.
    pub(crate) fn aborted(&self, from: Offset, to: Offset) -> impl Iterator<Item = &EndedTxn> {
        let aborted = self.transactions().aborted(from, to);
        aborted.filter(|it| !self.has_forgotten_abort(it.marker_offset))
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
        let committed = self.batches_from(self.start).filter(is_committed);
        committed.rev().find_map(Batch::end_of_records).unwrap_or(0)
    }

    pub(crate) fn start_verification(&mut self, batch: &Batch, v2: bool, timestamp: i64) {
        self.producers.start_verification(batch, v2, timestamp);
    }

    /// They are in no log, so only the leader that began them knows of them.
    pub(crate) fn forget_verifications(&mut self) {
        self.producers.forget_verifications();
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
        let first_offset = self.producers.apply(batch)?;
        let id = batch.claimed_producer().id;
        let index = &mut self.transactions;
        match batch.marker() {
            Some(marker) => index.end(id, first_offset, batch.base_offset(), marker.committed),
            None => index.begin(id, first_offset),
        }
        Some(first_offset)
    }

    pub(crate) fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        if self.last_epoch() != Some(epoch) {
            let stays = |(known, start): &(_, _)| *known <= epoch && *start < self.end;
            self.epochs.truncate(self.epochs.partition_point(stays));
        }
        // A batch that is brought back may go on with the epoch before one in which nothing was written.
        if self.last_epoch() != Some(epoch) {
            self.epochs.push((epoch, self.end));
        }
    }

    fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.last().map(|(epoch, _)| *epoch)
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

    /// The batches that readers get, from the first that ends after `offset`.
    pub(crate) fn batches_from(&self, offset: Offset) -> impl DoubleEndedIterator<Item = &Batch> {
        let cleaned = &self.cleaned.batches;
        let dirty = self.written_from(offset.max(self.first_dirty_offset()));
        cleaned.range(cleaned.position(offset)..).chain(dirty)
    }

    /// The batches as they were written, from the one that holds `offset`.
    pub(crate) fn written_from(&self, offset: Offset) -> impl DoubleEndedIterator<Item = &Batch> {
        self.batches.range(self.batches.position(offset)..)
    }

    /// Those of [`Log::batches_from`] that end by `bound`. Like a segment in Kafka, the cleaned part is read by itself.
    pub(crate) fn read(
        &self,
        offset: Offset,
        bound: Offset,
        max_bytes: usize,
        at_least_one: bool,
    ) -> LogSlice {
        let is_cleaned = offset < self.first_dirty_offset();
        let store = if is_cleaned {
            &self.cleaned.batches
        } else {
            &self.batches
        };
        let wanted = store.position(offset)..store.position(bound.max(offset));
        let mut slice = store.read(wanted, max_bytes, at_least_one);
        slice.is_cut_short |= is_cleaned && self.first_dirty_offset() < bound;
        slice
    }

    /// Cuts the log at a batch boundary, and gives what was cut.
    /// Producer state is read again from the rest, so producers that had expired are back.
    pub(crate) fn truncate(&mut self, offset: Offset) -> Vec<Batch> {
        if offset >= self.end {
            return Vec::new();
        }
        self.undo_cleaning_beyond(offset);
        let doomed = self.batches.position(offset)..self.batches.len();
        let mut cut: Vec<Batch> = doomed.filter_map(|_| self.batches.pop_back()).collect();
        cut.reverse();
        self.epochs.retain(|(_, start)| *start < offset);
        self.transactions.truncate(offset);
        if self.batches.is_empty() && cut.first().map_or(self.end, Batch::base_offset) > offset {
            // The cut falls among deleted batches, so what they add up to no longer holds.
            self.deleted = Producers::default();
            self.transactions = TransactionIndex::default();
        }
        self.start = self.start.min(offset);
        self.end = offset;
        self.producers = self.deleted.clone();
        for batch in self.batches.iter() {
            self.producers.apply(batch);
        }
        cut
    }

    /// Raises the log start offset. Producer state outlives the records, as in Kafka.
    pub(crate) fn delete_before(&mut self, offset: Offset) {
        self.delete_cleaned_before(offset);
        self.start = self.start.max(offset);
        for batch in (0..self.batches.position(offset)).filter_map(|_| self.batches.pop_front()) {
            self.deleted.apply(&batch);
        }
        self.transactions.delete_before(offset);
        let begun = self.epochs.partition_point(|(_, start)| *start <= offset);
        self.epochs.drain(..begun.saturating_sub(1));
        if let Some((_, start)) = self.epochs.first_mut() {
            *start = offset.max(*start);
        }
    }

    /// Gives the ids that it forgot.
    pub(crate) fn expire_producers(&mut self, last_heard_of: i64) -> Vec<i64> {
        self.deleted.expire(last_heard_of);
        self.producers.expire(last_heard_of)
    }

    /// The first record whose timestamp is at least `timestamp`: its offset, timestamp and leader epoch.
    pub(crate) fn find_timestamp(&self, timestamp: i64) -> Option<(Offset, i64, LeaderEpoch)> {
        let reaches = |batch: &&Batch| batch.max_timestamp() >= timestamp;
        let cleaned = &self.cleaned.batches;
        // Kafka searches one segment, even if only an empty batch in it bears such a timestamp.
        let batches = match cleaned.iter().find(reaches) {
            Some(_) => cleaned.iter(),
            None => self
                .batches
                .range(self.batches.position(self.first_dirty_offset())..),
        };
        batches.filter(reaches).find_map(|batch| {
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
        self.batches_from(self.start)
            .map(Batch::max_timestamp)
            .max()
    }
}
