//! The state of one transactional id, and its transitions.

use std::collections::BTreeSet;

use super::{EXHAUSTED, allocate};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{ErrorCode, Name, Producer, Refusal, TopicPartition};
use crate::model::time::{Moment, Time};
use crate::observe::trace::EventKind;

/// `Debug` prints Kafka's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
    Dead,
}

pub(crate) struct Transaction {
    pub id: Name,
    pub producer: Producer,
    pub state: State,
    pub timeout_ms: i32,
    pub started: Option<Moment>,
    pub partitions: BTreeSet<TopicPartition>,
    /// Whether the decision followed transaction protocol V2.
    pub v2: bool,
    /// What a retry may still carry after its first attempt raised the epoch or replaced the id.
    last_epoch: Option<i16>,
    pub(super) previous_id: Option<i64>,
    /// Replaces an exhausted producer once the markers are written.
    pub(super) next_producer: Option<Producer>,
    updated: Time,
}

impl Transaction {
    pub(super) fn new(id: Name, producer: Producer, timeout_ms: i32, out: &mut Outbox) -> Self {
        let mut transaction = Self {
            id,
            producer,
            state: State::Empty,
            timeout_ms,
            started: None,
            partitions: BTreeSet::new(),
            v2: false,
            last_epoch: None,
            previous_id: None,
            next_producer: None,
            updated: out.now,
        };
        transaction.enter(State::Empty, "its first producer was initialised", out);
        transaction
    }

    pub(super) fn enter(&mut self, state: State, reason: &str, out: &mut Outbox) {
        (self.state, self.updated) = (state, out.now);
        out.record(EventKind::Transaction {
            transactional_id: self.id.clone(),
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            state: format!("{state:?}").into(),
            reason: reason.into(),
        });
    }

    /// Between the decision and its markers: whether it is a commit.
    pub(crate) fn decision(&self) -> Option<bool> {
        match self.state {
            State::PrepareCommit => Some(true),
            State::PrepareAbort => Some(false),
            _ => None,
        }
    }

    pub(super) fn deadline(&self, expiration_ms: i64) -> Option<Time> {
        match self.state {
            State::Ongoing => Some(self.started?.time.after(self.timeout_ms)),
            State::PrepareCommit | State::PrepareAbort => None,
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
        if producer.epoch == self.producer.epoch {
            Ok(())
        } else {
            Err(self.fenced(producer))
        }
    }

    pub(super) fn fenced(&self, Producer { id, epoch }: Producer) -> Refusal {
        let current = self.producer;
        let reason = format!(
            "producer {id} came with epoch {epoch}, and producer {} at epoch {} has fenced it",
            current.id, current.epoch
        );
        ErrorCode::ProducerFenced.because(reason)
    }

    fn wrong_state(&self, commit: bool) -> Refusal {
        let verb = if commit { "commit" } else { "abort" };
        ErrorCode::InvalidTxnState.because(format!(
            "cannot {verb} a transaction whose state is {:?}",
            self.state
        ))
    }

    pub(super) fn init(
        &mut self,
        timeout_ms: i32,
        held: Option<Producer>,
        next_id: &mut i64,
        out: &mut Outbox,
    ) -> Result<Producer, Refusal> {
        let current = self.producer;
        self.previous_id = match held {
            Some(held) if held.epoch != current.epoch && Some(held.epoch) != self.last_epoch => {
                return Err(self.fenced(held));
            }
            // A retry: its first attempt has already raised the epoch.
            Some(held) if held.epoch != current.epoch => self.previous_id,
            _ => {
                self.last_epoch = held.map(|held| held.epoch);
                self.producer = if current.epoch >= EXHAUSTED {
                    allocate(next_id)
                } else {
                    Producer {
                        epoch: current.epoch + 1,
                        ..current
                    }
                };
                Some(current.id)
            }
        };
        (self.timeout_ms, self.started) = (timeout_ms, None);
        self.enter(
            State::Empty,
            if held.is_some() {
                "its producer asked for a new epoch"
            } else {
                "a new producer was initialised"
            },
            out,
        );
        Ok(self.producer)
    }

    pub(super) fn add(
        &mut self,
        partitions: impl IntoIterator<Item = TopicPartition>,
        out: &mut Outbox,
    ) {
        self.partitions.extend(partitions);
        if self.state != State::Ongoing {
            (self.started, self.previous_id) = (Some(out.moment()), None);
            self.enter(State::Ongoing, "its first partition was added", out);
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
            (State::Ongoing, _) => self.prepare(commit, false, "its producer asked", out),
            (State::CompleteCommit, true) | (State::CompleteAbort, false) => {
                self.repeat(commit, out)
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
            (State::CompleteCommit, true) | (State::CompleteAbort, false) if retry => {
                self.repeat(commit, out)
            }
            (State::CompleteCommit | State::CompleteAbort, _) if retry => {
                return Err(self.wrong_state(commit));
            }
            _ if producer.epoch != self.producer.epoch => return Err(self.fenced(producer)),
            (State::Ongoing, _) | (_, false) => {
                self.raise_epoch(true, next_id);
                self.prepare(commit, true, "its producer asked", out);
            }
            _ => return Err(self.wrong_state(commit)),
        }
        Ok(())
    }

    fn repeat(&self, committed: bool, out: &mut Outbox) {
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
        if self.state != State::Ongoing {
            self.started = Some(out.moment());
        }
        self.v2 = v2;
        self.enter(
            if commit {
                State::PrepareCommit
            } else {
                State::PrepareAbort
            },
            reason,
            out,
        );
    }

    pub(super) fn complete(&mut self, out: &mut Outbox) {
        let state = if self.state == State::PrepareCommit {
            State::CompleteCommit
        } else {
            State::CompleteAbort
        };
        self.partitions.clear();
        self.previous_id = Some(self.producer.id);
        self.producer = self.next_producer.take().unwrap_or(self.producer);
        self.enter(state, "all its markers are replicated", out);
    }
}
