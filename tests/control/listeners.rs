//! A broker with two listeners.

use kafka_protocol::messages::{DescribeClusterRequest, FindCoordinatorRequest, MetadataRequest};
use klamm::{Action, Cluster};

use crate::support::batch::Batch;
use crate::support::client::Client;
use crate::support::wire::text;
use crate::{connect, produce};

fn addresses(bootstrap: &str) -> Vec<&str> {
    bootstrap.split(',').collect()
}

#[test]
fn a_client_is_told_only_the_addresses_of_its_own_listener() {
    let cluster = Cluster::builder()
        .topic("orders", 2)
        .listener("second")
        .start()
        .unwrap();
    let second = cluster.listener("second").unwrap();
    assert_ne!(cluster.bootstrap(), second);
    for bootstrap in [cluster.bootstrap(), second] {
        let own = addresses(bootstrap);
        let mut client = connect(bootstrap);

        let listed = client
            .call(12, &MetadataRequest::default())
            .unwrap()
            .brokers;
        let listed = listed.iter().map(|it| format!("{}:{}", it.host, it.port));
        assert_eq!(Vec::from_iter(listed), own);

        let described = client
            .call(1, &DescribeClusterRequest::default())
            .unwrap()
            .brokers;
        let described = described
            .iter()
            .map(|it| format!("{}:{}", it.host, it.port));
        assert_eq!(Vec::from_iter(described), own);

        let find = FindCoordinatorRequest::default().with_key(text("g"));
        let found = client.call(3, &find).unwrap();
        assert_eq!(
            format!("{}:{}", found.host, found.port),
            own[found.node_id.0 as usize - 1]
        );

        // Broker 2 leads partition 1.
        let misdirected = client.call(10, &produce(&[1], &Batch::of(["x"]))).unwrap();
        let leader = &misdirected.node_endpoints[0];
        assert_eq!(format!("{}:{}", leader.host, leader.port), own[1]);
    }
}

#[test]
fn a_broker_stops_and_starts_on_all_its_listeners() {
    let cluster = Cluster::builder().listener("second").start().unwrap();
    let second = cluster.listener("second").unwrap();
    let answers = |broker: usize| {
        [cluster.bootstrap(), second].map(|bootstrap| {
            let client = Client::connect(addresses(bootstrap)[broker - 1]);
            client
                .and_then(|mut client| client.call(12, &MetadataRequest::default()))
                .is_ok()
        })
    };

    cluster.act(Action::stop_broker().broker(2)).unwrap();
    assert_eq!([1, 2, 3].map(answers), [[true; 2], [false; 2], [true; 2]]);

    cluster.act(Action::start_broker().broker(2)).unwrap();
    assert_eq!(answers(2), [true; 2]);
}
