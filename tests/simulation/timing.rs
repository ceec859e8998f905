//! What happens only after a time: a failover, the imbalance check, and all that Kafka's timing delays.

use bytes::Bytes;
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    AlterConfigsRequest, ConsumerGroupHeartbeatRequest, EndTxnRequest, InitProducerIdRequest,
    JoinGroupRequest, MetadataRequest, ProduceRequest,
};
use kafka_protocol::protocol::Request;
use klamm::internals::{Core, Received};
use klamm::{Action, Builder, Cluster, Timing};

use crate::support::batch::Batch;
use crate::support::wire::text;
use crate::support::{requests, wire};

fn start(builder: Builder) -> Core {
    Core::new(builder.topic("t", 1), 0).unwrap()
}

fn act(core: &mut Core, words: &str) {
    core.act(&words.parse().unwrap()).unwrap();
}

fn reply<R: Request>(core: &mut Core, version: i16) -> Option<R::Response> {
    let (_, Received::Reply(pieces)) = core.received().next()? else {
        panic!("the connection has ended");
    };
    Some(wire::decode::<R>(Bytes::from(pieces.concat()).slice(4..), version).1)
}

/// To the first broker that runs. `None` if the request waits.
fn call<R: Request>(core: &mut Core, version: i16, request: &R) -> Option<R::Response> {
    let connection = (1..=3).find_map(|broker| core.connect(broker)).unwrap();
    core.request(connection, wire::encode(request, version, 0, "timing"));
    reply::<R>(core, version)
}

/// The leader of `t`, and how many brokers there are, as clients are told.
fn metadata(core: &mut Core) -> (i32, usize) {
    let metadata = call(core, 12, &MetadataRequest::default().with_topics(None)).unwrap();
    (
        metadata.topics[0].partitions[0].leader_id.0,
        metadata.brokers.len(),
    )
}

#[test]
fn metadata_names_a_dead_leader_for_as_long_as_was_asked() {
    let mut core = start(Cluster::builder());
    act(
        &mut core,
        "stop-broker broker=1 unclean=true failover_ms=9000",
    );

    core.advance(8999);
    assert_eq!(metadata(&mut core), (1, 3));
    core.advance(9000);
    assert_eq!(metadata(&mut core), (2, 2));
}

#[test]
fn a_broker_that_is_back_before_its_failover_keeps_its_partitions_unless_it_was_killed() {
    for (unclean, leader) in [(false, 1), (true, 2)] {
        let mut core = start(Cluster::builder());
        act(
            &mut core,
            &format!("stop-broker broker=1 unclean={unclean} failover_ms=9000"),
        );
        act(&mut core, "start-broker broker=1");

        core.advance(10_000);
        assert_eq!(metadata(&mut core), (leader, 3));
    }
}

#[test]
fn a_failover_cannot_be_both_late_and_off() {
    let mut core = start(Cluster::builder());
    let both = Action::stop_broker()
        .broker(1)
        .failover(false)
        .failover_ms(1);
    let error = core.act(&both).unwrap_err().to_string();
    assert_eq!(
        error,
        "stop-broker takes failover=false or failover_ms, not both"
    );
}

#[test]
fn leadership_returns_at_the_imbalance_check_unless_that_is_off() {
    for (enabled, leader) in [(true, 1), (false, 2)] {
        let mut core = start(Cluster::builder().set("auto.leader.rebalance.enable", enabled));
        act(&mut core, "stop-broker broker=1");
        act(&mut core, "start-broker broker=1");

        core.advance(299_999);
        assert_eq!(metadata(&mut core).0, 2);
        core.advance(300_000);
        assert_eq!(metadata(&mut core).0, leader);
    }
}

fn write(epoch: i16) -> ProduceRequest {
    let batch = Batch::of(["x"]).idempotent(0, epoch, 0).transactional();
    requests::produce("t", 0, batch.encode()).with_transactional_id(Some(text("p")))
}

fn committed(timing: Timing) -> Core {
    let mut core = start(Cluster::builder().brokers(1).timing(timing));
    let init = InitProducerIdRequest::default()
        .with_transactional_id(Some(text("p")))
        .with_transaction_timeout_ms(60_000);
    call(&mut core, 5, &init).unwrap();
    call(&mut core, 12, &write(0)).unwrap();
    let commit = EndTxnRequest::default()
        .with_transactional_id(text("p"))
        .with_committed(true);
    assert_eq!(call(&mut core, 5, &commit).unwrap().error_code, 0);
    core
}

fn is_visible(core: &Core) -> bool {
    core.records("t", 0).unwrap()[0].visible
}

#[test]
fn with_kafkas_timing_markers_follow_the_reply() {
    assert!(is_visible(&committed(Timing::Prompt)));

    let mut core = committed(Timing::Kafka);
    core.advance(49);
    assert!(!is_visible(&core));
    core.advance(50);
    assert!(is_visible(&core));
}

#[test]
fn no_marker_is_still_to_come_when_a_run_is_judged() {
    let mut core = committed(Timing::Kafka);
    core.heal();
    assert!(is_visible(&core));
}

#[test]
fn the_next_transactions_first_write_waits_for_those_markers() {
    let mut core = committed(Timing::Kafka);
    assert!(call(&mut core, 12, &write(1)).is_none());

    core.advance(50);
    let response = reply::<ProduceRequest>(&mut core, 12).unwrap();
    let answer = &response.responses[0].partition_responses[0];
    assert_eq!((answer.error_code, answer.base_offset), (0, 2));
}

#[test]
fn with_kafkas_timing_a_new_group_waits_for_more_members_unless_that_is_set() {
    let join = requests::join("g", "plain", "range").with_session_timeout_ms(10_000);
    let builder = Cluster::builder().brokers(1).timing(Timing::Kafka);
    let mut core = start(builder.clone());
    assert!(call(&mut core, 0, &join).is_none());
    core.advance(2999);
    assert!(reply::<JoinGroupRequest>(&mut core, 0).is_none());
    core.advance(3000);
    assert_eq!(
        reply::<JoinGroupRequest>(&mut core, 0)
            .unwrap()
            .generation_id,
        1
    );

    let mut core = start(builder.set("group.initial.rebalance.delay.ms", 0));
    assert!(call(&mut core, 0, &join).is_some());
}

#[test]
fn a_group_with_its_own_session_timeout_loses_a_silent_member_after_that_time() {
    let builder = Cluster::builder().brokers(1);
    let mut core = start(builder.set("group.consumer.min.session.timeout.ms", 1000));
    let timeout = AlterableConfig::default()
        .with_name(text("consumer.session.timeout.ms"))
        .with_value(Some(text("1000")));
    let group = AlterConfigsResource::default()
        .with_resource_type(32)
        .with_resource_name(text("hasty"))
        .with_configs(vec![timeout]);
    call(
        &mut core,
        2,
        &AlterConfigsRequest::default().with_resources(vec![group]),
    )
    .unwrap();
    for group in ["hasty", "usual"] {
        let join = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(group))
            .with_member_id(text("m"))
            .with_rebalance_timeout_ms(1000)
            .with_subscribed_topic_names(Some(vec![text("t")]))
            .with_topic_partitions(Some(Vec::new()));
        assert_eq!(call(&mut core, 1, &join).unwrap().error_code, 0);
    }
    for (now, members) in [(999, [1, 1]), (1000, [0, 1]), (45_000, [0, 0])] {
        core.advance(now);
        let groups = core.state().groups;
        assert_eq!(
            Vec::from_iter(groups.iter().map(|it| it.members.len())),
            members,
            "at {now}"
        );
    }
}
