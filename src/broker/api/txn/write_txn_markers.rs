//! WriteTxnMarkers v1, with which an operator aborts a hanging transaction. It waits for replication, as acks=all does.

use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use crate::broker::api::wire::handler::{Call, Handler, Outcome, Wait, code, text};
use crate::broker::api::wire::rows::{by_topic, distinct, partitions_of, selectable};
use crate::broker::engine::Engine;
use crate::broker::outbox::Watch;
use crate::broker::partition::Appended;
use crate::model::kafka::{BrokerId, ErrorCode, Producer, Refusal, TopicPartition};
use crate::model::records::batch::Marker;
use crate::model::request::RequestSummary;

/// Kafka's default `request.timeout.ms`: this request brings no timeout of its own.
const TIMEOUT_MS: i32 = 30_000;

/// One marker on one partition.
struct Write {
    producer_id: i64,
    id: TopicPartition,
    /// Holds the marker for as long as it awaits replication.
    progress: Result<Option<Appended>, Refusal>,
}

impl Write {
    /// Whether it has its outcome.
    fn advance(&mut self, engine: &Engine, broker: BrokerId) -> bool {
        let Ok(Some(appended)) = &self.progress else {
            return true;
        };
        let outcome = engine
            .topics
            .partition(&self.id)
            .and_then(|partition| partition.replicated(broker, appended).transpose());
        match outcome {
            Ok(None) => return false,
            settled => self.progress = settled.map(|_| None),
        }
        true
    }
}

fn named(marker: &WritableTxnMarker) -> impl Iterator<Item = (TopicPartition, ())> {
    marker.topics.iter().flat_map(|topic| {
        partitions_of(
            &topic.name,
            topic.partition_indexes.iter().map(|index| (*index, ())),
        )
    })
}

impl Handler for WriteTxnMarkersRequest {
    type Response = WriteTxnMarkersResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary
            .partitions
            .extend(self.markers.iter().flat_map(named).map(selectable));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut writes = Vec::new();
        for given in &self.markers {
            let producer = Producer::new(given.producer_id.0, given.producer_epoch);
            let marker = Marker {
                producer,
                committed: given.transaction_result,
                coordinator_epoch: given.coordinator_epoch,
            };
            for (id, ()) in distinct(named(given)) {
                let progress = call
                    .before(Some(&id.topic), Some(id.partition))
                    .and_then(|()| engine.write_marker(call.broker, &id, marker));
                writes.push(Write {
                    producer_id: producer.id,
                    id,
                    progress,
                });
            }
        }
        let watch = distinct(
            writes
                .iter()
                .map(|write| Watch::Partition(write.id.clone())),
        )
        .collect();
        let deadline = engine.out.now.after(TIMEOUT_MS);
        let mut poll = move |engine: &mut Engine, call: &mut Call| {
            let mut settled = true;
            for write in &mut writes {
                settled &= write.advance(engine, call.broker);
            }
            (settled || engine.out.now >= deadline).then(|| respond(&writes, call))
        };
        match poll(engine, call) {
            Some(response) => Outcome::Reply(response),
            None => Outcome::Wait(Wait {
                watch,
                deadline: Some(deadline),
                poll: Box::new(poll),
            }),
        }
    }
}

fn respond(writes: &[Write], call: &mut Call) -> WriteTxnMarkersResponse {
    let rows = writes.iter().map(
        |Write {
             producer_id,
             id,
             progress,
         }| {
            let result = progress.clone().and_then(|awaited| {
                awaited.map_or(Ok(()), |_| Err(ErrorCode::RequestTimedOut.into()))
            });
            let result = call.after_partition(id, None, result);
            let row = WritableTxnMarkerPartitionResult::default()
                .with_partition_index(id.partition)
                .with_error_code(code(&result));
            (*producer_id, (&*id.topic, row))
        },
    );
    let markers = by_topic(rows).into_iter().map(|(producer_id, rows)| {
        let topics = by_topic(rows).into_iter().map(|(name, rows)| {
            WritableTxnMarkerTopicResult::default()
                .with_name(text(name))
                .with_partitions(rows)
        });
        WritableTxnMarkerResult::default()
            .with_producer_id(producer_id.into())
            .with_topics(topics.collect())
    });
    WriteTxnMarkersResponse::default().with_markers(markers.collect())
}
