//! The events before the recent ones. Only the timeline shows them, and only those round something that matters.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::block::Block;
use super::{Event, EventKind, Unlocking};
use crate::model::call::CallOutcome;

const MAX_MEMORY: usize = 16 << 20;
/// An excerpt has at most so many events for each of findings, faults and other landmarks.
const EXCERPT_EVENTS: usize = 20_000;
/// It has at most so many on either side of one.
const RADIUS: usize = 200;

/// How much an event helps to explain a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    Routine,
    /// Trouble, or a change that lasts: the timeline needs those to draw any later step.
    Notable,
    Injected,
}

impl Weight {
    pub(super) fn of(kind: &EventKind) -> Self {
        match kind {
            EventKind::Fault { effect, .. } if effect == "observe" => Self::Routine,
            EventKind::Fault { .. } | EventKind::CallFault { .. } | EventKind::Action { .. } => {
                Self::Injected
            }
            EventKind::Transaction { state, .. } if &**state != "PrepareAbort" => Self::Routine,
            EventKind::Append { .. }
            | EventKind::Marker { .. }
            | EventKind::FollowerAppend { .. }
            | EventKind::FollowerProgress { .. }
            | EventKind::HighWatermark { .. }
            | EventKind::OffsetCommit { .. }
            | EventKind::UncommittedRead { .. }
            | EventKind::Unlock {
                how: Unlocking::Accepted | Unlocking::Gap,
                ..
            }
            | EventKind::Call {
                outcome: CallOutcome::Answered,
                ..
            }
            | EventKind::Response {
                sent: true,
                error: None,
                ..
            } => Self::Routine,
            _ => Self::Notable,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Archive {
    /// In order, with gaps once it has been full.
    blocks: VecDeque<Arc<Block>>,
    memory: usize,
    has_lost_landmarks: bool,
}

/// Events in order, with gaps.
pub(crate) struct Excerpt {
    pub events: Vec<Event>,
    /// Whether the gaps hold nothing but routine.
    pub has_all_landmarks: bool,
}

impl Archive {
    pub(super) fn push(&mut self, block: Arc<Block>) {
        self.memory += block.memory;
        self.blocks.push_back(block);
    }

    /// The oldest of the blocks that matter least go first.
    pub(super) fn trim(&mut self) {
        while self.memory > MAX_MEMORY {
            let lightest = (0..self.blocks.len()).min_by_key(|index| self.weight_at(*index));
            let Some(block) = lightest.and_then(|index| self.blocks.remove(index)) else {
                return;
            };
            self.memory -= block.memory;
            self.has_lost_landmarks |= block.weight > Weight::Routine;
        }
    }

    /// A block also counts for its neighbours' sake, since their landmarks may lie at its edge.
    fn weight_at(&self, index: usize) -> (Weight, Weight) {
        let own = &self.blocks[index];
        let near = index.saturating_sub(1)..self.blocks.len().min(index + 2);
        let touches = |it: &&Arc<Block>| it.last >= own.after && it.after <= own.last;
        let weights = self.blocks.range(near).filter(touches).map(|it| it.weight);
        (weights.max().unwrap_or(own.weight), own.weight)
    }

    /// The events up to `last` that lie round those of the `findings`, round the faults and round other landmarks.
    pub(super) fn excerpt(&self, last: u64, findings: impl Iterator<Item = u64>) -> Excerpt {
        let landmarks = self.blocks.iter().flat_map(|block| &block.landmarks);
        let weighing = |weight| {
            let chosen = landmarks.clone().filter(|(_, own)| *own == weight);
            Vec::from_iter(chosen.map(|(seq, _)| *seq))
        };
        let centres = [
            findings.collect(),
            weighing(Weight::Injected),
            weighing(Weight::Notable),
        ];
        let has_all = centres.iter().all(|it| it.len() <= EXCERPT_EVENTS);
        let mut spans = Vec::from_iter(centres.iter().flat_map(|centres| spans_round(centres)));
        spans.sort_by_key(|span| *span.start());
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start() <= earlier.end();
            if overlaps {
                *earlier = *earlier.start()..=*later.end().max(earlier.end());
            }
            overlaps
        });
        let first_from = |seq: u64| spans.get(spans.partition_point(|span| *span.end() < seq));
        let is_wanted = |seq| seq <= last && first_from(seq).is_some_and(|it| it.contains(&seq));
        let is_touched = |block: &&Arc<Block>| {
            first_from(block.after + 1).is_some_and(|span| *span.start() <= block.last)
        };
        let blocks = self.blocks.iter().filter(is_touched);
        Excerpt {
            events: blocks.flat_map(|block| block.unpack(is_wanted)).collect(),
            has_all_landmarks: has_all && !self.has_lost_landmarks,
        }
    }
}

/// The more there are, the narrower each is.
fn spans_round(centres: &[u64]) -> impl Iterator<Item = RangeInclusive<u64>> {
    let width = EXCERPT_EVENTS / centres.len().max(1);
    let radius = (width.saturating_sub(1) / 2).min(RADIUS) as u64;
    let centres = centres.iter().take(EXCERPT_EVENTS);
    centres.map(move |seq| seq.saturating_sub(radius)..=seq + radius)
}
