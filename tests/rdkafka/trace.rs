//! The trace: its order, its bounds and its files.

use std::collections::BTreeMap;

use klamm::{Api, Cluster, ErrorKind, Event, EventKind, FindingKind};

use crate::clients::*;
use crate::report::{IDEMPOTENT, assert_clean, name, orders, wait_for_end};

#[test]
fn the_lost_reply_story_is_told_in_order_and_has_no_finding() {
    let cluster = orders();
    let shop = producer(&cluster, IDEMPOTENT);
    send(&shop, "orders", "first");
    act(&cluster, "pause-follower broker=2");
    act(&cluster, "pause-follower broker=3");
    let before = cluster.report().counts.events;
    fault(&cluster, "drop-response api=Produce");

    let delivery = start_send(&shop, "orders", "payment");
    wait_for_end(&cluster, 2);
    assert_clean(&cluster);
    act(&cluster, "step-follower broker=2 topic=orders partition=0");
    act(&cluster, "step-follower broker=2 topic=orders partition=0");
    act(&cluster, "set-isr topic=orders partition=0 isr=1,2");
    assert_eq!(delivery.offset(), Ok(1));

    let mut events = cluster.trace(before);
    events.retain(|event| match event.kind {
        EventKind::Response { api, .. } => api == Api::Produce,
        EventKind::Action { .. } => false,
        _ => true,
    });
    let story = "fault append follower-append follower-progress isr high-watermark response duplicate response";
    assert_eq!(events.iter().map(name).collect::<Vec<_>>().join(" "), story);
    assert!(matches!(
        events[6].kind,
        EventKind::Response { sent: false, .. }
    ));
    assert!(matches!(
        events[8].kind,
        EventKind::Response {
            sent: true,
            error: None,
            ..
        }
    ));
    for (cause, effect) in [(0, 1), (1, 6), (7, 8)] {
        assert_eq!(events[cause].request, events[effect].request);
        assert_eq!(events[effect].client_id.as_deref(), Some("shop"));
    }
    assert_ne!(events[6].request, events[8].request);
    assert_clean(&cluster);
    let counts = cluster.report().counts;
    assert_eq!(
        (counts.appends, counts.deduplicated, counts.faults_fired),
        (2, 1, 1)
    );
    assert_eq!(counts.operations, BTreeMap::from([("orders".into(), 2)]));
}

#[test]
fn an_idle_consumer_leaves_no_events() {
    let cluster = orders();
    send(&producer(&cluster, &[]), "orders", "a");
    let reader = consumer(&cluster, "g", &[("heartbeat.interval.ms", "10")]);
    rdkafka::consumer::Consumer::subscribe(&*reader, &["orders"]).unwrap();
    next(&reader);
    let before = cluster.report().counts.events;

    // A rule that fires shows in the trace, so only the last of these requests may.
    for api in ["Fetch", "Heartbeat"] {
        let rule = fault(&cluster, &format!("observe api={api} skip=5"));
        cluster.wait_for_hits(rule, 1, PATIENCE).unwrap();
    }

    let events = cluster.trace(before);
    assert!((3..=4).contains(&events.len()), "{events:#?}");
}

#[test]
fn payloads_show_only_when_asked_for() {
    for payloads in [false, true] {
        let cluster = Cluster::builder().payloads(payloads).start().unwrap();
        let shop = producer(&cluster, &[]);
        send(&shop, "orders", "top secret");
        send(&shop, "orders", "top secret");
        let page = scratch("payloads.html");
        cluster.save_trace(&page).unwrap();

        for text in [
            format!("{:?}", cluster.trace(0)),
            cluster.report().to_string(),
            std::fs::read_to_string(&page).unwrap(),
        ] {
            assert_eq!(text.contains("top secret"), payloads);
        }
        std::fs::remove_file(page).unwrap();
    }
}

fn scratch(name: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{name}", std::process::id()))
}

#[test]
fn a_bad_trace_path_fails_at_the_start() {
    for (name, kind) in [
        ("trace.txt", ErrorKind::Invalid),
        ("absent/trace.html", ErrorKind::Io),
        ("absent/trace.jsonl", ErrorKind::Io),
    ] {
        let error = Cluster::builder().trace(scratch(name)).start().unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!scratch(name).exists());
    }
}

#[test]
fn the_report_and_the_file_stay_whole_when_the_trace_has_dropped_events() {
    const OPERATIONS: u64 = 9000;
    let path = scratch("whole.jsonl");
    let cluster = Cluster::builder()
        .topic("orders", 1)
        .trace(&path)
        .start()
        .unwrap();
    fault(
        &cluster,
        "error-after-apply api=Produce error=REQUEST_TIMED_OUT",
    );
    let first = start_send(&producer(&cluster, &[("retries", "0")]), "orders", "first").offset();
    first.unwrap_err();
    let shop = producer(&cluster, &[("batch.num.messages", "1"), ("linger.ms", "0")]);
    let deliveries: Vec<_> = (0..2 * OPERATIONS)
        .map(|n| start_send(&shop, "orders", &(n % OPERATIONS).to_string()))
        .collect();
    for delivery in deliveries {
        delivery.offset().unwrap();
    }

    let report = cluster.report();
    let counts = &report.counts;
    assert!(counts.dropped_events > 100);
    let recent = cluster.trace(0);
    assert_eq!(recent[0].seq, counts.dropped_events + 1);
    assert_eq!(
        (counts.appends, counts.operations["orders"]),
        (2 * OPERATIONS + 1, OPERATIONS + 1)
    );
    let (unacknowledged, duplicates) = report.findings.split_last().unwrap();
    assert_eq!(
        (unacknowledged.kind, &unacknowledged.offsets[..]),
        (FindingKind::Unacknowledged, &[0][..])
    );
    assert_eq!(duplicates.len(), 21);
    assert_eq!(
        duplicates.iter().map(|finding| finding.count).sum::<u64>(),
        OPERATIONS
    );

    drop((shop, cluster));
    let lines = std::fs::read_to_string(&path).unwrap();
    assert_eq!(lines.lines().count() as u64, counts.events);
    // The file gets each event before the trace packs it.
    assert_eq!(recent.len(), 120_000);
    let filed = lines.lines().skip(counts.dropped_events as usize);
    for (line, event) in filed.zip(&recent).step_by(11) {
        assert_eq!(serde_json::from_str::<Event>(line).unwrap(), *event);
    }
    std::fs::remove_file(path).unwrap();
}
