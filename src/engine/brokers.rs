//! The brokers, and where the coordinators sit.

use super::Engine;
use crate::deadlines::Deadlines;
use crate::kafka::{
    BrokerId, COORDINATOR_PARTITIONS, ErrorCode, Name, Refusal, coordinator_partition,
};
use crate::{Error, ErrorKind};

/// Where clients are told to find a broker.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub host: Name,
    pub port: u16,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

pub(crate) struct Broker {
    pub id: BrokerId,
    pub address: Address,
    pub running: bool,
    /// Listed in Metadata: running, or stopped without a failover.
    pub listed: bool,
    /// Its followers are paused, also those of partitions yet to be created.
    pub(super) paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coordinator {
    Group,
    Transaction,
}

/// Stands for the leader of one partition of an internal topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub broker: BrokerId,
    pub epoch: i32,
}

pub(crate) struct Brokers {
    brokers: Vec<Broker>,
    seats: [Vec<Seat>; 2],
    pub(super) restarts: Deadlines<BrokerId>,
    /// Brokers that started (true) or stopped, for whoever owns the connections.
    pub transitions: Vec<(BrokerId, bool)>,
    /// Set when a coordinator has moved, for whoever owns the parked replies.
    pub coordinator_moved: bool,
}

impl Brokers {
    pub(super) fn new(addresses: Vec<Address>) -> Self {
        let count = addresses.len() as i32;
        let seats: Vec<Seat> = (0..COORDINATOR_PARTITIONS)
            .map(|index| Seat {
                broker: index % count + 1,
                epoch: 0,
            })
            .collect();
        Self {
            brokers: (1..)
                .zip(addresses)
                .map(|(id, address)| Broker {
                    id,
                    address,
                    running: true,
                    listed: true,
                    paused: false,
                })
                .collect(),
            seats: [seats.clone(), seats],
            restarts: Deadlines::default(),
            transitions: Vec::new(),
            coordinator_moved: false,
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Broker> + Clone {
        self.brokers.iter()
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &Broker> {
        self.iter().filter(|broker| broker.listed)
    }

    pub(crate) fn get(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(usize::try_from(id).ok()?.checked_sub(1)?)
    }

    pub(crate) fn find(&self, id: BrokerId) -> Result<&Broker, Error> {
        let missing = || {
            Error::new(
                ErrorKind::Invalid,
                format!(
                    "there is no broker {id}; the ids are 1 to {}",
                    self.brokers.len()
                ),
            )
        };
        self.get(id).ok_or_else(missing)
    }

    /// For an id that [`Brokers::find`] has accepted.
    pub(super) fn known_mut(&mut self, id: BrokerId) -> &mut Broker {
        &mut self.brokers[id as usize - 1]
    }

    pub(crate) fn is_running(&self, id: BrokerId) -> bool {
        self.get(id).is_some_and(|broker| broker.running)
    }

    /// The broker that clients are sent to for admin requests, or -1. Any broker serves them.
    pub(crate) fn controller(&self) -> BrokerId {
        self.iter()
            .find(|broker| broker.running)
            .map_or(-1, |broker| broker.id)
    }

    /// The next running broker after this one, round the ring.
    pub(super) fn next_running(&self, after: BrokerId) -> Option<BrokerId> {
        let others = self
            .iter()
            .filter(|broker| broker.running && broker.id != after);
        others
            .map(|broker| broker.id)
            .min_by_key(|id| (*id < after, *id))
    }

    pub(crate) fn coordinator(&self, kind: Coordinator, id: &str) -> Seat {
        self.seat(kind, coordinator_partition(id))
    }

    pub(super) fn seat(&self, kind: Coordinator, partition: i32) -> Seat {
        self.seats[kind as usize][partition as usize]
    }

    pub(crate) fn check_group_coordinator(
        &self,
        broker: BrokerId,
        group: &str,
    ) -> Result<(), Refusal> {
        self.check_coordinator(Coordinator::Group, broker, group)
    }

    pub(crate) fn check_transaction_coordinator(
        &self,
        broker: BrokerId,
        transactional_id: &str,
    ) -> Result<(), Refusal> {
        if transactional_id.is_empty() {
            return Err(ErrorCode::InvalidRequest.because("the transactional id is empty"));
        }
        self.check_coordinator(Coordinator::Transaction, broker, transactional_id)
    }

    fn check_coordinator(
        &self,
        kind: Coordinator,
        broker: BrokerId,
        id: &str,
    ) -> Result<(), Refusal> {
        if self.coordinator(kind, id).broker == broker {
            Ok(())
        } else {
            Err(ErrorCode::NotCoordinator.into())
        }
    }

    pub(super) fn move_coordinator(&mut self, kind: Coordinator, partition: i32, broker: BrokerId) {
        let seat = &mut self.seats[kind as usize][partition as usize];
        *seat = Seat {
            broker,
            epoch: seat.epoch + 1,
        };
        self.coordinator_moved = true;
    }

    /// Moves the coordinators of brokers that have failed over, as far as any broker runs.
    fn reseat(&mut self) {
        for kind in [Coordinator::Group, Coordinator::Transaction] {
            for partition in 0..COORDINATOR_PARTITIONS {
                let broker = self.seat(kind, partition).broker;
                if let (false, Some(next)) =
                    (self.known_mut(broker).listed, self.next_running(broker))
                {
                    self.move_coordinator(kind, partition, next);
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
            self.brokers.transitions.push((id, false));
        }
        self.brokers
            .restarts
            .set(&id, down_ms.map(|ms| self.out.now.after(ms)));
        self.brokers.reseat();
        self.change_partitions(None, |partition, out| {
            partition.broker_stopped(id, failover, out)
        });
    }

    pub(super) fn start_broker(&mut self, id: BrokerId) {
        let broker = self.brokers.known_mut(id);
        broker.listed = true;
        if !std::mem::replace(&mut broker.running, true) {
            self.brokers.transitions.push((id, true));
        }
        self.brokers.restarts.set(&id, None);
        self.brokers.reseat();
        self.change_partitions(None, |partition, out| partition.broker_started(id, out));
    }
}
