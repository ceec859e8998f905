//! The cluster's state. It routes effects and deadlines between the partitions and the two coordinators.

mod actions;
mod brokers;
mod coordinators;
mod entities;
mod groups;
mod input;
mod layout;
mod logins;
mod markers;
mod processes;
mod racks;
mod reassignments;
mod records;
mod shares;
mod topics;
mod transactions;
mod view;

pub(crate) use brokers::{Broker, Brokers, Shutdown};
pub(crate) use groups::EachResult;
pub(crate) use layout::{Layout, ReplicaAssignment};
pub(crate) use processes::Processes;
pub(crate) use topics::Topics;
pub(crate) use transactions::{TxnCaller, VerificationMode};
pub(crate) use view::BatchView;

use std::collections::BTreeMap;

use crate::broker::authorizer::Authorizer;
use crate::broker::deadlines::Deadlines;
use crate::broker::group::GroupCoordinator;
use crate::broker::outbox::{Outbox, Watch};
use crate::broker::partition::Partition;
use crate::broker::sasl::Logins;
use crate::broker::share::Shares;
use crate::broker::txn::TxnCoordinator;
use crate::model::config::{BrokerConfig, Entity, Quotas};
use crate::model::kafka::{Address, Name, Refusal, TopicPartition};
use crate::model::process::Process;
use crate::model::security::User;
use crate::model::time::{Moment, Time};

/// Kafka's interval between sweeps for expired producers. Expiring them on the dot would forget
/// a producer of old timestamps between a send and its retry, which Kafka almost never does.
const PRODUCER_SWEEP_MS: i64 = 600_000;

/// Where the brokers are, and who comes to them.
pub(crate) struct Site<'a> {
    /// Each broker's, for each listener.
    pub addresses: &'a [Vec<Address>],
    pub racks: &'a [Name],
    pub processes: &'a [Process],
    pub users: &'a [User],
}

/// Others read it through `&self`, and change it only through methods named for what they do.
pub(crate) struct Engine {
    config: BrokerConfig,
    brokers: Brokers,
    topics: Topics,
    transactions: TxnCoordinator,
    groups: GroupCoordinator,
    shares: Shares,
    quotas: BTreeMap<Entity, Quotas>,
    processes: Processes,
    logins: Logins,
    authorizer: Option<Authorizer>,
    out: Outbox,
    /// False only within [`Engine::without_replication`].
    replicating: bool,
    /// Set for one clean run of a sweep, whose program is to get its input slowly.
    pub rations_fetches: bool,
    /// Whether it has `--input` or services, whose share groups then begin at the start by default.
    has_input: bool,
    /// Why a write was refused for want of room, if one was.
    pub overflow: Option<String>,
    markers: markers::Markers,
    partition_deadlines: Deadlines<TopicPartition>,
    last_producer_sweep: Time,
    last_imbalance_check: Time,
    memory: usize,
    max_memory: usize,
}

impl Engine {
    pub(crate) fn new(
        config: BrokerConfig,
        site: &Site<'_>,
        seed: u64,
        max_memory: usize,
        now: Moment,
    ) -> Self {
        let mut out = Outbox::new(now);
        out.warnings.once(config.warnings());
        let names = site.processes.iter().map(|it| it.name.as_str().into());
        out.trace.processes = names.collect();
        let instances = site.processes.iter().filter(|it| it.service() == Some(0));
        Self {
            markers: markers::Markers::new(config.timing),
            transactions: TxnCoordinator::new(&config),
            groups: GroupCoordinator::new(config.group.clone(), seed, instances.count()),
            brokers: Brokers::new(config.first_broker, site.addresses, site.racks),
            authorizer: config.authorizer.clone().map(Authorizer::new),
            config,
            topics: Topics::new(seed),
            shares: Shares::default(),
            quotas: BTreeMap::new(),
            processes: Processes::new(site.processes),
            logins: Logins::new(site.users, seed),
            out,
            replicating: true,
            rations_fetches: false,
            has_input: site.processes.iter().any(|it| it.instance.is_some()),
            overflow: None,
            partition_deadlines: Deadlines::default(),
            last_producer_sweep: now.time,
            last_imbalance_check: now.time,
            memory: 0,
            max_memory,
        }
    }

    pub(crate) fn config(&self) -> &BrokerConfig {
        &self.config
    }

    pub(crate) fn brokers(&self) -> &Brokers {
        &self.brokers
    }

    pub(crate) fn topics(&self) -> &Topics {
        &self.topics
    }

    pub(crate) fn groups(&self) -> &GroupCoordinator {
        &self.groups
    }

    pub(crate) fn transactions(&self) -> &TxnCoordinator {
        &self.transactions
    }

    pub(crate) fn processes(&self) -> &Processes {
        &self.processes
    }

    pub(crate) fn now(&self) -> Time {
        self.out.now
    }

    /// The wall clock.
    pub(crate) fn timestamp(&self) -> i64 {
        self.out.timestamp
    }

    /// For the server, which sets the clocks and carries the effects away. Not for handlers.
    pub(super) fn outbox(&self) -> &Outbox {
        &self.out
    }

    pub(super) fn outbox_mut(&mut self) -> &mut Outbox {
        &mut self.out
    }

    /// No follower copies what `work` writes, until the partition next changes.
    pub(super) fn without_replication<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.replicating, false);
        let result = work(self);
        self.replicating = before;
        result
    }

    /// The one way to change a partition: afterwards its followers catch up, and whatever waits on it is woken.
    fn change_partition<T>(
        &mut self,
        id: &TopicPartition,
        change: impl FnOnce(&mut Partition, &mut Outbox) -> T,
    ) -> Result<T, Refusal> {
        let partition = self.topics.partition_mut(id)?;
        self.memory -= partition.log().memory();
        let result = change(partition, &mut self.out);
        if self.replicating {
            partition.replicate(&mut self.out);
        }
        self.memory += partition.log().memory();
        let deadline = partition.next_deadline(self.config.replica_lag_time_max_ms, &self.out);
        self.partition_deadlines.set(&partition.id, deadline);
        self.out.wake(Watch::Partition(partition.id.clone()));
        Ok(result)
    }

    /// Changes every partition of one topic, or of all.
    fn change_partitions(
        &mut self,
        topic: Option<&str>,
        mut change: impl FnMut(&mut Partition, &mut Outbox),
    ) {
        for id in self.topics.partition_ids(topic) {
            self.change_partition(&id, &mut change)
                .expect("it was just listed");
        }
    }

    pub(crate) fn total_and_free_memory(&self) -> [usize; 2] {
        [self.max_memory, self.max_memory.saturating_sub(self.memory)]
    }

    fn next_producer_sweep(&self) -> Time {
        let interval_ms = (self.config.producer_id_expiration_ms / 4).clamp(10, PRODUCER_SWEEP_MS);
        self.last_producer_sweep.after(interval_ms)
    }

    fn next_imbalance_check(&self) -> Option<Time> {
        Some(
            self.last_imbalance_check
                .after(self.config.imbalance_check_ms?),
        )
    }

    /// When [`Engine::sweep`] next has work.
    pub(super) fn next_sweep(&self) -> Time {
        let producers = self.next_producer_sweep();
        self.next_imbalance_check()
            .map_or(producers, |check| check.min(producers))
    }

    /// When [`Engine::expire`] next has work.
    pub(super) fn next_deadline(&self) -> Option<Time> {
        let deadlines = [
            self.partition_deadlines.earliest(),
            self.transactions.next_deadline(),
            self.groups.next_deadline(),
            self.shares.next_deadline(),
            self.brokers.next_deadline(),
            self.next_markers(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Does all that is due at `out.now`.
    pub(crate) fn expire(&mut self) {
        let now = self.out.now;
        let lag_ms = self.config.replica_lag_time_max_ms;
        self.expire_brokers();
        while let Some(id) = self.partition_deadlines.pop_due(now) {
            let [_, room] = self.total_and_free_memory();
            self.change_partition(&id, |partition, out| {
                partition.expire(lag_ms, out);
                partition.clean_if_due(room, out);
            })
            .expect("a deadline goes with its partition");
        }
        self.transactions.expire(&mut self.out);
        self.groups.expire(&mut self.out);
        self.expire_locks();
    }

    /// Does the periodic work that is due.
    pub(super) fn sweep(&mut self) {
        let now = self.out.now;
        if self.next_producer_sweep() <= now {
            self.sweep_producers();
        }
        if self.next_imbalance_check().is_some_and(|due| due <= now) {
            self.last_imbalance_check = now;
            self.return_coordinators();
            self.change_partitions(None, Partition::elect_preferred);
        }
    }

    /// Forgets idle producers.
    /// It also renews every partition's deadline, which a jump of the wall clock may have moved.
    fn sweep_producers(&mut self) {
        self.last_producer_sweep = self.out.now;
        let expiration_ms = self.config.producer_id_expiration_ms;
        let last_heard_of = self.out.timestamp.saturating_sub(expiration_ms);
        self.change_partitions(None, |partition, out| {
            partition.expire_producers(last_heard_of, out)
        });
    }
}
