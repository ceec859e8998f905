//! What the writes of one log say of its producers, and the order that their next writes must keep.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::kafka::Offset;
use crate::observe::ledger::check::{Check, require};
use crate::observe::ledger::write::{Kind, Write};

#[derive(Clone, Copy)]
struct ProducerHistory {
    epoch: i16,
    next_sequence: Option<i32>,
    open: Option<Offset>,
}

#[derive(Clone, Default)]
pub(super) struct ProducerHistories {
    by_id: BTreeMap<i64, ProducerHistory>,
    /// The first write of each transaction without a marker, by offset.
    pub open: BTreeMap<Offset, Write>,
    /// By producer id, the first write of each transaction that was open at the start of the log.
    deleted_open: BTreeMap<i64, Write>,
}

impl ProducerHistories {
    pub(super) fn knows(&self, id: i64) -> bool {
        self.by_id.contains_key(&id)
    }

    pub(super) fn apply(&mut self, write: &Write) -> Check {
        let Some(id) = write.producer() else {
            return Ok(());
        };
        let epoch = write.producer_epoch;
        let sequence = write.sequence;
        let producer = self.by_id.entry(id).or_insert(ProducerHistory {
            epoch,
            next_sequence: None,
            open: None,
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

    /// This write has left the start of the log.
    pub(super) fn delete(&mut self, write: Write) {
        match write.kind {
            Kind::Plain => {}
            Kind::Transactional => _ = self.deleted_open.entry(write.producer_id).or_insert(write),
            Kind::Commit | Kind::Abort => _ = self.deleted_open.remove(&write.producer_id),
        }
    }

    /// Works these producers out again from the log. Each write was checked when it was appended.
    pub(super) fn reread<'a>(&mut self, ids: &BTreeSet<i64>, log: impl Iterator<Item = &'a Write>) {
        self.open
            .retain(|_, first| !ids.contains(&first.producer_id));
        for id in ids {
            self.by_id.remove(id);
            if let Some(first) = self.deleted_open.get(id).copied() {
                drop(self.apply(&first));
                let producer = self.by_id.entry(*id);
                producer.and_modify(|producer| producer.next_sequence = None);
            }
        }
        for write in log.filter(|write| ids.contains(&write.producer_id)) {
            drop(self.apply(write));
        }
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
