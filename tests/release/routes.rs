//! Each route of the control API, with its parameters, headers and refusals.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use klamm::Cluster;
use minreq::Method::{Delete, Get, Post};
use serde_json::{Value, json};

use crate::http::{answer, assert_includes, get, json, post, request, trace};
use crate::story::Story;
use crate::support::batch::Batch;
use crate::support::client::PATIENCE;

#[test]
fn a_rule_is_added_listed_awaited_and_removed() {
    let story = Story::new();
    let cluster = &story.cluster;
    let rule = |hits| json!({"id": 1, "hits": hits, "effect": "observe"});
    let added = post(cluster, "/v1/faults", &json!({"effect": "observe"}));
    assert_includes(&added, &rule(0));
    assert_includes(&get(cluster, "/v1/faults"), &json!({"faults": [rule(0)]}));
    assert_includes(&get(cluster, "/v1/faults/1"), &rule(0));

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| get(cluster, "/v1/faults/1?wait_hits=1&timeout_ms=60000"));
        assert!(story.write(&Batch::of(["x"])));
        assert_includes(&waiting.join().unwrap(), &rule(1));
    });

    let removed = answer(request(cluster.control(), Delete, "/v1/faults/1"));
    assert_includes(&json(removed.as_str().unwrap()), &rule(1));
    assert_includes(&get(cluster, "/v1/faults"), &json!({"faults": []}));
}

#[test]
fn records_come_in_pages() {
    let story = Story::new();
    assert!(story.write(&Batch::of(vec!["x"; 10_001])));
    let page = |query| get(&story.cluster, &format!("/v1/records?topic=orders{query}"));
    let middle = json!({"records": [{"offset": 1}, {"offset": 2}], "next": 3});
    assert_includes(&page("&partition=0&from=1&limit=2"), &middle);
    let last = json!({"records": [{"offset": 10_000}], "next": null});
    assert_includes(&page("&from=10000"), &last);
    // An empty parameter is an absent one.
    assert_eq!(page("&partition=&from=&limit=")["next"], 10_000);
}

#[test]
fn bytes_that_are_not_text_are_in_standard_base64() {
    let story = Story::new();
    assert!(story.write(&Batch::of([[0xff]])));
    let page = get(&story.cluster, "/v1/records?topic=orders");
    assert_eq!(page["records"][0]["value_base64"], "/w==");
}

#[test]
fn a_transaction_names_its_partitions_with_a_slash() {
    let story = Story::new();
    story.open_transaction();
    let expected = json!({"transactions": [{"partitions": ["orders/0"]}]});
    assert_includes(&get(&story.cluster, "/v1/state"), &expected);
}

#[test]
fn the_trace_begins_after_since_and_waits_for_news() {
    let story = Story::new();
    let cluster = &story.cluster;
    let all = trace(cluster, "");
    assert_eq!(all[0]["seq"], 1);
    assert_eq!(trace(cluster, "?since=1"), all[1..]);

    let started = Instant::now();
    let news = trace(cluster, &format!("?since={}&wait_ms=50", all.len()));
    assert_eq!(news, [] as [Value; 0]);
    assert!(started.elapsed() >= Duration::from_millis(50));
}

#[test]
fn the_trace_says_how_many_events_it_has_dropped() {
    let cluster = Cluster::start().unwrap();
    let response = answer(request(cluster.control(), Get, "/v1/trace"));
    assert_eq!(response.header("klamm-dropped-events"), Some("0"));
}

#[test]
fn the_report_and_the_page_take_an_identity() {
    let story = Story::new();
    assert!(story.write(&Batch::of(["same", "same"])));
    let identities = [
        ("", 1),
        ("record", 1),
        ("value", 1),
        ("key", 2),
        ("header:id", 2),
    ];
    for (identity, operations) in identities {
        let report = get(&story.cluster, &format!("/v1/report?identity={identity}"));
        assert_eq!(report["counts"]["operations"]["orders"], operations);
        let page = format!("/?identity={identity}");
        answer(request(story.cluster.control(), Get, &page));
    }
}

#[test]
fn answers_have_their_content_types() {
    let story = Story::new();
    for (path, expected) in [
        ("/v1/faults", "application/json"),
        ("/v1/state", "application/json"),
        ("/v1/records?topic=orders", "application/json"),
        ("/v1/report", "application/json"),
        ("/v1/trace", "application/x-ndjson"),
        ("/", "text/html"),
    ] {
        let response = answer(request(story.cluster.control(), Get, path));
        let content_type = response.header("content-type").unwrap();
        assert_eq!(content_type.split(';').next(), Some(expected), "{path}");
    }
}

#[test]
fn a_refusal_has_its_status_and_an_error() {
    let story = Story::new();
    story.add_fault("observe");
    for (status, method, path, body) in [
        (400, Post, "/v1/faults", "not JSON"),
        (400, Post, "/v1/faults", r#"{"effect":"nonsense"}"#),
        (
            400,
            Post,
            "/v1/faults",
            r#"{"effect":"observe","nonsense":1}"#,
        ),
        (400, Post, "/v1/actions", r#"{"action":"nonsense"}"#),
        (
            400,
            Post,
            "/v1/actions",
            r#"{"action":"stop-broker","broker":9}"#,
        ),
        (400, Post, "/v1/actions", r#"{"action":"crash-client"}"#),
        (400, Get, "/v1/faults/1?wait_hits=nonsense", ""),
        (400, Get, "/v1/state?nonsense=1", ""),
        (400, Get, "/v1/records", ""),
        (400, Get, "/v1/trace?since=nonsense", ""),
        (400, Get, "/v1/report?identity=nonsense", ""),
        (400, Get, "/?identity=nonsense", ""),
        (404, Get, "/v1/nonsense", ""),
        (404, Get, "/v1/faults/9", ""),
        (404, Delete, "/v1/faults/9", ""),
        (404, Get, "/v1/records?topic=absent", ""),
        (404, Get, "/v1/records?topic=orders&partition=9", ""),
        (
            404,
            Post,
            "/v1/actions",
            r#"{"action":"elect-leader","topic":"absent"}"#,
        ),
        (405, Post, "/", ""),
        (408, Get, "/v1/faults/1?wait_hits=1&timeout_ms=1", ""),
    ] {
        let request = request(story.cluster.control(), method, path);
        let response = request.with_body(body).send().unwrap();
        assert_eq!(response.status_code, status, "{path} {body}");
        let refusal = json(response.as_str().unwrap());
        assert!(refusal["error"].is_string(), "{path} {body}: {refusal}");
    }
}

#[test]
fn a_foreign_page_gets_403_and_a_huge_body_413() {
    let cluster = Cluster::start().unwrap();
    let own = cluster.control().strip_prefix("http://").unwrap();
    for (status, headers) in [
        (
            "403",
            format!("Host: {own}\r\nOrigin: http://other.example"),
        ),
        ("403", "Host: other.example".to_owned()),
        (
            "413",
            format!("Host: {own}\r\nContent-Length: {}", 1u64 << 40),
        ),
    ] {
        let mut stream = TcpStream::connect(own).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!("POST /v1/faults HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert_eq!(response.split(' ').nth(1), Some(status), "{headers}");
        let (_, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(json(body)["error"].is_string(), "{body}");
    }
}
