//! Follows a run's requests, and makes its recording.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::activity::Activity;
use super::recording::{Reads, RecordedLog, Recording, Trouble};
use super::{Form, Printed, known_faults};
use crate::model::kafka::{Api, TopicPartition};
use crate::model::process::Standing;
use crate::model::request::RequestSummary;
use crate::model::state::{Status, TransactionState};
use crate::model::wording::duration;
use crate::observe::finding::{Finding, FindingKind};
use crate::observe::page::Page;
use crate::observe::report::{Report, Stored, TopicLog};

#[derive(Default)]
pub(in crate::sweep) struct Recorder {
    pub form: Form,
    /// For each time that the program was started, the events up to its end.
    pub spells: Vec<Range<u64>>,
    /// The first event after the services were told to stop.
    pub stopped: Option<u64>,
    pub gave_up: bool,
    pub trouble: Option<Trouble>,
    /// The transactions that killed processes left open, and that nobody took over.
    pub orphans: Vec<TransactionState>,
    activity: Activity,
    reads: Reads,
    /// The connection that first wrote to each partition, and the partitions that others wrote to as well.
    writers: BTreeMap<TopicPartition, u64>,
    shared: BTreeSet<TopicPartition>,
}

impl Recorder {
    pub(in crate::sweep) fn note(&mut self, request: &RequestSummary, now: Duration) {
        let (reads, partitions) = (&mut self.reads, request.named_partitions());
        if request.is_delivery() {
            return reads.given.extend(partitions);
        }
        self.activity.note(request, now);
        match request.api {
            Api::Fetch | Api::ShareFetch => {
                let topics = request.partitions.iter().map(|(topic, _)| topic.clone());
                if request.api == Api::ShareFetch {
                    reads.fetches_offsets = true;
                    reads.shared.extend(topics);
                } else {
                    reads.fetched.extend(topics);
                }
                reads
                    .positions
                    .extend(partitions.zip(request.offsets.iter().copied()))
            }
            Api::OffsetFetch => reads.fetches_offsets = true,
            Api::OffsetCommit | Api::TxnOffsetCommit => reads.is_in_a_group = true,
            api if api.joins_a_group() => reads.is_in_a_group = true,
            Api::Produce => {
                let connection = request.session.connection;
                let writers = &mut self.writers;
                let is_shared =
                    |id: &_| *writers.entry(Clone::clone(id)).or_insert(connection) != connection;
                self.shared.extend(partitions.filter(is_shared));
            }
            _ => {}
        }
    }

    /// This comes before a check can add groups of its own.
    pub(in crate::sweep) fn note_offsets(&mut self, standing: &Standing) {
        self.reads.ends.clone_from(&standing.ends);
        for (name, group) in &standing.groups {
            let offsets = group.offsets.iter();
            let offsets = offsets.map(|(id, offset)| ((name.clone(), id.clone()), *offset));
            self.reads.committed.extend(offsets);
            if group.is_start_assumed {
                self.reads.assumed.insert(name.clone());
            }
        }
    }

    /// The command's time is up. A check that runs out of time as well adds nothing.
    pub(in crate::sweep) fn note_time_out(&mut self, page: &Page, now: Duration) {
        let waiting = self.activity.waiting(page, self.form, now);
        self.trouble.get_or_insert(Trouble {
            title: None,
            timed_out: true,
            known_fault: known_faults::behind_hang(&self.activity.software, &waiting),
            words: waiting.words,
        });
    }

    /// How a command that has not ended stands.
    pub(in crate::sweep) fn standing(&self, page: &Page, now: Duration) -> String {
        let waiting = self.activity.waiting(page, self.form, now).words;
        match self.activity.tally() {
            none if none.is_empty() => waiting,
            tally => format!("Its requests so far: {tally}. {waiting}"),
        }
    }

    fn is_own(&self, seq: u64) -> bool {
        self.spells.iter().any(|spell| spell.contains(&seq))
    }

    /// `topics` may be left out where no record is looked at.
    pub(in crate::sweep) fn record(
        &self,
        page: &Page,
        mut report: Report,
        topics: Vec<TopicLog>,
        printed: &[Printed],
    ) -> Recording {
        for finding in &mut report.findings {
            let advice = self.orphan_advice(page, finding);
            finding.explanation.extend(advice);
        }
        let mut events = page.trace.excerpt([]).events;
        events.retain(|event| self.is_own(event.seq));
        let topics = topics.into_iter().map(|topic| self.log(topic));
        Recording {
            form: self.form,
            logs: topics
                .chain(printed.iter().map(RecordedLog::printed))
                .collect(),
            findings: report.findings,
            counts: report.counts,
            events,
            gave_up: self.gave_up,
            trouble: self.trouble.clone(),
            reads: self.reads.clone(),
            software: self.activity.software.clone(),
            ..Recording::default()
        }
    }

    fn log(&self, topic: TopicLog) -> RecordedLog {
        let shared = self.shared.iter().filter(|id| id.topic == topic.name);
        let mut log = RecordedLog {
            shared: shared.map(|id| id.partition).collect(),
            name: topic.name,
            is_compacted: topic.is_compacted,
            deleted: topic.deleted,
            ..RecordedLog::default()
        };
        let begun = self.spells.first().map_or(u64::MAX, |spell| spell.start);
        let is_input = |record: &Stored| record.is_input() || record.seq() < begun;
        let is_committed = |record: &Stored| record.status == Status::Committed;
        // Most topics hold only one kind, which then is not copied.
        let mut records = topic.records;
        records.retain(|it| {
            if is_input(it) {
                is_committed(it)
            } else {
                self.is_own(it.seq())
            }
        });
        log.undone
            .extend(records.extract_if(.., |it| !is_committed(it)));
        if records.iter().all(is_input) {
            log.inputs = records;
        } else {
            log.inputs.extend(records.extract_if(.., |it| is_input(it)));
            log.records = records;
        }
        let is_late = |record: &&Stored| self.stopped.is_some_and(|seq| record.seq() >= seq);
        log.at_stop = log.records.iter().rev().take_while(is_late).count();
        log
    }

    fn orphan_advice(&self, page: &Page, finding: &Finding) -> Option<String> {
        let mut partitions = page.partitions.iter();
        let here = partitions.find(|it| {
            finding.topic.as_ref() == Some(&it.topic) && finding.partition == Some(it.partition)
        });
        let here = here.filter(|_| finding.kind == FindingKind::OpenTransaction)?;
        let mut open = here.open_transactions.iter();
        let own = open.find(|it| finding.offsets.first() == Some(&it.first_offset))?;
        let mut orphans = self.orphans.iter();
        let orphan = orphans.find(|it| it.producer_id == own.producer_id)?;
        Some(format!(
            " Its process was killed, and the restart did not take over its transactional id, as with random ids. \
             So it would time out, and be aborted, {} after it began, and those consumers would stall until then. \
             If you accept that, give --expire-orphans.",
            duration(orphan.timeout_ms.into())
        ))
    }
}
