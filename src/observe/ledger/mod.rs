//! Reads every event once, before the trace can drop it: keeps what each client was told, and checks the invariants.

mod check;
mod history;
#[cfg(test)]
mod tests;
mod transactions;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::check::Check;
pub(super) use self::history::History;
use self::transactions::TransactionBook;
pub(super) use self::write::{Kind, Told, Write, WriteId};
use super::finding::{FindingKind, Findings};
use crate::model::kafka::{Api, ErrorCode, Name, TopicPartition};
use crate::observe::counts::Counts;
use crate::observe::trace::{Answer, Event, EventKind};

/// What a request in progress will give an answer about.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Awaited {
    Write(WriteId),
    /// `None` if the first copy has been deleted.
    Retry(Option<WriteId>),
    Commit(u64),
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    pub(super) counts: Counts,
    /// A deleted partition leaves a gap, so that no [`WriteId`] comes to mean another write.
    pub(super) histories: Vec<Option<Box<History>>>,
    pub(super) transactions: TransactionBook,
    /// By request, and within one in the order of its reply.
    pub(super) awaited: Vec<(u64, Awaited)>,
    pub(super) broken: Findings,
    places: BTreeMap<TopicPartition, u32>,
    /// Events come in runs about one partition.
    last_place: u32,
}

impl Ledger {
    /// The last event that it has read.
    pub(crate) fn last_seq(&self) -> u64 {
        self.counts.events
    }

    pub(crate) fn read(&mut self, event: &Event) {
        self.counts.events = event.seq;
        let counts = &mut self.counts;
        match &event.kind {
            EventKind::Reject { error, .. } => *counts.refusals.entry(*error).or_default() += 1,
            EventKind::Fault { .. } => counts.faults_fired += 1,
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
                api: Api::Produce | Api::EndTxn,
                sent,
                error,
                partitions,
                ..
            } => self.answer(event, *sent, *error, partitions),
            _ => {
                if let (Some(topic), Some(partition)) = (&event.topic, event.partition)
                    && let Some(place) = self.place(topic, partition, &event.kind)
                    && let Err(broken) = self.read_on(place, event)
                {
                    self.alarm(place, event, &broken);
                }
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

    fn read_on(&mut self, place: u32, event: &Event) -> Check {
        let Some(history) = self.histories[place as usize].as_deref_mut() else {
            return Ok(());
        };
        let branch = history.branch();
        let write = |offset, records, producer_id, producer_epoch, sequence| Write {
            offset,
            seq: event.seq,
            time_ms: event.time_ms,
            producer_id,
            producer_epoch,
            sequence,
            records,
            branch,
            ..Write::default()
        };
        let id = |branch, offset| WriteId {
            history: place,
            branch,
            offset,
        };
        match event.kind {
            EventKind::Append {
                broker,
                leader_epoch,
                offset,
                records,
                acks,
                producer_id,
                producer_epoch,
                sequence,
                transactional,
                ..
            } => {
                let producer_id = producer_id.unwrap_or(-1);
                let epoch = producer_epoch.unwrap_or(-1);
                let mut write = write(offset, records, producer_id, epoch, sequence.unwrap_or(-1));
                write.acks = acks;
                if transactional && write.producer().is_some() {
                    write.kind = Kind::Transactional;
                    self.transactions.wrote(producer_id, id(branch, offset));
                }
                let check = history.append(broker, leader_epoch, write);
                self.counts.appends += 1;
                self.counts.records += records as u64;
                self.wait(event, Awaited::Write(id(branch, offset)));
                check
            }
            EventKind::Duplicate {
                offset,
                records,
                producer_id,
                producer_epoch,
                sequence,
                ..
            } => {
                let retry = write(offset, records, producer_id, producer_epoch, sequence);
                let original = history.original(&retry);
                let branch = original.as_ref().ok().copied().flatten();
                self.counts.deduplicated += 1;
                let first = branch.map(|branch| id(branch, offset));
                self.wait(event, Awaited::Retry(first));
                original.map(drop)
            }
            EventKind::Marker {
                broker,
                leader_epoch,
                offset,
                producer_id,
                producer_epoch,
                committed,
                forced,
                ..
            } => {
                let mut marker = write(offset, 1, producer_id, producer_epoch, -1);
                marker.kind = if committed { Kind::Commit } else { Kind::Abort };
                history.append(broker, leader_epoch, marker)?;
                if forced {
                    return Ok(());
                }
                self.transactions.check_marker(producer_id, committed)
            }
            EventKind::FollowerAppend {
                broker,
                from: held,
                log_end_offset: end,
            }
            | EventKind::Truncate {
                broker,
                log_end_offset: held @ end,
                ..
            } => {
                let check = history.check_copied(broker, held);
                history.follow(broker, end);
                check
            }
            EventKind::FollowerProgress {
                broker,
                known_to_leader,
            } => history.check_copied(broker, known_to_leader),
            EventKind::Isr { ref isr, .. } => history.set_isr(isr),
            EventKind::HighWatermark {
                high_watermark,
                last_stable_offset,
            } => history.raise_high_watermark(high_watermark, last_stable_offset),
            EventKind::Leader {
                leader: Some(leader),
                leader_epoch,
                log_end_offset: end,
                high_watermark,
                unclean,
                ..
            } => history.elect(
                (leader, leader_epoch),
                (high_watermark, end),
                unclean,
                event.seq,
            ),
            EventKind::Leader { leader: None, .. } => {
                history.lose_leader();
                Ok(())
            }
            EventKind::DeleteRecords {
                log_start_offset, ..
            } => history.delete_before(log_start_offset),
            EventKind::ForgetProducers { ref producer_ids } => {
                history.forget_producers(producer_ids)
            }
            EventKind::DeletePartition {} => {
                self.places.remove(&history.id);
                self.histories[place as usize] = None;
                Ok(())
            }
            _ => Ok(()),
        }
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
        let mut answers = answers.iter().filter(|answer| answer.offset.is_some());
        for index in from..to {
            let (id, first) = match self.awaited[index].1 {
                Awaited::Write(id) => (Some(id), true),
                Awaited::Retry(id) => (id, false),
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
            self.broken.broken(&history.id, event.seq, broken);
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
