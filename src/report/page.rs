//! The timeline: one HTML file that holds its own style, script and data.

use serde_json::json;

use super::{Identity, Snapshot};
use crate::server::Server;
use crate::state::PartitionState;
use crate::trace::Event;

pub(crate) struct Page {
    snapshot: Snapshot,
    events: Vec<Event>,
    /// What the page falls back on for a partition whose first events have been dropped.
    partitions: Vec<PartitionState>,
}

impl Page {
    pub(crate) fn take(server: &Server) -> Self {
        Self {
            snapshot: Snapshot::take(server),
            events: server.events(0),
            partitions: server.engine.state().partitions,
        }
    }

    /// A `live` page goes on asking the address that served it.
    pub(crate) fn render(&self, identity: &Identity, live: bool) -> String {
        let head = json!({
            "live": live,
            "identity": identity.to_string(),
            "report": self.snapshot.report(identity),
            "partitions": self.partitions,
        });
        // Without a `<`, nothing that a client sent can end the element that holds the data.
        let data = serde_json::to_string(&(head, &self.events))
            .expect("these types have only strings for keys")
            .replace('<', "\\u003c");
        include_str!("page/page.html").replace("/*DATA*/", &data)
    }
}
