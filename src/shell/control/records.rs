//! `/v1/records`: one page of a partition's log as JSON.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::query::Query;
use super::{Reply, aside, json};
use crate::broker::engine::BatchView;
use crate::model::error::Error;
use crate::model::state::Record;
use crate::shell::net::Hub;

const DEFAULT_LIMIT: usize = 10_000;
/// A page ends early once its keys and values have reached this size.
const PAGE_BYTES: usize = 64 << 20;
/// About what a field takes as JSON in memory, besides its bytes.
const FIELD_BYTES: usize = 500;

pub(super) async fn page(hub: &Hub, query: &Query) -> Result<Reply, Error> {
    let topic: String = query
        .get("topic")?
        .ok_or_else(|| Error::invalid("say which topic: /v1/records?topic=NAME&partition=0"))?;
    let (partition, from) = (query.get("partition")?, query.get("from")?.unwrap_or(0));
    let limit = query
        .get("limit")?
        .unwrap_or(DEFAULT_LIMIT)
        .min(PAGE_BYTES / FIELD_BYTES);
    // One more than the limit shows whether another page follows.
    let batches = hub.step(|server| server.batches(&topic, partition, from, limit + 1))??;
    let render = move || {
        let (mut records, mut size) = (Vec::new(), 0);
        for record in batches.iter().flat_map(BatchView::records) {
            if records.len() == limit || size >= PAGE_BYTES {
                return json(&json!({ "records": records, "next": record.offset }));
            }
            let values = record
                .headers
                .iter()
                .map(|(name, value)| (name.len(), value));
            let fields = [(0, &record.key), (0, &record.value)]
                .into_iter()
                .chain(values);
            size += fields
                .map(|(name, bytes)| FIELD_BYTES + name + bytes.as_ref().map_or(0, Vec::len))
                .sum::<usize>();
            records.push(record_json(&record));
        }
        json(&json!({ "records": records, "next": null }))
    };
    aside(render).await
}

fn record_json(record: &Record) -> Value {
    let Record {
        offset,
        timestamp,
        producer_id,
        visible,
        status,
        ..
    } = record;
    let headers = record
        .headers
        .iter()
        .map(|(name, value)| with_bytes(json!({ "key": name }), "value", value.as_deref()));
    let headers: Vec<Value> = headers.collect();
    let mut object = json!({ "offset": offset, "timestamp": timestamp, "producer_id": producer_id, "headers": headers, "visible": visible, "status": status });
    if let Some(commits) = record.commits {
        object["commits"] = commits.into();
    }
    with_bytes(
        with_bytes(object, "key", record.key.as_deref()),
        "value",
        record.value.as_deref(),
    )
}

/// Under `name` if they are null or UTF-8, and otherwise under `name_base64`.
fn with_bytes(mut object: Value, name: &str, bytes: Option<&[u8]>) -> Value {
    match bytes
        .map(|bytes| str::from_utf8(bytes).map_err(|_| BASE64_STANDARD.encode(bytes)))
        .transpose()
    {
        Ok(text) => object[name] = text.into(),
        Err(base64) => object[format!("{name}_base64")] = base64.into(),
    }
    object
}
