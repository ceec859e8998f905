//! `/v1/records`: one page of a partition's log as JSON.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::query::QueryString;
use super::{Reply, json, off_thread};
use crate::broker::engine::BatchView;
use crate::model::error::Error;
use crate::model::schemas::Schemas;
use crate::model::state::Record;
use crate::shell::net::Hub;

const DEFAULT_LIMIT: usize = 10_000;
/// A page ends early once its keys and values have reached this size.
const PAGE_BYTES: usize = 64 << 20;
/// About what a field takes as JSON in memory, besides its bytes.
const FIELD_BYTES: usize = 500;

pub(super) async fn page(hub: &Hub, query: &QueryString) -> Result<Reply, Error> {
    let Some(topic) = query.get::<String>("topic")? else {
        let advice = "say which topic: /v1/records?topic=NAME&partition=0";
        return Err(Error::invalid(advice));
    };
    let partition = query.get("partition")?;
    let from = query.get("from")?.unwrap_or(0);
    let limit = query.get("limit")?.unwrap_or(DEFAULT_LIMIT);
    let limit = limit.min(PAGE_BYTES / FIELD_BYTES);
    // One more than the limit shows whether another page follows.
    let batches = hub.step(|server| server.batches(&topic, partition, from, limit + 1))??;
    let schemas = hub.step(|server| server.schemas())?;
    let render = move || {
        let mut records = Vec::new();
        let mut size = 0;
        for record in batches.iter().flat_map(BatchView::records) {
            if records.len() == limit || size >= PAGE_BYTES {
                return json(&json!({ "records": records, "next": record.offset }));
            }
            let mut object = record_json(&record);
            size += json_size(&record) + add_decoded(&mut object, &record, &schemas);
            records.push(object);
        }
        json(&json!({ "records": records, "next": null }))
    };
    off_thread(render).await
}

fn json_size(record: &Record) -> usize {
    let field = |bytes: &Option<Vec<u8>>| FIELD_BYTES + bytes.as_ref().map_or(0, Vec::len);
    let headers = (record.headers.iter()).map(|(name, value)| name.len() + field(value));
    field(&record.key) + field(&record.value) + headers.sum::<usize>()
}

fn record_json(record: &Record) -> Value {
    let header = |(name, value): &(String, _)| with_bytes(json!({ "key": name }), "value", value);
    let mut object = json!({
        "offset": record.offset,
        "timestamp": record.timestamp,
        "producer_id": record.producer_id,
        "headers": Value::from_iter(record.headers.iter().map(header)),
        "visible": record.visible,
        "status": record.status,
    });
    if let Some(commits) = record.commits {
        object["commits"] = commits.into();
    }
    let object = with_bytes(object, "key", &record.key);
    with_bytes(object, "value", &record.value)
}

/// Gives how many bytes it has added.
fn add_decoded(object: &mut Value, record: &Record, schemas: &Schemas) -> usize {
    let mut size = 0;
    for (name, bytes) in [
        ("key_decoded", &record.key),
        ("value_decoded", &record.value),
    ] {
        if let Some(json) = bytes.as_ref().and_then(|it| schemas.json(it)) {
            size += json.len();
            object[name] = json.into();
        }
    }
    size
}

/// Under `name` if they are null or UTF-8, and otherwise under `name_base64`.
fn with_bytes(mut object: Value, name: &str, bytes: &Option<Vec<u8>>) -> Value {
    let as_text = |bytes| str::from_utf8(bytes).map_err(|_| BASE64_STANDARD.encode(bytes));
    match bytes.as_deref().map(as_text).transpose() {
        Ok(text) => object[name] = text.into(),
        Err(base64) => object[format!("{name}_base64")] = base64.into(),
    }
    object
}
