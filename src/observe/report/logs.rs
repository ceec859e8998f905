//! The records of each topic, one by one, for those who judge a run by them.

use std::borrow::Cow;

use bytes::Bytes;

use super::duplicates;
use super::snapshot::Snapshot;
use super::view::TopicLife;
use crate::model::kafka::{Name, Offset, TopicPartition};
use crate::model::records::record::{RawRecord, Records};
use crate::model::state::Status;
use crate::observe::finding::RecordLink;
use crate::observe::ledger::{Kind, Write};

/// A topic that was deleted and created again has one of these for each life.
pub(crate) struct TopicLog {
    pub name: Name,
    pub is_compacted: bool,
    /// How many of its records are gone, by retention or on request.
    pub deleted: u64,
    /// In the order in which they were written. Some may be aborted, or not yet committed.
    pub records: Vec<Stored>,
}

/// A record in a log.
#[derive(Clone)]
pub(crate) struct Stored {
    /// Its key, value and headers, as a batch encodes them. What has a schema is JSON here.
    pub content: Bytes,
    pub partition: TopicPartition,
    pub offset: Offset,
    pub status: Status,
    /// The timestamp that its producer gave it.
    created: i64,
    write: Write,
}

impl Stored {
    /// A committed one that came from no producer.
    pub(crate) fn new(content: Bytes, partition: TopicPartition, offset: Offset, seq: u64) -> Self {
        Self {
            content,
            partition,
            offset,
            status: Status::Committed,
            created: offset,
            write: Write {
                seq,
                producer_id: -1,
                ..Write::default()
            },
        }
    }

    pub(crate) fn raw(&self) -> RawRecord<'_> {
        RawRecord::of(&self.content)
    }

    /// The event of its append.
    pub(crate) fn seq(&self) -> u64 {
        self.write.seq
    }

    pub(crate) fn link(&self) -> RecordLink {
        RecordLink::new(&self.partition, self.offset, self.seq())
    }

    /// Whether it is from `--input`.
    pub(crate) fn is_input(&self) -> bool {
        self.write.is_input
    }

    /// `None` without idempotence.
    pub(crate) fn producer_id(&self) -> Option<i64> {
        self.write.producer()
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.write.kind == Kind::Transactional
    }

    /// Whether it is the very record that its producer had sent as `first`, and had heard no success for.
    pub(crate) fn is_retry_of(&self, first: &Self) -> bool {
        first.write.is_in_doubt()
            && (self.created, &self.content) == (first.created, &first.content)
    }

    /// Who sent this copy of `first`, and what their writes show of why.
    pub(crate) fn why_copied(&self, first: &Self) -> String {
        let same_partition = self.partition == first.partition;
        let same_time = self.created == first.created;
        duplicates::cause(&first.write, &self.write, same_partition, same_time)
    }
}

impl Snapshot {
    /// In the order in which they were created.
    pub(crate) fn logs(&self) -> Vec<TopicLog> {
        let settled = self.settled_topics().map(|(name, records)| TopicLog {
            name: name.into(),
            is_compacted: false,
            deleted: records,
            records: Vec::new(),
        });
        let mut topics = Vec::from_iter(self.topics());
        topics.sort_by_key(|topic| topic.logs[0].place);
        settled.chain(topics.iter().map(log_of)).collect()
    }
}

fn log_of(topic: &TopicLife<'_>) -> TopicLog {
    let batches = topic.logs.iter().flat_map(|log| log.batches);
    let mut records = Vec::with_capacity(batches.map(|it| it.count() as usize).sum());
    for log in &topic.logs {
        let writes = log.history.writes.iter().zip(&log.statuses);
        for (batch, (write, &status)) in log.batches.iter().zip(writes) {
            let payload = match batch.payload() {
                Ok(Cow::Borrowed(plain)) if !write.is_marker() => batch.run.slice_ref(plain),
                Ok(Cow::Owned(decompressed)) => decompressed.into(),
                _ => continue,
            };
            let numbered = (write.offset..).zip(Records::new(&payload).flatten());
            let kept = numbered.filter(|(offset, _)| *offset >= log.history.start);
            records.extend(kept.map(|(offset, record)| {
                Stored {
                    content: (topic.schemas.content(&record))
                        .map_or_else(|| payload.slice_ref(record.content), Bytes::from),
                    partition: log.history.id.clone(),
                    offset,
                    status,
                    created: batch.create_time_of(&record),
                    write: *write,
                }
            }));
        }
    }
    records.sort_by_key(Stored::seq);
    TopicLog {
        name: topic.name().clone(),
        is_compacted: topic.compacted,
        deleted: topic.logs.iter().map(|it| it.history.deleted_records).sum(),
        records,
    }
}
