//! A topic as the report reads it: the history of each partition, with the bytes and the status of each write.

use std::collections::HashMap;

use crate::model::kafka::{Name, Offset};
use crate::model::records::batch::Batch;
use crate::model::records::record::RawRecord;
use crate::model::schemas::Schemas;
use crate::model::state::Status;
use crate::observe::ledger::{History, Kind, Ledger, Write};
use crate::observe::trace::LogCopy;

/// A topic that was deleted and created again has one of these for each life.
pub(super) struct TopicLife<'a> {
    /// Never empty.
    pub logs: Vec<PartitionView<'a>>,
    pub compacted: bool,
    pub deleted_at: Option<i64>,
    pub schemas: &'a Schemas,
}

pub(super) struct PartitionView<'a> {
    pub place: u32,
    pub history: &'a History,
    pub batches: &'a [Batch],
    pub statuses: Vec<Status>,
}

/// Where a record is in its topic.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub log: u32,
    pub write: u32,
    pub offset: Offset,
}

impl<'a> TopicLife<'a> {
    /// `logs` are those of one topic, each with the place of its history.
    pub(super) fn new(
        ledger: &'a Ledger,
        logs: &'a [(u32, LogCopy)],
        deleted_at: Option<i64>,
    ) -> Self {
        let view = |(place, log): &'a (u32, LogCopy)| {
            let history = ledger.histories[*place as usize].as_deref();
            let history = history.expect("a log is copied only with its history");
            PartitionView {
                place: *place,
                history,
                batches: &log.batches,
                statuses: statuses(history),
            }
        };
        Self {
            logs: logs.iter().map(view).collect(),
            compacted: logs[0].1.compacted,
            deleted_at,
            schemas: &ledger.schemas,
        }
    }

    pub(super) fn name(&self) -> &'a Name {
        &self.logs[0].history.id.topic
    }

    pub(super) fn was_written(&self) -> bool {
        self.logs.iter().any(|log| log.history.was_written())
    }

    pub(super) fn history(&self, place: Place) -> &'a History {
        self.logs[place.log as usize].history
    }

    pub(super) fn write(&self, place: Place) -> &'a Write {
        &self.history(place).writes[place.write as usize]
    }

    pub(super) fn batch(&self, place: Place) -> &'a Batch {
        &self.logs[place.log as usize].batches[place.write as usize]
    }

    /// Partition by partition, in the order of their offsets.
    pub(super) fn for_each_record(
        &self,
        status: Status,
        mut visit: impl FnMut(Place, &RawRecord<'_>),
    ) {
        for (log, view) in (0..).zip(&self.logs) {
            let batches = (0..).zip(view.batches.iter().zip(&view.statuses));
            for (write, (batch, _)) in batches.filter(|(_, (_, own))| **own == status) {
                batch.for_each_record(|offset, _, record| {
                    if offset >= view.history.start {
                        self.schemas
                            .read(&record, |it| visit(Place { log, write, offset }, it));
                    }
                });
            }
        }
    }
}

impl PartitionView<'_> {
    pub(super) fn with_status(&self, wanted: Status) -> impl Iterator<Item = &Write> {
        let writes = self.history.writes.iter().zip(&self.statuses);
        writes.filter_map(move |(write, status)| (*status == wanted).then_some(write))
    }
}

/// Backwards, because a transactional write shares the fate of its producer's next marker.
fn statuses(history: &History) -> Vec<Status> {
    let mut fates = HashMap::new();
    let backwards = history.writes.iter().rev().map(|write| {
        let replicated = write.end() <= history.high_watermark;
        let fate = match write.kind {
            Kind::Plain | Kind::Transactional if !replicated => return Status::Unreplicated,
            Kind::Plain => return Status::Committed,
            Kind::Transactional => return *fates.get(&write.producer_id).unwrap_or(&Status::Open),
            _ if !replicated => Status::Open,
            Kind::Commit => Status::Committed,
            Kind::Abort => Status::Aborted,
        };
        fates.insert(write.producer_id, fate);
        Status::Marker
    });
    let mut statuses: Vec<Status> = backwards.collect();
    statuses.reverse();
    statuses
}
