mod api;
mod records;

use serde_json::{Value, json};

use super::*;

fn call(schemas: &Schemas, line: &str, body: &Value) -> (u16, Value) {
    let (method, target) = line.split_once(' ').unwrap();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let body = body.to_string();
    let call = RegistryCall {
        method,
        path,
        query,
        body: body.as_bytes(),
    };
    let (status, text) = schemas.0.as_ref().unwrap().answer(&call);
    (status, serde_json::from_str(&text).unwrap_or(text.into()))
}

/// The id, or else the error's code.
fn register(schemas: &Schemas, subject: &str, body: &Value) -> Value {
    let (status, mut answer) = call(schemas, &format!("POST /subjects/{subject}/versions"), body);
    answer[if status == 200 { "id" } else { "error_code" }].take()
}

fn record(name: &str, fields: Value) -> Value {
    json!({ "type": "record", "name": name, "namespace": "shop", "fields": fields })
}

fn avro(schema: Value) -> Value {
    json!({ "schema": schema.to_string() })
}

fn proto(messages: &str) -> Value {
    json!({ "schemaType": "PROTOBUF", "schema": format!("syntax = \"proto3\"; package shop; {messages}") })
}

fn empty() -> Schemas {
    Registry::default().into()
}
