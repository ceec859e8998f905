//! The whole list of APIs that klamm advertises, against Kafka's. A case compares only those that it names.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use klamm::Cluster;
use klamm::internals::{Core, Received};
use regex_lite::Regex;

use crate::support::wire;

const RECORDED: [&str; 4] = [
    include_str!("../../fixtures/conformance/connections.txt"),
    include_str!("../../fixtures/conformance/share/groups.txt"),
    include_str!("../../fixtures/conformance/tools.txt"),
    include_str!("../../fixtures/security.txt"),
];

/// The oldest and the newest version, by key.
fn kafkas() -> BTreeMap<i16, (i16, i16)> {
    let range = Regex::new(r"(\d+)(?: min_version=|: )(\d+)(?: max_version=|\.\.=)(\d+)").unwrap();
    let found = RECORDED.iter().flat_map(|text| range.captures_iter(text));
    let numbers = found.map(|it| it.extract().1.map(|number| number.parse().unwrap()));
    numbers.map(|[key, min, max]| (key, (min, max))).collect()
}

#[test]
fn every_advertised_version_is_one_that_kafka_has() {
    let mut core = Core::new(Cluster::builder(), 0).unwrap();
    let connection = core.connect(1).unwrap();
    core.request(
        connection,
        wire::encode(&ApiVersionsRequest::default(), 0, 0, ""),
    );
    let Some((_, Received::Reply(pieces))) = core.received().last() else {
        panic!("no reply");
    };
    let (_, reply) = wire::decode::<ApiVersionsRequest>(Bytes::from(pieces.concat()).slice(4..), 0);
    let klamms = reply
        .api_keys
        .iter()
        .map(|it| (it.api_key, (it.min_version, it.max_version)));

    let mut expected = kafkas();
    for one_behind in [
        ApiKey::OffsetCommit,
        ApiKey::OffsetFetch,
        ApiKey::WriteTxnMarkers,
    ] {
        expected.get_mut(&(one_behind as i16)).unwrap().1 -= 1;
    }
    assert_eq!(BTreeMap::from_iter(klamms), expected);
}
