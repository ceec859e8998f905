//! A report in two halves: cheap copies while the cluster waits, and all the work once it runs again.

use std::collections::{BTreeMap, BTreeSet};

use super::view::{PartitionView, TopicLife};
use super::{Identity, Report, duplicates, outcomes, unstored};
use crate::model::fault::Rule;
use crate::model::kafka::{Name, TopicPartition};
use crate::observe::counts::Counts;
use crate::observe::finding::{FindingKind, Findings};
use crate::observe::ledger::{Awaited, History, Ledger};
use crate::observe::trace::{LogCopy, Trace};

pub(crate) struct Snapshot {
    ledger: Ledger,
    /// Each with the place of its history.
    logs: BTreeMap<Name, Vec<(u32, LogCopy)>>,
    pub rules: Vec<Rule>,
    timestamp: i64,
    pub payloads: bool,
}

impl Snapshot {
    /// `copy` gives the leader's log of a partition.
    pub(crate) fn new(
        mut ledger: Ledger,
        trace: &Trace,
        rules: &[Rule],
        timestamp: i64,
        copy: impl Fn(&TopicPartition) -> LogCopy,
    ) -> Self {
        ledger.counts.dropped_events = trace.dropped();
        let mut logs = BTreeMap::<Name, Vec<_>>::new();
        for (id, place) in &ledger.places {
            let topic = logs.entry(id.topic.clone()).or_default();
            topic.push((*place, copy(id)));
        }
        Self {
            ledger,
            logs,
            rules: rules.to_vec(),
            timestamp,
            payloads: trace.payloads,
        }
    }

    /// The deleted ones first.
    pub(super) fn topics(&self) -> impl Iterator<Item = TopicLife<'_>> {
        let ledger = &self.ledger;
        let deleted = ledger.deleted.topics.iter();
        let deleted = deleted.map(|topic| (&topic.logs, Some(topic.timestamp)));
        let all = deleted.chain(self.logs.values().map(|logs| (logs, None)));
        all.filter_map(move |(logs, deleted_at)| {
            ledger.histories[logs[0].0 as usize].as_ref()?;
            Some(TopicLife::new(ledger, logs, deleted_at))
        })
    }

    /// Those that were deleted so long ago that only their counts are left.
    pub(super) fn settled_topics(&self) -> impl Iterator<Item = (&str, u64)> {
        let counts = self.ledger.counts.operations.iter();
        counts.map(|(name, count)| (name.as_str(), *count))
    }

    /// The writes that no log holds, and that the ledger still keeps one by one.
    #[cfg(feature = "__internals")]
    pub(crate) fn kept_losses(&self) -> usize {
        let histories = self.ledger.histories.iter().flatten();
        histories
            .map(|it| it.cut.len() + it.unstored.writes.len())
            .sum()
    }

    pub(crate) fn report(&self, identity: &Identity) -> Report {
        self.report_by(|_| identity)
    }

    /// With an identity for each topic.
    pub(crate) fn report_by<'a>(&self, identity: impl Fn(&str) -> &'a Identity) -> Report {
        let mut draft = Draft::new(&self.ledger, &Identity::Record, self.payloads);
        for topic in self.topics() {
            draft.identity = identity(topic.name());
            draft.add(&topic, topic.deleted_at.unwrap_or(self.timestamp));
        }
        let mut findings = draft.findings;
        outcomes::unacknowledged_commits(&self.ledger, &draft.awaited, &mut findings);
        for Rule { id, fault, .. } in self.rules.iter().filter(|rule| rule.hits == 0) {
            let general = "Compare its selectors and skip with what the client sends";
            let reason = fault
                .why_never_fires()
                .map(|why| format!("It cannot fire: {why}"));
            let advice = reason.unwrap_or(general.into());
            let words = format!(
                "Rule {id} ({fault}) never fired, so nothing was tested against it. {advice}."
            );
            findings.add(FindingKind::UnfiredFault, None, 1, |finding| finding(words));
        }
        for Rule { id, fault, .. } in self.rules.iter().filter(|rule| rule.has_fired_in_vain()) {
            let words = format!(
                "Rule {id} ({fault}) fired, but its actions were refused or not yet due, \
                 so nothing was tested against it."
            );
            findings.add(FindingKind::UnfiredFault, None, 1, |finding| finding(words));
        }
        Report {
            findings: findings.finish(),
            counts: draft.counts,
        }
    }
}

/// Judges for good, and forgets, the lost writes that nothing can bring back.
pub(crate) fn settle_lost_writes(ledger: &mut Ledger) {
    while let Some(sealed) = ledger.take_sealed() {
        let Some(history) = &ledger.histories[sealed.place as usize] else {
            continue;
        };
        outcomes::lost_among(history, &sealed.cut, [], &mut ledger.settled);
        for write in &sealed.unstored {
            unstored::lost_in_full(history, write, &mut ledger.settled);
        }
    }
}

/// Judges for good, and forgets, the oldest deleted topics for which the ledger has no room.
pub(crate) fn settle_deleted_topics(ledger: &mut Ledger, identity: &Identity, payloads: bool) {
    while let Some(topic) = ledger.deleted.pop_excess() {
        let findings = std::mem::take(&mut ledger.settled);
        let counts = std::mem::take(&mut ledger.counts);
        let mut draft = Draft {
            findings,
            counts,
            ..Draft::new(ledger, identity, payloads)
        };
        let life = TopicLife::new(ledger, &topic.logs, Some(topic.timestamp));
        // A topic that was never written to leaves nothing behind.
        if life.was_written() {
            draft.add(&life, topic.timestamp);
        }
        let Draft {
            findings, counts, ..
        } = draft;
        ledger.settled = findings;
        ledger.counts = counts;
        ledger.forget(&topic);
    }
}

/// A report that grows by one topic at a time.
struct Draft<'a> {
    ledger: &'a Ledger,
    identity: &'a Identity,
    payloads: bool,
    awaited: BTreeSet<Awaited>,
    findings: Findings,
    counts: Counts,
}

impl<'a> Draft<'a> {
    fn new(ledger: &'a Ledger, identity: &'a Identity, payloads: bool) -> Self {
        Self {
            ledger,
            identity,
            payloads,
            awaited: outcomes::awaited(ledger),
            findings: ledger.settled.clone(),
            counts: ledger.counts.clone(),
        }
    }

    /// `timestamp` is when the topic was as it is given.
    fn add(&mut self, topic: &TopicLife<'_>, timestamp: i64) {
        let Self {
            findings, counts, ..
        } = self;
        let name = topic.name().to_string();
        let count = duplicates::find(topic, self.identity, self.payloads, findings);
        let deleted = topic
            .logs
            .iter()
            .map(|log| log.history.deleted_records)
            .sum();
        // The counts are those of the last life in which it was written to.
        if topic.was_written() || !counts.operations.contains_key(&name) {
            counts.operations.insert(name.clone(), count.operations);
            for (tally, count) in [
                (&mut counts.unidentified, count.unidentified),
                (&mut counts.deleted, deleted),
            ] {
                tally.remove(&name);
                tally.extend((count > 0).then(|| (name.clone(), count)));
            }
        }
        unstored::find(topic, self.identity, self.payloads, findings);
        for log in &topic.logs {
            check_bytes(log, findings, counts.events);
            outcomes::lost(log, findings);
            outcomes::unacknowledged_writes(log, &self.awaited, findings);
            outcomes::open_transactions(
                log,
                self.ledger,
                timestamp,
                topic.deleted_at.is_some(),
                findings,
            );
            outcomes::dirty_reads(log, findings);
        }
    }
}

/// The last invariant: the leader's log holds what was appended to it, and nothing else.
fn check_bytes(log: &PartitionView<'_>, findings: &mut Findings, seq: u64) {
    let History { id, writes, .. } = log.history;
    let expected = writes.iter().map(|it| (it.offset, it.end(), it.producer()));
    let found = log.batches.iter().map(|batch| {
        let producer = batch.producer().map(|producer| producer.id);
        (batch.base_offset(), batch.end_offset(), producer)
    });
    if !expected.eq(found) {
        findings.broken(id, seq, "the leader's log is not what its events add up to");
    }
}
