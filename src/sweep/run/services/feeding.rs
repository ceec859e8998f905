//! When the next input is written, and when a process is thawed or restarted. Instalments let a fault strike between.

use std::time::Duration;

use super::pending::Milestone;
use super::requests::BATCH_GAP;
use super::work::{NextStep, Work};
use super::{Feeding, SLOW_TIMER, START_TIME};
use crate::model::input::Feed;
use crate::model::kafka::TopicPartition;
use crate::model::process::{Condition, Standing};

/// After so much quiet, the next instalment or the thaw does not wait for commits.
const QUIET_BEFORE_NEXT_INPUT: Duration = Duration::from_secs(2);

/// After so much, a service has not noticed a new partition. Any heartbeat would have come.
const QUIET_BEFORE_REDEPLOY: Duration = Duration::from_secs(6);

/// After so much, a process that has closed all its connections is not about to open them again.
const QUIET_BEFORE_EXPIRY: Duration = Duration::from_secs(5);

/// Whether the services have done what they will with the input so far.
fn wants_more(work: &Work) -> bool {
    let (quiet, requests) = (work.quiet(), &work.requests);
    let has_committed = work.pending.is_empty() && requests.habits.commits_tell();
    let (longest_quiet, standstill) = match work.feeding {
        Feeding::Slowly if !work.pending.is_empty() => (SLOW_TIMER, SLOW_TIMER),
        _ => (QUIET_BEFORE_NEXT_INPUT, START_TIME),
    };
    has_committed && quiet >= BATCH_GAP
        || work.has_passed(Milestone::Fetched) && quiet >= longest_quiet
        || requests.now >= requests.progressed + standstill
}

/// A consumer that begins at the end of the log must not miss the first records.
fn wants_first(work: &Work, feed: &Feed, standing: &Standing) -> bool {
    let is_read = |id: &&TopicPartition| {
        let lives = work.requests.lives.iter();
        let mut cursors = lives.filter_map(|life| life.cursors.get(*id));
        cursors.any(|cursor| !cursor.fetchers.is_empty())
    };
    let partitions = || standing.ends_of(&feed.input.topic).map(|(id, _)| id);
    let (read, quiet) = (partitions().filter(is_read).count(), work.quiet());
    let has_audience = read == partitions().count() || read > 0 && quiet >= QUIET_BEFORE_NEXT_INPUT;
    let is_overdue = work.requests.now >= work.requests.progressed + START_TIME;
    has_audience && (work.has_passed(Milestone::Fetched) || is_overdue)
        || work.has_passed(Milestone::Settled) && quiet >= START_TIME
}

pub(super) fn feed_or_thaw(work: &Work, standing: &Standing) -> Option<NextStep> {
    let mut conditions = standing.conditions.iter();
    let zombie = conditions.position(|it| *it == Condition::Zombie);
    let is_alone = |id| work.requests.siblings(id).next().is_none();
    let wants_more =
        wants_more(work) || zombie.is_some_and(is_alone) && work.quiet() >= QUIET_BEFORE_NEXT_INPUT;
    // A zombie is left something to do when it wakes.
    let kept = usize::from(zombie.is_some());
    let is_due = |(_, feed): &(usize, &Feed)| match feed.written {
        0 => wants_first(work, feed, standing),
        _ => wants_more && feed.instalments_left() > kept,
    };
    let due = standing.feeds.iter().enumerate().filter(is_due);
    let due = Vec::from_iter(due.map(|(input, _)| input));
    if !due.is_empty() {
        return Some(NextStep::Feed(due));
    }
    // The others are given what it has locked only now, after later records.
    let zombie = zombie.filter(|_| wants_more)?;
    match standing
        .groups
        .values()
        .any(|it| it.holders.contains(&zombie))
    {
        true => Some(NextStep::EndSessions(zombie)),
        false => Some(NextStep::Thaw(zombie)),
    }
}

/// A client may shut down without leaving its group, as Kafka Streams does. Nobody need wait out that session.
pub(super) fn end_sessions(work: &Work, standing: &Standing) -> Option<NextStep> {
    let mut members = standing.groups.values().flat_map(|it| &it.members);
    let (process, _) = members.find(|(id, _)| standing.signed_off.contains(id))?;
    (work.quiet() >= QUIET_BEFORE_EXPIRY).then_some(NextStep::EndSessions(*process))
}

/// A consumer may take five minutes to notice a new partition. The next deploy comes sooner.
pub(super) fn redeploy(work: &mut Work, standing: &Standing) -> Option<NextStep> {
    let added = standing.input_changes.added_partitions.iter();
    let added = added.filter(|_| work.quiet() >= QUIET_BEFORE_REDEPLOY);
    let overlooking = added.flat_map(|id| {
        let groups = standing
            .groups
            .values()
            .filter(|it| it.subscriptions.contains(&id.topic));
        groups.filter(|group| group.members.iter().all(|(_, owned)| !owned.contains(id)))
    });
    let members = Vec::from_iter(overlooking.flat_map(|group| &group.members));
    let processes = &work.requests.processes;
    let mut services = members
        .iter()
        .filter_map(|(id, _)| Some((*id, processes.get(*id)?.service()?)));
    let (process, _) = services.find(|(_, service)| work.redeployed.insert(*service))?;
    Some(NextStep::Redeploy(process))
}
