//! A Fetch names no group. When and where a connection begins to read is all that shows whose it is.

use super::Server;
use crate::model::kafka::Api;
use crate::model::request::RequestSummary;
use crate::observe::trace::EventKind;

/// The trace has the first Fetch of so many partitions of one connection.
const FIRST_FETCHES: usize = 1000;

impl Server {
    pub(super) fn record_first_fetches(&mut self, request: &RequestSummary) {
        if request.api != Api::Fetch {
            return;
        }
        let connection = request.session.connection;
        let Some(own) = self.connections.get_mut(&connection) else {
            return;
        };
        for (id, &offset) in request.named_partitions().zip(&request.offsets) {
            let is_new = own.fetched.len() < FIRST_FETCHES && !own.fetched.contains(&id);
            if is_new && self.engine.topics().contains(&id) {
                let event = EventKind::FirstFetch { connection, offset };
                self.engine.outbox_mut().record_on(&id, event);
                own.fetched.insert(id);
            }
        }
    }
}
