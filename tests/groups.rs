//! What raw requests about groups meet under faults, and at klamm's own limits.

mod support;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    DescribeGroupsRequest, JoinGroupRequest, ListGroupsRequest, OffsetFetchRequest,
};
use kafka_protocol::protocol::StrBytes;
use klamm::{Cluster, ErrorCode};
use support::client::{Client, PATIENCE};

fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.into()).into()
}

fn connect(cluster: &Cluster, broker: i32) -> Client {
    let address = cluster.bootstrap().split(',').nth(broker as usize - 1);
    Client::connect(address.unwrap()).unwrap()
}

fn one_broker() -> (Cluster, Client) {
    let cluster = Cluster::builder().brokers(1).topic("t", 2).start().unwrap();
    let client = connect(&cluster, 1);
    (cluster, client)
}

fn join(group: &str) -> JoinGroupRequest {
    support::requests::join(group, "consumer", "range")
        .with_session_timeout_ms(300_000)
        .with_rebalance_timeout_ms(300_000)
}

fn fetch(partitions: &[i32]) -> OffsetFetchRequest {
    let topic = OffsetFetchRequestTopic::default()
        .with_name(text("t"))
        .with_partition_indexes(partitions.into());
    OffsetFetchRequest::default()
        .with_group_id(text("g"))
        .with_topics(Some(vec![topic]))
}

#[test]
fn a_parked_join_learns_that_its_coordinator_has_moved() {
    let cluster = Cluster::start().unwrap();
    let join_at = |broker| {
        connect(&cluster, broker)
            .call(3, &join("g"))
            .unwrap()
            .error_code
    };
    let coordinator = (1..=3).find(|broker| join_at(*broker) == 0).unwrap();
    let mut second = connect(&cluster, coordinator);
    second.send(3, &join("g")).unwrap();
    cluster
        .wait_until(PATIENCE, |state| state.groups[0].members.len() == 2)
        .unwrap();

    let action = format!("move-coordinator group=g broker={}", coordinator % 3 + 1);
    cluster.act(action.parse().unwrap()).unwrap();
    let reply = second.receive::<JoinGroupRequest>(3).unwrap();
    assert_eq!(reply.error_code, ErrorCode::NotCoordinator.code());
}

#[test]
fn an_error_injected_into_offset_fetch_goes_where_clients_look_for_it() {
    let (cluster, mut client) = one_broker();
    let mut codes = |fault: &str| {
        cluster.add_fault(fault.parse().unwrap()).unwrap();
        let reply = client.call(7, &fetch(&[0, 1])).unwrap();
        let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        (
            reply.error_code,
            Vec::from_iter(partitions.map(|partition| partition.error_code)),
        )
    };
    assert_eq!(
        codes("error api=OffsetFetch error=NOT_COORDINATOR"),
        (16, vec![])
    );
    let unstable = "error api=OffsetFetch topic=t partition=1 error=UNSTABLE_OFFSET_COMMIT";
    assert_eq!(codes(unstable), (0, vec![0, 88]));
}

#[test]
fn a_repeated_name_is_answered_once() {
    let (_cluster, mut client) = one_broker();
    let describe = DescribeGroupsRequest::default().with_groups(vec![text("g"); 100]);
    assert_eq!(client.call(5, &describe).unwrap().groups.len(), 1);
    assert_eq!(
        client.call(7, &fetch(&[0; 100])).unwrap().topics[0]
            .partitions
            .len(),
        1
    );
}

#[test]
fn the_longest_names_still_fit_the_oldest_replies() {
    let (cluster, mut client) = one_broker();
    let longest = "x".repeat(i16::MAX as usize);
    assert!(
        connect(&cluster, 1)
            .call(9, &join(&format!("{longest}x")))
            .is_err()
    );

    client.client_id = longest.clone();
    assert_eq!(client.call(0, &join(&longest)).unwrap().error_code, 0);
    assert_eq!(
        client
            .call(0, &ListGroupsRequest::default())
            .unwrap()
            .groups
            .len(),
        1
    );
}
