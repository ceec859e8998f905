//! What producers and leaders ask of the transaction coordinator.

use super::Engine;
use super::records::rejection;
use crate::model::error::Error;
use crate::model::kafka::{
    BrokerId, CoordinatorType, ErrorCode, OFFSETS_TOPIC, ProcessId, Producer, Refusal,
    TopicPartition, coordinator_partition,
};
use crate::model::records::batch::Batch;
use crate::model::spelling;
use crate::model::wording::quoted;

/// A producer that takes `broker` for its coordinator.
#[derive(Clone, Copy)]
pub(crate) struct TxnCaller<'a> {
    pub broker: BrokerId,
    pub transactional_id: &'a str,
    pub producer: Producer,
    /// Versions before PRODUCER_FENCED existed get the older code for it.
    pub knows_fenced: bool,
}

/// What a request's version allows when its partition is not part of the transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VerificationMode {
    /// Refuse with INVALID_TXN_STATE.
    Plain,
    /// Refuse with TRANSACTION_ABORTABLE.
    Abortable,
    /// Add the partition: transaction protocol V2.
    Add,
}

impl Engine {
    pub(crate) fn spare_transactional_ids(&mut self) {
        self.transactions.spare_all();
    }

    /// A consumer has been told that an open transaction on this partition keeps it waiting.
    pub(crate) fn note_stall(&mut self, process: ProcessId, partition: &TopicPartition) {
        let out = &mut self.out;
        self.transactions.time_out_orphans(partition, out);
        // Any other consumer can wait, and a time-out would fence the zombie for it.
        for zombie in self.processes.zombies_beside(process) {
            self.transactions.time_out_zombie(zombie, partition, out);
        }
    }

    /// Likewise for the offsets of a group.
    pub(crate) fn note_offsets_stall(&mut self, process: ProcessId, group: &str) {
        self.note_stall(process, &offsets_partition(group));
    }

    pub(crate) fn check_txn_coordinator(&self, broker: BrokerId, id: &str) -> Result<(), Refusal> {
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest.because("the transactional id is empty"));
        }
        let coordinator = self.brokers.coordinator(CoordinatorType::Transaction, id);
        if coordinator.broker != broker {
            return Err(ErrorCode::NotCoordinator.into());
        }
        Ok(())
    }

    /// `claimed` is [`Producer::NONE`] unless the producer is recovering.
    pub(crate) fn init_producer_id(
        &mut self,
        broker: BrokerId,
        process: ProcessId,
        transactional_id: Option<&str>,
        claimed: Producer,
        timeout_ms: i32,
        knows_fenced: bool,
    ) -> Result<Producer, Refusal> {
        let held = match (claimed.id, claimed.epoch) {
            (-1, -1) => None,
            (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest.into()),
            _ => Some(claimed),
        };
        let Some(id) = transactional_id else {
            return Ok(self.transactions.new_producer());
        };
        let allowed = 1..=self.config.transaction_max_timeout_ms;
        if !id.is_empty() && !allowed.contains(&timeout_ms.into()) {
            return Err(ErrorCode::InvalidTransactionTimeout.into());
        }
        self.check_txn_coordinator(broker, id)?;
        self.transactions
            .init(id, process, timeout_ms, held, &mut self.out)
            .map_err(|refusal| self.reject(refusal, knows_fenced))
    }

    pub(crate) fn add_partitions_to_transaction(
        &mut self,
        caller: TxnCaller,
        partitions: Vec<TopicPartition>,
    ) -> Result<(), Refusal> {
        let id = caller.transactional_id;
        self.check_txn_coordinator(caller.broker, id)?;
        self.transactions
            .add(id, caller.producer, partitions, &mut self.out)
            .map_err(|refusal| self.reject(refusal, caller.knows_fenced))
    }

    pub(crate) fn add_offsets_to_transaction(
        &mut self,
        caller: TxnCaller,
        group: &str,
    ) -> Result<(), Refusal> {
        self.add_partitions_to_transaction(caller, vec![offsets_partition(group)])
    }

    /// Gives the id and epoch for the producer's next transaction.
    pub(crate) fn end_transaction(
        &mut self,
        caller: TxnCaller,
        commit: bool,
        v2: bool,
    ) -> Result<Producer, Refusal> {
        let id = caller.transactional_id;
        self.check_txn_coordinator(caller.broker, id)?;
        self.transactions
            .end(id, caller.producer, commit, v2, &mut self.out)
            .map_err(|refusal| self.reject(refusal, caller.knows_fenced))
    }

    /// Puts the coordinator's refusal in the caller's terms, and in the trace.
    fn reject(&mut self, mut refusal: Refusal, knows_fenced: bool) -> Refusal {
        if refusal.error == ErrorCode::ProducerFenced && !knows_fenced {
            refusal.error = ErrorCode::InvalidProducerEpoch;
        }
        self.out.record(rejection(&refusal));
        refusal
    }

    pub(super) fn expire_transaction(&mut self, id: &str) -> Result<(), Error> {
        if self.transactions.get(id).is_none() {
            let known = self.transactions.iter().map(|transaction| &transaction.id);
            return Err(spelling::unknown("transactional id", id, known));
        }
        let preface = "klamm was told to act as if ";
        let result = self.transactions.time_out(preface, id, &mut self.out);
        result.map_err(|why| {
            Error::invalid(format!(
                "{} has no transaction to expire: {why}",
                quoted(id)
            ))
        })
    }

    /// The leader's check of a transactional batch, which comes before all others.
    pub(crate) fn verify_batch(
        &mut self,
        broker: BrokerId,
        id: &TopicPartition,
        batch: &Batch,
        transactional_id: &str,
        mode: VerificationMode,
    ) -> Result<(), Refusal> {
        let v2 = mode == VerificationMode::Add;
        if !v2 && !self.config.transaction_partition_verification {
            return Ok(());
        }
        let producer = batch.claimed_producer();
        let partition = self.topics.partition(id)?;
        partition.check_leader(broker)?;
        if !partition.log().producers().needs_verification(producer)? {
            return Ok(());
        }
        // This writes nothing, so it must not count as a fetch by the followers.
        self.without_replication(|engine| {
            engine.change_partition(id, |partition, out| {
                partition.start_verification(batch, v2, out.timestamp)
            })
        })?;
        let answer = self.ask_coordinator(transactional_id, producer, id, mode);
        answer.map_err(|mut refusal| {
            refusal.error = match refusal.error {
                // Producers retry this code, and would fail on the true ones.
                ErrorCode::CoordinatorNotAvailable => ErrorCode::NotEnoughReplicas,
                ErrorCode::ConcurrentTransactions if !v2 => ErrorCode::NotEnoughReplicas,
                error => error,
            };
            refusal
        })
    }

    /// The same check by a group's coordinator, for the offsets in a TxnOffsetCommit.
    pub(crate) fn verify_offsets(
        &mut self,
        broker: BrokerId,
        group: &str,
        transactional_id: &str,
        producer: Producer,
        mode: VerificationMode,
    ) -> Result<(), Refusal> {
        self.check_group(broker, group)?;
        let checked =
            mode == VerificationMode::Add || self.config.transaction_partition_verification;
        match self.ask_coordinator(transactional_id, producer, &offsets_partition(group), mode) {
            Err(refusal) if !checked && refusal.error != ErrorCode::InvalidProducerEpoch => Ok(()),
            result => result,
        }
    }

    fn ask_coordinator(
        &mut self,
        id: &str,
        producer: Producer,
        partition: &TopicPartition,
        mode: VerificationMode,
    ) -> Result<(), Refusal> {
        let coordinator = self.brokers.coordinator(CoordinatorType::Transaction, id);
        if !self.brokers.is_running(coordinator.broker) {
            let reason = "the transaction's coordinator is stopped";
            return Err(ErrorCode::CoordinatorNotAvailable.because(reason));
        }
        let transactions = &mut self.transactions;
        let answer = if mode == VerificationMode::Add {
            let added = [partition.clone()];
            transactions.add(id, producer, added, &mut self.out)
        } else {
            transactions.verify(id, producer, partition)
        };
        let plain = mode == VerificationMode::Plain;
        answer.map_err(|mut refusal| {
            refusal.error = match refusal.error {
                ErrorCode::ProducerFenced => ErrorCode::InvalidProducerEpoch,
                ErrorCode::TransactionAbortable if plain => ErrorCode::InvalidTxnState,
                error => error,
            };
            refusal
        })
    }
}

fn offsets_partition(group: &str) -> TopicPartition {
    TopicPartition::new(OFFSETS_TOPIC, coordinator_partition(group))
}
