//! Where a log's batches lie in memory: back to back in runs, so that none pins a read buffer and a fetch copies none.

use std::collections::VecDeque;
use std::ops::{Deref, Range};

use bytes::{Buf, Bytes};

use super::chunk::Chunk;
use super::validate::ValidBatch;
use crate::model::kafka::{LeaderEpoch, Offset};
use crate::model::queue;
use crate::model::records::batch::{self, Batch};

/// A batch below this size waits for others to make a run with.
const SMALL_BATCH: usize = 1 << 10;
/// A fetch of runs this size measures a third faster than one of runs twice as long.
const RUN: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Store {
    batches: VecDeque<Batch>,
    size: usize,
    /// So many at the back are in no run yet.
    loose: usize,
    loose_size: usize,
    chunk: Chunk,
}

/// Whole batches in a row.
#[derive(Default)]
pub(crate) struct LogSlice {
    /// One for each run.
    pub pieces: Vec<Bytes>,
    pub size: usize,
    /// `None` if there are none.
    pub end_offset: Option<Offset>,
    pub is_cut_short: bool,
}

impl Deref for Store {
    type Target = VecDeque<Batch>;

    fn deref(&self) -> &Self::Target {
        &self.batches
    }
}

impl Store {
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Adds a copy that bears the fields which the broker decides.
    pub(super) fn append(&mut self, valid: &ValidBatch, offset: Offset, epoch: LeaderEpoch) {
        let bytes = valid.batch.bytes();
        let timestamp = valid.max_timestamp;
        let stamp =
            |copy: &mut [u8]| batch::stamp(copy, offset, epoch, timestamp, valid.log_append_time);
        let run_size = self.loose_size + bytes.len();
        if bytes.len() < SMALL_BATCH && run_size < RUN {
            let mut copy = bytes.to_vec();
            stamp(&mut copy);
            return self.push(Batch::new(copy.into()));
        }
        let room = self.chunk.room(run_size, self.size);
        let first = self.batches.len() - self.loose;
        for loose in self.batches.range(first..) {
            room.extend_from_slice(loose.bytes());
        }
        room.extend_from_slice(bytes);
        stamp(&mut room[self.loose_size..]);
        let mut run = room.split().freeze();
        for (index, loose) in self.batches.range_mut(first..).enumerate() {
            loose.run = run.clone();
            loose.behind = (self.loose - index) as u32;
            run.advance(loose.size());
        }
        self.push(Batch::new(run));
        self.loose = 0;
        self.loose_size = 0;
    }

    /// The index of the first batch that ends after `offset`.
    pub(super) fn position(&self, offset: Offset) -> usize {
        match self.batches.back() {
            // Most readers are at the end of the log.
            Some(last) if offset >= last.base_offset() => {
                self.batches.len() - usize::from(offset < last.end_offset())
            }
            _ => self.partition_point(|batch| batch.end_offset() <= offset),
        }
    }

    /// As many of these batches as `max_bytes` allows.
    pub(super) fn read(
        &self,
        mut wanted: Range<usize>,
        max_bytes: usize,
        at_least_one: bool,
    ) -> LogSlice {
        let mut slice = LogSlice::default();
        while let Some(first) = self.batches.range(wanted.clone()).next() {
            let room = max_bytes.saturating_sub(slice.size);
            if first.size() > room && !(at_least_one && slice.size == 0) {
                break;
            }
            // A truncation may have put other batches in place of the end of its run.
            let size_through = |last: &Batch| {
                (last.run.as_ptr_range().end == first.run.as_ptr_range().end)
                    .then(|| first.run.len() - last.run.len() + last.size())
                    .filter(|size| *size <= room)
            };
            let end = wanted.end.min(wanted.start + 1 + first.behind as usize);
            let mut backwards = (wanted.start..end).rev();
            let (last, size) = backwards
                .find_map(|index| Some((index, size_through(&self.batches[index])?)))
                .unwrap_or((wanted.start, first.size()));
            slice.pieces.push(first.run.slice(..size));
            slice.size += size;
            wanted.start = last + 1;
        }
        slice.end_offset = (slice.size > 0).then(|| self.batches[wanted.start - 1].end_offset());
        slice.is_cut_short = !wanted.is_empty();
        slice
    }

    /// Takes back a batch that was cut. As a copy, because `read` trusts all that lies between two batches of one run.
    pub(super) fn restore(&mut self, batch: &Batch) {
        self.push(Batch::new(Bytes::copy_from_slice(batch.bytes())));
    }

    /// Takes a batch without copying it. It is read by itself, whatever lies behind it in its run.
    pub(super) fn share(&mut self, mut batch: Batch) {
        batch.behind = 0;
        self.push(batch);
    }

    fn push(&mut self, batch: Batch) {
        self.size += batch.size();
        self.loose += 1;
        self.loose_size += batch.size();
        self.batches.push_back(batch);
    }

    pub(super) fn pop_front(&mut self) -> Option<Batch> {
        let batch = self.batches.pop_front()?;
        Some(self.forget(batch, self.loose > self.batches.len()))
    }

    pub(super) fn pop_back(&mut self) -> Option<Batch> {
        let batch = self.batches.pop_back()?;
        Some(self.forget(batch, self.loose > 0))
    }

    fn forget(&mut self, batch: Batch, was_loose: bool) -> Batch {
        self.size -= batch.size();
        if was_loose {
            self.loose -= 1;
            self.loose_size -= batch.size();
        }
        if self.batches.is_empty() {
            self.chunk = Chunk::default();
        }
        queue::trim(&mut self.batches);
        batch
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Append(usize),
        PopFront,
        PopBack,
        Restore,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            100 => (batch::HEADER..SMALL_BATCH).prop_map(Step::Append),
            1 => (SMALL_BATCH..2 * RUN).prop_map(Step::Append),
            10 => Just(Step::PopFront),
            10 => Just(Step::PopBack),
            5 => Just(Step::Restore),
        ]
    }

    fn valid(size: usize) -> ValidBatch {
        ValidBatch {
            batch: Batch::new(vec![size as u8; size].into()),
            max_timestamp: 0,
            log_append_time: false,
        }
    }

    proptest! {
        #[test]
        fn every_batch_keeps_its_bytes(
            steps in prop::collection::vec(step(), 0..300),
            (from, count, max_bytes, at_least_one) in (0..99usize, 0..200usize, 0..3 * RUN, any::<bool>()),
        ) {
            let mut store = Store::default();
            let mut model = VecDeque::new();
            let mut cut = Vec::new();
            for (offset, step) in (0..).zip(steps) {
                match step {
                    Step::Append(size) => {
                        let valid = valid(size);
                        let mut bytes = valid.batch.bytes().to_vec();
                        batch::stamp(&mut bytes, offset, 0, 0, false);
                        model.push_back(bytes);
                        store.append(&valid, offset, 0);
                    }
                    Step::PopFront => prop_assert_eq!(store.pop_front().is_some(), model.pop_front().is_some()),
                    Step::PopBack => cut.extend(store.pop_back().zip(model.pop_back())),
                    Step::Restore => {
                        if let Some((batch, bytes)) = cut.pop() {
                            store.restore(&batch);
                            model.push_back(bytes);
                        }
                    }
                }
            }
            let wanted = from.min(model.len())..model.len().min(from + count);
            let mut expected = Vec::new();
            let mut is_cut_short = false;
            for bytes in model.range(wanted.clone()) {
                let forced = at_least_one && expected.is_empty();
                is_cut_short |= expected.len() + bytes.len() > max_bytes && !forced;
                expected.extend(bytes.iter().filter(|_| !is_cut_short).copied());
            }
            let part = store.read(wanted, max_bytes, at_least_one);
            prop_assert_eq!((part.size, part.is_cut_short), (expected.len(), is_cut_short));
            prop_assert_eq!(part.pieces.concat(), expected);

            let all = Vec::from(model).concat();
            prop_assert_eq!(store.size(), all.len());
            prop_assert_eq!(store.read(0..store.len(), usize::MAX, false).pieces.concat(), all);
        }
    }

    #[test]
    fn small_batches_are_read_in_runs() {
        let mut store = Store::default();
        (0..3 * RUN / 128).for_each(|offset| store.append(&valid(128), offset as Offset, 0));
        let pieces = store.read(0..store.len(), usize::MAX, false).pieces;
        assert_eq!(Vec::from_iter(pieces.iter().map(|run| run.len())), [RUN; 3]);
    }
}
