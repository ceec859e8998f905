//! Reads an input file: one value a line, or one JSON object a line.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Input, InputRecord, murmur2};
use crate::model::kafka::Name;
use crate::model::records::record::{self, RecordHeader};
use crate::model::state::Status;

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
    status: Option<Status>,
    offset: Option<IgnoredAny>,
    producer_id: Option<IgnoredAny>,
    visible: Option<IgnoredAny>,
    commits: Option<IgnoredAny>,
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

#[derive(Default)]
struct Fields {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<RecordHeader>,
    partition: Option<i32>,
    timestamp: Option<i64>,
}

impl Input {
    #[cfg(any(test, feature = "__internals"))]
    pub(crate) fn read(topic: &str, file: &str, bytes: &[u8]) -> Result<Self, String> {
        Self::parse(topic, file, &text_of(bytes)?)
    }

    /// The name of the `file` decides its format.
    pub(super) fn parse(topic: &str, file: &str, text: &str) -> Result<Self, String> {
        let extension = file.rsplit_once('.').map(|(_, it)| it.to_ascii_lowercase());
        let has_objects = matches!(extension.as_deref(), Some("jsonl" | "ndjson"));
        let file = Name::from(file);
        let mut records = Vec::new();
        for (line, text) in (1..).zip(lines(text)) {
            // Files that were joined have one each.
            let text = text.trim_start_matches('\u{feff}');
            let fields = match has_objects {
                _ if text.trim().is_empty() => None,
                true => object(text).map_err(|why| format!("line {line}: {why}"))?,
                false => Some(Fields {
                    value: Some(text.into()),
                    ..Fields::default()
                }),
            };
            records.extend(fields.map(|it| InputRecord {
                file: file.clone(),
                line,
                partition: it.partition,
                key_hash: it.key.as_deref().map(murmur2),
                timestamp: it.timestamp,
                content:
                    record::content(it.key.as_deref(), it.value.as_deref(), &it.headers).into(),
            }));
        }
        if records.is_empty() {
            return Err("the file has no records".into());
        }
        Ok(Self {
            topic: topic.into(),
            records: records.into(),
        })
    }
}

pub(super) fn text_of(bytes: &[u8]) -> Result<String, String> {
    decode(bytes).map_err(|so_far| {
        let line = lines(&so_far).count();
        format!("line {line} is not text in UTF-8: save the file as that")
    })
}

/// UTF-8, or UTF-16 with its mark, as PowerShell writes. The error is the text before the first flaw.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let (units, odd) = bytes.as_chunks::<2>();
    let wide = |unit: fn([u8; 2]) -> u16| {
        let characters = char::decode_utf16(units.iter().copied().map(unit));
        let text = String::from_iter(characters.map_while(Result::ok));
        let is_whole = odd.is_empty() && text.encode_utf16().count() == units.len();
        (text, is_whole)
    };
    let (text, is_whole) = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => {
            let text = bytes.utf8_chunks().next().map_or("", |it| it.valid());
            (text.to_owned(), text.len() == bytes.len())
        }
    };
    // That is how other wide encodings look.
    match text.split_once('\0') {
        Some((so_far, _)) => Err(so_far.into()),
        None if is_whole => Ok(text),
        None => Err(text),
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.split('\n');
    lines.flat_map(|line| line.trim_end_matches('\r').split('\r'))
}

/// `None` for what no consumer would be given.
fn object(line: &str) -> Result<Option<Fields>, String> {
    const ADVICE: &str = "Each line of a .jsonl file is a record such as \
        {\"key\":\"a\",\"value\":\"b\",\"headers\":[{\"key\":\"c\",\"value\":\"d\"}]}, of which only value is needed; \
        to write the lines as they are, give the file another extension";
    if !line.trim_start().starts_with('{') {
        return Err(format!("it is not a JSON object. {ADVICE}"));
    }
    let object: RecordObject<'_> = serde_json::from_str(line).map_err(|error| {
        let why = error
            .to_string()
            .replace(" at line 1 column ", " at column ");
        format!("{why}. {ADVICE}")
    })?;
    if matches!(object.status, Some(Status::Marker | Status::Aborted)) {
        return Ok(None);
    }
    if object.value.is_none() && object.value_base64.is_none() {
        return Err(r#"it has no value; a tombstone has "value":null"#.into());
    }
    let header = |it: HeaderObject<'_>| Ok((it.key, bytes("value", it.value, it.value_base64)?));
    let headers = object.headers.into_iter().flatten().map(header);
    Ok(Some(Fields {
        key: bytes("key", object.key, object.key_base64)?,
        value: bytes("value", object.value, object.value_base64)?,
        headers: headers.collect::<Result<_, String>>()?,
        partition: object.partition,
        timestamp: object.timestamp,
    }))
}

/// A string gives its text, and any other JSON but null is taken as it is written.
fn bytes(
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
