//! What the broker lacks: ports, clocks and a log, with the control API and the Rust handle on top.

pub(crate) mod cluster;
mod control;
pub(crate) mod net;
#[cfg(feature = "cli")]
mod proxy;
#[cfg(feature = "security")]
mod tls;
