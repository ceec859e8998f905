//! One log: record batches as bytes, with the producer state and the transactions that follow from them.

mod batch;
mod codec;
mod producers;
#[cfg(test)]
mod properties;
mod record;
mod transactions;
mod validate;

use std::collections::VecDeque;

use bytes::BytesMut;

pub(crate) use batch::{Batch, Marker};
pub(crate) use producers::{Admission, Producers, stale_epoch};
pub(crate) use record::Record;
pub(crate) use transactions::Transactions;
pub(crate) use validate::{Rejection, Valid, frame, validate};

use crate::kafka::{LeaderEpoch, Offset, Refusal, Time};

const MAX_CHUNK: usize = 32 << 20;
/// What the indexes and the report keep for a batch and for a producer, roughly.
const BATCH_OVERHEAD: usize = 128;
const PRODUCER_OVERHEAD: usize = 320;

/// All that can be worked out by reading the batches in order.
#[derive(Clone, Default)]
struct Derived {
    producers: Producers,
    transactions: Transactions,
}

impl Derived {
    fn apply(&mut self, batch: &Batch) -> Option<Offset> {
        let first_offset = self.producers.apply(batch)?;
        let id = batch.claimed_producer().id;
        match batch.marker() {
            Some(marker) => {
                self.transactions
                    .end(id, first_offset, batch.base_offset(), marker.committed)
            }
            None => self.transactions.begin(id, first_offset),
        }
        Some(first_offset)
    }
}

#[derive(Default)]
pub(crate) struct Log {
    batches: VecDeque<Batch>,
    start: Offset,
    end: Offset,
    size: usize,
    /// Each leader epoch with the offset at which it began.
    epochs: Vec<(LeaderEpoch, Offset)>,
    derived: Derived,
    /// What the deleted batches add up to: where a rebuild begins.
    deleted: Derived,
    /// Batches are copied here back to back, so that none pins a read buffer or pays for an allocation.
    chunk: BytesMut,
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
        self.size
    }

    /// What it counts for against `--max-memory`.
    pub(crate) fn memory(&self) -> usize {
        self.size
            + self.batches.len() * BATCH_OVERHEAD
            + self.producers().iter().len() * PRODUCER_OVERHEAD
    }

    pub(crate) fn producers(&self) -> &Producers {
        &self.derived.producers
    }

    pub(crate) fn transactions(&self) -> &Transactions {
        &self.derived.transactions
    }

    pub(crate) fn last_stable_offset(&self, high_watermark: Offset) -> Offset {
        self.transactions()
            .last_stable_offset(high_watermark)
            .max(self.start)
    }

    pub(crate) fn start_verification(
        &mut self,
        batch: &Batch,
        v2: bool,
        now: Time,
    ) -> Result<bool, Refusal> {
        self.derived.producers.start_verification(batch, v2, now.0)
    }

    /// Appends a batch that [`Producers::admit`] let in. Gives the first offset of a transaction that it opens or ends.
    pub(crate) fn append(&mut self, valid: &Valid, epoch: LeaderEpoch) -> Option<Offset> {
        let size = valid.batch.size();
        if self.chunk.capacity() < size {
            self.chunk = BytesMut::with_capacity((self.size / 4).min(MAX_CHUNK).max(size));
        }
        self.chunk.extend_from_slice(valid.batch.bytes());
        batch::stamp(
            &mut self.chunk,
            self.end,
            epoch,
            valid.max_timestamp,
            valid.log_append_time,
        );
        let batch = Batch(self.chunk.split().freeze());
        self.push(batch)
    }

    pub(crate) fn append_marker(
        &mut self,
        marker: Marker,
        epoch: LeaderEpoch,
        now: Time,
    ) -> Option<Offset> {
        self.append(
            &Valid {
                batch: Batch::from_marker(marker, now),
                max_timestamp: now.0,
                log_append_time: false,
            },
            epoch,
        )
    }

    /// Adds a batch that already has its offsets, as a follower does.
    pub(crate) fn push(&mut self, batch: Batch) -> Option<Offset> {
        self.begin_epoch(batch.leader_epoch());
        (self.end, self.size) = (batch.end_offset(), self.size + batch.size());
        let first_offset = self.derived.apply(&batch);
        self.batches.push_back(batch);
        first_offset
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
        let (known, later) = self
            .epochs
            .split_at(self.epochs.partition_point(|(known, _)| *known <= epoch));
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

    fn position(&self, offset: Offset) -> usize {
        match self.batches.back() {
            // Most readers are at the end of the log.
            Some(last) if offset >= last.base_offset() => {
                self.batches.len() - usize::from(offset < self.end)
            }
            _ => self
                .batches
                .partition_point(|batch| batch.end_offset() <= offset),
        }
    }

    /// Cuts the log at a batch boundary, rebuilds what is derived from the rest, and gives what was cut.
    pub(crate) fn truncate(&mut self, offset: Offset) -> Vec<Batch> {
        if offset >= self.end {
            return Vec::new();
        }
        let cut: Vec<Batch> = self.batches.drain(self.position(offset)..).collect();
        self.size -= cut.iter().map(Batch::size).sum::<usize>();
        self.epochs.retain(|(_, start)| *start < offset);
        if self.batches.is_empty() && cut.first().map_or(self.end, Batch::base_offset) > offset {
            // The cut falls among deleted batches, so what they add up to no longer holds.
            self.deleted = Derived::default();
        }
        (self.start, self.end) = (self.start.min(offset), offset);
        self.derived = self.deleted.clone();
        for batch in &self.batches {
            self.derived.apply(batch);
        }
        cut
    }

    /// Raises the log start offset. Producer state outlives the records, as in Kafka.
    pub(crate) fn delete_before(&mut self, offset: Offset) {
        self.start = self.start.max(offset);
        for batch in self.batches.drain(..self.position(offset)) {
            self.size -= batch.size();
            self.deleted.apply(&batch);
        }
        self.derived.transactions.delete_before(offset);
        self.deleted.transactions.delete_before(offset);
        self.epochs.drain(
            ..self
                .epochs
                .partition_point(|(_, start)| *start <= offset)
                .saturating_sub(1),
        );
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
        self.batches
            .iter()
            .filter(|batch| batch.max_timestamp() >= timestamp)
            .find_map(|batch| {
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
