//! What leaves a partition on purpose: deleted records and expired producers.

use super::Partition;
use crate::broker::outbox::Outbox;
use crate::model::kafka::{BrokerId, ErrorCode, Offset, Refusal};
use crate::model::records::batch::Batch;
use crate::model::time::Time;
use crate::observe::trace::EventKind;

impl Partition {
    /// Gives the new log start offset. An `offset` of -1 means the high watermark.
    pub(crate) fn delete_records(
        &mut self,
        broker: BrokerId,
        offset: Offset,
        out: &mut Outbox,
    ) -> Result<Offset, Refusal> {
        self.check_leader(broker)?;
        if !self.config.delete {
            let reason = "the topic's cleanup.policy does not include delete";
            return Err(ErrorCode::PolicyViolation.because(reason));
        }
        let offset = match offset {
            -1 => self.high_watermark,
            given => given,
        };
        if !(0..=self.high_watermark).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange.into());
        }
        self.delete_before(offset, "DeleteRecords", out);
        Ok(self.log.start_offset())
    }

    fn delete_before(&mut self, log_start_offset: Offset, reason: &str, out: &mut Outbox) {
        if log_start_offset > self.log.start_offset() {
            self.drop_logs_aside();
            self.log.delete_before(log_start_offset);
            let event = EventKind::DeleteRecords {
                log_start_offset,
                reason: reason.into(),
            };
            out.record_on(&self.id, event);
        }
    }

    /// When a batch is due for deletion, given the size of the log from that batch on.
    fn retained_until(&self, batch: &Batch, size: usize, out: &Outbox) -> Option<Time> {
        if !self.config.delete || batch.end_offset() > self.high_watermark {
            return None;
        }
        let rest = (size - batch.size()) as u64;
        if self.config.retention_bytes.is_some_and(|max| rest >= max) {
            return Some(out.now);
        }
        let written = if batch.max_timestamp() < 0 {
            self.last_append
        } else {
            out.time_of(batch.max_timestamp())
        };
        Some(written.after(self.config.retention_ms?))
    }

    pub(super) fn retention_deadline(&self, out: &Outbox) -> Option<Time> {
        if self.config.retention_ms.is_none() && self.config.retention_bytes.is_none() {
            return None;
        }
        let oldest = self.log.batches_from(self.log.start_offset()).next()?;
        self.retained_until(oldest, self.log.size(), out)
    }

    pub(super) fn apply_retention(&mut self, out: &mut Outbox) {
        let mut start = self.log.start_offset();
        let mut size = self.log.size();
        for batch in self.log.batches_from(start) {
            let deadline = self.retained_until(batch, size, out);
            if deadline.is_none_or(|due| due > out.now) {
                break;
            }
            start = batch.end_offset();
            size -= batch.size();
        }
        self.delete_before(start, "retention", out);
    }

    pub(crate) fn expire_producers(&mut self, last_heard_of: i64, out: &mut Outbox) {
        let producer_ids = self.log.expire_producers(last_heard_of);
        if !producer_ids.is_empty() {
            out.record_on(&self.id, EventKind::ForgetProducers { producer_ids });
        }
    }
}
