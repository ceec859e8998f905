//! klamm as a real client, librdkafka, sees it.

mod admin;
mod clients;
mod compaction;
mod groups;
mod operations;
mod records;
mod replication;
mod report;
mod retries;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod trace;
mod transactions;
