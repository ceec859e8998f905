//! Actions: what a test can do to the cluster, at once or when a rule fires.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fields::{self, Field, fields, kinds};
use crate::model::error::Error;
use crate::model::input::Flaw;

fields! {
    /// Something done to the cluster, with [`Cluster::act`](crate::Cluster::act)
    /// or from a fault's [`then`](crate::Fault::then).
    ///
    /// ```
    /// use klamm::Action;
    ///
    /// let action = Action::elect_leader().topic("orders").partition(0).broker(2);
    /// assert_eq!(action, "elect-leader topic=orders partition=0 broker=2".parse()?);
    /// # Ok::<(), klamm::Error>(())
    /// ```
    Action, verb: Verb {
        /// The topic to act on.
        topic(impl Into<String>): String,
        /// The partition to act on. Where one is needed, it may be left out if the topic has no other.
        partition(i32): i32,
        /// How many partitions a new topic has.
        partitions(i32): i32,
        /// How many replicas each of them has.
        replicas(i32): i32,
        /// The brokers of each of them; the first leads.
        assignment(impl Into<Vec<i32>>): Vec<i32>,
        config: BTreeMap<String, String>,
        /// The transactional id to act on.
        transactional_id(impl Into<String>): String,
        /// The group to act on.
        group(impl Into<String>): String,
        /// Only the members with this client id.
        client_id(impl Into<String>): String,
        /// The process to act on, under `klamm run` and `klamm sweep`: `command`, or one such as `service1/0`.
        process(impl Into<String>): String,
        /// The dependency to act on, by the variable of its `--proxy`. Left out, it means all.
        proxy(impl Into<String>): String,
        /// Also evicts the frozen process from its groups, and thaws it once the other instances have overtaken it.
        zombie(bool): bool,
        /// How many milliseconds pass between SIGTERM and SIGKILL.
        grace_ms(u32): u32,
        /// With `false`, a stopped process stays away until `start-client`.
        restart(bool): bool,
        /// Kills the process as soon as it has committed an offset, and after `after_ms` at the latest.
        at_commit(bool): bool,
        /// Every partition of the topic, every instance of the service in turn, or all the input that is left.
        all(bool): bool,
        flaw: Flaw,
        /// The broker to act on, or to move to.
        broker(i32): i32,
        /// With `false`, a stopped broker stays in Metadata and keeps its leaders and coordinators.
        failover(bool): bool,
        /// For how many milliseconds it does so, before the failover.
        failover_ms(u32): u32,
        /// The new in-sync replicas.
        isr(impl Into<Vec<i32>>): Vec<i32>,
        /// Allows a leader from outside the ISR, which can lose acknowledged records.
        /// A broker that stops so is killed, and is no eligible leader when it returns.
        unclean(bool): bool,
        /// Elects the present leader again, so that only its epoch changes.
        same(bool): bool,
        /// The id of the rule whose requests are released.
        fault(u64): u64,
        /// Waits this many milliseconds first. Every action takes it.
        after_ms(u32): u32,
    }
}

kinds!(Action, Verb {
    /// Creates `topic`, with `partitions`, `replicas` or `assignment`, and `config`.
    CreateTopic "create-topic" create_topic [topic partitions replicas assignment config],
    /// Stops `broker`: its connections close, its port refuses, its data stays.
    StopBroker "stop-broker" stop_broker [broker failover failover_ms unclean],
    /// Starts `broker` again on its port.
    StartBroker "start-broker" start_broker [broker],
    /// Stops `broker` from fetching: everywhere, or only `topic` or its `partition`.
    PauseFollower "pause-follower" pause_follower [broker topic partition],
    /// Lets `broker` fetch again.
    ResumeFollower "resume-follower" resume_follower [broker topic partition],
    /// One fetch by the paused `broker`: the leader learns where it stood, then it copies the rest.
    StepFollower "step-follower" step_follower [broker topic partition],
    /// Sets a partition's `isr`. Replicas left out stay paused until they are resumed.
    SetIsr "set-isr" set_isr [topic partition isr],
    /// Makes `broker`, or the next eligible one, a partition's leader under a new epoch.
    ElectLeader "elect-leader" elect_leader [topic partition broker unclean same all],
    /// Leaves a partition without a leader, as when all its replicas are down. What is left out means any.
    RemoveLeader "remove-leader" remove_leader [topic partition],
    /// Elects a leader for each partition that has none.
    RestoreLeaders "restore-leaders" restore_leaders [],
    /// Gives `topic` one more partition. What is left of its `--input` is written at once, new keys to that one.
    AddPartition "add-partition" add_partition [topic],
    /// Moves the coordinator of `transactional_id` or `group` to `broker`, or to the next running one.
    MoveCoordinator "move-coordinator" move_coordinator [transactional_id group broker],
    /// Keeps the transactions of `transactional_id`, or all, between their decision and their markers.
    HoldMarkers "hold-markers" hold_markers [transactional_id],
    /// Lets held markers go.
    ReleaseMarkers "release-markers" release_markers [transactional_id],
    /// Applies the requests that the rule `fault` holds.
    Release "release" release [fault],
    /// Times out the open transaction of `transactional_id` now.
    ExpireTransaction "expire-transaction" expire_transaction [transactional_id],
    /// Times out the sessions of the members of `group` now, or only of those with `client_id` or in `process`.
    ExpireMembers "expire-members" expire_members [group client_id process],
    /// Makes the members of `group` rebalance, as when another joins and leaves again.
    Rebalance "rebalance" rebalance [group],
    /// Expires a partition's producer state now, except where a transaction is open.
    ForgetProducers "forget-producers" forget_producers [topic partition],
    /// Runs one round of Kafka's cleaner now, on a compacted `topic` or only on its `partition`.
    Compact "compact" compact [topic partition],
    /// Kills a `process` that `klamm run` or `klamm sweep` runs, and starts it again.
    CrashClient "crash-client" crash_client [process at_commit],
    /// Sends a service's `process` SIGTERM, and SIGKILL after `grace_ms`, and starts it again.
    StopClient "stop-client" stop_client [process grace_ms restart all],
    /// Starts each process that was stopped without a restart.
    StartClient "start-client" start_client [],
    /// Stops such a `process` where it is, as a long pause would. Its requests wait with it.
    FreezeClient "freeze-client" freeze_client [process zombie],
    /// Lets a frozen `process` go on.
    ThawClient "thaw-client" thaw_client [process],
    /// Writes the next instalment of each `--input` now, or `all` that is left.
    WriteInput "write-input" write_input [all],
    /// Writes what is left of `topic`'s `--input`, and amid it a record with this `flaw`.
    WriteBadRecord "write-bad-record" write_bad_record [topic flaw],
    /// Closes the connections to the dependency of `proxy`, and refuses new ones.
    StopDependency "stop-dependency" stop_dependency [proxy],
    /// Takes connections to it again.
    StartDependency "start-dependency" start_dependency [proxy],
    /// Ends the faults: the rules so far fire no more, brokers start, followers resume and markers are released.
    Heal "heal" heal [],
});

impl Verb {
    pub(crate) fn strikes_a_process(self) -> bool {
        matches!(
            self,
            Self::CrashClient | Self::StopClient | Self::FreezeClient | Self::ThawClient
        )
    }

    pub(crate) fn strikes_a_dependency(self) -> bool {
        matches!(self, Self::StopDependency | Self::StartDependency)
    }

    /// Whether only `klamm run` and `klamm sweep` have what it acts on.
    pub(crate) fn needs_supervision(self) -> bool {
        self.strikes_a_process()
            || matches!(
                self,
                Self::StartClient | Self::WriteInput | Self::WriteBadRecord
            )
    }
}

impl Action {
    /// Adds one setting to a new topic's config.
    pub fn config(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.config
            .get_or_insert_default()
            .insert(name.into(), value.to_string());
        self
    }

    pub(crate) fn takes(&self, field: &str) -> bool {
        field == "after_ms" || self.verb.own_fields().contains(&field)
    }

    fn check_field(&self, field: &str) -> Result<(), Error> {
        let taken = [self.verb.own_fields(), &["after_ms"]].concat();
        fields::check_field(self.verb.name(), field, &taken, Self::FIELDS)
    }

    pub(crate) fn needs<T>(&self, field: &str, value: Option<T>) -> Result<T, Error> {
        value.ok_or_else(|| Error::invalid(format!("{} needs {field}=…", self.verb)))
    }

    /// Refuses what is mistaken whatever the state of the cluster.
    /// In a rule's `then`, `from_rule` are the fields that the rule can fill in when it fires.
    pub(crate) fn check(&self, from_rule: Option<&[&str]>) -> Result<(), Error> {
        let mut present = from_rule.unwrap_or_default().to_vec();
        for (field, _) in self.given() {
            self.check_field(field)?;
            present.push(field);
        }
        if self.failover == Some(false) && self.failover_ms.is_some() {
            return Err(Error::invalid(
                "stop-broker takes failover=false or failover_ms, not both",
            ));
        }
        if self.at_commit == Some(true) && self.after_ms.is_none_or(|ms| ms == 0) {
            return Err(Error::invalid("at_commit needs after_ms, the longest wait"));
        }
        if self.verb == Verb::Heal && from_rule.is_some() {
            return Err(Error::invalid("heal is for the test to do, not for a rule"));
        }
        let needed: &[&str] = match self.verb {
            Verb::PauseFollower | Verb::ResumeFollower if from_rule.is_none() => &["broker"],
            Verb::StepFollower => &["broker", "topic"],
            Verb::SetIsr if from_rule.is_none() => &["isr", "topic"],
            Verb::SetIsr
            | Verb::CreateTopic
            | Verb::ElectLeader
            | Verb::AddPartition
            | Verb::ForgetProducers
            | Verb::Compact => &["topic"],
            Verb::ExpireTransaction => &["transactional_id"],
            Verb::ExpireMembers | Verb::Rebalance => &["group"],
            Verb::WriteBadRecord => &["topic", "flaw"],
            Verb::Release => &["fault"],
            _ => &[],
        };
        match needed.iter().find(|field| !present.contains(field)) {
            Some(missing) => self.needs(missing, None),
            None => Ok(()),
        }
    }
}
