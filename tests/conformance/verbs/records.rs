//! Writing and reading partitions.

use bytes::Bytes;
use kafka_protocol::messages::DescribeProducersRequest;
use kafka_protocol::messages::delete_records_request::*;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::fetch_request::*;
use kafka_protocol::messages::list_offsets_request::*;
use kafka_protocol::messages::offset_for_leader_epoch_request::*;
use kafka_protocol::messages::produce_request::*;

use super::{call, framings, indexes, map, new};
use crate::script::{Step, expand};
use crate::session::{Call, Session, relative};
use crate::support::batch::Batch;
use crate::support::wire::text;

pub fn build(session: &mut Session, step: &Step) -> Option<Call> {
    let isolation_level = || i8::from(step.flag("committed"));
    Some(match step.verb.as_str() {
        "produce" => produce(session, step),
        "fetch" => call(step, |v| {
            let partitions = step.partitions(|_, index| {
                new!(FetchPartition {
                    partition: index,
                    fetch_offset: step.or("offset", 0),
                    partition_max_bytes: step.or("partition_bytes", 1 << 20),
                    current_leader_epoch: step.or("leader_epoch", -1) => v >= 9,
                    last_fetched_epoch: step.or("last_epoch", -1) => v >= 12,
                })
            });
            new!(FetchRequest {
                isolation_level: isolation_level(),
                max_wait_ms: step.or("wait", 0),
                min_bytes: step.or("min_bytes", 1),
                max_bytes: step.or("max_bytes", 1 << 24),
                session_id: step.or("session", 0) => v >= 7,
                session_epoch: step.or("session_epoch", -1) => v >= 7,
                topics: map(partitions, |(topic, partitions)| new!(FetchTopic {
                    topic: session.name(&topic) => v < 13,
                    topic_id: session.topic_id(&topic) => v >= 13,
                    partitions: partitions,
                })),
            })
        }),
        "list-offsets" => call(step, |v| {
            let partitions = step.partitions(|_, index| {
                new!(ListOffsetsPartition {
                    partition_index: index,
                    timestamp: time(session, step.get("time").unwrap_or("-1")),
                    current_leader_epoch: step.or("leader_epoch", -1) => v >= 4,
                })
            });
            new!(ListOffsetsRequest {
                replica_id: step.or("replica", -1).into(),
                isolation_level: isolation_level() => v >= 2,
                timeout_ms: 30_000 => v >= 10,
                topics: map(partitions, |(topic, partitions)| new!(ListOffsetsTopic {
                    name: session.name(&topic),
                    partitions: partitions,
                })),
            })
        }),
        "offset-for-leader-epoch" => call(step, |v| {
            let partitions = step.partitions(|_, index| {
                new!(OffsetForLeaderPartition {
                    partition: index,
                    leader_epoch: step.or("epoch", 0),
                    current_leader_epoch: step.or("leader_epoch", -1),
                })
            });
            new!(OffsetForLeaderEpochRequest {
                replica_id: (-1).into() => v >= 3,
                topics: map(partitions, |(topic, partitions)| new!(OffsetForLeaderTopic {
                    topic: session.name(&topic),
                    partitions: partitions,
                })),
            })
        }),
        "delete-records" => call(step, |_| {
            let partitions = step.partitions(|_, index| {
                new!(DeleteRecordsPartition {
                    partition_index: index,
                    offset: step.or("offset", -1),
                })
            });
            new!(DeleteRecordsRequest {
                timeout_ms: 30_000,
                topics: map(partitions, |(topic, partitions)| new!(DeleteRecordsTopic {
                    name: session.name(&topic),
                    partitions: partitions,
                })),
            })
        }),
        "describe-producers" => call(step, |_| {
            new!(DescribeProducersRequest {
                topics: map(indexes(step), |(topic, indexes)| new!(TopicRequest {
                    name: session.name(&topic),
                    partition_indexes: indexes,
                })),
            })
        }),
        _ => return None,
    })
}

/// `T+5`, or a plain number.
fn time(session: &Session, word: &str) -> i64 {
    match word.strip_prefix('T') {
        Some(offset) => session.time + offset.parse::<i64>().expect("T+N"),
        None => word.parse().expect("a time"),
    }
}

fn produce(session: &mut Session, step: &Step) -> Call {
    let mut writes = Vec::new();
    let mut transactional_id = None;
    let partitions = step.partitions(|partition, index| {
        let mut batch = plain_batch(session, step);
        if let Some(name) = step.get("by") {
            let producer = session.producer(name, step);
            let accepted = producer
                .accepted
                .get(partition)
                .map_or(&[][..], Vec::as_slice);
            let own = accepted.last().filter(|last| {
                (last.producer_id, last.producer_epoch) == (producer.id, producer.epoch)
            });
            let next = own.map_or(0, |last| {
                last.base_sequence.wrapping_add(last.count) & i32::MAX
            });
            batch = batch.idempotent(producer.id, producer.epoch, relative(step.get("seq"), next));
            if step.or("txn", producer.transactional_id.is_some()) {
                batch = batch.transactional();
                transactional_id = transactional_id
                    .take()
                    .or(producer.transactional_id.clone());
            }
            // `retry=1` is the last batch that was accepted, `retry=2` the one before.
            let earlier = step
                .get("retry")
                .map(|back| back.parse::<usize>().expect("retry") - 1);
            match earlier.and_then(|back| accepted.iter().nth_back(back)) {
                Some(earlier) => batch = earlier.clone(),
                None => writes.push((name.to_owned(), partition.to_owned(), batch.clone())),
            }
        }
        new!(PartitionProduceData {
            index: index,
            records: Some(damage(step, &batch))
        })
    });
    let acks = step.or("acks", -1);
    let call = call(step, |v| {
        new!(ProduceRequest {
            transactional_id: transactional_id.as_deref().map(text),
            acks: acks,
            timeout_ms: step.or("timeout", 30_000),
            topic_data: map(partitions, |(topic, partitions)| new!(TopicProduceData {
                name: session.name(&topic) => v < 13,
                topic_id: session.topic_id(&topic) => v >= 13,
                partition_data: partitions,
            })),
        })
    });
    Call {
        writes,
        transactional: call.transactional.filter(|_| transactional_id.is_some()),
        decode: call.decode.filter(|_| acks != 0),
        ..call
    }
}

fn plain_batch(session: &mut Session, step: &Step) -> Batch {
    let keys = step.list::<String>("keys").unwrap_or_default();
    let times = step
        .list::<String>("times")
        .unwrap_or_else(|| vec!["T+0".to_owned(); step.or("count", keys.len().max(1))]);
    let times = map(times, |word| time(session, &word));
    let mut batch =
        Batch::of(times.iter().map(|_| "")).compressed(step.get("codec").unwrap_or("none"));
    batch.base_timestamp = times.first().copied().unwrap_or(-1);
    batch.max_timestamp = times.iter().max().copied().unwrap_or(-1);
    let tombstones = step.list::<usize>("tombstones").unwrap_or_default();
    let deltas = step.list("deltas").unwrap_or_default();
    let bytes = |word: &str| expand(word).map(String::into_bytes);
    for (index, record) in batch.records.iter_mut().enumerate() {
        session.written += 1;
        record.timestamp_delta = times[index] - batch.base_timestamp;
        record.offset_delta = deltas.get(index).copied().unwrap_or(record.offset_delta);
        record.key = keys.get(index).and_then(|key| bytes(key));
        record.value = bytes(
            step.get("value")
                .unwrap_or(&format!("v{}", session.written)),
        );
        record.value.take_if(|_| tombstones.contains(&index));
        record.headers = map(
            step.list::<String>("headers").unwrap_or_default(),
            |header| {
                let (key, value) = header.split_once(':').expect("KEY:VALUE");
                (key.into(), bytes(value))
            },
        );
    }
    batch.base_offset = step.or("base_offset", 0);
    batch.leader_epoch = step.or("leader_epoch", -1);
    batch.attributes |= step.or("attributes", 0);
    batch.count = step.or("claimed_count", batch.count);
    batch.last_offset_delta = step.or("last_delta", batch.last_offset_delta);
    batch.max_timestamp = step
        .get("max_time")
        .map_or(batch.max_timestamp, |word| time(session, word));
    batch
}

/// The bytes to send, spoilt as the step asks.
fn damage(step: &Step, batch: &Batch) -> Bytes {
    let mut bytes = batch.encode().to_vec();
    if let Some(framing) = step.get("framing") {
        bytes.truncate(61);
        bytes.extend(framings::compress(batch, framing));
    }
    bytes[16] = step.or::<i8>("magic", 2) as u8;
    if step.flag("garble") {
        bytes[61..].fill(0x55);
    }
    let checksum = crc32c::crc32c(&bytes[21..]);
    bytes[17..21].copy_from_slice(&checksum.to_be_bytes());
    bytes[17] ^= u8::from(step.flag("bad_crc"));
    let length = step.or("length", bytes.len() as i32 - 12);
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes = bytes.repeat(step.or("batches", 1));
    bytes.truncate(bytes.len() - step.or("cut", 0));
    bytes.into()
}
