use std::io::{Read, Write};
use std::net::TcpStream;

use klamm::Cluster;
use minreq::Method::{self, Delete, Get, Post};
use serde_json::{Value, json};

use crate::support::batch::Batch;
use crate::{PRODUCE, connect, produce};

fn call(cluster: &Cluster, method: Method, path: &str, body: impl ToString) -> (u16, Value) {
    let response = minreq::Request::new(method, format!("{}{path}", cluster.control()))
        .with_body(body.to_string())
        .send()
        .unwrap();
    (
        response.status_code,
        serde_json::from_slice(response.as_bytes()).unwrap(),
    )
}

fn get(cluster: &Cluster, path: &str) -> Value {
    let (status, answer) = call(cluster, Get, path, "");
    assert_eq!(status, 200, "{answer}");
    answer
}

fn act(cluster: &Cluster, action: Value) {
    assert_eq!(call(cluster, Post, "/v1/actions", &action), (200, action));
}

#[test]
fn a_rule_is_added_awaited_listed_and_removed() {
    let cluster = Cluster::builder().topic("orders", 1).start().unwrap();
    let rule = |hits| json!({"id": 1, "hits": hits, "effect": "drop-response", "api": "Produce", "then": [{"action": "elect-leader"}]});
    assert_eq!(
        call(
            &cluster,
            Post,
            "/v1/faults",
            json!({"effect": "drop-response", "api": "produce", "then": ["elect-leader"]})
        ),
        (200, rule(0))
    );
    assert_eq!(
        call(&cluster, Get, "/v1/faults/1?wait_hits=1&timeout_ms=1", "").0,
        408
    );

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| get(&cluster, "/v1/faults/1?wait_hits=1&timeout_ms=60000"));
        assert!(
            connect(cluster.bootstrap())
                .call(PRODUCE, &produce(&[0], &Batch::of(["x"])))
                .is_err()
        );
        assert_eq!(waiting.join().unwrap(), rule(1));
    });
    assert_eq!(get(&cluster, "/v1/faults"), json!({"faults": [rule(1)]}));
    assert_eq!(call(&cluster, Delete, "/v1/faults/1", ""), (200, rule(1)));
    assert_eq!(call(&cluster, Get, "/v1/faults/1", "").0, 404);
}

#[test]
fn state_and_records_show_where_every_record_stands() {
    let cluster = Cluster::builder()
        .brokers(2)
        .set("transaction.partition.verification.enable", false)
        .start()
        .unwrap();
    act(
        &cluster,
        json!({"action": "create-topic", "topic": "orders", "assignment": [1, 2]}),
    );
    let mut client = connect(cluster.bootstrap());
    let mut send = |batch: Batch| {
        client
            .call(
                PRODUCE,
                &produce(&[0], &batch.at(5))
                    .with_acks(1)
                    .with_transactional_id(Some(Default::default())),
            )
            .unwrap()
    };
    send(Batch::of([&b"plain"[..], b"\xff"]));
    send(Batch::of(["open"]).idempotent(7, 0, 0).transactional());
    send(Batch::of(["behind"]));
    act(&cluster, json!({"action": "pause-follower", "broker": 2}));
    send(Batch::of(["new"]));

    let expected = json!([{
        "topic": "orders", "partition": 0, "leader": 1, "leader_epoch": 0, "isr": [1, 2],
        "log_start_offset": 0, "last_stable_offset": 2, "high_watermark": 4, "log_end_offset": 5,
        "open_transactions": [{"transactional_id": null, "producer_id": 7, "first_offset": 2}],
        "replicas": [{"broker": 1, "log_end_offset": 5, "known_to_leader": 5, "paused": false}, {"broker": 2, "log_end_offset": 4, "known_to_leader": 4, "paused": true}],
    }]);
    assert_eq!(get(&cluster, "/v1/state")["partitions"], expected);
    let page = get(
        &cluster,
        "/v1/records?topic=orders&partition=0&from=&limit=",
    );
    let standings: Vec<Value> = page["records"]
        .as_array()
        .unwrap()
        .iter()
        .map(|record| json!([record["status"], record["visible"]]))
        .collect();
    assert_eq!(
        json!(standings),
        json!([
            ["committed", true],
            ["committed", true],
            ["open", false],
            ["committed", false],
            ["unreplicated", false]
        ])
    );
    let binary = json!({"offset": 1, "key": null, "value_base64": "/w==", "headers": [], "timestamp": 5, "producer_id": null, "visible": true, "status": "committed"});
    assert_eq!(
        get(
            &cluster,
            "/v1/records?topic=orders&partition=0&from=1&limit=1"
        ),
        json!({"records": [binary], "next": 2})
    );
}

#[test]
fn a_mistaken_request_gets_a_4xx_with_its_cause() {
    let cluster = Cluster::start().unwrap();
    for (method, path, body, status, cause) in [
        (Post, "/v1/faults", "drop-response", 400, "not JSON"),
        (Post, "/v1/faults", "[]", 400, "expected a JSON object"),
        (
            Post,
            "/v1/faults",
            r#"{"effect":"observe","topics":"a"}"#,
            400,
            r#"did you mean "topic"?"#,
        ),
        (
            Post,
            "/v1/faults?wait_hits=x",
            r#"{"effect":"observe"}"#,
            400,
            "wait_hits",
        ),
        (
            Post,
            "/v1/actions",
            r#"{"action":"stop-broker","broker":9}"#,
            400,
            "there is no broker 9",
        ),
        (
            Post,
            "/v1/actions",
            r#"{"broker":1}"#,
            400,
            r#""action" is missing"#,
        ),
        (Get, "/v1/actions", "", 405, "GET does not apply"),
        (Get, "/v1/stat", "", 404, r#"did you mean "/v1/state"?"#),
        (Get, "/v1/records?topic=orders", "", 404, "unknown topic"),
        (
            Get,
            "/v1/records?topik=orders",
            "",
            400,
            r#"did you mean "topic"?"#,
        ),
    ] {
        let (actual, answer) = call(&cluster, method, path, body);
        assert!(
            actual == status && answer["error"].as_str().unwrap().contains(cause),
            "{path} {body}: {actual} {answer}"
        );
    }
    assert!(cluster.faults().is_empty());
}

#[test]
fn another_web_pages_request_is_refused() {
    let cluster = Cluster::start().unwrap();
    let own = cluster.control().strip_prefix("http://").unwrap();
    let status = |headers: String| {
        let (mut stream, mut answer) = (TcpStream::connect(own).unwrap(), String::new());
        write!(
            stream,
            "GET /v1/state HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n"
        )
        .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer.split(' ').nth(1).unwrap().to_owned()
    };
    for headers in [
        format!("Host: {own}\r\nOrigin: http://{own}"),
        "Host: localhost:1".into(),
        "Host: [::1]".into(),
    ] {
        assert_eq!(status(headers), "200");
    }
    for headers in [
        format!("Host: {own}\r\nOrigin: http://other.example"),
        format!("Host: {own}\r\nOrigin: null"),
        "Host: localhost.example:1".into(),
    ] {
        assert_eq!(status(headers), "403");
    }
}

#[test]
fn every_step_of_the_manuals_recipes_is_accepted() {
    let recipes: Vec<&str> = include_str!("../../docs/recipes.md")
        .split("```sh")
        .skip(1)
        .collect();
    assert_eq!(recipes.len(), 8);
    for recipe in recipes {
        let cluster = Cluster::builder().topic("orders", 1).start().unwrap();
        let posts = recipe.lines().filter_map(|line| {
            line.strip_prefix("curl \"$KLAMM_CONTROL")?
                .split_once("\" -d ")
        });
        let statuses: Vec<u16> = posts
            .map(|(path, body)| call(&cluster, Post, path, body.trim_matches('\'')).0)
            .collect();
        assert!(
            !statuses.is_empty() && statuses.iter().all(|status| *status == 200),
            "{statuses:?} for {recipe}"
        );
    }
}
