//! Writes to the logs on behalf of clients.

use super::Engine;
use crate::broker::log::Rejection;
use crate::broker::partition::Appended;
use crate::model::kafka::{BrokerId, ErrorCode, Offset, Refusal, TopicPartition};
use crate::model::records::batch::Batch;
use crate::observe::trace::{EventKind, Evidence};

impl Engine {
    pub(crate) fn append(
        &mut self,
        broker: BrokerId,
        id: &TopicPartition,
        batch: Batch,
        acks: i16,
    ) -> Result<Appended, Rejection> {
        if !(-1..=1).contains(&acks) {
            return Err(ErrorCode::InvalidRequiredAcks.into());
        }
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
            let warning = format!("refusing Produce: {refusal}");
            self.out.warnings.once([warning]);
            self.overflow = Some(refusal.to_string());
        }
        result
    }

    /// Tells the trace why a batch was not appended, whichever check refused it.
    pub(crate) fn record_rejection(
        &mut self,
        id: &TopicPartition,
        refusal: &Refusal,
        batch: Option<Batch>,
    ) {
        self.out.record_on(id, rejection(refusal));
        if let Some(batch) = batch {
            self.out.trace.attach(Evidence::Batch(batch));
        }
    }

    pub(crate) fn record_uncommitted_read(
        &mut self,
        id: &TopicPartition,
        offset: Offset,
        end_offset: Offset,
    ) {
        let event = EventKind::UncommittedRead { offset, end_offset };
        self.out.record_on(id, event);
    }

    /// Gives the new log start offset.
    pub(crate) fn delete_records(
        &mut self,
        broker: BrokerId,
        id: &TopicPartition,
        offset: Offset,
    ) -> Result<Offset, Refusal> {
        self.change_partition(id, |partition, out| {
            partition.delete_records(broker, offset, out)
        })?
    }
}

pub(super) fn rejection(refusal: &Refusal) -> EventKind {
    EventKind::Reject {
        error: refusal.error,
        reason: refusal.to_string(),
    }
}
