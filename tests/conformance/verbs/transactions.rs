//! Requests to the transaction coordinator, and its markers. The first word names the producer.

use kafka_protocol::messages::add_partitions_to_txn_request::*;
use kafka_protocol::messages::write_txn_markers_request::*;
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
};
use kafka_protocol::messages::{InitProducerIdRequest, ListTransactionsRequest};

use super::{call, indexes, map, new};
use crate::script::Step;
use crate::session::{Call, Session};
use crate::support::wire::text;

pub fn build(session: &mut Session, step: &Step) -> Option<Call> {
    Some(match step.verb.as_str() {
        "init" | "add" | "add-offsets" | "commit" | "abort" | "write-marker" => {
            of_producer(session, step)
        }
        "describe-transactions" => call(step, |_| {
            new!(DescribeTransactionsRequest {
                transactional_ids: step.each(|id| session.name(id)),
            })
        })
        .to(1, session.full_name(&step.words[0]).as_deref()),
        "list-transactions" => call(step, |_| {
            new!(ListTransactionsRequest {
                state_filters: map(step.list::<String>("states").unwrap_or_default(), |state| {
                    text(&state)
                }),
                producer_id_filters: map(step.list::<String>("of").unwrap_or_default(), |name| {
                    session.producers[&name].id.into()
                }),
                duration_filter: step.or("longer_than", -1),
                transactional_id_pattern: step.get("pattern").map(|pattern| session.name(pattern)),
            })
        }),
        _ => return None,
    })
}

fn of_producer(session: &mut Session, step: &Step) -> Call {
    let producer = session.producer(&step.words[0], step);
    let id = producer.transactional_id.as_deref();
    let call = match step.verb.as_str() {
        "init" => call(step, |v| {
            // Only with `+resume` does the producer say who it was.
            let resume = step.flag("resume");
            new!(InitProducerIdRequest {
                transactional_id: id.map(text),
                transaction_timeout_ms: step.or("timeout", 600_000),
                producer_id: producer.id.into() => resume && v >= 3,
                producer_epoch: producer.epoch => resume && v >= 3,
            })
        }),
        "add" => call(step, |v| {
            let topics = map(indexes(step), |(topic, indexes)| {
                new!(AddPartitionsToTxnTopic {
                    name: session.name(&topic),
                    partitions: indexes,
                })
            });
            let transaction = new!(AddPartitionsToTxnTransaction {
                transactional_id: text(id.unwrap()),
                producer_id: producer.id.into(),
                producer_epoch: producer.epoch,
                verify_only: step.flag("verify_only"),
                topics: topics.clone(),
            });
            new!(AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: text(id.unwrap()) => v < 4,
                v3_and_below_producer_id: producer.id.into() => v < 4,
                v3_and_below_producer_epoch: producer.epoch => v < 4,
                v3_and_below_topics: topics => v < 4,
                transactions: vec![transaction] => v >= 4,
            })
        }),
        "add-offsets" => call(step, |_| {
            new!(AddOffsetsToTxnRequest {
                transactional_id: text(id.unwrap()),
                producer_id: producer.id.into(),
                producer_epoch: producer.epoch,
                group_id: session.name(&step.words[1]),
            })
        }),
        "write-marker" => {
            return call(step, |_| {
                new!(WriteTxnMarkersRequest {
                    markers: vec![new!(WritableTxnMarker {
                        producer_id: producer.id.into(),
                        producer_epoch: producer.epoch,
                        transaction_result: step.flag("commit"),
                        coordinator_epoch: step.or("coordinator_epoch", 0),
                        topics: map(indexes(step), |(topic, indexes)| new!(
                            WritableTxnMarkerTopic {
                                name: session.name(&topic),
                                partition_indexes: indexes,
                            }
                        )),
                    })],
                })
            });
        }
        verb => call(step, |_| {
            new!(EndTxnRequest {
                transactional_id: text(id.unwrap()),
                producer_id: producer.id.into(),
                producer_epoch: producer.epoch,
                committed: verb == "commit",
            })
        }),
    };
    call.to(1, id)
}
