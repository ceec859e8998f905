//! klamm at its limits and past them: refusals, hostile input under a cap on memory, and load.

mod hostile;
mod load;
mod mutations;
mod process;
mod refusals;
mod samples;
mod soak;
mod stalls;
#[path = "../support/mod.rs"]
mod support;
mod targets;
mod throttling;
