//! The report: each finding, and the near miss that must not raise it.

use std::collections::BTreeMap;

use klamm::{Cluster, ErrorCode, ErrorKind, Event, Finding, FindingKind, Identity};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::Producer as _;

use crate::clients::*;

pub const IDEMPOTENT: Settings = &[("enable.idempotence", "true"), ("client.id", "shop")];

pub fn orders() -> Cluster {
    Cluster::builder().topic("orders", 1).start().unwrap()
}

/// Each finding as its kind and offsets.
fn found(cluster: &Cluster) -> Vec<String> {
    let findings = cluster.report().findings.into_iter();
    findings
        .map(|finding| format!("{} {:?}", finding.kind, finding.offsets))
        .collect()
}

fn only(cluster: &Cluster, kind: FindingKind) -> Finding {
    let report = cluster.report();
    assert!(
        report.findings.len() == 1 && report.findings[0].kind == kind,
        "{report}"
    );
    report.findings[0].clone()
}

#[track_caller]
pub fn assert_clean(cluster: &Cluster) {
    let report = cluster.report();
    assert!(report.findings.is_empty(), "{report}");
}

#[track_caller]
fn assert_says(finding: &Finding, phrases: &[&str]) {
    for phrase in phrases {
        assert!(
            finding.explanation.contains(phrase),
            "{phrase:?} is not in {finding}"
        );
    }
}

pub fn name(event: &Event) -> String {
    serde_json::to_value(event).unwrap()["event"]
        .as_str()
        .unwrap()
        .to_owned()
}

pub fn wait_for_end(cluster: &Cluster, end: i64) {
    wait_until(cluster, |state| state.partitions[0].log_end_offset == end);
}

#[test]
fn a_resend_from_a_new_producer_is_a_duplicate() {
    let cluster = orders();
    for _ in 0..2 {
        send(&producer(&cluster, IDEMPOTENT), "orders", "payment");
    }

    let finding = only(&cluster, FindingKind::Duplicate);
    assert_eq!(
        (finding.topic.as_deref(), finding.partition),
        (Some("orders"), Some(0))
    );
    assert_eq!((&finding.offsets[..], finding.count), (&[0, 1][..], 1));
    assert_says(
        &finding,
        &[
            "orders/0 offsets 0 and 1",
            "producer ids 0 and 1",
            "new producer",
        ],
    );
}

#[test]
fn a_retry_without_idempotence_is_a_duplicate() {
    let cluster = orders();
    fault(&cluster, "drop-response api=Produce");
    send(&producer(&cluster, &[]), "orders", "payment");

    assert_eq!(found(&cluster), ["duplicate [0, 1]", "unacknowledged [0]"]);
    assert_says(
        &cluster.report().findings[0],
        &["no reply", "enable.idempotence"],
    );
}

#[test]
fn a_retry_to_a_leader_that_forgot_the_producer_is_a_duplicate_and_no_broken_invariant() {
    let cluster = orders();
    fault(&cluster, "drop-response api=Produce then=forget-producers");
    send(&producer(&cluster, IDEMPOTENT), "orders", "payment");

    assert_eq!(found(&cluster), ["duplicate [0, 1]", "unacknowledged [0]"]);
    assert_says(&cluster.report().findings[0], &["forgotten the producer"]);
}

#[test]
fn an_aborted_copy_or_one_in_another_topic_is_no_duplicate() {
    let cluster = orders();
    let shop = transactional(&cluster, "shop", &[]);
    send(&shop, "orders", "payment");
    shop.abort_transaction(PATIENCE).unwrap();
    shop.begin_transaction().unwrap();
    send(&shop, "orders", "payment");
    send(&shop, "audit", "payment");
    shop.commit_transaction(PATIENCE).unwrap();

    assert_clean(&cluster);
    let counts = cluster.report().counts;
    assert_eq!(
        (counts.commits, counts.aborts, counts.operations["orders"]),
        (1, 1, 1)
    );
}

#[test]
fn the_identity_decides_what_is_a_duplicate_across_partitions() {
    let cluster = Cluster::builder().topic("orders", 2).start().unwrap();
    let shop = producer(&cluster, &[("compression.type", "zstd")]);
    for (partition, key, value, id) in [
        (0, "k", "a", "1"),
        (1, "k", "b", "2"),
        (1, "l", "b", "2"),
        (0, "m", "c", "2"),
    ] {
        let headers = OwnedHeaders::new().insert(Header {
            key: "id",
            value: Some(id),
        });
        let sent = start_record(&shop, "orders", |record| {
            record
                .partition(partition)
                .key(key.as_bytes())
                .payload(value.as_bytes())
                .headers(headers)
        });
        sent.offset().unwrap();
    }

    for (identity, operations, copies) in [
        ("record", 4, None),
        (
            "key",
            3,
            Some("orders/0 offset 0 and orders/1 offset 0 have the same key"),
        ),
        (
            "value",
            3,
            Some("orders/1 offsets 0 and 1 have the same value"),
        ),
        (
            "header:id",
            2,
            Some("orders/1 offset 0, orders/1 offset 1 and orders/0 offset 1"),
        ),
        ("header:absent", 4, None),
    ] {
        let report = cluster.report_with(identity.parse().unwrap());
        assert_eq!(report.counts.operations["orders"], operations, "{identity}");
        assert_eq!(report.findings.len(), copies.iter().len(), "{report}");
        assert_eq!(
            report.counts.unidentified.contains_key("orders"),
            identity == "header:absent"
        );
        if let Some(copies) = copies {
            assert_says(&report.findings[0], &[copies, "separate operations"]);
            assert_eq!(report.findings[0].count, 4 - operations);
        }
    }
    for bad in ["header:", "keys", ""] {
        assert_eq!(
            bad.parse::<Identity>().unwrap_err().kind(),
            ErrorKind::Invalid
        );
    }
}

#[test]
fn an_acks_1_write_that_no_follower_copied_is_lost() {
    let cluster = orders();
    let shop = producer(&cluster, &[("acks", "1")]);
    fault(&cluster, "crash-broker api=Produce");

    assert_eq!(send(&shop, "orders", "gone"), 0);
    assert_eq!(send(&shop, "orders", "takes its offset"), 0);

    let finding = only(&cluster, FindingKind::Lost);
    assert_eq!(finding.offsets, [0]);
    assert_says(&finding, &["acks=1", "broker 2 became leader", "acks=all"]);
}

#[test]
fn a_truncated_write_that_was_never_acknowledged_is_not_lost() {
    let cluster = orders();
    fault(&cluster, "crash-broker api=Produce");
    assert_eq!(
        send(&producer(&cluster, IDEMPOTENT), "orders", "payment"),
        0
    );
    act(&cluster, "start-broker broker=1");

    assert!(
        cluster
            .trace(0)
            .iter()
            .any(|event| name(event) == "truncate")
    );
    assert_clean(&cluster);
}

#[test]
fn an_unclean_election_loses_a_committed_transaction_until_its_replica_leads_again() {
    let cluster = orders();
    act(&cluster, "set-isr topic=orders partition=0 isr=1");
    let shop = transactional(&cluster, "shop", &[]);
    send(&shop, "orders", "committed");
    shop.commit_transaction(PATIENCE).unwrap();
    shop.begin_transaction().unwrap();
    send(&shop, "orders", "aborted");
    shop.abort_transaction(PATIENCE).unwrap();
    act(&cluster, "pause-follower broker=1");

    act(
        &cluster,
        "elect-leader topic=orders partition=0 broker=2 unclean=true",
    );
    let finding = only(&cluster, FindingKind::Lost);
    assert_eq!(finding.offsets, [0]);
    assert_says(&finding, &["as was its commit", "unclean election"]);

    act(
        &cluster,
        "elect-leader topic=orders partition=0 broker=1 unclean=true",
    );
    assert_eq!(read_committed(&cluster, "orders"), ["committed"]);
    assert_clean(&cluster);
}

#[test]
fn a_late_abort_that_tears_a_transaction_is_a_loss_and_no_broken_invariant() {
    let cluster = Cluster::builder()
        .topic("orders", 1)
        .topic("stock", 1)
        .start()
        .unwrap();
    let shop = transactional(&cluster, "shop", &[]);
    send(&shop, "orders", "meant to be aborted");
    let held = fault(&cluster, "hold-request api=EndTxn");
    shop.abort_transaction(PATIENCE).unwrap();
    shop.begin_transaction().unwrap();
    let torn = send(&shop, "orders", "first half");
    act(&cluster, &format!("release fault={held}"));
    send(&shop, "stock", "second half");
    shop.commit_transaction(PATIENCE).unwrap();

    assert_eq!(read_committed(&cluster, "orders"), [""; 0]);
    let finding = only(&cluster, FindingKind::Lost);
    assert_eq!(
        (finding.topic.as_deref(), &finding.offsets[..]),
        (Some("orders"), &[torn][..])
    );
    assert_says(&finding, &["late abort"]);
}

#[test]
fn deleted_records_are_neither_lost_nor_missing() {
    use rdkafka::admin::{AdminClient, AdminOptions};

    let cluster = orders();
    let shop = producer(&cluster, IDEMPOTENT);
    for value in ["a", "b", "c"] {
        send(&shop, "orders", value);
    }
    let admin: AdminClient<_> = config(&cluster, &[]).create().unwrap();
    let mut before = rdkafka::TopicPartitionList::new();
    before
        .add_partition_offset("orders", 0, rdkafka::Offset::Offset(2))
        .unwrap();
    let _request = admin.delete_records(&before, &AdminOptions::new());
    wait_until(&cluster, |state| state.partitions[0].log_start_offset == 2);

    let report = cluster.report();
    report.assert_clean().assert_operations("orders", 3);
    assert_eq!(
        (
            report.counts.operations["orders"],
            report.counts.deleted["orders"]
        ),
        (1, 2)
    );
}

#[test]
fn a_stored_write_that_got_an_error_is_unacknowledged_unless_it_was_refused_or_had_acks_0() {
    let cluster = orders();
    let shop = producer(&cluster, &[("retries", "0")]);
    fault(&cluster, "error api=Produce error=NOT_ENOUGH_REPLICAS");
    start_send(&shop, "orders", "refused").offset().unwrap_err();
    let careless = producer(&cluster, &[("acks", "0")]);
    send(&careless, "orders", "fire and forget");
    wait_for_end(&cluster, 1);
    assert_clean(&cluster);

    fault(
        &cluster,
        "error-after-apply api=Produce error=REQUEST_TIMED_OUT",
    );
    start_send(&shop, "orders", "stored").offset().unwrap_err();

    let finding = only(&cluster, FindingKind::Unacknowledged);
    assert_eq!(finding.offsets, [1]);
    assert_says(&finding, &["REQUEST_TIMED_OUT"]);
    let refusals = BTreeMap::from([(ErrorCode::NotEnoughReplicas, 1)]);
    assert_eq!(cluster.report().counts.refusals, refusals);
}

#[test]
fn a_reply_that_is_still_on_its_way_is_not_unacknowledged() {
    let cluster = orders();
    let shop = producer(&cluster, &[]);
    fault(&cluster, "delay-response api=Produce ms=600000");
    let _delivery = start_send(&shop, "orders", "payment");
    wait_for_end(&cluster, 1);

    assert_clean(&cluster);
}

#[test]
fn a_commit_is_unacknowledged_until_a_retry_hears_of_it() {
    let cluster = orders();
    let shop = transactional(&cluster, "shop", &[]);
    send(&shop, "orders", "payment");
    let rule = fault(&cluster, "drop-response api=EndTxn times=always");

    std::thread::scope(|scope| {
        scope.spawn(|| shop.commit_transaction(PATIENCE).unwrap());
        cluster.wait_for_hits(rule, 1, PATIENCE).unwrap();
        let report = cluster.report();
        cluster.remove_fault(rule).unwrap();
        assert_eq!(report.findings.len(), 1, "{report}");
        let finding = &report.findings[0];
        assert_eq!(
            (finding.kind, &finding.offsets[..]),
            (FindingKind::Unacknowledged, &[0][..])
        );
        assert_says(finding, &["\"shop\"", "orders/0", "no reply"]);
    });

    assert_clean(&cluster);
    assert_eq!(cluster.report().counts.commits, 1);
}

#[test]
fn an_open_transaction_is_named_with_what_waits_behind_it_until_its_marker_is_replicated() {
    let cluster = orders();
    let (plain, shop) = (
        producer(&cluster, &[]),
        transactional(&cluster, "shop", &[]),
    );
    send(&plain, "orders", "before");
    send(&shop, "orders", "inside");
    send(&plain, "orders", "waits");
    send(&plain, "orders", "waits too");

    let finding = only(&cluster, FindingKind::OpenTransaction);
    assert_eq!(finding.offsets, [1]);
    let phrases = [
        "\"shop\"",
        "open on orders/0 for ",
        "at offset 1",
        "2 committed records waiting",
        "commit or abort",
    ];
    assert_says(&finding, &phrases);

    act(&cluster, "pause-follower broker=3");
    shop.commit_transaction(PATIENCE).unwrap();
    assert_says(
        &only(&cluster, FindingKind::OpenTransaction),
        &["It is decided"],
    );

    act(&cluster, "resume-follower broker=3");
    assert_clean(&cluster);
}

#[test]
fn the_assertions_of_a_report_panic_and_show_it() {
    let cluster = orders();
    let producer = producer(&cluster, &[]);
    send(&producer, "orders", "a");
    cluster.report().assert_clean();
    send(&producer, "orders", "a");
    let report = cluster.report();
    report
        .assert_no(FindingKind::Lost)
        .assert_operations("orders", 1);

    let failing: [fn(&klamm::Report) -> &klamm::Report; 5] = [
        |report| report.assert_clean(),
        |report| report.assert_no(FindingKind::Duplicate),
        |report| report.assert_operations("orders", 0),
        |report| report.assert_operations("orders", 2),
        |report| report.assert_operations("absent", 0),
    ];
    for assertion in failing {
        let panic = std::panic::catch_unwind(|| assertion(&report)).unwrap_err();
        let message = panic.downcast::<String>().unwrap();
        assert!(message.ends_with(&report.to_string()), "{message}");
    }
}

#[test]
fn a_rule_is_unfired_until_it_fires_and_its_words_cannot_steer_a_terminal() {
    let cluster = orders();
    let client_id = "\u{1b}[2J\nshop";
    cluster
        .add_fault(klamm::Fault::observe().client_id(client_id))
        .unwrap();
    assert_says(
        &only(&cluster, FindingKind::UnfiredFault),
        &["Rule 1 (observe"],
    );
    assert!(!cluster.report().to_string().contains('\u{1b}'));

    send(
        &producer(&cluster, &[("client.id", client_id)]),
        "orders",
        "a",
    );

    assert_clean(&cluster);
}

#[test]
fn many_copies_of_one_operation_are_one_finding() {
    let cluster = orders();
    let shop = producer(&cluster, &[]);
    let deliveries: Vec<_> = (0..500)
        .map(|_| start_send(&shop, "orders", "same"))
        .collect();
    for delivery in deliveries {
        delivery.offset().unwrap();
    }

    let finding = only(&cluster, FindingKind::Duplicate);
    assert_eq!(
        (finding.count, &finding.offsets),
        (499, &(0..100).collect())
    );
    assert_says(&finding, &["offsets 0, 1, 2, 3 and 496 more"]);
}
