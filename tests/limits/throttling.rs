//! The effect `throttle`, on every request that there is.

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use klamm::Cluster;
use klamm::internals::{Core, Received};

use crate::samples;
use crate::support::batch::Batch;
use crate::support::{requests, wire};

/// No reply has these four bytes otherwise.
const MS: i32 = 0x0102_0304;

fn core(fault: Option<String>) -> Core {
    let mut core = Core::new(Cluster::builder().brokers(1).topic("t", 2), 0).unwrap();
    if let Some(words) = fault {
        core.add_fault(words.parse().unwrap()).unwrap();
    }
    core
}

fn reply(mut core: Core, frame: &Bytes) -> Option<Vec<u8>> {
    let connection = core.connect(1).unwrap();
    core.request(connection, frame.clone());
    core.advance(10_000);
    match core.received().next()? {
        (_, Received::Reply(pieces)) => Some(pieces.concat()),
        _ => None,
    }
}

#[test]
fn a_reply_gains_the_throttle_time_and_is_otherwise_the_same() {
    let mut without_the_field = Vec::new();
    for versions in samples::all() {
        let api = ApiKey::try_from(i16::from_be_bytes([versions[0][0], versions[0][1]])).unwrap();
        let mut has_field = false;
        for frame in &versions {
            let Some(plain) = reply(core(None), frame) else {
                continue;
            };
            let rule = format!("throttle api={api:?} ms={MS}");
            let mut throttled = reply(core(Some(rule)), frame).unwrap();
            let at = throttled.windows(4).position(|it| it == MS.to_be_bytes());
            if let Some(at) = at {
                throttled[at..at + 4].fill(0);
                has_field = true;
            }
            assert_eq!(throttled, plain, "{api:?}");
        }
        if !has_field {
            without_the_field.push(api);
        }
    }
    use ApiKey::{DescribeQuorum, SaslAuthenticate, SaslHandshake, WriteTxnMarkers};
    let expected = [
        WriteTxnMarkers,
        DescribeQuorum,
        SaslHandshake,
        SaslAuthenticate,
    ];
    assert_eq!(without_the_field, expected);
}

#[test]
fn only_the_throttled_connection_waits_and_only_for_that_time() {
    let mut core = core(Some("throttle api=Produce ms=500".into()));
    let produce = requests::produce("t", 0, Batch::of(["v"]).at(0).encode());
    let write = wire::encode(&produce, 9, 0, "c");
    let [throttled, other] = [(); 2].map(|()| core.connect(1).unwrap());
    let answered = |core: &mut Core| Vec::from_iter(core.received().map(|(id, _)| id));
    let written = |core: &mut Core| core.state().partitions[0].log_end_offset;

    core.request(throttled, write.clone());
    assert_eq!(answered(&mut core), [throttled]);
    core.request(throttled, write.clone());
    core.request(other, write);
    core.advance(499);
    assert_eq!((answered(&mut core), written(&mut core)), (vec![other], 2));
    core.advance(500);
    assert_eq!(answered(&mut core), [throttled]);
    assert_eq!(written(&mut core), 3);
}
