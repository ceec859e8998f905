//! Holds the producer state and the transaction index against a model that keeps every batch and works each answer out afresh.

use proptest::prelude::*;

use super::*;
use crate::model::kafka::{Producer, Sequence};
use crate::model::records::batch::HEADER;

#[derive(Clone, Copy, Debug)]
struct Entry {
    id: i64,
    epoch: i16,
    offset: Offset,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Data {
        sequence: i32,
        count: i32,
        transactional: bool,
    },
    Marker {
        committed: bool,
    },
}

#[derive(Clone, Debug)]
enum Step {
    /// `back` picks an earlier batch to repeat; otherwise the sequence is the expected one plus `gap`.
    Produce {
        id: i64,
        epoch_change: i16,
        back: Option<usize>,
        gap: i32,
        count: i32,
        transactional: bool,
    },
    End {
        id: i64,
        epoch_change: i16,
        committed: bool,
    },
    Truncate {
        batches: usize,
    },
    Delete {
        offsets: i64,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let rarely = |values| prop_oneof![6 => Just(0), 1 => values];
    let produce = (
        0..3i64,
        rarely(-1..2),
        prop::option::weighted(0.25, 0..8usize),
        rarely(-2..3),
        1..4,
        prop::bool::weighted(0.6),
    );
    prop_oneof![
        20 => produce.prop_map(|(id, change, back, gap, count, transactional)| Step::Produce { id, epoch_change: change as i16, back, gap, count, transactional }),
        5 => (0..3i64, 0..2i16, any::<bool>()).prop_map(|(id, epoch_change, committed)| Step::End { id, epoch_change, committed }),
        1 => (1..4usize).prop_map(|batches| Step::Truncate { batches }),
        1 => (1..6i64).prop_map(|offsets| Step::Delete { offsets }),
    ]
}

/// Only the header matters here.
fn batch(id: i64, epoch: i16, sequence: i32, count: i32, transactional: bool) -> Batch {
    let mut bytes = vec![0; HEADER];
    bytes[22] = if transactional { 0x10 } else { 0 };
    let producer = [
        &id.to_be_bytes()[..],
        &epoch.to_be_bytes(),
        &sequence.to_be_bytes(),
        &count.to_be_bytes(),
    ]
    .concat();
    bytes[HEADER - producer.len()..].copy_from_slice(&producer);
    Batch::new(bytes.into())
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Append,
    Duplicate(Offset),
    Stale,
    OutOfOrder(i32),
    TransactionOpen,
}

/// Producer id, first offset, and the marker's offset and kind if there is one.
type Span = (i64, Offset, Option<(Offset, bool)>);

#[derive(Default)]
struct Model(Vec<Entry>);

impl Model {
    fn epoch(&self, id: i64) -> Option<i16> {
        self.0
            .iter()
            .rfind(|entry| entry.id == id)
            .map(|entry| entry.epoch)
    }

    /// Sequence, count and offset, newest first.
    fn batches(&self, id: i64, epoch: i16) -> Vec<(i32, i32, Offset)> {
        let own = self
            .0
            .iter()
            .rev()
            .filter(|entry| entry.id == id && entry.epoch == epoch);
        own.filter_map(|entry| {
            if let Kind::Data {
                sequence, count, ..
            } = entry.kind
            {
                Some((sequence, count, entry.offset))
            } else {
                None
            }
        })
        .collect()
    }

    fn expected(&self, id: i64, epoch: i16) -> i32 {
        self.batches(id, epoch)
            .first()
            .map_or(0, |(sequence, count, _)| {
                ((i64::from(*sequence) + i64::from(*count)) % (1 << 31)) as i32
            })
    }

    fn transactions(&self) -> Vec<Span> {
        let mut all: Vec<Span> = Vec::new();
        for entry in &self.0 {
            match (
                entry.kind,
                all.iter_mut()
                    .find(|(id, _, end)| *id == entry.id && end.is_none()),
            ) {
                (
                    Kind::Data {
                        transactional: true,
                        ..
                    },
                    None,
                ) => all.push((entry.id, entry.offset, None)),
                (Kind::Marker { committed }, Some((.., end))) => {
                    *end = Some((entry.offset, committed))
                }
                _ => {}
            }
        }
        all
    }

    fn judge(
        &self,
        id: i64,
        epoch: i16,
        sequence: i32,
        count: i32,
        transactional: bool,
    ) -> Verdict {
        let Some(current) = self.epoch(id) else {
            return Verdict::Append;
        };
        let retried = self
            .batches(id, epoch)
            .into_iter()
            .take(5)
            .find(|seen| (seen.0, seen.1) == (sequence, count));
        match retried {
            _ if epoch < current => Verdict::Stale,
            Some((.., offset)) => Verdict::Duplicate(offset),
            None if sequence != self.expected(id, epoch) => {
                Verdict::OutOfOrder(self.expected(id, epoch))
            }
            None if !transactional
                && self
                    .transactions()
                    .iter()
                    .any(|(open, _, end)| *open == id && end.is_none()) =>
            {
                Verdict::TransactionOpen
            }
            None => Verdict::Append,
        }
    }
}

fn take(step: &Step, first_sequence: i32, log: &mut Log, model: &mut Model) {
    let offset = log.end_offset();
    match *step {
        Step::Produce {
            id,
            epoch_change,
            back,
            gap,
            count,
            transactional,
        } => {
            let epoch = (model.epoch(id).unwrap_or(1) + epoch_change).max(0);
            let next = if model.epoch(id).is_none() {
                first_sequence
            } else {
                model.expected(id, epoch)
            };
            let repeated = back.and_then(|back| model.batches(id, epoch).get(back).copied());
            let (sequence, count, _) =
                repeated.unwrap_or((next.wrapping_add(gap) & i32::MAX, count, 0));
            let batch = batch(id, epoch, sequence, count, transactional);
            let verdict = match log.producers().admit(&batch) {
                Admission::Append => Verdict::Append,
                Admission::Duplicate(first) => Verdict::Duplicate(first.offset),
                Admission::StaleEpoch { .. } => Verdict::Stale,
                Admission::OutOfOrder {
                    expected: Sequence(expected),
                } => Verdict::OutOfOrder(expected),
                Admission::TransactionOpen => Verdict::TransactionOpen,
            };
            assert_eq!(
                verdict,
                model.judge(id, epoch, sequence, count, transactional)
            );
            if verdict == Verdict::Append {
                log.append(
                    &Valid {
                        batch,
                        max_timestamp: 0,
                        log_append_time: false,
                    },
                    0,
                );
                model.0.push(Entry {
                    id,
                    epoch,
                    offset,
                    kind: Kind::Data {
                        sequence,
                        count,
                        transactional,
                    },
                });
            }
        }
        Step::End {
            id,
            epoch_change,
            committed,
        } => {
            let epoch = model.epoch(id).unwrap_or(0) + epoch_change;
            log.append_marker(
                Marker {
                    producer: Producer { id, epoch },
                    committed,
                    coordinator_epoch: 0,
                },
                0,
                0,
            );
            model.0.push(Entry {
                id,
                epoch,
                offset,
                kind: Kind::Marker { committed },
            });
        }
        Step::Truncate { batches } => {
            let keep = model.0.len().saturating_sub(batches);
            if let Some(first_cut) = model
                .0
                .get(keep)
                .filter(|entry| entry.offset >= log.start_offset())
            {
                log.truncate(first_cut.offset);
                model.0.truncate(keep);
            }
        }
        // The model forgets nothing, because deleting records must leave producer state as it is.
        Step::Delete { offsets } => log.delete_before((log.start_offset() + offsets).min(offset)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_log_agrees_with_the_model(
        steps in prop::collection::vec(step(), 1..80),
        first_sequence in prop_oneof![Just(0), i32::MAX - 6..=i32::MAX],
        cuts in prop::array::uniform2(0..100i64),
    ) {
        let (mut log, mut model) = (Log::default(), Model::default());
        for step in &steps {
            take(step, first_sequence, &mut log, &mut model);
            let (start, transactions) = (log.start_offset(), model.transactions());
            let [a, b] = cuts.map(|percent| start + (log.end_offset() + 1 - start) * percent / 100);
            let (from, to) = (a.min(b), a.max(b));

            for high_watermark in [from, to, log.end_offset()] {
                let unstable = transactions.iter().filter(|(.., end)| end.is_none_or(|(marker, _)| marker >= high_watermark));
                let expected = unstable.map(|(_, first, _)| *first).fold(high_watermark, i64::min).max(start);
                prop_assert_eq!(log.last_stable_offset(high_watermark), expected);
            }
            let mut aborted: Vec<_> = transactions.iter().filter(|(_, first, end)| *first < to && end.is_some_and(|(marker, committed)| !committed && marker >= from)).collect();
            aborted.sort_by_key(|(.., end)| *end);
            let listed: Vec<_> = log.transactions().aborted(from, to).map(|ended| (ended.producer_id, ended.first_offset)).collect();
            prop_assert_eq!(listed, aborted.iter().map(|(id, first, _)| (*id, *first)).collect::<Vec<_>>());
        }
    }
}
