//! Batches that a partition never stored, although their producers may believe that it did.

use std::collections::BTreeMap;

use super::write::{Kind, Told, Write};
use crate::model::kafka::{ErrorCode, Offset};
use crate::model::limits::UNSTORED_BYTES;
use crate::model::records::batch::Batch;
use crate::observe::trace::Event;

/// In a [`WriteId`](super::WriteId), it makes the offset an index into [`UnstoredWrites::writes`].
pub(super) const UNSTORED: u32 = u32::MAX;

#[derive(Clone)]
pub(in crate::observe) struct Unstored {
    /// Its offset is that of the batch which it was taken for, or which followed it.
    pub write: Write,
    /// `None` if there was no room for it.
    pub batch: Option<Batch>,
    /// `None` if it was answered as a retry.
    pub refusal: Option<ErrorCode>,
}

#[derive(Clone, Default)]
pub(in crate::observe) struct UnstoredWrites {
    /// By index.
    pub writes: BTreeMap<usize, Unstored>,
    pub next_index: usize,
    /// By producer id and sequence: refused, and likely to come again.
    refused: BTreeMap<(i64, i32), Unstored>,
    /// By the offset of a stored batch, the index of the last that was taken for it.
    last_mistaken: BTreeMap<Offset, usize>,
}

/// The bytes of all the batches that are kept.
#[derive(Clone, Default)]
pub(super) struct Budget(usize);

impl Budget {
    fn cost(batch: &Batch) -> usize {
        batch.size() + size_of::<Unstored>()
    }

    fn has_room_for(&self, batch: &Batch) -> bool {
        self.0 + Self::cost(batch) <= UNSTORED_BYTES
    }

    fn keep(&mut self, batch: &Batch) -> Option<Batch> {
        self.has_room_for(batch).then(|| {
            self.0 += Self::cost(batch);
            batch.copied()
        })
    }

    fn free(&mut self, unstored: &Unstored) {
        self.0 -= unstored.batch.as_ref().map_or(0, Self::cost);
    }
}

fn write_of(batch: &Batch, event: &Event) -> Write {
    let producer = batch.claimed_producer();
    Write {
        seq: event.seq,
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        sequence: batch.sequence().0,
        records: batch.count(),
        kind: if batch.is_transactional() {
            Kind::Transactional
        } else {
            Kind::Plain
        },
        ..Write::default()
    }
}

/// After any other error, a client tells its application that the batch has failed.
fn is_retried(error: ErrorCode) -> bool {
    use ErrorCode::*;
    matches!(
        error,
        NotLeaderOrFollower
            | LeaderNotAvailable
            | ReplicaNotAvailable
            | KafkaStorageError
            | UnknownTopicOrPartition
            | UnknownTopicId
            | NotEnoughReplicas
            | NotEnoughReplicasAfterAppend
            | ConcurrentTransactions
            | RequestTimedOut
            | NetworkException
            | CorruptMessage
    )
}

impl UnstoredWrites {
    /// A batch was answered as a retry of the one at `offset`, and is not. Gives its index.
    pub(super) fn mistaken(
        &mut self,
        batch: &Batch,
        offset: Offset,
        event: &Event,
        budget: &mut Budget,
    ) -> usize {
        if let Some(&index) = self.last_mistaken.get(&offset) {
            let last = self.writes[&index].batch.as_ref();
            // Without room, one stands for all, so that there are no more of these than stored batches.
            if !budget.has_room_for(batch)
                || last.is_some_and(|last| last.has_the_records_of(batch))
            {
                return index;
            }
        }
        self.last_mistaken.insert(offset, self.next_index);
        self.add(Unstored {
            write: Write {
                offset,
                ..write_of(batch, event)
            },
            batch: budget.keep(batch),
            refusal: None,
        });
        self.next_index - 1
    }

    fn add(&mut self, unstored: Unstored) {
        self.writes.insert(self.next_index, unstored);
        self.next_index += 1;
    }

    /// Takes out those that are `chosen`, in order.
    pub(super) fn take(&mut self, chosen: impl Fn(usize, &Unstored) -> bool) -> Vec<Unstored> {
        let all = std::mem::take(&mut self.writes).into_iter();
        let (taken, kept): (BTreeMap<_, _>, _) = all.partition(|(index, it)| chosen(*index, it));
        self.writes = kept;
        self.last_mistaken
            .retain(|_, index| !taken.contains_key(index));
        taken.into_values().collect()
    }

    /// Only for a producer that the partition does not know: after any other, it would refuse the next batch too.
    pub(super) fn refuse(
        &mut self,
        batch: &Batch,
        error: ErrorCode,
        event: &Event,
        budget: &mut Budget,
    ) {
        let write = write_of(batch, event);
        let key = (write.producer_id, write.sequence);
        if let Some(earlier) = self.refused.remove(&key) {
            budget.free(&earlier);
        }
        if is_retried(error)
            && write.records > 0
            && let Some(batch) = budget.keep(batch)
        {
            let refused = Unstored {
                write,
                batch: Some(batch),
                refusal: Some(error),
            };
            self.refused.insert(key, refused);
        }
    }

    /// A producer's write is stored. Its refused batches with earlier sequences now never can be, and are added.
    pub(super) fn overtake(&mut self, stored: &Write, budget: &mut Budget) {
        let own = (stored.producer_id, i32::MIN)..=(stored.producer_id, i32::MAX);
        while let Some((&key, _)) = self.refused.range(own.clone()).next() {
            let mut refused = self.refused.remove(&key).expect("it was just found");
            let write = &mut refused.write;
            if write.producer_epoch == stored.producer_epoch && write.sequence < stored.sequence {
                write.offset = stored.offset;
                // A later sequence's success vouches for it.
                write.told = Told::Success;
                self.add(refused);
            } else {
                budget.free(&refused);
            }
        }
    }

    pub(super) fn discard(&self, budget: &mut Budget) {
        for unstored in self.writes.values().chain(self.refused.values()) {
            budget.free(unstored);
        }
    }
}
