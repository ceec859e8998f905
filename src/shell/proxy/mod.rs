//! Stands between the processes of a program and one of their dependencies, so that faults can strike their calls.

mod http;
mod naming;
mod postgres;
mod relay;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use self::relay::Line;
use super::net::{Hub, Port};
use crate::model::error::Error;
use crate::model::kafka::{Name, ProcessId};

/// Gives the loopback port on which `process` reaches the dependency at this `address`.
pub(super) fn open(
    hub: &Arc<Hub>,
    proxy: Name,
    process: ProcessId,
    address: SocketAddr,
) -> Result<u16, Error> {
    let _context = hub.runtime.enter();
    let port = Port::open(Ipv4Addr::LOCALHOST.into(), 0, "--proxy")?;
    let (number, endpoint) = (port.number(), hub.add_proxy(&proxy, port));
    let line = Line {
        hub: hub.clone(),
        proxy,
        process,
    };
    tokio::spawn(async move {
        loop {
            let caller = line.hub.accept(endpoint).await;
            line.hub
                .add_relay(endpoint, line.clone().relay(caller, address));
        }
    });
    Ok(number)
}
