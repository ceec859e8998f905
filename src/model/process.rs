//! The processes of a program under test. Each has listeners of its own, which tell its connections apart.

use std::collections::{BTreeMap, BTreeSet};

use super::input::Feed;
use super::kafka::{Name, Offset, ProcessId, TopicPartition};

/// Between SIGTERM and SIGKILL in a deploy, as Kubernetes has it.
pub(crate) const GRACE_MS: u32 = 30_000;

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub name: String,
    /// Its service and its instance, both from 0. `None` for COMMAND.
    pub instance: Option<(usize, u16)>,
}

impl Process {
    pub(crate) fn command() -> Self {
        Self {
            name: "command".into(),
            instance: None,
        }
    }

    pub(crate) fn of_service(service: usize, instance: u16) -> Self {
        Self {
            name: format!("{}/{instance}", service_name(service)),
            instance: Some((service, instance)),
        }
    }

    pub(crate) fn service(&self) -> Option<usize> {
        self.instance.map(|(service, _)| service)
    }
}

pub(crate) fn service_name(service: usize) -> String {
    format!("service{}", service + 1)
}

/// What the cluster has decided for a process. Whoever supervises it makes that true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Running,
    /// Its requests wait until it is thawed.
    Frozen,
    /// Frozen and evicted, until the other instances have overtaken it.
    Zombie,
    /// It is to be killed. Nothing of it is read or answered.
    Crashed,
    /// It gets SIGTERM, and SIGKILL after its grace.
    Stopping {
        grace_ms: u32,
        restarts: bool,
    },
    /// For good, unless it is a service's and `start-client` comes.
    Ended,
}

impl Condition {
    pub(crate) fn is_frozen(self) -> bool {
        matches!(self, Self::Frozen | Self::Zombie)
    }

    /// Whether its requests are read and applied.
    pub(crate) fn is_served(self) -> bool {
        matches!(self, Self::Running | Self::Stopping { .. })
    }
}

/// What the cluster knows of how far a program's work has come.
#[derive(Default)]
pub(crate) struct Standing {
    /// By process.
    pub conditions: Vec<Condition>,
    /// For every partition: the offset after its last committed record, or 0 if it has none.
    pub ends: BTreeMap<TopicPartition, Offset>,
    pub feeds: Vec<Feed>,
    pub input_changes: InputChanges,
    /// Whether every partition and coordinator can go on without any one broker.
    pub can_lose_a_broker: bool,
    /// The topics that Metadata requests have made.
    pub auto_created: Vec<Name>,
    pub groups: BTreeMap<Name, GroupStanding>,
    /// The transactions that have not ended, and whose producers live.
    pub transactions: Vec<(Name, ProcessId)>,
    /// The processes that have closed their last connection themselves.
    pub signed_off: BTreeSet<ProcessId>,
    /// Whether a fault is still running its course.
    pub is_disturbed: bool,
    /// Whether a consumer has waited behind the transaction of a dead process, which was then timed out.
    pub has_hurried_an_orphan: bool,
}

/// What actions have made of the input.
#[derive(Clone, Default)]
pub(crate) struct InputChanges {
    pub added_partitions: BTreeSet<TopicPartition>,
    pub bad_records: BTreeSet<(TopicPartition, Offset)>,
    /// Whether a program may have no need of what one of those lacks.
    pub may_be_usable: bool,
}

impl InputChanges {
    /// Whether input may lie elsewhere than in a clean run.
    pub(crate) fn any(&self) -> bool {
        self.added_partitions.len() + self.bad_records.len() > 0
    }
}

pub(crate) struct GroupStanding {
    pub is_stable: bool,
    pub generation: i32,
    /// Each member's process, and its partitions.
    pub members: Vec<(ProcessId, Vec<TopicPartition>)>,
    pub subscriptions: BTreeSet<Name>,
    /// Of a share group: below these, all is acknowledged.
    pub offsets: BTreeMap<TopicPartition, Offset>,
    /// Only of a share group: below these, no record waits for a member.
    pub handed_out: BTreeMap<TopicPartition, Offset>,
    /// Whether it is a share group that klamm, and no config, lets begin at the start.
    pub is_start_assumed: bool,
    /// The processes that hold a share group's locks.
    pub holders: BTreeSet<ProcessId>,
    /// How often a share group's member has given records back.
    pub unlocks: u64,
}

impl Standing {
    pub(crate) fn ends_of(
        &self,
        topic: &Name,
    ) -> impl Iterator<Item = (&TopicPartition, Offset)> + use<'_> {
        let nth = |partition| TopicPartition::new(topic.clone(), partition);
        self.ends
            .range(nth(0)..=nth(i32::MAX))
            .map(|(id, end)| (id, *end))
    }
}

impl GroupStanding {
    pub(crate) fn lag(&self, id: &TopicPartition, end: Offset) -> Offset {
        let committed = self
            .offsets
            .get(id)
            .map_or(0, |offset| (*offset).clamp(0, end));
        end - committed
    }
}
