//! The transaction coordinator: a state machine for each transactional id.
//! The engine writes the markers that it calls for.

mod transaction;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use transaction::Transaction;
use transaction::{TxnState, allocate};

use crate::broker::deadlines::Deadlines;
use crate::broker::outbox::Outbox;
use crate::model::config::BrokerConfig;
use crate::model::kafka::{
    ErrorCode, Name, ProcessId, Producer, Refusal, TopicPartition, coordinator_partition,
};
use crate::model::time::Time;

#[derive(Default)]
pub(crate) struct TxnCoordinator {
    /// How long an idle transactional id is kept.
    expiration_ms: i64,
    /// Whether the cluster has transaction protocol V2, which the coordinator's own aborts then follow.
    has_v2: bool,
    transactions: BTreeMap<Name, Transaction>,
    next_producer_id: i64,
    deadlines: Deadlines<Name>,
    /// Decided, with markers still to be written.
    prepared: BTreeSet<Name>,
    /// Open, with a producer that is known to be dead.
    orphans: BTreeSet<Name>,
    /// Never taken for orphans, until a new producer takes them over.
    spared: BTreeSet<Name>,
    /// The partitions of the transaction log that cannot be written.
    stalled: BTreeSet<i32>,
    pub has_hurried_an_orphan: bool,
}

impl TxnCoordinator {
    /// Neither of its settings can change while the cluster runs.
    pub(crate) fn new(config: &BrokerConfig) -> Self {
        Self {
            expiration_ms: config.transactional_id_expiration_ms,
            has_v2: config.transaction_version >= 2,
            ..Self::default()
        }
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Transaction> {
        self.transactions.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Transaction> {
        self.transactions.values()
    }

    pub(crate) fn prepared(&self) -> impl Iterator<Item = &Name> {
        self.prepared.iter()
    }

    pub(crate) fn new_producer(&mut self) -> Producer {
        allocate(&mut self.next_producer_id)
    }

    fn is_stalled(&self, id: &str) -> bool {
        !self.stalled.is_empty() && self.stalled.contains(&coordinator_partition(id))
    }

    fn renew_deadline(&mut self, id: &str, not_before: Time) {
        let transaction = &self.transactions[id];
        let deadline = transaction.deadline(self.expiration_ms);
        let deadline = deadline.filter(|_| !self.is_stalled(id));
        self.deadlines
            .set(&transaction.id, deadline.map(|due| due.max(not_before)));
    }

    /// The ids that are `chosen` have a new coordinator.
    pub(crate) fn load(
        &mut self,
        chosen: impl Fn(&str) -> bool,
        stalled: BTreeSet<i32>,
        now: Time,
    ) {
        self.stalled = stalled;
        let loaded = self.transactions.values_mut().filter(|it| chosen(&it.id));
        loaded.for_each(Transaction::load);
        for id in Vec::from_iter(self.transactions.keys().cloned()) {
            self.renew_deadline(&id, now);
        }
    }

    /// A transition that a client asks for. It is refused if it would have to be stored, and cannot be.
    fn request<T>(
        &mut self,
        id: &str,
        out: &mut Outbox,
        change: impl FnOnce(&mut Transaction, &mut i64, &mut Outbox) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if !self.is_stalled(id) {
            return self.transition(id, |transaction, next_id| change(transaction, next_id, out));
        }
        let transaction = self.get(id).ok_or_else(unknown_id)?;
        let mut copy = transaction.clone();
        let result = change(&mut copy, &mut 0, &mut Outbox::new(out.moment()));
        if copy == *transaction {
            result
        } else {
            Err(cannot_store())
        }
    }

    /// Runs a transition on a known id, and keeps the indexes in step with it.
    fn transition<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Transaction, &mut i64) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let transaction = self.transactions.get_mut(id).ok_or_else(unknown_id)?;
        let result = change(transaction, &mut self.next_producer_id);
        self.orphans.remove(id);
        let updated = transaction.updated;
        if transaction.decision().is_some() {
            self.prepared.insert(transaction.id.clone());
        } else {
            self.prepared.remove(id);
        }
        self.renew_deadline(id, updated);
        result
    }

    /// `held` is the id and epoch of a producer that is recovering, as opposed to a new instance.
    pub(crate) fn init(
        &mut self,
        id: &str,
        process: ProcessId,
        timeout_ms: i32,
        held: Option<Producer>,
        out: &mut Outbox,
    ) -> Result<Producer, Refusal> {
        if held.is_none() {
            self.spared.remove(id);
        }
        if !self.transactions.contains_key(id) {
            if self.is_stalled(id) {
                return Err(cannot_store());
            }
            let mut transaction = Transaction::new(id.into(), self.new_producer(), timeout_ms, out);
            transaction.process = process;
            self.transactions
                .insert(transaction.id.clone(), transaction);
            return self.transition(id, |transaction, _| Ok(transaction.producer));
        }
        let v2 = self.has_v2;
        self.request(id, out, |transaction, next_id, out| {
            let producer = transaction.init(timeout_ms, held, v2, next_id, out)?;
            transaction.process = process;
            Ok(producer)
        })
    }

    pub(crate) fn add(
        &mut self,
        id: &str,
        producer: Producer,
        partitions: impl IntoIterator<Item = TopicPartition>,
        out: &mut Outbox,
    ) -> Result<(), Refusal> {
        self.request(id, out, |transaction, _, out| {
            transaction.check_not_busy()?;
            transaction.check_producer(producer)?;
            transaction.add(partitions, out);
            Ok(())
        })
    }

    /// Answers a leader that asks whether a write belongs to the open transaction.
    pub(crate) fn verify(
        &self,
        id: &str,
        producer: Producer,
        partition: &TopicPartition,
    ) -> Result<(), Refusal> {
        let transaction = self.get(id).ok_or_else(unknown_id)?;
        transaction.check_producer(producer)?;
        transaction.check_not_busy()?;
        if !transaction.partitions.contains(partition) {
            let reason = format!("{partition} is not part of an open transaction");
            return Err(ErrorCode::TransactionAbortable.because(reason));
        }
        Ok(())
    }

    /// Gives the id and epoch for the producer's next transaction.
    pub(crate) fn end(
        &mut self,
        id: &str,
        producer: Producer,
        commit: bool,
        v2: bool,
        out: &mut Outbox,
    ) -> Result<Producer, Refusal> {
        self.request(id, out, |transaction, next_id, out| {
            if v2 {
                transaction.end_v2(producer, commit, next_id, out)?;
            } else {
                transaction.end_v1(producer, commit, out)?;
            }
            Ok(transaction.next_producer.unwrap_or(transaction.producer))
        })
    }

    /// Every marker is below its partition's high watermark.
    pub(crate) fn complete(&mut self, id: &str, out: &mut Outbox) {
        let completed = self.transition(id, |transaction, _| {
            transaction.complete(out);
            Ok(())
        });
        completed.expect("only prepared transactions are completed, and those never expire");
    }

    fn open_on(&self, process: ProcessId) -> impl Iterator<Item = &Transaction> {
        let own = self.iter().filter(move |it| it.process == process);
        own.filter(|it| it.state == TxnState::Ongoing && !self.spared.contains(&it.id))
    }

    /// Takes each open transaction of a process for an orphan, until its transactional id is next used.
    pub(crate) fn orphan(&mut self, process: ProcessId) {
        let open = Vec::from_iter(self.open_on(process).map(|it| it.id.clone()));
        self.orphans.extend(open);
    }

    pub(crate) fn spare_all(&mut self) {
        self.spared = self.transactions.keys().cloned().collect();
    }

    pub(crate) fn is_orphan(&self, id: &str) -> bool {
        self.orphans.contains(id)
    }

    pub(crate) fn forget_orphans(&mut self) {
        self.orphans.clear();
    }

    /// Nothing but their time-out will end the orphans on this partition, so nobody need wait for that.
    pub(crate) fn time_out_orphans(&mut self, on: &TopicPartition, out: &mut Outbox) {
        const PREFACE: &str = "its process was killed and a consumer waited behind it, so at once ";
        let is_here = |id: &&Name| self.transactions[*id].partitions.contains(on);
        for id in Vec::from_iter(self.orphans.iter().filter(is_here).cloned()) {
            let timed_out = self.time_out(PREFACE, &id, out);
            self.has_hurried_an_orphan = true;
            timed_out.expect("an orphan is ongoing");
        }
    }

    /// Likewise for a zombie, which stays frozen for as long as it takes to overtake it.
    pub(crate) fn time_out_zombie(
        &mut self,
        process: ProcessId,
        on: &TopicPartition,
        out: &mut Outbox,
    ) {
        const PREFACE: &str =
            "another instance waited for its frozen process, so klamm acts as if ";
        let here = self
            .open_on(process)
            .filter(|it| it.partitions.contains(on));
        for id in Vec::from_iter(here.map(|it| it.id.clone())) {
            let timed_out = self.time_out(PREFACE, &id, out);
            timed_out.expect("it is ongoing");
        }
    }

    /// `preface` says why, if that is before its time.
    pub(crate) fn time_out(
        &mut self,
        preface: &str,
        id: &str,
        out: &mut Outbox,
    ) -> Result<(), Refusal> {
        let v2 = self.has_v2;
        self.transition(id, |transaction, next_id| {
            if transaction.state != TxnState::Ongoing {
                let reason = format!("its state is {:?}, not Ongoing", transaction.state);
                return Err(ErrorCode::InvalidTxnState.because(reason));
            }
            let timeout_ms = transaction.timeout_ms;
            let reason = format!("{preface}its transaction.timeout.ms ({timeout_ms} ms) ran out");
            transaction.fence(&reason, v2, next_id, out);
            Ok(())
        })
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.deadlines.earliest()
    }

    pub(crate) fn expire(&mut self, out: &mut Outbox) {
        while let Some(id) = self.deadlines.pop_due(out.now) {
            if self.transactions[&id].state == TxnState::Ongoing {
                self.time_out("", &id, out).expect("it is ongoing");
            } else if let Some(mut idle) = self.transactions.remove(&id) {
                let reason = "it was idle for transactional.id.expiration.ms";
                idle.enter(TxnState::Dead, reason, out);
            }
        }
    }
}

fn unknown_id() -> Refusal {
    ErrorCode::InvalidProducerIdMapping
        .because("the transactional id is unknown; it was never initialised, or has expired")
}

fn cannot_store() -> Refusal {
    ErrorCode::CoordinatorNotAvailable
        .because("fewer brokers run than transaction.state.log.min.isr")
}
