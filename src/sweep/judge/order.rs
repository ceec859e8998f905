//! Which records are in an order, and which of them have changed places.

use std::collections::{BTreeMap, BTreeSet};

use super::ByHash;
use super::holdings::Owed;
use super::inputs::Inputs;
use crate::model::kafka::{Name, TopicPartition};
use crate::model::records::parts::hash;
use crate::observe::report::Stored;
use crate::sweep::run::recording::{RecordedLog, Recording};

/// Records that first appear in this order.
#[derive(Default)]
pub(super) struct Lane {
    /// Among the owed.
    pub places: Vec<usize>,
    /// Whether they may have come a way on which Kafka keeps no order.
    pub is_doubtful: bool,
}

/// Kafka orders only what one writer sends under one key, and a program only what it has from one partition.
/// A share group keeps no order at all.
/// With `is_promised`, the user has said that there is an order, so what has no key takes that of its input.
/// What the writer's process reads does not tell a record's way, since an outbox takes it from one process to another.
pub(super) fn lanes<'a>(
    owed: impl Iterator<Item = (usize, &'a Owed)>,
    is_promised: bool,
    run: &Recording,
    inputs: &Inputs,
) -> Vec<Lane> {
    let mut owed = owed.peekable();
    let Some((_, first)) = owed.peek() else {
        return Vec::new();
    };
    let output = &first.example.partition.topic;
    let homes = homes(run, output);
    let shared = run
        .logs
        .iter()
        .flat_map(|log| log.shared.iter().map(|index| (&log.name, *index)));
    let shared = BTreeSet::from_iter(shared);
    let (queues, fetched) = (&run.reads.shared, &run.reads.fetched);
    let has_source = |topics: &BTreeSet<Name>| topics.iter().any(|it| it != output);
    let is_relayed = |log: &RecordedLog| {
        log.name != *output && queues.contains(&log.name) && !log.records.is_empty()
    };
    let passes_a_queue = run.logs.iter().any(is_relayed);
    let mut lanes = BTreeMap::<u64, Lane>::new();
    for (place, Owed { example, input, .. }) in owed {
        let input = input.map(|id| &inputs.records[id as usize]);
        let (id, writer) = (&example.partition, example.producer_id());
        let mut may_be_mixed = false;
        let lane = match (example.raw().key, input) {
            (Some(key), _) if is_promised => hash((&id.topic, key)),
            (Some(key), Some(input)) => hash((&id.topic, key, writer, &input.partition)),
            (Some(key), None) => {
                let has_one_writer =
                    writer.is_some() || !shared.contains(&(&id.topic, id.partition));
                let home = homes.as_ref().map(|it| it.get(&hash(Some(key))));
                if !has_one_writer || matches!(home, Some(None)) {
                    continue;
                }
                may_be_mixed = matches!(home, Some(Some(None)));
                hash((&id.topic, key, writer))
            }
            (None, _) if is_promised => hash(input.map(|it| (it.raw().key, &it.partition))),
            (None, _) => continue,
        };
        let (may_be_queued, may_be_fetched) = match input.map(|it| &it.partition.topic) {
            Some(topic) => (
                passes_a_queue || queues.contains(topic),
                fetched.contains(topic),
            ),
            None => (has_source(queues), has_source(fetched)),
        };
        let may_be_queued = may_be_queued && !is_promised;
        if !may_be_queued || may_be_fetched {
            let lane = lanes.entry(lane).or_default();
            lane.places.push(place);
            lane.is_doubtful |= may_be_queued || may_be_mixed;
        }
    }
    lanes.retain(|_, lane| lane.places.len() > 1);
    lanes.into_values().collect()
}

/// For each key that the program reads, its partition if it has only one. `None` if it reads only one in all.
fn homes<'a>(run: &'a Recording, output: &str) -> Option<ByHash<Option<&'a TopicPartition>>> {
    let is_source = |id: &TopicPartition| *id.topic != *output && run.reads.given.contains(id);
    run.reads.given.iter().filter(|id| is_source(id)).nth(1)?;
    let mut homes = ByHash::default();
    let records = run
        .logs
        .iter()
        .flat_map(|log| log.inputs.iter().chain(&log.records));
    for record in records.filter(|it| is_source(&it.partition)) {
        let home = homes
            .entry(hash(record.raw().key))
            .or_insert(Some(&record.partition));
        home.take_if(|known| **known != record.partition);
    }
    Some(homes)
}

/// For each record that comes too early or in another partition: the one that should come before it, and itself.
/// A record that is not there is in no wrong place.
pub(super) fn swaps<'a>(lane: &Lane, firsts: &[Option<&'a Stored>]) -> Vec<[&'a Stored; 2]> {
    let mut swaps = Vec::new();
    let mut records = lane.places.iter().filter_map(|place| firsts[*place]);
    let Some(mut latest) = records.next() else {
        return swaps;
    };
    for record in records {
        match latest.partition == record.partition && latest.offset < record.offset {
            true => latest = record,
            false => swaps.push([latest, record]),
        }
    }
    swaps
}
