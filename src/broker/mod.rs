//! The cluster as a deterministic state machine. It has no socket, clock, log output or process.

pub(crate) mod api;
mod authorizer;
mod deadlines;
pub(crate) mod engine;
pub(crate) mod faults;
mod group;
mod log;
mod outbox;
mod partition;
pub(crate) mod sasl;
pub(crate) mod server;
mod share;
mod txn;
mod warnings;
