//! Commits, aborts, fencing and time-outs.

use kafka_protocol::messages::WriteTxnMarkersRequest;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use klamm::{Cluster, Status};
use rdkafka::Message;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer as _;

use crate::clients::*;
use crate::support::client::Client;
use crate::support::wire::text;

const BALANCE: &str = "customer.balance";

fn transfer(cluster: &Cluster) -> Producer {
    let producer = transactional(
        cluster,
        "transfer",
        &[("acks", "all"), ("partitioner", "murmur2_random")],
    );
    for (key, value) in [("bob", "-10"), ("alice", "+10")] {
        start_record(&producer, BALANCE, |record| {
            record.key(key.as_bytes()).payload(value.as_bytes())
        })
        .offset()
        .unwrap();
    }
    producer
}

fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort();
    values
}

#[test]
fn a_committed_transfer_shows_both_sides_across_partitions() {
    let cluster = Cluster::builder().topic(BALANCE, 8).start().unwrap();
    let producer = transfer(&cluster);
    assert_eq!(read_committed(&cluster, BALANCE), [""; 0]);
    producer.commit_transaction(PATIENCE).unwrap();

    let messages = read_messages(&cluster, BALANCE, "read_committed");
    assert_eq!(sorted(messages.iter().map(value).collect()), ["+10", "-10"]);
    assert_ne!(messages[0].partition(), messages[1].partition());
}

#[test]
fn an_aborted_transfer_shows_only_to_read_uncommitted() {
    let cluster = Cluster::builder().topic(BALANCE, 8).start().unwrap();
    transfer(&cluster).abort_transaction(PATIENCE).unwrap();

    assert_eq!(read_committed(&cluster, BALANCE), [""; 0]);
    assert_eq!(sorted(read_uncommitted(&cluster, BALANCE)), ["+10", "-10"]);
}

#[test]
fn an_open_transaction_holds_back_later_plain_records() {
    for (commit, released) in [
        (true, &["before", "inside", "after"][..]),
        (false, &["before", "after"]),
    ] {
        let cluster = Cluster::start().unwrap();
        let (plain, open) = (producer(&cluster, &[]), transactional(&cluster, "t", &[]));
        send(&plain, "orders", "before");
        send(&open, "orders", "inside");
        send(&plain, "orders", "after");
        assert_eq!(read_committed(&cluster, "orders"), ["before"]);
        assert_eq!(partition(&cluster, "orders").last_stable_offset, 1);

        if commit {
            open.commit_transaction(PATIENCE)
        } else {
            open.abort_transaction(PATIENCE)
        }
        .unwrap();
        assert_eq!(read_committed(&cluster, "orders"), released);
        // The marker took an offset.
        assert_eq!(send(&plain, "orders", "next"), 4);
    }
}

fn assert_fenced(producer: &Producer) {
    let Err(KafkaError::Transaction(error)) = producer.commit_transaction(PATIENCE) else {
        panic!("the commit went through")
    };
    assert!(error.is_fatal());
    assert_eq!(error.code(), RDKafkaErrorCode::Fenced);
}

#[test]
fn a_second_producer_fences_the_first() {
    let cluster = Cluster::start().unwrap();
    let zombie = transactional(&cluster, "t", &[]);
    send(&zombie, "orders", "zombie");
    let successor = transactional(&cluster, "t", &[]);
    send(&successor, "orders", "successor");

    assert_fenced(&zombie);
    successor.commit_transaction(PATIENCE).unwrap();
    assert_eq!(read_committed(&cluster, "orders"), ["successor"]);
    assert_eq!(
        cluster.records("orders", 0).unwrap()[0].status,
        Status::Aborted
    );
}

#[test]
fn a_transaction_that_outlives_its_timeout_is_aborted() {
    let cluster = Cluster::start().unwrap();
    let slow = transactional(&cluster, "t", &[("transaction.timeout.ms", "3000")]);
    // On a loaded machine even the send may be too late, which ends the same way.
    let _ = start_send(&slow, "orders", "slow").offset();
    wait_until(&cluster, |state| {
        state.transaction("t").unwrap().state == "CompleteAbort"
    });

    assert!(slow.commit_transaction(PATIENCE).is_err());
    assert_eq!(read_committed(&cluster, "orders"), [""; 0]);
}

#[test]
fn expire_transaction_fences_its_producer_at_once() {
    let cluster = Cluster::start().unwrap();
    let slow = transactional(&cluster, "t", &[]);
    send(&slow, "orders", "slow");
    act(&cluster, "expire-transaction transactional_id=t");

    assert_fenced(&slow);
    assert_eq!(partition(&cluster, "orders").last_stable_offset, 2);
    assert_eq!(read_committed(&cluster, "orders"), [""; 0]);
}

#[test]
fn a_read_process_write_loop_killed_mid_transaction_gives_each_output_once() {
    let cluster = Cluster::start().unwrap();
    let source = producer(&cluster, &[]);
    for input in ["a", "b", "c", "d"] {
        send(&source, "input", input);
    }
    // Its last transaction has its output and its offsets, and is left open.
    let run = |commits: usize| {
        let output = transactional(&cluster, "loop", &[]);
        let input = consumer(&cluster, "loop", &[]);
        input.subscribe(&["input"]).unwrap();
        for done in 0..=commits {
            send(&output, "output", &value(&next(&input)).to_uppercase());
            output
                .send_offsets_to_transaction(
                    &input.position().unwrap(),
                    &input.group_metadata().unwrap(),
                    PATIENCE,
                )
                .unwrap();
            if done < commits {
                output.commit_transaction(PATIENCE).unwrap();
                output.begin_transaction().unwrap();
            }
        }
        output
    };
    drop(run(1));
    assert_eq!(
        cluster.state().transaction("loop").unwrap().state,
        "Ongoing"
    );
    run(2).commit_transaction(PATIENCE).unwrap();

    assert_eq!(
        read_uncommitted(&cluster, "output"),
        ["A", "B", "B", "C", "D"]
    );
    assert_eq!(read_committed(&cluster, "output"), ["A", "B", "C", "D"]);
}

/// Aborts a transaction whose last Produce is held on its way, and then lets that Produce arrive.
fn release_a_write_after_its_abort(cluster: &Cluster) {
    let producer = transactional(cluster, "t", &[("message.timeout.ms", "3000")]);
    send(&producer, "orders", "in time");
    let held = fault(cluster, "hold-request api=Produce");
    let retries = fault(cluster, "drop-request api=Produce times=always");
    assert!(start_send(&producer, "orders", "late").offset().is_err());
    producer.abort_transaction(PATIENCE).unwrap();
    assert_eq!(cluster.hits(held), Ok(1));
    cluster.remove_fault(retries).unwrap();
    act(cluster, &format!("release fault={held}"));
    send(&crate::clients::producer(cluster, &[]), "orders", "plain");
}

#[test]
fn with_verification_a_write_that_arrives_after_its_abort_is_refused() {
    let cluster = Cluster::start().unwrap();
    release_a_write_after_its_abort(&cluster);
    assert_eq!(read_uncommitted(&cluster, "orders"), ["in time", "plain"]);
    assert_eq!(read_committed(&cluster, "orders"), ["plain"]);
}

#[test]
fn without_verification_it_hangs_until_an_administrator_aborts_it() {
    let cluster = Cluster::builder()
        .set("transaction.partition.verification.enable", false)
        .start()
        .unwrap();
    release_a_write_after_its_abort(&cluster);
    let hanging = partition(&cluster, "orders");
    assert_eq!((hanging.last_stable_offset, hanging.high_watermark), (2, 4));
    assert_eq!(read_committed(&cluster, "orders"), [""; 0]);

    // librdkafka cannot send this request, which Kafka's transactions tool uses.
    let topic = WritableTxnMarkerTopic::default()
        .with_name(text("orders"))
        .with_partition_indexes(vec![0]);
    let abort = WritableTxnMarker::default()
        .with_producer_id(hanging.open_transactions[0].producer_id.into())
        .with_topics(vec![topic]);
    let mut administrator = Client::connect(&cluster.state().brokers[0].address).unwrap();
    administrator
        .call(
            1,
            &WriteTxnMarkersRequest::default().with_markers(vec![abort]),
        )
        .unwrap();
    assert_eq!(read_committed(&cluster, "orders"), ["plain"]);
}
