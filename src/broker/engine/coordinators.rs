//! Which brokers are the coordinators, and what a coordinator loses when it moves.

use std::collections::BTreeSet;

use super::Engine;
use crate::model::kafka::{
    BrokerId, COORDINATOR_PARTITIONS, CoordinatorType, coordinator_partition,
};

const KINDS: [CoordinatorType; 2] = [CoordinatorType::Group, CoordinatorType::Transaction];
/// That of Kafka's internal topics.
const REPLICATION_FACTOR: usize = 3;

/// Stands for the leader of one partition of an internal topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Coordinator {
    pub broker: BrokerId,
    pub epoch: i32,
    /// The other replicas follow it round the ring.
    preferred: BrokerId,
}

impl Coordinator {
    pub(super) fn new(broker: BrokerId) -> Self {
        Self {
            broker,
            epoch: 0,
            preferred: broker,
        }
    }

    fn hand_over(&mut self, broker: BrokerId) {
        self.broker = broker;
        self.epoch = self.epoch.saturating_add(1);
    }
}

impl Engine {
    pub(super) fn assign_coordinator(
        &mut self,
        kind: CoordinatorType,
        partition: i32,
        broker: BrokerId,
    ) {
        let coordinator = &mut self.brokers.coordinators[kind as usize][partition as usize];
        coordinator.preferred = broker;
        coordinator.hand_over(broker);
        self.load_coordinators(kind, &BTreeSet::from([partition]));
    }

    /// After a broker has stopped or failed over, or has `started`.
    pub(super) fn review_coordinators(&mut self, started: Option<BrokerId>) {
        self.elect_coordinators(|engine, coordinator| {
            let mut ring = engine.brokers.ring_from(coordinator.preferred);
            match engine.brokers.get(coordinator.broker)?.listed {
                true => started.filter(|id| *id == coordinator.broker),
                false => ring.find(|broker| broker.running).map(|broker| broker.id),
            }
        });
    }

    pub(super) fn return_coordinators(&mut self) {
        self.elect_coordinators(|engine, coordinator| {
            let preferred = coordinator.preferred;
            let returns = coordinator.broker != preferred && engine.brokers.is_running(preferred);
            returns.then_some(preferred)
        });
    }

    fn elect_coordinators(&mut self, successor: impl Fn(&Self, Coordinator) -> Option<BrokerId>) {
        for kind in KINDS {
            let mut elected = BTreeSet::new();
            for partition in 0..COORDINATOR_PARTITIONS {
                if let Some(broker) = successor(self, self.brokers.coordinator_at(kind, partition))
                {
                    self.brokers.coordinators[kind as usize][partition as usize].hand_over(broker);
                    elected.insert(partition);
                }
            }
            self.load_coordinators(kind, &elected);
        }
    }

    /// The `elected` ones begin with what Kafka would have stored. No time runs out where nobody could act on it.
    fn load_coordinators(&mut self, kind: CoordinatorType, elected: &BTreeSet<i32>) {
        let is_elected = |id: &str| elected.contains(&coordinator_partition(id));
        let partitions = 0..COORDINATOR_PARTITIONS;
        match kind {
            CoordinatorType::Group => {
                let brokers = &self.brokers;
                let is_away = |id: &str| !brokers.is_running(brokers.coordinator(kind, id).broker);
                self.groups.unload(is_away);
                self.groups.load(is_elected, &mut self.out);
            }
            CoordinatorType::Transaction => {
                let stalled = partitions.filter(|partition| !self.can_store(kind, *partition));
                let stalled = stalled.collect();
                self.transactions.load(is_elected, stalled, self.out.now);
            }
        }
    }

    /// Whether every partition and coordinator can go on without any one broker.
    pub(super) fn can_lose_a_broker(&self) -> bool {
        let min_isr = self
            .config
            .offsets_min_isr
            .max(self.config.transaction_min_isr);
        let mut partitions = self.topics.partitions();
        self.brokers.iter().len().min(REPLICATION_FACTOR) > min_isr.max(1)
            && partitions.all(|it| it.replicas().len() > it.min_isr())
    }

    /// Whether this coordinator runs, with enough replicas for a write.
    pub(super) fn can_store(&self, kind: CoordinatorType, partition: i32) -> bool {
        let coordinator = self.brokers.coordinator_at(kind, partition);
        let min_isr = match kind {
            CoordinatorType::Group => self.config.offsets_min_isr,
            CoordinatorType::Transaction => self.config.transaction_min_isr,
        };
        let replicas = || {
            self.brokers
                .ring_from(coordinator.preferred)
                .take(REPLICATION_FACTOR)
        };
        let in_sync = replicas().filter(|broker| broker.listed).count();
        self.brokers.is_running(coordinator.broker)
            && in_sync.max(1) >= min_isr.min(replicas().count())
    }
}
