//! Holds the producer state and the transaction index against a model.
//! The model keeps every batch and works each answer out afresh.

use proptest::prelude::*;

use super::*;
use crate::model::kafka::Producer;
use crate::model::records::batch::HEADER;

#[derive(Clone, Copy, Debug)]
struct Entry {
    producer: Producer,
    offset: Offset,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Data(Data),
    Marker { committed: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Data {
    sequence: i32,
    count: i32,
    transactional: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Produce(Produce),
    End { id: i64, bump: i16, committed: bool },
    Truncate { batches: usize },
    Delete { offsets: i64 },
}

#[derive(Clone, Copy, Debug)]
struct Produce {
    id: i64,
    epoch_change: i16,
    /// Picks an earlier batch to repeat; otherwise the sequence is the expected one plus `gap`.
    back: Option<usize>,
    gap: i32,
    count: i32,
    transactional: bool,
}

prop_compose! {
    fn produce()(
        id in 0..3i64,
        epoch_change in prop_oneof![6 => Just(0), 1 => -1..2i16],
        back in prop::option::weighted(0.25, 0..8usize),
        gap in prop_oneof![6 => Just(0), 1 => -2..3],
        count in 1..4,
        transactional in prop::bool::weighted(0.6),
    ) -> Step {
        Step::Produce(Produce { id, epoch_change, back, gap, count, transactional })
    }
}

fn step() -> impl Strategy<Value = Step> {
    let end = (0..3i64, 0..2i16, any::<bool>());
    prop_oneof![
        20 => produce(),
        5 => end.prop_map(|(id, bump, committed)| Step::End { id, bump, committed }),
        1 => (1..4usize).prop_map(|batches| Step::Truncate { batches }),
        1 => (1..6i64).prop_map(|offsets| Step::Delete { offsets }),
    ]
}

/// Only the header matters here.
fn batch(producer: Producer, data: Data) -> ValidBatch {
    let mut bytes = vec![0; HEADER];
    bytes[22] = if data.transactional { 0x10 } else { 0 };
    bytes[23..27].copy_from_slice(&(data.count - 1).to_be_bytes());
    let fields = [
        &producer.id.to_be_bytes()[..],
        &producer.epoch.to_be_bytes(),
        &data.sequence.to_be_bytes(),
        &data.count.to_be_bytes(),
    ]
    .concat();
    bytes[HEADER - fields.len()..].copy_from_slice(&fields);
    ValidBatch {
        batch: Batch::new(bytes.into()),
        max_timestamp: 0,
        log_append_time: false,
    }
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
    fn push(&mut self, producer: Producer, offset: Offset, kind: Kind) {
        self.0.push(Entry {
            producer,
            offset,
            kind,
        });
    }

    fn epoch(&self, id: i64) -> Option<i16> {
        let last = self.0.iter().rfind(|entry| entry.producer.id == id)?;
        Some(last.producer.epoch)
    }

    /// With their offsets, newest first.
    fn batches(&self, producer: Producer) -> impl Iterator<Item = (Data, Offset)> {
        self.0
            .iter()
            .rev()
            .filter_map(move |entry| match entry.kind {
                Kind::Data(data) if entry.producer == producer => Some((data, entry.offset)),
                _ => None,
            })
    }

    fn expected(&self, producer: Producer) -> i32 {
        let Some((last, _)) = self.batches(producer).next() else {
            return 0;
        };
        ((i64::from(last.sequence) + i64::from(last.count)) % (1 << 31)) as i32
    }

    fn transactions(&self) -> Vec<Span> {
        let mut all: Vec<Span> = Vec::new();
        for entry in &self.0 {
            let id = entry.producer.id;
            match (entry.kind, all.iter_mut().find(|span| is_open(span, id))) {
                (Kind::Data(data), None) if data.transactional => {
                    all.push((id, entry.offset, None))
                }
                (Kind::Marker { committed }, Some((.., end))) => {
                    *end = Some((entry.offset, committed))
                }
                _ => {}
            }
        }
        all
    }

    fn judge(&self, producer: Producer, data: Data) -> Verdict {
        let Some(current) = self.epoch(producer.id) else {
            return Verdict::Append;
        };
        let same = |seen: &Data| seen.sequence == data.sequence && seen.count == data.count;
        let retried = self.batches(producer).take(5).find(|(seen, _)| same(seen));
        let expected = self.expected(producer);
        let transactions = self.transactions();
        let in_transaction = transactions.iter().any(|span| is_open(span, producer.id));
        match retried {
            _ if producer.epoch < current => Verdict::Stale,
            Some((_, offset)) => Verdict::Duplicate(offset),
            None if data.sequence != expected => Verdict::OutOfOrder(expected),
            None if in_transaction && !data.transactional => Verdict::TransactionOpen,
            None => Verdict::Append,
        }
    }
}

fn is_open((owner, _, end): &Span, id: i64) -> bool {
    *owner == id && end.is_none()
}

fn apply(step: &Step, first_sequence: i32, log: &mut Log, model: &mut Model) {
    let offset = log.end_offset();
    match *step {
        Step::Produce(step) => {
            let known_epoch = model.epoch(step.id);
            let epoch = (known_epoch.unwrap_or(1) + step.epoch_change).max(0);
            let producer = Producer::new(step.id, epoch);
            let next = known_epoch.map_or(first_sequence, |_| model.expected(producer));
            let mut data = Data {
                sequence: next.wrapping_add(step.gap) & i32::MAX,
                count: step.count,
                transactional: step.transactional,
            };
            if let Some((earlier, _)) = step.back.and_then(|back| model.batches(producer).nth(back))
            {
                data.sequence = earlier.sequence;
                data.count = earlier.count;
            }
            let valid = batch(producer, data);
            let verdict = match log.producers().admit(&valid.batch, 0) {
                Admission::Append => Verdict::Append,
                Admission::Duplicate(first) => Verdict::Duplicate(first.offset),
                Admission::StaleEpoch { .. } => Verdict::Stale,
                Admission::OutOfOrder { expected } => Verdict::OutOfOrder(expected.0),
                Admission::TransactionOpen => Verdict::TransactionOpen,
            };
            assert_eq!(verdict, model.judge(producer, data));
            if verdict == Verdict::Append {
                log.append(&valid, 0);
                model.push(producer, offset, Kind::Data(data));
            }
        }
        Step::End {
            id,
            bump,
            committed,
        } => {
            let producer = Producer::new(id, model.epoch(id).unwrap_or(0) + bump);
            let marker = Marker {
                producer,
                committed,
                coordinator_epoch: 0,
            };
            log.append_marker(marker, 0, 0);
            model.push(producer, offset, Kind::Marker { committed });
        }
        Step::Truncate { batches } => {
            let keep = model.0.len().saturating_sub(batches);
            if let Some(first_cut) = model.0.get(keep)
                && first_cut.offset >= log.start_offset()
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
        let mut log = Log::default();
        let mut model = Model::default();
        for step in &steps {
            apply(step, first_sequence, &mut log, &mut model);
            let start = log.start_offset();
            let transactions = model.transactions();
            let mut cuts = cuts.map(|percent| start + (log.end_offset() + 1 - start) * percent / 100);
            cuts.sort();
            let [from, to] = cuts;

            for high_watermark in [from, to, log.end_offset()] {
                let is_unstable = |(.., end): &&Span| end.is_none_or(|(marker, _)| marker >= high_watermark);
                let unstable = transactions.iter().filter(is_unstable);
                let expected = unstable.map(|(_, first, _)| *first).fold(high_watermark, i64::min).max(start);
                prop_assert_eq!(log.last_stable_offset(high_watermark), expected);
            }
            let mut aborted = transactions;
            aborted.retain(|(_, first, end)| *first < to && matches!(end, Some((marker, false)) if *marker >= from));
            aborted.sort_by_key(|(.., end)| *end);
            let expected = aborted.iter().map(|(id, first, _)| (*id, *first));
            let listed = log.transactions().aborted(from, to).map(|ended| (ended.producer_id, ended.first_offset));
            prop_assert_eq!(Vec::from_iter(listed), Vec::from_iter(expected));
        }
    }

    /// Expiry, which the model lacks, is among the steps here.
    #[test]
    fn after_a_truncation_the_producers_are_those_that_the_rest_adds_up_to(
        steps in prop::collection::vec((step(), prop::option::weighted(0.3, 0..6i64), 0..20u8), 1..80),
    ) {
        let mut log = Log::default();
        for (step, cut, expiry) in steps {
            match step {
                Step::Produce(Produce { id, gap, count, transactional, .. }) => {
                    let data = Data { sequence: gap.abs(), count, transactional };
                    log.append(&batch(Producer::new(id, 0), data), 0);
                }
                Step::End { id, bump, committed } => {
                    let marker = Marker { producer: Producer::new(id, bump), committed, coordinator_epoch: 0 };
                    log.append_marker(marker, 0, 0);
                }
                Step::Delete { offsets } => log.delete_before((log.start + offsets).min(log.end)),
                Step::Truncate { .. } => {}
            }
            if expiry == 0 {
                log.expire_producers(0);
            }
            let Some(back) = cut.map(|back| log.end - 1 - back).filter(|offset| *offset >= 0) else { continue };
            let boundary = log.written_from(back).next().map_or(back, |it| it.base_offset().min(back));
            log.truncate(boundary);

            let mut expected = log.deleted.clone();
            log.batches.iter().for_each(|batch| _ = expected.apply(batch));
            prop_assert_eq!(Vec::from_iter(log.producers.iter()), Vec::from_iter(expected.iter()));
            let open = expected.iter().filter_map(|(id, state)| Some((state.transaction_first_offset?, id)));
            let mut open = Vec::from_iter(open);
            open.sort();
            prop_assert_eq!(Vec::from_iter(log.transactions.open()), open);
        }
    }
}
