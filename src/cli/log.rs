//! `klamm log`, which holds only a page of the topic at a time.

use serde::Deserialize;
use serde_json::Value;

use super::client::ControlClient;
use super::console::print;
use crate::model::error::Error;
use crate::model::state::State;
use crate::model::table::{Columns, list};
use crate::model::wording::joined;

const HEADER: [&str; 8] = [
    "PARTITION",
    "OFFSET",
    "STATUS",
    "VISIBLE",
    "PRODUCER",
    "KEY",
    "VALUE",
    "HEADERS",
];
/// About so much JSON is asked for at once, and then printed.
const PAGE_BYTES: usize = 256 << 10;
/// Until it is known how large the records are.
const FIRST_PAGE_RECORDS: usize = 8;

#[derive(Deserialize)]
struct RecordPage {
    records: Vec<Value>,
    next: Option<i64>,
}

/// `place` is `TOPIC/PARTITION`, or `TOPIC` for all its partitions.
pub(super) fn log(client: &ControlClient, place: &str) -> Result<(), Error> {
    let (topic, partitions) = partitions(client, place)?;
    let mut listing = Listing::new(client.json);
    for partition in partitions {
        let mut from = Some(0);
        let mut limit = FIRST_PAGE_RECORDS;
        while let Some(offset) = from {
            let query = [
                ("topic", topic),
                ("partition", &partition.to_string()),
                ("from", &offset.to_string()),
                ("limit", &limit.to_string()),
            ];
            let answer = client.get("/v1/records", &query)?;
            let mut page: RecordPage = client.parse(&answer)?;
            from = page.next;
            limit = (page.records.len() * PAGE_BYTES / answer.len()).max(1);
            for record in page.records.iter_mut().filter_map(Value::as_object_mut) {
                record.insert("partition".into(), partition.into());
            }
            listing.records.append(&mut page.records);
            listing.bytes += answer.len();
            if listing.bytes >= PAGE_BYTES && !print(&listing.take())? {
                return Ok(());
            }
        }
    }
    print(&listing.finish()).map(drop)
}

fn partitions<'a>(client: &ControlClient, place: &'a str) -> Result<(&'a str, Vec<usize>), Error> {
    if let Some((topic, partition)) = place.split_once('/') {
        let problem = format!("{place:?} is not TOPIC or TOPIC/PARTITION, as in orders/0");
        let partition = partition.parse().or(Err(Error::invalid(problem)))?;
        return Ok((topic, vec![partition]));
    }
    let state: State = client.parse(&client.get("/v1/state", &[])?)?;
    let partitions = state.partitions.iter().filter(|known| known.topic == place);
    // For an unknown topic this asks for partition 0, and the cluster says what is wrong.
    Ok((place, (0..partitions.count().max(1)).collect()))
}

/// The records that have yet to be printed. Those that are printed together share the widths of their columns.
struct Listing {
    is_json: bool,
    records: Vec<Value>,
    bytes: usize,
    columns: Columns<8>,
    has_begun: bool,
}

impl Listing {
    fn new(is_json: bool) -> Self {
        Self {
            is_json,
            records: Vec::new(),
            bytes: 0,
            columns: Columns::new(),
            has_begun: false,
        }
    }

    fn take(&mut self) -> String {
        self.bytes = 0;
        if self.records.is_empty() {
            return String::new();
        }
        self.text()
    }

    fn finish(mut self) -> String {
        let rest = if self.has_begun {
            self.take()
        } else {
            self.text()
        };
        rest + if self.is_json { "]}\n" } else { "" }
    }

    fn text(&mut self) -> String {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let records = self.records.drain(..);
        if self.is_json {
            let opening = if is_first { "{\"records\":[" } else { "," };
            return opening.to_owned() + &joined(records, ",");
        }
        let header = is_first.then(|| HEADER.map(String::from));
        let rows = records.map(|record| record_row(&record));
        self.columns.lines(header.into_iter().chain(rows))
    }
}

fn record_row(record: &Value) -> [String; 8] {
    let status = match record["commits"].as_bool() {
        Some(true) => "commit marker".into(),
        Some(false) => "abort marker".into(),
        None => text_cell(record, "status"),
    };
    let visible = record["visible"] == true;
    let headers = record["headers"].as_array().into_iter().flatten();
    let header = |it| format!("{}={}", text_cell(it, "key"), text_cell(it, "value"));
    [
        list(record["partition"].as_i64()),
        list(record["offset"].as_i64()),
        status,
        if visible { "yes" } else { "no" }.into(),
        list(record["producer_id"].as_i64()),
        text_cell(record, "key"),
        text_cell(record, "value"),
        list(headers.map(header)),
    ]
}

fn text_cell(object: &Value, name: &str) -> String {
    let base64 = object[format!("{name}_base64")].as_str();
    let decoded = object[format!("{name}_decoded")].as_str();
    match decoded.or(object[name].as_str()) {
        // A dash alone stands for null.
        Some(text @ ("" | "-")) => format!("\"{text}\""),
        Some(text) => text.into(),
        None => list(base64.map(|base64| format!("base64:{base64}"))),
    }
}
