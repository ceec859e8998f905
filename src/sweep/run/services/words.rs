//! How the work of the services stands, in words.

use std::collections::BTreeSet;

use super::SETTLE_TIME;
use super::habits::Habit;
use super::requests::RequestLog;
use super::work::Work;
use crate::model::kafka::ProcessId;
use crate::model::process::{Condition, Standing, service_name};
use crate::model::wording::{counted, duration, joined, listed, quoted};
use crate::observe::page::Page;
use crate::sweep::run::recording::Trouble;
use crate::sweep::run::{Form, known_faults, last_words};

/// So many reasons, groups and processes are described.
const SHOWN: usize = 3;

/// Gives the end of what a process has written. For `None`, that of `--until`.
pub(crate) type Tails<'a> = &'a dyn Fn(Option<ProcessId>) -> String;

/// What it waits for.
pub(in crate::sweep) fn outstanding(work: &Work, standing: &Standing) -> String {
    let is_running = work.requests.has_running_command();
    let mut sentences = Vec::from_iter(is_running.then(|| "The command has not ended.".to_owned()));
    let processes = work.requests.processes.iter().zip(&standing.conditions);
    let frozen = processes.filter(|(_, condition)| condition.is_frozen());
    sentences.extend(frozen.map(|(process, _)| format!("{} is frozen.", process.name)));
    let stopped = work
        .requests
        .service_lives()
        .filter(|(id, _)| standing.conditions[*id] == Condition::Ended);
    let names = stopped.map(|(id, _)| &work.requests.processes[id].name);
    sentences.extend(names.map(|name| format!("{name} was stopped, and stays away.")));
    sentences.extend(work.look.as_ref().and_then(|look| look.debts.clone()));
    sentences.extend(work.pending.iter().take(SHOWN).map(|it| it.words.clone()));
    let unread = work.unread_input(standing);
    sentences.extend(unread.map(|topic| format!("No process has read the input topic {topic}.")));
    let unwritten = standing
        .feeds
        .iter()
        .filter(|it| it.instalments_left() > 0 && work.pending.is_empty());
    sentences.extend(unwritten.map(|it| format!("Input for {} is left to write.", it.input.topic)));
    let is_asking = work.services.has_until && work.until_passed.is_none();
    sentences.extend(is_asking.then(|| "--until has not succeeded.".into()));
    if sentences.is_empty() && work.quiet() >= SETTLE_TIME {
        return "Nothing is outstanding, and klamm waits to see whether more comes.".into();
    }
    if sentences.is_empty() {
        return "They have not gone quiet; if they never do, give --until, or --ignore for a topic.".into();
    }
    sentences.join(" ")
}

/// The run ends early. `death` is a process, how often it has died, and how it last did. Without one, the work has
/// stalled, or its time is up.
pub(in crate::sweep) fn trouble(
    work: &Work,
    death: Option<(ProcessId, &str, &str)>,
    standing: &Standing,
    page: &Page,
    tails: Tails<'_>,
) -> Trouble {
    let requests = &work.requests;
    let mut suspects = BTreeSet::new();
    let mut sentences = Vec::new();
    let mut title = "the services did not finish their work".into();
    if let Some((id, count, how)) = death {
        let process = &requests.processes[id];
        let service = process.service().map(service_name).unwrap_or_default();
        title = format!("{service} dies again and again");
        sentences.push(format!(
            "{} has died {count}. The last time, it {how}.",
            process.name
        ));
        suspects.insert(id);
    } else {
        let stuck = duration((requests.now - requests.progressed).as_millis() as i64);
        sentences.push(format!("The services last made progress {stuck} earlier."));
        sentences.push(outstanding(work, standing));
        let until = tails(None);
        let said = until.lines().rfind(|line| !line.trim().is_empty());
        sentences.extend(said.map(|said| format!("--until said {}.", quoted(said.trim()))));
        suspects.extend(work.pending.iter().filter_map(|it| it.process));
        if suspects.is_empty() {
            suspects.extend(requests.service_lives().map(|(id, _)| id));
        }
    }
    sentences.extend(lags(requests, standing));
    let mut known_fault = None;
    suspects.retain(|id| standing.conditions[*id] != Condition::Ended);
    for id in suspects.into_iter().take(SHOWN) {
        let activity = &requests.lives[id].activity;
        let waiting = activity.waiting(page, Form::Command, requests.now);
        known_fault = known_fault.or(known_faults::behind_hang(&activity.software, &waiting));
        sentences.push(format!(
            "{}: {}",
            requests.processes[id].name, waiting.words
        ));
        sentences.extend(last_words(&tails(Some(id))).map(|words| format!("It said: {words}")));
    }
    Trouble {
        title: Some(title),
        timed_out: death.is_none(),
        words: joined(sentences, " "),
        known_fault: known_fault.filter(|_| death.is_none()),
    }
}

/// What is only guessed about the end of the work, and the signs that some of it never began.
pub(in crate::sweep) fn caveats(work: &Work, standing: &Standing) -> Vec<String> {
    let habits = &work.requests.habits;
    let mut caveats = Vec::from_iter(habits.services().filter_map(caveat));
    let source = habits.services().find(|(_, habit)| habit.is_source());
    let why = match (source, habits.unaccountable()) {
        (Some((service, _)), _) => Some(format!("{} consumes nothing", service_name(service))),
        (_, Some(service)) => Some(format!(
            "{} leaves input uncommitted",
            service_name(service)
        )),
        _ => habits
            .is_late
            .then(|| "A service writes after it has committed".into()),
    };
    let quiet = duration(habits.settle_time().as_millis() as i64);
    caveats.extend(why.map(|why| {
        format!("{why}, so a run that owes nothing ends after {quiet} of quiet. --until would tell exactly.")
    }));
    caveats.extend(work.requests.late_group.iter().map(|group| {
        format!(
            "Group {} was joined after the input had begun, so with auto.offset.reset=latest it has missed \
             records. A sweep waits for it, and so does --compare.",
            quoted(group)
        )
    }));
    let unused = work.unused_topics(standing);
    if !unused.is_empty() {
        let topics = listed(unused.iter(), unused.len());
        caveats.push(format!(
            "No process has written to or read from {topics}. If one does so late, give --until."
        ));
    }
    caveats.retain(|_| !work.services.has_until);
    caveats
}

fn caveat((service, habit): (usize, &Habit)) -> Option<String> {
    let name = service_name(service);
    if habit.is_idle() {
        return Some(format!(
            "{name} has neither read nor written a record. If it should, does it connect to \
             $KAFKA_BOOTSTRAP_SERVERS, and do its topics exist when it starts?"
        ));
    }
    let topics = match habit.fetched.len() {
        0 => "nothing".into(),
        count => listed(habit.fetched.iter(), count),
    };
    (habit.consumes() && habit.given.is_empty())
        .then(|| format!("{name} was given no record. It reads {topics}."))
}

/// A sentence for each group that the services have consumed in.
fn lags(requests: &RequestLog, standing: &Standing) -> Vec<String> {
    let names = BTreeSet::from_iter(requests.consumed.iter().map(|(group, _)| group));
    let groups = names
        .into_iter()
        .filter_map(|name| standing.groups.get_key_value(name));
    let sentences = groups.map(|(name, group)| {
        let topics = requests.consumed.iter().filter(|(own, _)| own == name);
        let ends = topics.flat_map(|(_, topic)| standing.ends_of(topic));
        let behind = Vec::from_iter(ends.filter(|(id, end)| group.lag(id, *end) > 0));
        let lag: i64 = behind.iter().map(|(id, end)| group.lag(id, *end)).sum();
        let places = behind.iter().map(|(id, end)| match group.offsets.get(id) {
            Some(offset) => format!("{id} is committed to {offset} of {end}"),
            None => format!("{id} has nothing committed of {end}"),
        });
        let name = quoted(name);
        match lag {
            0 => format!("Group {name} has no lag."),
            _ => format!(
                "Group {name} lags by {}: {}.",
                counted(lag as u64, "offset"),
                listed(places, behind.len())
            ),
        }
    });
    sentences.take(SHOWN).collect()
}
