//! Carries each decided transaction's markers to its partitions, until all are replicated.

use std::collections::BTreeMap;

use super::Engine;
use super::coordinators::Coordinator;
use crate::broker::partition::Appended;
use crate::model::config::Timing;
use crate::model::kafka::{
    Api, BrokerId, COORDINATOR_PARTITIONS, CoordinatorType, ErrorCode, Name, OFFSETS_TOPIC,
    Producer, Refusal, TopicPartition, coordinator_partition,
};
use crate::model::records::batch::Marker;
use crate::model::request::RequestSummary;
use crate::model::time::Time;

/// Under Kafka's timing: long enough for a client's next request to come first, and short of the 100 ms for which
/// Kafka lets a write wait.
const DELAY_MS: i64 = 50;

#[derive(Default)]
pub(super) struct Markers {
    are_delayed: bool,
    hold_all: bool,
    /// The ids that are an exception to `hold_all`, or agree with it by name.
    hold: BTreeMap<Name, bool>,
    progress: BTreeMap<Name, MarkerProgress>,
}

/// One coordinator's progress with one transaction.
struct MarkerProgress {
    coordinator: Coordinator,
    /// The partitions still owed a marker, with the marker that awaits replication, if any.
    owed: BTreeMap<TopicPartition, Option<(BrokerId, Appended)>>,
}

impl Markers {
    pub(super) fn new(timing: Timing) -> Self {
        Self {
            are_delayed: timing == Timing::Kafka,
            ..Self::default()
        }
    }

    /// From now on, they do not take their time as Kafka's do.
    pub(super) fn hurry(&mut self) {
        self.are_delayed = false;
    }

    pub(super) fn hold(&mut self, transactional_id: Option<&str>, held: bool) {
        if let Some(id) = transactional_id {
            self.hold.insert(id.into(), held);
        } else {
            self.hold_all = held;
            self.hold.clear();
        }
    }

    pub(super) fn is_held(&self, transactional_id: &str) -> bool {
        *self.hold.get(transactional_id).unwrap_or(&self.hold_all)
    }
}

impl Engine {
    /// When the markers of a decided transaction leave, if that is still to come.
    fn markers_due(&self, id: &str) -> Option<Time> {
        let transaction = self
            .markers
            .are_delayed
            .then(|| self.transactions.get(id))??;
        let due = transaction.updated.after(DELAY_MS);
        (transaction.decision().is_some() && due > self.out.now).then_some(due)
    }

    pub(super) fn next_markers(&self) -> Option<Time> {
        let prepared = self.transactions.prepared();
        prepared.filter_map(|id| self.markers_due(id)).min()
    }

    /// Under transaction protocol V2, Kafka lets a write wait for the end of the last transaction.
    pub(in crate::broker) fn awaited_markers(&self, request: &RequestSummary) -> Option<Time> {
        let waits = matches!(
            (request.api, request.version),
            (Api::Produce, 12..) | (Api::TxnOffsetCommit, 5..)
        );
        self.markers_due(request.transactional_ids.first().filter(|_| waits)?)
    }

    /// Whether a transaction's marker has yet to be replicated on one of its partitions.
    pub(crate) fn awaits_marker(&self, id: &str, partition: &TopicPartition) -> bool {
        let progress = self.markers.progress.get(id);
        progress.is_none_or(|it| it.owed.contains_key(partition))
    }

    /// Takes every decided transaction as far as it can go now.
    pub(crate) fn deliver_markers(&mut self) {
        let prepared = self.transactions.prepared();
        let free =
            prepared.filter(|id| !self.markers.is_held(id) && self.markers_due(id).is_none());
        for id in Vec::from_iter(free.cloned()) {
            let coordinator = self.brokers.coordinator(CoordinatorType::Transaction, &id);
            if !self.can_store(CoordinatorType::Transaction, coordinator_partition(&id)) {
                continue;
            }
            let transaction = self.transactions.get(&id).expect("it is prepared");
            let marker = Marker {
                producer: transaction.producer,
                committed: transaction.decision() == Some(true),
                coordinator_epoch: coordinator.epoch,
            };
            let v2 = transaction.v2;
            let unsent = |partition: &TopicPartition| (partition.clone(), None);
            let mut owed = match self.markers.progress.remove(&id) {
                Some(progress) if progress.coordinator == coordinator => progress.owed,
                // A new coordinator cannot know what the last one sent, so it sends every marker again.
                _ => transaction.partitions.iter().map(unsent).collect(),
            };
            owed.retain(|partition, sent| !self.deliver_marker(partition, marker, v2, sent));
            if owed.is_empty() {
                self.transactions.complete(&id, &mut self.out);
            } else {
                let progress = MarkerProgress { coordinator, owed };
                self.markers.progress.insert(id, progress);
            }
        }
    }

    /// A marker that a client sends past the coordinator. Gives the one that awaits replication, if any.
    pub(crate) fn write_marker(
        &mut self,
        broker: BrokerId,
        id: &TopicPartition,
        marker: Marker,
    ) -> Result<Option<Appended>, Refusal> {
        if &*id.topic == OFFSETS_TOPIC && (0..COORDINATOR_PARTITIONS).contains(&id.partition) {
            if self.offsets_leader(id.partition) != broker {
                return Err(ErrorCode::NotLeaderOrFollower.into());
            }
            self.write_offsets_marker(id.partition, marker);
            return Ok(None);
        }
        let partition = self.topics.partition(id)?;
        if !partition.has_replica_on(broker) {
            return Err(ErrorCode::UnknownTopicOrPartition.into());
        }
        if marker.producer.id == Producer::NONE.id || marker.producer.epoch < 0 {
            let reason = "a marker needs a producer id and an epoch";
            return Err(ErrorCode::UnknownServerError.because(reason));
        }
        // A marker that ends a transaction is always let in, or a full cluster could never be freed.
        let producers = partition.log().producers();
        if self.memory >= self.max_memory && !producers.has_open_transaction(marker.producer.id) {
            let reason = "klamm's logs have reached --max-memory";
            return Err(ErrorCode::PolicyViolation.because(reason));
        }
        self.change_partition(id, |partition, out| {
            partition.append_marker(broker, marker, false, true, out)
        })?
        .map(Some)
    }

    fn offsets_leader(&self, partition: i32) -> BrokerId {
        let kind = CoordinatorType::Group;
        self.brokers.coordinator_at(kind, partition).broker
    }

    fn write_offsets_marker(&mut self, partition: i32, marker: Marker) {
        let producer_id = marker.producer.id;
        self.groups
            .complete_transaction(partition, producer_id, marker.committed, &mut self.out);
    }

    /// Whether this partition is done with.
    fn deliver_marker(
        &mut self,
        id: &TopicPartition,
        marker: Marker,
        v2: bool,
        sent: &mut Option<(BrokerId, Appended)>,
    ) -> bool {
        if &*id.topic == OFFSETS_TOPIC {
            let can_store = self.can_store(CoordinatorType::Group, id.partition);
            if can_store {
                self.write_offsets_marker(id.partition, marker);
            }
            return can_store;
        }
        loop {
            let Ok(partition) = self.topics.partition(id) else {
                return true;
            };
            match sent.and_then(|(broker, appended)| partition.replicated(broker, &appended)) {
                Some(Ok(())) => return true,
                None if sent.is_some() => return false,
                _ => *sent = None,
            }
            let leader = match partition.running_leader() {
                Some(leader) if !partition.under_min_isr() => leader,
                _ => return false,
            };
            let result = self.change_partition(id, |partition, out| {
                partition.append_marker(leader, marker, v2, false, out)
            });
            match result.flatten() {
                Ok(appended) => *sent = Some((leader, appended)),
                // Any other refusal says that the partition has already seen a later marker.
                Err(refusal) => return refusal.error != ErrorCode::NotEnoughReplicas,
            }
        }
    }
}
