//! Recordings that no program made, and the verdicts on them.

mod changed_input;
mod identity;
mod laps;
mod promises;
mod properties;
mod stories;

use serde_json::Value;

use super::demands::{Demands, split_output};
use super::judging::judge;
use super::terms::Terms;
use super::verdict::{Verdict, cause};
use crate::model::kafka::TopicPartition;
use crate::model::records::record::content;
use crate::observe::report::Stored;
use crate::sweep::run::Printed;
use crate::sweep::run::recording::{RecordedLog, Recording};

const ORDERS: [&str; 3] = ["apples", "pears", "plums"];

/// `KEY => VALUE` has a key, and `VALUE @ TEXT` a header.
fn stored(topic: &str, offset: usize, record: &[u8]) -> Stored {
    let split = |bytes: &[u8], mark: &str| {
        let at = bytes
            .windows(mark.len())
            .position(|it| it == mark.as_bytes())?;
        Some((bytes[..at].to_vec(), bytes[at + mark.len()..].to_vec()))
    };
    let (key, rest) =
        split(record, " => ").map_or((None, record.to_vec()), |it| (Some(it.0), it.1));
    let (value, header) = split(&rest, " @ ").map_or((rest, None), |it| (it.0, Some(it.1)));
    let headers = Vec::from_iter(header.map(|it| ("trace".to_owned(), Some(it))));
    let content = content(key.as_deref(), Some(&value), &headers);
    let id = TopicPartition::new(topic, 0);
    Stored::new(content.into(), id, offset as i64, 100 + offset as u64)
}

fn topic(name: &str, records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> RecordedLog {
    let records = records.into_iter().enumerate();
    RecordedLog {
        name: name.into(),
        records: records
            .map(|(at, it)| stored(name, at, it.as_ref()))
            .collect(),
        ..RecordedLog::default()
    }
}

fn rows(text: &str) -> RecordedLog {
    RecordedLog::printed(&Printed {
        name: "rows".into(),
        text: Ok(text.into()),
    })
}

/// A run that has read these inputs, and committed them all.
fn run_on(
    inputs: impl IntoIterator<Item = impl AsRef<[u8]>>,
    logs: impl IntoIterator<Item = RecordedLog>,
) -> Recording {
    let mut input = topic("orders", inputs);
    input.inputs = std::mem::take(&mut input.records);
    let (id, end) = (TopicPartition::new("orders", 0), input.inputs.len() as i64);
    let mut run = Recording::default();
    run.logs.extend([input].into_iter().chain(logs));
    let counts = run
        .logs
        .iter()
        .map(|log| (log.name.to_string(), log.records.len() as u64));
    run.counts.operations = counts.collect();
    run.reads.given.insert(id.clone());
    run.reads.ends.insert(id.clone(), end);
    run.reads.committed.insert(("app".into(), id), end);
    (run.reads.is_in_a_group, run.reads.fetches_offsets) = (true, true);
    run
}

fn out(records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Recording {
    run_on(ORDERS, [topic("out", records)])
}

fn happened(run: &mut Recording, events: impl IntoIterator<Item = (u64, Value)>) {
    for (seq, mut event) in events {
        (event["seq"], event["time_ms"]) = (seq.into(), 0.into());
        run.events.push(serde_json::from_value(event).unwrap());
    }
}

/// As in `promise at-least-once; deny changed`.
fn demands(flags: &str) -> Demands {
    let mut demands = Demands::default();
    for (flag, value) in flags.split("; ").filter_map(|it| it.split_once(' ')) {
        let words = Vec::from_iter(value.split(':'));
        match flag {
            "promise" => demands.add_promise(value).unwrap(),
            "deny" => demands.deny.push(value.parse().unwrap()),
            "ignore" => demands.ignore.push(value.into()),
            "expect" => demands
                .expect
                .push((words[0].into(), words[1].parse().unwrap())),
            "allow" => demands.allow.push((
                words[0].parse().unwrap(),
                words[1].into(),
                words[2].parse().unwrap(),
            )),
            _ => {
                let (output, identity) = split_output(value);
                demands
                    .identities
                    .push((output.into(), identity.parse().unwrap()));
            }
        }
    }
    demands
}

fn learn(flags: &str, clean: &[Recording]) -> Result<Terms, String> {
    Terms::learn(&demands(flags), &Vec::from_iter(clean), false).map_err(|why| why.words)
}

#[track_caller]
fn terms(flags: &str, clean: &[Recording]) -> Terms {
    learn(flags, clean).unwrap()
}

#[track_caller]
fn assert_unsettled(flags: &str, clean: &[Recording], advice: &str) {
    let words = learn(flags, clean).err().expect("there are terms");
    assert!(words.contains(advice), "{words}");
}

/// Empty for a pass.
fn verdict(terms: &Terms, run: &Recording) -> String {
    match judge(terms, run) {
        Verdict {
            offences, doubts, ..
        } if offences.is_empty() && !doubts.is_empty() => format!("{}?", cause(&doubts)),
        Verdict { offences, .. } => cause(&offences),
    }
}

#[track_caller]
fn assert_says(terms: &Terms, run: &Recording, parts: &[&str]) {
    let verdict = judge(terms, run);
    let words = [verdict.offences, verdict.doubts].concat()[0].in_full(true);
    for part in parts {
        assert!(words.contains(part), "no {part:?} in: {words}");
    }
}

/// A record for an order, with a fresh id and time.
type Encoding = fn(&str, u64) -> Vec<u8>;

fn fresh_id(stamp: u64) -> String {
    uuid::Uuid::from_u128(fastrand::Rng::with_seed(stamp).u128(..)).to_string()
}

fn millis(stamp: u64) -> u64 {
    1_800_000_000_000 + 997 * stamp * stamp
}

const ENCODINGS: [Encoding; 13] = [
    |order, at| {
        format!(
            r#"{{"id":"{}","order":"{order}","at":{}}}"#,
            fresh_id(at),
            millis(at)
        )
        .into()
    },
    |order, at| {
        format!(r#"{{"body":"{{\"order\":\"{order}\",\"at\":{at}}}","at":[2027,{at},1]}}"#).into()
    },
    |order, at| format!(r#"{{"{}":{{"n":1}},"order":"{order}"}}"#, fresh_id(at)).into(),
    |order, at| {
        format!(
            "\0\0\0\0\x07{{\"order\":\"{order}\",\"at\":{}}}",
            millis(at)
        )
        .into()
    },
    |order, at| format!("invoice for {order} at {}", millis(at)).into(),
    |order, at| format!("{},{},9.50", fresh_id(at), order.to_uppercase()).into(),
    |order, at| {
        format!(
            "<invoice id=\"{}\"><item>{order}</item></invoice>",
            fresh_id(at)
        )
        .into()
    },
    |order, at| format!("inv-{order}-{}", fresh_id(at)).into(),
    |order, at| format!("invoice for {order} @ {}", fresh_id(at)).into(),
    |order, at| format!("{} => {order}", fresh_id(at)).into(),
    |order, at| {
        [
            &[2 * order.len() as u8],
            order.as_bytes(),
            &millis(at).to_be_bytes(),
        ]
        .concat()
    },
    |order, at| protobuf(order, 7, at),
    |order, at| message_pack(order, 7, at),
];

fn protobuf(order: &str, total: u8, at: u64) -> Vec<u8> {
    [
        &[0x0a, order.len() as u8],
        order.as_bytes(),
        &[0x10, total, 0x19],
        &millis(at).to_le_bytes(),
    ]
    .concat()
}

fn message_pack(order: &str, total: u8, at: u64) -> Vec<u8> {
    [
        &[0x93, 0xa0 + order.len() as u8],
        order.as_bytes(),
        &[0xcf],
        &millis(at).to_be_bytes(),
        &[total],
    ]
    .concat()
}

/// `time` tells one run's stamps from another's.
fn stamped(encoding: Encoding, orders: &[&str], time: u64) -> Recording {
    out((1000 * time..)
        .zip(orders)
        .map(|(at, order)| encoding(order, at)))
}
