//! klamm at its limits and past them: refusals, hostile input under a cap on memory, and load.

mod acls;
mod deletion;
mod hostile;
mod load;
mod mutations;
mod process;
mod refusals;
mod replies;
mod samples;
mod shares;
mod soak;
mod stalls;
mod stock;
#[path = "../support/mod.rs"]
mod support;
mod targets;
mod throttling;
