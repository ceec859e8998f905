//! Every effect, action and field means the same in Rust, in WORDS and in JSON.

use klamm::{Action, Api, Cluster, ErrorCode, Fault};
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::http::{assert_includes, post, trace};
use crate::story::Story;
use crate::support::batch::Batch;

/// Each with the fields of its own.
fn effects() -> Vec<(Fault, &'static str, Value)> {
    let refused = ErrorCode::NotEnoughReplicas;
    vec![
        (
            Fault::drop_request().hang(true),
            "drop-request hang=true",
            json!({"effect": "drop-request", "hang": true}),
        ),
        (
            Fault::drop_response().hang(true),
            "drop-response hang=true",
            json!({"effect": "drop-response", "hang": true}),
        ),
        (
            Fault::hold_request().hang(false),
            "hold-request hang=false",
            json!({"effect": "hold-request", "hang": false}),
        ),
        (
            Fault::delay_request(),
            "delay-request",
            json!({"effect": "delay-request"}),
        ),
        (
            Fault::delay_response(),
            "delay-response",
            json!({"effect": "delay-response"}),
        ),
        (
            Fault::error().code(refused),
            "error error=NOT_ENOUGH_REPLICAS",
            json!({"effect": "error", "error": "NOT_ENOUGH_REPLICAS"}),
        ),
        (
            Fault::error_after_apply().code(refused),
            "error-after-apply error=19",
            json!({"effect": "error-after-apply", "error": "NOT_ENOUGH_REPLICAS"}),
        ),
        (
            Fault::crash_broker().down_ms(5),
            "crash-broker down_ms=5",
            json!({"effect": "crash-broker", "down_ms": 5}),
        ),
        (Fault::observe(), "observe", json!({"effect": "observe"})),
    ]
}

/// Each with all its fields, in an order in which [`ready_for_actions`] takes them.
fn actions() -> Vec<(Action, &'static str, Value)> {
    vec![
        (
            Action::create_topic()
                .topic("a")
                .partitions(2)
                .replicas(1)
                .config("retention.ms", 5),
            "create-topic topic=a partitions=2 replicas=1 config.retention.ms=5",
            json!({
                "action": "create-topic", "topic": "a", "partitions": 2, "replicas": 1,
                "config": {"retention.ms": "5"},
            }),
        ),
        (
            Action::create_topic().topic("b").assignment([2, 1]),
            "create-topic topic=b assignment=2,1",
            json!({"action": "create-topic", "topic": "b", "assignment": [2, 1]}),
        ),
        (
            Action::stop_broker().broker(3).failover(false),
            "stop-broker broker=3 failover=false",
            json!({"action": "stop-broker", "broker": 3, "failover": false}),
        ),
        (
            Action::start_broker().broker(3),
            "start-broker broker=3",
            json!({"action": "start-broker", "broker": 3}),
        ),
        (
            Action::pause_follower()
                .broker(2)
                .topic("orders")
                .partition(0),
            "pause-follower broker=2 topic=orders partition=0",
            json!({"action": "pause-follower", "broker": 2, "topic": "orders", "partition": 0}),
        ),
        (
            Action::step_follower()
                .broker(2)
                .topic("orders")
                .partition(0),
            "step-follower broker=2 topic=orders partition=0",
            json!({"action": "step-follower", "broker": 2, "topic": "orders", "partition": 0}),
        ),
        (
            Action::resume_follower()
                .broker(2)
                .topic("orders")
                .partition(0),
            "resume-follower broker=2 topic=orders partition=0",
            json!({"action": "resume-follower", "broker": 2, "topic": "orders", "partition": 0}),
        ),
        (
            Action::set_isr().topic("orders").partition(0).isr([1, 2]),
            "set-isr topic=orders partition=0 isr=1,2",
            json!({"action": "set-isr", "topic": "orders", "partition": 0, "isr": [1, 2]}),
        ),
        (
            Action::elect_leader()
                .topic("orders")
                .partition(0)
                .broker(3)
                .unclean(true),
            "elect-leader topic=orders partition=0 broker=3 unclean=true",
            json!({"action": "elect-leader", "topic": "orders", "partition": 0, "broker": 3, "unclean": true}),
        ),
        (
            Action::move_coordinator().transactional_id("pay").broker(2),
            "move-coordinator transactional_id=pay broker=2",
            json!({"action": "move-coordinator", "transactional_id": "pay", "broker": 2}),
        ),
        (
            Action::move_coordinator().group("billing"),
            "move-coordinator group=billing",
            json!({"action": "move-coordinator", "group": "billing"}),
        ),
        (
            Action::hold_markers().transactional_id("pay"),
            "hold-markers transactional_id=pay",
            json!({"action": "hold-markers", "transactional_id": "pay"}),
        ),
        (
            Action::release_markers().transactional_id("pay"),
            "release-markers transactional_id=pay",
            json!({"action": "release-markers", "transactional_id": "pay"}),
        ),
        (
            Action::release().fault(1),
            "release fault=1",
            json!({"action": "release", "fault": 1}),
        ),
        (
            Action::expire_transaction().transactional_id("pay"),
            "expire-transaction transactional_id=pay",
            json!({"action": "expire-transaction", "transactional_id": "pay"}),
        ),
        (
            Action::expire_members().group("billing").client_id("test"),
            "expire-members group=billing client_id=test",
            json!({"action": "expire-members", "group": "billing", "client_id": "test"}),
        ),
        (
            Action::forget_producers().topic("orders").partition(0),
            "forget-producers topic=orders partition=0",
            json!({"action": "forget-producers", "topic": "orders", "partition": 0}),
        ),
    ]
}

/// With a member, an open transaction, and a request that rule 1 holds.
fn ready_for_actions() -> Story {
    let story = Story::new();
    story.join_group();
    story.open_transaction();
    story.add_fault("hold-request api=Produce");
    assert!(!story.write(&Batch::of(["held"])));
    story
}

/// Gives the rule as the control API answers it.
#[track_caller]
fn assert_posted_as(cluster: &Cluster, body: &Value, fault: &Fault) -> Value {
    let answer = post(cluster, "/v1/faults", body);
    assert_eq!(*cluster.faults().last().unwrap().fault, *fault);
    answer
}

#[test]
fn every_effect_takes_its_own_fields_and_the_shared_ones() {
    let shared_words = "api=Produce topic=orders partition=0 broker=1 client_id=app transactional_id=pay \
                        group=billing skip=2 times=3 probability=0.5 ms=4 then=elect-leader";
    let shared_json = json!({
        "api": "Produce", "topic": "orders", "partition": 0, "broker": 1, "client_id": "app",
        "transactional_id": "pay", "group": "billing", "skip": 2, "times": 3, "probability": 0.5, "ms": 4,
        "then": [{"action": "elect-leader"}],
    });
    let desk = Desk::new();
    let cluster = Cluster::start().unwrap();
    for (fault, words, mut body) in effects() {
        let fault = fault
            .api(Api::Produce)
            .topic("orders")
            .partition(0)
            .broker(1)
            .client_id("app")
            .transactional_id("pay")
            .group("billing")
            .skip(2)
            .times(3)
            .probability(0.5)
            .ms(4)
            .then(Action::elect_leader());
        let words = format!("{words} {shared_words}");
        for (name, value) in shared_json.as_object().unwrap() {
            body[name] = value.clone();
        }
        assert_eq!(words.parse().as_ref(), Ok(&fault));
        assert_eq!(fault.to_string().parse().as_ref(), Ok(&fault));
        assert_includes(&assert_posted_as(&cluster, &body, &fault), &body);
        assert_includes(&desk.ask(&cluster, &format!("fault add {words}")), &body);
    }
}

#[test]
fn every_action_is_carried_out_from_json_and_traced_in_words() {
    let story = ready_for_actions();
    for (action, words, body) in actions() {
        assert_eq!(words.parse().as_ref(), Ok(&action));
        assert_eq!(action.to_string().parse().as_ref(), Ok(&action));

        let since = format!("?since={}", story.cluster.trace(0).len());
        assert_includes(&post(&story.cluster, "/v1/actions", &body), &body);
        let events = trace(&story.cluster, &since);
        let event = events
            .iter()
            .find(|event| event["event"] == "action")
            .unwrap();
        assert_eq!(event["action"], body["action"]);
        assert_eq!(event["words"].as_str().unwrap().parse(), Ok(action));
    }
}

#[test]
fn every_action_is_carried_out_by_klamm_do() {
    let desk = Desk::new();
    let story = ready_for_actions();
    for (_, words, body) in actions() {
        assert_includes(&desk.ask(&story.cluster, &format!("do {words}")), &body);
    }
    // Only `run` and `sweep` take this one.
    assert_eq!("crash-client".parse(), Ok(Action::crash_client()));
}

#[test]
fn words_have_quotes_nesting_and_loose_names() {
    let stop = Action::stop_broker;
    let start = Action::start_broker;
    let observe = Fault::observe;
    for (words, fault) in [
        ("observe times=always", observe().always()),
        ("observe client_id='my app'", observe().client_id("my app")),
        (r#"observe group="it's""#, observe().group("it's")),
        (
            "Drop_Response api=end-txn",
            Fault::drop_response().api(Api::EndTxn),
        ),
        (
            "error error=not-coordinator",
            Fault::error().code(ErrorCode::NotCoordinator),
        ),
        (
            "observe then=stop-broker,hold-markers,start-broker then.broker=2",
            observe()
                .then(stop().broker(2))
                .then(Action::hold_markers())
                .then(start().broker(2)),
        ),
        (
            "observe then=stop-broker,start-broker then.2.broker=3",
            observe().then(stop()).then(start().broker(3)),
        ),
        (
            "observe then=create-topic then.config.retention.ms=5",
            observe().then(Action::create_topic().config("retention.ms", 5)),
        ),
    ] {
        assert_eq!(words.parse().as_ref(), Ok(&fault));
        assert_eq!(fault.to_string().parse(), Ok(fault));
    }
}

#[test]
fn json_has_other_forms_too() {
    let cluster = Cluster::start().unwrap();
    let always = json!({"effect": "observe", "times": "always"});
    let answer = assert_posted_as(&cluster, &always, &Fault::observe().always());
    assert_includes(&answer, &always);
    for (body, words) in [
        (
            json!({"effect": "error", "error": 16}),
            "error error=NOT_COORDINATOR",
        ),
        (
            json!({"effect": "observe", "api": "end_txn"}),
            "observe api=EndTxn",
        ),
        (
            json!({"effect": "observe", "skip": "2", "topic": null}),
            "observe skip=2",
        ),
        (
            json!({"effect": "observe", "then": "stop-broker"}),
            "observe then=stop-broker",
        ),
        (
            json!({"effect": "observe", "then": ["hold-markers", {"action": "stop-broker", "broker": 2}]}),
            "observe then=hold-markers,stop-broker then.broker=2",
        ),
        (
            json!({"effect": "observe", "then": {"action": "create-topic", "config": {"retention.ms": 5}}}),
            "observe then=create-topic then.config.retention.ms=5",
        ),
    ] {
        assert_posted_as(&cluster, &body, &words.parse().unwrap());
    }
}

#[test]
fn fields_that_are_left_out_have_their_defaults() {
    let story = Story::new();
    // It fires on the first match, once, and closes the connection.
    story.add_fault("drop-request");
    assert!(!story.write(&Batch::of(["x"])));
    assert!(story.write(&Batch::of(["x"])));

    story.act("set-isr topic=orders isr=1,2");
    let unclean = "elect-leader topic=orders broker=3".parse().unwrap();
    assert!(story.cluster.act(unclean).is_err());

    story.act("stop-broker broker=1");
    assert_eq!(story.cluster.state().partitions[0].leader, Some(2));
}
