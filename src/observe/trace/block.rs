//! Events in little room. Most differ from an earlier one only in their numbers, which go up by the same steps.
//!
//! So a block keeps each *shape* once: an event with its numbers set to 0. Each event is then one varint that names its
//! shape. Further varints follow only if its time or request is new, or if its numbers have changed their steps.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::{discriminant, replace, take};

use super::{Event, EventKind, Weight, memory, memory_of_parts};
use crate::model::kafka::Name;
use crate::model::varint;

const NEW_ORIGIN: u64 = 1;
const NEW_STEPS: u64 = 2;
const FLAG_BITS: u32 = 2;
/// So many of the latest shapes that look alike are compared with an event.
const CANDIDATES: usize = 8;

pub(crate) struct Block {
    /// The `seq` before its first, and that of its last.
    pub(super) after: u64,
    pub(super) last: u64,
    pub(super) memory: usize,
    /// That of its weightiest event.
    pub(super) weight: Weight,
    /// The events that are not routine.
    pub(super) landmarks: Box<[(u64, Weight)]>,
    shapes: Box<[Event]>,
    codes: Box<[u8]>,
}

/// An event's time and request.
type Origin = [i64; 2];

/// Each number of a shape's last event, with the step by which it came there.
type Trend = Vec<(i64, i64)>;

impl Block {
    /// Takes the first `events`, until their shapes have this much `bulk`, and leaves only those shapes of them.
    /// They must follow each other, from the one after `after`.
    pub(super) fn pack(after: u64, events: &mut [Event], bulk: usize) -> Self {
        let mut packer = Packer::default();
        let mut landmarks = Vec::new();
        let mut last = after;
        for event in events {
            last = event.seq;
            match Weight::of(&event.kind) {
                Weight::Routine => {}
                weight => landmarks.push((last, weight)),
            }
            packer.add(event);
            if packer.bulk >= bulk {
                break;
            }
        }
        let memory = packer.memory() + size_of_val(&landmarks[..]);
        let weights = landmarks.iter().map(|(_, weight)| *weight);
        Self {
            after,
            last,
            memory,
            weight: weights.max().unwrap_or(Weight::Routine),
            landmarks: landmarks.into(),
            shapes: packer.shapes.into(),
            codes: packer.codes.into(),
        }
    }

    /// The events whose `seq` is `wanted`.
    pub(super) fn unpack(&self, wanted: impl Fn(u64) -> bool) -> impl Iterator<Item = Event> {
        let count = |shape: &Event| {
            let mut trend = Trend::new();
            swap_numbers(&mut shape.kind.clone(), |_| {
                trend.push((0, 0));
                0
            });
            trend
        };
        let mut trends = Vec::from_iter(self.shapes.iter().map(count));
        let mut codes = &self.codes[..];
        let mut origin = Origin::default();
        (self.after + 1..=self.last).filter_map(move |seq| {
            let code = varint::read(&mut codes, 10)?;
            let index = (code >> FLAG_BITS) as usize;
            if code & NEW_ORIGIN != 0 {
                for value in &mut origin {
                    *value = value.wrapping_add(read_signed(&mut codes)?);
                }
            }
            for (value, step) in &mut trends[index] {
                if code & NEW_STEPS != 0 {
                    *step = read_signed(&mut codes)?;
                }
                *value = value.wrapping_add(*step);
            }
            let mut event = wanted(seq).then(|| self.shapes[index].clone())?;
            let mut numbers = trends[index].iter().map(|(value, _)| *value);
            swap_numbers(&mut event.kind, |_| numbers.next().unwrap_or_default());
            let [time_ms, request] = origin;
            event.seq = seq;
            event.time_ms = time_ms;
            event.request = event.request.map(|_| request as u64);
            Some(event)
        })
    }
}

#[derive(Default)]
struct Packer {
    shapes: Vec<Event>,
    /// For each shape: its numbers, and the shape that last came after it.
    trends: Vec<Trend>,
    successors: Vec<usize>,
    by_outline: HashMap<u64, Vec<usize>>,
    /// The shapes share one copy of each, whichever requests they came from.
    names: HashSet<Name>,
    previous: usize,
    origin: Origin,
    codes: Vec<u8>,
    numbers: Vec<i64>,
    /// What the shapes took as loose events.
    bulk: usize,
}

impl Packer {
    fn add(&mut self, event: &mut Event) {
        let request = event.request.as_mut().map(take);
        let request = request.map_or(self.origin[1], |request| request as i64);
        let origin = [take(&mut event.time_ms), request];
        event.seq = 0;
        self.numbers.clear();
        swap_numbers(&mut event.kind, |number| {
            self.numbers.push(number);
            0
        });
        let index = self.index_of(event);

        let trend = &mut self.trends[index];
        let mut has_new_steps = false;
        for ((value, step), number) in trend.iter_mut().zip(&self.numbers) {
            let new_step = number.wrapping_sub(replace(value, *number));
            has_new_steps |= replace(step, new_step) != new_step;
        }
        let earlier = replace(&mut self.origin, origin);
        let has_new_origin = earlier != origin;
        let flags = NEW_ORIGIN * u64::from(has_new_origin) + NEW_STEPS * u64::from(has_new_steps);
        varint::write(&mut self.codes, (index as u64) << FLAG_BITS | flags);
        if has_new_origin {
            for (now, before) in origin.into_iter().zip(earlier) {
                write_signed(&mut self.codes, now.wrapping_sub(before));
            }
        }
        if has_new_steps {
            for (_, step) in trend {
                write_signed(&mut self.codes, *step);
            }
        }
    }

    fn index_of(&mut self, shape: &Event) -> usize {
        let expected = self.successors.get(self.previous).copied();
        let index = match expected.filter(|index| is_same(&self.shapes[*index], shape)) {
            Some(index) => index,
            None => self.find_or_add(shape),
        };
        self.successors[self.previous] = index;
        self.previous = index;
        index
    }

    fn find_or_add(&mut self, shape: &Event) -> usize {
        let alike = self.by_outline.entry(outline(shape)).or_default();
        let mut candidates = alike.iter().rev().take(CANDIDATES);
        if let Some(index) = candidates.find(|index| is_same(&self.shapes[**index], shape)) {
            return *index;
        }
        let index = self.shapes.len();
        alike.push(index);
        let mut shape = shape.clone();
        self.bulk += size_of::<Event>() + memory(&shape.kind, shape.client_id.as_ref());
        for name in names(&mut shape) {
            match self.names.get(name) {
                Some(shared) => *name = shared.clone(),
                None => _ = self.names.insert(name.clone()),
            }
        }
        self.shapes.push(shape);
        self.trends.push(vec![(0, 0); self.numbers.len()]);
        self.successors.push(index);
        index
    }

    fn memory(&self) -> usize {
        let parts: usize = self.shapes.iter().map(|it| memory_of_parts(&it.kind)).sum();
        let names: usize = self.names.iter().map(|name| name.len()).sum();
        size_of_val(&self.shapes[..]) + parts + names + self.codes.len()
    }
}

/// As `==` on two shapes, which would read through every name although most are the very same copy.
fn is_same(a: &Event, b: &Event) -> bool {
    let is_one = |a: &Option<Name>, b: &Option<Name>| {
        a.as_deref().map(str::as_ptr) == b.as_deref().map(str::as_ptr) || a == b
    };
    let Event {
        seq: _,
        time_ms: _,
        request,
        client_id,
        process,
        topic,
        partition,
        kind,
    } = a;
    (request, partition) == (&b.request, &b.partition)
        && is_one(client_id, &b.client_id)
        && is_one(process, &b.process)
        && is_one(topic, &b.topic)
        && *kind == b.kind
}

/// The names that a request brings.
fn names(event: &mut Event) -> impl Iterator<Item = &mut Name> {
    let ids = match &mut event.kind {
        EventKind::Transaction {
            transactional_id: id,
            ..
        }
        | EventKind::RepeatedEnd {
            transactional_id: id,
            ..
        }
        | EventKind::Group { group: id, .. }
        | EventKind::Member { group: id, .. } => [Some(id), None],
        EventKind::OffsetCommit {
            group, member_id, ..
        } => [Some(group), member_id.as_mut()],
        EventKind::Unlock {
            group, member_id, ..
        } => [Some(group), Some(member_id)],
        EventKind::Response {
            transactional_id,
            group,
            ..
        } => [transactional_id.as_mut(), group.as_mut()],
        _ => [None, None],
    };
    let names = [event.client_id.as_mut(), event.topic.as_mut()];
    names.into_iter().chain(ids).flatten()
}

/// The same for equal shapes, and for few others.
fn outline(shape: &Event) -> u64 {
    let mut hasher = DefaultHasher::new();
    let kind = discriminant(&shape.kind);
    (kind, &shape.topic, shape.partition, &shape.client_id).hash(&mut hasher);
    if let EventKind::Response { partitions, .. } = &shape.kind
        && let Some(first) = partitions.first()
    {
        (&first.topic, first.partition).hash(&mut hasher);
    }
    hasher.finish()
}

/// Puts what `swap` makes of it in the place of each number that routine events change.
pub(super) fn swap_numbers(kind: &mut EventKind, mut swap: impl FnMut(i64) -> i64) {
    macro_rules! swap {
        ($($field:expr),*) => {{ $(*$field = swap((*$field).into()) as _;)* }};
    }
    match kind {
        EventKind::Append {
            offset,
            records,
            producer_epoch,
            sequence,
            ..
        } => {
            swap!(offset, records);
            if let (Some(epoch), Some(sequence)) = (producer_epoch, sequence) {
                swap!(epoch, sequence);
            }
        }
        EventKind::Duplicate {
            offset, sequence, ..
        } => swap!(offset, sequence),
        EventKind::Marker {
            offset,
            producer_epoch,
            first_offset,
            ..
        } => {
            swap!(offset, producer_epoch);
            first_offset.iter_mut().for_each(|first| swap!(first));
        }
        EventKind::FollowerAppend {
            from,
            log_end_offset,
            ..
        } => swap!(from, log_end_offset),
        EventKind::FollowerProgress {
            known_to_leader, ..
        } => swap!(known_to_leader),
        EventKind::HighWatermark {
            high_watermark,
            last_stable_offset,
        } => swap!(high_watermark, last_stable_offset),
        EventKind::Transaction { producer_epoch, .. } => swap!(producer_epoch),
        EventKind::OffsetCommit { offset, .. } => swap!(offset),
        EventKind::UncommittedRead { offset, end_offset }
        | EventKind::Unlock {
            offset, end_offset, ..
        } => swap!(offset, end_offset),
        EventKind::Response {
            partitions,
            connection,
            ..
        } => {
            if let Some(connection) = connection {
                *connection = swap(*connection as i64) as u64;
            }
            for answer in partitions {
                answer.offset.iter_mut().for_each(|from| swap!(from));
                answer.end_offset.iter_mut().for_each(|end| swap!(end));
            }
        }
        _ => {}
    }
}

fn write_signed(codes: &mut Vec<u8>, value: i64) {
    varint::write(codes, (value << 1 ^ value >> 63) as u64);
}

fn read_signed(codes: &mut &[u8]) -> Option<i64> {
    let zigzag = varint::read(codes, 10)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
