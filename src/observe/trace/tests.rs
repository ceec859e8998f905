use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn kind(json: Value) -> EventKind {
    serde_json::from_value(json).unwrap()
}

fn cause(request: u64, client: &str) -> Option<Cause> {
    Some(Cause {
        request,
        client_id: Some(client.into()),
        process: None,
    })
}

/// One of each kind whose numbers are packed, and one that is kept whole.
fn sample(which: usize, a: i64, b: i64) -> EventKind {
    let some = |number: i64| (number % 3 != 0).then_some(number);
    let answer = |partition| json!({"topic": "t", "partition": partition, "offset": some(a), "end_offset": some(b)});
    kind(match which {
        0 => {
            json!({"event": "append", "broker": 1, "leader_epoch": 0, "offset": a, "records": b as i32, "acks": -1,
            "producer_id": some(b), "producer_epoch": some(a).map(|a| a as i16), "sequence": some(b).map(|b| b as i32),
            "transactional": a % 2 == 0})
        }
        1 => json!({"event": "duplicate", "broker": 1, "offset": a, "records": 1, "producer_id": 7,
            "producer_epoch": 0, "sequence": b as i32}),
        2 => {
            json!({"event": "marker", "broker": 1, "leader_epoch": 0, "offset": a, "producer_id": 7,
            "producer_epoch": a as i16, "committed": true, "first_offset": some(b), "forced": false})
        }
        3 => json!({"event": "follower-append", "broker": a % 2, "from": a, "log_end_offset": b}),
        4 => json!({"event": "follower-progress", "broker": b % 2, "known_to_leader": a}),
        5 => json!({"event": "high-watermark", "high_watermark": a, "last_stable_offset": b}),
        6 => json!({"event": "transaction", "transactional_id": "x", "producer_id": b % 2,
            "producer_epoch": a as i16, "state": "Ongoing", "reason": ""}),
        7 => json!({"event": "offset-commit", "group": "g", "offset": a, "pending": b % 2 == 0}),
        8 => json!({"event": "uncommitted-read", "offset": a, "end_offset": b}),
        9 => json!({"event": "response", "api": "Fetch", "broker": 1, "sent": true,
            "connection": some(b).map(|b| b as u64),
            "partitions": Vec::from_iter((0..b.rem_euclid(4)).map(answer))}),
        _ => json!({"event": "delete-records", "log_start_offset": a, "reason": b.to_string()}),
    })
}

fn number() -> impl Strategy<Value = i64> {
    prop_oneof![5 => -1..6i64, 1 => any::<i64>(), 1 => Just(i64::MIN), 1 => Just(i64::MAX)]
}

proptest! {
    #[test]
    fn a_block_gives_back_the_events_that_it_took(
        samples in prop::collection::vec((0..11usize, number(), number(), number(), 0..4u64), 1..200),
        from in 0..200u64,
    ) {
        let mut trace = Trace::default();
        for (which, a, b, time, sender) in samples {
            trace.cause = cause(time as u64, ["x", "y"][sender as usize % 2]).filter(|_| sender > 0);
            let id = TopicPartition::new(Name::from("t"), sender as i32 / 2);
            trace.push(time, Some(&id).filter(|_| which != 9), sample(which, a, b));
        }
        let events = trace.loose_since(from).to_vec();
        trace.pack();
        prop_assert!(trace.loose.is_empty());
        prop_assert_eq!(Vec::from_iter(trace.since(from)), events);
    }
}

/// The seven events of a write to three replicas.
fn write(trace: &mut Trace, offset: i64) {
    static SHAPES: std::sync::LazyLock<[EventKind; 7]> = std::sync::LazyLock::new(|| {
        [(0, 1), (3, 1), (3, 2), (4, 1), (4, 2), (5, 1), (9, 1)]
            .map(|(which, a)| sample(which, a, a))
    });
    trace.cause = cause(offset as u64 + 1, "shop");
    let id = TopicPartition::new(Name::from("t"), 0);
    for mut kind in SHAPES.clone() {
        block::swap_numbers(&mut kind, |_| offset % 30_000);
        trace.push(offset / 10, Some(&id), kind);
    }
    trace.trim();
}

fn fault(trace: &mut Trace) -> u64 {
    let fault = json!({"event": "fault", "fault": 1, "effect": "drop-response", "api": "Produce", "broker": 1});
    trace.push(0, None, kind(fault));
    trace.last_seq()
}

fn holds_round(excerpt: &Excerpt, seq: u64) -> bool {
    let near = excerpt.events.iter().map(|event| event.seq);
    near.filter(|own| own.abs_diff(seq) <= 100)
        .eq(seq - 100..=seq + 100)
}

#[test]
fn a_routine_write_takes_a_few_bytes_and_the_steps_that_matter_outlive_the_cap() {
    let mut trace = Trace::default();
    (0..1000).for_each(|offset| write(&mut trace, offset));
    let struck = fault(&mut trace);
    (1000..21_000).for_each(|offset| write(&mut trace, offset));

    assert!(trace.block_memory < 20 * CAPACITY as usize / 7);
    let copy = trace.copy();
    let recent = copy.recent.iter().map(|event| event.seq);
    assert!(recent.eq(trace.last_seq() - CAPACITY + 1..=trace.last_seq()));
    let found = [500, trace.dropped()];
    let excerpt = copy.excerpt(found);
    assert!(excerpt.has_all_landmarks);
    assert!(excerpt.events.is_sorted_by(|a, b| a.seq < b.seq));
    assert!(
        [struck, found[0], found[1]]
            .iter()
            .all(|seq| holds_round(&excerpt, *seq))
    );
    assert!(excerpt.events.len() < CAPACITY as usize + 2000);
}

#[test]
fn a_block_counts_every_name_that_it_keeps() {
    let long = |number: u64| format!("{number:30000}");
    for distinct in [1, 50] {
        let mut trace = Trace::default();
        for request in 0..500 {
            trace.cause = cause(request, &long(request % distinct));
            let commit = EventKind::OffsetCommit {
                group: long(1000 + request % distinct).into(),
                offset: 0,
                pending: false,
                generation: Some(request as i32),
                member_id: None,
                producer_id: None,
            };
            trace.push(0, None, commit);
        }
        trace.pack();

        let mut copies = std::collections::HashSet::new();
        for event in trace.since(0) {
            let EventKind::OffsetCommit { group, .. } = event.kind else {
                panic!("{event:?}");
            };
            copies.extend([group.as_ptr(), event.client_id.unwrap().as_ptr()]);
        }
        assert_eq!(copies.len() as u64, 2 * distinct);
        assert!(trace.block_memory > copies.len() * 30_000);
    }
}

/// No two are alike, and each takes 64 KiB.
fn bulky(trace: &mut Trace, sent: bool) {
    let name = format!("{:65535}", trace.last_seq());
    let response = EventKind::Response {
        api: crate::model::kafka::Api::Produce,
        broker: 1,
        sent,
        error: None,
        transactional_id: Some(name.into()),
        group: None,
        partitions: Vec::new(),
        connection: None,
    };
    trace.push(0, None, response);
    trace.trim();
}

#[test]
fn a_full_archive_gives_up_routine_first_then_trouble_and_faults_last() {
    let mut trace = Trace::default();
    let holds = |trace: &Trace, seq| {
        let excerpt = trace.copy().excerpt([seq]);
        (
            excerpt.events.iter().any(|it| it.seq == seq),
            excerpt.has_all_landmarks,
        )
    };
    let struck = fault(&mut trace);
    (0..100).for_each(|_| bulky(&mut trace, true));
    bulky(&mut trace, false);
    let unanswered = trace.last_seq();

    (0..2500).for_each(|_| bulky(&mut trace, true));
    assert!(trace.block_memory <= MAX_MEMORY);
    assert_eq!(holds(&trace, 60), (false, true));
    assert_eq!(holds(&trace, unanswered), (true, true));

    (0..2500).for_each(|_| bulky(&mut trace, false));
    assert_eq!(holds(&trace, unanswered), (false, false));
    assert_eq!(holds(&trace, struck), (true, false));
}
