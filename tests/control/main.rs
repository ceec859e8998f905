//! Faults and actions under a test's control: over HTTP, on the command line, and as a raw client meets them.

mod commands;
mod effects;
mod http;
mod listeners;
mod output;
mod reading;
#[path = "../support/mod.rs"]
mod support;
mod trace;

use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};

use crate::support::batch::Batch;
use crate::support::client::Client;
use crate::support::wire::text;

const PRODUCE: i16 = 9;

/// A connection to broker 1.
fn connect(bootstrap: &str) -> Client {
    Client::connect(bootstrap.split(',').next().unwrap()).unwrap()
}

/// The batch for each of these partitions of `orders`, with acks=all.
fn produce(partitions: &[i32], batch: &Batch) -> ProduceRequest {
    let data = partitions.iter().map(|index| {
        PartitionProduceData::default()
            .with_index(*index)
            .with_records(Some(batch.encode()))
    });
    let topic = TopicProduceData::default()
        .with_name(text("orders"))
        .with_partition_data(data.collect());
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(60_000)
        .with_topic_data(vec![topic])
}
