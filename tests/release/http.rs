//! Calls to the control API.

use klamm::Cluster;
use minreq::{Method, Request, Response};
use serde_json::Value;

use crate::support::client::PATIENCE;

pub fn request(control: &str, method: Method, path: &str) -> Request {
    Request::new(method, format!("{control}{path}")).with_timeout(PATIENCE.as_secs())
}

/// Asserts a 200.
#[track_caller]
pub fn answer(request: Request) -> Response {
    let response = request.send().unwrap();
    assert_eq!(response.status_code, 200, "{:?}", response.as_str());
    response
}

#[track_caller]
pub fn get(cluster: &Cluster, path: &str) -> Value {
    let response = answer(request(cluster.control(), Method::Get, path));
    json(response.as_str().unwrap())
}

#[track_caller]
pub fn post(cluster: &Cluster, path: &str, body: &Value) -> Value {
    let request = request(cluster.control(), Method::Post, path);
    let response = answer(request.with_body(body.to_string()));
    json(response.as_str().unwrap())
}

/// `query` is empty, or starts with `?`.
#[track_caller]
pub fn trace(cluster: &Cluster, query: &str) -> Vec<Value> {
    let path = format!("/v1/trace{query}");
    let response = answer(request(cluster.control(), Method::Get, &path));
    json_lines(response.as_str().unwrap())
}

#[track_caller]
pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text:?}"))
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(json).collect()
}

/// Like `assert_eq!`, except that an object may have gained fields.
#[track_caller]
pub fn assert_includes(actual: &Value, expected: &Value) {
    assert!(includes(actual, expected), "{actual}\nlacks\n{expected}");
}

fn includes(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected
            .iter()
            .all(|(name, value)| actual.get(name).is_some_and(|own| includes(own, value))),
        (Value::Array(actual), Value::Array(expected)) => {
            let mut pairs = actual.iter().zip(expected);
            actual.len() == expected.len() && pairs.all(|(own, item)| includes(own, item))
        }
        _ => actual == expected,
    }
}
