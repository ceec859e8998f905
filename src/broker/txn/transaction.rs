//! The state of one transactional id, and its transitions.

use std::collections::BTreeSet;

use crate::broker::outbox::Outbox;
use crate::model::kafka::{ErrorCode, Name, ProcessId, Producer, Refusal, TopicPartition};
use crate::model::time::{Moment, Time};
use crate::observe::trace::EventKind;

/// The last epoch that a client may hold; the one above is kept for fencing it.
const EXHAUSTED: i16 = i16::MAX - 1;

pub(super) fn allocate(next_id: &mut i64) -> Producer {
    *next_id += 1;
    Producer::new(*next_id - 1, 0)
}

/// `Debug` prints Kafka's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TxnState {
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
    Dead,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Transaction {
    pub id: Name,
    pub producer: Producer,
    /// The one on which its producer was initialised.
    pub process: ProcessId,
    pub state: TxnState,
    pub timeout_ms: i32,
    pub started: Option<Moment>,
    pub partitions: BTreeSet<TopicPartition>,
    /// Whether the decision followed transaction protocol V2.
    pub v2: bool,
    /// What a retry may still carry after its first attempt raised the epoch or replaced the id.
    last_epoch: Option<i16>,
    previous_id: Option<i64>,
    /// Replaces an exhausted producer once the markers are written.
    pub(super) next_producer: Option<Producer>,
    pub updated: Time,
}

impl Transaction {
    pub(super) fn new(id: Name, producer: Producer, timeout_ms: i32, out: &mut Outbox) -> Self {
        let mut transaction = Self {
            id,
            producer,
            process: 0,
            state: TxnState::Empty,
            timeout_ms,
            started: None,
            partitions: BTreeSet::new(),
            v2: false,
            last_epoch: None,
            previous_id: None,
            next_producer: None,
            updated: out.now,
        };
        transaction.enter(TxnState::Empty, "its first producer was initialised", out);
        transaction
    }

    pub(super) fn enter(&mut self, state: TxnState, reason: &str, out: &mut Outbox) {
        self.state = state;
        self.updated = out.now;
        out.record(EventKind::Transaction {
            transactional_id: self.id.clone(),
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            state: format!("{state:?}").into(),
            reason: reason.into(),
        });
    }

    /// Kafka's log of transactions does not have the last epoch.
    pub(super) fn load(&mut self) {
        self.last_epoch = None;
    }

    /// Between the decision and its markers: whether it is a commit.
    pub(crate) fn decision(&self) -> Option<bool> {
        match self.state {
            TxnState::PrepareCommit => Some(true),
            TxnState::PrepareAbort => Some(false),
            _ => None,
        }
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.state == TxnState::Ongoing || self.decision().is_some()
    }

    pub(super) fn deadline(&self, expiration_ms: i64) -> Option<Time> {
        match self.state {
            TxnState::Ongoing => Some(self.started?.time.after(self.timeout_ms)),
            TxnState::PrepareCommit | TxnState::PrepareAbort => None,
            _ => Some(self.updated.after(expiration_ms)),
        }
    }

    pub(super) fn check_not_busy(&self) -> Result<(), Refusal> {
        match self.decision() {
            Some(_) => Err(ErrorCode::ConcurrentTransactions
                .because("the last transaction's markers are still being written")),
            None => Ok(()),
        }
    }

    fn check_id(&self, producer: Producer) -> Result<(), Refusal> {
        if producer.id != self.producer.id {
            let reason = format!(
                "the transactional id belongs to producer {}, not {}",
                self.producer.id, producer.id
            );
            return Err(ErrorCode::InvalidProducerIdMapping.because(reason));
        }
        Ok(())
    }

    pub(super) fn check_producer(&self, producer: Producer) -> Result<(), Refusal> {
        self.check_id(producer)?;
        if producer.epoch != self.producer.epoch {
            return Err(self.fenced(producer));
        }
        Ok(())
    }

    fn fenced(&self, Producer { id, epoch }: Producer) -> Refusal {
        let current = self.producer;
        let reason = format!(
            "producer {id} came with epoch {epoch}, and producer {} at epoch {} has fenced it",
            current.id, current.epoch
        );
        ErrorCode::ProducerFenced.because(reason)
    }

    fn wrong_state(&self, commit: bool) -> Refusal {
        let verb = if commit { "commit" } else { "abort" };
        let state = self.state;
        let reason = format!("cannot {verb} a transaction whose state is {state:?}");
        ErrorCode::InvalidTxnState.because(reason)
    }

    pub(super) fn init(
        &mut self,
        timeout_ms: i32,
        held: Option<Producer>,
        v2: bool,
        next_id: &mut i64,
        out: &mut Outbox,
    ) -> Result<Producer, Refusal> {
        self.check_not_busy()?;
        let current = self.producer;
        if let Some(held) = held {
            let rotated = Some(held.id) == self.previous_id && held.epoch >= EXHAUSTED;
            if held.id != current.id && !rotated {
                return Err(self.fenced(held));
            }
        }
        if self.state == TxnState::Ongoing {
            let reason = "a new producer took over the transactional id";
            self.fence(reason, v2, next_id, out);
            return Err(ErrorCode::ConcurrentTransactions
                .because("the last producer's transaction is being aborted; retry"));
        }
        match held.filter(|held| held.epoch != current.epoch) {
            // A retry: its first attempt has already raised the epoch.
            Some(held) if Some(held.epoch) == self.last_epoch => {}
            Some(held) => return Err(self.fenced(held)),
            None => {
                self.last_epoch = held.map(|held| held.epoch);
                self.previous_id = Some(current.id);
                self.producer = match current.epoch {
                    EXHAUSTED.. => allocate(next_id),
                    epoch => Producer::new(current.id, epoch + 1),
                };
            }
        }
        self.timeout_ms = timeout_ms;
        self.started = None;
        let reason = match held {
            Some(_) => "its producer asked for a new epoch",
            None => "a new producer was initialised",
        };
        self.enter(TxnState::Empty, reason, out);
        Ok(self.producer)
    }

    pub(super) fn add(
        &mut self,
        partitions: impl IntoIterator<Item = TopicPartition>,
        out: &mut Outbox,
    ) {
        self.partitions.extend(partitions);
        if self.state != TxnState::Ongoing {
            self.started = Some(out.moment());
            self.previous_id = None;
            self.enter(TxnState::Ongoing, "its first partition was added", out);
        }
    }

    pub(super) fn end_v1(
        &mut self,
        producer: Producer,
        commit: bool,
        out: &mut Outbox,
    ) -> Result<(), Refusal> {
        self.check_producer(producer)?;
        self.check_not_busy()?;
        match (self.state, commit) {
            (TxnState::Ongoing, _) => self.prepare(commit, false, "its producer asked", out),
            (TxnState::CompleteCommit, true) | (TxnState::CompleteAbort, false) => {
                self.record_repeated_end(commit, out)
            }
            _ => return Err(self.wrong_state(commit)),
        }
        Ok(())
    }

    /// Every end raises the epoch, so a retry is known by coming one epoch late.
    pub(super) fn end_v2(
        &mut self,
        producer: Producer,
        commit: bool,
        next_id: &mut i64,
        out: &mut Outbox,
    ) -> Result<(), Refusal> {
        self.check_not_busy()?;
        let rotated = Some(producer.id) == self.previous_id
            && producer.epoch == EXHAUSTED
            && self.producer.epoch == 0;
        if !rotated {
            self.check_id(producer)?;
        }
        let retry = rotated || producer.epoch.checked_add(1) == Some(self.producer.epoch);
        match (self.state, commit) {
            (TxnState::CompleteCommit, true) | (TxnState::CompleteAbort, false) if retry => {
                self.record_repeated_end(commit, out)
            }
            (TxnState::CompleteCommit | TxnState::CompleteAbort, _) if retry => {
                return Err(self.wrong_state(commit));
            }
            _ if producer.epoch != self.producer.epoch => return Err(self.fenced(producer)),
            (TxnState::Ongoing, _) | (_, false) => {
                self.raise_epoch(true, next_id);
                self.prepare(commit, true, "its producer asked", out);
            }
            _ => return Err(self.wrong_state(commit)),
        }
        Ok(())
    }

    fn record_repeated_end(&self, committed: bool, out: &mut Outbox) {
        out.record(EventKind::RepeatedEnd {
            transactional_id: self.id.clone(),
            committed,
        });
    }

    /// Aborts the open transaction under a higher epoch, which shuts its producer out.
    pub(super) fn fence(&mut self, reason: &str, v2: bool, next_id: &mut i64, out: &mut Outbox) {
        self.raise_epoch(v2, next_id);
        self.prepare(false, v2, reason, out);
    }

    fn raise_epoch(&mut self, v2: bool, next_id: &mut i64) {
        self.last_epoch = v2.then_some(self.producer.epoch);
        self.next_producer = (v2 && self.producer.epoch >= EXHAUSTED).then(|| allocate(next_id));
        self.producer.epoch = self.producer.epoch.saturating_add(1);
    }

    fn prepare(&mut self, commit: bool, v2: bool, reason: &str, out: &mut Outbox) {
        if self.state != TxnState::Ongoing {
            self.started = Some(out.moment());
        }
        self.v2 = v2;
        if commit {
            self.enter(TxnState::PrepareCommit, reason, out);
        } else {
            self.enter(TxnState::PrepareAbort, reason, out);
        }
    }

    pub(super) fn complete(&mut self, out: &mut Outbox) {
        let state = if self.state == TxnState::PrepareCommit {
            TxnState::CompleteCommit
        } else {
            TxnState::CompleteAbort
        };
        self.partitions.clear();
        self.previous_id = Some(self.producer.id);
        self.producer = self.next_producer.take().unwrap_or(self.producer);
        self.enter(state, "all its markers are replicated", out);
    }
}
