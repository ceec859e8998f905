//! Finds the operations that are committed more than once in a topic, and says how that came about.

use std::collections::{HashMap, hash_map};
use std::hash::{BuildHasherDefault, DefaultHasher, Hasher};

use super::Identity;
use super::snapshot::PartitionView;
use crate::model::kafka::Offset;
use crate::model::state::Status;
use crate::model::wording::{excerpt, listed};
use crate::observe::finding::{EXPLAINED, FindingKind, Findings, LISTED_OFFSETS};
use crate::observe::ledger::{Kind, Told, Write};

pub(super) struct OperationCount {
    pub operations: u64,
    pub unidentified: u64,
}

/// Where a committed record is.
#[derive(Clone, Copy)]
struct Place {
    log: u32,
    write: u32,
    offset: Offset,
}

/// An operation with `extra` copies beyond the first. They are listed only as far as a finding will show them.
struct Repeated {
    copies: Vec<Place>,
    extra: u64,
}

/// 128 bits, so that no two different records of a log that fits in memory share one by chance.
fn fingerprint(bytes: &[u8]) -> (u64, u64) {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    let first = hasher.finish();
    hasher.write_u8(0);
    (first, hasher.finish())
}

/// A fingerprint is a hash already.
#[derive(Default)]
struct Unhashed(u64);

impl Hasher for Unhashed {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a fingerprint is two u64");
    }

    fn write_u64(&mut self, half: u64) {
        self.0 = half;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

enum Seen {
    Once(Place),
    /// Its place among the repeated.
    Again(usize),
}

fn tally(logs: &[PartitionView<'_>], identity: &Identity) -> (OperationCount, Vec<Repeated>) {
    let mut operations: HashMap<_, _, BuildHasherDefault<Unhashed>> = HashMap::default();
    let mut repeated = Vec::<Repeated>::new();
    let mut unidentified = 0;
    let mut note = |name: &[u8], entry: Place| {
        let seen = match operations.entry(fingerprint(name)) {
            hash_map::Entry::Vacant(vacant) => {
                vacant.insert(Seen::Once(entry));
                return;
            }
            hash_map::Entry::Occupied(occupied) => occupied.into_mut(),
        };
        match *seen {
            Seen::Once(first) => {
                *seen = Seen::Again(repeated.len());
                let copies = if repeated.len() < EXPLAINED {
                    vec![first, entry]
                } else {
                    Vec::new()
                };
                repeated.push(Repeated { copies, extra: 1 });
            }
            Seen::Again(index) => {
                let Repeated { copies, extra } = &mut repeated[index];
                *extra += 1;
                copies
                    .extend((index < EXPLAINED && copies.len() < LISTED_OFFSETS).then_some(entry));
            }
        }
    };
    for (log, view) in (0..).zip(logs) {
        let batches = (0..).zip(view.batches.iter().zip(&view.statuses));
        for (write, (batch, _)) in batches.filter(|(_, (_, status))| **status == Status::Committed)
        {
            batch.for_each_record(|offset, _, record| match identity.of(&record) {
                _ if offset < view.history.start => {}
                None => unidentified += 1,
                Some(name) => note(name, Place { log, write, offset }),
            });
        }
    }
    let operations = operations.len() as u64 + unidentified;
    let count = OperationCount {
        operations,
        unidentified,
    };
    (count, repeated)
}

/// `logs` are those of one topic.
pub(super) fn find(
    logs: &[PartitionView<'_>],
    identity: &Identity,
    payloads: bool,
    findings: &mut Findings,
) -> OperationCount {
    let (count, repeated) = tally(logs, identity);
    let log = |entry: &Place| &logs[entry.log as usize];
    let write = |entry: &Place| &log(entry).history.writes[entry.write as usize];
    for Repeated { mut copies, extra } in repeated {
        let topic = &logs[0].history.id.topic;
        findings.add(FindingKind::Duplicate, Some(topic), extra, |finding| {
            copies.sort_by_key(|entry| write(entry).seq);
            let first = &copies[0];
            let second = &copies[1];
            let id = &log(first).history.id;
            let total = extra as usize + 1;
            let here = || copies.iter().filter(|copy| copy.log == first.log);
            let places = if here().count() == copies.len() {
                let offsets = listed(here().map(|copy| copy.offset), total);
                format!("{id} offsets {offsets}")
            } else {
                let place =
                    |copy: &Place| format!("{} offset {}", log(copy).history.id, copy.offset);
                listed(copies.iter().map(place), total)
            };
            let quoted = payloads.then(|| quote(log(first), first, identity));
            let words = format!(
                "{places} {}{}, {}",
                sameness(identity),
                quoted.unwrap_or_default(),
                cause(write(first), write(second), first.log == second.log)
            );
            let offsets = here().map(|copy| copy.offset..copy.offset + 1);
            finding(words).at(id, offsets, write(second).seq)
        });
    }
    count
}

fn sameness(identity: &Identity) -> String {
    match identity {
        Identity::Record => "are the same record".into(),
        Identity::Key | Identity::Value => format!("have the same {identity}"),
        Identity::Header(name) => format!("have the same header {name:?}"),
    }
}

fn quote(log: &PartitionView<'_>, entry: &Place, identity: &Identity) -> String {
    let mut quoted = String::new();
    log.batches[entry.write as usize].for_each_record(|offset, _, record| {
        let shown = match identity {
            Identity::Record => record.value,
            _ => identity.of(&record),
        };
        if let Some(shown) = shown.filter(|_| offset == entry.offset) {
            quoted = format!(" ({:?})", excerpt(shown, 80));
        }
    });
    quoted
}

/// Of the first two copies. Only a missing reply points to a retry;
/// otherwise a broker cannot tell one from a second operation.
fn cause(first: &Write, second: &Write, same_partition: bool) -> String {
    const UNLESS: &str =
        "If these are separate operations, choose an identity that tells them apart.";
    let transactional = first.kind == Kind::Transactional;
    let unanswered = !first.is_promised() && first.acks != 0;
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
