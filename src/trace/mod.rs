//! The ordered record of every decision, bounded to the most recent.

mod event;

use std::collections::VecDeque;

pub use event::{Answer, Event, EventKind};

use crate::kafka::{Name, Time, TopicPartition};

const CAPACITY: usize = 120_000;

/// The request on whose behalf decisions are being made.
#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub request: u64,
    pub client_id: Option<Name>,
}

#[derive(Default)]
pub(crate) struct Trace {
    events: VecDeque<Event>,
    dropped: u64,
    pub cause: Option<Cause>,
}

impl Trace {
    pub(crate) fn push(&mut self, now: Time, on: Option<&TopicPartition>, kind: EventKind) {
        self.events.push_back(Event {
            seq: self.last_seq() + 1,
            time_ms: now.0,
            request: self.cause.as_ref().map(|cause| cause.request),
            client_id: self
                .cause
                .as_ref()
                .and_then(|cause| cause.client_id.clone()),
            topic: on.map(|on| on.topic.clone()),
            partition: on.map(|on| on.partition),
            kind,
        });
    }

    /// Takes back the last event: the announcement of an action that was then refused.
    pub(crate) fn retract(&mut self) {
        self.events.pop_back();
    }

    /// Events count from 1, so this is 0 before the first.
    pub(crate) fn last_seq(&self) -> u64 {
        self.dropped + self.events.len() as u64
    }

    pub(crate) fn since(&self, seq: u64) -> impl Iterator<Item = &Event> {
        let skip = seq.clamp(self.dropped, self.last_seq()) - self.dropped;
        self.events.range(skip as usize..)
    }

    /// Apart from `push`, so that the report can read every event before it goes.
    pub(crate) fn trim(&mut self) {
        while self.events.len() > CAPACITY {
            self.events.pop_front();
            self.dropped += 1;
        }
    }
}
