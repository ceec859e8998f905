//! The commands that talk to a running cluster.

mod address;
pub(super) mod client;
pub(super) mod faults;
pub(super) mod log;
pub(super) mod state;
pub(super) mod trace;
