//! Finds the operations that are committed more than once in a topic, and says how that came about.

use std::hash::{DefaultHasher, Hasher};

use super::Identity;
use super::finding::{FindingKind, Findings};
use super::ledger::{Kind, Told, Write};
use super::snapshot::Log;
use super::wording::listed;
use crate::kafka::{Offset, TopicPartition};
use crate::state::Status;
use crate::trace::excerpt;

#[derive(Default)]
pub(super) struct Census {
    pub operations: u64,
    pub unidentified: u64,
}

/// One committed record. Sorting brings the copies of an operation together.
#[derive(Clone, Copy)]
struct Entry {
    fingerprint: (u64, u64),
    log: u32,
    write: u32,
    offset: Offset,
}

/// 128 bits, so that no two different records of a log that fits in memory share one by chance.
fn fingerprint(bytes: &[u8]) -> (u64, u64) {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    let first = hasher.finish();
    hasher.write_u8(0);
    (first, hasher.finish())
}

pub(super) fn find(
    logs: &[Log<'_>],
    identity: &Identity,
    payloads: bool,
    findings: &mut Findings,
) -> Census {
    let (mut entries, mut census) = (Vec::new(), Census::default());
    for (index, log) in logs.iter().enumerate() {
        let batches = log.batches.iter().zip(&log.statuses).enumerate();
        for (write, (batch, _)) in batches.filter(|(_, (_, status))| **status == Status::Committed)
        {
            batch.for_each_record(|offset, _, record| match identity.of(&record) {
                _ if offset < log.history.start => {}
                None => census.unidentified += 1,
                Some(name) => entries.push(Entry {
                    fingerprint: fingerprint(name),
                    log: index as u32,
                    write: write as u32,
                    offset,
                }),
            });
        }
    }
    let write = |entry: &Entry| &logs[entry.log as usize].history.writes[entry.write as usize];
    let age = |entry: &Entry| (write(entry).seq, entry.offset);
    entries.sort_unstable_by_key(|entry| entry.fingerprint);
    let mut repeated = Vec::new();
    for copies in entries.chunk_by_mut(|a, b| a.fingerprint == b.fingerprint) {
        census.operations += 1;
        if copies.len() > 1 {
            copies.sort_unstable_by_key(age);
            repeated.push((age(&copies[0]), &*copies));
        }
    }
    census.operations += census.unidentified;
    repeated.sort_unstable_by_key(|(age, _)| *age);
    for (_, copies) in repeated {
        let (first, second) = (&copies[0], &copies[1]);
        let (log, extra) = (&logs[first.log as usize], copies.len() as u64 - 1);
        let id = &log.history.id;
        findings.add(FindingKind::Duplicate, Some(&id.topic), extra, |finding| {
            let quoted = payloads.then(|| quote(log, first, identity));
            let words = format!(
                "{} {}{}, {}",
                places(copies, |entry| &logs[entry.log as usize].history.id),
                sameness(identity),
                quoted.unwrap_or_default(),
                cause(write(first), write(second), first.log == second.log)
            );
            let here = copies.iter().filter(|copy| copy.log == first.log);
            let offsets = here.map(|copy| copy.offset..copy.offset + 1);
            finding(words).at(id, offsets, write(second).seq)
        });
    }
    census
}

fn places<'a>(copies: &[Entry], id: impl Fn(&Entry) -> &'a TopicPartition) -> String {
    if copies.iter().all(|copy| copy.log == copies[0].log) {
        let offsets = listed(copies.iter().map(|copy| copy.offset));
        return format!("{} offsets {offsets}", id(&copies[0]));
    }
    let place = |copy: &Entry| format!("{} offset {}", id(copy), copy.offset);
    listed(copies.iter().map(place))
}

fn sameness(identity: &Identity) -> String {
    match identity {
        Identity::Record => "are the same record".into(),
        Identity::Key | Identity::Value => format!("have the same {identity}"),
        Identity::Header(name) => format!("have the same header {name:?}"),
    }
}

fn quote(log: &Log<'_>, entry: &Entry, identity: &Identity) -> String {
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

/// Of the first two copies. Only a missing reply points to a retry; otherwise a broker cannot tell one from a second operation.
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
                "from producer id {a} with the same sequence. The leader had forgotten the producer when its retry came; producer.id.expiration.ms must outlast delivery.timeout.ms."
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
