//! `klamm sweep`: its flags, its JSON and its exit codes. It may gain faults, so no test counts on how many it tries.

use kafka_protocol::messages::EndTxnRequest;
use klamm::Fault;
use serde_json::Value;

use crate::desk::{Desk, SMALL};
use crate::fields::Shape;
use crate::http::json;
use crate::support::wire;

/// Writes its record again when it gets no reply.
const RETRYING: &str = "sh -c 'bash send || bash send; true'";

#[track_caller]
fn sweep(desk: &Desk, status: i32, rest: &str) -> Value {
    let quick = "--jobs 2 --stall 7ms --timeout 30s";
    json(&desk.expect(status, &format!("sweep --json {SMALL} {quick} {rest}")))
}

fn failures(result: &Value) -> &[Value] {
    result["failures"].as_array().unwrap()
}

#[track_caller]
fn failure_with<'a>(result: &'a Value, words: &str) -> &'a Value {
    let wanted: Fault = words.parse().unwrap();
    let is_wanted = |given: &Value| given.as_str().unwrap().parse().as_ref() == Ok(&wanted);
    failures(result)
        .iter()
        .find(|failure| failure["faults"].as_array().unwrap().iter().any(is_wanted))
        .unwrap_or_else(|| panic!("no failure with {words} in {result}"))
}

#[test]
fn a_failure_exits_3_and_comes_with_its_trace_and_a_line_that_repeats_it() {
    let desk = Desk::new();
    let flags = "--trace t.jsonl --fault 'observe api=Fetch'";
    let result = sweep(&desk, 3, &format!("{flags} -- {RETRYING}"));
    let mut shape = Shape::new("sweep");
    shape.add(&result);
    shape.assert_as_released();

    failure_with(&result, "observe api=Fetch");
    let failure = failure_with(
        &result,
        "drop-response api=Produce topic=orders partition=0",
    );
    assert_eq!(failure["flaky"], false);
    let command = failure["command"].as_str().unwrap();
    let denied = command
        .split(' ')
        .skip_while(|word| *word != "--deny")
        .nth(1);
    for kind in ["duplicate", "lost", "open-transaction"] {
        assert!(denied.unwrap().contains(kind), "{command}");
    }
    desk.expect(3, command.strip_prefix("klamm ").unwrap());

    assert!(desk.path("t.jsonl").exists());
    let trace = failure["trace"].as_str().unwrap();
    assert!(desk.read(trace).contains("drop-response"));
    let number = trace
        .strip_prefix("t-")
        .and_then(|rest| rest.strip_suffix(".jsonl"));
    assert!(number.unwrap().parse::<u32>().is_ok(), "{trace}");
}

#[test]
fn it_still_tries_each_fault() {
    let desk = Desk::new();
    let end = EndTxnRequest::default().with_transactional_id(wire::text("pay"));
    desk.write_frame("end", &wire::encode(&end, 1, 1, "test"));
    // Only a clean run passes this check, so the failures name every fault.
    let result = sweep(
        &desk,
        3,
        "--crash --check '! klamm fault list | grep -q api' -- sh -c 'bash send; bash send end'",
    );
    for words in [
        "drop-response api=Produce topic=orders partition=0",
        "drop-request api=EndTxn",
        "drop-response api=EndTxn",
        "error-after-apply api=EndTxn error=COORDINATOR_NOT_AVAILABLE",
        "crash-broker api=EndTxn down_ms=500",
        "delay-response api=EndTxn ms=7",
        "drop-request api=EndTxn then=crash-client",
        "drop-response api=EndTxn then=crash-client",
    ] {
        failure_with(&result, words);
    }
}

#[test]
fn a_flaky_failure_exits_3_too() {
    let fails_once = "--check '! klamm fault list | grep -q api || ! mkdir once'";
    let lenient = "--deny broken-invariant --expect orders:0";
    let rest = format!("--max-runs 1 {lenient} {fails_once} -- {RETRYING}");
    let result = sweep(&Desk::new(), 3, &rest);
    assert_eq!(result["runs"], 1);
    assert_eq!(failures(&result)[0]["flaky"], true);
}

#[test]
fn a_sweep_without_failures_exits_0() {
    let flags = "--before true --check true --restarts 1 --identity value \
                 --deny duplicate --allow duplicate:orders:9 --expect orders:0";
    let result = sweep(&Desk::new(), 0, &format!("{flags} -- {RETRYING}"));
    assert!(failures(&result).is_empty(), "{result}");
    assert!(result["runs"].as_u64() > result["not_reached"].as_u64());
}

#[test]
fn a_sweep_that_tests_nothing_exits_2() {
    let desk = Desk::new();
    desk.expect(2, "sweep -- false");
    desk.expect(2, "sweep -- ./absent");
    assert_eq!(sweep(&desk, 2, "-- true")["runs"], 0);
    let result = sweep(
        &desk,
        2,
        "--expect orders:0 -- sh -c '! mkdir once || bash send'",
    );
    assert_eq!(result["not_reached"], result["runs"]);
}
