//! The brokers, and how they stop and start.

use super::Engine;
use super::coordinators::Coordinator;
use crate::broker::deadlines::Deadlines;
use crate::broker::outbox::BrokerChange;
use crate::model::error::Error;
use crate::model::fault::Action;
use crate::model::kafka::{
    Address, BrokerId, COORDINATOR_PARTITIONS, CoordinatorType, Name, coordinator_partition,
};
use crate::model::time::Time;
use crate::observe::trace::EventKind;

pub(crate) struct Broker {
    pub id: BrokerId,
    /// By listener.
    pub addresses: Vec<Address>,
    pub rack: Option<Name>,
    pub running: bool,
    /// Listed in Metadata: running, or stopped without a failover.
    pub listed: bool,
    /// Its followers are paused, also those of partitions yet to be created.
    pub(super) paused: bool,
    /// It is stopped, and did not shut down cleanly.
    is_killed: bool,
}

/// How a broker stops.
#[derive(Clone, Copy)]
pub(crate) struct Shutdown {
    is_kill: bool,
    /// When the controller notices, if it does.
    failover_ms: Option<u32>,
    down_ms: Option<u32>,
}

impl Shutdown {
    pub(super) fn of(action: &Action) -> Self {
        let fails_over = action.failover != Some(false);
        Self {
            is_kill: action.unclean == Some(true),
            failover_ms: fails_over.then_some(action.failover_ms.unwrap_or(0)),
            down_ms: None,
        }
    }

    pub(crate) fn crash(down_ms: Option<u32>) -> Self {
        Self {
            is_kill: true,
            failover_ms: Some(0),
            down_ms,
        }
    }
}

pub(crate) struct Brokers {
    brokers: Vec<Broker>,
    /// By kind, and by the partition of its internal topic.
    pub(super) coordinators: [Vec<Coordinator>; 2],
    restarts: Deadlines<BrokerId>,
    failovers: Deadlines<BrokerId>,
}

impl Brokers {
    /// The brokers take the racks in turn.
    pub(super) fn new(first: BrokerId, addresses: &[Vec<Address>], racks: &[Name]) -> Self {
        let count = addresses[0].len() as i32;
        let broker = |id: BrokerId| {
            let place = (id - first) as usize;
            let own = addresses.iter().map(|all| all[place].clone());
            Broker {
                id,
                addresses: own.collect(),
                rack: racks.iter().cycle().nth(place).cloned(),
                running: true,
                listed: true,
                paused: false,
                is_killed: false,
            }
        };
        let coordinator = |partition| Coordinator::new(partition % count + first);
        let coordinators = Vec::from_iter((0..COORDINATOR_PARTITIONS).map(coordinator));
        Self {
            brokers: (first..first + count).map(broker).collect(),
            coordinators: [coordinators.clone(), coordinators],
            restarts: Deadlines::default(),
            failovers: Deadlines::default(),
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Broker> + Clone {
        self.brokers.iter()
    }

    /// It is beyond the last for an id that no broker has.
    fn place(&self, id: BrokerId) -> usize {
        id.wrapping_sub(self.brokers[0].id) as u32 as usize
    }

    pub(crate) fn get(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(self.place(id))
    }

    pub(crate) fn find(&self, id: BrokerId) -> Result<&Broker, Error> {
        self.get(id).ok_or_else(|| {
            let (first, last) = (self.brokers[0].id, self.brokers[self.brokers.len() - 1].id);
            Error::invalid(format!(
                "there is no broker {id}; the ids are {first} to {last}"
            ))
        })
    }

    /// For an id that [`Brokers::find`] has accepted.
    pub(super) fn known_mut(&mut self, id: BrokerId) -> &mut Broker {
        let place = self.place(id);
        &mut self.brokers[place]
    }

    pub(crate) fn is_running(&self, id: BrokerId) -> bool {
        self.get(id).is_some_and(|broker| broker.running)
    }

    pub(crate) fn is_listed(&self, id: BrokerId) -> bool {
        self.get(id).is_some_and(|broker| broker.listed)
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
        let next = self.ring_from(after).skip(1).find(|broker| broker.running);
        next.map(|broker| broker.id)
    }

    pub(crate) fn coordinator(&self, kind: CoordinatorType, id: &str) -> Coordinator {
        self.coordinator_at(kind, coordinator_partition(id))
    }

    pub(super) fn coordinator_at(&self, kind: CoordinatorType, partition: i32) -> Coordinator {
        self.coordinators[kind as usize][partition as usize]
    }

    /// This broker, and then the others round the ring.
    pub(super) fn ring_from(&self, first: BrokerId) -> impl Iterator<Item = &Broker> {
        let (before, rest) = self.brokers.split_at(self.place(first));
        rest.iter().chain(before)
    }

    /// When a broker is next due to fail over or to start.
    pub(super) fn next_deadline(&self) -> Option<Time> {
        let deadlines = [self.failovers.earliest(), self.restarts.earliest()];
        deadlines.into_iter().flatten().min()
    }
}

impl Engine {
    /// A broker that stopped without a failover can be stopped again with one.
    pub(crate) fn stop_broker(&mut self, id: BrokerId, stop: Shutdown) {
        let broker = self.brokers.known_mut(id);
        broker.is_killed |= stop.is_kill;
        if std::mem::replace(&mut broker.running, false) {
            let change = match stop.failover_ms {
                Some(0) if !stop.is_kill => BrokerChange::ShutDown,
                _ => BrokerChange::CutOff,
            };
            self.out.broker_changes.push((id, change));
        }
        let after = |ms| self.out.now.after(ms);
        self.brokers.restarts.set(&id, stop.down_ms.map(after));
        self.brokers.failovers.set(&id, stop.failover_ms.map(after));
        self.note_stopped(id, stop.failover_ms == Some(0));
    }

    fn note_stopped(&mut self, id: BrokerId, failover: bool) {
        if failover {
            self.brokers.known_mut(id).listed = false;
            self.brokers.failovers.set(&id, None);
        }
        self.review_coordinators(None);
        self.change_partitions(None, |partition, out| {
            partition.broker_stopped(id, failover, out)
        });
    }

    pub(super) fn start_broker(&mut self, id: BrokerId) {
        if self.brokers.is_running(id) {
            return;
        }
        let was_killed = std::mem::take(&mut self.brokers.known_mut(id).is_killed);
        // The controller lets a killed broker in only once it has given up on its last life.
        if was_killed {
            self.note_stopped(id, true);
        }
        let broker = self.brokers.known_mut(id);
        // No restart is that quick, so otherwise it was only cut off.
        let has_restarted = !std::mem::replace(&mut broker.listed, true);
        broker.running = true;
        self.out.broker_changes.push((id, BrokerChange::Started));
        self.brokers.restarts.set(&id, None);
        self.brokers.failovers.set(&id, None);
        self.review_coordinators(Some(id));
        self.change_partitions(None, |partition, out| {
            if has_restarted {
                partition.broker_restarted(id, was_killed);
            }
            partition.broker_started(id, out);
        });
    }

    pub(super) fn expire_brokers(&mut self) {
        while let Some(id) = self.brokers.failovers.pop_due(self.out.now) {
            self.note_stopped(id, true);
        }
        while let Some(id) = self.brokers.restarts.pop_due(self.out.now) {
            self.restart_broker(id);
        }
    }

    /// A start that no action asked for, and that the trace shows as if one had.
    fn restart_broker(&mut self, id: BrokerId) {
        let start = Action::start_broker().broker(id);
        self.out.record(EventKind::action(&start, None));
        self.start_broker(id);
    }

    pub(crate) fn has_paused_followers(&self) -> bool {
        let mut replicas = self.topics.partitions().flat_map(|it| it.replicas());
        replicas.any(|replica| replica.paused)
    }

    /// Starts the brokers, elects leaders, resumes the followers, and releases the markers.
    pub(crate) fn heal(&mut self) {
        self.markers.hold(None, false);
        self.restore_leaders();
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
