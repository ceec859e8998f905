//! The ordered record of every decision, bounded to the most recent.

mod event;
mod payload;

use std::collections::VecDeque;

pub use event::{Answer, Event, EventKind};
pub use payload::Payload;

use crate::model::kafka::{Name, TopicPartition};
use crate::model::records::batch::Batch;

/// Begins the reason of a transaction that timed out before its time.
pub(crate) const ORPHAN_WAITED_FOR: &str =
    "its process was killed and a consumer waited behind it, so at once ";

const CAPACITY: usize = 120_000;
/// For the parts of events whose size clients decide.
const MAX_MEMORY: usize = 128 << 20;

/// The request on whose behalf decisions are being made.
#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub request: u64,
    pub client_id: Option<Name>,
}

/// Handles to the batches of a leader's log.
#[derive(Clone, Default)]
pub(crate) struct LogCopy {
    pub batches: Vec<Batch>,
    /// Whether its topic's `cleanup.policy` includes `compact`.
    pub compacted: bool,
}

/// Records that an event speaks of, and that no log holds. Only the ledger sees them.
pub(crate) enum Evidence {
    Batch(Batch),
    Log(LogCopy),
}

#[derive(Default)]
pub(crate) struct Trace {
    events: VecDeque<Event>,
    dropped: u64,
    memory: usize,
    pub cause: Option<Cause>,
    /// By event, until the ledger takes it.
    pub(super) evidence: VecDeque<(u64, Evidence)>,
    /// Whether keys, values and headers may be shown.
    pub payloads: bool,
}

impl Trace {
    pub(crate) fn push(&mut self, timestamp: i64, on: Option<&TopicPartition>, kind: EventKind) {
        let cause = self.cause.as_ref();
        let event = Event {
            seq: self.last_seq() + 1,
            time_ms: timestamp,
            request: cause.map(|cause| cause.request),
            client_id: cause.and_then(|cause| cause.client_id.clone()),
            topic: on.map(|on| on.topic.clone()),
            partition: on.map(|on| on.partition),
            kind,
        };
        self.memory += memory(&event);
        self.events.push_back(event);
    }

    /// It is trimmed only between requests, and one Produce can bring many batches that each expand to megabytes.
    pub(crate) fn takes_payloads(&self) -> bool {
        self.payloads && self.memory < 2 * MAX_MEMORY
    }

    /// For the last event.
    pub(crate) fn attach(&mut self, evidence: Evidence) {
        self.evidence.push_back((self.last_seq(), evidence));
    }

    /// Takes back the last event: the announcement of an action that was then refused.
    pub(crate) fn retract(&mut self) {
        self.events.pop_back();
    }

    /// Events count from 1, so this is 0 before the first.
    pub(crate) fn last_seq(&self) -> u64 {
        self.dropped + self.events.len() as u64
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped
    }

    pub(crate) fn since(&self, seq: u64) -> impl Iterator<Item = &Event> {
        let skip = seq.clamp(self.dropped, self.last_seq()) - self.dropped;
        self.events.range(skip as usize..)
    }

    /// Apart from `push`, so that the report can read every event before it goes.
    pub(crate) fn trim(&mut self) {
        while self.events.len() > CAPACITY || self.memory > MAX_MEMORY {
            self.memory -= self.events.pop_front().map_or(0, |event| memory(&event));
            self.dropped += 1;
        }
    }
}

/// A request's names are shared by its events, so they count with its response.
fn memory(event: &Event) -> usize {
    match &event.kind {
        EventKind::Append { payloads, .. } => payloads.iter().flatten().map(Payload::memory).sum(),
        EventKind::Response {
            partitions,
            transactional_id,
            group,
            ..
        } => {
            let failed = partitions.iter().filter(|answer| answer.error.is_some());
            let ids = [&event.client_id, transactional_id, group];
            let names = failed.map(|it| &it.topic).chain(ids.into_iter().flatten());
            let name_bytes: usize = names.map(|name| name.len()).sum();
            partitions.capacity() * size_of::<Answer>() + name_bytes
        }
        EventKind::Group { group, reason, .. } => group.len() + reason.len(),
        _ => 0,
    }
}

/// As JSON Lines.
pub(crate) fn lines(events: &[Event]) -> Vec<u8> {
    let mut lines = Vec::with_capacity(events.len() * 256);
    for event in events {
        serde_json::to_writer(&mut lines, event).expect("an event has only strings for keys");
        lines.push(b'\n');
    }
    lines
}
