//! Carries each decided transaction's markers to its partitions, until all are replicated.

use std::collections::BTreeMap;

use super::Engine;
use super::brokers::Coordinator;
use crate::broker::partition::Appended;
use crate::model::kafka::{
    BrokerId, COORDINATOR_PARTITIONS, CoordinatorType, ErrorCode, Name, OFFSETS_TOPIC, Producer,
    Refusal, TopicPartition,
};
use crate::model::records::batch::Marker;

#[derive(Default)]
pub(super) struct Markers {
    hold_all: bool,
    /// The ids that are an exception to `hold_all`, or agree with it by name.
    hold: BTreeMap<Name, bool>,
    deliveries: BTreeMap<Name, Delivery>,
}

/// One coordinator's progress with one transaction.
struct Delivery {
    coordinator: Coordinator,
    /// The partitions still owed a marker, with the marker that awaits replication, if any.
    owed: BTreeMap<TopicPartition, Option<(BrokerId, Appended)>>,
}

impl Markers {
    pub(super) fn hold(&mut self, transactional_id: Option<&str>, held: bool) {
        match transactional_id {
            Some(id) => drop(self.hold.insert(id.into(), held)),
            None => (self.hold_all, self.hold) = (held, BTreeMap::new()),
        }
    }

    pub(super) fn is_held(&self, transactional_id: &str) -> bool {
        self.hold
            .get(transactional_id)
            .copied()
            .unwrap_or(self.hold_all)
    }
}

impl Engine {
    /// Takes every decided transaction as far as it can go now.
    pub(crate) fn deliver_markers(&mut self) {
        let free = self
            .transactions
            .prepared()
            .filter(|transaction| !self.markers.is_held(&transaction.id));
        for id in free
            .map(|transaction| transaction.id.clone())
            .collect::<Vec<_>>()
        {
            let coordinator = self.brokers.coordinator(CoordinatorType::Transaction, &id);
            let Some(transaction) = self
                .transactions
                .get(&id)
                .filter(|_| self.brokers.is_running(coordinator.broker))
            else {
                continue;
            };
            let marker = Marker {
                producer: transaction.producer,
                committed: transaction.decision() == Some(true),
                coordinator_epoch: coordinator.epoch,
            };
            let v2 = transaction.v2;
            // A new coordinator cannot know what the last one sent, so it sends every marker again.
            let mut delivery = self
                .markers
                .deliveries
                .remove(&id)
                .filter(|delivery| delivery.coordinator == coordinator)
                .unwrap_or_else(|| Delivery {
                    coordinator,
                    owed: transaction
                        .partitions
                        .iter()
                        .map(|partition| (partition.clone(), None))
                        .collect(),
                });
            delivery
                .owed
                .retain(|partition, sent| !self.deliver_marker(partition, marker, v2, sent));
            if delivery.owed.is_empty() {
                self.transactions.complete(&id, &self.config, &mut self.out);
            } else {
                self.markers.deliveries.insert(id, delivery);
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
            if self
                .brokers
                .coordinator_at(CoordinatorType::Group, id.partition)
                .broker
                != broker
            {
                return Err(ErrorCode::NotLeaderOrFollower.into());
            }
            self.groups.complete_transaction(
                id.partition,
                marker.producer.id,
                marker.committed,
                &mut self.out,
            );
            return Ok(None);
        }
        if !self.topics.partition(id)?.has_replica_on(broker) {
            return Err(ErrorCode::UnknownTopicOrPartition.into());
        }
        if marker.producer.id == Producer::NONE.id || marker.producer.epoch < 0 {
            return Err(
                ErrorCode::UnknownServerError.because("a marker needs a producer id and an epoch")
            );
        }
        // A marker that ends a transaction is always let in, or a full cluster could never be freed.
        let ends_one = self
            .topics
            .partition(id)?
            .log()
            .producers()
            .has_open_transaction(marker.producer.id);
        if self.memory >= self.max_memory && !ends_one {
            return Err(
                ErrorCode::PolicyViolation.because("klamm's logs have reached --max-memory")
            );
        }
        self.change_partition(id, |partition, out| {
            partition.append_marker(broker, marker, false, true, out)
        })?
        .map(Some)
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
            let running = self.brokers.is_running(
                self.brokers
                    .coordinator_at(CoordinatorType::Group, id.partition)
                    .broker,
            );
            if running {
                self.groups.complete_transaction(
                    id.partition,
                    marker.producer.id,
                    marker.committed,
                    &mut self.out,
                );
            }
            return running;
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
            let Some(leader) = partition
                .running_leader()
                .filter(|_| !partition.under_min_isr())
            else {
                return false;
            };
            match self
                .change_partition(id, |partition, out| {
                    partition.append_marker(leader, marker, v2, false, out)
                })
                .flatten()
            {
                Ok(appended) => *sent = Some((leader, appended)),
                // Any other refusal says that the partition has already seen a later marker.
                Err(refusal) => return refusal.error != ErrorCode::NotEnoughReplicas,
            }
        }
    }
}
