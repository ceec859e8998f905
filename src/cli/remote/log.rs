//! `klamm log`, which holds only a page of the topic at a time.

use serde::Deserialize;
use serde_json::Value;

use super::client::ControlClient;
use crate::cli::console::print;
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
pub(in crate::cli) fn log(client: &ControlClient, place: &str) -> Result<(), Error> {
    let (topic, partitions) = partitions(client, place)?;
    let mut listing = Listing {
        is_json: client.json,
        columns: Columns::new(),
        has_begun: false,
    };
    let (mut records, mut bytes) = (Vec::new(), 0);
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
            records.append(&mut page.records);
            bytes += answer.len();
            if bytes >= PAGE_BYTES && !records.is_empty() {
                bytes = 0;
                if !print(&listing.more(std::mem::take(&mut records)))? {
                    return Ok(());
                }
            }
        }
    }
    let end = if client.json { "]}\n" } else { "" };
    print(&(listing.more(records) + end)).map(drop)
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

/// It is printed in pieces. The records of one piece share the widths of their columns.
struct Listing {
    is_json: bool,
    columns: Columns<8>,
    has_begun: bool,
}

impl Listing {
    fn more(&mut self, records: Vec<Value>) -> String {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if self.is_json {
            return match is_first {
                true => format!("{{\"records\":[{}", joined(records, ",")),
                false => records.iter().map(|record| format!(",{record}")).collect(),
            };
        }
        let header = is_first.then(|| HEADER.map(String::from));
        let rows = records.iter().map(record_row);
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
