//! Sends the same random interleavings to Kafka and to klamm, and shrinks a disagreement to a case.

use std::env;

use fastrand::Rng;

use crate::script::Case;
use crate::target::{self, BROKEN, Broker};
use crate::{concurrently, difference};

const PARTITIONS: [&str; 3] = ["t/0", "t/1", "t/2"];
/// `z` is another instance of `p`, so that they fence each other; `i` is only idempotent.
const PRODUCERS: [(&str, &str); 4] = [("p", "p"), ("q", "q"), ("z", "p"), ("i", "null")];

/// `SEQUENCES` of them, with the seeds from `SEED` on.
#[test]
#[ignore = "needs real Kafka"]
fn random_sequences_agree() {
    let number = |name, default| env::var(name).map_or(default, |value| value.parse().expect(name));
    let first: u64 = number("SEED", 0);
    let cases: Vec<_> = (first..first + number("SEQUENCES", 48))
        .map(generate)
        .collect();
    let verdicts = concurrently(&cases, 32, disagreement);
    let failed: Vec<_> = cases
        .iter()
        .zip(verdicts)
        .filter_map(|(case, verdict)| Some((case, verdict?)))
        .collect();
    let steps: usize = cases.iter().map(|case| case.steps.len()).sum();
    println!(
        "{} sequences of {steps} steps in all: {} disagree",
        cases.len(),
        failed.len()
    );
    let shrunk = concurrently(&failed[..failed.len().min(6)], 6, |(case, why)| {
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

fn disagreement(case: &Case) -> Option<String> {
    let variant = &case.variants()[0];
    let [kafka, klamm] = [Broker::Kafka, Broker::Klamm]
        .map(|broker| case.transcript(&[target::run(broker, case, variant)]));
    if kafka.contains(BROKEN) {
        return Some(kafka);
    }
    (kafka != klamm).then(|| difference(&kafka, &klamm))
}

/// Drops ever smaller runs of steps for as long as the two still disagree. The topic stays.
fn shrink(case: &Case, why: &str) -> (Case, String) {
    let mut smallest = (case.clone(), why.to_owned());
    for size in [16, 8, 4, 2, 1, 1] {
        let mut end = smallest.0.steps.len();
        while end > size {
            let mut smaller = smallest.0.clone();
            smaller.steps.drain(end - size..end);
            if let Some(why) = disagreement(&smaller) {
                smallest = (smaller, why);
            }
            end -= size;
        }
    }
    smallest
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn generate(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let version = pick(rng, &["1", "2", "2"]);
    // A client speaks the second transaction protocol only where the cluster has it.
    let apis = &["oldest", "v1", "newest", "newest"][..if version == "2" { 4 } else { 2 }];
    let producers = PRODUCERS.map(|(name, id)| (name, id, pick(rng, apis)));
    let mut steps = vec!["topic t partitions=3".to_owned()];
    steps.extend(producers.map(|(name, id, api)| format!("init {name} id={id} api={api}")));
    steps.swap(1, rng.usize(1..5));
    for _ in 0..rng.usize(20..50) {
        let (name, id, api) = pick(rng, &producers);
        let partition = pick(rng, &PARTITIONS);
        let epoch = pick(
            rng,
            &[
                &[""; 14][..],
                &[" epoch=own-1", " epoch=own-1", " epoch=own+1"],
            ]
            .concat(),
        );
        let produce = format!(
            "produce {partition} by={name} count={} api={api}",
            rng.u8(1..4)
        );
        let add = format!("add {name} {partition} api={api}{epoch}");
        let transactional = id != "null";
        match rng.u8(..100) {
            0..24 if transactional && api != "newest" => steps.extend([add, produce]),
            0..34 => steps.push(format!("{produce}{epoch}")),
            34..44 => steps.push(format!(
                "{produce} retry={}",
                pick(rng, &[1, 1, 1, 2, 5, 6])
            )),
            44..50 => steps.push(format!(
                "{produce} seq={}{epoch}",
                pick(rng, &["own+1", "own+7", "own-1", "0"])
            )),
            50..52 => steps.push(format!("{produce} txn=false")),
            52..56 if transactional => steps.push(add),
            56..66 if transactional => steps.push(format!("commit {name} api={api}{epoch}")),
            66..74 if transactional => steps.push(format!("abort {name} api={api}{epoch}")),
            74..78 if transactional => {
                if api != "newest" && rng.u8(..4) > 0 {
                    steps.push(format!("add-offsets {name} g api={api}{epoch}"));
                }
                steps.push(format!(
                    "txn-offset-commit g {partition} by={name} offset={} api={api}{epoch}",
                    steps.len()
                ));
            }
            78..86 => {
                // The first try only aborts an open transaction, so clients try again.
                let init = format!(
                    "init {name} id={id} api={api}{}",
                    pick(rng, &[String::new(), format!(" +resume{epoch}")].each_ref())
                );
                steps.extend(vec![init; rng.usize(1..3)]);
            }
            86..90 => steps.push(format!("produce {partition}")),
            90..92 => steps.push(format!("offset-fetch g {partition} stable={}", rng.bool())),
            92..94 => steps.push(format!("list-offsets {partition} committed={}", rng.bool())),
            _ => steps.push(format!(
                "fetch {partition} offset={} committed={} api={api}",
                rng.u8(..8),
                rng.bool()
            )),
        }
    }
    let all = PARTITIONS.join(" ");
    steps.extend([
        format!("fetch {all} +committed"),
        format!("fetch {all}"),
        format!("describe-producers {all}"),
        format!("offset-fetch g {all} +stable"),
        // Which partition holds the group's offsets depends on the run's prefix.
        "describe-transactions p q hide=partitions".to_owned(),
        "delete-topics t".to_owned(),
    ]);
    Case {
        name: format!("random sequence {seed}"),
        axes: vec![("tv".to_owned(), vec![version.to_owned()])],
        steps,
    }
}
