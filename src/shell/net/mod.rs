//! The brokers' ports and connections, around the one lock that guards the server.

mod buffers;
mod clock;
mod connection;
mod hub;
mod port;
mod replies;

use std::sync::Arc;

pub(crate) use buffers::Share;
pub(crate) use clock::Clock;
pub(crate) use hub::{Endpoint, Hub};
pub(crate) use port::Port;

use self::connection::Connection;
use crate::model::request::Session;
#[cfg(feature = "security")]
use crate::shell::tls::Tls;

/// Serves the brokers' ports, each of which starts one of the `sessions`, and their deadlines, on the current runtime.
pub(crate) fn serve(
    hub: &Arc<Hub>,
    sessions: Vec<Session>,
    #[cfg(feature = "security")] tls: Option<Tls>,
) {
    tokio::spawn(hub.clone().keep_time());
    for session in sessions {
        let hub = hub.clone();
        #[cfg(feature = "security")]
        let tls = tls.clone().filter(|_| session.protocol.has_tls);
        tokio::spawn(async move {
            loop {
                let stream = hub
                    .accept(Endpoint::Broker(session.broker, session.listener))
                    .await;
                // Without it, replies are only slower.
                let _ = stream.set_nodelay(true);
                let mut session = session.clone();
                session.host = stream.peer_addr().map_or(session.host, |it| it.ip());
                let Some(connection) = Connection::open(&hub, session) else {
                    continue;
                };
                #[cfg(feature = "security")]
                if let Some(tls) = &tls {
                    tokio::spawn(connection.serve_tls(stream, tls.clone()));
                    continue;
                }
                tokio::spawn(connection.serve_plaintext(stream));
            }
        });
    }
}
