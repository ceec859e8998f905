//! The one question that ends a run: nothing is owed, the groups have caught up, no transaction is open, and one
//! settling time has passed.

use std::time::Duration;

use super::feeding::{end_sessions, feed_or_thaw, redeploy};
use super::pending::{Milestone, pending_work};
use super::work::{NextStep, Work};
use super::{
    FIRST_SETTLE_TIME, LONG_PATIENCE, PATIENCE, PROGRESS_TIMEOUT, Patience, SETTLE_TIME, SLOW_TIMER,
};
use crate::model::error::Error;
use crate::model::kafka::Name;
use crate::model::process::{Condition, Standing, service_name};

/// It is to be called often. `is_struck` says whether any fault has struck.
pub(in crate::sweep) fn advance(
    work: &mut Work,
    standing: &Standing,
    is_struck: bool,
) -> Result<NextStep, Error> {
    // The first input may come out at any later topic, and find a consumer there that begins at its end.
    let is_first = standing.feeds.iter().all(|feed| feed.written == 0);
    let is_awaited = |topic: &Name| {
        let mut feeds = standing.feeds.iter();
        feeds.any(|it| is_first || it.written == 0 && it.input.topic == *topic)
    };
    work.requests.observe(standing);
    // Before the input, such a group is waited for like any other.
    work.requests.late_group.take_if(|_| is_first);
    work.pending = pending_work(&work.services, &work.requests, standing, &is_awaited);
    work.requests.seems_done = work.pending.is_empty();
    if standing.conditions.iter().any(|it| it.is_frozen()) {
        work.has_lost_a_process = true;
        work.until_passed = None;
    }
    if let Some(step) = feed_or_thaw(work, standing).or_else(|| redeploy(work, standing)) {
        return Ok(step);
    }
    let is_struck = is_struck || work.has_lost_a_process;
    if let Some(step) = end_sessions(work, standing).filter(|_| is_struck) {
        return Ok(step);
    }
    let requests = &work.requests;
    // Services that have hung once are not given all that time again.
    let limit = if work.has_failed || work.services.patience == Patience::Brief {
        SLOW_TIMER
    } else {
        PROGRESS_TIMEOUT
    };
    let is_overdue = !work.services.has_timeout && requests.now >= requests.progressed + limit;
    match next_step(work, standing, is_struck) {
        _ if requests.has_running_command() => Ok(NextStep::Wait),
        NextStep::Done => finish(work, standing, is_struck).map(|()| NextStep::Done),
        _ if is_overdue => Ok(NextStep::Stalled),
        step => Ok(step),
    }
}

fn next_step(work: &Work, standing: &Standing, is_struck: bool) -> NextStep {
    let (services, now) = (&work.services, work.requests.now);
    let is_fed = standing
        .feeds
        .iter()
        .all(|feed| feed.instalments_left() == 0);
    if !is_fed || !work.has_passed(Milestone::Settled) {
        return NextStep::Wait;
    }
    let mut quiet = work.quiet();
    if let Some(frozen) = standing.conditions.iter().position(|it| it.is_frozen()) {
        // Nothing else is going to thaw it.
        let is_due =
            work.has_passed(Milestone::Finished) && quiet >= commit_wait(work).min(SLOW_TIMER);
        return match standing.conditions[frozen] {
            Condition::Frozen if is_due => NextStep::Thaw(frozen),
            _ => NextStep::Wait,
        };
    }
    let is_calm = match work.until_passed.map(|time| now - time) {
        None if services.has_until => return NextStep::Ask,
        None => work.has_passed(Milestone::Finished) && work.unread_input(standing).is_none(),
        // After a fault, work may still be repeated that `--until` has seen done.
        Some(since) => {
            let is_calm = work.pending.is_empty() || !is_struck || quiet.min(since) >= PATIENCE;
            quiet = quiet.max(since);
            is_calm
        }
    };
    if !is_calm || quiet < SETTLE_TIME {
        return NextStep::Wait;
    }
    let is_current = |time| time + quiet >= now;
    let Some(look) = work.look.as_ref().filter(|look| is_current(look.time)) else {
        return NextStep::Look;
    };
    let habits = &work.requests.habits;
    let has_caught_up = services.has_until || work.has_tried();
    let wait = match (&look.debts, has_caught_up) {
        (Some(_), false) if work.has_failed => commit_wait(work),
        (Some(_), true) if work.has_failed => habits
            .settle_time()
            .max(2 * habits.write_pause.min(PATIENCE)),
        (Some(_), false) => Duration::MAX,
        (Some(_), true) if waits_for_stored_work(work) => LONG_PATIENCE,
        (Some(_), true) if habits.commits_tell() => PATIENCE.max(habits.settle_time()),
        (Some(_), true) => SLOW_TIMER,
        (None, _) if services.has_until => SETTLE_TIME,
        (None, _) => {
            // A relay on a slow timer may have yet to fill such a topic.
            let is_early = || work.may_store() && !work.unused_topics(standing).is_empty();
            let guess = services.is_first.then(|| {
                if is_early() {
                    SLOW_TIMER
                } else {
                    FIRST_SETTLE_TIME
                }
            });
            let may_resend = look.unacknowledged > work.unacknowledged;
            let resend = (may_resend && !work.has_lost_a_process).then_some(PATIENCE);
            let longest = match services.patience {
                Patience::Lingering(span) => span,
                _ => guess.max(resend).unwrap_or_default(),
            };
            longest.max(habits.settle_time()).max(commit_wait(work))
        }
    };
    // A line that no look has seen would be taken for one that comes only when the services are stopped.
    if services.has_printed_output && now >= look.time + SETTLE_TIME.max(quiet / 4) {
        return NextStep::Look;
    }
    match quiet >= wait {
        true => NextStep::Done,
        false => NextStep::Wait,
    }
}

/// Whether what the outputs lack may be stored where klamm cannot see it, with a time at which to try again or a lease
/// that has to run out.
fn waits_for_stored_work(work: &Work) -> bool {
    match work.services.patience {
        _ if work.services.has_until => false,
        Patience::Brief | Patience::Spent => false,
        Patience::Usual => work.may_store(),
        Patience::Long | Patience::Lingering(_) => true,
    }
}

/// After how much quiet a commit is no longer waited for. Many right services commit again only with their next record.
fn commit_wait(work: &Work) -> Duration {
    let services = &work.services;
    match services.habits {
        _ if work.pending.is_empty() => SETTLE_TIME,
        _ if work.has_tried() => PATIENCE,
        _ if services.is_first => SLOW_TIMER,
        Some(_) if services.knows_debts => {
            PATIENCE + 2 * work.requests.habits.commit_pause.min(SLOW_TIMER)
        }
        // Only the commit would show that the work is done, so a slow recovery is given its time.
        Some(_) => LONG_PATIENCE,
        None if services.knows_debts || services.has_check => SLOW_TIMER,
        None => Duration::MAX,
    }
}

/// Refuses to guess how far a service has come, where neither its commits nor its outputs tell.
fn finish(work: &mut Work, standing: &Standing, is_struck: bool) -> Result<(), Error> {
    let (services, requests) = (&work.services, &mut work.requests);
    // A first run in which a group came late is made again.
    let is_settled = match services.habits {
        Some(_) => !services.is_first,
        None => requests.late_group.is_some(),
    };
    if services.has_until || is_struck || is_settled {
        return Ok(());
    }
    for (name, topic) in requests
        .consumed
        .iter()
        .filter(|_| !work.pending.is_empty())
    {
        let group = standing.groups.get(name);
        let mut ends = standing.ends_of(topic);
        if group.is_some_and(|group| ends.any(|(id, end)| group.lag(id, end) > 0)) {
            requests.habits.uncommitted.insert(topic.clone());
        }
    }
    let habits = &requests.habits;
    let writes = habits.services().any(|(_, it)| !it.written.is_empty());
    let has_output = services.has_printed_output || writes;
    match habits.unaccountable() {
        Some(service) if !(services.knows_debts || services.is_first && has_output) => {
            Err(Error::invalid(format!(
                "--until is needed: {} reads records and commits no offsets for some, so klamm cannot tell when its \
                 work is done. Give a command that succeeds then, or an --output that prints what it has stored",
                service_name(service)
            )))
        }
        _ => Ok(()),
    }
}
