use serde_json::json;

use super::*;
use crate::sweep::judge::story::FailureOrigin;

pub(super) fn fetch(from: i64, to: i64) -> Value {
    let answer = json!({"topic": "orders", "partition": 0, "offset": from, "end_offset": to});
    json!({"event": "response", "api": "Fetch", "broker": 1, "sent": true, "partitions": [answer]})
}

fn refusal(error: &str) -> Value {
    let answer = json!({"topic": "out", "partition": 0, "error": error});
    json!({"event": "response", "api": "Produce", "broker": 1, "sent": true, "partitions": [answer]})
}

fn commit(offset: i64) -> Value {
    json!({"event": "offset-commit", "topic": "orders", "partition": 0,
        "group": "app", "offset": offset, "pending": false})
}

fn kill() -> Value {
    json!({"event": "process", "name": "service1/0", "state": "dead", "reason": "was killed"})
}

fn run(records: &[&str], events: impl IntoIterator<Item = Value>) -> Recording {
    let mut run = out(records);
    happened(&mut run, (1..).zip(events));
    run
}

#[track_caller]
fn assert_story(run: &Recording, origin: FailureOrigin, parts: &[&str]) {
    let terms = terms("", &[out(ORDERS), out(ORDERS)]);
    assert_says(&terms, run, parts);
    assert_eq!(judge(&terms, run).offences[0].origin, origin);
}

#[test]
fn a_loss_is_laid_to_the_commit_that_passed_its_input_and_to_no_later_one() {
    let run = run(
        &["apples", "plums"],
        [
            fetch(0, 3),
            commit(1),
            commit(2),
            kill(),
            fetch(2, 3),
            commit(3),
        ],
    );
    let parts = [
        "the input at orders/0 offset 1",
        "At step 3, group \"app\" committed offset 2",
        "At step 4, service1/0 was killed",
    ];
    assert_story(&run, FailureOrigin::CommittedFirst, &parts);
}

#[test]
fn a_loss_is_not_laid_to_another_service_that_reads_the_same_input() {
    let by = |process: &str, mut event: Value| {
        event["process"] = process.into();
        event["group"] = process[..8].into();
        event
    };
    let events = [
        by("service1/0", fetch(0, 3)),
        by("service1/0", commit(3)),
        by("service2/1", fetch(0, 3)),
        by("service2/1", commit(3)),
        by("service2/0", refusal("INVALID_RECORD")),
    ];
    let parts = [
        "At step 3, the program was given",
        "At step 4, group \"service2\" committed",
    ];
    assert_story(
        &run(&["apples", "plums"], events),
        FailureOrigin::CommittedFirst,
        &parts,
    );
}

#[test]
fn a_loss_in_a_share_group_is_laid_to_the_end_of_its_last_lock() {
    use FailureOrigin::{CommittedFirst, Unknown};
    for (how, origin, words) in [
        ("accepted", CommittedFirst, "acknowledged that input"),
        ("rejected", Unknown, "rejected that input"),
        (
            "released",
            Unknown,
            "dropped that input at its limit of 5 deliveries",
        ),
    ] {
        let unlock = |how, comes_again| {
            json!({"event": "unlock", "topic": "orders", "partition": 0, "group": "app", "member_id": "m",
                "offset": 1, "end_offset": 2, "delivery_count": 5, "how": how, "comes_again": comes_again})
        };
        let mut delivery = fetch(0, 3);
        delivery["api"] = "ShareFetch".into();
        let events = [
            unlock("released", true),
            delivery,
            unlock(how, false),
            kill(),
        ];
        let parts = [
            "At step 2, the program was given",
            &format!("At step 3, share group \"app\" {words}"),
        ];
        assert_story(&run(&["apples", "plums"], events), origin, &parts);
    }
}

#[test]
fn a_write_error_that_is_ignored_is_named() {
    let run = run(
        &["apples", "plums"],
        [
            fetch(0, 3),
            commit(1),
            refusal("UNKNOWN_SERVER_ERROR"),
            commit(2),
            commit(3),
        ],
    );
    assert_story(
        &run,
        FailureOrigin::Refused,
        &["At step 3, a write to out/0 was refused with UNKNOWN_SERVER_ERROR"],
    );
}

#[test]
fn input_that_a_restart_skips_for_want_of_an_offset_is_said_to_be_so() {
    let run = run(
        &["pears", "plums"],
        [fetch(0, 1), kill(), fetch(1, 3), commit(3)],
    );
    assert_story(
        &run,
        FailureOrigin::Skipped,
        &["went on from offset 1, as auto.offset.reset=latest"],
    );
}

#[test]
fn a_copy_after_an_eviction_is_a_replay_and_one_without_is_not() {
    let doubled = ["apples", "apples", "pears", "plums"];
    let eviction = json!({"event": "action", "action": "expire-members", "words": ""});
    let replayed = run(&doubled, [fetch(0, 3), eviction, fetch(0, 3)]);
    assert_story(
        &replayed,
        FailureOrigin::Replay,
        &[
            "At step 2, a member was evicted",
            "At step 3, the program was given orders/0 again",
        ],
    );
    assert_story(
        &run(&doubled, [fetch(0, 3)]),
        FailureOrigin::SentAgain,
        &["The second copy was written at step 101"],
    );
}

#[test]
fn where_the_events_show_no_cause_none_is_given() {
    let run = run(&["apples", "plums"], [fetch(0, 3), commit(3)]);
    assert_story(
        &run,
        FailureOrigin::Unknown,
        &["committed offset 3 of orders/0. The input is \"pears\"."],
    );
}

#[test]
fn a_loss_of_services_says_how_long_they_were_waited_for() {
    let mut run = run(&["apples", "plums"], [fetch(0, 3), commit(3)]);
    run.waited = Some(std::time::Duration::from_millis(85_020));
    let parts = ["had been quiet for 85.0 s", "give --until"];
    assert_story(&run, FailureOrigin::Unknown, &parts);
}

#[test]
fn an_offset_that_goes_back_is_shown_and_fails_only_on_request() {
    let (clean, rewound) = (
        [out(ORDERS), out(ORDERS)],
        run(&ORDERS, [commit(3), commit(1)]),
    );
    assert_eq!(
        cause(&judge(&terms("", &clean), &rewound).tolerated),
        "rewound in orders"
    );
    assert_eq!(
        verdict(&terms("deny rewound", &clean), &rewound),
        "rewound in orders"
    );
}

#[test]
fn a_clean_run_that_has_a_write_refused_for_good_gives_no_terms() {
    let clean = |events: [Value; 2]| [run(&ORDERS, events), out(ORDERS)];
    let mut success = refusal("");
    success["partitions"][0]["error"] = Value::Null;
    assert_unsettled(
        "",
        &clean([refusal("MESSAGE_TOO_LARGE"), success.clone()]),
        "refused for good",
    );
    assert_unsettled(
        "",
        &clean([success.clone(), refusal("NOT_ENOUGH_REPLICAS")]),
        "refused for good",
    );
    terms("", &clean([refusal("NOT_ENOUGH_REPLICAS"), success]));
}

#[test]
fn a_clean_run_that_is_denied_records_gives_no_terms_unless_that_is_meant() {
    let clean = |api: &str, operation: &str| {
        let denial = json!({"event": "denial", "api": api, "principal": "User:app", "host": "127.0.0.1",
            "operation": operation, "resource_type": "Topic", "resource_name": "dlq", "explicit": false});
        [out(ORDERS), run(&ORDERS, [denial])]
    };
    for (api, operation) in [
        ("Metadata", "Create"),
        ("Produce", "Write"),
        ("Fetch", "Read"),
    ] {
        assert_unsettled("", &clean(api, operation), "give --ignore dlq");
        terms("ignore dlq", &clean(api, operation));
    }
    terms("", &clean("CreateTopics", "Create"));
}

#[test]
fn a_finding_links_its_input_and_each_copy_of_it() {
    let terms = terms("", &[out(ORDERS), out(ORDERS)]);
    let links = |records: &[&str]| {
        let finding = json!(judge(&terms, &out(records)).report.findings[0]);
        (finding["input"].clone(), finding["records"].clone())
    };
    let link = |topic, offset| json!({"topic": topic, "partition": 0, "offset": offset, "seq": 100 + offset});

    let copies = json!([link("out", 1), link("out", 3), link("out", 5)]);
    assert_eq!(
        links(&["apples", "pears", "plums", "pears", "plums", "pears"]),
        (link("orders", 1), copies)
    );
    assert_eq!(
        links(&["apples", "pears"]),
        (link("orders", 2), Value::Null)
    );
}

#[test]
fn a_loss_behind_a_relay_is_not_laid_to_the_first_stage() {
    let relayed = json!({"event": "append", "topic": "middle", "partition": 0, "broker": 1, "leader_epoch": 0,
        "offset": 0, "records": 2, "acks": -1, "transactional": false});
    let mut second = commit(2);
    (second["topic"], second["group"]) = ("middle".into(), "second".into());
    let run = run(
        &["apples", "plums"],
        [fetch(0, 3), relayed, commit(3), second, kill()],
    );

    let part = "At step 4, group \"second\" committed offset 2 of middle/0";
    assert_story(&run, FailureOrigin::Unknown, &[part]);
}

#[test]
fn nobody_is_blamed_once_retention_has_deleted_input() {
    let deletion = |reason: &str| {
        let event = json!({"event": "delete-records", "topic": "orders", "partition": 0,
            "log_start_offset": 2, "reason": reason});
        let mut run = run(&["apples", "plums"], [event]);
        run.reads
            .positions
            .insert(TopicPartition::new("orders", 0), 3);
        run
    };
    let terms = terms("", &[out(ORDERS), out(ORDERS)]);

    assert_eq!(
        verdict(&terms, &deletion("DeleteRecords")),
        "missing in out"
    );
    assert!(verdict(&terms, &deletion("retention")).ends_with('?'));
    let clean = [out(ORDERS), deletion("retention")];
    assert_unsettled("", &clean, "retention deleted input from orders");
}

#[test]
fn nobody_is_blamed_for_work_on_a_topic_that_no_clean_run_has_noticed() {
    let middle = TopicPartition::new("middle", 0);
    let staged = |rows: &[&str]| run_on(ORDERS, [topic("middle", ORDERS), topic("out", rows)]);
    let mut restarted = staged(&["apples", "pears"]);
    restarted
        .reads
        .committed
        .insert(("app".into(), middle.clone()), 3);
    let mut clean = [staged(&["apples"]), staged(&["apples"])];

    assert_eq!(verdict(&terms("", &clean), &restarted), "extra in out?");

    clean[0].reads.positions.insert(middle, 0);
    assert_eq!(verdict(&terms("", &clean), &restarted), "extra in out");
}
