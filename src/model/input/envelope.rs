//! JSON that describes a record, as klamm and kcat print it, and how it is told from a user's own event.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::records::record::RecordHeader;
use crate::model::state::Status;

/// With a value, these make a record of an object in any JSON file.
const TELLING: [&str; 4] = ["key", "key_base64", "value_base64", "headers"];
/// A record's other fields, which an event may well have too.
const COMMON: [&str; 10] = [
    "value",
    "partition",
    "timestamp",
    "status",
    "offset",
    "producer_id",
    "visible",
    "commits",
    "key_decoded",
    "value_decoded",
];
/// Every dump has the first four.
const KCAT: [&str; 9] = [
    "topic",
    "partition",
    "offset",
    "payload",
    "key",
    "headers",
    "ts",
    "broker",
    "payload_error",
];

/// What a line or an element of a file stands for.
#[derive(Default)]
pub(super) struct RecordFields {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<RecordHeader>,
    pub partition: Option<i32>,
    pub timestamp: Option<i64>,
    /// The one that it was dumped from.
    pub topic: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Envelope {
    Klamm,
    Kcat,
}

/// A record as `/v1/records` gives it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "the cluster decides a record's offset, producer and visibility anew"
)]
struct RecordObject<'a> {
    #[serde(borrow, default, deserialize_with = "given")]
    key: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "given")]
    value: Option<&'a RawValue>,
    key_base64: Option<String>,
    value_base64: Option<String>,
    #[serde(borrow)]
    headers: Option<Vec<HeaderObject<'a>>>,
    partition: Option<i32>,
    timestamp: Option<i64>,
    topic: Option<String>,
    status: Option<Status>,
    offset: Option<IgnoredAny>,
    producer_id: Option<IgnoredAny>,
    visible: Option<IgnoredAny>,
    commits: Option<IgnoredAny>,
    key_decoded: Option<IgnoredAny>,
    value_decoded: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a header with key and value")]
struct HeaderObject<'a> {
    key: String,
    #[serde(borrow, default, deserialize_with = "given")]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
}

/// Tells a null from a field that is left out.
fn given<'a, D: Deserializer<'a>>(field: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

/// A line of `kcat -C -J`.
#[derive(Deserialize)]
struct KcatObject<'a> {
    topic: String,
    partition: i32,
    ts: Option<i64>,
    /// Names and values in turn.
    #[serde(default)]
    headers: Vec<Option<String>>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    /// With these, a null is no tombstone.
    key_error: Option<String>,
    payload_error: Option<String>,
}

impl Envelope {
    /// `None` for an event. If the file `expects_records`, a field `value` is enough to make one.
    pub(super) fn of(json: &str, expects_records: bool) -> Option<Self> {
        let fields: BTreeMap<String, IgnoredAny> = serde_json::from_str(json).ok()?;
        let has = |name: &&str| fields.contains_key(*name);
        let is_known = |name: &String| TELLING.iter().chain(&COMMON).any(|it| it == name);
        // A dead letter of the user's own has the first of these too, beside others.
        let is_kcats = has(&"tstype") || fields.keys().all(|it| KCAT.contains(&it.as_str()));
        if is_kcats && KCAT[..4].iter().all(has) {
            return Some(Self::Kcat);
        }
        let has_value = ["value", "value_base64"].iter().any(has);
        // Other tools export records so. What else they add is then refused, and not taken for an event.
        if has_value && ["key", "partition", "offset"].iter().all(has) {
            return Some(Self::Klamm);
        }
        let is_plain = TELLING.iter().any(has) && fields.keys().all(is_known);
        let is_record = if expects_records {
            has_value || is_plain
        } else {
            has_value && is_plain
        };
        is_record.then_some(Self::Klamm)
    }

    /// `None` for what no consumer would be given.
    pub(super) fn open(self, json: &str) -> Result<Option<RecordFields>, String> {
        match self {
            Self::Klamm => record(json),
            Self::Kcat => dumped(json).map(Some),
        }
    }
}

/// Without its place, which is not that in the file.
pub(super) fn cause(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().replace(&place, "")
}

fn record(json: &str) -> Result<Option<RecordFields>, String> {
    const ADVICE: &str = "An object with a value is a record such as \
        {\"key\":\"a\",\"value\":\"b\",\"headers\":[{\"key\":\"c\",\"value\":\"d\"}]}; \
        if it is an event of your own, write it as {\"value\":EVENT}, or name the file .txt";
    let object: RecordObject<'_> =
        serde_json::from_str(json).map_err(|error| format!("{}. {ADVICE}", cause(&error)))?;
    if object.topic.is_some() && object.offset.is_none() {
        return Err(format!("unknown field `topic`. {ADVICE}"));
    }
    if matches!(object.status, Some(Status::Marker | Status::Aborted)) {
        return Ok(None);
    }
    if object.value.is_none() && object.value_base64.is_none() {
        return Err(r#"it has no value; a tombstone has "value":null"#.into());
    }
    let header = |it: HeaderObject<'_>| Ok((it.key, bytes("value", it.value, it.value_base64)?));
    let headers = object.headers.into_iter().flatten().map(header);
    Ok(Some(RecordFields {
        key: bytes("key", object.key, object.key_base64)?,
        value: bytes("value", object.value, object.value_base64)?,
        headers: headers.collect::<Result<_, String>>()?,
        partition: object.partition,
        timestamp: object.timestamp,
        topic: object.topic,
    }))
}

fn dumped(json: &str) -> Result<RecordFields, String> {
    let object: KcatObject<'_> = serde_json::from_str(json)
        .map_err(|error| format!("it is not as kcat -J prints a record: {}", cause(&error)))?;
    if let Some(why) = object.key_error.or(object.payload_error) {
        return Err(format!("kcat could not read this record: {why}"));
    }
    let header = |pair: &[Option<String>]| match pair {
        [Some(name), value] => Ok((name.clone(), value.clone().map(String::into_bytes))),
        _ => Err("its headers are not names and values in turn"),
    };
    Ok(RecordFields {
        key: bytes("key", object.key, None)?,
        value: bytes("payload", object.payload, None)?,
        headers: object
            .headers
            .chunks(2)
            .map(header)
            .collect::<Result<_, _>>()?,
        partition: Some(object.partition),
        timestamp: object.ts.filter(|it| *it >= 0),
        topic: Some(object.topic),
    })
}

/// A string gives its text, and any other JSON but null is taken as it is written.
pub(super) fn bytes(
    name: &str,
    json: Option<&RawValue>,
    base64: Option<String>,
) -> Result<Option<Vec<u8>>, String> {
    let bytes = match (json.map(RawValue::get).filter(|it| *it != "null"), base64) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => Err(format!("it has both {name} and {name}_base64")),
        (None, Some(text)) => BASE64_STANDARD
            .decode(text)
            .map_err(|error| format!("{name}_base64: {error}")),
        (Some(string), None) if string.starts_with('"') => serde_json::from_str(string)
            .map(String::into_bytes)
            .map_err(|_| format!("{name} has a \\u escape that is no character")),
        (Some(other), None) => Ok(other.into()),
    };
    bytes.map(Some)
}
