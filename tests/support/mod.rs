//! What tests share: frames, a blocking client for raw requests, and record batches.

// Each test binary uses its own part of this.
#![allow(dead_code, unreachable_pub)]

pub mod batch;
pub mod client;
pub mod requests;
pub mod wire;
