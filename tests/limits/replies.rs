//! Small requests that would multiply what is stored into a huge reply, and requests that take much while they wait.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    ApiKey, DescribeGroupsRequest, ListConfigResourcesRequest, WriteTxnMarkersRequest,
};
use klamm::internals::{Core, Received};
use klamm::{Cluster, ErrorCode, EventKind};

use crate::process::{MIB, Process, http, until_closed};
use crate::samples;
use crate::stock::{self, Broker, VERIFICATION};
use crate::support::batch::Batch;
use crate::support::requests;
use crate::support::wire::{self, text};

fn core(partitions: i32) -> Core {
    let builder = Cluster::builder().brokers(1).set(VERIFICATION, false);
    Core::new(builder.topic("t", partitions), 0).unwrap()
}

fn api_of(frame: &[u8]) -> ApiKey {
    i16::from_be_bytes([frame[0], frame[1]]).try_into().unwrap()
}

/// From a fresh cluster that has much to tell of all that the samples name.
fn reply_size(frame: &Bytes) -> usize {
    let mut core = core(30);
    stock::open_transaction(&mut core, 30);
    stock::aborted_transactions(&mut core, 1, 15);
    stock::committed_offset(&mut core, "g");
    match api_of(frame) {
        ApiKey::ShareGroupDescribe | ApiKey::DescribeShareGroupOffsets => {
            stock::share_group(&mut core)
        }
        ApiKey::ConsumerGroupDescribe => stock::consumer_group(&mut core, "g"),
        _ => stock::classic_group(&mut core, "g", 4096),
    }
    stock::reply(&mut core, frame.clone()).map_or(0, |reply| reply.len())
}

#[test]
fn repeating_any_array_of_any_request_does_not_multiply_what_is_stored() {
    /// A short name may be answered with an address, or with the words of an error.
    const GROWTH: usize = 16;
    let plain = samples::all();
    let mut tried = BTreeSet::new();
    for array in 0.. {
        let repeated = samples::repeating(array, 50);
        let pairs = plain.iter().flatten().zip(repeated.iter().flatten());
        let changed = Vec::from_iter(pairs.filter(|(once, often)| once != often));
        let (Some(oldest), Some(newest)) = (changed.first(), changed.last()) else {
            break;
        };
        for (once, often) in [oldest, newest] {
            let allowed = reply_size(once) + GROWTH * (often.len() - once.len());
            let size = reply_size(often);
            let api = api_of(once);
            assert!(
                size <= allowed,
                "array {array} of {api:?} gave {size} bytes"
            );
            tried.insert(api as i16);
        }
    }
    let untried = plain.iter().map(|versions| api_of(&versions[0]));
    let untried = Vec::from_iter(untried.filter(|api| !tried.contains(&(*api as i16))));
    let without_arrays = [
        ApiKey::InitProducerId,
        ApiKey::AddOffsetsToTxn,
        ApiKey::EndTxn,
        ApiKey::ApiVersions,
        ApiKey::DescribeCluster,
        ApiKey::Heartbeat,
        ApiKey::SaslHandshake,
        ApiKey::SaslAuthenticate,
        ApiKey::DescribeAcls,
    ];
    assert_eq!(untried, without_arrays);
}

#[test]
fn a_fetch_is_answered_once_for_a_partition_that_it_names_over_and_over() {
    let mut klamm = Process::start(&format!("--set {VERIFICATION}=false"));
    let mut client = klamm.connect();
    stock::aborted_transactions(&mut client, 1, 1000);
    let mut fetch = requests::fetch("t", 0, 999, 100).with_isolation_level(1);
    let mentions = &mut fetch.topics[0].partitions;
    *mentions = vec![mentions[0].clone(); 100_000];
    // As in Kafka, the last mention counts.
    mentions[0].fetch_offset = 0;

    let fetched = client.ask(4, &fetch);

    let [answer] = &fetched.responses[0].partitions[..] else {
        panic!("there is more than one answer");
    };
    let batches = Batch::decode_all(answer.records.as_ref().unwrap());
    assert_eq!(batches[0].base_offset, 999);
    assert_eq!(answer.aborted_transactions.as_ref().unwrap().len(), 1000);
    assert!(klamm.memory("VmHWM") < 100 * MIB);
    klamm.check_bystander();
}

#[test]
fn a_fetch_leaves_partitions_for_later_once_it_lists_too_many_aborted_transactions() {
    let mut core = core(101);
    stock::aborted_transactions(&mut core, 101, 1000);
    let mut fetch = requests::fetch("t", 0, 0, i32::MAX).with_isolation_level(1);
    let wanted = &mut fetch.topics[0].partitions;
    let on = |index| wanted[0].clone().with_partition(index);
    *wanted = (0..101).map(on).collect();

    let answers = core.ask(12, &fetch).responses.remove(0).partitions;

    let has_records = |index: usize| !answers[index].records.as_ref().unwrap().is_empty();
    assert!(has_records(99) && !has_records(100));
    assert_eq!(answers[100].error_code, 0);
}

#[test]
fn a_reply_stops_growing_at_its_limit() {
    let mut core = core(1);
    let groups = Vec::from_iter((0..34).map(|number| number.to_string()));
    for group in &groups {
        stock::classic_group(&mut core, group, 2 * MIB);
    }
    let mut is_answered = |count: usize| {
        let groups = groups[..count].iter().map(|group| text(group)).collect();
        let describe = DescribeGroupsRequest::default().with_groups(groups);
        stock::reply(&mut core, wire::encode(&describe, 0, 0, "")).is_some()
    };
    assert!(is_answered(31));
    assert!(!is_answered(34));
    // The last groups were refused, and not described.
    let EventKind::Response { sent, error, .. } = core.trace(0).last().unwrap().kind else {
        panic!("the trace does not end with the response");
    };
    assert_eq!((sent, error), (false, Some(ErrorCode::PolicyViolation)));
}

#[test]
fn a_produce_is_told_of_only_so_many_bad_records() {
    let builder = Cluster::builder().brokers(1).topic("t", 1);
    let mut core = Core::new(builder.set("log.cleanup.policy", "compact"), 0).unwrap();
    let mut produce = requests::produce("t", 0, Batch::of([""; 10_000]).encode());
    let batches = &mut produce.topic_data[0].partition_data;
    *batches = vec![batches[0].clone(); 11];

    let answers = core
        .ask(9, &produce)
        .responses
        .remove(0)
        .partition_responses;

    let told = |index: usize| {
        (
            answers[index].error_code,
            answers[index].record_errors.len(),
        )
    };
    let invalid = ErrorCode::InvalidRecord.code();
    assert_eq!([told(9), told(10)], [(invalid, 10_000), (invalid, 0)]);
}

#[test]
fn one_produce_adds_only_so_many_payloads_to_the_trace() {
    let builder = Cluster::builder().brokers(1).topic("t", 1);
    let mut core = Core::new(builder.payloads(true), 0).unwrap();
    let mut batch = Batch::of([""; 1000]).compressed("zstd");
    for record in &mut batch.records {
        record.headers = vec![(Vec::new(), None); 100];
    }
    let mut produce = requests::produce("t", 0, batch.encode());
    let batches = &mut produce.topic_data[0].partition_data;
    *batches = vec![batches[0].clone(); 60];

    core.ask(9, &produce);

    let shown = Vec::from_iter(core.trace(0).filter_map(|event| match &event.kind {
        EventKind::Append { payloads, .. } => Some(payloads.is_some()),
        _ => None,
    }));
    assert_eq!((shown.first(), shown.last()), (Some(&true), Some(&false)));
    assert_eq!(core.state().partitions[0].log_end_offset, 60_000);
}

#[test]
fn one_request_forces_only_so_many_markers() {
    let topic = WritableTxnMarkerTopic::default()
        .with_name(text("t"))
        .with_partition_indexes((0..100_001).collect());
    let marker = WritableTxnMarker::default().with_topics(vec![topic]);
    let markers = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
    let mut core = core(1);
    assert!(stock::reply(&mut core, wire::encode(&markers, 1, 0, "")).is_none());
    assert_eq!(core.state().partitions[0].log_end_offset, 0);
}

#[test]
fn requests_that_wait_count_for_what_they_keep() {
    let mut klamm = Process::with_files(4096, "--brokers 2 --topic w:1:2");
    let pause = r#"{"action":"pause-follower","topic":"w","broker":2}"#;
    assert!(http(&klamm.control, "POST /v1/actions", pause).starts_with("HTTP/1.1 20"));
    let mut produce = requests::produce("w", 0, Batch::of(["v"]).encode());
    let unknown = produce.topic_data[0].clone();
    let unknown = unknown.with_name(text(&"n".repeat(32_000)));
    produce.topic_data.extend(vec![unknown; 1000]);
    let frame = wire::encode(&produce, 9, 0, "");

    let wait = |_| {
        let mut client = klamm.connect();
        client.send_frame(&frame).unwrap();
        client
    };
    let mut waiting = Vec::from_iter((0..7).map(wait));

    assert_eq!(until_closed(&mut waiting[0].stream), b"");
    klamm.expect_log("closing a stalled connection");
    klamm.check_bystander();
}

/// Sends the frame on so many connections under a fault that delays it. Gives how many are answered in the end.
fn answered_under(core: &mut Core, fault: &str, frame: &Bytes, connections: usize) -> usize {
    core.add_fault(fault.parse().unwrap()).unwrap();
    for _ in 0..connections {
        let connection = core.connect(1).unwrap();
        core.request(connection, frame.clone());
    }
    core.advance(1000);
    let is_reply = |(_, received): &_| matches!(received, Received::Reply(_));
    core.received().filter(is_reply).count()
}

#[test]
fn a_delayed_request_counts_as_it_is_once_decoded() {
    let list = ListConfigResourcesRequest::default().with_resource_types(vec![0; 700_000]);
    let frame = wire::encode(&list, 1, 0, "");
    let fault = "delay-request ms=1000 times=always";
    assert_eq!(answered_under(&mut core(1), fault, &frame, 3), 2);
}

#[test]
fn delayed_replies_take_bounded_memory() {
    let mut core = core(1);
    stock::classic_group(&mut core, "g", 2 * MIB);
    let describe = DescribeGroupsRequest::default().with_groups(vec![text("g")]);
    let frame = wire::encode(&describe, 0, 0, "");
    let fault = "delay-response ms=1000 times=140";
    assert_eq!(answered_under(&mut core, fault, &frame, 140), 128);
    assert!(stock::reply(&mut core, frame).is_some());
}
