//! A report in two halves: cheap copies while the cluster waits, and all the work once it runs again.

use std::collections::{BTreeMap, HashMap};

use super::{Identity, Report, duplicates, outcomes};
use crate::model::fault::Rule;
use crate::model::kafka::{Name, TopicPartition};
use crate::model::records::batch::Batch;
use crate::model::state::Status;
use crate::observe::finding::{FindingKind, Findings};
use crate::observe::ledger::{History, Kind, Ledger};
use crate::observe::trace::Trace;

pub(crate) struct Snapshot {
    ledger: Ledger,
    /// Handles to each leader's log, in the order of the ledger's histories.
    batches: Vec<Vec<Batch>>,
    unfired: Vec<Rule>,
    timestamp: i64,
    payloads: bool,
}

/// A partition's history with the bytes and the status of each of its writes.
pub(super) struct PartitionView<'a> {
    pub place: u32,
    pub history: &'a History,
    pub batches: &'a [Batch],
    pub statuses: Vec<Status>,
}

impl Snapshot {
    /// `batches` gives the leader's log of a partition.
    pub(crate) fn new(
        mut ledger: Ledger,
        trace: &Trace,
        rules: &[Rule],
        timestamp: i64,
        batches: impl Fn(&TopicPartition) -> Vec<Batch>,
    ) -> Self {
        ledger.counts.dropped_events = trace.dropped();
        let histories = ledger.histories.iter();
        let logs = histories.map(|history| history.as_ref().map(|history| batches(&history.id)));
        let unfired = rules.iter().filter(|rule| rule.hits == 0);
        Self {
            batches: logs.map(Option::unwrap_or_default).collect(),
            unfired: unfired.cloned().collect(),
            timestamp,
            payloads: trace.payloads,
            ledger,
        }
    }

    pub(crate) fn report(&self, identity: &Identity) -> Report {
        let ledger = &self.ledger;
        let mut findings = ledger.broken.clone();
        let mut counts = ledger.counts.clone();
        let mut topics: BTreeMap<&Name, Vec<PartitionView<'_>>> = BTreeMap::new();
        for (place, (history, batches)) in ledger.histories.iter().zip(&self.batches).enumerate() {
            if let Some(history) = history {
                let log = PartitionView {
                    place: place as u32,
                    history,
                    batches,
                    statuses: statuses(history),
                };
                log.check_bytes(&mut findings, counts.events);
                topics.entry(&history.id.topic).or_default().push(log);
            }
        }
        let awaited = outcomes::awaited(ledger);
        for (topic, logs) in &topics {
            let count = duplicates::find(logs, identity, self.payloads, &mut findings);
            let deleted = logs.iter().map(|log| log.history.deleted_records).sum();
            counts
                .operations
                .insert(topic.to_string(), count.operations);
            for (tally, count) in [
                (&mut counts.unidentified, count.unidentified),
                (&mut counts.deleted, deleted),
            ] {
                tally.extend((count > 0).then(|| (topic.to_string(), count)));
            }
            for log in logs {
                outcomes::lost(log, &mut findings);
                outcomes::unacknowledged_writes(log, &awaited, &mut findings);
                outcomes::open_transactions(log, ledger, self.timestamp, &mut findings);
            }
        }
        outcomes::unacknowledged_commits(ledger, &awaited, &mut findings);
        for Rule { id, fault, .. } in &self.unfired {
            findings.add(FindingKind::UnfiredFault, None, 1, |finding| {
                let advice = fault.why_never_fires().unwrap_or_else(|| {
                    "Compare its selectors and skip with what the client sends".into()
                });
                finding(format!(
                    "Rule {id} ({fault}) never fired, so nothing was tested against it. {advice}."
                ))
            });
        }
        Report {
            findings: findings.finish(),
            counts,
        }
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

impl PartitionView<'_> {
    /// The last invariant: the leader's log holds what was appended to it, and nothing else.
    fn check_bytes(&self, findings: &mut Findings, seq: u64) {
        let History { id, writes, .. } = self.history;
        let expected = writes.iter().map(|it| (it.offset, it.end(), it.producer()));
        let found = self.batches.iter().map(|batch| {
            let producer = batch.producer().map(|producer| producer.id);
            (batch.base_offset(), batch.end_offset(), producer)
        });
        if !expected.eq(found) {
            findings.broken(id, seq, "the leader's log is not what its events add up to");
        }
    }
}
