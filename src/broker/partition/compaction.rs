//! When the cleaner runs on a partition, and how far.

use super::Partition;
use crate::broker::log::Round;
use crate::broker::outbox::Outbox;
use crate::model::kafka::Offset;
use crate::model::records::batch::Batch;
use crate::model::time::Time;
use crate::observe::trace::EventKind;

/// Between two looks at a dirty log. Kafka's `log.cleaner.backoff.ms` of 15 s would make tests slow.
const BACKOFF_MS: i64 = 200;
/// A round holds up every client, so the cleaner rests for longer on a larger log.
const BYTES_PER_MS: usize = 10_000;

/// What the cleaner needs in order to run by itself.
#[derive(Default)]
pub(super) struct Schedule {
    /// Where Kafka's active segment would begin, which it never cleans.
    active_segment: Offset,
    next_look: Option<Time>,
}

impl Partition {
    /// Runs one round now, as if the active segment had just been closed. The log may grow by `room` bytes.
    pub(crate) fn compact(&mut self, room: usize, out: &mut Outbox) {
        self.cleaning.active_segment = self.log.end_offset();
        self.clean("compact", room, out);
    }

    /// Follows the append at `offset`. As in Kafka, only a write closes a segment, and its timestamp decides.
    pub(super) fn roll_segment(&mut self, offset: Offset) {
        // The log may have been truncated.
        let active = self.cleaning.active_segment.min(offset);
        let timestamp_at = |offset| {
            self.log
                .written_from(offset)
                .next()
                .map_or(0, Batch::max_timestamp)
        };
        let is_over = |ms| timestamp_at(offset).saturating_sub(timestamp_at(active)) > ms;
        let rolls = self.config.roll_ms().is_some_and(is_over);
        self.cleaning.active_segment = if rolls { offset } else { active };
    }

    pub(super) fn cleaning_deadline(&self, out: &Outbox) -> Option<Time> {
        self.config.roll_ms()?;
        let is_dirty = self.log.first_dirty_offset() < self.end_of_stable_segments();
        is_dirty.then(|| self.cleaning.next_look.unwrap_or(out.now))
    }

    pub(crate) fn clean_if_due(&mut self, room: usize, out: &mut Outbox) {
        if self.cleaning_deadline(out).is_none_or(|due| due > out.now) {
            return;
        }
        let rest_ms = BACKOFF_MS + (self.log.size() / BYTES_PER_MS) as i64;
        self.cleaning.next_look = Some(out.now.after(rest_ms));
        if let Some(reason) = self.reason_to_clean(out.timestamp) {
            self.clean(reason, room, out);
        }
    }

    fn end_of_stable_segments(&self) -> Offset {
        self.cleaning.active_segment.min(self.last_stable_offset())
    }

    /// The dirty batches that a round may take.
    fn cleanable(&self, now: i64) -> impl Iterator<Item = &Batch> {
        let end = self.end_of_stable_segments();
        let lag_ms = self.config.min_compaction_lag_ms;
        let is_old =
            move |batch: &Batch| lag_ms == 0 || batch.max_timestamp() <= now.saturating_sub(lag_ms);
        let dirty = self.log.written_from(self.log.first_dirty_offset());
        dirty.take_while(move |batch| batch.end_offset() <= end && is_old(batch))
    }

    /// The config that calls for a round.
    fn reason_to_clean(&self, now: i64) -> Option<&'static str> {
        let age_ms = now.saturating_sub(self.cleanable(now).next()?.max_timestamp());
        if self
            .config
            .max_compaction_lag_ms
            .is_some_and(|max| age_ms > max)
        {
            return Some("max.compaction.lag.ms");
        }
        let dirty: usize = self.cleanable(now).map(Batch::size).sum();
        let ratio = dirty as f64 / (dirty + self.log.cleaned_size()) as f64;
        (ratio > self.config.min_cleanable_dirty_ratio).then_some("min.cleanable.dirty.ratio")
    }

    fn clean(&mut self, reason: &str, room: usize, out: &mut Outbox) {
        let last = self.cleanable(out.timestamp).last();
        let round = Round {
            first_uncleanable_offset: last.map_or(0, Batch::end_offset),
            high_watermark: self.high_watermark,
            timestamp: out.timestamp,
            delete_retention_ms: self.config.delete_retention_ms,
            room,
        };
        let Ok(removed) = self.log.clean(round) else {
            let id = &self.id;
            return out.warn(format_args!(
                "cannot compact {id}: klamm's logs would exceed --max-memory"
            ));
        };
        let event = EventKind::Compact {
            end_offset: self.log.first_dirty_offset(),
            removed: removed.count,
            removed_ranges: removed.ranges.into(),
            reason: reason.into(),
        };
        out.record_on(&self.id, event);
    }
}
