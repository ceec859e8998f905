//! Proves that klamm answers raw requests as Apache Kafka does. `cargo test` replays the answers in
//! fixtures/conformance; the ignored tests need the real broker, which ./run starts for them.

#![allow(unreachable_pub)]

mod departures;
mod differential;
mod render;
mod script;
mod session;
#[path = "../support/mod.rs"]
mod support;
mod target;
mod tree;
mod verbs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

use script::Case;
use target::{BROKEN, Broker};

#[test]
fn klamm_answers_as_kafka_did() {
    compare(Broker::Klamm, departures::apply);
}

#[test]
#[ignore = "needs real Kafka"]
fn kafka_answers_as_recorded() {
    compare(Broker::Kafka, |_, recorded| recorded);
}

#[test]
#[ignore = "needs real Kafka, and rewrites the fixtures"]
fn record() {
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
    cases: Vec<Case>,
    fixture: PathBuf,
}

impl Suite {
    fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let files = fs::read_dir(root.join("tests/conformance/cases"))
            .unwrap()
            .map(Result::unwrap);
        let suite = |file: fs::DirEntry| Self {
            cases: Case::parse_all(&fs::read_to_string(file.path()).unwrap()),
            fixture: root.join("fixtures/conformance").join(file.file_name()),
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
fn transcripts(broker: Broker, suites: &[Suite]) -> BTreeMap<String, String> {
    let wanted = env::var("CASES").unwrap_or_default();
    let cases = suites.iter().flat_map(|suite| {
        let whole = suite
            .fixture
            .file_name()
            .unwrap()
            .to_string_lossy()
            .contains(&wanted);
        let wanted = &wanted;
        suite
            .cases
            .iter()
            .filter(move |case| whole || case.name.contains(wanted))
    });
    // Cases on three brokers queue for their turn, which should not keep the others waiting.
    let (one, three): (Vec<_>, Vec<_>) =
        cases.partition(|case| case.axes.iter().all(|(key, _)| key != "brokers"));
    let groups = concurrently(&[(&one, 24), (&three, 4)], 2, |(cases, width)| {
        let runs: Vec<_> = cases
            .iter()
            .flat_map(|case| {
                case.variants()
                    .into_iter()
                    .map(move |variant| (case, variant))
            })
            .collect();
        let mut answers = concurrently(&runs, *width, |(case, variant)| {
            target::run(broker, case, variant)
        })
        .into_iter();
        let transcript = |case: &&Case| {
            let runs: Vec<_> = answers.by_ref().take(case.variants().len()).collect();
            (case.name.clone(), case.transcript(&runs))
        };
        (runs.len(), cases.iter().map(transcript).collect::<Vec<_>>())
    });
    let runs: usize = groups.iter().map(|(runs, _)| runs).sum();
    let transcripts: BTreeMap<_, _> = groups
        .into_iter()
        .flat_map(|(_, transcripts)| transcripts)
        .collect();
    assert_eq!(
        transcripts.len(),
        one.len() + three.len(),
        "two cases have one name"
    );
    assert!(runs > 0, "no case matches {wanted}");
    println!("{broker:?}: {} cases in {runs} runs", transcripts.len());
    transcripts
}

fn compare(broker: Broker, expect: impl Fn(&str, String) -> String) {
    let suites = Suite::all();
    let recorded: BTreeMap<_, _> = suites.iter().flat_map(Suite::recorded).collect();
    let mut differing = 0;
    for (name, actual) in transcripts(broker, &suites) {
        let expected = expect(&name, recorded.get(&name).cloned().unwrap_or_default());
        if expected != actual {
            differing += 1;
            println!("== {name}\n{}", difference(&expected, &actual));
        }
    }
    assert_eq!(
        differing, 0,
        "cases differ from their recording (-) on {broker:?} (+)"
    );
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

/// Maps in order, on `width` threads, so that the waits for Kafka overlap.
fn concurrently<T: Sync, U: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let queue = Mutex::new(items.iter().enumerate());
    let done = Mutex::new(BTreeMap::new());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..width {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    done.lock().unwrap().insert(index, result);
                }
            });
        }
    });
    done.into_inner().unwrap().into_values().collect()
}
