//! Histories that chance rarely draws, spelt out.

use bytes::Bytes;
use kafka_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use kafka_protocol::protocol::Request;
use klamm::internals::{Core, Received};
use klamm::{Cluster, ErrorCode};

use crate::support::batch::Batch;
use crate::support::{requests, wire};

fn act(core: &mut Core, words: &str) {
    core.act(&words.parse().unwrap()).unwrap();
}

fn send<R: Request>(core: &mut Core, broker: i32, request: &R) -> u64 {
    let connection = core.connect(broker).unwrap();
    core.request(connection, wire::encode(request, 3, 0, "story"));
    connection
}

#[test]
fn a_write_that_was_replaced_between_two_elections_is_not_acknowledged() {
    let mut core = Core::new(Cluster::builder().brokers(2).topic("t", 1), 0).unwrap();
    let produce = |value| requests::produce("t", 0, Batch::of([value]).encode());
    act(&mut core, "pause-follower broker=1");
    act(&mut core, "pause-follower broker=2");
    send(&mut core, 1, &produce("only on broker 1").with_acks(1));
    act(&mut core, "elect-leader topic=t broker=2");
    let waiting = send(&mut core, 2, &produce("only on broker 2"));

    // All within one request, so the waiting write never sees broker 2 deposed.
    let there_and_back = "observe api=ApiVersions then=resume-follower,elect-leader,elect-leader then.topic=t then.1.broker=2";
    core.add_fault(there_and_back.parse().unwrap()).unwrap();
    send(&mut core, 1, &ApiVersionsRequest::default());

    assert_eq!(core.state().partitions[0].leader, Some(2));
    assert_eq!(
        core.records("t", 0).unwrap()[0].value.as_deref(),
        Some(&b"only on broker 1"[..])
    );
    let Some((_, Received::Reply(pieces))) = core.received().find(|(id, _)| *id == waiting) else {
        panic!("the write got no reply");
    };
    let (_, response) = wire::decode::<ProduceRequest>(Bytes::from(pieces.concat()).slice(4..), 3);
    assert_eq!(
        response.responses[0].partition_responses[0].error_code,
        ErrorCode::NotLeaderOrFollower.code()
    );
}

#[test]
fn a_diverged_replica_that_is_put_in_the_isr_drops_what_the_leader_lacks() {
    let builder = Cluster::builder().brokers(2).topic("t", 1);
    let mut core = Core::new(builder.set("min.insync.replicas", 1), 0).unwrap();
    act(&mut core, "set-isr topic=t isr=1");
    let batch = Batch::of(["only on broker 1"]).encode();
    send(&mut core, 1, &requests::produce("t", 0, batch));
    assert_eq!(core.state().partitions[0].high_watermark, 1);
    act(&mut core, "pause-follower broker=1");
    act(&mut core, "elect-leader topic=t broker=2 unclean=true");

    act(&mut core, "set-isr topic=t isr=1,2");
    act(&mut core, "elect-leader topic=t broker=1");

    // Or broker 2 would be in sync, and lack a record below the high watermark.
    assert_eq!(core.state().partitions[0].high_watermark, 0);
    assert!(core.records("t", 0).unwrap().is_empty());
}

#[test]
fn no_topic_is_created_that_could_never_get_a_leader() {
    let mut core = Core::new(Cluster::builder().brokers(1), 0).unwrap();
    act(&mut core, "stop-broker broker=1");
    let error = core
        .act(&"create-topic topic=t".parse().unwrap())
        .unwrap_err();
    assert!(
        error.to_string().contains("no broker is running"),
        "{error}"
    );
}
