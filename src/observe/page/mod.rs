//! The timeline: one HTML file that holds its own style, script and data.

use std::io::{BufWriter, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::json;

use crate::model::state::PartitionState;
use crate::observe::finding::Finding;
use crate::observe::report::{Identity, Report, Snapshot};
use crate::observe::trace::{Event, TraceCopy};

const BEFORE_DATA: &str = concat!(
    include_str!("head.html"),
    include_str!("page.html"),
    "<style>\n",
    include_str!("style/theme.css"),
    include_str!("style/page.css"),
    include_str!("style/picture.css"),
    "</style>\n<script id=\"data\" type=\"application/json\">"
);
const AFTER_DATA: &str = concat!(
    "</script>\n<script type=\"module\">\n",
    include_str!("script/dom.js"),
    include_str!("script/logs.js"),
    include_str!("script/clients.js"),
    include_str!("script/readers.js"),
    include_str!("script/model.js"),
    include_str!("script/words.js"),
    include_str!("script/standing.js"),
    include_str!("script/picture.js"),
    include_str!("script/findings.js"),
    include_str!("script/filters.js"),
    include_str!("script/steps.js"),
    include_str!("script/details.js"),
    include_str!("script/live.js"),
    include_str!("script/page.js"),
    "</script>\n"
);
const BEFORE_OVERVIEW: &str = concat!(
    include_str!("head.html"),
    "<title>klamm sweep</title>\n<style>\n",
    include_str!("style/theme.css"),
    include_str!("style/overview.css"),
    "</style>\n"
);

/// A saved page with more is compressed. A smaller one stays text, which can be searched.
const PLAIN_EVENTS: usize = 10_000;

pub(crate) struct Page {
    pub snapshot: Snapshot,
    pub trace: TraceCopy,
    pub bootstrap: String,
    /// What the page falls back on for a partition whose first events have been dropped.
    pub partitions: Vec<PartitionState>,
}

/// How `run` or `sweep` judged the run that a page shows.
#[derive(Serialize)]
pub(crate) struct Judgement {
    pub command: String,
    pub faults: Vec<String>,
    /// A title and an explanation for each reason to fail. Empty for a pass.
    pub failures: Vec<(String, String)>,
    /// Whether those are only doubts.
    pub is_undecided: bool,
    #[serde(skip)]
    pub report: Report,
}

impl Page {
    /// A `live` page has its cluster's id, and goes on asking the address that served it.
    pub(crate) fn render(
        &self,
        identity: &Identity,
        live: Option<u64>,
        judgement: Option<&Judgement>,
    ) -> String {
        let report = judgement.map(|judgement| judgement.report.clone());
        let report = report.unwrap_or_else(|| self.snapshot.report(identity));
        let findings = report.findings.iter().flat_map(Finding::steps);
        let excerpt = self.trace.excerpt(findings);
        let head = json!({
            "live": live.map(|id| id.to_string()),
            "identity": identity.to_string(),
            "bootstrap": self.bootstrap,
            "report": report,
            "judgement": judgement,
            "partitions": self.partitions,
            "has_all_landmarks": excerpt.has_all_landmarks,
        });
        let data = match live.is_some() || excerpt.events.len() <= PLAIN_EVENTS {
            true => serde_json::to_string(&(head, &excerpt.events)),
            false => serde_json::to_string(&(head, compress(&excerpt.events))),
        };
        let data = data.expect("these types have only strings for keys");
        // Without a `<`, nothing that a client sent can end the element that holds the data.
        [BEFORE_DATA, &data.replace('<', "\\u003c"), AFTER_DATA].concat()
    }
}

/// JSON, in gzip, in base64.
fn compress(events: &[Event]) -> String {
    let mut gzip = Vec::new();
    let mut writer = BufWriter::new(GzEncoder::new(&mut gzip, Compression::new(2)));
    serde_json::to_writer(&mut writer, events).expect("an event has only strings for keys");
    writer.flush().expect("it writes to memory");
    drop(writer);
    BASE64_STANDARD.encode(gzip)
}

/// The page round the `body` of a sweep's overview.
pub(crate) fn overview(body: &str) -> String {
    [BEFORE_OVERVIEW, body].concat()
}
