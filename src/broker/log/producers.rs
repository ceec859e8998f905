//! What a partition remembers of each producer: its epoch, its last five batches and its open transaction.

use std::collections::BTreeMap;

use crate::model::kafka::{ErrorCode, Offset, Producer, Refusal, Sequence};
use crate::model::records::batch::{Batch, Marker};

const WINDOW: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BatchMetadata {
    pub sequence: Sequence,
    pub count: i32,
    pub offset: Offset,
    pub timestamp: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProducerState {
    pub epoch: i16,
    /// Newest first.
    window: [Option<BatchMetadata>; WINDOW],
    pub coordinator_epoch: i32,
    pub last_timestamp: i64,
    pub transaction_first_offset: Option<Offset>,
}

impl ProducerState {
    /// Of the batches before the `snapshot` from which a replica has loaded this state, it knows only the last.
    fn batches(&self, snapshot: Offset) -> impl Iterator<Item = &BatchMetadata> {
        let window = self.window.iter().flatten();
        let later = window
            .clone()
            .filter(|batch| batch.offset >= snapshot)
            .count();
        window.take(later + 1)
    }

    pub(crate) fn last_sequence(&self) -> Option<Sequence> {
        self.window[0].map(|newest| newest.sequence.after(newest.count - 1))
    }
}

/// A transactional producer's attempts to write while its coordinator was being asked about it.
#[derive(Clone, Copy, Debug)]
struct VerificationStateEntry {
    epoch: i16,
    lowest_sequence: Sequence,
    v2: bool,
    timestamp: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Append,
    Duplicate(BatchMetadata),
    StaleEpoch { current: i16 },
    OutOfOrder { expected: Sequence },
    TransactionOpen,
}

#[derive(Clone, Default)]
pub(crate) struct Producers {
    by_id: BTreeMap<i64, ProducerState>,
    verifications: BTreeMap<i64, VerificationStateEntry>,
}

pub(crate) fn stale_epoch(producer: Producer, current: i16) -> Refusal {
    let Producer { id, epoch } = producer;
    let reason =
        format!("producer {id} came with epoch {epoch}, and epoch {current} has fenced it");
    ErrorCode::InvalidProducerEpoch.because(reason)
}

impl Producers {
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (i64, &ProducerState)> {
        self.by_id.iter().map(|(id, state)| (*id, state))
    }

    pub(crate) fn has_open_transaction(&self, id: i64) -> bool {
        let state = self.by_id.get(&id);
        state.is_some_and(|state| state.transaction_first_offset.is_some())
    }

    /// Whether a replica that reads the log needs this batch to learn its producer's last sequence, or else its epoch.
    pub(super) fn rests_on(&self, batch: &Batch) -> bool {
        let producer = batch.claimed_producer();
        self.by_id
            .get(&producer.id)
            .is_some_and(|state| match state.window[0] {
                Some(newest) => newest.offset == batch.base_offset(),
                None => batch.is_control() && producer.epoch == state.epoch,
            })
    }

    /// Decides without changing anything, so a refusal cannot leave half an update.
    pub(crate) fn admit(&self, batch: &Batch, snapshot: Offset) -> Admission {
        let Some(producer) = batch.producer() else {
            return Admission::Append;
        };
        let state = self.by_id.get(&producer.id);
        let sequence = batch.sequence();
        if let Some(state) = state {
            let current = state.epoch;
            if producer.epoch < current {
                return Admission::StaleEpoch { current };
            }
            let same =
                |seen: &&BatchMetadata| seen.sequence == sequence && seen.count == batch.count();
            if producer.epoch == current
                && let Some(first) = state.batches(snapshot).find(same)
            {
                return Admission::Duplicate(*first);
            }
        }
        let last = state.and_then(ProducerState::last_sequence);
        let out_of_order = |expected| Admission::OutOfOrder { expected };
        if let Some(verification) = self.verifications.get(&producer.id) {
            if verification.v2 && sequence.0 != 0 && last.is_none() {
                return out_of_order(Sequence(0));
            }
            if sequence.0 > verification.lowest_sequence.0 {
                return out_of_order(verification.lowest_sequence);
            }
        }
        // Retention may have taken all trace of a producer, so an unknown one may start anywhere.
        let Some(state) = state else {
            return Admission::Append;
        };
        let last = last.filter(|_| producer.epoch == state.epoch);
        let expected = last.map_or(Sequence(0), |last| last.after(1));
        // Kafka takes a stored epoch of -1 to mean that it knows nothing of the producer.
        if sequence != expected && state.epoch != -1 {
            out_of_order(expected)
        } else if state.transaction_first_offset.is_some() && !batch.is_transactional() {
            Admission::TransactionOpen
        } else {
            Admission::Append
        }
    }

    pub(crate) fn admit_marker(&self, marker: Marker, v2: bool) -> Result<(), Refusal> {
        let Some(state) = self.by_id.get(&marker.producer.id) else {
            return Ok(());
        };
        // A V2 marker raises the epoch, so one that does not belongs to an earlier transaction.
        let late = v2
            && marker.producer.epoch == state.epoch
            && state.epoch != i16::MAX
            && state.transaction_first_offset.is_some();
        if marker.producer.epoch < state.epoch || late {
            Err(stale_epoch(marker.producer, state.epoch))
        } else if marker.coordinator_epoch < state.coordinator_epoch {
            let reason = format!(
                "coordinator epoch {} has fenced epoch {}",
                state.coordinator_epoch, marker.coordinator_epoch
            );
            Err(ErrorCode::TransactionCoordinatorFenced.because(reason))
        } else {
            Ok(())
        }
    }

    /// Whether the coordinator must be asked about a producer's batch: not once its transaction is open here.
    pub(crate) fn needs_verification(&self, producer: Producer) -> Result<bool, Refusal> {
        let Some(state) = self.by_id.get(&producer.id) else {
            return Ok(true);
        };
        if producer.epoch < state.epoch {
            return Err(stale_epoch(producer, state.epoch));
        }
        Ok(producer.epoch > state.epoch || state.transaction_first_offset.is_none())
    }

    pub(crate) fn start_verification(&mut self, batch: &Batch, v2: bool, timestamp: i64) {
        let producer = batch.claimed_producer();
        let sequence = batch.sequence();
        let fresh = VerificationStateEntry {
            epoch: producer.epoch,
            lowest_sequence: sequence,
            v2,
            timestamp,
        };
        let known = self.verifications.entry(producer.id).or_insert(fresh);
        if producer.epoch > known.epoch
            || producer.epoch == known.epoch && sequence.0 < known.lowest_sequence.0
        {
            *known = VerificationStateEntry {
                v2: known.v2,
                ..fresh
            };
        }
    }

    pub(super) fn forget_verifications(&mut self) {
        self.verifications.clear();
    }

    /// Takes in an appended batch. Gives the first offset of the transaction that it opens or, as a marker, ends.
    pub(super) fn apply(&mut self, batch: &Batch) -> Option<Offset> {
        let producer = batch.producer()?;
        let offset = batch.base_offset();
        let timestamp = batch.max_timestamp();
        let state = self.by_id.entry(producer.id).or_insert(ProducerState {
            epoch: producer.epoch,
            window: [None; WINDOW],
            coordinator_epoch: -1,
            last_timestamp: timestamp,
            transaction_first_offset: None,
        });
        if state.epoch != producer.epoch {
            state.epoch = producer.epoch;
            state.window = [None; WINDOW];
        }
        state.last_timestamp = timestamp;
        if batch.is_transactional()
            && let Some(verification) = self.verifications.get(&producer.id)
        {
            // One at the epoch of a V2 marker is for the next transaction.
            let is_for_next =
                batch.is_control() && verification.v2 && verification.epoch == producer.epoch;
            if !is_for_next {
                self.verifications.remove(&producer.id);
            }
        }
        if let Some(marker) = batch.marker() {
            state.coordinator_epoch = marker.coordinator_epoch;
            return state.transaction_first_offset.take();
        }
        state.window.copy_within(..WINDOW - 1, 1);
        state.window[0] = Some(BatchMetadata {
            sequence: batch.sequence(),
            count: batch.count(),
            offset,
            timestamp,
        });
        let opens = batch.is_transactional() && state.transaction_first_offset.is_none();
        opens.then(|| *state.transaction_first_offset.insert(offset))
    }

    /// Forgets the producers last heard of at or before `timestamp`, except those with an open transaction.
    pub(super) fn expire(&mut self, timestamp: i64) -> Vec<i64> {
        let mut forgotten = Vec::new();
        self.by_id.retain(|id, state| {
            let kept = state.last_timestamp > timestamp || state.transaction_first_offset.is_some();
            forgotten.extend((!kept).then_some(*id));
            kept
        });
        self.verifications
            .retain(|_, verification| verification.timestamp > timestamp);
        forgotten
    }
}
