//! Compacted topics: what a consumer gets, and what the report makes of it.

use klamm::{Action, Cluster, EventKind, FindingKind};
use rdkafka::Message;
use rdkafka::producer::Producer as _;

use crate::clients::*;

/// The topic `t` is compacted, and has these further settings.
fn cluster(settings: &str) -> Cluster {
    let cluster = Cluster::start().unwrap();
    act(
        &cluster,
        &format!("create-topic topic=t config.cleanup.policy=compact {settings}"),
    );
    cluster
}

/// Writes records such as `a=1`, or the tombstone `a=`, without waiting in between.
fn put(producer: &Producer, records: &str) {
    let start = |text: &str| {
        let (key, value) = text.split_once('=').unwrap();
        start_record(producer, "t", |mut record| {
            record.payload = Some(value.as_bytes()).filter(|it| !it.is_empty());
            record.partition(0).key(key.as_bytes())
        })
    };
    for delivery in Vec::from_iter(records.split(' ').map(start)) {
        delivery.offset().unwrap();
    }
}

fn show(offset: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> String {
    let [key, value] = [key, value].map(|it| String::from_utf8_lossy(it.unwrap_or_default()));
    format!("{offset}:{key}={value}")
}

fn read(cluster: &Cluster, isolation: &str) -> String {
    let messages = read_messages(cluster, "t", isolation);
    let shown = messages
        .iter()
        .map(|it| show(it.offset(), it.key(), it.payload()));
    Vec::from_iter(shown).join(" ")
}

/// What a read_committed consumer gets, which must also be what klamm shows as visible.
fn visible(cluster: &Cluster) -> String {
    let records = cluster.records("t", 0).unwrap();
    let visible = records.iter().filter(|it| it.visible);
    let shown = visible.map(|it| show(it.offset, it.key.as_deref(), it.value.as_deref()));
    let consumed = read(cluster, "read_committed");
    assert_eq!(Vec::from_iter(shown).join(" "), consumed);
    consumed
}

#[test]
fn a_consumer_gets_the_last_value_of_each_key_in_every_codec() {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let cluster = cluster(&format!(
            "config.delete.retention.ms=0 config.compression.type={codec}"
        ));
        put(
            &producer(&cluster, &[("enable.idempotence", "true")]),
            "a=1 b=1 c=1 a=2 b=",
        );
        assert_eq!(visible(&cluster), "0:a=1 1:b=1 2:c=1 3:a=2 4:b=");

        cluster.act(Action::compact().topic("t")).unwrap();
        assert_eq!(visible(&cluster), "2:c=1 3:a=2 4:b=");

        act(&cluster, "compact topic=t partition=0");
        assert_eq!(visible(&cluster), "2:c=1 3:a=2");
        cluster.report().assert_clean().assert_operations("t", 5);
    }
}

#[test]
fn aborted_records_go_and_an_open_transaction_stops_the_cleaner() {
    let cluster = cluster("config.delete.retention.ms=0");
    let writer = transactional(&cluster, "writer", &[]);
    put(&writer, "a=1 a=2");
    writer.commit_transaction(PATIENCE).unwrap();
    writer.begin_transaction().unwrap();
    put(&writer, "a=aborted");
    writer.abort_transaction(PATIENCE).unwrap();
    writer.begin_transaction().unwrap();
    put(&writer, "a=3 a=4");

    act(&cluster, "compact topic=t");
    assert_eq!(visible(&cluster), "1:a=2");
    assert_eq!(read(&cluster, "read_uncommitted"), "1:a=2 5:a=3 6:a=4");

    writer.commit_transaction(PATIENCE).unwrap();
    for _ in 0..3 {
        act(&cluster, "compact topic=t");
        assert_eq!(visible(&cluster), "6:a=4");
    }
    assert_eq!(
        cluster.records("t", 0).unwrap().len(),
        2,
        "one marker is left"
    );
    // Nobody was given the aborted record, so there is no dirty read.
    cluster.report().assert_clean();
}

#[test]
fn the_report_remembers_a_duplicate_that_the_cleaner_has_removed() {
    let cluster = cluster("");
    fault(&cluster, "drop-response api=Produce then=compact");
    put(&producer(&cluster, &[]), "a=1");
    let before = cluster.report();

    act(&cluster, "compact topic=t");

    assert_eq!(visible(&cluster), "1:a=1");
    assert_eq!(before.findings[0].kind, FindingKind::Duplicate);
    assert_eq!(cluster.report().findings, before.findings);
}

#[test]
fn a_retry_is_known_although_its_first_copy_has_been_cleaned_away() {
    let cluster = cluster("config.delete.retention.ms=0");
    fault(
        &cluster,
        "drop-response api=Produce then=compact,compact,elect-leader",
    );

    put(&producer(&cluster, &[("enable.idempotence", "true")]), "a=");

    assert_eq!(visible(&cluster), "");
    assert_eq!(cluster.report().assert_clean().counts.deduplicated, 1);
}

#[test]
fn an_unclean_election_brings_back_older_values_and_the_report_tells_of_the_loss() {
    let cluster = cluster("");
    let producer = producer(&cluster, &[]);
    put(&producer, "a=1 b=1");
    act(&cluster, "set-isr topic=t isr=1,2");
    put(&producer, "a=2 a=3");
    act(&cluster, "compact topic=t");
    act(&cluster, "elect-leader topic=t broker=2");
    assert_eq!(visible(&cluster), "1:b=1 3:a=3");

    act(&cluster, "elect-leader topic=t broker=3 unclean=true");

    assert_eq!(visible(&cluster), "0:a=1 1:b=1");
    let findings = cluster.report().findings;
    assert!(findings.iter().all(|it| it.kind == FindingKind::Lost));
    assert_eq!(findings.iter().map(|it| it.count).sum::<u64>(), 2);
}

#[test]
fn retention_bytes_goes_by_the_size_that_the_cleaner_has_left() {
    let hurried = Cluster::builder().set("log.retention.check.interval.ms", 1);
    let cluster = hurried.set("log.segment.bytes", 1 << 20).start().unwrap();
    act(
        &cluster,
        "create-topic topic=t config.cleanup.policy=compact,delete config.retention.bytes=1500000",
    );
    let producer = producer(&cluster, &[]);
    let put_large = |key| put(&producer, &format!("{key}={}", "x".repeat(600_000)));
    for key in ["a", "b", "b", "b", "b"] {
        put_large(key);
        act(&cluster, "compact topic=t");
    }
    assert_eq!(partition(&cluster, "t").log_start_offset, 0);

    put_large("c");
    put_large("d");

    wait_until(&cluster, |state| state.partitions[0].log_start_offset == 1);
    assert_eq!(visible(&cluster).replace('x', ""), "4:b= 5:c= 6:d=");
}

#[test]
fn the_action_takes_every_partition_of_a_compacted_topic_and_no_other_topic() {
    let cluster = cluster("partitions=2");
    act(&cluster, "create-topic topic=plain");
    let refusal = |words: &str| cluster.act(words.parse()?);
    let reason = |words| refusal(words).unwrap_err().to_string();
    assert!(reason("compact topic=plain").contains("cleanup.policy does not include compact"));
    assert!(reason("compact topic=t partition=2").contains("partition"));
    assert!(reason("compact").contains("needs topic"));

    act(&cluster, "compact topic=t");
    act(&cluster, "compact topic=t partition=1");

    let mut events = cluster.trace(0);
    events.retain(|it| matches!(it.kind, EventKind::Compact { .. }));
    assert_eq!(
        Vec::from_iter(events.iter().flat_map(|it| it.partition)),
        [0, 1, 1]
    );
}
