//! What a test can see of the cluster. These are also the JSON of `/v1/state` and `/v1/records`.

use serde::{Deserialize, Serialize};

use super::kafka::TopicPartition;

/// The whole cluster at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct State {
    /// By id.
    pub brokers: Vec<BrokerState>,
    /// By topic and number.
    pub partitions: Vec<PartitionState>,
    /// By transactional id.
    pub transactions: Vec<TransactionState>,
    /// By group id.
    pub groups: Vec<GroupState>,
}

impl State {
    /// Finds one partition.
    pub fn partition(&self, topic: &str, partition: i32) -> Option<&PartitionState> {
        self.partitions
            .iter()
            .find(|state| state.topic == topic && state.partition == partition)
    }

    /// Finds one transactional id.
    pub fn transaction(&self, transactional_id: &str) -> Option<&TransactionState> {
        self.transactions
            .iter()
            .find(|state| state.transactional_id == transactional_id)
    }
}

/// One broker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BrokerState {
    /// From 1.
    pub id: i32,
    /// The `host:port` that clients are given.
    pub address: String,
    /// False while it is stopped.
    pub running: bool,
}

/// One partition. Its offsets are the leader's, or the last leader's while there is none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionState {
    /// The topic.
    pub topic: String,
    /// Its number within the topic.
    pub partition: i32,
    /// The broker that leads it.
    pub leader: Option<i32>,
    /// Rises with each change of leader.
    pub leader_epoch: i32,
    /// The in-sync replicas.
    pub isr: Vec<i32>,
    /// The first offset that has not been deleted.
    pub log_start_offset: i64,
    /// The offset that the next record will get.
    pub log_end_offset: i64,
    /// Consumers see the records below this.
    pub high_watermark: i64,
    /// Consumers with `read_committed` see the records below this.
    pub last_stable_offset: i64,
    /// The transactions with records here and no marker yet, oldest first.
    pub open_transactions: Vec<OpenTransaction>,
    /// In assignment order, the leader included.
    pub replicas: Vec<ReplicaState>,
}

/// A transaction as one partition knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenTransaction {
    /// `None` if no coordinator knows its producer.
    pub transactional_id: Option<String>,
    /// Its producer.
    pub producer_id: i64,
    /// The offset of its first record here.
    pub first_offset: i64,
}

/// One broker's copy of a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplicaState {
    /// The broker that holds it.
    pub broker: i32,
    /// Where its log really ends.
    pub log_end_offset: i64,
    /// Where the leader believes that it ends; `None` until it has fetched from this leader.
    pub known_to_leader: Option<i64>,
    /// Whether `pause-follower` or `set-isr` holds it back.
    pub paused: bool,
}

/// A transactional id as its coordinator knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TransactionState {
    /// The id.
    pub transactional_id: String,
    /// `Empty`, `Ongoing`, `PrepareCommit`, `PrepareAbort`, `CompleteCommit` or `CompleteAbort`.
    pub state: String,
    /// Its current producer.
    pub producer_id: i64,
    /// That producer's epoch; lower ones are fenced.
    pub producer_epoch: i16,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// The partitions in its current transaction, each as `topic/partition`.
    pub partitions: Vec<String>,
    /// Whether `hold-markers` applies to it.
    pub markers_held: bool,
    /// Its producer's `transaction.timeout.ms`.
    #[serde(default)]
    pub timeout_ms: i32,
}

/// One offset of the leader's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its offset.
    pub offset: i64,
    /// Its key; `None` for null, and for a marker.
    pub key: Option<Vec<u8>>,
    /// Its value; `None` for null, and for a marker.
    pub value: Option<Vec<u8>>,
    /// In order, repeated names included.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// `None` for a producer without idempotence.
    pub producer_id: Option<i64>,
    /// For a marker, whether it commits.
    pub commits: Option<bool>,
    /// Whether a `read_committed` consumer can get it now.
    pub visible: bool,
    /// Where it stands.
    pub status: Status,
}

/// Where a [`Record`] stands: the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It is a commit or abort marker.
    Marker,
    /// It is at or above the high watermark.
    Unreplicated,
    /// Its transaction has no replicated marker yet.
    Open,
    /// Its transaction was aborted.
    Aborted,
    /// It is a plain record, or its transaction was committed.
    Committed,
}

/// A consumer group or a share group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupState {
    /// The group id.
    pub group: String,
    /// `classic`, `consumer` for the protocol of KIP-848, or `share`.
    pub protocol: String,
    /// Kafka's name for its state, such as `Stable`, `PreparingRebalance` or `Reconciling`.
    pub state: String,
    /// The generation of a classic group, or the group epoch.
    pub generation: i32,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// Its members, in the order of their ids.
    pub members: Vec<MemberState>,
    /// Its committed offsets or, for a share group, those below which every record is acknowledged or archived.
    pub offsets: Vec<GroupOffset>,
    /// The offsets that will be committed if their transactions are.
    pub pending_offsets: Vec<GroupOffset>,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemberState {
    /// The member id.
    pub member_id: String,
    /// Its `client.id`.
    pub client_id: String,
    /// Its `group.instance.id`, if it is a static member.
    pub instance_id: Option<String>,
    /// What it was last assigned. Empty for members that are not consumers.
    pub partitions: Vec<AssignedPartition>,
}

/// A partition that a member is assigned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AssignedPartition {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
}

impl AssignedPartition {
    pub(crate) fn of(id: &TopicPartition) -> Self {
        Self {
            topic: id.topic.to_string(),
            partition: id.partition,
        }
    }
}

/// A group's offset in one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupOffset {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The next offset that the group will read.
    pub offset: i64,
}

impl GroupOffset {
    pub(crate) fn of(id: &TopicPartition, offset: i64) -> Self {
        Self {
            topic: id.topic.to_string(),
            partition: id.partition,
            offset,
        }
    }
}
