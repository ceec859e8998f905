//! One round of Kafka's cleaner. It leaves the written batches alone, and makes the ones that readers get instead.

#[cfg(test)]
mod properties;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::Log;
use super::store::Store;
use crate::model::kafka::Offset;
use crate::model::limits::OFFSET_MAP_BYTES;
use crate::model::records::batch::Batch;
use crate::model::records::record::RawRecord;

/// What a key takes in the offset map besides its bytes, roughly.
const KEY_OVERHEAD: usize = 64;
const LISTED_RANGES: usize = 1000;

/// The start of a log, as the cleaner has left it.
#[derive(Default)]
pub(super) struct Cleaned {
    /// The last one ends where the dirty part of the log begins.
    pub batches: Store,
    /// The bytes of the written batches that these stand for.
    pub replaced_size: usize,
    /// The bytes of those that share none with a written batch.
    pub rewritten_size: usize,
    /// They hold only for a log that has all that lay below this, markers included.
    high_watermark: Offset,
}

#[derive(Clone, Copy)]
pub(crate) struct Round {
    /// At most the last stable offset.
    pub first_uncleanable_offset: Offset,
    pub high_watermark: Offset,
    pub timestamp: i64,
    pub delete_retention_ms: i64,
    /// How many more bytes the log may take.
    pub room: usize,
}

/// The round would need more than its room, so it has changed nothing.
#[derive(Debug)]
pub(crate) struct NoRoom;

/// The records and markers that a round has removed.
#[derive(Default)]
pub(crate) struct Removed {
    pub count: u64,
    /// The last of them, as first and end offsets.
    pub ranges: VecDeque<[Offset; 2]>,
}

impl Removed {
    fn add(&mut self, offset: Offset) {
        self.count += 1;
        match self.ranges.back_mut() {
            Some([_, end]) if *end == offset => *end += 1,
            _ => self.ranges.push_back([offset, offset + 1]),
        }
        if self.ranges.len() > LISTED_RANGES {
            self.ranges.pop_front();
        }
    }
}

impl Log {
    pub(crate) fn clean(&mut self, round: Round) -> Result<Removed, NoRoom> {
        let mut cleaner = Cleaner::new(self, round);
        let end = cleaner.end;
        let is_cleanable = |batch: &&Batch| batch.end_offset() <= end;
        let replaced = self.written_from(self.start).take_while(is_cleanable);
        let mut cleaned = Cleaned {
            replaced_size: replaced.map(Batch::size).sum(),
            high_watermark: round.high_watermark,
            ..Cleaned::default()
        };
        let mut removed = Removed::default();
        for batch in self.batches_from(self.start).take_while(is_cleanable) {
            let Some(rest) = cleaner.filter(batch, &mut removed) else {
                continue;
            };
            cleaned.rewritten_size += self.rewritten_size_of(&rest);
            // Our compressors may do far worse than the producer's did.
            if cleaned
                .rewritten_size
                .saturating_sub(self.cleaned.rewritten_size)
                > round.room
            {
                return Err(NoRoom);
            }
            cleaned.batches.share(rest);
        }
        self.cleaned = cleaned;
        Ok(removed)
    }

    /// 0 for a batch that is as it was written.
    fn rewritten_size_of(&self, batch: &Batch) -> usize {
        let is_as_written = self.written_from(batch.base_offset()).next() == Some(batch);
        if is_as_written { 0 } else { batch.size() }
    }

    /// Where the part begins that no round has seen.
    pub(crate) fn first_dirty_offset(&self) -> Offset {
        let last = self.cleaned.batches.back();
        last.map_or(self.start, Batch::end_offset)
    }

    pub(crate) fn cleaned_size(&self) -> usize {
        self.cleaned.batches.size()
    }

    /// Must precede the deletion of the written batches.
    pub(super) fn delete_cleaned_before(&mut self, offset: Offset) {
        let end = offset.min(self.first_dirty_offset());
        let replaced = self.batches.range(..self.batches.position(end));
        self.cleaned.replaced_size -= replaced.map(Batch::size).sum::<usize>();
        for _ in 0..self.cleaned.batches.position(offset) {
            let batch = self.cleaned.batches.pop_front();
            self.cleaned.rewritten_size -= batch.map_or(0, |it| self.rewritten_size_of(&it));
        }
    }

    /// Each replica cleans its own log. One that has not come as far as the cleaner has cleaned nothing.
    pub(crate) fn undo_cleaning_beyond(&mut self, offset: Offset) {
        if offset < self.cleaned.high_watermark {
            self.cleaned = Cleaned::default();
        }
    }

    /// Kafka drops an aborted transaction from its index in the round that finds only its marker.
    pub(super) fn has_forgotten_abort(&self, marker_offset: Offset) -> bool {
        if marker_offset >= self.first_dirty_offset() {
            return false;
        }
        let marker = self.batches_from(marker_offset).next();
        let marker = marker.filter(|it| it.base_offset() == marker_offset && it.count() > 0);
        marker.is_none_or(|it| it.delete_horizon().is_some())
    }
}

struct Cleaner<'a> {
    log: &'a Log,
    round: Round,
    /// Where the round ends.
    end: Offset,
    /// The last offset of each key in the dirty part.
    offset_map: HashMap<Box<[u8]>, Offset>,
    /// First offsets, by producer id and marker offset.
    aborted: BTreeMap<(i64, Offset), Offset>,
    /// The producers of which it has passed a transactional batch, and not yet the marker.
    in_transaction: BTreeSet<i64>,
}

impl<'a> Cleaner<'a> {
    fn new(log: &'a Log, round: Round) -> Self {
        let aborted = log.transactions().aborted(log.start, log.end);
        let aborted = aborted.map(|it| ((it.producer_id, it.marker_offset), it.first_offset));
        let mut cleaner = Self {
            log,
            round,
            end: log.first_dirty_offset(),
            offset_map: HashMap::new(),
            aborted: aborted.collect(),
            in_transaction: BTreeSet::new(),
        };
        cleaner.build_offset_map();
        cleaner
    }

    /// As in Kafka, a full map ends the round early.
    fn build_offset_map(&mut self) {
        let mut size = 0;
        for batch in self.log.written_from(self.end) {
            if batch.end_offset() > self.round.first_uncleanable_offset || size > OFFSET_MAP_BYTES {
                break;
            }
            self.end = batch.end_offset();
            if batch.is_control() || self.is_aborted(batch) {
                continue;
            }
            for (offset, record) in batch.numbered(&batch.payload().unwrap_or_default()) {
                if let Some(key) = record.key
                    && self.offset_map.insert(key.into(), offset).is_none()
                {
                    size += key.len() + KEY_OVERHEAD;
                }
            }
        }
    }

    fn is_aborted(&self, batch: &Batch) -> bool {
        let id = batch.claimed_producer().id;
        let offset = batch.base_offset();
        let mut later = self.aborted.range((id, offset)..=(id, Offset::MAX));
        later.next().is_some_and(|(_, first)| *first <= offset)
    }

    /// What is left of the next batch.
    fn filter(&mut self, batch: &Batch, removed: &mut Removed) -> Option<Batch> {
        let id = batch.claimed_producer().id;
        // A marker's time begins to run only in the round after the one that took its transaction's last batch.
        let is_lone_marker = batch.is_control() && !self.in_transaction.remove(&id);
        if batch.is_transactional() && !batch.is_control() {
            self.in_transaction.insert(id);
        }
        let is_aborted = self.is_aborted(batch);
        let now = self.round.timestamp;
        let has_expired = batch.delete_horizon().is_some_and(|horizon| horizon <= now);
        let is_kept = |(offset, record): &(Offset, RawRecord<'_>)| {
            if batch.is_control() {
                return !(is_lone_marker && has_expired);
            }
            !is_aborted
                && self.is_latest(*offset, record)
                && (record.value.is_some() || !has_expired)
        };
        let payload = batch.payload().unwrap_or_default();
        let kept = || batch.numbered(&payload).filter(is_kept);
        let mut count = 0;
        for record in batch.numbered(&payload) {
            match is_kept(&record) {
                true => count += 1,
                false => removed.add(record.0),
            }
        }
        if count == 0 {
            // The last batch shows a consumer how far the cleaned part reaches.
            let is_needed = batch.end_offset() == self.end || self.log.producers().rests_on(batch);
            return is_needed.then(|| batch.with_records(kept(), None));
        }
        let will_expire = is_lone_marker || kept().any(|(_, record)| record.value.is_none());
        let new_horizon = now.checked_add(self.round.delete_retention_ms);
        let horizon = batch
            .delete_horizon()
            .or(new_horizon.filter(|_| will_expire));
        if count == batch.count() as usize && horizon == batch.delete_horizon() {
            return Some(batch.clone());
        }
        Some(batch.with_records(kept(), horizon))
    }

    /// A record without a key dates from before the topic was compacted, and goes.
    fn is_latest(&self, offset: Offset, record: &RawRecord<'_>) -> bool {
        let is_last = |key| self.offset_map.get(key).is_none_or(|last| *last <= offset);
        record.key.is_some_and(is_last)
    }
}
