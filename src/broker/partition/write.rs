//! Appends to the leader's log, and the wait for acks=all.

use super::Partition;
use crate::broker::log::{self, Admission, BatchMetadata, Rejection, ValidBatch};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{BrokerId, ErrorCode, LeaderEpoch, Offset, Producer, Refusal};
use crate::model::records::batch::{Batch, Marker};
use crate::model::time::Time;
use crate::observe::trace::{EventKind, Evidence, Payload};

/// Where a batch stands in the log, whether this request put it there or an earlier one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Appended {
    pub base_offset: Offset,
    pub log_append_time: Option<i64>,
    end_offset: Offset,
    leader_epoch: LeaderEpoch,
}

impl Partition {
    pub(crate) fn start_verification(&mut self, batch: &Batch, v2: bool, timestamp: i64) {
        self.log.start_verification(batch, v2, timestamp);
    }

    pub(crate) fn validate(&self, batch: Batch, timestamp: i64) -> Result<ValidBatch, Rejection> {
        log::validate(batch, &self.config, timestamp)
    }

    pub(crate) fn max_message_bytes(&self) -> usize {
        self.config.max_message_bytes
    }

    /// `full` is the refusal for a batch that needs room, if there is none.
    pub(crate) fn append(
        &mut self,
        broker: BrokerId,
        batch: Batch,
        acks: i16,
        full: Option<Refusal>,
        out: &mut Outbox,
    ) -> Result<Appended, Rejection> {
        self.check_leader(broker)?;
        if acks == -1 {
            self.check_min_isr()?;
        }
        let valid = self.validate(batch, out.timestamp)?;
        let producer = valid.batch.claimed_producer();
        let Producer { id, epoch } = producer;
        match self.log.producers().admit(&valid.batch, self.snapshot()) {
            Admission::Append => match full {
                Some(refusal) => Err(refusal.into()),
                None => Ok(self.append_new(broker, &valid, acks, out)),
            },
            Admission::Duplicate(first) => Ok(self.answer_retry(broker, valid.batch, first, out)),
            Admission::StaleEpoch { current } => Err(log::stale_epoch(producer, current).into()),
            Admission::OutOfOrder { expected } => {
                let sent = valid.batch.sequence().0;
                let reason = format!(
                    "producer {id} at epoch {epoch} sent sequence {sent} where {} was expected",
                    expected.0
                );
                Err(ErrorCode::OutOfOrderSequenceNumber.because(reason).into())
            }
            Admission::TransactionOpen => {
                let reason = format!(
                    "producer {id} has a transaction open here, and this batch is not part of it"
                );
                Err(ErrorCode::InvalidTxnState.because(reason).into())
            }
        }
    }

    /// The offset of the snapshot from which the leader has its producer state.
    fn snapshot(&self) -> Offset {
        let leader = self.last_leader_index();
        leader.map_or(0, |index| self.replicas[index].loaded_from)
    }

    fn append_new(
        &mut self,
        broker: BrokerId,
        valid: &ValidBatch,
        acks: i16,
        out: &mut Outbox,
    ) -> Appended {
        let batch = &valid.batch;
        let offset = self.log.end_offset();
        self.log.append(valid, self.leader_epoch);
        self.log_grew(broker, offset, out.now);
        let producer = batch.producer();
        let event = EventKind::Append {
            broker,
            leader_epoch: self.leader_epoch,
            offset,
            records: batch.count(),
            acks,
            producer_id: producer.map(|producer| producer.id),
            producer_epoch: producer.map(|producer| producer.epoch),
            sequence: producer.map(|_| batch.sequence().0),
            transactional: batch.is_transactional(),
            payloads: out
                .trace
                .takes_payloads()
                .then(|| Payload::of(batch, &out.trace.schemas)),
        };
        out.record_on(&self.id, event);
        let log_append_time = valid.log_append_time.then_some(valid.max_timestamp);
        self.appended(offset, batch.count(), log_append_time)
    }

    fn answer_retry(
        &self,
        broker: BrokerId,
        batch: Batch,
        first: BatchMetadata,
        out: &mut Outbox,
    ) -> Appended {
        let producer = batch.claimed_producer();
        let mistaken = !self.is_retry_of(&batch, first.offset);
        let event = EventKind::Duplicate {
            broker,
            offset: first.offset,
            records: first.count,
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            sequence: first.sequence.0,
            mistaken,
        };
        out.record_on(&self.id, event);
        if mistaken {
            out.trace.attach(Evidence::Batch(batch));
        }
        // Kafka gives the first copy's timestamp here, even on a CreateTime topic.
        // A snapshot has the producer's last one instead, which may be a marker's.
        let batches = self.log.written_from(first.offset);
        let saved = batches.take_while(|it| it.base_offset() < self.snapshot());
        let last = saved
            .filter(|it| it.claimed_producer().id == producer.id)
            .last();
        let timestamp = last.map_or(first.timestamp, Batch::max_timestamp);
        self.appended(first.offset, first.count, Some(timestamp))
    }

    /// Kafka goes by the sequence alone. This also looks at the records, as far as they have not been deleted.
    fn is_retry_of(&self, batch: &Batch, offset: Offset) -> bool {
        let stored = self.log.written_from(offset).next();
        let Some(stored) = stored.filter(|it| it.base_offset() == offset) else {
            return true;
        };
        let ended = self
            .log
            .transactions()
            .end_of(stored.claimed_producer().id, offset);
        let aborted = stored.is_transactional() && ended.is_some_and(|it| !it.committed);
        !aborted && stored.has_the_records_of(batch)
    }

    fn appended(&self, offset: Offset, records: i32, log_append_time: Option<i64>) -> Appended {
        Appended {
            base_offset: offset,
            log_append_time,
            end_offset: offset + i64::from(records),
            leader_epoch: self.leader_epoch,
        }
    }

    /// It is `forced` if an operator sent it, and not a coordinator.
    pub(crate) fn append_marker(
        &mut self,
        broker: BrokerId,
        marker: Marker,
        v2: bool,
        forced: bool,
        out: &mut Outbox,
    ) -> Result<Appended, Refusal> {
        self.check_leader(broker)?;
        self.check_min_isr()?;
        self.log.producers().admit_marker(marker, v2)?;
        let offset = self.log.end_offset();
        let leader_epoch = self.leader_epoch;
        let first_offset = self.log.append_marker(marker, leader_epoch, out.timestamp);
        self.log_grew(broker, offset, out.now);
        let event = EventKind::Marker {
            broker,
            leader_epoch,
            offset,
            producer_id: marker.producer.id,
            producer_epoch: marker.producer.epoch,
            committed: marker.committed,
            first_offset,
            forced,
        };
        out.record_on(&self.id, event);
        Ok(self.appended(offset, 1, None))
    }

    fn check_min_isr(&self) -> Result<(), Refusal> {
        if self.under_min_isr() {
            let isr: Vec<BrokerId> = self.isr().collect();
            let min = self.min_isr();
            let reason = format!("the ISR is {isr:?}, and min.insync.replicas is {min}");
            return Err(ErrorCode::NotEnoughReplicas.because(reason));
        }
        Ok(())
    }

    fn log_grew(&mut self, leader: BrokerId, old_end: Offset, now: Time) {
        self.note_arrival(old_end, now);
        self.roll_segment(old_end);
        for replica in &mut self.replicas {
            if replica.broker == leader {
                replica.shared = self.log.end_offset();
                replica.known_to_leader = Some(replica.shared);
            } else if replica.known_to_leader == Some(old_end) {
                // A follower's lag counts from the moment that it falls behind.
                replica.caught_up = replica.caught_up.and(Some(now));
            }
        }
    }

    /// The outcome of an acks=all write, or `None` while it must wait.
    pub(crate) fn replicated(
        &self,
        broker: BrokerId,
        appended: &Appended,
    ) -> Option<Result<(), Refusal>> {
        // Under another leader in between, the batch may have been truncated.
        let epoch_end = self.log.end_of_epoch(appended.leader_epoch);
        let kept = epoch_end.is_some_and(|(epoch, end)| {
            epoch == appended.leader_epoch && end >= appended.end_offset
        });
        if let Err(deposed) = self.check_leader(broker) {
            Some(Err(deposed))
        } else if !kept {
            Some(Err(ErrorCode::NotLeaderOrFollower.into()))
        } else if self.high_watermark < appended.end_offset {
            None
        } else if self.under_min_isr() {
            Some(Err(ErrorCode::NotEnoughReplicasAfterAppend.into()))
        } else {
            Some(Ok(()))
        }
    }
}
