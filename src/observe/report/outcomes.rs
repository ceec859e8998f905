//! Where a write's fate and what its producer was told part ways, and the transactions that keep consumers waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::view::PartitionView;
use crate::model::kafka::Offset;
use crate::model::state::Status;
use crate::model::wording::{counted, duration, listed, offsets, quoted};
use crate::observe::finding::{FindingKind, Findings, LISTED_OFFSETS};
use crate::observe::ledger::{Awaited, Cut, History, Kind, Ledger, Told, Write, WriteId};

/// What may yet be acknowledged, because a request about it is still in progress.
pub(super) fn awaited(ledger: &Ledger) -> BTreeSet<Awaited> {
    let awaited = ledger.awaited.iter().map(|(_, awaited)| match *awaited {
        Awaited::Retry(Some(id)) => Awaited::Write(id),
        other => other,
    });
    awaited.collect()
}

/// Joins neighbouring writes that have the same story, and gives each run's first write, its offsets and that story.
fn runs<'a, S: PartialEq>(
    writes: impl Iterator<Item = (&'a Write, S)>,
    start: Offset,
) -> Vec<(&'a Write, Range<Offset>, S)> {
    let mut runs: Vec<(&Write, Range<Offset>, S)> = Vec::new();
    let sender = |write: &Write| (write.producer_id, write.kind, write.acks, write.told);
    for (write, story) in writes {
        match runs.last_mut() {
            Some((first, range, same))
                if range.end == write.offset
                    && *same == story
                    && sender(first) == sender(write) =>
            {
                range.end = write.end();
            }
            _ => runs.push((write, write.offset.max(start)..write.end(), story)),
        }
    }
    runs
}

fn size(range: &Range<Offset>) -> u64 {
    (range.end - range.start) as u64
}

fn describe(history: &History, write: &Write, range: &Range<Offset>) -> String {
    let from = write.producer().map(|id| format!(" from producer id {id}"));
    let from = from.unwrap_or_default();
    format!("The write to {} {}{from}", history.id, offsets(range))
}

const ABORTED: &str = "it is aborted. A late abort struck the wrong transaction, which transaction protocol V2 \
    prevents; or else an unclean election took its commit marker, or an operator forced the abort.";

pub(super) fn lost(log: &PartitionView<'_>, findings: &mut Findings) {
    let aborted = log.with_status(Status::Aborted);
    lost_among(log.history, log.history.cut.values(), aborted, findings);
}

pub(super) fn lost_among<'a>(
    history: &History,
    cut: impl IntoIterator<Item = &'a Cut>,
    aborted: impl IntoIterator<Item = &'a Write>,
    findings: &mut Findings,
) {
    let id = &history.id;
    let cut = cut.into_iter().map(|cut| (&cut.write, Some(cut.by)));
    let aborted = aborted.into_iter().map(|write| (write, None));
    let promised = cut.chain(aborted).filter(|(write, _)| write.is_promised());
    for (write, range, by) in runs(promised, 0) {
        findings.add(
            FindingKind::Lost,
            Some(&id.topic),
            size(&range),
            |finding| {
                let promise = match (write.kind, write.acks) {
                    (Kind::Transactional, _) => "was acknowledged, as was its commit",
                    (_, 1) => "was acknowledged with acks=1",
                    _ => "was acknowledged with acks=all",
                };
                let election = by.map(|by| &history.branches[by as usize]);
                let fate = match election.map(|branch| (branch.leader, branch.unclean)) {
                    Some((broker, true)) => format!(
                        "broker {broker} won an unclean election without it. \
                     No producer setting survives that; keep unclean.leader.election.enable=false."
                    ),
                    Some((broker, false)) => format!(
                        "broker {broker} became leader before it had copied it. \
                     Use acks=all, with min.insync.replicas of 2 or more."
                    ),
                    None => ABORTED.into(),
                };
                let words = format!("{} {promise}, but {fate}", describe(history, write, &range));
                finding(words).at(
                    id,
                    [range.clone()],
                    election.map_or(write.seq, |branch| branch.seq),
                )
            },
        );
    }
}

fn heard(told: Told) -> String {
    match told {
        Told::Error(error) => format!("its producer was told {error}"),
        _ => "its producer got no reply".into(),
    }
}

pub(super) fn unacknowledged_writes(
    log: &PartitionView<'_>,
    awaited: &BTreeSet<Awaited>,
    findings: &mut Findings,
) {
    let history @ History { id, .. } = log.history;
    let unanswered = log.with_status(Status::Committed).filter(|write| {
        let id = WriteId {
            history: log.place,
            branch: write.branch,
            offset: write.offset,
        };
        write.acks != 0 && write.told != Told::Success && !awaited.contains(&Awaited::Write(id))
    });
    for (write, range, ()) in runs(unanswered.map(|write| (write, ())), history.start) {
        let kind = FindingKind::Unacknowledged;
        findings.add(kind, Some(&id.topic), size(&range), |finding| {
            let words = format!(
                "{} is committed, but {}. \
                 An application that takes this for a failure and sends it again makes a duplicate.",
                describe(history, write, &range),
                heard(write.told)
            );
            finding(words).at(id, [range.clone()], write.seq)
        });
    }
}

pub(super) fn unacknowledged_commits(
    ledger: &Ledger,
    awaited: &BTreeSet<Awaited>,
    findings: &mut Findings,
) {
    for (&seq, commit) in &ledger.transactions.unacknowledged {
        if awaited.contains(&Awaited::Commit(seq)) {
            continue;
        }
        // A commit is one finding, placed where it first wrote.
        let writes = || {
            let writes = commit.writes.iter();
            writes.filter_map(|id| Some((ledger.histories[id.history as usize].as_deref()?, id)))
        };
        let first = writes().next().map(|(history, _)| history);
        let topic = first.map(|history| &history.id.topic);
        findings.add(FindingKind::Unacknowledged, topic, 1, |finding| {
            let partitions: BTreeSet<_> = writes().map(|(history, _)| &history.id).collect();
            let place = first.map(|_| format!(" on {}", listed(partitions.iter(), partitions.len())));
            let mut finding = finding(format!(
                "The transaction of {}{} is committed, but {}. An application that takes this for a failure \
                 and does the work again makes duplicates; \
                 retry the commit, or resume from the offsets that it committed.",
                quoted(&commit.transactional_id),
                place.unwrap_or_default(),
                heard(commit.told)
            ));
            finding.seq = Some(seq);
            let Some(first) = first else {
                return finding;
            };
            let here = writes().filter(|(history, _)| history.id == first.id);
            let ranges = here.filter_map(|(history, id)| {
                let write = history.write_at(id.offset)?;
                (write.branch == id.branch).then(|| write.offset..write.end())
            });
            finding.at(&first.id, ranges, seq)
        });
    }
}

struct Open<'a> {
    first: &'a Write,
    ranges: Vec<Range<Offset>>,
    records: u64,
}

pub(super) fn open_transactions(
    log: &PartitionView<'_>,
    ledger: &Ledger,
    timestamp: i64,
    deleted: bool,
    findings: &mut Findings,
) {
    let history @ History { id, .. } = log.history;
    let begin = |first| Open {
        first,
        ranges: Vec::new(),
        records: 0,
    };
    // One whose records have been deleted still holds consumers back.
    let emptied = history.open().range(..history.start);
    let mut open: BTreeMap<i64, Open<'_>> = emptied
        .map(|(_, first)| (first.producer_id, begin(first)))
        .collect();
    for write in log.with_status(Status::Open) {
        let open = open.entry(write.producer_id).or_insert(begin(write));
        let range = write.offset.max(history.start)..write.end();
        open.records += size(&range);
        open.ranges
            .extend((open.ranges.len() < LISTED_OFFSETS).then_some(range));
    }
    let mut open: Vec<Open<'_>> = open.into_values().collect();
    open.sort_by_key(|open| open.first.offset);
    for (rank, open) in open.into_iter().enumerate() {
        let kind = FindingKind::OpenTransaction;
        let first = open.first;
        findings.add(kind, Some(&id.topic), open.records.max(1), |finding| {
            let later = log.with_status(Status::Committed).filter(|write| write.offset > first.offset);
            let waiting = counted(later.map(|write| write.records as u64).sum(), "committed record");
            let owner = ledger.transactions.owners.get(&first.producer_id);
            let name = owner.map(|owner| format!(" {}", quoted(&owner.transactional_id)));
            let outlook = match owner.map(|owner| &*owner.state) {
                _ if deleted => "That is how it stood when the topic was deleted.",
                Some("Ongoing") => {
                    "Its producer must commit or abort it; otherwise it lasts until transaction.timeout.ms, \
                     or until a new producer takes its transactional id."
                }
                Some("PrepareCommit" | "PrepareAbort") => {
                    "It is decided, but its marker is not yet written and replicated."
                }
                _ if !history.open().contains_key(&first.offset) => {
                    "Its marker is written, but not yet below the high watermark."
                }
                _ => "Its coordinator has no such transaction in progress, so it hangs: no time-out will end it.",
            };
            let words = format!(
                "The transaction{} (producer id {}) has been open on {id} for {} with {}, \
                 and {} read_committed consumers at offset {}, with {waiting} waiting behind it. {outlook}",
                name.unwrap_or_default(),
                first.producer_id,
                duration(timestamp - first.time_ms),
                counted(open.records, "record"),
                if rank == 0 { "stops" } else { "will stop" },
                first.offset.max(history.start),
            );
            finding(words).at(id, open.ranges, first.seq)
        });
    }
}

pub(super) fn dirty_reads(log: &PartitionView<'_>, findings: &mut Findings) {
    let history @ History { id, .. } = log.history;
    let aborted = log.with_status(Status::Aborted);
    let read = aborted.filter(|write| write.read_uncommitted);
    for (write, range, ()) in runs(read.map(|write| (write, ())), history.start) {
        findings.add(
            FindingKind::DirtyRead,
            Some(&id.topic),
            size(&range),
            |finding| {
                let reader = match Vec::from_iter(&history.uncommitted_readers)[..] {
                    [only] => format!("the consumer {}", quoted(only)),
                    _ => "a consumer".into(),
                };
                let words = format!(
                    "{} is aborted, but {reader} was given it, and may have acted on it. \
                 Set isolation.level=read_committed, or a share group's share.isolation.level; \
                 Java's default is read_uncommitted.",
                    describe(history, write, &range)
                );
                finding(words).at(id, [range.clone()], write.seq)
            },
        );
    }
}
