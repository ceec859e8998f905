//! A sound cluster never raises an alarm, so these feed the ledger the events of a broken one.

use serde_json::{Value, json};

use super::Ledger;

fn leader(broker: i32, epoch: i32, end: i64, unclean: bool) -> Value {
    json!({"event": "leader", "leader": broker, "leader_epoch": epoch, "replicas": [1, 2],
        "log_end_offset": end, "high_watermark": 0, "unclean": unclean, "reason": ""})
}

/// One record by producer 7, on broker 1 under the first leader epoch.
fn append(offset: i64, epoch: i16, sequence: i32) -> Value {
    json!({"event": "append", "broker": 1, "leader_epoch": 0, "offset": offset, "records": 1, "acks": -1,
        "producer_id": 7, "producer_epoch": epoch, "sequence": sequence, "transactional": false})
}

fn with(mut event: Value, field: &str, value: impl Into<Value>) -> Value {
    event[field] = value.into();
    event
}

fn copy(from: i64, end: i64) -> Value {
    json!({"event": "follower-append", "broker": 2, "from": from, "log_end_offset": end})
}

fn watermark(high: i64, stable: i64) -> Value {
    json!({"event": "high-watermark", "high_watermark": high, "last_stable_offset": stable})
}

fn isr(isr: &[i32]) -> Value {
    json!({"event": "isr", "isr": isr, "reason": ""})
}

fn success(offset: i64) -> Value {
    json!({"event": "response", "api": "Produce", "broker": 1, "sent": true,
        "partitions": [{"topic": "t", "partition": 0, "offset": offset}]})
}

fn marker(committed: bool, forced: bool) -> Value {
    json!({"event": "marker", "broker": 1, "leader_epoch": 0, "offset": 1, "producer_id": 7,
        "producer_epoch": 1, "committed": committed, "forced": forced})
}

/// Reads `events` after a first record has been replicated and acknowledged.
fn read(events: impl IntoIterator<Item = Value>) -> Ledger {
    let opening = [
        leader(1, 0, 0, false),
        append(0, 1, 0),
        copy(0, 1),
        watermark(1, 1),
        success(0),
    ];
    let mut ledger = Ledger::default();
    for (seq, mut event) in (1..).zip(opening.into_iter().chain(events)) {
        let common = json!({"seq": seq, "time_ms": 0, "request": 1, "topic": "t", "partition": 0});
        let fields = event.as_object_mut().unwrap();
        fields.extend(common.as_object().unwrap().clone());
        ledger.read(&serde_json::from_value(event).unwrap(), None);
    }
    ledger
}

#[test]
fn each_broken_guarantee_raises_an_alarm_and_its_near_miss_does_not() {
    let retry = |sequence| with(append(0, 1, sequence), "event", "duplicate");
    let forget = || json!({"event": "forget-producers", "producer_ids": [7]});
    let delete =
        |start: i64| json!({"event": "delete-records", "log_start_offset": start, "reason": ""});
    let decide = |state: &str| {
        json!({"event": "transaction", "transactional_id": "x", "producer_id": 7, "producer_epoch": 1,
            "state": state, "reason": ""})
    };
    let next = || append(1, 1, 1);
    let open = || with(next(), "transactional", true);
    let alone = |last| vec![isr(&[1]), next(), watermark(2, 2), last];
    let failed_over = |sequence| {
        let elected = with(with(append(1, 1, sequence), "broker", 2), "leader_epoch", 1);
        vec![next(), leader(2, 1, 1, false), elected]
    };
    let cases = [
        ("sequence 2 appended", failed_over(2), failed_over(1)),
        ("got offset 2", vec![append(2, 1, 1)], vec![next()]),
        (
            "does not lead",
            vec![with(next(), "broker", 2)],
            vec![next()],
        ),
        (
            "sequence 0 appended",
            vec![append(1, 1, 0)],
            vec![forget(), append(1, 1, 0)],
        ),
        (
            "had fenced it",
            vec![append(1, 0, 0)],
            vec![append(1, 2, 0)],
        ),
        (
            "dropped as a retry",
            vec![retry(1)],
            vec![delete(1), retry(0)],
        ),
        (
            "acks=all",
            vec![next(), success(1)],
            vec![with(next(), "acks", 1), success(1)],
        ),
        (
            "was taken to hold",
            vec![next(), copy(2, 2)],
            vec![next(), copy(1, 2)],
        ),
        (
            "is in the ISR without",
            vec![next(), watermark(2, 2)],
            alone(isr(&[1])),
        ),
        (
            "is in the ISR without",
            alone(isr(&[1, 2])),
            vec![isr(&[1]), next(), isr(&[1, 2])],
        ),
        (
            "fell from 1",
            vec![watermark(0, 0)],
            vec![leader(2, 1, 1, false), watermark(1, 1)],
        ),
        (
            "last stable offset",
            vec![open(), copy(1, 2), watermark(2, 2)],
            vec![open(), copy(1, 2), watermark(2, 1)],
        ),
        (
            "clean election",
            alone(leader(2, 1, 1, false)),
            alone(leader(2, 1, 1, true)),
        ),
        (
            "leader epoch",
            vec![leader(2, 0, 1, false)],
            vec![leader(2, 1, 1, false)],
        ),
        (
            "were deleted",
            vec![next(), delete(2)],
            vec![next(), delete(1)],
        ),
        (
            "was forgotten",
            vec![open(), forget()],
            vec![next(), forget()],
        ),
        (
            "a commit marker",
            vec![decide("PrepareAbort"), marker(true, false)],
            vec![decide("PrepareCommit"), marker(true, false)],
        ),
        (
            "an abort marker",
            vec![marker(false, false)],
            vec![marker(false, true)],
        ),
    ];
    for (words, broken, sound) in cases {
        let alarms = read(broken).settled.finish();
        assert!(
            alarms.len() == 1 && alarms[0].explanation.contains(words),
            "{words}: {alarms:?}"
        );
        assert_eq!(read(sound).settled.finish(), [], "{words}");
    }
}

#[test]
fn it_keeps_nothing_of_deleted_writes_and_answered_requests() {
    let ledger = read((1..1000).flat_map(|offset| {
        let end = offset + 1;
        let delete = json!({"event": "delete-records", "log_start_offset": offset, "reason": ""});
        [
            append(offset, 1, offset as i32),
            copy(offset, end),
            watermark(end, end),
            success(offset),
            delete,
        ]
    }));

    let history = ledger.histories[0].as_ref().unwrap();
    assert_eq!((history.writes.len(), history.deleted_records), (1, 999));
    assert!(ledger.awaited.is_empty());
}
