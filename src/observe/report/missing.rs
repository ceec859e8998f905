//! What the logs and the trace show of why records are missing.

use super::Identity;
use super::contents::Sighting;
use super::identity::{Fingerprints, fingerprint};
use super::snapshot::Snapshot;
use super::view::{Place, TopicLife};
use crate::model::state::Status;
use crate::model::wording::{counted, quoted};
use crate::observe::ledger::Write;
use crate::observe::trace::{Event, EventKind};

/// So many of the missing records are looked for in the logs.
const SOUGHT: usize = 100;

impl Snapshot {
    /// `lacking` are the records that the `chosen` topics lack, if it is known which.
    /// Gives sentences, and the event that shows the cause best.
    pub(crate) fn why_missing(
        &self,
        chosen: impl Fn(&str) -> bool,
        lacking: Option<&[&Sighting]>,
        identity: &Identity,
        events: &[Event],
    ) -> (String, Option<u64>) {
        let sought = lacking.map(|lacking| {
            let lacking = lacking.iter().take(SOUGHT);
            Fingerprints::from_iter(lacking.map(|it| (it.operation(identity), ())))
        });
        for topic in self.topics(chosen) {
            for status in [Status::Aborted, Status::Open] {
                if let Some((first, count)) = uncommitted(&topic, status, sought.as_ref(), identity)
                {
                    let write = topic.write(first);
                    let place = format!("{} offset {}", topic.history(first).id, first.offset);
                    let fate = match status {
                        Status::Open => "is still open.".into(),
                        _ => abort_story(write, events),
                    };
                    let words = format!(
                        "{} with no committed copy reached the log, from {place}, in a transaction that {fate}",
                        counted(count, "record")
                    );
                    return (words, Some(write.seq));
                }
            }
        }
        never_written(events)
    }
}

/// The first of the records with this status that have no committed copy, and how many there are.
fn uncommitted(
    topic: &TopicLife<'_>,
    status: Status,
    sought: Option<&Fingerprints<()>>,
    identity: &Identity,
) -> Option<(Place, u64)> {
    let mut found = Fingerprints::default();
    topic.for_each_record(status, |place, record| {
        let name = fingerprint(identity.across_runs(&record));
        if sought.is_none_or(|sought| sought.contains_key(&name)) {
            found.entry(name).or_insert(place);
        }
    });
    topic.for_each_record(Status::Committed, |_, record| {
        found.remove(&fingerprint(identity.across_runs(&record)));
    });
    let first = found
        .values()
        .min_by_key(|it| (topic.write(**it).seq, it.offset))?;
    Some((*first, found.len() as u64))
}

/// As in `group "g" committed offset 4 of orders/0`.
fn offset_commit(event: &Event) -> Option<String> {
    let EventKind::OffsetCommit {
        group,
        offset,
        pending: false,
        ..
    } = &event.kind
    else {
        return None;
    };
    Some(format!(
        "group {} committed offset {offset} of {}/{}",
        quoted(group),
        event.topic.as_ref()?,
        event.partition?
    ))
}

fn abort_story(write: &Write, events: &[Event]) -> String {
    let mut later = events.iter().skip_while(|event| event.seq < write.seq);
    let reason = later.clone().find_map(|event| match &event.kind {
        EventKind::Transaction {
            producer_id,
            state,
            reason,
            ..
        } if *producer_id == write.producer_id && &**state == "PrepareAbort" => {
            Some(format!(" because {reason}"))
        }
        _ => None,
    });
    let sequel = later.find_map(offset_commit).map(|commit| {
        format!(" After that write, {commit}, so it will not read the input below that again.")
    });
    format!(
        "was aborted{}.{}",
        reason.unwrap_or_default(),
        sequel.unwrap_or_default()
    )
}

fn never_written(events: &[Event]) -> (String, Option<u64>) {
    let is_kill = |event: &Event| matches!(&event.kind, EventKind::Action { action, .. } if action == "crash-client");
    let is_fault = |event: &Event| matches!(&event.kind, EventKind::Fault { effect, .. } if effect != "observe");
    let commit = |event: &Event| Some((offset_commit(event)?, event.seq));
    let kill = events.iter().position(is_kill);
    let fault = events.iter().position(is_fault);
    let before_kill = kill.and_then(|at| events[..at].iter().rev().find_map(commit));
    let after_fault = fault.and_then(|at| events[at..].iter().find_map(commit));
    let (cause, seq) = match (before_kill, after_fault) {
        (Some((commit, seq)), _) => (
            format!(
                " Before the client was killed, {commit}, so its restart skipped all input below that."
            ),
            Some(seq),
        ),
        (_, Some((commit, seq))) => (
            format!(" After the fault, {commit}, so it will not read the input below that again."),
            Some(seq),
        ),
        _ => (String::new(), fault.map(|at| events[at].seq)),
    };
    (
        format!(
            "No log has what is missing: it was never sent, or was given up after an error.{cause}"
        ),
        seq,
    )
}
