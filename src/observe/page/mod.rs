//! The timeline: one HTML file that holds its own style, script and data.

use serde::Serialize;
use serde_json::json;

use crate::model::state::PartitionState;
use crate::observe::report::{Identity, Report, Snapshot};
use crate::observe::trace::Event;

const BEFORE_DATA: &str = concat!(
    include_str!("page.html"),
    "<style>\n",
    include_str!("page.css"),
    "</style>\n<script id=\"data\" type=\"application/json\">"
);
const AFTER_DATA: &str = concat!(
    "</script>\n<script type=\"module\">\n",
    include_str!("model.js"),
    include_str!("words.js"),
    include_str!("picture.js"),
    include_str!("page.js"),
    "</script>\n"
);

pub(crate) struct Page {
    pub snapshot: Snapshot,
    pub events: Vec<Event>,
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
    #[serde(skip)]
    pub report: Report,
}

impl Page {
    /// A `live` page goes on asking the address that served it.
    pub(crate) fn render(
        &self,
        identity: &Identity,
        live: bool,
        judgement: Option<&Judgement>,
    ) -> String {
        let report = judgement.map(|judgement| judgement.report.clone());
        let head = json!({
            "live": live,
            "identity": identity.to_string(),
            "report": report.unwrap_or_else(|| self.snapshot.report(identity)),
            "judgement": judgement,
            "partitions": self.partitions,
        });
        // Without a `<`, nothing that a client sent can end the element that holds the data.
        let data = serde_json::to_string(&(head, &self.events))
            .expect("these types have only strings for keys")
            .replace('<', "\\u003c");
        [BEFORE_DATA, &data, AFTER_DATA].concat()
    }
}
