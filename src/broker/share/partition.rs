//! How far one share group has come with one partition, and the ways in which a lock on a record ends.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::broker::log::Log;
use crate::broker::outbox::{Outbox, Watch};
use crate::model::config::ShareConfig;
use crate::model::kafka::{
    BrokerId, ErrorCode, LeaderEpoch, Name, Offset, ProcessId, Refusal, TopicPartition,
};
use crate::model::time::Time;
use crate::observe::trace::{EventKind, Unlocking};

pub(crate) const RENEW: i8 = 4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LockHolder {
    pub member: Name,
    pub process: ProcessId,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum RecordState {
    Available,
    Acquired(LockHolder, Time),
    /// Acknowledged or archived.
    Done,
}

/// Neighbouring offsets that have fared alike.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub end: Offset,
    pub state: RecordState,
    pub deliveries: i16,
    /// The offsets with which it was first acquired. They are handed out together again.
    pub span: Range<Offset>,
}

/// One type for all its offsets, or one for each.
pub(crate) struct Acknowledgement {
    pub first: Offset,
    pub last: Offset,
    pub types: Vec<i8>,
}

/// What a change works with, besides the state.
pub(crate) struct ShareTurn<'a> {
    pub group: &'a Name,
    pub id: &'a TopicPartition,
    pub config: &'a ShareConfig,
    pub out: &'a mut Outbox,
}

#[derive(Clone, Default)]
pub(crate) struct SharePartition {
    /// All below it is done.
    pub(super) start: Offset,
    /// By first offset. They follow one another from `start`.
    pub(super) in_flight: BTreeMap<Offset, Stretch>,
    /// The leader that has it in memory. Only there are locks known.
    pub leader: Option<(BrokerId, LeaderEpoch)>,
    /// What Kafka has last written: the start offset before that change, and how many records after it were done.
    pub stored: Option<(Offset, i64)>,
    /// That of the last leader to load it.
    pub leader_epoch: LeaderEpoch,
    /// How often records were given back.
    pub unlocks: u64,
}

impl SharePartition {
    pub(crate) fn starting_at(start: Offset) -> Self {
        Self {
            start,
            stored: Some((start, 0)).filter(|_| start != -1),
            ..Self::default()
        }
    }

    /// `None` until an operator or the first fetch has settled it.
    pub(crate) fn start(&self) -> Option<Offset> {
        (self.leader.is_some() || self.stored.is_some()).then_some(self.start)
    }

    pub(super) fn end(&self) -> Offset {
        let last = self.in_flight.values().next_back();
        last.map_or(self.start, |it| it.end)
    }

    /// The first that could be handed out.
    pub(crate) fn next_offset(&self) -> Offset {
        let mut all = self.in_flight.iter();
        let available = all.find(|(_, it)| it.state == RecordState::Available);
        available.map_or(self.end(), |(first, _)| *first)
    }

    /// The first that may be work for a member. librdkafka leaves a transaction's marker unacknowledged.
    pub(crate) fn first_undone(&self, log: &Log) -> Offset {
        let mut undone = self
            .in_flight
            .iter()
            .filter(|(_, it)| it.state != RecordState::Done);
        let first = undone.find_map(|(first, stretch)| {
            let mut batches = log
                .batches_from(*first)
                .take_while(|it| it.base_offset() < stretch.end);
            Some(
                batches
                    .find(|it| !it.is_control())?
                    .base_offset()
                    .max(*first),
            )
        });
        first.unwrap_or(self.end())
    }

    pub(crate) fn locks(&self) -> impl Iterator<Item = (&LockHolder, Time)> {
        self.in_flight.values().filter_map(|it| match &it.state {
            RecordState::Acquired(holder, until) => Some((holder, *until)),
            _ => None,
        })
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.locks().map(|(_, until)| until).min()
    }

    pub(crate) fn load(&mut self, broker: BrokerId, epoch: LeaderEpoch, start: Offset) {
        (self.leader, self.leader_epoch, self.start) = (Some((broker, epoch)), epoch, start);
    }

    /// Kafka stores no acquisition, so for the next leader those deliveries never were.
    pub(crate) fn unload(&mut self) {
        self.leader = None;
        self.retract(self.start..self.end());
        if self.stored.is_none() {
            self.in_flight.clear();
        }
        let mut merged = Vec::<(Offset, Stretch)>::new();
        for (first, next) in std::mem::take(&mut self.in_flight) {
            match merged.last_mut().map(|(_, last)| last) {
                Some(last) if (&last.state, last.deliveries) == (&next.state, next.deliveries) => {
                    last.end = next.end
                }
                _ => merged.push((first, next)),
            }
        }
        merged.pop_if(|(_, it)| it.deliveries == 0 && it.state == RecordState::Available);
        for (first, mut stretch) in merged {
            stretch.span = first..stretch.end;
            self.in_flight.insert(first, stretch);
        }
    }

    /// As if these had not been handed out.
    pub(crate) fn retract(&mut self, offsets: Range<Offset>) {
        for (_, stretch) in self.within(offsets) {
            if let RecordState::Acquired(..) = stretch.state {
                stretch.state = RecordState::Available;
                stretch.deliveries -= 1;
            }
        }
    }

    /// The log now begins there.
    pub(crate) fn skip_to(&mut self, offset: Offset) {
        if offset > self.start {
            self.split(offset);
            self.in_flight = self.in_flight.split_off(&offset);
            self.start = offset;
        }
    }

    fn split(&mut self, at: Offset) {
        let before = self.in_flight.range_mut(..at).next_back();
        if let Some((_, stretch)) = before.filter(|(_, it)| it.end > at) {
            let rest = stretch.clone();
            stretch.end = at;
            self.in_flight.insert(at, rest);
        }
    }

    /// Cuts the stretches to fit.
    pub(super) fn within(
        &mut self,
        offsets: Range<Offset>,
    ) -> impl Iterator<Item = (&Offset, &mut Stretch)> {
        self.split(offsets.start);
        self.split(offsets.end);
        let end = offsets.end.max(offsets.start);
        self.in_flight.range_mut(offsets.start..end)
    }

    /// Takes all of them or none. They must be in order, and each of a valid form.
    pub(crate) fn acknowledge(
        &mut self,
        member: &str,
        acknowledgements: &[Acknowledgement],
        turn: &mut ShareTurn,
    ) -> Result<(), Refusal> {
        let refuse = |why: &str| Err(ErrorCode::InvalidRecordState.because(why));
        let mut next = self.clone();
        let mut events = Vec::new();
        for Acknowledgement { first, last, types } in acknowledgements {
            if *last < self.start {
                continue;
            } else if self.in_flight.is_empty() {
                return refuse("no record of the partition is acquired");
            } else if *last >= self.end() {
                return Err(
                    ErrorCode::InvalidRequest.because(format!("offset {last} was never acquired"))
                );
            }
            let mut from = *first;
            for alike in types.chunk_by(|a, b| a == b) {
                let is_all = alike.len() == types.len();
                let end = if is_all {
                    last + 1
                } else {
                    from + alike.len() as i64
                };
                for (offset, stretch) in next.within(std::mem::replace(&mut from, end)..end) {
                    let how = match (&mut stretch.state, alike[0]) {
                        (RecordState::Acquired(holder, _), _) if *holder.member != *member => {
                            return refuse(&format!("another member has acquired offset {offset}"));
                        }
                        (RecordState::Available | RecordState::Done, _) => {
                            return refuse(&format!("offset {offset} is not acquired"));
                        }
                        (_, RENEW) if !turn.config.may_renew => {
                            return refuse("share.renew.acknowledge.enable is false");
                        }
                        (RecordState::Acquired(_, until), RENEW) => {
                            *until = turn.out.now.after(turn.config.lock_ms);
                            continue;
                        }
                        (_, 0) => Unlocking::Gap,
                        (_, 1) => Unlocking::Accepted,
                        (_, 2) => Unlocking::Released,
                        _ => Unlocking::Rejected,
                    };
                    events.extend(stretch.unlock(*offset, how, turn));
                }
            }
        }
        *self = next;
        self.store(events, turn);
        Ok(())
    }

    /// Ends the locks that are `chosen`, by their holder and their time.
    pub(crate) fn unlock(
        &mut self,
        chosen: impl Fn(&LockHolder, Time) -> bool,
        how: Unlocking,
        turn: &mut ShareTurn,
    ) {
        let stretches = self.in_flight.iter_mut().filter(|(_, it)| {
            matches!(&it.state, RecordState::Acquired(holder, until) if chosen(holder, *until))
        });
        let events = stretches.filter_map(|(first, it)| it.unlock(*first, how, turn));
        let events = events.collect();
        self.store(events, turn);
    }

    fn store(&mut self, events: Vec<EventKind>, turn: &mut ShareTurn) {
        if events.is_empty() {
            return;
        }
        for event in events {
            self.unlocks +=
                u64::from(matches!(event, EventKind::Unlock { how, .. } if how.gives_back()));
            turn.out.record_on(turn.id, event);
        }
        let is_done = |it: &Stretch| it.state == RecordState::Done;
        let done = self.in_flight.iter().filter(|(_, it)| is_done(it));
        self.stored = Some((self.start, done.map(|(first, it)| it.end - first).sum()));
        let before = self.start;
        while let Some(first) = self.in_flight.first_entry().filter(|it| is_done(it.get())) {
            self.start = first.remove().end;
        }
        if self.start > before {
            let event = EventKind::OffsetCommit {
                group: turn.group.clone(),
                offset: self.start,
                pending: false,
                generation: None,
                member_id: None,
                producer_id: None,
            };
            turn.out.record_on(turn.id, event);
        }
        turn.out.wake(Watch::Partition(turn.id.clone()));
    }
}

impl Stretch {
    fn unlock(&mut self, offset: Offset, how: Unlocking, turn: &ShareTurn) -> Option<EventKind> {
        let RecordState::Acquired(holder, _) = self.state.clone() else {
            return None;
        };
        let comes_again = how.gives_back() && self.deliveries < turn.config.delivery_limit;
        self.state = match comes_again {
            true => RecordState::Available,
            false => RecordState::Done,
        };
        Some(EventKind::Unlock {
            group: turn.group.clone(),
            member_id: holder.member,
            offset,
            end_offset: self.end,
            delivery_count: self.deliveries,
            how,
            comes_again,
        })
    }
}
