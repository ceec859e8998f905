//! Which records a ShareFetch gets.

use std::ops::Range;

use super::partition::{LockHolder, RecordState, SharePartition, ShareTurn, Stretch};
use crate::broker::log::Log;
use crate::model::config::ShareConfig;
use crate::model::kafka::{Isolation, Offset};
use crate::model::records::batch::Batch;

/// What a member asks for.
#[derive(Clone)]
pub(crate) struct Claim {
    pub holder: LockHolder,
    pub max_records: i64,
    /// Whether `max_records` holds even within a batch.
    pub is_strict: bool,
    /// So many records, in whole batches, are handed out as one.
    pub batch_size: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Acquired {
    pub offsets: Range<Offset>,
    pub deliveries: i16,
}

impl Acquired {
    pub(crate) fn count(all: &[Self]) -> i64 {
        all.iter().map(|it| it.offsets.end - it.offsets.start).sum()
    }
}

impl SharePartition {
    /// False while the first record that is not done lies too far back.
    pub(crate) fn can_acquire(&self, config: &ShareConfig) -> bool {
        self.next_offset() < self.end() || self.end() - self.start < config.max_locks
    }

    /// Locks records from [`SharePartition::next_offset`] up to `end`: first those that come again, and then new ones.
    pub(crate) fn acquire(
        &mut self,
        claim: &Claim,
        log: &Log,
        mut end: Offset,
        turn: &ShareTurn,
    ) -> Vec<Acquired> {
        let (next, config) = (self.next_offset(), turn.config);
        let first = log.batches_from(next).next().map(Batch::base_offset);
        let Some(first) = first.filter(|_| next < end && claim.max_records > 0) else {
            return Vec::new();
        };
        let mut room = config.max_locks - (self.end() - self.start);
        if room <= 0 {
            (room, end) = (self.end() - next, end.min(self.end()));
        }
        room = room.min(claim.max_records);
        // The cleaner has removed these.
        for (_, stretch) in self.within(next..first) {
            if stretch.state == RecordState::Available {
                stretch.state = RecordState::Done;
            }
        }
        let lock = RecordState::Acquired(claim.holder.clone(), turn.out.now.after(config.lock_ms));
        let mut acquired = Vec::new();
        let mut from = next.max(first);
        while from < end.min(self.end()) && room > 0 {
            let (_, stretch) = self
                .in_flight
                .range(..=from)
                .next_back()
                .expect("it is in flight");
            let span = stretch.span.clone();
            let offsets = std::mem::replace(&mut from, span.end)..span.end.min(end);
            let is_suspect = |(_, it): (_, &mut Stretch)| {
                it.state == RecordState::Available && it.deliveries >= suspicion(config)
            };
            let is_suspect = self.within(offsets.clone()).any(is_suspect);
            if !is_suspect || acquired.is_empty() {
                let most = if claim.is_strict { room } else { i64::MAX };
                let again = self.acquire_again(offsets, most, &lock, config);
                room -= Acquired::count(&again);
                acquired.extend(again);
            }
            room *= i64::from(!is_suspect);
        }
        if room > 0 && self.end() < end {
            if self.in_flight.is_empty() {
                self.start = self.start.max(first);
            }
            acquired.extend(self.acquire_new(claim, log, room, end, &lock));
        }
        match config.isolation {
            Isolation::ReadCommitted => self.without_aborted(acquired, log),
            Isolation::ReadUncommitted => acquired,
        }
    }

    /// Of one span. Records that keep failing come in ever smaller parts, and alone for their last delivery.
    fn acquire_again(
        &mut self,
        offsets: Range<Offset>,
        mut most: i64,
        lock: &RecordState,
        config: &ShareConfig,
    ) -> Vec<Acquired> {
        let available = self
            .within(offsets)
            .filter(|(_, it)| it.state == RecordState::Available);
        let available = Vec::from_iter(available.map(|(first, it)| (*first, it.clone())));
        let mut acquired = Vec::<Acquired>::new();
        let (mut count, mut is_throttled) = (0, false);
        for (first, stretch) in available {
            let deliveries = stretch.deliveries + 1;
            if config.delivery_limit > 2 && deliveries == config.delivery_limit {
                most = most.min(1);
            }
            let halvings = deliveries - suspicion(config);
            if halvings > 0 && !std::mem::replace(&mut is_throttled, true) {
                let part = ((stretch.span.end - stretch.span.start) >> halvings).max(1);
                most = if part > count { most.min(part) } else { most };
            }
            let end = first + (stretch.end - first).min(most - count);
            if end <= first {
                break;
            }
            count += end - first;
            for (_, own) in self.within(first..end) {
                (own.state, own.deliveries) = (lock.clone(), deliveries);
            }
            match acquired.last_mut() {
                Some(last) if (last.offsets.end, last.deliveries) == (first, deliveries) => {
                    last.offsets.end = end
                }
                _ => acquired.push(Acquired {
                    offsets: first..end,
                    deliveries,
                }),
            }
        }
        acquired
    }

    /// A batch is in flight as a whole, even if only some of it is handed out.
    fn acquire_new(
        &mut self,
        claim: &Claim,
        log: &Log,
        room: i64,
        end: Offset,
        lock: &RecordState,
    ) -> Vec<Acquired> {
        let from = self.end();
        let wanted = end.min(from + room);
        let mut bounds = vec![from];
        let mut to = wanted;
        for batch in log
            .batches_from(from)
            .take_while(|it| it.base_offset() < wanted)
        {
            let size = batch.base_offset() - bounds[bounds.len() - 1];
            if !claim.is_strict && size >= claim.batch_size.max(1) {
                bounds.push(batch.base_offset());
            }
            to = to.max(batch.end_offset().min(end));
        }
        bounds.push(to);
        let mut acquired = Vec::new();
        for span in bounds.windows(2).map(|it| it[0]..it[1]) {
            let offsets = span.start..if claim.is_strict { wanted } else { span.end };
            let stretch = Stretch {
                end: span.end,
                state: lock.clone(),
                deliveries: 1,
                span,
            };
            self.in_flight.insert(offsets.start, stretch);
            acquired.push(Acquired {
                offsets,
                deliveries: 1,
            });
        }
        if claim.is_strict {
            self.retract(wanted..to);
        }
        acquired
    }

    fn without_aborted(&mut self, acquired: Vec<Acquired>, log: &Log) -> Vec<Acquired> {
        let is_aborted = |batch: &&Batch| {
            let end = || {
                log.transactions()
                    .end_of(batch.claimed_producer().id, batch.base_offset())
            };
            batch.is_transactional() && !batch.is_control() && end().is_some_and(|it| !it.committed)
        };
        let mut kept = Vec::new();
        for Acquired {
            offsets,
            deliveries,
        } in acquired
        {
            let Range {
                start: mut from,
                end,
            } = offsets;
            let batches = log
                .batches_from(from)
                .take_while(|it| it.base_offset() < end);
            for batch in batches.filter(is_aborted) {
                let aborted = batch.base_offset().max(from)..batch.end_offset().min(end);
                kept.push(Acquired {
                    offsets: from..aborted.start,
                    deliveries,
                });
                from = aborted.end;
                self.within(aborted)
                    .for_each(|(_, it)| it.state = RecordState::Done);
            }
            kept.push(Acquired {
                offsets: from..end,
                deliveries,
            });
        }
        kept.retain(|it| !it.offsets.is_empty());
        kept
    }
}

/// After so many deliveries, a record may be what makes its consumers fail.
fn suspicion(config: &ShareConfig) -> i16 {
    ((config.delivery_limit + 1) / 2).max(2)
}
