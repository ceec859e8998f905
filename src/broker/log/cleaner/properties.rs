//! Holds what a read_committed consumer gets from a cleaned log against a model that keeps every record.

use proptest::prelude::*;

use super::*;
use crate::broker::log::ValidBatch;
use crate::model::kafka::Producer;
use crate::model::records::batch::{LENGTH, Marker};
use crate::model::records::record;

#[derive(Clone, Debug)]
enum Step {
    /// Keys, each with whether it has a value. It is in a transaction if it has a producer.
    Write(Option<i64>, Vec<(u8, bool)>),
    End(i64, bool),
    Clean {
        delete_retention_ms: i64,
    },
    Truncate {
        batches: usize,
    },
    Delete {
        offsets: i64,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let records = prop::collection::vec((0..4u8, prop::bool::weighted(0.7)), 1..4);
    prop_oneof![
        10 => (prop::option::weighted(0.7, 0..2i64), records).prop_map(|(id, records)| Step::Write(id, records)),
        8 => (0..2i64, any::<bool>()).prop_map(|(id, committed)| Step::End(id, committed)),
        8 => (0..4i64).prop_map(|delete_retention_ms| Step::Clean { delete_retention_ms }),
        1 => (0..6usize).prop_map(|batches| Step::Truncate { batches }),
        1 => (1..6i64).prop_map(|offsets| Step::Delete { offsets }),
    ]
}

/// An offset, a key, and whether it has a value.
type Entry = (Offset, u8, bool);

#[derive(Default)]
struct Model {
    records: Vec<(Option<i64>, Entry)>,
    markers: Vec<(Offset, i64, bool)>,
}

impl Model {
    fn committed(&self, from: Offset, to: Offset) -> Vec<Entry> {
        let is_committed = |id: i64, offset: Offset| {
            let mut markers = self.markers.iter();
            let end = markers.find(|(at, own, _)| *at > offset && *own == id);
            end.is_some_and(|(.., committed)| *committed)
        };
        let records = self.records.iter().filter(|(id, (offset, ..))| {
            (from..to).contains(offset) && id.is_none_or(|id| is_committed(id, *offset))
        });
        records.map(|(_, entry)| *entry).collect()
    }
}

fn batch(producer_id: Option<i64>, records: &[(u8, bool)]) -> ValidBatch {
    let content = |&(key, has_value): &(u8, bool)| {
        record::content(Some(&[key]), has_value.then_some(b"v"), &[])
    };
    let contents = Vec::from_iter(records.iter().map(content));
    let stamped = Vec::from_iter(contents.iter().map(|it| (0, it.as_slice())));
    let mut bytes = Batch::from_records(&stamped).bytes().to_vec();
    if let Some(id) = producer_id {
        bytes[22] = 0x10;
        bytes[43..51].copy_from_slice(&id.to_be_bytes());
        bytes[51..57].fill(0);
    }
    ValidBatch {
        batch: Batch::new(bytes.into()),
        max_timestamp: 0,
        log_append_time: false,
    }
}

fn round(log: &Log, timestamp: i64, delete_retention_ms: i64) -> Round {
    Round {
        first_uncleanable_offset: log.last_stable_offset(log.end),
        high_watermark: log.end,
        timestamp,
        delete_retention_ms,
        room: usize::MAX,
    }
}

fn apply(step: &Step, timestamp: i64, log: &mut Log, model: &mut Model) {
    let end = log.end;
    match *step {
        Step::Write(id, ref records) => {
            log.append(&batch(id, records), 0);
            let entries = (end..)
                .zip(records)
                .map(|(offset, it)| (id, (offset, it.0, it.1)));
            model.records.extend(entries);
        }
        Step::End(id, committed) => {
            let marker = Marker {
                producer: Producer::new(id, i16::from(committed)),
                committed,
                coordinator_epoch: 0,
            };
            log.append_marker(marker, 0, timestamp);
            model.markers.push((end, id, committed));
        }
        Step::Clean {
            delete_retention_ms,
        } => {
            let count = |log: &Log| log.batches_from(0).map(|it| it.count() as u64).sum::<u64>();
            let before = count(log);
            let removed = log
                .clean(round(log, timestamp, delete_retention_ms))
                .unwrap();
            assert_eq!(removed.count, before - count(log));
            let listed = removed.ranges.iter().map(|[from, end]| (end - from) as u64);
            assert_eq!(listed.sum::<u64>(), removed.count);
        }
        Step::Truncate { batches } => {
            let cut = log
                .written_from(0)
                .nth_back(batches)
                .map(Batch::base_offset);
            if let Some(cut) = cut.filter(|cut| *cut >= log.start) {
                log.truncate(cut);
                model.records.retain(|(_, (offset, ..))| *offset < cut);
                model.markers.retain(|(offset, ..)| *offset < cut);
            }
        }
        Step::Delete { offsets } => {
            log.delete_before((log.start + offsets).min(log.last_stable_offset(end)))
        }
    }
}

fn split(mut bytes: &[u8]) -> Vec<Batch> {
    let mut batches = Vec::new();
    while let Some(length) = bytes.get(LENGTH) {
        let size = LENGTH.end + u32::from_be_bytes(length.try_into().unwrap()) as usize;
        batches.push(Batch::new(bytes.split_off(..size).unwrap().to_vec().into()));
    }
    batches
}

/// As Java's consumer does it: a producer's batches are skipped from a listed abort up to its marker.
fn consume(log: &Log, max_bytes: usize) -> Vec<Entry> {
    let stable = log.last_stable_offset(log.end);
    let mut entries = Vec::new();
    let mut position = log.start;
    while position < stable {
        let slice = log.read(position, stable, max_bytes, true);
        let reached = slice
            .end_offset
            .expect("every fetch brings the consumer further");
        let mut listed = Vec::from_iter(log.aborted(position, reached));
        let mut aborting = BTreeSet::new();
        for batch in split(&slice.pieces.concat()) {
            let id = batch.claimed_producer().id;
            let begun = listed.extract_if(.., |it| it.first_offset < batch.end_offset());
            aborting.extend(begun.map(|it| it.producer_id));
            if batch.marker().is_some_and(|it| !it.committed) {
                aborting.remove(&id);
            }
            batch.for_each_record(|offset, _, record| {
                if offset >= position && !batch.is_control() && !aborting.contains(&id) {
                    entries.push((offset, record.key.unwrap()[0], record.value.is_some()));
                }
            });
        }
        position = reached;
    }
    entries
}

/// The offset of each key's value.
fn table(entries: &[Entry]) -> BTreeMap<u8, Offset> {
    let last = BTreeMap::from_iter(entries.iter().map(|it| (it.1, it)));
    let values = last.into_values().filter(|(.., has_value)| *has_value);
    values.map(|(offset, key, _)| (*key, *offset)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_consumer_restores_the_same_table(steps in prop::collection::vec(step(), 1..50), max_bytes in 0..500usize) {
        let mut log = Log::default();
        let mut model = Model::default();
        for (timestamp, step) in (0..).zip(&steps) {
            apply(step, timestamp, &mut log, &mut model);

            let written = model.committed(log.start, log.last_stable_offset(log.end));
            let read = consume(&log, max_bytes);
            prop_assert_eq!(table(&read), table(&written));
            prop_assert!(read.iter().all(|entry| written.contains(entry)));

            let dirty = log.first_dirty_offset();
            let (cleaned, rest) = read.split_at(read.partition_point(|it| it.0 < dirty));
            prop_assert_eq!(BTreeSet::from_iter(cleaned.iter().map(|it| it.1)).len(), cleaned.len());
            prop_assert_eq!(rest, &written[written.partition_point(|it| it.0 < dirty)..]);

            prop_assert_eq!(log.size(), log.batches_from(0).map(Batch::size).sum::<usize>());
            let rewritten = log.cleaned.batches.iter().map(|it| log.rewritten_size_of(it));
            prop_assert_eq!(log.cleaned.rewritten_size, rewritten.sum::<usize>());
        }
    }
}

#[test]
fn a_round_without_room_changes_nothing() {
    let mut log = Log::default();
    log.append(&batch(None, &[(0, true), (0, true)]), 0);
    let memory = log.memory();
    let roomy = round(&log, 0, 0);

    assert!(log.clean(Round { room: 10, ..roomy }).is_err());
    assert_eq!((consume(&log, 0).len(), log.memory()), (2, memory));

    assert_eq!(log.clean(roomy).unwrap().ranges, [[0, 1]]);
    assert!(log.memory() > memory + log.size());
}
