//! Records as the trace shows them under `--payloads`.

use serde::{Deserialize, Serialize};

use crate::model::records::batch::Batch;
use crate::model::schemas::Schemas;
use crate::model::wording::excerpt;

const RECORDS: usize = 1000;
const HEADERS: usize = 100;
const FIELD_BYTES: usize = 1024;

/// A record's content as text for people: bytes that are not UTF-8 read `\xff`, and a field is cut after 1 KiB.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Payload {
    /// `None` for null.
    pub key: Option<String>,
    /// `None` for null.
    pub value: Option<String>,
    /// The first 100, as names and values.
    pub headers: Vec<(String, Option<String>)>,
}

impl Payload {
    pub(crate) fn of(batch: &Batch, schemas: &Schemas) -> Box<[Self]> {
        let mut payloads = Vec::new();
        let text = |bytes: &[u8]| excerpt(bytes, FIELD_BYTES);
        let body =
            |bytes: &[u8]| text(schemas.json(bytes).as_ref().map_or(bytes, String::as_bytes));
        let header = |(name, value): (&[u8], Option<&[u8]>)| (text(name), value.map(text));
        batch.for_each_record(|_, _, record| {
            if payloads.len() < RECORDS {
                payloads.push(Self {
                    key: record.key.map(body),
                    value: record.value.map(body),
                    headers: record.headers().take(HEADERS).map(header).collect(),
                });
            }
        });
        payloads.into()
    }

    pub(super) fn memory(&self) -> usize {
        let text =
            |text: &Option<String>| size_of::<String>() + text.as_deref().map_or(0, str::len);
        let headers = self.headers.iter();
        let headers = headers.map(|(name, value)| size_of::<String>() + name.len() + text(value));
        text(&self.key) + text(&self.value) + headers.sum::<usize>()
    }
}
