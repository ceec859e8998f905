//! Reads every event once, before the trace can drop it: keeps what each client was told, and checks the invariants.

mod check;
mod deleted;
mod history;
mod partitions;
mod sealed;
#[cfg(test)]
mod tests;
mod transactions;
mod unstored;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) use self::deleted::DeletedTopic;
use self::deleted::DeletedTopics;
pub(super) use self::history::{Cut, History};
use self::transactions::TransactionBook;
use self::unstored::Budget;
pub(super) use self::unstored::Unstored;
pub(super) use self::write::{Kind, Told, Write, WriteId};
use super::finding::{FindingKind, Findings};
use crate::model::kafka::{Api, ErrorCode, Name, Offset, TopicPartition};
use crate::model::schemas::Schemas;
use crate::observe::counts::Counts;
use crate::observe::trace::{Answer, Event, EventKind, Evidence, Trace};

/// What a request in progress will give an answer about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Awaited {
    Write(WriteId),
    /// `None` if the first copy has been deleted.
    Retry(Option<WriteId>),
    Commit(u64),
    /// A history, and the offsets that were read from it without regard to transactions.
    Read(u32, Offset, Offset),
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// For those who read the records.
    pub schemas: Schemas,
    pub(super) counts: Counts,
    /// A forgotten partition leaves a gap, so that no [`WriteId`] comes to mean another write.
    pub(super) histories: Vec<Option<Box<History>>>,
    pub(super) transactions: TransactionBook,
    /// By request, and within one in the order of its reply.
    pub(super) awaited: Vec<(u64, Awaited)>,
    /// What no later event can change: broken invariants, and the findings of forgotten topics and writes.
    pub(super) settled: Findings,
    pub(super) deleted: DeletedTopics,
    unstored_budget: Budget,
    /// The places of the histories that may have many sealed writes.
    to_review: Vec<u32>,
    /// Of the partitions that exist.
    pub(super) places: BTreeMap<TopicPartition, u32>,
    /// Events come in runs about one partition.
    last_place: u32,
}

impl Ledger {
    /// The last event that it has read.
    pub(crate) fn last_seq(&self) -> u64 {
        self.counts.events
    }

    pub(crate) fn catch_up(&mut self, trace: &mut Trace) {
        let mut attached = std::mem::take(&mut trace.evidence);
        for event in trace.loose_since(self.last_seq()) {
            let is_own = attached.front().is_some_and(|(seq, _)| *seq == event.seq);
            let evidence = is_own.then(|| attached.pop_front()).flatten();
            self.read(event, evidence.map(|(_, evidence)| evidence));
        }
    }

    /// Drops the histories of a topic that the report has judged for good.
    pub(super) fn forget(&mut self, topic: &DeletedTopic) {
        for (place, _) in &topic.logs {
            if let Some(history) = self.histories[*place as usize].take() {
                history.unstored.discard(&mut self.unstored_budget);
            }
        }
    }

    fn read(&mut self, event: &Event, evidence: Option<Evidence>) {
        self.counts.events = event.seq;
        let counts = &mut self.counts;
        match &event.kind {
            EventKind::Reject { error, .. } => {
                *counts.refusals.entry(*error).or_default() += 1;
                self.read_on_partition(event, evidence);
            }
            EventKind::Fault { .. } | EventKind::CallFault { .. } => counts.faults_fired += 1,
            EventKind::Transaction {
                transactional_id,
                producer_id,
                producer_epoch,
                state,
                ..
            } => {
                let producer = (*producer_id, *producer_epoch);
                self.transactions
                    .enter(event, transactional_id, producer, state);
                counts.aborts += u64::from(&**state == "PrepareAbort");
                if &**state == "PrepareCommit" {
                    counts.commits += 1;
                    self.wait(event, Awaited::Commit(event.seq));
                }
            }
            EventKind::RepeatedEnd {
                transactional_id,
                committed: true,
            } => {
                if let Some(commit) = self.transactions.last_commit(transactional_id) {
                    self.wait(event, Awaited::Commit(commit));
                }
            }
            EventKind::Response {
                api: Api::Produce | Api::EndTxn | Api::Fetch | Api::ShareFetch,
                sent,
                error,
                partitions,
                ..
            } => self.answer(event, *sent, *error, partitions),
            _ => self.read_on_partition(event, evidence),
        }
    }

    fn read_on_partition(&mut self, event: &Event, evidence: Option<Evidence>) {
        if let (Some(topic), Some(partition)) = (&event.topic, event.partition)
            && let Some(place) = self.place(topic, partition, &event.kind)
        {
            let check = match evidence {
                Some(evidence) => self.read_evidence(place, event, evidence),
                None => self.read_on(place, event),
            };
            if let Err(broken) = check {
                self.alarm(place, event, &broken);
            }
        }
    }

    fn history(&mut self, place: u32) -> Option<&mut History> {
        self.histories.get_mut(place as usize)?.as_deref_mut()
    }

    fn write(&mut self, id: WriteId) -> Option<&mut Write> {
        self.history(id.history)?.write_mut(id.branch, id.offset)
    }

    /// A partition's history begins with its first `leader` event.
    fn place(&mut self, topic: &Name, partition: i32, kind: &EventKind) -> Option<u32> {
        let last = self.history(self.last_place).map(|history| &history.id);
        if !last.is_some_and(|id| id.partition == partition && Arc::ptr_eq(&id.topic, topic)) {
            let id = TopicPartition::new(topic.clone(), partition);
            self.last_place = match (self.places.get(&id), kind) {
                (Some(place), _) => *place,
                (None, EventKind::Leader { replicas, .. }) => {
                    let place = self.histories.len() as u32;
                    self.places.insert(id.clone(), place);
                    self.histories
                        .push(Some(Box::new(History::new(id, replicas))));
                    place
                }
                (None, _) => return None,
            };
        }
        Some(self.last_place)
    }

    fn wait(&mut self, event: &Event, awaited: Awaited) {
        if let Some(request) = event.request {
            let at = self.awaited.partition_point(|(other, _)| *other <= request);
            self.awaited.insert(at, (request, awaited));
        }
    }

    /// Goes by the request and not by the offsets in its reply, which may since have been given to other records.
    fn answer(&mut self, event: &Event, sent: bool, error: Option<ErrorCode>, answers: &[Answer]) {
        let Some(request) = event.request else {
            return;
        };
        let from = self.awaited.partition_point(|(other, _)| *other < request);
        let to = self.awaited.partition_point(|(other, _)| *other <= request);
        let failed = answers.iter().filter(|answer| answer.error.is_some());
        let failed = BTreeSet::from_iter(failed.map(|answer| (&answer.topic, answer.partition)));
        let mut answers = answers.iter().filter(|answer| answer.offset.is_some());
        for index in from..to {
            let (id, first) = match self.awaited[index].1 {
                Awaited::Write(id) => (Some(id), true),
                Awaited::Retry(id) => (id, false),
                Awaited::Read(place, from, to) => {
                    if let Some(history) = self.history(place).filter(|_| sent)
                        && !failed.contains(&(&history.id.topic, history.id.partition))
                    {
                        history.read_uncommitted(from, to, event.client_id.as_ref());
                    }
                    continue;
                }
                Awaited::Commit(seq) => {
                    for id in self.transactions.answer(seq, sent, error) {
                        if let Some(write) = self.write(id) {
                            write.told_committed = true;
                        }
                    }
                    continue;
                }
            };
            if let (Some(answer), Some(id)) = (answers.next(), id)
                && let Some(write) = self.write(id)
            {
                write.told.hear(sent, answer.error);
                let write = *write;
                if first
                    && write.acks == -1
                    && answer.error.is_none()
                    && let Some(history) = self.history(id.history)
                    && let Err(broken) = history.check_replicated(&write)
                {
                    self.alarm(id.history, event, &broken);
                }
            }
        }
        self.awaited.drain(from..to);
    }

    #[cold]
    fn alarm(&mut self, place: u32, event: &Event, broken: &str) {
        if let Some(history) = &self.histories[place as usize] {
            self.settled.broken(&history.id, event.seq, broken);
        }
    }
}

impl Findings {
    pub(crate) fn broken(&mut self, id: &TopicPartition, seq: u64, broken: &str) {
        self.add(FindingKind::BrokenInvariant, None, 1, |finding| {
            let words = format!(
                "On {id}, {broken} (event {seq}). \
                 This is a bug in klamm and not in your code; please report it with the trace."
            );
            finding(words).at(id, [], seq)
        });
    }
}
