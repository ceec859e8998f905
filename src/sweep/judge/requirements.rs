//! What a run without faults must show before anything can be learnt from it.

use std::collections::{BTreeMap, BTreeSet};

use super::demands::Demands;
use super::story::{answers, expired_input, was_given};
use crate::model::kafka::{Api, ErrorCode, Name};
use crate::model::wording::{joined, quoted};
use crate::observe::report::Identity;
use crate::observe::trace::EventKind;
use crate::sweep::run::recording::{RecordedLog, Recording};

/// No client sends a record again after one of these.
const FINAL_ERRORS: [ErrorCode; 4] = [
    ErrorCode::MessageTooLarge,
    ErrorCode::RecordListTooLarge,
    ErrorCode::InvalidRecord,
    ErrorCode::InvalidTimestamp,
];

/// Its outputs can be read, it has read its input, and its writes were taken.
pub(super) fn require_whole(demands: &Demands, run: &Recording) -> Result<(), String> {
    if let Some(name) = expired_input(demands, run) {
        return Err(format!(
            "in a run without faults, retention deleted input from {name}. Keep it longer, or give --ignore {name}"
        ));
    }
    if let Some((name, words)) = denied_work(demands, run) {
        return Err(format!(
            "a run without faults was denied {words}. Allow that, or if it is meant, give --ignore {name:.250}"
        ));
    }
    for log in &run.logs {
        let name = &log.name;
        if let Some(how) = &log.failure {
            return Err(format!("after a run without faults, --output {name} {how}"));
        }
        let is_namesake = |it: &RecordedLog| it.is_printed && it.name == *name;
        if !log.is_printed && !log.records.is_empty() && run.logs.iter().any(is_namesake) {
            return Err(format!(
                "the program writes a topic {name}, so give --output another name"
            ));
        }
        let fed = log
            .inputs
            .iter()
            .filter(|it| it.is_input() && !demands.ignores(name));
        let fed = BTreeSet::from_iter(fed.map(|it| &it.partition));
        if let Some(id) = fed.into_iter().find(|id| !was_given(run, id)) {
            return Err(format!(
                "a run without faults never read the input in {id}. Does the program read every partition, and \
                     from its beginning, as with auto.offset.reset=earliest? If it need not, give --ignore {name}"
            ));
        }
    }
    let mut last = BTreeMap::new();
    for (_, answer) in answers(run, Api::Produce).filter(|it| !demands.ignores(&it.1.topic)) {
        let error = last
            .entry((&answer.topic, answer.partition))
            .or_insert(None);
        *error = error
            .filter(|it| FINAL_ERRORS.contains(it))
            .or(answer.error);
    }
    match last
        .into_iter()
        .find_map(|(id, error)| Some((id.0, error?)))
    {
        Some((topic, error)) => Err(format!(
            "a run without faults had a write to {topic} refused for good, with {error}. \
                 Mend that, or give --ignore {topic}"
        )),
        None => Ok(()),
    }
}

/// The first denial that kept records from being read or written. A service need not be let manage its topics.
fn denied_work<'a>(demands: &Demands, run: &'a Recording) -> Option<(&'a str, String)> {
    run.events.iter().find_map(|event| match &event.kind {
        EventKind::Denial {
            api,
            operation,
            resource_type,
            resource_name,
            ..
        } if *api == Api::Metadata
            || matches!(&**resource_type, "Group" | "TransactionalId")
            || matches!(&**operation, "Read" | "Write") =>
        {
            let words = event
                .kind
                .denial()
                .filter(|_| !demands.ignores(resource_name))?;
            Some((&**resource_name, words))
        }
        _ => None,
    })
}

/// klamm takes a share group for configured to begin at the start. Nobody can have done that for a name drawn anew.
pub(super) fn require_lasting_groups(clean: &[&Recording]) -> Result<(), String> {
    let is_new = |name: &&Name| {
        clean[1..]
            .iter()
            .any(|run| !run.reads.assumed.contains(*name))
    };
    match clean[0].reads.assumed.iter().find(is_new) {
        Some(name) => Err(format!(
            "the share group {} has another name in the next run. On Kafka each new group begins at the end, and \
             skips what waits. Give it a fixed name, or have the program set its share.auto.offset.reset",
            quoted(name)
        )),
        None => Ok(()),
    }
}

/// Refuses an identity that no record has.
pub(crate) fn require_identities(demands: &Demands, run: &Recording) -> Result<(), String> {
    for (_, identity) in demands
        .identities
        .iter()
        .filter(|it| it.1 != Identity::Record)
    {
        let is_for = |log: &&RecordedLog| {
            demands.identity(&log.name) == identity && !demands.ignores(&log.name)
        };
        let logs = Vec::from_iter(
            run.logs
                .iter()
                .filter(is_for)
                .filter(|log| !log.records.is_empty()),
        );
        let mut records = logs.iter().flat_map(|log| &log.records);
        if !logs.is_empty() && !records.any(|it| identity.of(&it.raw()).is_some()) {
            let names = joined(logs.iter().map(|log| &log.name), " or ");
            return Err(format!(
                "no record in {names} has the identity {identity}; correct --identity"
            ));
        }
    }
    Ok(())
}
