//! Routes a write past the transaction coordinator to its partition.

use super::Engine;
use crate::broker::log::Rejection;
use crate::broker::partition::Appended;
use crate::model::kafka::{
    BrokerId, CoordinatorType, ErrorCode, OFFSETS_TOPIC, Producer, Refusal, TopicPartition,
    coordinator_partition,
};
use crate::model::records::batch::Batch;

/// What a request's version allows when its partition is not part of the transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verification {
    /// Refuse with INVALID_TXN_STATE.
    Plain,
    /// Refuse with TRANSACTION_ABORTABLE.
    Abortable,
    /// Add the partition: transaction protocol V2.
    Add,
}

impl Engine {
    /// The leader's check of a transactional batch, which comes before all others.
    pub(crate) fn verify_batch(
        &mut self,
        broker: BrokerId,
        id: &TopicPartition,
        batch: &Batch,
        transactional_id: &str,
        verification: Verification,
    ) -> Result<(), Refusal> {
        let v2 = verification == Verification::Add;
        if !v2 && !self.config.transaction_partition_verification {
            return Ok(());
        }
        let partition = self.topics.partition_mut(id)?;
        partition.check_leader(broker)?;
        if !partition.start_verification(batch, v2, self.out.timestamp)? {
            return Ok(());
        }
        self.ask_coordinator(transactional_id, batch.claimed_producer(), id, verification)
            .map_err(|refusal| match refusal.error {
                // Producers retry this code, and would fail on the true ones.
                ErrorCode::CoordinatorNotAvailable => Refusal {
                    error: ErrorCode::NotEnoughReplicas,
                    ..refusal
                },
                ErrorCode::ConcurrentTransactions if !v2 => Refusal {
                    error: ErrorCode::NotEnoughReplicas,
                    ..refusal
                },
                _ => refusal,
            })
    }

    /// The same check for the offsets in a TxnOffsetCommit.
    pub(crate) fn verify_offsets(
        &mut self,
        transactional_id: &str,
        producer: Producer,
        group: &str,
        verification: Verification,
    ) -> Result<(), Refusal> {
        let partition = TopicPartition::new(OFFSETS_TOPIC, coordinator_partition(group));
        let unchecked =
            verification != Verification::Add && !self.config.transaction_partition_verification;
        match self.ask_coordinator(transactional_id, producer, &partition, verification) {
            Err(refusal) if unchecked && refusal.error != ErrorCode::InvalidProducerEpoch => Ok(()),
            result => result,
        }
    }

    fn ask_coordinator(
        &mut self,
        id: &str,
        producer: Producer,
        partition: &TopicPartition,
        verification: Verification,
    ) -> Result<(), Refusal> {
        if !self.brokers.is_running(
            self.brokers
                .coordinator(CoordinatorType::Transaction, id)
                .broker,
        ) {
            return Err(ErrorCode::CoordinatorNotAvailable
                .because("the transaction's coordinator is stopped"));
        }
        let answer = match verification {
            Verification::Add => self.transactions.add(
                id,
                producer,
                [partition.clone()],
                &self.config,
                &mut self.out,
            ),
            Verification::Plain | Verification::Abortable => {
                self.transactions.verify(id, producer, partition)
            }
        };
        answer.map_err(|refusal| match refusal.error {
            ErrorCode::ProducerFenced => Refusal {
                error: ErrorCode::InvalidProducerEpoch,
                ..refusal
            },
            ErrorCode::TransactionAbortable if verification == Verification::Plain => Refusal {
                error: ErrorCode::InvalidTxnState,
                ..refusal
            },
            _ => refusal,
        })
    }

    pub(crate) fn append(
        &mut self,
        broker: BrokerId,
        id: &TopicPartition,
        batch: Batch,
        acks: i16,
    ) -> Result<Appended, Rejection> {
        let full = (self.memory + batch.size() > self.max_memory).then(|| {
            // No client retries this code. A retry of a batch that is stored still gets its offset.
            ErrorCode::PolicyViolation.because(format!(
                "klamm's logs have reached --max-memory ({} bytes); raise it, or set retention",
                self.max_memory
            ))
        });
        let result = self.change_partition(id, |partition, out| {
            partition.append(broker, batch, acks, full, out)
        })?;
        if let Err(Rejection { refusal, .. }) = &result
            && refusal.error == ErrorCode::PolicyViolation
        {
            self.out
                .warnings
                .once([format!("refusing Produce: {refusal}")]);
        }
        result
    }
}
