//! Appends to the leader's log, and the wait for acks=all.

use super::Partition;
use crate::broker::log::{self, Admission, Rejection};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{BrokerId, ErrorCode, LeaderEpoch, Offset, Refusal};
use crate::model::records::batch::{Batch, Marker};
use crate::model::time::Time;
use crate::observe::trace::{EventKind, Payload};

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
        let valid = log::validate(batch, &self.config, out.timestamp)?;
        let batch = &valid.batch;
        let (producer, sequence, records) =
            (batch.claimed_producer(), batch.sequence().0, batch.count());
        let (offset, log_append_time) = match self.log.producers().admit(batch) {
            Admission::Append => {
                full.map_or(Ok(()), Err)?;
                let offset = self.log.end_offset();
                self.log.append(&valid, self.leader_epoch);
                self.log_grew(broker, offset, out.now);
                let known = batch.producer();
                let event = EventKind::Append {
                    broker,
                    leader_epoch: self.leader_epoch,
                    offset,
                    records,
                    acks,
                    producer_id: known.map(|producer| producer.id),
                    producer_epoch: known.map(|producer| producer.epoch),
                    sequence: known.map(|_| sequence),
                    transactional: batch.is_transactional(),
                    payloads: out.trace.payloads.then(|| Payload::of(batch)),
                };
                out.record_on(&self.id, event);
                (offset, valid.log_append_time.then_some(valid.max_timestamp))
            }
            Admission::Duplicate(first) => {
                let (offset, producer_id, producer_epoch) =
                    (first.offset, producer.id, producer.epoch);
                out.record_on(
                    &self.id,
                    EventKind::Duplicate {
                        broker,
                        offset,
                        records,
                        producer_id,
                        producer_epoch,
                        sequence,
                    },
                );
                // Kafka gives the first copy's timestamp here, even on a CreateTime topic.
                (offset, Some(first.timestamp))
            }
            Admission::StaleEpoch { current } => {
                return Err(log::stale_epoch(producer, current).into());
            }
            Admission::OutOfOrder { expected } => {
                let (id, epoch, expected) = (producer.id, producer.epoch, expected.0);
                let reason = format!(
                    "producer {id} at epoch {epoch} sent sequence {sequence} where {expected} was expected"
                );
                return Err(ErrorCode::OutOfOrderSequenceNumber.because(reason).into());
            }
            Admission::TransactionOpen => {
                let reason = format!(
                    "producer {} has a transaction open here, and this batch is not part of it",
                    producer.id
                );
                return Err(ErrorCode::InvalidTxnState.because(reason).into());
            }
        };
        Ok(Appended {
            base_offset: offset,
            log_append_time,
            end_offset: offset + i64::from(records),
            leader_epoch: self.leader_epoch,
        })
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
        let (offset, leader_epoch) = (self.log.end_offset(), self.leader_epoch);
        let first_offset = self.log.append_marker(marker, leader_epoch, out.timestamp);
        self.log_grew(broker, offset, out.now);
        let (producer_id, producer_epoch, committed) =
            (marker.producer.id, marker.producer.epoch, marker.committed);
        out.record_on(
            &self.id,
            EventKind::Marker {
                broker,
                leader_epoch,
                offset,
                producer_id,
                producer_epoch,
                committed,
                first_offset,
                forced,
            },
        );
        Ok(Appended {
            base_offset: offset,
            log_append_time: None,
            end_offset: offset + 1,
            leader_epoch,
        })
    }

    fn check_min_isr(&self) -> Result<(), Refusal> {
        if self.under_min_isr() {
            let (isr, min) = (self.isr().collect::<Vec<_>>(), self.min_isr());
            return Err(ErrorCode::NotEnoughReplicas.because(format!(
                "the ISR is {isr:?}, and min.insync.replicas is {min}"
            )));
        }
        Ok(())
    }

    fn log_grew(&mut self, leader: BrokerId, old_end: Offset, now: Time) {
        self.last_append = now;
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
        let kept = self
            .log
            .end_of_epoch(appended.leader_epoch)
            .is_some_and(|(epoch, end)| {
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
