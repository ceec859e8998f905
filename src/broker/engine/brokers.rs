//! The brokers, and which of them are the coordinators.

use super::Engine;
use crate::broker::deadlines::Deadlines;
use crate::broker::outbox::{Outbox, Watch};
use crate::model::error::Error;
use crate::model::fault::Action;
use crate::model::kafka::{
    Address, BrokerId, COORDINATOR_PARTITIONS, CoordinatorType, coordinator_partition,
};
use crate::observe::trace::EventKind;

pub(crate) struct Broker {
    pub id: BrokerId,
    /// By listener.
    pub addresses: Vec<Address>,
    pub running: bool,
    /// Listed in Metadata: running, or stopped without a failover.
    pub listed: bool,
    /// Its followers are paused, also those of partitions yet to be created.
    pub(super) paused: bool,
}

/// Stands for the leader of one partition of an internal topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Coordinator {
    pub broker: BrokerId,
    pub epoch: i32,
}

pub(crate) struct Brokers {
    brokers: Vec<Broker>,
    coordinators: [Vec<Coordinator>; 2],
    pub(super) restarts: Deadlines<BrokerId>,
}

impl Brokers {
    pub(super) fn new(addresses: &[Vec<Address>]) -> Self {
        let count = addresses[0].len() as i32;
        let broker = |id: BrokerId| {
            let own = addresses.iter().map(|all| all[id as usize - 1].clone());
            Broker {
                id,
                addresses: own.collect(),
                running: true,
                listed: true,
                paused: false,
            }
        };
        let coordinator = |partition| Coordinator {
            broker: partition % count + 1,
            epoch: 0,
        };
        let coordinators = Vec::from_iter((0..COORDINATOR_PARTITIONS).map(coordinator));
        Self {
            brokers: (1..=count).map(broker).collect(),
            coordinators: [coordinators.clone(), coordinators],
            restarts: Deadlines::default(),
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Broker> + Clone {
        self.brokers.iter()
    }

    pub(crate) fn get(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(usize::try_from(id).ok()?.checked_sub(1)?)
    }

    pub(crate) fn find(&self, id: BrokerId) -> Result<&Broker, Error> {
        self.get(id).ok_or_else(|| {
            let last = self.brokers.len();
            Error::invalid(format!("there is no broker {id}; the ids are 1 to {last}"))
        })
    }

    /// For an id that [`Brokers::find`] has accepted.
    pub(super) fn known_mut(&mut self, id: BrokerId) -> &mut Broker {
        &mut self.brokers[id as usize - 1]
    }

    pub(crate) fn is_running(&self, id: BrokerId) -> bool {
        self.get(id).is_some_and(|broker| broker.running)
    }

    fn running(&self) -> impl Iterator<Item = BrokerId> {
        let running = self.iter().filter(|broker| broker.running);
        running.map(|broker| broker.id)
    }

    /// The broker that clients are sent to for admin requests, or -1. Any broker serves them.
    pub(crate) fn controller(&self) -> BrokerId {
        self.running().next().unwrap_or(-1)
    }

    /// The next running broker after this one, round the ring.
    pub(super) fn next_running(&self, after: BrokerId) -> Option<BrokerId> {
        let others = self.running().filter(|id| *id != after);
        others.min_by_key(|id| (*id < after, *id))
    }

    pub(crate) fn coordinator(&self, kind: CoordinatorType, id: &str) -> Coordinator {
        self.coordinator_at(kind, coordinator_partition(id))
    }

    pub(super) fn coordinator_at(&self, kind: CoordinatorType, partition: i32) -> Coordinator {
        self.coordinators[kind as usize][partition as usize]
    }

    pub(super) fn move_coordinator(
        &mut self,
        kind: CoordinatorType,
        partition: i32,
        broker: BrokerId,
        out: &mut Outbox,
    ) {
        let coordinator = &mut self.coordinators[kind as usize][partition as usize];
        coordinator.broker = broker;
        coordinator.epoch += 1;
        out.wake(Watch::Coordinators);
    }

    /// Moves the coordinators of brokers that have failed over, as far as any broker runs.
    fn fail_over_coordinators(&mut self, out: &mut Outbox) {
        for kind in [CoordinatorType::Group, CoordinatorType::Transaction] {
            for partition in 0..COORDINATOR_PARTITIONS {
                let broker = self.coordinator_at(kind, partition).broker;
                if !self.known_mut(broker).listed
                    && let Some(next) = self.next_running(broker)
                {
                    self.move_coordinator(kind, partition, next, out);
                }
            }
        }
    }
}

impl Engine {
    /// A broker that stopped without a failover can be stopped again with one.
    pub(crate) fn stop_broker(&mut self, id: BrokerId, failover: bool, down_ms: Option<u32>) {
        let broker = self.brokers.known_mut(id);
        broker.listed &= !failover;
        if std::mem::replace(&mut broker.running, false) {
            self.out.broker_changes.push((id, false));
        }
        let restart = down_ms.map(|ms| self.out.now.after(ms));
        self.brokers.restarts.set(&id, restart);
        self.brokers.fail_over_coordinators(&mut self.out);
        self.change_partitions(None, |partition, out| {
            partition.broker_stopped(id, failover, out)
        });
    }

    pub(super) fn start_broker(&mut self, id: BrokerId) {
        let broker = self.brokers.known_mut(id);
        broker.listed = true;
        if !std::mem::replace(&mut broker.running, true) {
            self.out.broker_changes.push((id, true));
        }
        self.brokers.restarts.set(&id, None);
        self.brokers.fail_over_coordinators(&mut self.out);
        self.change_partitions(None, |partition, out| partition.broker_started(id, out));
    }

    /// A start that no action asked for, and that the trace shows as if one had.
    pub(super) fn restart_broker(&mut self, id: BrokerId) {
        let start = Action::start_broker().broker(id);
        self.out.record(EventKind::action(&start, None));
        self.start_broker(id);
    }

    /// Starts the brokers, resumes the followers and the processes, and releases the markers.
    pub(crate) fn heal(&mut self) {
        self.heal_processes();
        self.markers.hold(None, false);
        self.transactions.forget_orphans();
        for id in Vec::from_iter(self.brokers.iter().map(|broker| broker.id)) {
            if !self.brokers.is_running(id) {
                self.restart_broker(id);
            }
            self.brokers.known_mut(id).paused = false;
            self.change_partitions(None, |partition, _| {
                partition.pause_followers(Some(id), false)
            });
        }
    }
}
