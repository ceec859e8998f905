//! What the fuzzers run, and `mutations` on seeded inputs. Each gives whether its input got past the parser.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use bytes::{BufMut, Bytes};
use klamm::internals::{self, Core, Received};
use klamm::{Action, Cluster, Fault, FindingKind};

/// Longer than any wait that a request or a rule can ask for.
const EVER_MS: i64 = 1 << 33;
/// A batch of one record, from its attributes on.
const ONE_RECORD: &[u8] = b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\
    \xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\x01\x0e\0\0\0\x01\x02v\0";

const AUTHORIZER: (&str, &str) = (
    "authorizer.class.name",
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
);
/// No authorizer, one that denies everything, and one that lets a client create ACLs and then meet them.
pub const AUTHORIZERS: [&[(&str, &str)]; 3] = [
    &[],
    &[AUTHORIZER],
    &[AUTHORIZER, ("allow.everyone.if.no.acl.found", "true")],
];

fn core(brokers: i32, settings: &[(&str, &str)]) -> Core {
    let builder = Cluster::builder().brokers(brokers);
    let builder = settings
        .iter()
        .fold(builder, |it, (name, value)| it.set(*name, value));
    Core::new(builder.topic("t", 2), 0).unwrap()
}

fn send(core: &mut Core, frame: Vec<u8>) {
    if let Some(connection) = core.connect(1) {
        core.request(connection, frame.into());
    }
}

/// Lets all waits run out, and gives how many requests ended and how many of them with a reply.
fn finish(core: &mut Core) -> (usize, usize) {
    core.advance(EVER_MS);
    core.advance(2 * EVER_MS);
    let (mut ended, mut replies) = (0, 0);
    for (_, received) in core.received() {
        ended += 1;
        if let Received::Reply(pieces) = received {
            let frame = pieces.concat();
            assert_eq!(frame[..4], (frame.len() as u32 - 4).to_be_bytes());
            replies += 1;
        }
    }
    core.state();
    core.report().assert_no(FindingKind::BrokenInvariant);
    (ended, replies)
}

/// Puts the length and checksum before the rest of a batch, which starts at its attributes.
pub fn seal(rest: &[u8]) -> Bytes {
    let mut batch = vec![0; 8];
    batch.put_u32(rest.len() as u32 + 9);
    batch.put_slice(&[0, 0, 0, 0, 2]);
    batch.put_u32(crc32c::crc32c(rest));
    batch.put_slice(rest);
    batch.into()
}

/// Produce v7 to t/0, with acks=all.
fn produce(batch: &[u8]) -> Vec<u8> {
    let mut frame =
        b"\0\0\0\x07\0\0\0\0\0\0\xff\xff\xff\xff\0\0\0\x09\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0"
            .to_vec();
    frame.put_u32(batch.len() as u32);
    frame.put_slice(batch);
    frame
}

/// Frames, each after its length in two bytes. Every one must end, in a reply or a close.
/// The input's length picks the authorizer, which half of all inputs do without.
pub fn requests(input: &[u8]) -> bool {
    requests_under(AUTHORIZERS[input.len() % 4 % 3], input)
}

pub fn requests_under(authorizer: &[(&str, &str)], mut input: &[u8]) -> bool {
    let settings = [authorizer, &[("num.partitions", "2")]].concat();
    let (mut core, mut sent) = (core(1, &settings), 0);
    while let Some((length, rest)) = input.split_first_chunk() {
        let frame;
        (frame, input) = rest.split_at(rest.len().min(u16::from_be_bytes(*length).into()));
        send(&mut core, frame.to_vec());
        sent += 1;
        core.advance(sent as i64);
    }
    let (ended, replies) = finish(&mut core);
    assert_eq!(ended, sent, "a request never ended");
    replies > 0
}

/// One byte picks a setting, and the rest is a batch from its attributes on. What is stored must read back whole.
pub fn records(input: &[u8]) -> bool {
    let settings = [
        ("compression.type", "producer"),
        ("compression.type", "uncompressed"),
        ("compression.type", "lz4"),
        ("log.message.timestamp.type", "LogAppendTime"),
        ("log.cleanup.policy", "compact"),
    ];
    let Some((choice, rest)) = input.split_first() else {
        return false;
    };
    let mut core = core(1, &[settings[usize::from(*choice) % settings.len()]]);
    send(&mut core, produce(&seal(rest)));
    assert_eq!(finish(&mut core), (1, 1));
    let stored = core.records("t", 0).unwrap().len() as i64;
    assert_eq!(stored, core.state().partitions[0].log_end_offset);
    stored > 0
}

/// One byte picks a mechanism and a version, and the rest is messages, a line each. Only a valid login may be served.
/// An empty line lets a second pass and begins another login. A line that begins with 0xff is a whole frame.
pub fn logins(input: &[u8]) -> bool {
    const MECHANISMS: [&str; 4] = ["PLAIN", "OAUTHBEARER", "SCRAM-SHA-256", "SCRAM-SHA-512"];
    const METADATA: &[u8] = b"\0\x03\0\0last\0\0\0\0\0\0";
    let Some((choice, messages)) = input.split_first() else {
        return false;
    };
    let mechanism = MECHANISMS[usize::from(choice % 4)];
    // After SaslHandshake v0, tokens have no header.
    let is_bare = choice & 4 != 0;
    let builder = Cluster::builder().brokers(1).user("u", "secret");
    let mut core = Core::new(builder.set("connections.max.reauth.ms", 1500), 0).unwrap();
    let connection = core.connect_with_sasl(1).unwrap();

    let mut handshake = vec![0, 0x11, 0, (!is_bare).into(), 0, 0, 0, 0, 0, 0];
    handshake.put_u16(mechanism.len() as u16);
    handshake.put_slice(mechanism.as_bytes());
    let frames = messages
        .split(|byte| *byte == b'\n')
        .map(|line| match line {
            [] => handshake.clone(),
            [0xff, frame @ ..] => frame.to_vec(),
            token if is_bare => token.to_vec(),
            token => {
                let mut frame = b"\0\x24\0\x01\0\0\0\0\0\0".to_vec();
                frame.put_u32(token.len() as u32);
                frame.put_slice(token);
                frame
            }
        });
    let mut now_ms = 0;
    let mut reply = Vec::new();
    let frames = [handshake.clone()].into_iter().chain(frames);
    let is_answered = frames.chain([METADATA.into()]).all(|frame| {
        now_ms += if frame == handshake { 1000 } else { 0 };
        core.advance(now_ms);
        core.request(connection, frame.into());
        // A refusal waits, so what has no reply at once has failed.
        let [(_, Received::Reply(pieces))] = &Vec::from_iter(core.received())[..] else {
            return false;
        };
        reply = pieces.concat();
        true
    });
    let is_served = is_answered && reply[4..].starts_with(b"last");
    finish(&mut core);
    let has = |part: &[u8]| messages.windows(part.len()).any(|it| it == part);
    let may_be_valid = has(b"\0u\0secret") || has(b"auth=") || has(b",p=");
    assert!(may_be_valid || !is_served, "a stranger was served");
    is_served
}

/// One byte picks a format, and the rest is an `--input` file. Either all its records are stored, or none.
pub fn inputs(input: &[u8]) -> bool {
    let Some((choice, bytes)) = input.split_first() else {
        return false;
    };
    let files = ["lines.txt", "objects.jsonl", "rows.csv", "events.json"];
    let file = files[usize::from(choice % 2 + choice / 4 % 2 * 2)];
    let policy = ["delete", "compact"][usize::from(choice / 2 % 2)];
    let mut core = core(1, &[("log.cleanup.policy", policy)]);
    let read = core.write_input("t", file, bytes).unwrap_or(0);
    let stored = [0, 1].map(|partition| core.records("t", partition).unwrap().len());
    assert_eq!(stored[0] + stored[1], read);
    finish(&mut core);
    read > 0
}

/// What a cluster accepts must also print as WORDS that mean the same, since `sweep` prints them to be run again.
pub fn words(input: &[u8]) -> bool {
    fn check_printed<T: Display + FromStr<Err = klamm::Error> + PartialEq + Debug>(value: T) {
        assert_eq!(value.to_string().parse(), Ok(value));
    }

    let words = String::from_utf8_lossy(input);
    let (fault, action) = apply(words.parse().ok(), words.parse().ok());
    fault
        .map(check_printed)
        .or(action.map(check_printed))
        .is_some()
}

/// The body of `POST /v1/faults` or of `POST /v1/actions`.
pub fn control(input: &[u8]) -> bool {
    let (fault, action) = apply(
        internals::fault_from_json(input),
        internals::action_from_json(input),
    );
    fault.is_some() || action.is_some()
}

/// Gives back what the cluster accepted, once it has met some writes. After healing, the cluster must take another.
fn apply(fault: Option<Fault>, action: Option<Action>) -> (Option<Fault>, Option<Action>) {
    if fault.is_none() && action.is_none() {
        return (None, None);
    }
    let (mut core, write) = (
        core(3, &[("min.insync.replicas", "2")]),
        produce(&seal(ONE_RECORD)),
    );
    let rule = fault.clone().and_then(|fault| core.add_fault(fault).ok());
    send(&mut core, write.clone());
    let action = action.filter(|action| core.act(action).is_ok());
    send(&mut core, write.clone());
    finish(&mut core);
    if let Some(rule) = rule {
        core.remove_fault(rule).unwrap();
    }
    core.heal();
    let before = core.state().partition("t", 0).unwrap().clone();
    let connection = core.connect(before.leader.unwrap()).unwrap();
    core.request(connection, write.into());
    assert_eq!(
        core.state().partition("t", 0).unwrap().high_watermark,
        before.log_end_offset + 1
    );
    (rule.and(fault), action)
}
