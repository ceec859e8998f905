//! The checker's own copy of one partition: a whole log for each replica, built up from the trace alone.

use std::collections::BTreeMap;

use klamm::{Event, EventKind, PartitionState, Status};

use crate::world::Setup;

/// Stands for a last leader whose replica a reassignment has removed.
const DEPARTED: i32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Record {
        write: usize,
        index: i32,
        transactional: bool,
    },
    Marker {
        commits: bool,
    },
}

/// One offset. No two appends give equal entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub content: Content,
    pub producer_id: Option<i64>,
    appended_at: u64,
}

#[derive(Default)]
pub struct Replicas {
    logs: BTreeMap<i32, Vec<Entry>>,
    /// The last broker to lead.
    leader: i32,
    isr: Vec<i32>,
    min_isr: usize,
    high_watermark: usize,
    /// All that has ever been below the high watermark.
    pub committed: Vec<Entry>,
    /// The highest that the log start offset has been.
    pub deleted: usize,
    /// An unclean election has voided the promises about `committed`.
    pub unclean: bool,
}

impl Replicas {
    pub fn log(&self) -> &[Entry] {
        &self.logs[&self.leader]
    }

    pub fn is_below_min_isr(&self) -> bool {
        self.isr.len() < self.min_isr
    }

    pub fn apply(&mut self, event: &Event, setup: &Setup) {
        let entry = |content, producer_id| Entry {
            content,
            producer_id,
            appended_at: event.seq,
        };
        match event.kind {
            EventKind::Append {
                broker,
                offset,
                records,
                producer_id,
                transactional,
                acks,
                ..
            } => {
                assert!(
                    acks != -1 || !self.is_below_min_isr(),
                    "acks=all was appended below min-ISR"
                );
                let write = event.client_id.as_ref().unwrap().parse().unwrap();
                self.append(
                    broker,
                    offset,
                    (0..records).map(|index| {
                        entry(
                            Content::Record {
                                write,
                                index,
                                transactional,
                            },
                            producer_id,
                        )
                    }),
                );
            }
            EventKind::Marker {
                broker,
                offset,
                producer_id,
                committed,
                ..
            } => {
                self.append(
                    broker,
                    offset,
                    [entry(
                        Content::Marker { commits: committed },
                        Some(producer_id),
                    )],
                );
            }
            EventKind::FollowerAppend {
                broker,
                from,
                log_end_offset,
                ..
            } => {
                self.expect_end(broker, from);
                let (leaders, from) = (self.log().to_vec(), from as usize);
                assert!(
                    leaders.starts_with(&self.logs[&broker]),
                    "broker {broker} copies onto a log that has diverged"
                );
                self.logs
                    .get_mut(&broker)
                    .unwrap()
                    .extend(&leaders[from..log_end_offset as usize]);
            }
            EventKind::Truncate {
                broker,
                from,
                log_end_offset,
                ..
            } => {
                self.expect_end(broker, from);
                self.logs
                    .get_mut(&broker)
                    .unwrap()
                    .truncate(log_end_offset as usize);
            }
            EventKind::Isr { ref isr, .. } => self.isr.clone_from(isr),
            EventKind::Replicas { ref replicas, .. } => self.reassign(replicas, setup),
            EventKind::HighWatermark { high_watermark, .. } => {
                assert!(
                    !self.is_below_min_isr(),
                    "the high watermark advanced below min-ISR"
                );
                assert!(
                    high_watermark as usize > self.high_watermark,
                    "a leader's high watermark stepped back"
                );
                self.commit(high_watermark);
                self.check_agreement();
            }
            EventKind::Leader {
                leader,
                ref replicas,
                log_end_offset,
                high_watermark,
                unclean,
                ..
            } => {
                if self.logs.is_empty() {
                    self.logs = replicas
                        .iter()
                        .map(|broker| (*broker, Vec::new()))
                        .collect();
                    (self.isr, self.min_isr) = (replicas.to_vec(), setup.min_isr as usize);
                }
                assert!(
                    setup.unclean || !unclean,
                    "an unclean election, where none is allowed"
                );
                self.unclean |= unclean;
                self.leader = leader.unwrap_or(self.leader);
                self.expect_end(self.leader, log_end_offset);
                assert!(
                    self.unclean || high_watermark as usize <= self.committed.len(),
                    "an election advanced the high watermark"
                );
                self.commit(high_watermark);
            }
            EventKind::DeleteRecords {
                log_start_offset, ..
            } => self.deleted = self.deleted.max(log_start_offset as usize),
            _ => {}
        }
    }

    fn reassign(&mut self, brokers: &[i32], setup: &Setup) {
        if !brokers.contains(&self.leader) {
            self.logs.insert(DEPARTED, self.log().to_vec());
            self.leader = DEPARTED;
        }
        self.logs
            .retain(|broker, _| *broker == DEPARTED || brokers.contains(broker));
        for broker in brokers {
            self.logs.entry(*broker).or_default();
        }
        let in_sync = brokers.iter().filter(|broker| self.isr.contains(broker));
        self.isr = in_sync.copied().collect();
        self.min_isr = brokers.len().min(setup.min_isr as usize);
    }

    fn append(&mut self, broker: i32, offset: i64, entries: impl IntoIterator<Item = Entry>) {
        assert_eq!(broker, self.leader, "only the leader appends");
        self.expect_end(broker, offset);
        self.logs.get_mut(&broker).unwrap().extend(entries);
    }

    fn expect_end(&mut self, broker: i32, end: i64) {
        let log = self.logs.get_mut(&broker).unwrap();
        // Replicas share their batches, so one that held only deleted ones has nothing left to diverge with.
        if self.unclean && log.len() <= self.deleted {
            log.truncate(end as usize);
        }
        assert_eq!(log.len(), end as usize, "the log end of broker {broker}");
    }

    fn commit(&mut self, high_watermark: i64) {
        self.high_watermark = high_watermark as usize;
        assert!(
            self.unclean || self.log().starts_with(&self.committed),
            "the leader has lost committed records"
        );
        if self.unclean || self.high_watermark > self.committed.len() {
            self.committed = self.log()[..self.high_watermark].to_vec();
        }
    }

    fn check_agreement(&self) {
        for broker in &self.isr {
            let agrees = self.logs[broker].starts_with(&self.log()[..self.high_watermark]);
            assert!(
                agrees,
                "broker {broker} is in the ISR, and disagrees with the leader below the high watermark"
            );
        }
    }

    pub fn check(&mut self, state: &PartitionState) {
        let offsets = [
            state.log_start_offset,
            state.last_stable_offset,
            state.high_watermark,
            state.log_end_offset,
        ];
        assert!(
            offsets.is_sorted(),
            "log start <= LSO <= HW <= log end fails: {offsets:?}"
        );
        assert_eq!(
            (&state.isr, state.high_watermark),
            (&self.isr, self.high_watermark as i64),
            "the trace leaves out a change"
        );
        self.expect_end(self.leader, state.log_end_offset);
        for replica in &state.replicas {
            self.expect_end(replica.broker, replica.log_end_offset);
        }
        self.check_agreement();
        if self.knows_transactions() {
            let below = &self.log()[..self.high_watermark];
            let open = (0..below.len()).find(|offset| status(below, *offset) == Status::Open);
            let stable = (open.unwrap_or(below.len()) as i64).max(state.log_start_offset);
            assert_eq!(state.last_stable_offset, stable, "the last stable offset");
        }
    }

    /// An unclean leader may know nothing of a transaction that began among deleted records.
    pub fn knows_transactions(&self) -> bool {
        !self.unclean || self.deleted == 0
    }

    pub fn status(&self, offset: usize) -> Status {
        match self.log()[offset].content {
            Content::Marker { .. } => Status::Marker,
            _ if offset >= self.high_watermark => Status::Unreplicated,
            _ => status(&self.log()[..self.high_watermark], offset),
        }
    }
}

/// Where an offset stands in a log that is wholly replicated: its producer's next marker decides.
pub fn status(log: &[Entry], offset: usize) -> Status {
    let Entry {
        content,
        producer_id,
        ..
    } = log[offset];
    match content {
        Content::Marker { .. } => Status::Marker,
        Content::Record {
            transactional: false,
            ..
        } => Status::Committed,
        Content::Record { .. } => {
            let own = log[offset..]
                .iter()
                .filter(|entry| entry.producer_id == producer_id);
            let mut ends = own.filter_map(|entry| match entry.content {
                Content::Marker { commits: true } => Some(Status::Committed),
                Content::Marker { commits: false } => Some(Status::Aborted),
                Content::Record { .. } => None,
            });
            ends.next().unwrap_or(Status::Open)
        }
    }
}
