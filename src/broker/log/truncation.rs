//! Cuts the end off a log, at a cost that goes with what is cut and not with what is left.

use super::{Log, Producers, TransactionIndex};
use crate::model::kafka::Offset;
use crate::model::records::batch::Batch;
use crate::model::steps;

/// A snapshot stays so many batches behind a cut, so that it also serves a replica that had come less far.
const SNAPSHOT_LAG: usize = if cfg!(test) { 2 } else { 32 };

/// What the batches before an offset add up to. It holds only while no producer expires.
#[derive(Clone)]
pub(super) struct ProducerSnapshot {
    pub offset: Offset,
    producers: Producers,
}

impl Log {
    /// Cuts the log at a batch boundary, and gives what was cut.
    /// Producer state is then as if it had been read from the rest, so producers that had expired are back.
    pub(crate) fn truncate(&mut self, offset: Offset) -> Vec<Batch> {
        if offset >= self.end {
            return Vec::new();
        }
        self.undo_cleaning_beyond(offset);
        let doomed = self.batches.position(offset)..self.batches.len();
        let mut cut: Vec<Batch> = doomed.filter_map(|_| self.batches.pop_back()).collect();
        cut.reverse();
        steps::take(cut.len());
        let begun = self.epochs.partition_point(|(_, start)| *start < offset);
        self.epochs.truncate(begun);
        self.transactions.truncate(offset);
        if self.batches.is_empty() && cut.first().map_or(self.end, Batch::base_offset) > offset {
            // The cut falls among deleted batches, so what they add up to no longer holds.
            self.deleted = Producers::default();
            self.transactions = TransactionIndex::default();
            self.snapshot = None;
        }
        self.start = self.start.min(offset);
        self.end = offset;
        self.rebuild_producers(&cut);
        cut
    }

    /// If so, no producer has expired that a truncation would bring back.
    pub(crate) fn is_as_rebuilt(&self) -> bool {
        self.snapshot.is_some()
    }

    /// The batches that a cut at `offset` would read again, because it falls behind the snapshot.
    pub(crate) fn cost_of_rebuild(&self, offset: Offset) -> usize {
        let spoilt = self.snapshot.as_ref().filter(|it| it.offset > offset);
        spoilt.map_or(0, |_| self.batches.position(offset))
    }

    fn rebuild_producers(&mut self, cut: &[Batch]) {
        let usable = self.snapshot.take().filter(|it| it.offset <= self.end);
        let is_first = usable.is_none();
        let mut snapshot = usable.unwrap_or_else(|| ProducerSnapshot {
            offset: self.start,
            producers: self.deleted.clone(),
        });
        let unread = self.batches.position(snapshot.offset);
        let recent = self.batches.len().saturating_sub(SNAPSHOT_LAG).max(unread);
        for batch in self.batches.range(unread..recent) {
            steps::take_one();
            snapshot.producers.apply(batch);
            snapshot.offset = batch.end_offset();
        }
        let recent = self.batches.range(recent..);
        if is_first {
            steps::take(snapshot.producers.iter().len());
            self.producers = snapshot.producers.clone();
        }
        for batch in recent.clone().chain(cut) {
            let id = batch.claimed_producer().id;
            self.producers.copy_from(&snapshot.producers, id);
        }
        self.producers.forget_verifications();
        for batch in recent {
            steps::take_one();
            self.producers.apply(batch);
        }
        self.snapshot = Some(snapshot);
    }
}
