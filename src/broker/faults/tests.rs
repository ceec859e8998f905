use serde_json::json;

use super::*;
use crate::model::fault::Action;
use crate::model::kafka::{Api, ErrorCode};
use crate::model::request::Session;

fn request(api: Api) -> RequestSummary {
    RequestSummary::new(api, Session::new(1))
}

fn produce() -> RequestSummary {
    let mut request = request(Api::Produce);
    request.session.client_id = Some("app".into());
    request.transactional_ids = vec!["t".into()];
    request.partitions = vec![
        ("orders".into(), Some(0)),
        ("orders".into(), Some(1)),
        ("audit".into(), Some(2)),
    ];
    request
}

fn faults(seed: u64, rules: &[&str]) -> Faults {
    let mut faults = Faults::new(seed);
    for words in rules {
        faults.add(words.parse().unwrap()).unwrap();
    }
    faults
}

/// The ids that fire on each of so many requests.
fn firings(mut faults: Faults, requests: usize) -> Vec<Vec<u64>> {
    (0..requests)
        .map(|_| faults.fire(&produce()).iter().map(|rule| rule.id).collect())
        .collect()
}

#[test]
fn the_three_spellings_are_one_fault() {
    let create_topic = Action::create_topic()
        .topic("a")
        .assignment([2, 3])
        .config("min.insync.replicas", 2);
    let built = Fault::error_after_apply()
        .api(Api::EndTxn)
        .client_id("my \"app\", v2")
        .always()
        .probability(0.5)
        .code(ErrorCode::NotCoordinator)
        .then(Action::stop_broker().broker(1))
        .then(create_topic);
    let words = r#"error-after-apply api=end_txn client_id='my "app", v2' times=always probability=0.5 error=16
        then=stop-broker,create-topic then.broker=1 then.topic=a then.2.assignment=2,3
        then.config.min.insync.replicas=2"#;
    let json = json!({
        "effect": "error-after-apply", "api": "END-TXN", "client_id": "my \"app\", v2",
        "times": "always", "probability": 0.5, "error": "not_coordinator",
        "then": [
            {"action": "stop-broker", "broker": 1},
            {"action": "create-topic", "topic": "a", "assignment": [2, 3], "config": {"min.insync.replicas": 2}},
        ],
    });
    assert_eq!(words.parse().as_ref(), Ok(&built));
    assert_eq!(Fault::from_json(&json).as_ref(), Ok(&built));
    assert_eq!(built.to_string().parse().as_ref(), Ok(&built));
    assert_eq!(Fault::from_json(&built.to_json().into()), Ok(built));
}

#[test]
fn a_rule_for_acknowledgements_selects_whichever_request_carries_them() {
    for (api, acknowledges, ids) in [
        (Api::ShareFetch, true, &[1, 2][..]),
        (Api::ShareFetch, false, &[2]),
        (Api::ShareAcknowledge, true, &[1]),
        (Api::ShareAcknowledge, false, &[]),
    ] {
        let mut faults = faults(
            0,
            &[
                "observe api=ShareAcknowledge",
                "observe api=ShareFetch",
                "observe api=Fetch",
            ],
        );
        let fired = faults.fire(&RequestSummary {
            acknowledges,
            ..request(api)
        });
        assert_eq!(Vec::from_iter(fired.iter().map(|rule| rule.id)), ids);
    }
}

#[test]
fn a_mistaken_rule_is_refused_with_its_cause() {
    for (words, cause) in [
        ("drop-respons", r#"did you mean "drop-response"?"#),
        ("drop-response topc=orders", r#"did you mean "topic"?"#),
        ("drop-response api=Prodce", r#"did you mean "Produce"?"#),
        (
            "error error=NOT_LEADER_OR_FOLOWER",
            r#"did you mean "NOT_LEADER_OR_FOLLOWER"?"#,
        ),
        (
            "observe then=elect-leder",
            r#"did you mean "elect-leader"?"#,
        ),
        (
            "observe then=stop-broker then.brokr=1",
            r#"did you mean "broker"?"#,
        ),
        (
            "observe then=stop-broker then.isr=1",
            r#"stop-broker does not take "isr""#,
        ),
        ("observe then.broker=1", "needs then=ACTION"),
        (
            "observe api=EndTxn then=elect-leader",
            "elect-leader needs topic",
        ),
        (
            "drop-response down_ms=5",
            r#"drop-response does not take "down_ms""#,
        ),
        (
            "drop-response times=often",
            r#"times: expected a count or "always""#,
        ),
        ("stop-broker", "is an action, not"),
        ("drop-response then=release", "release needs fault"),
        ("observe api=Produce then=expire-members", "needs group"),
        ("observe api=EndTxn then=expire-members", "needs group"),
        ("observe api=EndTxn then=rebalance", "needs group"),
        (
            "observe api=Produce delivery=true",
            "only Fetch and ShareFetch have deliveries",
        ),
        ("drop-request delivery=true", "a delivery is too late"),
        ("observe after_ms=5", "write then.after_ms"),
        ("error api=OffsetFetch error=6", "cannot carry"),
        ("drop-response times=0", "at least 1"),
        ("drop-response skip=1 skip=2", "given twice"),
        ("drop-response probability=NaN", "from 0 to 1"),
        ("drop-response orders", "expected field=value"),
        ("drop-response topic='orders", "quote"),
        ("delay-response", "needs ms"),
        ("error api=Produce", "needs error"),
        ("error error=0", "not the code of an error"),
        (
            "error api=Produce error=REBALANCE_IN_PROGRESS",
            "Produce cannot carry the error REBALANCE_IN_PROGRESS",
        ),
        ("", "is missing"),
    ] {
        let added = words.parse().and_then(|fault| Faults::new(0).add(fault));
        let error = added.unwrap_err().to_string();
        assert!(error.contains(cause), "{words}: {error}");
    }
    assert!(Faults::new(0).add(Fault::observe().hang(true)).is_err());
}

#[test]
fn a_selector_matches_only_requests_that_carry_its_field() {
    let fires = |selectors: &str, request| {
        let mut faults = faults(0, &[&format!("drop-request {selectors}")]);
        !faults.fire(&request).is_empty()
    };
    for selectors in [
        "",
        "api=Produce",
        "topic=audit partition=2",
        "partition=1",
        "broker=1",
        "client_id=app",
        "transactional_id=t",
    ] {
        assert!(fires(selectors, produce()), "{selectors}");
    }
    for selectors in [
        "api=Fetch",
        "topic=other",
        "topic=audit partition=0",
        "broker=2",
        "client_id=other",
        "transactional_id=u",
        "group=g",
    ] {
        assert!(!fires(selectors, produce()), "{selectors}");
    }
    let mut heartbeat = request(Api::Heartbeat);
    heartbeat.groups = vec!["g".into()];
    assert!(fires("group=g", heartbeat));
    assert!(!fires("topic=orders", request(Api::EndTxn)));
    for api in [Api::ApiVersions, Api::Metadata, Api::FindCoordinator] {
        assert!(!fires("", request(api)) && fires(&format!("api={api}"), request(api)));
    }
}

#[test]
fn the_first_rule_that_fires_decides_and_observers_fire_beside_it() {
    let rules = [
        "drop-request skip=1 times=2",
        "drop-response skip=1",
        "observe times=always",
    ];
    let fired = firings(faults(0, &rules), 5);
    assert_eq!(
        fired,
        [vec![3], vec![1, 3], vec![1, 3], vec![2, 3], vec![3]]
    );
}

#[test]
fn probability_is_drawn_from_the_seed() {
    let rule = "drop-request times=always probability=0.25";
    let draw = |seed| firings(faults(seed, &[rule]), 1000);
    assert!((200..300).contains(&draw(7).concat().len()));
    assert_eq!(draw(7), draw(7));
    assert_ne!(draw(7), draw(8));
}

#[test]
fn what_an_action_leaves_out_comes_from_the_request() {
    let completed = |words: &str| {
        let mut rule = Faults::new(0).add(words.parse().unwrap()).unwrap();
        rule.id = 9;
        let actions = complete(&rule.fault.actions()[0], &rule, &produce(), None);
        Vec::from_iter(actions.iter().map(Action::to_string))
    };
    assert_eq!(
        completed("observe then=stop-broker"),
        ["stop-broker broker=1"]
    );
    assert_eq!(completed("hold-request then=release"), ["release fault=9"]);
    assert_eq!(
        completed("observe then=move-coordinator"),
        ["move-coordinator transactional_id=t"]
    );
    assert_eq!(
        completed("observe topic=orders then=elect-leader"),
        [
            "elect-leader topic=orders partition=0",
            "elect-leader topic=orders partition=1"
        ]
    );
    assert_eq!(
        completed("observe partition=2 then=pause-follower"),
        ["pause-follower topic=audit partition=2"]
    );
    assert_eq!(
        completed("observe then=elect-leader then.topic=other"),
        ["elect-leader topic=other"]
    );
}

#[test]
fn a_rule_with_after_counts_from_the_request_that_follows_the_other_rules() {
    let rules = faults(0, &["observe skip=1", "observe after=1 skip=1"]);
    assert_eq!(
        firings(rules, 5),
        [vec![], vec![1], vec![], vec![2], vec![]]
    );
    let refusal = Faults::new(0)
        .add("observe after=1".parse().unwrap())
        .unwrap_err();
    assert_eq!(refusal.to_string(), "after=1 names no earlier rule");
}

#[test]
fn a_moment_that_is_no_request_takes_only_the_effects_that_can_still_strike() {
    for (words, why) in [
        ("drop-request delivery=true", "too late"),
        (
            "error delivery=true error=NOT_COORDINATOR",
            "Fetch cannot carry",
        ),
        ("error rebalance=true error=NOT_COORDINATOR", "too late"),
        ("observe rebalance=true api=Fetch", "selects heartbeats"),
        ("drop-response input=true", "no fault strikes the input"),
        ("observe input=true delivery=true", "only one of"),
        (
            "observe then=crash-client then.at_commit=true",
            "needs after_ms",
        ),
        ("observe input=true then=write-bad-record", "needs flaw"),
        (
            "observe input=true then=write-bad-record then.flaw=tombstones",
            "did you mean \"tombstone\"",
        ),
    ] {
        let refusal = words
            .parse()
            .and_then(|fault| Faults::new(0).add(fault))
            .unwrap_err();
        assert!(refusal.to_string().contains(why), "{words}: {refusal}");
    }
}
