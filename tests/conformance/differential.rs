//! Sends the same random sequences to Kafka and to klamm, and shrinks a disagreement to a case.

use std::env;

use crate::runs::{self, BROKEN, concurrently};
use crate::script::Case;
use crate::target::Broker;
use crate::{difference, sequences};

#[test]
#[ignore = "needs real Kafka"]
fn producers() {
    compare(48, sequences::producers);
}

#[test]
#[ignore = "needs real Kafka"]
fn failovers() {
    compare(12, sequences::failovers);
}

#[test]
#[ignore = "needs real Kafka"]
fn groups() {
    compare(12, sequences::groups);
}

#[test]
#[ignore = "needs real Kafka"]
fn migrations() {
    compare(24, sequences::migrations);
}

#[test]
#[ignore = "needs real Kafka"]
fn shares() {
    compare(24, sequences::shares);
}

/// `SEQUENCES` of them, with the seeds from `SEED` on.
fn compare(count: u64, generate: fn(u64) -> Case) {
    let number = |name, default| env::var(name).map_or(default, |value| value.parse().expect(name));
    let first: u64 = number("SEED", 0);
    let cases = Vec::from_iter((first..first + number("SEQUENCES", count)).map(generate));
    let verdicts = cases.iter().zip(disagreements(&cases));
    let failed = Vec::from_iter(verdicts.filter_map(|(case, verdict)| Some((case, verdict?))));
    let steps: usize = cases.iter().map(|case| case.steps.len()).sum();
    println!(
        "{} sequences of {steps} steps in all: {} disagree",
        cases.len(),
        failed.len()
    );
    let shrunk = concurrently(&failed[..failed.len().min(12)], 6, |(case, why)| {
        shrink(case, why)
    });
    for (case, why) in shrunk {
        let axes: Vec<_> = case
            .axes
            .iter()
            .map(|(key, values)| format!("{key}={}", values[0]))
            .collect();
        println!(
            "== {}\neach {}\n{}\n\n{why}",
            case.name,
            axes.join(" "),
            case.steps.join("\n")
        );
    }
    assert!(
        failed.is_empty(),
        "klamm (+) differs from Kafka (-): add the cases above to cases/"
    );
}

fn disagreements(cases: &[Case]) -> Vec<Option<String>> {
    let runs = Vec::from_iter(cases.iter().map(|case| (case, case.variants().remove(0))));
    let [kafka, klamm] = [Broker::Kafka, Broker::Klamm].map(|broker| {
        let answers = cases.iter().zip(runs::answers(broker, &runs));
        Vec::from_iter(answers.map(|(case, answers)| case.transcript(&[answers])))
    });
    let verdict = |(kafka, klamm): (String, String)| match kafka.contains(BROKEN) {
        true => Some(kafka),
        false => (kafka != klamm).then(|| difference(&kafka, &klamm)),
    };
    kafka.into_iter().zip(klamm).map(verdict).collect()
}

/// Drops ever smaller runs of steps for as long as the two still disagree. The topic stays.
fn shrink(case: &Case, why: &str) -> (Case, String) {
    let mut smallest = (case.clone(), why.to_owned());
    // With failures, each try would take a minute.
    if case.axes.iter().any(|(key, _)| key == "cluster") {
        return smallest;
    }
    // Up to there, the steps only keep Kafka from racing.
    let kept = case
        .steps
        .iter()
        .position(|it| it.ends_with("as=idle"))
        .unwrap_or(0);
    for size in [16, 8, 4, 2, 1, 1] {
        let mut end = smallest.0.steps.len();
        while end > size + kept {
            let mut smaller = smallest.0.clone();
            smaller.steps.drain(end - size..end);
            if let Some(why) = disagreements(std::slice::from_ref(&smaller)).remove(0) {
                smallest = (smaller, why);
            }
            end -= size;
        }
    }
    smallest
}
