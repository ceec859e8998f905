//! The brokers' ports and connections, around the one lock that guards the server.

mod buffers;
mod clock;
mod connection;
mod hub;
mod port;

use std::sync::Arc;

pub(crate) use buffers::Share;
pub(crate) use clock::{Clock, timestamp};
pub(crate) use hub::{Endpoint, Hub};
pub(crate) use port::Port;

use crate::model::request::Session;

/// Serves the brokers' ports, and their deadlines, on the current runtime.
pub(crate) fn serve(hub: &Arc<Hub>) {
    tokio::spawn(hub.clone().keep_time());
    for endpoint in hub.endpoints() {
        let Endpoint::Broker(broker, listener) = endpoint else {
            continue;
        };
        let hub = hub.clone();
        tokio::spawn(async move {
            loop {
                let stream = hub.accept(endpoint).await;
                let session = Session::new(broker, listener);
                tokio::spawn(connection::serve(hub.clone(), session, stream));
            }
        });
    }
}
