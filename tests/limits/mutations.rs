//! The fuzzers' targets on seeded mutations of good inputs.

use std::path::Path;

use bytes::Bytes;
use fastrand::Rng;

use crate::support::batch::{Batch, CODECS};
use crate::support::wire;
use crate::{samples, targets};

const WORDS: &[&str] = &[
    "drop-response api=Produce topic=t partition=0 times=2 hang=true ms=5",
    "hold-request skip=0 then=release,stop-broker then.2.broker=2 then.failover=false",
    "error-after-apply error=NOT_LEADER_OR_FOLLOWER times=always probability=0.5",
    "crash-broker down_ms=10 client_id='a b' user=u group=g transactional_id=x",
    "delay-request ms=7 then=pause-follower,elect-leader then.unclean=true",
    "throttle api=Produce ms=7 times=always then=compact",
    "create-topic topic=u partitions=2 assignment=3,1 config.retention.ms=1",
    "set-isr topic=t partition=0 isr=1,2",
    "stop-broker broker=1 failover=false",
    "move-coordinator group=g broker=2",
    "hold-markers transactional_id=x",
];

const BODIES: &[&str] = &[
    r#"{"effect":"drop-request","api":"Produce","topic":"t","partition":0,"times":"always","hang":true}"#,
    r#"{"effect":"observe","then":["stop-broker",{"action":"set-isr","isr":[2,3]},"forget-producers"]}"#,
    r#"{"effect":"error","error":7,"probability":1.0,"skip":1,"broker":1,"ms":3}"#,
    r#"{"action":"create-topic","topic":"u","partitions":2,"replicas":2,"config":{"retention.bytes":1}}"#,
    r#"{"action":"elect-leader","topic":"t","partition":0,"broker":3,"unclean":true}"#,
    r#"{"action":"pause-follower","broker":2,"topic":"t"}"#,
    r#"{"action":"expire-members","group":"g","client_id":"c"}"#,
    r#"{"action":"rebalance","group":"g","after_ms":1}"#,
];

/// The token says `{"alg":"none"}` and `{"sub":"u","exp":9999999999}`. The SCRAM nonce is that of seed 0.
const LOGINS: &[&str] = &[
    "\0\0u\0secret",
    "\0u\0u\0secret",
    "\x01n,,\x01auth=Bearer eyJhbGciOiJub25lIn0.eyJzdWIiOiJ1IiwiZXhwIjo5OTk5OTk5OTk5fQ.\x01\x01",
    "\x01n,a=u,\x01host=h\x01auth=Bearer eyJhbGciOiJub25lIn0.eyJzdWIiOiJ1IiwiZXhwIjo5OTk5OTk5OTk5fQ.\x01k=v\x01\x01",
    "\x02n,,n=u,r=a\nc=biws,r=alAFSESoUssVzqR82AO8LdSFX2,p=9ZoiiX+AiLw5Wr9kAwrbZUrg5h8wgb9Avdk5s0pOnYg=",
    "\x03n,,n=u,r=a\nc=biws,r=alAFSESoUssVzqR82AO8LdSFX2,\
     p=uayKWJDTMlJl/CQKSUhkF4Z/hxtjDMTC3onbaerc7f22plQ3jsmdg8qfJxKZpoTWCyeavh5yKdbnDoqebwiJ5Q==",
];

/// Each login with and without headers, then twice over, and then with a frame of ApiVersions after it.
fn login_dialogs() -> Vec<Vec<u8>> {
    let mut dialogs = texts(LOGINS);
    let bare = |login: &Vec<u8>| [&[login[0] | 4], &login[1..]].concat();
    dialogs.extend(texts(LOGINS).iter().map(bare));
    // A second SCRAM login would have another nonce.
    for login in texts(LOGINS).iter().filter(|login| login[0] < 2) {
        dialogs.push([login, &b"\n\n"[..], &login[1..]].concat());
        dialogs.push([login, &b"\n\xff\0\x12\0\0\0\0\0\0\0\0"[..]].concat());
    }
    dialogs
}

const INPUTS: &[&str] = &[
    "\0one\r\ntwo\n\n\u{feff}three\rfour",
    concat!(
        "\x01",
        r#"{"key":"k","value":{"a":[1]},"headers":[{"key":"h","value":"\u00e9"},{"key":"i"}],"timestamp":5}"#,
        "\n",
        r#"{"key_base64":"AA==","value_base64":"/w==","partition":1,"timestamp":-1,"offset":3,"visible":true}"#,
        "\n",
        r#"{"value":"gone","status":"aborted"}"#,
    ),
    "\x03{\"key\":\"k\",\"value\":null,\"timestamp\":0}\n{\"key\":1,\"value\":2,\"partition\":0}",
    "\x04id,note\r\n\r\n1,\"ä, \"\"b\"\"\nc\"\n2,",
    "\x05[\n {\"id\": \"ä\\\"\"},\n 2\n]",
    "\x05{\"topic\":\"t\",\"partition\":1,\"offset\":0,\"ts\":5,\"headers\":[\"h\",null],\"key\":\"k\",\"payload\":null}",
];

/// Each file in UTF-8, and in both kinds of UTF-16.
fn input_files() -> Vec<Vec<u8>> {
    let mut files = texts(INPUTS);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        for file in INPUTS {
            let (choice, text) = file.split_at(1);
            let wide = [0xfeff]
                .into_iter()
                .chain(text.encode_utf16())
                .flat_map(unit);
            files.push(choice.bytes().chain(wide).collect());
        }
    }
    files
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

/// Every request alone, and runs of six neighbours, which build on each other's state.
fn requests() -> Vec<Vec<u8>> {
    let all = samples::all();
    let runs = all.windows(6).map(|run| {
        run.iter()
            .flat_map(|versions| framed(&versions[versions.len() / 2]))
            .collect()
    });
    all.iter()
        .flatten()
        .map(framed)
        .chain(runs)
        .chain([share_dialog()])
        .collect()
}

fn framed(frame: &Bytes) -> Vec<u8> {
    [&(frame.len() as u16).to_be_bytes(), &frame[..]].concat()
}

/// A write, and a member of a share group that acquires it, releases it, and accepts it.
fn share_dialog() -> Vec<u8> {
    let produce =
        crate::support::requests::produce("t", 0, Batch::of(["a", "b", "c"]).at(0).encode());
    let all = samples::all().into_iter().flatten();
    let own = all.filter(|frame| matches!(frame[1], 76..=79 | 90..=92));
    let frames = [wire::encode(&produce, 9, 0, "")].into_iter().chain(own);
    frames.flat_map(|frame| framed(&frame)).collect()
}

fn records() -> Vec<Vec<u8>> {
    let mut batch = Batch::of(["one", "two two two two two two", ""]).at(0);
    batch.records[0].key = Some(b"k".into());
    batch.records[1].headers = vec![(b"h".into(), None), (b"h".into(), Some(b"v".into()))];
    let batches = CODECS.map(|codec| batch.clone().compressed(codec).encode());
    (0..5)
        .flat_map(|setting| {
            batches
                .iter()
                .map(move |batch| [&[setting], &batch[21..]].concat())
        })
        .collect()
}

fn mutate(rng: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
    let mut input = seeds[rng.usize(..seeds.len())].clone();
    for _ in 0..rng.u8(1..3) {
        let (at, other) = (rng.usize(..input.len()), &seeds[rng.usize(..seeds.len())]);
        let from = rng.usize(..other.len());
        match rng.u8(..7) {
            0 => input[at] = rng.u8(..),
            1 => input[at] = rng.choice(*b"\0\x01\x7f\x80\xff-019 ,=").unwrap(),
            2 => input[at] ^= 1 << rng.u8(..8),
            3 => input[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
            4 => input.truncate(at + 1),
            5 => {
                let digit = at + input[at..].iter().position(u8::is_ascii_digit).unwrap_or(0);
                let number = rng
                    .choice(["-1", "0", "3", "2147483647", "4294967295"])
                    .unwrap();
                input.splice(digit..=digit, number.bytes());
            }
            _ => drop(input.splice(at..at, other[from..].iter().copied().take(rng.usize(1..20)))),
        }
    }
    input
}

fn check(target: fn(&[u8]) -> bool, seeds: &[Vec<u8>], cases: usize) {
    let mut rng = Rng::with_seed(0);
    let inputs = seeds
        .iter()
        .cloned()
        .chain((0..cases).map(|_| mutate(&mut rng, seeds)));
    let accepted = inputs.filter(|input| {
        std::panic::catch_unwind(|| target(input))
            .unwrap_or_else(|_| panic!("on {}", input.escape_ascii()))
    });
    assert!(
        accepted.count() > seeds.len() + cases / 50,
        "hardly any mutation gets past the parser"
    );
}

#[test]
fn the_request_path() {
    check(targets::requests, &requests(), 1500);
}

#[test]
fn the_requests_of_a_share_group() {
    check(targets::requests, &[share_dialog()], 1500);
}

#[test]
fn every_request_ends_under_each_authorizer() {
    let all = requests().concat();
    for authorizer in targets::AUTHORIZERS {
        assert!(targets::requests_under(authorizer, &all));
    }
}

#[test]
fn the_record_walker() {
    check(targets::records, &records(), 1000);
}

#[test]
fn logins() {
    for dialog in login_dialogs() {
        assert!(targets::logins(&dialog), "{}", dialog.escape_ascii());
    }
    check(targets::logins, &login_dialogs(), 500);
}

#[test]
fn the_reader_of_input_files() {
    assert!(input_files().iter().all(|file| targets::inputs(file)));
    check(targets::inputs, &input_files(), 500);
}

#[test]
fn words() {
    check(targets::words, &texts(WORDS), 500);
}

#[test]
fn control_bodies() {
    check(targets::control, &texts(BODIES), 1000);
}

#[test]
#[ignore = "writes the inputs that the fuzzers start from"]
fn write_corpus() {
    for (target, seeds) in [
        ("requests", requests()),
        ("records", records()),
        ("logins", login_dialogs()),
        ("inputs", input_files()),
        ("words", texts(WORDS)),
        ("control", texts(BODIES)),
    ] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/.fuzz/corpus")
            .join(target);
        std::fs::create_dir_all(&folder).unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            std::fs::write(folder.join(number.to_string()), seed).unwrap();
        }
    }
}
