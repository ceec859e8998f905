//! WriteTxnMarkers v1, with which an operator aborts a hanging transaction. It waits for replication, as acks=all does.

use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, distinct, partitions_of, text,
};
use crate::broker::outbox::Watch;
use crate::broker::partition::Appended;
use crate::model::kafka::{BrokerId, ErrorCode, Producer, Refusal, TopicPartition};
use crate::model::limits::FORCED_MARKERS;
use crate::model::records::batch::Marker;

/// Kafka's default `request.timeout.ms`: this request brings no timeout of its own.
const TIMEOUT_MS: i32 = 30_000;

/// One marker on one partition.
struct MarkerWrite {
    producer_id: i64,
    id: TopicPartition,
    /// Holds the marker for as long as it awaits replication.
    progress: Result<Option<Appended>, Refusal>,
}

impl MarkerWrite {
    /// Whether it has its outcome.
    fn advance(&mut self, engine: &Engine, broker: BrokerId) -> bool {
        let Ok(Some(appended)) = &self.progress else {
            return true;
        };
        let partition = engine.topics().partition(&self.id);
        let outcome = partition.and_then(|found| found.replicated(broker, appended).transpose());
        match outcome {
            Ok(None) => return false,
            settled => self.progress = settled.map(|_| None),
        }
        true
    }
}

fn named(marker: &WritableTxnMarker) -> impl Iterator<Item = TopicPartition> {
    let topics = marker.topics.iter();
    topics.flat_map(|topic| partitions_of(topic.name.as_str(), &topic.partition_indexes))
}

impl Handler for WriteTxnMarkersRequest {
    type Response = WriteTxnMarkersResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(self.markers.iter().flat_map(named));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let topics = self.markers.iter().flat_map(|marker| &marker.topics);
        if topics
            .clone()
            .map(|it| it.partition_indexes.len())
            .sum::<usize>()
            > FORCED_MARKERS
        {
            return Outcome::Close(format!("it has more than {FORCED_MARKERS} markers"));
        }
        let mut writes = Vec::new();
        for given in &self.markers {
            let producer = Producer::new(given.producer_id.0, given.producer_epoch);
            let marker = Marker {
                producer,
                committed: given.transaction_result,
                coordinator_epoch: given.coordinator_epoch,
            };
            for id in distinct(named(given)) {
                let progress = call
                    .before_partition(&id)
                    .and_then(|()| engine.write_marker(call.broker, &id, marker));
                writes.push(MarkerWrite {
                    producer_id: producer.id,
                    id,
                    progress,
                });
            }
        }
        let ids = distinct(writes.iter().map(|write| write.id.clone()));
        let watch = ids.map(Watch::Partition).collect();
        // Each name is copied for the summary too.
        let names: usize = topics.map(|topic| 2 * topic.name.len()).sum();
        let memory = names + writes.capacity() * size_of::<MarkerWrite>();
        let deadline = engine.now().after(TIMEOUT_MS);
        let mut poll = move |engine: &mut Engine, call: &mut Call| {
            let mut settled = true;
            for write in &mut writes {
                settled &= write.advance(engine, call.broker);
            }
            (settled || engine.now() >= deadline).then(|| respond(&writes, call))
        };
        match poll(engine, call) {
            Some(response) => Outcome::Reply(response),
            None => Outcome::wait(watch, Some(deadline), poll).holding(memory),
        }
    }
}

fn respond(writes: &[MarkerWrite], call: &mut Call) -> WriteTxnMarkersResponse {
    let rows = writes.iter().map(|write| {
        let result = match &write.progress {
            Ok(None) => Ok(()),
            Ok(Some(_)) => Err(ErrorCode::RequestTimedOut.into()),
            Err(refusal) => Err(refusal.clone()),
        };
        let result = call.after_partition(&write.id, None, result);
        let row = WritableTxnMarkerPartitionResult::default()
            .with_partition_index(write.id.partition)
            .with_error_code(code(&result));
        (write.producer_id, (&*write.id.topic, row))
    });
    let markers = by_topic(rows).map(|(producer_id, rows)| {
        let topics = by_topic(rows).map(|(name, rows)| {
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
