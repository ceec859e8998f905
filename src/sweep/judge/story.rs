//! What the events show of how a record was lost or doubled. Where they show no cause, none is given.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::calls::{called_again, failed_call};
use super::demands::Demands;
use crate::model::input;
use crate::model::kafka::{Api, Offset, TopicPartition};
use crate::model::state::Status;
use crate::model::wording::{joined, quoted};
use crate::observe::finding::{Finding, FindingKind};
use crate::observe::report::Stored;
use crate::observe::trace::{Answer, Event, EventKind, Unlocking};
use crate::sweep::run::recording::Recording;

/// Failures of one kind and one cause are one group, in whichever outputs they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FailureOrigin {
    #[default]
    Unknown,
    LostWrite,
    Uncommitted,
    Refused,
    FailedCall,
    CommittedFirst,
    Skipped,
    SentAgain,
    CalledAgain,
    Replay,
}

#[derive(Default)]
pub(super) struct Story {
    pub origin: FailureOrigin,
    pub words: String,
    /// The event that shows it best.
    pub seq: Option<u64>,
}

/// One whose events show no cause.
impl From<String> for Story {
    fn from(words: String) -> Self {
        Self {
            words,
            ..Self::default()
        }
    }
}

/// Records that a Fetch brought.
#[derive(Clone)]
pub(super) struct Handout {
    seq: u64,
    partition: TopicPartition,
    offsets: Range<Offset>,
}

impl Handout {
    pub(super) fn begins(&self, id: &TopicPartition) -> bool {
        self.partition == *id && self.offsets.start == 0
    }

    fn has(&self, record: &Stored) -> bool {
        self.partition == record.partition && self.offsets.contains(&record.offset)
    }
}

pub(super) fn answers(
    run: &Recording,
    wanted: Api,
) -> impl DoubleEndedIterator<Item = (u64, &Answer)> {
    run.events.iter().flat_map(move |event| {
        let answers = match &event.kind {
            EventKind::Response {
                api,
                sent: true,
                partitions,
                ..
            } if *api == wanted || api.is_fetch() && wanted.is_fetch() => &partitions[..],
            _ => &[],
        };
        answers.iter().map(|answer| (event.seq, answer))
    })
}

pub(super) fn handouts(run: &Recording) -> impl Iterator<Item = Handout> {
    answers(run, Api::Fetch).filter_map(|(seq, answer)| {
        let partition = TopicPartition::new(answer.topic.clone(), answer.partition);
        let offsets = answer.offset?..answer.end_offset?;
        Some(Handout {
            seq,
            partition,
            offsets,
        })
    })
}

pub(super) fn was_given(run: &Recording, id: &TopicPartition) -> bool {
    run.reads.given.contains(id) || handouts(run).any(|it| it.partition == *id)
}

/// Those to which the program itself has appended.
fn written_topics(run: &Recording) -> BTreeSet<&str> {
    let is_own_write = |event: &&Event| {
        matches!(event.kind, EventKind::Append { .. })
            && event.client_id.as_deref() != Some(input::CLIENT_ID)
    };
    run.events
        .iter()
        .filter(is_own_write)
        .filter_map(|event| event.topic.as_deref())
        .collect()
}

/// A topic that the program only reads, that is not ignored, and from which retention has deleted records.
pub(super) fn expired_input<'a>(demands: &Demands, run: &'a Recording) -> Option<&'a str> {
    let is_expiry = |event: &&Event| match &event.kind {
        EventKind::DeleteRecords { reason, .. } => reason == "retention",
        _ => false,
    };
    let expired = BTreeSet::from_iter(
        run.events
            .iter()
            .filter(is_expiry)
            .filter_map(|it| it.topic.as_deref()),
    );
    let is_read = |topic: &str| run.reads.positions.keys().any(|id| *id.topic == *topic);
    expired.into_iter().find(|topic| {
        is_read(topic) && !demands.ignores(topic) && !written_topics(run).contains(topic)
    })
}

/// The handouts of input that was given before.
pub(super) fn replays(run: &Recording) -> impl Iterator<Item = Handout> {
    let mut given = BTreeMap::new();
    handouts(run).filter(move |it| {
        let is_input = run
            .reads
            .committed
            .keys()
            .any(|(_, id)| *id == it.partition)
            || run
                .logs
                .iter()
                .any(|log| log.name == it.partition.topic && !log.inputs.is_empty());
        let end = given.entry(it.partition.clone()).or_insert(0);
        is_input && it.offsets.start < std::mem::replace(end, it.offsets.end.max(*end))
    })
}

/// The event, the group, the partition and the offset of each that took effect.
pub(super) fn commits(
    run: &Recording,
) -> impl DoubleEndedIterator<Item = (u64, &str, TopicPartition, Offset)> {
    run.events.iter().filter_map(|event| match &event.kind {
        EventKind::OffsetCommit {
            group,
            offset,
            pending: false,
            ..
        } => {
            let id = TopicPartition::new(event.topic.clone()?, event.partition?);
            Some((event.seq, &**group, id, *offset))
        }
        _ => None,
    })
}

/// An event, and what goes on from "at step 7".
type Incident = (u64, String);

fn committed((seq, group, id, offset): (u64, &str, TopicPartition, Offset)) -> Incident {
    (
        seq,
        format!("group {} committed offset {offset} of {id}", quoted(group)),
    )
}

/// Where several services read an input, the steps of those that do not write the output. They tell nothing of it.
fn bystanders(run: &Recording, is_own: &dyn Fn(&str) -> bool, input: &Stored) -> BTreeSet<u64> {
    let services = BTreeMap::from_iter(run.events.iter().filter_map(|event| {
        let service = event.process.as_ref()?.split('/').next()?;
        Some((event.seq, service))
    }));
    let writes = answers(run, Api::Produce).filter(|(_, it)| is_own(&it.topic));
    let writers = BTreeSet::from_iter(writes.filter_map(|(seq, _)| services.get(&seq)));
    let mut given = handouts(run).filter(|it| it.partition.topic == input.partition.topic);
    // A writer that does not read it has its work from one of the others.
    let is_direct = given.any(|it| services.get(&it.seq).is_some_and(|it| writers.contains(it)));
    let others = services
        .iter()
        .filter(|(_, it)| is_direct && !writers.contains(it));
    others.map(|(seq, _)| *seq).collect()
}

/// How a share group came to be done with this input.
fn last_unlock<'a>(
    events: impl Iterator<Item = &'a Event>,
    input: &Stored,
) -> Option<(Unlocking, Incident)> {
    let TopicPartition { topic, partition } = &input.partition;
    let mut own =
        events.filter(|it| it.topic.as_ref() == Some(topic) && it.partition == Some(*partition));
    own.find_map(|event| match &event.kind {
        EventKind::Unlock {
            group,
            offset,
            end_offset,
            delivery_count,
            how,
            comes_again: false,
            ..
        } if (*offset..*end_offset).contains(&input.offset) => {
            let what = match how {
                Unlocking::Rejected => "rejected that input".into(),
                _ if how.gives_back() => {
                    format!("dropped that input at its limit of {delivery_count} deliveries")
                }
                _ => "acknowledged that input".into(),
            };
            Some((
                *how,
                (event.seq, format!("share group {} {what}", quoted(group))),
            ))
        }
        _ => None,
    })
}

/// The first time among these events that a process lost what it held.
fn upset(run: &Recording, between: Range<u64>) -> Option<Incident> {
    let words = |event: &Event| match &event.kind {
        EventKind::Process {
            name,
            state,
            reason,
        } => match &**state {
            "dead" => Some(format!("{name} {reason}")),
            "frozen" => Some(format!("{name} was frozen")),
            _ => None,
        },
        EventKind::Action {
            action,
            refused: None,
            ..
        } => match &**action {
            "expire-members" => Some("a member was evicted from its group".into()),
            "rebalance" => Some("its group began to rebalance".into()),
            _ => None,
        },
        _ => None,
    };
    let mut events = run
        .events
        .iter()
        .filter(|event| between.contains(&event.seq));
    events.find_map(|event| Some((event.seq, words(event)?)))
}

pub(super) fn told(moments: impl IntoIterator<Item = Option<Incident>>) -> String {
    let moments = BTreeMap::from_iter(moments.into_iter().flatten());
    joined(
        moments
            .iter()
            .map(|(seq, words)| format!(" At step {seq}, {words}.")),
        "",
    )
}

fn given(handout: &Handout) -> Incident {
    (handout.seq, "the program was given that input".into())
}

/// `is_own` chooses the output's topics. `undone` is the missing record, if it was written and not committed.
pub(super) fn why_missing(
    run: &Recording,
    is_own: &dyn Fn(&str) -> bool,
    input: Option<&Stored>,
    undone: Option<&Stored>,
) -> Story {
    let story = |origin, seq, words| Story { origin, words, seq };
    let is_loss =
        |it: &&Finding| it.kind == FindingKind::Lost && it.topic.as_deref().is_some_and(is_own);
    if let Some(lost) = run.findings.iter().find(is_loss) {
        return story(
            FailureOrigin::LostWrite,
            lost.seq,
            " A write to it was lost.".into(),
        );
    }
    // Where the program passes its work on through a topic, any stage may have lost it.
    let written = written_topics(run);
    let is_relay = |topic: &str| written.contains(topic) && !is_own(topic);
    let input = input.filter(|_| !commits(run).any(|it| is_relay(&it.2.topic)));
    let others = input
        .map(|it| bystanders(run, is_own, it))
        .unwrap_or_default();
    let handouts = |run| handouts(run).filter(|it| !others.contains(&it.seq));
    let commits = |run| commits(run).filter(|it| !others.contains(&it.0));
    let handout = input.and_then(|input| handouts(run).filter(|it| it.has(input)).last());
    let since = handout.as_ref().map_or(0, |it| it.seq);
    let passes = |id: &TopicPartition, offset| {
        input.is_some_and(|it| it.partition == *id && it.offset < offset)
    };
    let events = run.events.iter().filter(|it| !others.contains(&it.seq));
    let (how, unlocked) = input.and_then(|it| last_unlock(events, it)).unzip();
    let past = commits(run).find(|(_, _, id, offset)| passes(id, *offset));
    let past = unlocked.or(past.map(committed));
    if let Some(record) = undone {
        let later = commits(run).find(|it| it.0 > record.seq()).map(committed);
        let words = unfinished(run, record) + &told([if input.is_some() { past } else { later }]);
        return story(FailureOrigin::Uncommitted, Some(record.seq()), words);
    }
    let refusal = answers(run, Api::Produce).rev().find_map(|(seq, answer)| {
        let error = answer
            .error
            .filter(|_| seq > since && is_own(&answer.topic))?;
        Some((
            seq,
            format!(
                "a write to {}/{} was refused with {error}",
                answer.topic, answer.partition
            ),
        ))
    });
    let refused = match refusal {
        Some(_) => FailureOrigin::Refused,
        None => FailureOrigin::FailedCall,
    };
    let refusal = refusal.or_else(|| failed_call(run, since));
    let upset = upset(run, since..u64::MAX);
    let seq_of = |moment: &Option<Incident>| moment.as_ref().map(|it| it.0);
    let (upset_at, past_at) = (seq_of(&upset), seq_of(&past));
    let Some(input) = input else {
        let before = commits(run)
            .rfind(|it| Some(it.0) < upset_at)
            .map(committed);
        let origin = refusal.as_ref().map_or(FailureOrigin::Unknown, |_| refused);
        let seq = seq_of(&refusal).or(upset_at);
        return story(origin, seq, told([before, refusal, upset]));
    };
    let id = &input.partition;
    let resumed = handouts(run).find(|it| {
        it.partition == *id && it.offsets.start > input.offset && Some(it.seq) > upset_at
    });
    let position = resumed.as_ref().map(|it| it.offsets.start).or(run
        .reads
        .positions
        .get(id)
        .copied());
    let had_offset =
        commits(run).any(|it| it.2 == *id && resumed.as_ref().is_none_or(|next| it.0 < next.seq));
    let is_skipped = how.is_none()
        && !had_offset
        && run.reads.is_in_a_group
        && (upset.is_some() || handout.is_none());
    let (origin, seq, conclusion) = match position.filter(|it| is_skipped && *it > input.offset) {
        Some(position) => (
            FailureOrigin::Skipped,
            upset_at,
            format!(
                " Its group had no offset for {id} yet, and the consumer went on from offset {position}, \
                 as auto.offset.reset=latest makes it."
            ),
        ),
        None if handout.is_none() => (
            FailureOrigin::Unknown,
            past_at,
            " The program was never given that input.".into(),
        ),
        None if past_at.is_none() => (
            FailureOrigin::Unknown,
            seq_of(&refusal),
            " That input is not committed.".into(),
        ),
        None if how.is_some_and(|it| it != Unlocking::Accepted) => (
            refusal.as_ref().map_or(FailureOrigin::Unknown, |_| refused),
            past_at,
            " That input is never delivered again.".into(),
        ),
        None if past_at < upset_at && refusal.is_none() || past_at < seq_of(&refusal) => (
            FailureOrigin::CommittedFirst,
            past_at,
            " So the input was committed before its output was safe, and is never read again."
                .into(),
        ),
        None if refusal.is_some() => (
            refused,
            seq_of(&refusal),
            " That input is never read again.".into(),
        ),
        None => (FailureOrigin::Unknown, past_at, String::new()),
    };
    story(
        origin,
        seq,
        told([handout.as_ref().map(given), refusal, upset, past]) + &conclusion,
    )
}

fn unfinished(run: &Recording, record: &Stored) -> String {
    let mut later = run
        .events
        .iter()
        .skip_while(|event| event.seq < record.seq());
    let reason = later.find_map(|event| match &event.kind {
        EventKind::Transaction {
            producer_id,
            state,
            reason,
            ..
        } if Some(*producer_id) == record.producer_id() && &**state == "PrepareAbort" => {
            Some(format!(" because {reason}"))
        }
        _ => None,
    });
    let fate = match record.status {
        Status::Aborted => format!(
            "in a transaction that was aborted{}",
            reason.unwrap_or_default()
        ),
        Status::Open => "in a transaction that is still open".into(),
        _ => "and is not replicated".into(),
    };
    let (step, id, offset) = (record.seq(), &record.partition, record.offset);
    format!(" At step {step}, it was written to {id} offset {offset}, {fate}.")
}

/// The words go on from "are the same record". Lines that an `--output` printed have no events of their own.
pub(super) fn why_copied(
    run: &Recording,
    [first, later]: [&Stored; 2],
    input: Option<&Stored>,
    is_printed: bool,
) -> Story {
    let written = (!is_printed).then_some(later.seq());
    let is_its =
        |it: &Handout| input.map_or(is_printed || first.seq() < it.seq, |input| it.has(input));
    let replay = replays(run)
        .filter(|it| is_its(it) && written.is_none_or(|seq| it.seq < seq))
        .last();
    let Some(replay) = replay.filter(|_| !later.is_retry_of(first) || is_printed) else {
        return match (written, called_again(run)) {
            (Some(seq), _) => Story {
                origin: FailureOrigin::SentAgain,
                words: format!(
                    ", {} The second copy was written at step {seq}.",
                    later.why_copied(first)
                ),
                seq: written,
            },
            (None, Some([failed, again])) => Story {
                origin: FailureOrigin::CalledAgain,
                seq: Some(failed.0),
                words: format!(
                    ".{} A call whose reply does not come may have taken effect: send it with a key by which the \
                     dependency knows a repeat.",
                    told([Some(failed), Some(again)])
                ),
            },
            (None, None) => ".".to_owned().into(),
        };
    };
    let original = handouts(run)
        .find(|it| it.partition == replay.partition && it.offsets.end > replay.offsets.start);
    let upset = upset(run, original.map_or(0, |it| it.seq)..replay.seq);
    let again = format!(
        "the program was given {} again, from offset {}",
        replay.partition, replay.offsets.start
    );
    let write = |record: &Stored, which| {
        written.map(|_| (record.seq(), format!("the {which} copy was written")))
    };
    let steps = told([
        write(first, "first"),
        called_again(run).map(|[failed, _]| failed),
        upset,
        Some((replay.seq, again)),
        write(later, "second"),
    ]);
    let resumed = match run.was_resumed {
        true => {
            " The program had ended with that input uncommitted, so klamm started it once more."
        }
        false => "",
    };
    let lesson = match first.is_transactional() && later.is_transactional() {
        true => "Both transactions were committed.",
        false => {
            "A producer's idempotence does not cover a replay: the output and the offsets must be committed \
             together, or the write must know a repeat."
        }
    };
    Story {
        origin: FailureOrigin::Replay,
        words: format!(".{steps}{resumed} {lesson}"),
        seq: written.or(Some(replay.seq)),
    }
}

/// How many records of the input the cleaner removed before any was fetched. `None` if it overtook a consumer.
/// Input is what a group commits offsets for. A changelog is none: it must restore alike, compacted or not.
pub(super) fn cleaned_input(run: &Recording) -> Option<u64> {
    let input = BTreeSet::from_iter(commits(run).map(|it| it.2));
    // For each partition that has been fetched, how far it was cleaned after that.
    let mut cleaned_since = BTreeMap::new();
    let mut removed_before = 0;
    for event in &run.events {
        match &event.kind {
            &EventKind::Compact {
                end_offset,
                removed: removed @ 1..,
                ..
            } => {
                let id = TopicPartition::new(event.topic.clone()?, event.partition?);
                match cleaned_since.get_mut(&id) {
                    _ if !input.contains(&id) => {}
                    Some(end) => *end = end_offset,
                    None => removed_before += removed,
                }
            }
            EventKind::Response {
                api: Api::Fetch | Api::ShareFetch,
                partitions,
                ..
            } => {
                for answer in partitions {
                    let id = TopicPartition::new(answer.topic.clone(), answer.partition);
                    if answer
                        .offset
                        .is_some_and(|from| from < *cleaned_since.entry(id).or_insert(0))
                    {
                        return None;
                    }
                }
            }
            _ => {}
        }
    }
    Some(removed_before)
}
