//! What a run still owes.

use std::collections::BTreeMap;

use super::compare::{RunOutput, compare};
use super::inputs::Inputs;
use super::output::OutputTerms;
use super::terms::Terms;
use crate::model::glob::matches;
use crate::model::kafka::{Name, TopicPartition};
use crate::model::wording::counted;
use crate::observe::finding::{Finding, FindingKind};
use crate::sweep::run::recording::{RecordedLog, Recording};

pub(super) fn evidence<'a>(
    terms: &Terms,
    output: &OutputTerms,
    run: &'a Recording,
    logs: &'a [RecordedLog],
    inputs: &'a Inputs,
) -> RunOutput<'a> {
    RunOutput {
        run,
        inputs,
        elsewhere: logs
            .iter()
            .filter(|log| {
                output
                    .alternatives
                    .iter()
                    .any(|it| it == terms.names.name_for(&log.name))
            })
            .filter(|log| !run.reads.has_read(&log.name))
            .flat_map(|log| &log.records)
            .collect(),
        logs: terms.logs_of(&output.name, logs, output.logs),
        strays: dead_ends(terms, run, logs)
            .flat_map(|log| &log.records)
            .collect(),
    }
}

/// The topics that the clean runs leave empty, and that nobody reads.
pub(super) fn dead_ends<'a>(
    terms: &Terms,
    run: &Recording,
    logs: &'a [RecordedLog],
) -> impl Iterator<Item = &'a RecordedLog> {
    logs.iter().filter(|log| {
        let is_new =
            !terms.used.is_empty() && !terms.used.contains(terms.names.name_for(&log.name));
        is_new
            && !log.records.is_empty()
            && !run.reads.has_read(&log.name)
            && !terms.demands.ignores(&log.name)
    })
}

/// Those of `--expect`.
pub(super) fn shortfalls(terms: &Terms, run: &Recording) -> Vec<Finding> {
    let mut operations = run.counts.operations.clone();
    let printed = run.logs.iter().filter(|log| log.is_printed);
    operations.extend(printed.map(|log| (log.name.to_string(), log.records.len() as u64)));
    let unmet = terms.demands.expect.iter().filter_map(|(glob, expected)| {
        let is_chosen =
            |topic: &str| topic == glob || matches(glob, topic) && !terms.demands.ignores(topic);
        let sum = |counts: &BTreeMap<String, u64>| {
            let counts = counts.iter().filter(|(topic, _)| is_chosen(topic));
            counts.map(|(_, count)| *count).reduce(|a, b| a + b)
        };
        let deleted = sum(&run.counts.deleted).unwrap_or(0);
        let holdings = sum(&operations).map(|found| (found, deleted));
        shortfall(glob, holdings, *expected)
    });
    unmet.collect()
}

/// `holdings` are the distinct committed operations and the deleted records of the topics called `name`, if there is
/// any. Deleted records are given the benefit of the doubt.
fn shortfall(name: &str, holdings: Option<(u64, u64)>, expected: u64) -> Option<Finding> {
    let (found, deleted) = holdings.unwrap_or_default();
    let missing = expected.saturating_sub(found + deleted);
    let found = counted(found, "distinct committed operation");
    let holds = match holdings {
        _ if missing == 0 => return None,
        None => format!("There is no topic {name:?}"),
        Some((_, 0)) => format!("{name} holds {found}"),
        Some(_) => format!(
            "{name} holds {found} and had {} deleted",
            counted(deleted, "record")
        ),
    };
    let expected = counted(expected, "operation");
    let words = format!("{holds}, and {expected} should be there.");
    Some(Finding::missing(name, missing, words))
}

/// In sentences. Unless the run `is_final`, its services have yet to write what they do when they are stopped.
pub(crate) fn debts(terms: &Terms, run: &Recording, is_final: bool) -> Option<String> {
    let other = terms
        .inputs
        .of_other(run)
        .filter(|_| !terms.outputs.is_empty());
    let inputs = other.as_ref().unwrap_or(&terms.inputs);
    let mut debts = Vec::from_iter(shortfalls(terms, run).into_iter().map(|it| it.explanation));
    for output in &terms.outputs {
        let found = compare(output, &evidence(terms, output, run, &run.logs, inputs));
        let (mut lacking, mut excused) = (found.missing.len() as u64, output.spare);
        if !is_final {
            excused = excused.max(output.at_stop as u64);
            // What names a record's input may only say that it will be tried again.
            let allowed = terms.demands.allowance(FindingKind::Diverted, &output.name);
            lacking += (found.mentioned.len() as u64).saturating_sub(allowed.unwrap_or(0));
        }
        if lacking > excused {
            debts.push(format!(
                "{} lacks {lacking} of its {}.",
                output.name,
                counted(output.size(), "record")
            ));
        }
    }
    Some(debts.join(" ")).filter(|it| !it.is_empty())
}

pub(super) fn lagging<'a>(terms: &'a Terms, run: &Recording) -> Option<&'a (Name, TopicPartition)> {
    terms
        .readers
        .iter()
        .find(|reader| !run.reads.has_caught_up(reader))
}
