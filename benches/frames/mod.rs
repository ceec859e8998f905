//! The requests that both benchmarks send. A frame here has no length prefix.

use std::time::SystemTime;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    EndTxnRequest, FetchRequest, FetchResponse, InitProducerIdRequest, ProduceRequest,
};

use crate::support::batch::Batch;
use crate::support::wire::{self, text};

pub const TOPIC: &str = "bench";
/// The records of 100 bytes that fill a batch of 16 KiB.
pub const FULL: usize = 148;
pub const FETCH_VERSION: i16 = 12;

/// Where the error code and the base offset lie in a flexible Produce response for one partition of [`TOPIC`].
const ANSWER: usize = 12 + TOPIC.len();
/// In a batch: the CRC, the producer id, and the end of the sequence number.
const CRC: usize = 17;
const PRODUCER_ID: usize = 43;
const AFTER_SEQUENCE: usize = 57;
/// The tag sections that follow the batch in a flexible Produce request.
const TRAILER: usize = 3;

/// A producer id and epoch.
pub type Producer = (i64, i16);
pub const NO_PRODUCER: Producer = (-1, -1);

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// Records of 100 bytes, which compress to about a third.
pub fn batch(records: usize) -> Batch {
    let mut random = fastrand::Rng::with_seed(0);
    let value = |_| format!("{:0100x}", random.u128(..));
    Batch::of((0..records).map(value)).at(now_ms())
}

/// A Produce with acks=all, cut in two so that any number of requests can share the records.
pub struct Produce {
    head: Bytes,
    pub tail: Bytes,
}

impl Produce {
    pub fn new(version: i16, id: Option<&str>, partition: i32, batch: Batch) -> Self {
        let batch = match id {
            Some(_) => batch.transactional().encode(),
            None => batch.encode(),
        };
        let batch_size = batch.len();
        let data = PartitionProduceData::default()
            .with_index(partition)
            .with_records(Some(batch));
        let topic = TopicProduceData::default()
            .with_name(text(TOPIC))
            .with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_transactional_id(id.map(text))
            .with_acks(-1)
            .with_timeout_ms(30_000)
            .with_topic_data(vec![topic]);
        let mut head = wire::encode(&request, version, 0, TOPIC);
        let tail = head.split_off(head.len() - TRAILER - batch_size + AFTER_SEQUENCE);
        Self { head, tail }
    }

    /// What goes before `tail`, for this producer and sequence.
    pub fn head(&self, (id, epoch): Producer, sequence: i32) -> Vec<u8> {
        let batch = self.head.len() - AFTER_SEQUENCE;
        let mut head = self.head[..batch + PRODUCER_ID].to_vec();
        head.put_i64(id);
        head.put_i16(epoch);
        head.put_i32(if id < 0 { -1 } else { sequence });
        let (crc, checked) = head[batch + CRC..].split_at_mut(4);
        let records = &self.tail[..self.tail.len() - TRAILER];
        crc.copy_from_slice(&crc32c::crc32c_append(crc32c::crc32c(checked), records).to_be_bytes());
        head
    }
}

/// The error code and the base offset in the response to a [`Produce`].
pub fn produced(response: &[u8]) -> (i16, i64) {
    let (error, offset) = response[ANSWER..].split_first_chunk().unwrap();
    let offset = offset.first_chunk().unwrap();
    (i16::from_be_bytes(*error), i64::from_be_bytes(*offset))
}

pub fn init(id: Option<&str>) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(id.map(text))
        .with_transaction_timeout_ms(600_000)
}

pub fn end(id: &str, (producer_id, epoch): Producer, committed: bool) -> EndTxnRequest {
    EndTxnRequest::default()
        .with_transactional_id(text(id))
        .with_producer_id(producer_id.into())
        .with_producer_epoch(epoch)
        .with_committed(committed)
}

/// A read_committed Fetch from partition 0.
pub fn fetch(offset: i64, max_bytes: i32) -> Bytes {
    let partition = FetchPartition::default()
        .with_fetch_offset(offset)
        .with_partition_max_bytes(max_bytes);
    let topic = FetchTopic::default()
        .with_topic(text(TOPIC))
        .with_partitions(vec![partition]);
    let request = FetchRequest::default()
        .with_isolation_level(1)
        .with_topics(vec![topic]);
    wire::encode(&request, FETCH_VERSION, 0, TOPIC)
}

/// The batches in the response to a [`fetch`], with their checksums verified.
pub fn fetched(response: Bytes) -> Vec<Batch> {
    let (_, FetchResponse { responses, .. }) =
        wire::decode::<FetchRequest>(response, FETCH_VERSION);
    let partition = &responses[0].partitions[0];
    assert_eq!(partition.error_code, 0, "the fetch failed");
    Batch::decode_all(partition.records.as_deref().unwrap_or_default())
}
