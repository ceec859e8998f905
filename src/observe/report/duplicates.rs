//! Finds the operations that are committed more than once in a topic, and says how that came about.

use std::collections::hash_map::Entry;
use std::ops::Range;

use super::Identity;
use super::identity::{Fingerprints, fingerprint};
use super::view::{Place, TopicLife};
use crate::model::kafka::Offset;
use crate::model::records::record::RawRecord;
use crate::model::state::Status;
use crate::model::wording::{listed, numbers, offsets, quoted};
use crate::observe::finding::{
    EXPLAINED, Finding, FindingKind, Findings, LISTED_OFFSETS, RecordLink,
};
use crate::observe::ledger::{Kind, Told, Write};

pub(super) struct OperationCount {
    pub operations: u64,
    pub unidentified: u64,
}

/// Operations that lie in a row in one batch, and again in another. That is one story, however many they are.
struct Repeated {
    operations: u64,
    /// The copies beyond the first, of them all.
    extra: u64,
    /// How many spans hold the copies.
    spans: usize,
    /// The first of those, as far as a finding will show them, and the last.
    listed: Vec<Span>,
}

/// Records in a row in one batch.
#[derive(Clone, Copy)]
struct Span {
    start: Place,
    end: Offset,
}

impl Span {
    fn of(start: Place) -> Self {
        let end = start.offset + 1;
        Self { start, end }
    }

    fn goes_on_with(&self, next: Place) -> bool {
        (self.start.log, self.start.write, self.end) == (next.log, next.write, next.offset)
    }

    fn offsets(&self) -> Range<Offset> {
        self.start.offset..self.end
    }
}

impl Repeated {
    fn new(first: Place, second: Place) -> Self {
        Self {
            operations: 1,
            extra: 1,
            spans: 2,
            listed: vec![Span::of(first), Span::of(second)],
        }
    }

    /// Takes in another operation, if both its copies follow those of the last.
    fn join(&mut self, first: Place, second: Place) -> bool {
        let [earlier, later] = &mut self.listed[..] else {
            return false;
        };
        let joins = self.spans == 2 && earlier.goes_on_with(first) && later.goes_on_with(second);
        if joins {
            earlier.end += 1;
            later.end += 1;
            self.operations += 1;
            self.extra += 1;
        }
        joins
    }

    fn add_copy(&mut self, copy: Place, room: usize) {
        self.extra += 1;
        let is_partial = |last: &Span| (last.offsets().count() as u64) < self.operations;
        match self.listed.last_mut() {
            Some(last) if is_partial(last) && last.goes_on_with(copy) => last.end += 1,
            _ => {
                self.spans += 1;
                self.listed.truncate(room - 1);
                self.listed.push(Span::of(copy));
            }
        }
    }
}

enum Seen {
    Once(Place),
    /// Its place among the repeated.
    Again(usize),
}

fn tally(topic: &TopicLife<'_>, identity: &Identity) -> (OperationCount, Vec<Repeated>) {
    let mut operations = Fingerprints::default();
    let mut last_of_key = Fingerprints::default();
    let mut repeated = Vec::<Repeated>::new();
    let mut unidentified = 0;
    topic.for_each_record(Status::Committed, |place, record| {
        let operation = identity.of(record).map(fingerprint);
        let key = record.key.filter(|_| topic.compacted);
        let changes_key = key
            .is_some_and(|key| last_of_key.insert(fingerprint(key), operation) != Some(operation));
        let Some(operation) = operation else {
            unidentified += 1;
            return;
        };
        let seen = match operations.entry(operation) {
            Entry::Vacant(vacant) => {
                vacant.insert(Seen::Once(place));
                return;
            }
            Entry::Occupied(occupied) => occupied.into_mut(),
        };
        match *seen {
            // The input may repeat itself on purpose.
            Seen::Once(first) if topic.write(place).is_input && topic.write(first).is_input => {}
            Seen::Again(_) if topic.write(place).is_input => {}
            Seen::Once(first) if !changes_key || topic.write(first).is_in_doubt() => {
                if !repeated.last_mut().is_some_and(|it| it.join(first, place)) {
                    repeated.push(Repeated::new(first, place));
                }
                *seen = Seen::Again(repeated.len() - 1);
            }
            Seen::Again(index) if !changes_key => {
                let room = if index < EXPLAINED {
                    LISTED_OFFSETS + 1
                } else {
                    2
                };
                repeated[index].add_copy(place, room);
            }
            // A compacted topic is a table, in which a key may return to an earlier value.
            _ => {}
        }
    });
    let operations = operations.len() as u64 + unidentified;
    let count = OperationCount {
        operations,
        unidentified,
    };
    (count, repeated)
}

pub(super) fn find(
    topic: &TopicLife<'_>,
    identity: &Identity,
    payloads: bool,
    findings: &mut Findings,
) -> OperationCount {
    let (count, repeated) = tally(topic, identity);
    for repeated in repeated {
        let kind = FindingKind::Duplicate;
        findings.add(kind, Some(topic.name()), repeated.extra, |finding| {
            let mut copies = repeated.listed;
            copies.sort_by_key(|copy| topic.write(copy.start).seq);
            let first = copies[0].start;
            let second = copies[1].start;
            let id = &topic.history(first).id;
            let here = || copies.iter().filter(|copy| copy.start.log == first.log);
            let places = if here().count() == copies.len() {
                let ranges = here().map(|copy| numbers(&copy.offsets()));
                format!("{id} offsets {}", listed(ranges, repeated.spans))
            } else {
                let place = |copy: &Span| {
                    let id = &topic.history(copy.start).id;
                    format!("{id} {}", offsets(&copy.offsets()))
                };
                listed(copies.iter().map(place), repeated.spans)
            };
            let more = if repeated.operations > 1 { ", …" } else { "" };
            let quote = |record: &RawRecord<'_>| {
                format!(
                    " ({}{more})",
                    topic.schemas.read(record, |it| identity.quote(it))
                )
            };
            let quoted = payloads.then(|| topic.batch(first).read_record(first.offset, quote));
            let quoted = quoted.flatten().unwrap_or_default();
            let created = |place: Place| {
                let batch = topic.batch(place);
                batch.read_record(place.offset, |record| batch.create_time_of(record))
            };
            let (same_partition, same_time) =
                (first.log == second.log, created(first) == created(second));
            let words = format!(
                "{places} {}{quoted}, {}",
                sameness(identity, repeated.operations),
                cause(
                    topic.write(first),
                    topic.write(second),
                    same_partition,
                    same_time
                )
            );
            let link = |&Span { start, .. }: &Span| {
                RecordLink::new(
                    &topic.history(start).id,
                    start.offset,
                    topic.write(start).seq,
                )
            };
            Finding {
                records: copies.iter().map(link).collect(),
                ..finding(words).at(id, here().map(Span::offsets), topic.write(second).seq)
            }
        });
    }
    count
}

fn sameness(identity: &Identity, operations: u64) -> String {
    let field = match identity {
        Identity::Header(name) => format!("header {}", quoted(name)),
        _ => identity.to_string(),
    };
    match (identity, operations) {
        (Identity::Record, 1) => "are the same record".into(),
        (Identity::Record, _) => format!("are copies of the same {operations} records"),
        (_, 1) => format!("have the same {field}"),
        _ => format!("are copies of {operations} records by their {field}"),
    }
}

/// Of the first two copies. Only a missing reply points to a retry;
/// otherwise a broker cannot tell one from a second operation.
pub(super) fn cause(
    first: &Write,
    second: &Write,
    same_partition: bool,
    same_time: bool,
) -> String {
    const UNLESS: &str =
        "If these are separate operations, choose an identity that tells them apart.";
    // A client library keeps a record's timestamp when it sends it again. An application mostly makes a new one.
    let resent = first.kind == Kind::Plain && same_partition && same_time;
    let transactional = first.kind == Kind::Transactional;
    let unanswered = first.is_in_doubt();
    let same_batch = |write: &Write| (write.producer_epoch, write.sequence);
    let (source, story) = match (first.producer(), second.producer()) {
        _ if first.seq == second.seq => {
            return format!("within one batch, so the application sent it twice. {UNLESS}");
        }
        (Some(a), Some(b))
            if a == b && same_partition && same_batch(first) == same_batch(second) =>
        {
            return format!(
                "from producer id {a} with the same sequence. The leader had forgotten the producer when its \
                 retry came; producer.id.expiration.ms must outlast delivery.timeout.ms."
            );
        }
        (Some(a), Some(b)) if a == b && resent && first.producer_epoch != second.producer_epoch => {
            (
                format!(
                    "producer id {a} at the epochs {} and {}",
                    first.producer_epoch, second.producer_epoch
                ),
                "The copies bear one timestamp, so the client library sent it again after it had raised its epoch. \
             Idempotence holds only within one epoch; a transaction would have aborted the first copy.",
            )
        }
        (Some(a), Some(b)) if a != b && resent && unanswered => (
            format!("producer ids {a} and {b}"),
            "The application or its client library sent it again under a new producer id; \
             idempotence covers only one producer's own retries.",
        ),
        (Some(a), Some(b)) if a != b => (
            format!("producer ids {a} and {b}"),
            "The application sent it again from a new producer; idempotence covers only one producer's own retries.",
        ),
        (Some(a), Some(_)) if transactional => (
            format!("separate sends of the transactional producer id {a}"),
            "The application sent it again; transactions make writes atomic, but do not notice a repeat.",
        ),
        (Some(a), Some(_)) => (
            format!("separate sends of producer id {a}"),
            "The application sent it again; idempotence covers only the producer's own retries.",
        ),
        _ if unanswered => (
            "a producer without idempotence".into(),
            "It looks like a retry, which enable.idempotence=true would have stored once.",
        ),
        _ => (
            "a producer without idempotence".into(),
            "The application sent it again.",
        ),
    };
    match first.told {
        _ if !unanswered => format!("from {source}. {story} {UNLESS}"),
        Told::Error(error) => {
            format!("from {source}; the first was answered with {error}. {story}")
        }
        Told::Nothing => format!("from {source}; the first got no reply. {story}"),
        Told::Success => format!("from {source}; the first commit got no success. {story}"),
    }
}
