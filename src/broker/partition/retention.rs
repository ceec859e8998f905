//! What leaves a partition on purpose: deleted records and expired producers.

use std::collections::VecDeque;

use super::Partition;
use crate::broker::outbox::Outbox;
use crate::model::kafka::{BrokerId, ErrorCode, Offset, Refusal};
use crate::model::records::batch::Batch;
use crate::model::time::Time;
use crate::observe::trace::EventKind;

/// Kafka deletes only at a periodic check. So that a test cannot lose a race with that, a record stays for a whole
/// interval from its arrival, or for its retention time if that is shorter.
#[derive(Default)]
pub(super) struct Ages {
    /// From each offset on, records had arrived by this time. One stands for all that are older than an interval.
    arrivals: VecDeque<(Offset, Time)>,
    next_size_check: Option<Time>,
}

/// Arrivals this close to the first of them share an entry.
const ARRIVAL_STEP_MS: i64 = 10;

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
            self.log.delete_before(log_start_offset);
            let event = EventKind::DeleteRecords {
                log_start_offset,
                reason: reason.into(),
            };
            out.record_on(&self.id, event);
        }
    }

    /// Follows the append at `offset`.
    pub(super) fn note_arrival(&mut self, offset: Offset, now: Time) {
        let arrivals = &mut self.retention.arrivals;
        // The log may have been truncated.
        while arrivals.back().is_some_and(|(from, _)| *from >= offset) {
            arrivals.pop_back();
        }
        if arrivals.back().is_none_or(|(_, by)| *by < now) {
            arrivals.push_back((offset, now.after(ARRIVAL_STEP_MS)));
        }
        let is_old = |(_, by): &(_, Time)| by.after(self.config.retention_check_ms) <= now;
        while arrivals.get(1).is_some_and(is_old) {
            arrivals.pop_front();
        }
    }

    fn arrival_of(&self, batch: &Batch) -> Time {
        let arrivals = &self.retention.arrivals;
        let later = arrivals.partition_point(|(from, _)| *from <= batch.base_offset());
        let own = arrivals.get(later.saturating_sub(1));
        own.map_or(Time(0), |(_, by)| *by)
    }

    /// The earliest time at which retention may delete a batch, if it may at all.
    fn spared_until(&self, batch: &Batch) -> Option<Time> {
        let config = &self.config;
        let ms = config
            .retention_check_ms
            .min(config.retention_ms.unwrap_or(i64::MAX));
        (config.delete && batch.end_offset() <= self.high_watermark)
            .then(|| self.arrival_of(batch).after(ms))
    }

    /// When a batch is too old.
    fn expiry_of(&self, batch: &Batch, out: &Outbox) -> Option<Time> {
        let retention_ms = self.config.retention_ms?;
        let written = match batch.max_timestamp() {
            ..0 => self.arrival_of(batch),
            timestamp => out.time_of(timestamp),
        };
        Some(written.after(retention_ms).max(self.spared_until(batch)?))
    }

    /// How many bytes `retention.bytes` would let go.
    fn excess(&self) -> Option<usize> {
        let excess = (self.log.size() as u64).checked_sub(self.config.retention_bytes?)?;
        Some(excess as usize).filter(|excess| *excess > 0)
    }

    fn size_deadline(&self) -> Option<Time> {
        self.excess()?;
        let oldest = self.log.batches_from(self.log.start_offset()).next()?;
        self.spared_until(oldest)
            .map(|due| due.max(self.retention.next_size_check.unwrap_or(due)))
    }

    pub(super) fn retention_deadline(&self, out: &Outbox) -> Option<Time> {
        let by_time = self.config.retention_ms.and_then(|_| {
            let oldest = self.log.batches_from(self.log.start_offset()).next()?;
            self.expiry_of(oldest, out)
        });
        by_time.into_iter().chain(self.size_deadline()).min()
    }

    /// The end of the oldest segments that fit into the excess. Each ends where Kafka would have begun another.
    fn end_of_excess(&self, now: Time) -> Option<Offset> {
        let (mut excess, mut end) = (self.excess()?, None);
        let mut batches = self.log.batches_from(self.log.start_offset()).peekable();
        while let Some(first) = batches.next() {
            let (mut last, mut size) = (first, first.size());
            let fits = |next: &Batch, size: usize| {
                let span_ms = next.max_timestamp().saturating_sub(first.max_timestamp());
                size + next.size() <= self.config.segment_bytes
                    && self.config.segment_ms.is_none_or(|most| span_ms <= most)
            };
            while let Some(next) = batches.next_if(|next| size <= excess && fits(next, size)) {
                (last, size) = (next, size + next.size());
            }
            if size > excess || self.spared_until(last).is_none_or(|due| due > now) {
                break;
            }
            (excess, end) = (excess - size, Some(last.end_offset()));
        }
        end
    }

    pub(super) fn apply_retention(&mut self, out: &mut Outbox) {
        let is_due = |due: Option<Time>| due.is_some_and(|due| due <= out.now);
        let batches = self.log.batches_from(self.log.start_offset());
        let expired = batches.take_while(|batch| is_due(self.expiry_of(batch, out)));
        let mut start = expired.last().map(Batch::end_offset);
        if is_due(self.size_deadline()) {
            self.retention.next_size_check = Some(out.now.after(self.config.retention_check_ms));
            start = start.max(self.end_of_excess(out.now));
        }
        self.delete_before(start.unwrap_or(0), "retention", out);
    }

    pub(crate) fn expire_producers(&mut self, last_heard_of: i64, out: &mut Outbox) {
        let producer_ids = self.log.expire_producers(last_heard_of);
        if !producer_ids.is_empty() {
            out.record_on(&self.id, EventKind::ForgetProducers { producer_ids });
        }
    }
}
