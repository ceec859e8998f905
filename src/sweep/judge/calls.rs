//! What the events show of the calls that a fault has struck.

use crate::model::call::{CallOutcome, Callee};
use crate::observe::trace::{Event, EventKind};
use crate::sweep::run::recording::Recording;

/// Each with its name in words, and how it ended.
fn calls(run: &Recording) -> impl Iterator<Item = (&Event, String, CallOutcome)> {
    run.events.iter().filter_map(|event| match &event.kind {
        EventKind::Call {
            proxy,
            call,
            outcome,
        } => Some((event, Callee::words(proxy, call.as_deref()), *outcome)),
        _ => None,
    })
}

/// Each with what became of it. One that a kill has cut short is left to the kill.
fn struck(run: &Recording) -> impl Iterator<Item = (&Event, String, CallOutcome)> {
    let rules = run.events.iter().filter_map(|event| match &event.kind {
        EventKind::CallFault { effect, .. } => Some((event.request, effect.as_str())),
        _ => None,
    });
    let rules = Vec::from_iter(rules);
    calls(run).filter_map(move |(event, name, outcome)| {
        let (_, effect) = rules
            .iter()
            .find(|(request, _)| *request == event.request)?;
        let fate = match outcome {
            CallOutcome::Lost => "was lost before it arrived",
            CallOutcome::Refused => "was answered with 503",
            CallOutcome::ReplyLost => "was carried out, and its reply was lost",
            CallOutcome::Answered if *effect == "delay-response" => {
                "was carried out, and its reply was late"
            }
            CallOutcome::Answered | CallOutcome::Unanswered => return None,
        };
        Some((event, format!("the program's {name} {fate}"), outcome))
    })
}

/// The first after this step.
pub(super) fn failed_call(run: &Recording, since: u64) -> Option<(u64, String)> {
    let (event, words, _) = struck(run).find(|(event, ..)| event.seq > since)?;
    Some((event.seq, words))
}

/// A call that took effect without its caller's knowledge, and the next of its name.
pub(super) fn called_again(run: &Recording) -> Option<[(u64, String); 2]> {
    let took_effect = |outcome| matches!(outcome, CallOutcome::ReplyLost | CallOutcome::Answered);
    let (first, words, _) = struck(run).find(|(.., outcome)| took_effect(*outcome))?;
    let (_, name, _) = calls(run).find(|(event, ..)| event.seq == first.seq)?;
    let (again, ..) =
        calls(run).find(|(event, own, _)| event.request > first.request && *own == name)?;
    Some([
        (first.seq, words),
        (again.seq, format!("it made another {name}")),
    ])
}
