//! What a program has asked of the cluster, for when it does not end.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Form;
use crate::model::kafka::{Api, ErrorCode, Name};
use crate::model::request::{RequestSummary, Session};
use crate::model::wording::{duration, joined, listed, quoted};
use crate::observe::page::Page;
use crate::observe::trace::{Event, EventKind};

/// A client sends these whether or not its application is getting anywhere.
const ROUTINE: [Api; 12] = [
    Api::Fetch,
    Api::ListOffsets,
    Api::Metadata,
    Api::DescribeTopicPartitions,
    Api::FindCoordinator,
    Api::Heartbeat,
    Api::ApiVersions,
    Api::SaslHandshake,
    Api::SaslAuthenticate,
    Api::ConsumerGroupHeartbeat,
    Api::ShareGroupHeartbeat,
    Api::ShareFetch,
];

/// The library of so many is remembered.
const CLIENT_IDS: usize = 1000;

#[derive(Default)]
pub(super) struct Activity {
    latest: BTreeMap<Api, Latest>,
    requests: u64,
    /// The library behind each client id, where it has said.
    pub software: BTreeMap<Option<Name>, String>,
}

struct Latest {
    request: RequestSummary,
    /// Its place among all requests.
    number: u64,
    time: Duration,
    /// Of its API.
    count: u64,
}

/// The last request that was not routine, with how it ended.
#[derive(Clone)]
pub(super) struct LastStep {
    pub request: RequestSummary,
    pub answered: bool,
    pub error: Option<ErrorCode>,
}

/// Where a program stands.
pub(super) struct Waiting {
    pub words: String,
    pub last_step: Option<LastStep>,
    /// Set if the last news of any group is that a KIP-848 member left it, which had not fetched since it joined.
    pub unpolled_leave: Option<Session>,
    /// Set if a producer has added a group to its transaction, and has since neither sent the offsets nor ended it.
    pub unsent_offsets: Option<Session>,
}

impl Activity {
    pub(super) fn note(&mut self, request: &RequestSummary, now: Duration) {
        self.requests += 1;
        if let Some(software) = &request.software
            && self.software.len() < CLIENT_IDS
        {
            self.software
                .insert(request.session.client_id.clone(), software.clone());
        }
        let earlier = self.latest.get(&request.api).map_or(0, |it| it.count);
        let latest = Latest {
            request: request.clone(),
            number: self.requests,
            time: now,
            count: earlier + 1,
        };
        self.latest.insert(request.api, latest);
    }

    /// As in "3 Produce, 40 Fetch".
    pub(super) fn tally(&self) -> String {
        joined(
            self.latest
                .iter()
                .map(|(api, it)| format!("{} {api}", it.count)),
            ", ",
        )
    }

    pub(super) fn waiting(&self, page: &Page, form: Form, now: Duration) -> Waiting {
        let steps = self
            .latest
            .values()
            .filter(|it| !ROUTINE.contains(&it.request.api));
        let last = steps.max_by_key(|it| it.number);
        let last_step = last.map(|last| last.step(&page.trace.recent));
        let mut sentences = Vec::new();
        if self.requests == 0 {
            let address = form.address();
            sentences.push(format!(
                "It has sent no request: does it connect to {address}?"
            ));
        }
        if let (Some(last), Some(step)) = (last, &last_step) {
            let outcome = match step.error {
                _ if !step.answered => "has had no reply".into(),
                Some(error) => format!("was answered with {error}"),
                None => "succeeded".into(),
            };
            let ago = duration(now.saturating_sub(last.time).as_millis() as i64);
            sentences.push(format!(
                "Its last step was {}, {ago} earlier, which {outcome}.",
                describe(&last.request)
            ));
        }
        let since = last.map_or(0, |last| last.number);
        let polls = Vec::from_iter(self.latest.values().filter(|it| it.number > since));
        if !polls.is_empty() {
            let sent = joined(polls.iter().map(|it| describe(&it.request)), "; ");
            let when = if last.is_some() {
                "Since then it"
            } else {
                "It"
            };
            sentences.push(format!("{when} has sent only: {sent}."));
        }
        // Also from before its last step, which may be that of another client in the same process.
        let routine = self.latest.values();
        for poll in routine.filter(|it| ROUTINE.contains(&it.request.api)) {
            let error = poll.step(&page.trace.recent).error;
            sentences.extend(
                error.map(|error| {
                    format!("Its last {} was answered with {error}.", poll.request.api)
                }),
            );
        }
        sentences.extend(held_back(page));
        sentences.extend(retry_loop(&page.trace.recent));
        Waiting {
            words: sentences.join(" "),
            last_step,
            unpolled_leave: self.unpolled_leave(&page.trace.recent),
            unsent_offsets: self.unsent_offsets(&page.trace.recent),
        }
    }

    fn unsent_offsets(&self, events: &[Event]) -> Option<Session> {
        let added = self.latest.get(&Api::AddOffsetsToTxn)?;
        let step = added.step(events);
        let is_later = |api| {
            self.latest
                .get(api)
                .is_some_and(|it| it.number > added.number)
        };
        let has_gone_on = [Api::TxnOffsetCommit, Api::EndTxn, Api::InitProducerId]
            .iter()
            .any(is_later);
        (step.answered && step.error.is_none() && !has_gone_on).then_some(step.request.session)
    }

    fn unpolled_leave(&self, events: &[Event]) -> Option<Session> {
        let heartbeat = self.latest.get(&Api::ConsumerGroupHeartbeat)?;
        let is_news = |event: &&Event| matches!(event.kind, EventKind::Member { .. });
        let last = events.iter().rfind(is_news)?;
        let EventKind::Member {
            member_id: leaver,
            left: true,
            ..
        } = &last.kind
        else {
            return None;
        };
        let is_own = |event: &&Event| matches!(&event.kind, EventKind::Member { member_id, .. } if member_id == leaver);
        let joined_with = events.iter().find(is_own)?.request?;
        let fetch = self.latest.get(&Api::Fetch);
        let unpolled =
            last.request.is_some() && fetch.is_none_or(|it| it.request.number < joined_with);
        unpolled.then(|| heartbeat.request.session.clone())
    }
}

impl Latest {
    fn step(&self, events: &[Event]) -> LastStep {
        let newest_first = events.iter().rev();
        let own = newest_first.filter(|event| event.request == Some(self.request.number));
        let mut replies = own.filter_map(|event| match event.kind {
            EventKind::Response { sent, error, .. } => Some((sent, error)),
            _ => None,
        });
        // A lookup that succeeds leaves no event.
        let (answered, error) = replies.next().unwrap_or((self.request.quiet, None));
        LastStep {
            request: self.request.clone(),
            answered,
            error,
        }
    }
}

fn describe(request: &RequestSummary) -> String {
    let partition = |(topic, index): &(Name, Option<i32>)| match index {
        Some(index) => format!("{topic}/{index}"),
        None => topic.to_string(),
    };
    let ids = request.transactional_ids.iter().chain(&request.groups);
    let ids = Vec::from_iter(ids.map(|id| quoted(id)));
    let partitions = Vec::from_iter(request.partitions.iter().map(partition));
    let mut words = request.api.to_string();
    for (link, names) in [("of", ids), ("for", partitions)] {
        if !names.is_empty() {
            words += &format!(" {link} {}", listed(names.iter(), names.len()));
        }
    }
    words
}

/// A program that goes round in circles has a last step like any other.
fn retry_loop(events: &[Event]) -> Option<String> {
    /// So many refusals of one kind are more than a fault explains.
    const MANY: u64 = 10;
    let mut refusals = BTreeMap::<_, u64>::new();
    for event in events {
        if let EventKind::Reject { error, .. } = event.kind {
            *refusals.entry(error).or_default() += 1;
        }
    }
    let (error, count) = refusals.into_iter().max_by_key(|(_, count)| *count)?;
    (count >= MANY).then(|| format!("It was refused {count} times with {error}."))
}

/// The first transaction that keeps `read_committed` consumers waiting.
fn held_back(page: &Page) -> Option<String> {
    let mut partitions = page.partitions.iter();
    let (partition, open) = partitions.find_map(|it| Some((it, it.open_transactions.first()?)))?;
    let name = open
        .transactional_id
        .as_ref()
        .map(|id| format!(" {}", quoted(id)));
    Some(format!(
        "The open transaction{} stops read_committed consumers of {}/{} at offset {}.",
        name.unwrap_or_default(),
        partition.topic,
        partition.partition,
        open.first_offset
    ))
}
