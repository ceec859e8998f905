//! Proves that klamm answers raw requests as Apache Kafka does. `cargo test` replays the answers in
//! fixtures/conformance; the ignored tests need the real broker, which ./run starts for them.

#![allow(unreachable_pub)]

mod acts;
mod cleaning;
mod departures;
mod differential;
mod failures;
mod render;
mod runs;
mod script;
mod sequences;
mod session;
mod settling;
#[path = "../support/mod.rs"]
mod support;
mod target;
mod tree;
mod verbs;
mod versions;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use runs::BROKEN;
use script::Case;
use target::Broker;

#[test]
fn klamm_answers_as_kafka_did() {
    compare(Broker::Klamm, Suite::all(), departures::apply);
}

#[test]
#[ignore = "needs real Kafka"]
fn all_of_kafka_answers_as_recorded() {
    compare(Broker::Kafka, Suite::all(), |_, recorded| recorded);
}

/// Every case without failures, and those with one sequence of them. Each further sequence would need a fresh cluster.
#[test]
#[ignore = "needs real Kafka"]
fn a_sample_of_kafka_answers_as_recorded() {
    const SCHEDULES: [&[&str]; 2] = [&[], &["kill 1", "restart 1"]];
    let mut suites = Suite::all();
    for suite in &mut suites {
        suite.cases.retain(|case| {
            let (_, failures) = runs::schedule(&(case, case.variants().remove(0)));
            SCHEDULES.iter().any(|it| {
                failures
                    .iter()
                    .map(|line| line.as_str())
                    .eq(it.iter().copied())
            })
        });
    }
    compare(Broker::Kafka, suites, |_, recorded| recorded);
}

#[test]
#[ignore = "needs real Kafka, and rewrites the fixtures"]
fn record_fixtures() {
    let suites = Suite::all();
    let mut fresh = transcripts(Broker::Kafka, &suites);
    let mut broken = String::new();
    for suite in &suites {
        let mut recorded = suite.recorded();
        let mut text = String::new();
        for case in &suite.cases {
            match fresh.remove(&case.name).or(recorded.remove(&case.name)) {
                Some(transcript) if transcript.contains(BROKEN) => broken += &transcript,
                Some(transcript) => text += &format!("\n{transcript}"),
                None => {}
            }
        }
        let heading = "# The answers of Apache Kafka 4.3.1, from `tests/conformance/run record`. Never edit them.";
        fs::write(&suite.fixture, format!("{heading}\n{text}")).unwrap();
    }
    assert!(broken.is_empty(), "not recorded:\n{broken}");
}

/// A file of cases.
struct Suite {
    name: String,
    cases: Vec<Case>,
    fixture: PathBuf,
}

impl Suite {
    fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let cases = root.join("tests/conformance/cases");
        let entries = [cases.clone(), cases.join("share")]
            .into_iter()
            .flat_map(|it| fs::read_dir(it).unwrap());
        let files = entries
            .map(|it| it.unwrap().path())
            .filter(|it| it.is_file());
        let suite = |file: PathBuf| {
            let name = file.strip_prefix(&cases).unwrap();
            Self {
                name: name.display().to_string(),
                cases: Case::parse_all(&fs::read_to_string(&file).unwrap()),
                fixture: root.join("fixtures/conformance").join(name),
            }
        };
        files.map(suite).collect()
    }

    /// Transcripts by the name of their case.
    fn recorded(&self) -> BTreeMap<String, String> {
        let text = fs::read_to_string(&self.fixture).unwrap_or_default();
        let named = |text: &str| {
            (
                text.lines().next().unwrap().to_owned(),
                format!("== {}\n", text.trim_end()),
            )
        };
        text.split("\n== ").skip(1).map(named).collect()
    }
}

/// Runs every case, or with `CASES=TEXT` those that have the text in their name or their file's.
fn transcripts<'a>(broker: Broker, suites: &'a [Suite]) -> BTreeMap<String, String> {
    let wanted = env::var("CASES").unwrap_or_default();
    let cases = suites.iter().flat_map(|suite| {
        let whole = suite.name.contains(&wanted);
        let wanted = &wanted;
        suite
            .cases
            .iter()
            .filter(move |case| whole || case.name.contains(wanted))
    });
    let cases = Vec::from_iter(cases);
    let variants = |case: &&'a Case| {
        let case = *case;
        case.variants()
            .into_iter()
            .map(move |variant| (case, variant))
    };
    let runs = Vec::from_iter(cases.iter().flat_map(variants));
    let mut answers = runs::answers(broker, &runs).into_iter();
    let transcripts = BTreeMap::from_iter(cases.iter().map(|case| {
        let own = Vec::from_iter(answers.by_ref().take(case.variants().len()));
        (case.name.clone(), case.transcript(&own))
    }));
    assert_eq!(transcripts.len(), cases.len(), "two cases have one name");
    assert!(!runs.is_empty(), "no case matches {wanted}");
    println!("{broker:?}: {} cases in {} runs", cases.len(), runs.len());
    transcripts
}

/// Kafka has races of its own, so a case that differs there runs once more. For one, a Fetch reads the high watermark
/// and the last stable offset without a lock, and can give them from before and after an append.
fn compare(broker: Broker, mut suites: Vec<Suite>, expect: impl Fn(&str, String) -> String) {
    let recorded: BTreeMap<_, _> = suites.iter().flat_map(Suite::recorded).collect();
    let tries = if broker == Broker::Kafka { 2 } else { 1 };
    let mut differing = Vec::new();
    for _ in 0..tries {
        differing.clear();
        for (name, actual) in transcripts(broker, &suites) {
            let expected = expect(&name, recorded.get(&name).cloned().unwrap_or_default());
            if expected != actual {
                println!("== {name}\n{}", difference(&expected, &actual));
                differing.push(name);
            }
        }
        if differing.is_empty() {
            return;
        }
        for suite in &mut suites {
            suite.cases.retain(|case| differing.contains(&case.name));
        }
    }
    panic!("{differing:?} differ from their recording (-) on {broker:?} (+)");
}

/// The steps whose answers differ between two transcripts of one case.
fn difference(expected: &str, actual: &str) -> String {
    let steps = |text: &str| {
        text.replace("\n    ", "\t")
            .lines()
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let (expected, actual) = (steps(expected), steps(actual));
    let step = |answered: &String| answered.split('\t').next().unwrap().to_owned();
    if !expected.iter().map(step).eq(actual.iter().map(step)) {
        return "The case is new or has changed: run `tests/conformance/run record`.\n".to_owned();
    }
    let mut text = String::new();
    for (number, (old, new)) in expected
        .iter()
        .zip(&actual)
        .enumerate()
        .filter(|(_, (old, new))| old != new)
    {
        text += &format!("{number}: {}\n", step(old));
        for (sign, answered) in [('-', old), ('+', new)] {
            text.extend(
                answered
                    .split('\t')
                    .skip(1)
                    .map(|answer| format!("  {sign} {answer}\n")),
            );
        }
    }
    text
}
