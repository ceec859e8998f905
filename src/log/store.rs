//! Where a log's batches lie in memory: back to back in runs, so that none pins a read buffer and a fetch copies none.

use std::collections::VecDeque;
use std::ops::Deref;

use bytes::BytesMut;

use super::batch::{self, Batch};
use super::validate::Valid;
use crate::kafka::{LeaderEpoch, Offset};

/// A batch below this size waits for others to make a run with.
const SMALL_BATCH: usize = 1 << 10;
const RUN: usize = 32 << 10;
const MAX_CHUNK: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Store {
    batches: VecDeque<Batch>,
    size: usize,
    /// So many at the back are in no run yet.
    loose: usize,
    loose_size: usize,
    /// The room for the next runs.
    chunk: BytesMut,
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
    pub(super) fn append(&mut self, valid: &Valid, offset: Offset, epoch: LeaderEpoch) {
        let bytes = valid.batch.bytes();
        let stamp = |copy: &mut [u8]| {
            let (timestamp, log_append_time) = (valid.max_timestamp, valid.log_append_time);
            batch::stamp(copy, offset, epoch, timestamp, log_append_time);
        };
        let run_size = self.loose_size + bytes.len();
        if bytes.len() < SMALL_BATCH && run_size < RUN {
            let mut copy = bytes.to_vec();
            stamp(&mut copy);
            return self.push(Batch::new(copy.into()));
        }
        if self.chunk.capacity() < run_size {
            self.chunk = BytesMut::with_capacity((self.size / 4).min(MAX_CHUNK).max(run_size));
        }
        let first = self.batches.len() - self.loose;
        for loose in self.batches.range(first..) {
            self.chunk.extend_from_slice(loose.bytes());
        }
        self.chunk.extend_from_slice(bytes);
        stamp(&mut self.chunk[self.loose_size..]);
        let mut run = self.chunk.split().freeze();
        for loose in self.batches.range_mut(first..) {
            *loose = Batch::split_from(&mut run, loose.size());
        }
        self.push(Batch::new(run));
        (self.loose, self.loose_size) = (0, 0);
    }

    pub(super) fn push(&mut self, batch: Batch) {
        self.size += batch.size();
        (self.loose, self.loose_size) = (self.loose + 1, self.loose_size + batch.size());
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
            (self.loose, self.loose_size) = (self.loose - 1, self.loose_size - batch.size());
        }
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
        /// As a follower that becomes the leader brings back what was cut.
        PushAgain,
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            100 => (batch::HEADER..SMALL_BATCH).prop_map(Step::Append),
            1 => (SMALL_BATCH..2 * RUN).prop_map(Step::Append),
            10 => Just(Step::PopFront),
            10 => Just(Step::PopBack),
            5 => Just(Step::PushAgain),
        ]
    }

    fn valid(size: usize) -> Valid {
        Valid {
            batch: Batch::new(vec![size as u8; size].into()),
            max_timestamp: 0,
            log_append_time: false,
        }
    }

    proptest! {
        #[test]
        fn every_batch_keeps_its_bytes(steps in prop::collection::vec(step(), 0..300)) {
            let (mut store, mut model, mut cut) = (Store::default(), VecDeque::new(), Vec::new());
            for (offset, step) in (0..).zip(steps) {
                match step {
                    Step::Append(size) => {
                        let valid = valid(size);
                        let mut bytes = valid.batch.bytes().to_vec();
                        batch::stamp(&mut bytes, offset, 0, 0, false);
                        model.push_back(bytes);
                        store.append(&valid, offset, 0);
                    }
                    Step::PopFront => drop((store.pop_front(), model.pop_front())),
                    Step::PopBack => cut.extend(store.pop_back().zip(model.pop_back())),
                    Step::PushAgain => {
                        if let Some((batch, bytes)) = cut.pop() {
                            store.push(batch);
                            model.push_back(bytes);
                        }
                    }
                }
            }
            let all = Vec::from(model).concat();
            prop_assert_eq!(store.size(), all.len());
            prop_assert_eq!(Batch::join(store.iter()).concat(), all);
        }
    }

    #[test]
    fn small_batches_are_read_in_runs() {
        let mut store = Store::default();
        (0..3 * RUN / 128).for_each(|offset| store.append(&valid(128), offset as Offset, 0));
        let pieces = Batch::join(store.iter());
        assert_eq!(Vec::from_iter(pieces.iter().map(|run| run.len())), [RUN; 3]);
    }
}
