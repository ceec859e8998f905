//! Finds the records that are lost because their batch was never stored.

use super::Identity;
use super::identity::{Fingerprints, fingerprint};
use super::view::TopicLife;
use crate::model::state::Status;
use crate::model::wording::{counted, listed};
use crate::observe::finding::{FindingKind, Findings};
use crate::observe::ledger::{History, Kind, Unstored};

pub(super) fn find(
    topic: &TopicLife<'_>,
    identity: &Identity,
    payloads: bool,
    findings: &mut Findings,
) {
    let mut promised = Vec::new();
    for history in topic.logs.iter().map(|log| log.history) {
        // A refused batch may have come again under a new epoch, and then have been deleted.
        let is_certain = |it: &Unstored| it.refusal.is_none() || it.write.offset >= history.start;
        let unstored = history.unstored.writes.values();
        let unstored = unstored.filter(|it| it.write.is_promised() && is_certain(it));
        promised.extend(unstored.map(|unstored| (history, unstored)));
    }
    if promised.is_empty() {
        return;
    }
    let mut committed = Fingerprints::default();
    topic.for_each_record(Status::Committed, |_, record| {
        committed.insert(fingerprint(identity.or_whole(record)), ());
    });
    for (history, unstored) in promised {
        let mut count = 0;
        let mut quotes = Vec::new();
        match &unstored.batch {
            Some(batch) => batch.for_each_record(|_, _, record| {
                topic.schemas.read(&record, |record| {
                    if !committed.contains_key(&fingerprint(identity.or_whole(record))) {
                        count += 1;
                        quotes.extend((payloads && count <= 5).then(|| identity.quote(record)));
                    }
                });
            }),
            None => count = unstored.write.records as usize,
        }
        let mut records = counted(count as u64, "record");
        if !quotes.is_empty() {
            records += &format!(" ({})", listed(quotes.iter(), count));
        }
        if count > 0 {
            add(history, unstored, count as u64, &records, findings);
        }
    }
}

/// For one whose batch was not kept.
pub(super) fn lost_in_full(history: &History, unstored: &Unstored, findings: &mut Findings) {
    if unstored.write.is_promised() {
        let count = unstored.write.records as u64;
        add(
            history,
            unstored,
            count,
            &counted(count, "record"),
            findings,
        );
    }
}

fn add(history: &History, unstored: &Unstored, count: u64, records: &str, findings: &mut Findings) {
    let id = &history.id;
    findings.add(FindingKind::Lost, Some(&id.topic), count, |finding| {
        finding(explain(history, unstored, records)).at(id, [], unstored.write.seq)
    });
}

fn explain(history: &History, Unstored { write, refusal, .. }: &Unstored, records: &str) -> String {
    let story = match refusal {
        Some(error) => format!(
            "was refused with {error}, and never stored. The producer's later sequences were stored from offset {}, \
             because a partition accepts any sequence from a producer that it does not know. \
             A client may take their success for that of this batch too",
            write.offset
        ),
        None => format!(
            "was acknowledged{}, but never stored. Its producer had already used that sequence for the batch at \
             offset {}, so the leader answered it as a retry, as Kafka does",
            if write.kind == Kind::Transactional {
                ", as was its commit"
            } else {
                ""
            },
            write.offset
        ),
    };
    format!(
        "A batch for {} from producer id {} with sequence {} {story}. That loses {records}.",
        history.id, write.producer_id, write.sequence
    )
}
