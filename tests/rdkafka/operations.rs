//! The operator's requests that librdkafka cannot send, sent raw to a cluster that it has written to.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::*;
use klamm::{Cluster, ErrorCode};

use crate::clients::*;
use crate::support::client::Client;
use crate::support::wire::text;

/// Topic `t` is led by broker 1, and has no replica on broker 3.
fn cluster() -> Cluster {
    let cluster = Cluster::start().unwrap();
    act(&cluster, "create-topic topic=t assignment=1,2");
    cluster
}

fn connect(cluster: &Cluster, broker: usize) -> Client {
    Client::connect(cluster.bootstrap().split(',').nth(broker - 1).unwrap()).unwrap()
}

#[test]
fn an_open_transaction_is_found_and_aborted_once_its_marker_is_replicated() {
    let cluster = cluster();
    let stuck = transactional(&cluster, "stuck", &[]);
    send(&stuck, "t", "never");
    send(&producer(&cluster, &[]), "t", "behind");
    act(&cluster, "move-coordinator transactional_id=stuck broker=2");

    let ongoing = ListTransactionsRequest::default()
        .with_state_filters(vec![text("Ongoing")])
        .with_transactional_id_pattern(Some(text("st.*")));
    let listed = [1, 2, 3].map(|broker| {
        connect(&cluster, broker)
            .call(2, &ongoing)
            .unwrap()
            .transaction_states
            .len()
    });
    assert_eq!(listed, [0, 1, 0]);
    let describe =
        DescribeTransactionsRequest::default().with_transactional_ids(vec![text("stuck")]);
    let transaction = connect(&cluster, 2)
        .call(0, &describe)
        .unwrap()
        .transaction_states
        .remove(0);
    assert_eq!(transaction.topics[0].topic.as_str(), "t");

    let mut leader = connect(&cluster, 1);
    let topic = TopicRequest::default()
        .with_name(text("t"))
        .with_partition_indexes(vec![0]);
    let described = leader
        .call(
            0,
            &DescribeProducersRequest::default().with_topics(vec![topic]),
        )
        .unwrap();
    let holder = &described.topics[0].partitions[0].active_producers[0];
    assert_eq!(
        (holder.producer_id, holder.current_txn_start_offset),
        (transaction.producer_id, 0)
    );

    let topic = WritableTxnMarkerTopic::default()
        .with_name(text("t"))
        .with_partition_indexes(vec![0]);
    let abort = WritableTxnMarker::default()
        .with_producer_id(holder.producer_id)
        .with_producer_epoch(transaction.producer_epoch)
        .with_topics(vec![topic]);
    act(&cluster, "pause-follower broker=2");
    leader
        .send(
            1,
            &WriteTxnMarkersRequest::default().with_markers(vec![abort]),
        )
        .unwrap();
    wait_until(&cluster, |state| state.partitions[0].log_end_offset == 3);
    assert_eq!(partition(&cluster, "t").last_stable_offset, 0);
    act(&cluster, "resume-follower broker=2");
    let written = leader.receive::<WriteTxnMarkersRequest>(1).unwrap();
    assert_eq!(written.markers[0].topics[0].partitions[0].error_code, 0);
    assert_eq!(read_committed(&cluster, "t"), ["behind"]);
}

#[test]
fn each_broker_reports_the_size_of_its_own_replica() {
    let cluster = cluster();
    let producer = producer(&cluster, &[("acks", "1")]);
    send(&producer, "t", "a");
    act(&cluster, "pause-follower broker=2");
    send(&producer, "t", "b");
    let sizes = [1, 2, 3].map(|broker| {
        let dirs = connect(&cluster, broker)
            .call(4, &DescribeLogDirsRequest::default().with_topics(None))
            .unwrap();
        dirs.results[0]
            .topics
            .first()
            .map(|topic| topic.partitions[0].partition_size)
    });
    assert_eq!(sizes, [Some(138), Some(69), None]);
}

#[test]
fn a_stopped_broker_is_described_only_as_fenced() {
    let cluster = cluster();
    act(&cluster, "stop-broker broker=1");
    let brokers = |version, fenced| {
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(fenced);
        let response = connect(&cluster, 2).call(version, &request).unwrap();
        Vec::from_iter(
            response
                .brokers
                .iter()
                .map(|broker| (broker.broker_id.0, broker.is_fenced)),
        )
    };
    assert_eq!(brokers(0, false), [(2, false), (3, false)]);
    assert_eq!(brokers(2, true), [(1, true), (2, false), (3, false)]);
}

#[test]
fn extreme_counts_and_repeated_names_cost_nothing() {
    let cluster = cluster();
    let mut client = connect(&cluster, 1);
    for (count, creating, growing) in [
        (
            i32::MAX,
            ErrorCode::PolicyViolation,
            ErrorCode::UnknownServerError,
        ),
        (
            i32::MIN,
            ErrorCode::InvalidPartitions,
            ErrorCode::InvalidPartitions,
        ),
    ] {
        let topic = CreatableTopic::default()
            .with_name(text("u"))
            .with_num_partitions(count)
            .with_replication_factor(1);
        let created = client
            .call(7, &CreateTopicsRequest::default().with_topics(vec![topic]))
            .unwrap();
        assert_eq!(created.topics[0].error_code, creating.code());
        let topic = CreatePartitionsTopic::default()
            .with_name(text("t"))
            .with_count(count)
            .with_assignments(None);
        let grown = client
            .call(
                3,
                &CreatePartitionsRequest::default()
                    .with_topics(vec![topic])
                    .with_timeout_ms(1),
            )
            .unwrap();
        assert_eq!(grown.results[0].error_code, growing.code());
    }
    assert_eq!(cluster.state().partitions.len(), 1);

    let broker = DescribeConfigsResource::default()
        .with_resource_type(4)
        .with_resource_name(text("1"));
    let described = client
        .call(
            1,
            &DescribeConfigsRequest::default().with_resources(vec![broker; 10_000]),
        )
        .unwrap();
    assert_eq!(described.results.len(), 1);
}
