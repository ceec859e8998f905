//! What the writes of one log say of its producers, and the order that their next writes must keep.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::kafka::Offset;
use crate::model::steps;
use crate::observe::ledger::check::{Check, require};
use crate::observe::ledger::write::{Kind, Write};

#[derive(Clone, Copy)]
struct ProducerHistory {
    epoch: i16,
    next_sequence: Option<i32>,
    open: Option<Offset>,
    /// None of its writes in the log is before this.
    since: Offset,
}

#[derive(Clone, Default)]
pub(super) struct ProducerHistories {
    by_id: BTreeMap<i64, ProducerHistory>,
    /// The first write of each transaction without a marker, by offset.
    pub open: BTreeMap<Offset, Write>,
}

/// What a partition has let go of.
#[derive(Clone, Default)]
pub(super) struct Past {
    /// By producer id, the first write of each transaction that was open at the start of the log.
    pub deleted_open: BTreeMap<i64, Write>,
    /// If so, a producer that seems new may have written before.
    pub has_forgotten_producers: bool,
}

impl ProducerHistories {
    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(super) fn knows(&self, id: i64) -> bool {
        self.by_id.contains_key(&id)
    }

    pub(super) fn apply(&mut self, write: &Write, past: &Past) -> Check {
        let Some(id) = write.producer() else {
            return Ok(());
        };
        let epoch = write.producer_epoch;
        let sequence = write.sequence;
        let producer = self.by_id.entry(id).or_insert(ProducerHistory {
            epoch,
            next_sequence: None,
            open: None,
            since: if past.has_forgotten_producers {
                0
            } else {
                write.offset
            },
        });
        let known = std::mem::replace(&mut producer.epoch, epoch);
        // Kafka checks no sequence against an epoch of -1.
        if known != epoch || known == -1 {
            producer.next_sequence = None;
        }
        let expected = if write.is_marker() {
            producer.open.take().map(|first| self.open.remove(&first));
            None
        } else {
            if write.kind == Kind::Transactional && producer.open.is_none() {
                producer.open = Some(write.offset);
                self.open.insert(write.offset, *write);
            }
            let next = sequence.wrapping_add(write.records) & i32::MAX;
            producer.next_sequence.replace(next)
        };
        require!(
            epoch >= known,
            "producer {id} wrote at epoch {epoch} after epoch {known} had fenced it"
        )?;
        let expected = expected.unwrap_or(sequence);
        require!(
            sequence == expected,
            "producer {id} had sequence {sequence} appended where {expected} was due"
        )
    }

    /// Works these producers out again, each from its last write that left no transaction open.
    /// Gives how many writes it went over.
    pub(super) fn rewind<'a>(
        &mut self,
        mut ids: BTreeSet<i64>,
        backwards: impl Iterator<Item = &'a Write>,
        past: &Past,
    ) -> usize {
        let mut since = BTreeMap::new();
        for id in &ids {
            let producer = self.by_id.remove(id);
            since.insert(*id, producer.map_or(0, |producer| producer.since));
            if let Some(first) = producer.and_then(|producer| producer.open) {
                self.open.remove(&first);
            }
        }
        let mut replay = Vec::new();
        let mut visited = 0;
        let mut sought = BTreeSet::from_iter(since.iter().map(|(id, since)| (*since, *id)));
        for write in backwards {
            if sought
                .first()
                .is_none_or(|(since, _)| write.offset < *since)
            {
                break;
            }
            steps::take_one();
            visited += 1;
            if ids.contains(&write.producer_id) {
                replay.push(*write);
                if write.kind != Kind::Transactional {
                    ids.remove(&write.producer_id);
                    sought.remove(&(since[&write.producer_id], write.producer_id));
                }
            }
        }
        // Each write was checked when it was appended.
        for id in ids {
            if let Some(first) = past.deleted_open.get(&id).copied() {
                drop(self.apply(&first, past));
                self.by_id
                    .entry(id)
                    .and_modify(|producer| producer.next_sequence = None);
            }
        }
        for write in replay.iter().rev() {
            drop(self.apply(write, past));
        }
        for (id, since) in since {
            self.by_id.entry(id).and_modify(|it| it.since = since);
        }
        visited
    }

    pub(super) fn forget(&mut self, ids: &[i64]) -> Check {
        let forgotten = ids.iter().filter_map(|id| self.by_id.remove(id));
        let open = forgotten.filter_map(|producer| producer.open).min();
        open.map_or(Ok(()), |first| {
            Err(format!(
                "a producer was forgotten while its transaction from offset {first} was open"
            ))
        })
    }
}
