//! The ordered record of every decision: the most recent in full, and an archive of the earlier ones.

mod archive;
mod block;
mod event;
mod payload;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use archive::Excerpt;
pub use event::{Answer, Event, EventKind, Unlocking};
pub use payload::Payload;

use self::archive::{Archive, Weight};
use self::block::Block;
use crate::model::kafka::{Name, ProcessId, TopicPartition};
use crate::model::records::batch::Batch;
use crate::model::schemas::Schemas;

/// The recent events are at most so many, in at most so much memory.
const CAPACITY: u64 = 120_000;
const MAX_MEMORY: usize = 128 << 20;
/// Events are packed once they are so many, or the parts whose size clients decide take so much.
const BLOCK_EVENTS: usize = 2048;
const BLOCK_MEMORY: usize = 1 << 20;

/// The request on whose behalf decisions are being made.
#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub request: u64,
    pub client_id: Option<Name>,
    pub process: Option<Name>,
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
    archive: Archive,
    /// The recent events are those after `dropped`: first the packed ones, and then the loose.
    dropped: u64,
    blocks: VecDeque<Arc<Block>>,
    block_memory: usize,
    packed: u64,
    loose: Vec<Event>,
    loose_memory: usize,
    pub cause: Option<Cause>,
    /// By event, until the ledger takes it.
    pub(super) evidence: VecDeque<(u64, Evidence)>,
    /// Whether keys, values and headers may be shown.
    pub payloads: bool,
    pub schemas: Schemas,
    /// The names of a program's processes.
    pub processes: Vec<Name>,
}

/// The trace at one moment.
pub(crate) struct TraceCopy {
    pub recent: Vec<Event>,
    archive: Archive,
    dropped: u64,
}

impl Trace {
    pub(crate) fn push(&mut self, timestamp: i64, on: Option<&TopicPartition>, kind: EventKind) {
        let cause = self.cause.as_ref();
        let seq = self.last_seq() + 1;
        self.loose_memory += memory(&kind, cause.and_then(|cause| cause.client_id.as_ref()));
        // Made in its place, where `push` would copy it.
        self.loose.extend(std::iter::once_with(|| Event {
            seq,
            time_ms: timestamp,
            request: cause.map(|cause| cause.request),
            client_id: cause.and_then(|cause| cause.client_id.clone()),
            process: cause.and_then(|cause| cause.process.clone()),
            topic: on.map(|on| on.topic.clone()),
            partition: on.map(|on| on.partition),
            kind,
        }));
    }

    /// `None` where there is no other to tell it from.
    pub(crate) fn process_name(&self, process: ProcessId) -> Option<Name> {
        let name = self.processes.get(process);
        name.filter(|_| self.processes.len() > 1).cloned()
    }

    /// It is trimmed only between requests, and one Produce can bring many batches that each expand to megabytes.
    pub(crate) fn takes_payloads(&self) -> bool {
        self.payloads && self.block_memory + self.loose_memory < 2 * MAX_MEMORY
    }

    /// For the last event.
    pub(crate) fn attach(&mut self, evidence: Evidence) {
        self.evidence.push_back((self.last_seq(), evidence));
    }

    /// Takes back the last event: the announcement of an action that was then refused.
    pub(crate) fn retract(&mut self) {
        self.loose.pop();
    }

    /// Events count from 1, so this is 0 before the first.
    pub(crate) fn last_seq(&self) -> u64 {
        self.packed + self.loose.len() as u64
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The recent events after `seq`.
    pub(crate) fn since(&self, seq: u64) -> impl Iterator<Item = Event> {
        let seq = seq.max(self.dropped);
        let first = self.blocks.partition_point(|block| block.last <= seq);
        let blocks = self.blocks.range(first..);
        let packed = blocks.flat_map(move |block| block.unpack(move |own| own > seq));
        packed.chain(self.loose_since(seq).iter().cloned())
    }

    /// Those after `seq`, if it was not trimmed since.
    pub(crate) fn loose_since(&self, seq: u64) -> &[Event] {
        &self.loose[(seq.clamp(self.packed, self.last_seq()) - self.packed) as usize..]
    }

    pub(crate) fn copy(&self) -> TraceCopy {
        let mut archive = self.archive.clone();
        let straddling = self.blocks.front().filter(|it| it.after < self.dropped);
        straddling.inspect(|block| archive.push(Arc::clone(block)));
        TraceCopy {
            recent: self.since(0).collect(),
            archive,
            dropped: self.dropped,
        }
    }

    /// Apart from `push`, so that the report can read every event before it is packed.
    pub(crate) fn trim(&mut self) {
        if self.loose.len() >= BLOCK_EVENTS || self.loose_memory >= BLOCK_MEMORY {
            self.pack();
        }
        self.dropped = self.dropped.max(self.last_seq().saturating_sub(CAPACITY));
        while let Some(block) = self.blocks.front().cloned()
            && (block.last <= self.dropped || self.block_memory > MAX_MEMORY)
        {
            self.blocks.pop_front();
            self.block_memory -= block.memory;
            self.dropped = self.dropped.max(block.last);
            self.archive.push(block);
            self.archive.trim();
        }
    }

    fn pack(&mut self) {
        let mut loose = &mut self.loose[..];
        while !loose.is_empty() {
            // One request can leave any number of events, of any size.
            let most = loose.len().min(4 * BLOCK_EVENTS);
            let block = Block::pack(self.packed, &mut loose[..most], 2 * BLOCK_MEMORY);
            loose = &mut loose[(block.last - self.packed) as usize..];
            self.packed = block.last;
            self.block_memory += block.memory;
            self.blocks.push_back(block.into());
        }
        self.loose.clear();
        self.loose.shrink_to(2 * BLOCK_EVENTS);
        self.loose_memory = 0;
    }
}

impl TraceCopy {
    /// The recent events, and before them those round the `findings` and round all else that matters.
    pub(crate) fn excerpt(&self, findings: impl IntoIterator<Item = u64>) -> Excerpt {
        let mut excerpt = self.archive.excerpt(self.dropped, findings.into_iter());
        excerpt.events.extend_from_slice(&self.recent);
        excerpt
    }
}

/// The parts whose size clients decide. A request's names are shared by its events, so they count with its response.
fn memory(kind: &EventKind, client_id: Option<&Name>) -> usize {
    let length = |id: Option<&Name>| id.map_or(0, |id| id.len());
    let ids = match kind {
        EventKind::Response {
            transactional_id,
            group,
            ..
        } => length(client_id) + length(transactional_id.as_ref()) + length(group.as_ref()),
        EventKind::Group { group, .. } => group.len(),
        EventKind::OffsetCommit { member_id, .. } => length(member_id.as_ref()),
        _ => 0,
    };
    ids + memory_of_parts(kind)
}

/// The same without the names that events share.
fn memory_of_parts(kind: &EventKind) -> usize {
    match kind {
        EventKind::Append { payloads, .. } => payloads.iter().flatten().map(Payload::memory).sum(),
        EventKind::Response { partitions, .. } => {
            let failed = partitions.iter().filter(|answer| answer.error.is_some());
            let topics: usize = failed.map(|it| it.topic.len()).sum();
            partitions.capacity() * size_of::<Answer>() + topics
        }
        EventKind::Group { reason, .. } => reason.len(),
        EventKind::Unlock { member_id, .. } => member_id.len(),
        EventKind::Denial {
            principal,
            resource_name,
            ..
        } => principal.len() + resource_name.len(),
        EventKind::Compact { removed_ranges, .. } => size_of_val(&removed_ranges[..]),
        EventKind::Member {
            member_id,
            member_client_id,
            partitions,
            ..
        } => {
            let topics: usize = partitions.iter().map(|it| it.topic.len()).sum();
            member_id.len() + member_client_id.len() + size_of_val(&partitions[..]) + topics
        }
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
