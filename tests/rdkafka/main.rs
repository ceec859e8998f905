//! klamm as a real client, librdkafka, sees it.

mod admin;
mod clients;
mod groups;
mod operations;
#[path = "../support/mod.rs"]
mod support;
mod transactions;
