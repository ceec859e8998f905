//! Replicas lag and fail, and acks and min.insync.replicas decide what survives.

use klamm::{Cluster, Status};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};

use crate::clients::*;

fn cluster(min_isr: usize) -> Cluster {
    Cluster::builder()
        .set("min.insync.replicas", min_isr)
        .topic("orders", 1)
        .start()
        .unwrap()
}

fn log_ends(cluster: &Cluster) -> Vec<i64> {
    partition(cluster, "orders")
        .replicas
        .iter()
        .map(|replica| replica.log_end_offset)
        .collect()
}

#[test]
fn an_acks_1_record_is_acknowledged_lost_and_truncated_from_the_old_leader() {
    let cluster = cluster(1);
    let producer = producer(&cluster, &[("acks", "1")]);
    send(&producer, "orders", "kept");
    let crash = fault(&cluster, "crash-broker api=Produce");
    assert_eq!(send(&producer, "orders", "lost"), 1);
    assert_eq!(cluster.hits(crash), Ok(1));
    assert_eq!(
        (partition(&cluster, "orders").leader, log_ends(&cluster)),
        (Some(2), vec![2, 1, 1])
    );

    act(&cluster, "start-broker broker=1");
    assert_eq!(
        (partition(&cluster, "orders").isr, log_ends(&cluster)),
        (vec![1, 2, 3], vec![1, 1, 1])
    );
    assert_eq!(send(&producer, "orders", "in its place"), 1);
    assert_eq!(
        read_uncommitted(&cluster, "orders"),
        ["kept", "in its place"]
    );
}

#[test]
fn with_acks_all_nothing_acknowledged_is_lost_through_clean_elections() {
    for brokers in 1..=5 {
        let cluster = Cluster::builder()
            .brokers(brokers)
            .set("default.replication.factor", brokers)
            .topic("orders", 1)
            .start()
            .unwrap();
        let producer = producer(&cluster, &[("enable.idempotence", "true")]);
        let crashes = fault(
            &cluster,
            "crash-broker api=Produce skip=1 times=2 down_ms=20",
        );
        let values: Vec<String> = (1..=brokers)
            .flat_map(|broker| [format!("{broker}a"), format!("{broker}b")])
            .collect();
        for (value, broker) in values.iter().zip((1..=brokers).cycle()) {
            send(&producer, "orders", value);
            wait_until(&cluster, |state| {
                state.partitions[0].isr.len() == brokers as usize
            });
            act(
                &cluster,
                &format!("elect-leader topic=orders broker={broker}"),
            );
        }
        assert_eq!(cluster.hits(crashes), Ok(2));
        assert_eq!(read_committed(&cluster, "orders"), values);
    }
}

#[test]
fn an_unclean_election_loses_an_acks_all_record_and_a_consumer_detects_the_truncation() {
    let cluster = cluster(1);
    let producer = producer(&cluster, &[("acks", "all")]);
    send(&producer, "orders", "kept");
    act(&cluster, "set-isr topic=orders isr=1");
    send(&producer, "orders", "lost");
    let consumer = consumer(&cluster, "g", &[("auto.offset.reset", "error")]);
    let mut start = TopicPartitionList::new();
    start
        .add_partition_offset("orders", 0, Offset::Offset(0))
        .unwrap();
    consumer.assign(&start).unwrap();
    assert_eq!(
        [value(&next(&consumer)), value(&next(&consumer))],
        ["kept", "lost"]
    );

    act(&cluster, "stop-broker broker=1");
    assert_eq!(partition(&cluster, "orders").leader, None);
    assert!(
        cluster
            .act("elect-leader topic=orders broker=2".parse().unwrap())
            .is_err()
    );
    // The new log grows past the consumer's position, so only the leader epoch can show what happened.
    let blind = fault(
        &cluster,
        "error api=OffsetForLeaderEpoch error=UNKNOWN_LEADER_EPOCH times=always",
    );
    act(&cluster, "elect-leader topic=orders broker=2 unclean=true");
    assert_eq!(
        [
            send(&producer, "orders", "new"),
            send(&producer, "orders", "newer")
        ],
        [1, 2]
    );
    cluster.wait_for_hits(blind, 1, PATIENCE).unwrap();
    cluster.remove_fault(blind).unwrap();

    let truncated = |polled| {
        matches!(
            polled,
            Err(KafkaError::MessageConsumption(
                RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::LogTruncation
            ))
        )
    };
    assert!(
        (0..100)
            .map(|_| poll(&consumer))
            .take_while(Result::is_err)
            .any(truncated)
    );
    assert_eq!(read_committed(&cluster, "orders"), ["kept", "new", "newer"]);
}

#[test]
fn below_min_isr_acks_all_is_refused_and_acks_1_stays_invisible_until_a_follower_is_back() {
    let cluster = cluster(2);
    act(&cluster, "stop-broker broker=2");
    act(&cluster, "stop-broker broker=3");
    let refused = start_send(
        &producer(&cluster, &[("acks", "all"), ("retries", "0")]),
        "orders",
        "refused",
    )
    .offset();
    assert_eq!(
        refused.unwrap_err().rdkafka_error_code(),
        Some(RDKafkaErrorCode::NotEnoughReplicas)
    );
    assert_eq!(
        send(&producer(&cluster, &[("acks", "1")]), "orders", "waiting"),
        0
    );
    assert_eq!(read_uncommitted(&cluster, "orders"), [""; 0]);
    assert_eq!(
        cluster.records("orders", 0).unwrap()[0].status,
        Status::Unreplicated
    );

    act(&cluster, "start-broker broker=2");
    assert_eq!(read_uncommitted(&cluster, "orders"), ["waiting"]);
}

#[test]
fn an_acks_all_write_that_times_out_stays_in_the_log_and_commits_later() {
    let cluster = cluster(1);
    act(&cluster, "pause-follower broker=3");
    let impatient = producer(
        &cluster,
        &[
            ("acks", "all"),
            ("retries", "0"),
            ("request.timeout.ms", "50"),
        ],
    );
    let error = start_send(&impatient, "orders", "late")
        .offset()
        .unwrap_err();
    assert!(matches!(
        error.rdkafka_error_code(),
        Some(RDKafkaErrorCode::RequestTimedOut | RDKafkaErrorCode::MessageTimedOut)
    ));
    assert_eq!(
        (
            log_ends(&cluster),
            partition(&cluster, "orders").high_watermark
        ),
        (vec![1, 1, 0], 0)
    );

    act(&cluster, "resume-follower broker=3");
    assert_eq!(read_committed(&cluster, "orders"), ["late"]);
}

#[test]
fn a_lagging_follower_leaves_the_isr_which_completes_the_write_and_returns_when_it_has_caught_up() {
    let cluster = Cluster::builder()
        .set("replica.lag.time.max.ms", 100)
        .set("replica.fetch.wait.max.ms", 100)
        .topic("orders", 1)
        .start()
        .unwrap();
    act(&cluster, "pause-follower broker=3");
    assert_eq!(
        send(&producer(&cluster, &[("acks", "all")]), "orders", "order"),
        0
    );
    assert_eq!(partition(&cluster, "orders").isr, [1, 2]);

    act(&cluster, "resume-follower broker=3");
    assert_eq!(
        (partition(&cluster, "orders").isr, log_ends(&cluster)),
        (vec![1, 2, 3], vec![1, 1, 1])
    );
}

#[test]
fn acks_0_is_stored_without_a_reply() {
    let cluster = cluster(1);
    assert!(
        start_send(&producer(&cluster, &[("acks", "0")]), "orders", "order")
            .offset()
            .unwrap()
            < 0
    );
    wait_until(&cluster, |state| state.partitions[0].high_watermark == 1);
}

#[test]
fn a_commit_whose_marker_is_not_replicated_still_holds_the_last_stable_offset() {
    let cluster = cluster(1);
    let producer = transactional(&cluster, "t", &[]);
    send(&producer, "orders", "order");
    act(&cluster, "pause-follower broker=3");
    producer.commit_transaction(PATIENCE).unwrap();
    let orders = partition(&cluster, "orders");
    assert_eq!(
        (
            orders.last_stable_offset,
            orders.high_watermark,
            orders.log_end_offset
        ),
        (0, 1, 2)
    );
    assert_eq!(read_committed(&cluster, "orders"), [""; 0]);

    act(&cluster, "resume-follower broker=3");
    assert_eq!(read_committed(&cluster, "orders"), ["order"]);
}

#[test]
fn a_new_coordinator_completes_a_decided_commit_on_every_partition() {
    let cluster = Cluster::builder().topic("orders", 3).start().unwrap();
    let producer = transactional(&cluster, "t", &[]);
    for partition in 0..3 {
        start_record(&producer, "orders", |record| {
            record.partition(partition).payload(&b"order"[..])
        })
        .offset()
        .unwrap();
    }
    act(&cluster, "hold-markers");
    producer.commit_transaction(PATIENCE).unwrap();
    let transaction = || cluster.state().transaction("t").unwrap().clone();
    let old = transaction().coordinator;
    act(&cluster, &format!("stop-broker broker={old}"));
    assert_ne!(transaction().coordinator, old);
    assert_eq!(transaction().state, "PrepareCommit");
    assert_eq!(read_committed(&cluster, "orders"), [""; 0]);

    act(&cluster, "release-markers");
    assert_eq!(transaction().state, "CompleteCommit");
    assert_eq!(read_committed(&cluster, "orders"), ["order"; 3]);
}

/// librdkafka speaks only V1; the Java client's tests show that V2 closes this gap.
#[test]
fn under_v1_a_late_commit_tears_the_next_transaction() {
    let cluster = cluster(1);
    let held = fault(&cluster, "hold-request api=EndTxn");
    let producer = transactional(&cluster, "t", &[]);
    send(&producer, "orders", "committed");
    producer.commit_transaction(PATIENCE).unwrap();
    assert_eq!(cluster.hits(held), Ok(1));

    producer.begin_transaction().unwrap();
    send(&producer, "orders", "aborted");
    act(&cluster, &format!("release fault={held}"));
    assert!(producer.abort_transaction(PATIENCE).is_err());
    assert_eq!(read_committed(&cluster, "orders"), ["committed", "aborted"]);
}

#[test]
fn a_broker_stops_and_comes_back_on_its_port_under_live_clients() {
    let cluster = Cluster::builder().topic("orders", 1).start().unwrap();
    let (producer, consumer) = (
        producer(&cluster, &[("enable.idempotence", "true")]),
        consumer(&cluster, "g", &[]),
    );
    consumer.subscribe(&["orders"]).unwrap();
    // librdkafka never asks again for an offset that a moving coordinator refused, so it gets under way first.
    let mut orders = vec!["first".to_owned()];
    send(&producer, "orders", "first");
    assert_eq!(value(&next(&consumer)), "first");
    for (broker, address) in (1..).zip(cluster.bootstrap().split(',')) {
        for failover in [false, true] {
            // A new epoch with the same leader can make librdkafka see a truncation, on Kafka too.
            if cluster.state().partitions[0].leader != Some(broker) {
                act(
                    &cluster,
                    &format!("elect-leader topic=orders broker={broker}"),
                );
            }
            act(
                &cluster,
                &format!("stop-broker broker={broker} failover={failover}"),
            );
            assert!(std::net::TcpStream::connect(address).is_err());
            assert!(
                std::net::TcpListener::bind(address).is_err() || !cfg!(target_os = "linux"),
                "the port is kept from other processes"
            );
            let order = format!("{broker} {failover}");
            let delivery = start_send(&producer, "orders", &order);
            act(&cluster, &format!("start-broker broker={broker}"));
            delivery.offset().unwrap();
            assert_eq!(value(&next(&consumer)), order);
            orders.push(order);
        }
    }
    assert_eq!(read_committed(&cluster, "orders"), orders);
}
