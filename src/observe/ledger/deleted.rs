//! Deleted topics. Their logs are kept for a while, so that a test's teardown hides nothing from the report.

use std::collections::VecDeque;

use crate::model::limits::DELETED_TOPIC_BYTES;
use crate::observe::trace::LogCopy;

/// Roughly what the ledger keeps for each, besides the records.
const PARTITION_BYTES: usize = 1024;
const BATCH_BYTES: usize = 128;

#[derive(Clone, Default)]
pub(in crate::observe) struct DeletedTopic {
    /// Each with the place of its history.
    pub logs: Vec<(u32, LogCopy)>,
    pub timestamp: i64,
    bytes: usize,
}

#[derive(Clone, Default)]
pub(in crate::observe) struct DeletedTopics {
    /// Oldest first.
    pub topics: VecDeque<DeletedTopic>,
    bytes: usize,
}

impl DeletedTopics {
    /// A topic's partitions come in order.
    pub(super) fn add(&mut self, partition: i32, place: u32, log: LogCopy, timestamp: i64) {
        if partition == 0 {
            self.topics.push_back(DeletedTopic::default());
        }
        let batches = log.batches.iter().map(|batch| batch.size() + BATCH_BYTES);
        let bytes = PARTITION_BYTES + batches.sum::<usize>();
        if let Some(topic) = self.topics.back_mut() {
            topic.logs.push((place, log));
            topic.timestamp = timestamp;
            topic.bytes += bytes;
            self.bytes += bytes;
        }
    }

    /// Takes out the oldest, if all together are too large.
    pub(in crate::observe) fn pop_excess(&mut self) -> Option<DeletedTopic> {
        if self.bytes <= DELETED_TOPIC_BYTES {
            return None;
        }
        let oldest = self.topics.pop_front()?;
        self.bytes -= oldest.bytes;
        Some(oldest)
    }
}
