//! The requests that klamm serves, what each names, and the families of errors that each can carry.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error_code::{
    ADMIN, COORDINATOR, ErrorCode, GROUP, LEADER, LOGIN, PARTITION, READ, SHARE, TXN, WRITE,
};
use crate::model::error::Error;
use crate::model::spelling;

macro_rules! apis {
    ($($name:ident = $key:literal, [$($selector:ident)*], $families:expr;)*) => {
        /// A request of the Kafka protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        #[non_exhaustive]
        #[repr(i16)]
        pub enum Api {
            $(#[doc = concat!("API key ", $key, ".")] $name = $key,)*
        }

        impl Api {
            const ALL: &[Self] = &[$(Self::$name),*];

            /// Which of `topic`, `partition`, `transactional_id` and `group` a fault can select it by.
            pub(crate) fn selectors(self) -> &'static [&'static str] {
                match self {
                    $(Self::$name => &[$(stringify!($selector)),*],)*
                }
            }

            pub(crate) fn can_carry(self, error: ErrorCode) -> bool {
                let families = match self {
                    $(Self::$name => $families,)*
                };
                families & error.families() != 0
            }
        }
    };
}

apis! {
    Produce = 0, [topic partition transactional_id], LEADER | PARTITION | WRITE | TXN;
    Fetch = 1, [topic partition], LEADER | PARTITION | READ;
    ListOffsets = 2, [topic partition], LEADER | PARTITION | READ;
    Metadata = 3, [topic], PARTITION | ADMIN;
    OffsetCommit = 8, [topic partition group], COORDINATOR | GROUP | PARTITION;
    OffsetFetch = 9, [topic partition group], COORDINATOR | GROUP | PARTITION;
    FindCoordinator = 10, [transactional_id group], COORDINATOR;
    JoinGroup = 11, [group], COORDINATOR | GROUP;
    Heartbeat = 12, [group], COORDINATOR | GROUP;
    LeaveGroup = 13, [group], COORDINATOR | GROUP;
    SyncGroup = 14, [group], COORDINATOR | GROUP;
    DescribeGroups = 15, [group], COORDINATOR | GROUP;
    ListGroups = 16, [], COORDINATOR;
    SaslHandshake = 17, [], LOGIN;
    ApiVersions = 18, [], ADMIN;
    CreateTopics = 19, [topic], ADMIN | PARTITION;
    DeleteTopics = 20, [topic], ADMIN | PARTITION;
    DeleteRecords = 21, [topic partition], LEADER | PARTITION | READ;
    InitProducerId = 22, [transactional_id], COORDINATOR | TXN;
    OffsetForLeaderEpoch = 23, [topic partition], LEADER | PARTITION;
    AddPartitionsToTxn = 24, [topic partition transactional_id], COORDINATOR | TXN | PARTITION;
    AddOffsetsToTxn = 25, [transactional_id group], COORDINATOR | TXN;
    EndTxn = 26, [transactional_id], COORDINATOR | TXN;
    WriteTxnMarkers = 27, [topic partition], LEADER | PARTITION | WRITE | TXN;
    TxnOffsetCommit = 28, [topic partition transactional_id group], COORDINATOR | TXN | GROUP | PARTITION;
    DescribeAcls = 29, [], ADMIN;
    CreateAcls = 30, [], ADMIN;
    DeleteAcls = 31, [], ADMIN;
    DescribeConfigs = 32, [topic], ADMIN | PARTITION;
    AlterConfigs = 33, [topic], ADMIN | PARTITION;
    AlterReplicaLogDirs = 34, [topic partition], LEADER | PARTITION | ADMIN;
    DescribeLogDirs = 35, [topic partition], LEADER | PARTITION;
    SaslAuthenticate = 36, [], LOGIN;
    CreatePartitions = 37, [topic], ADMIN | PARTITION;
    DeleteGroups = 42, [group], COORDINATOR | GROUP;
    ElectLeaders = 43, [topic partition], ADMIN | PARTITION;
    IncrementalAlterConfigs = 44, [topic], ADMIN | PARTITION;
    AlterPartitionReassignments = 45, [topic partition], ADMIN | PARTITION;
    ListPartitionReassignments = 46, [topic partition], ADMIN;
    OffsetDelete = 47, [topic partition group], COORDINATOR | GROUP | PARTITION;
    DescribeClientQuotas = 48, [], ADMIN;
    AlterClientQuotas = 49, [], ADMIN;
    DescribeUserScramCredentials = 50, [], ADMIN;
    AlterUserScramCredentials = 51, [], ADMIN;
    DescribeQuorum = 55, [], ADMIN;
    DescribeCluster = 60, [], ADMIN;
    DescribeProducers = 61, [topic partition], LEADER | PARTITION;
    DescribeTransactions = 65, [transactional_id], COORDINATOR | TXN;
    ListTransactions = 66, [], COORDINATOR;
    ConsumerGroupHeartbeat = 68, [group], COORDINATOR | GROUP | PARTITION;
    ConsumerGroupDescribe = 69, [group], COORDINATOR | GROUP;
    ListConfigResources = 74, [], ADMIN;
    DescribeTopicPartitions = 75, [topic], PARTITION | ADMIN;
    ShareGroupHeartbeat = 76, [group], COORDINATOR | GROUP | PARTITION;
    ShareGroupDescribe = 77, [group], COORDINATOR | GROUP;
    ShareFetch = 78, [topic partition group], SHARE | LEADER | PARTITION | READ;
    ShareAcknowledge = 79, [topic partition group], SHARE | LEADER | PARTITION;
    DescribeShareGroupOffsets = 90, [topic partition group], COORDINATOR | GROUP | PARTITION;
    AlterShareGroupOffsets = 91, [topic partition group], COORDINATOR | GROUP | PARTITION;
    DeleteShareGroupOffsets = 92, [topic group], COORDINATOR | GROUP | PARTITION;
}

impl Api {
    /// Whether its reply can bring records.
    pub(crate) fn is_fetch(self) -> bool {
        matches!(self, Self::Fetch | Self::ShareFetch)
    }

    pub(crate) fn is_heartbeat(self) -> bool {
        matches!(
            self,
            Self::Heartbeat | Self::ConsumerGroupHeartbeat | Self::ShareGroupHeartbeat
        )
    }

    /// Whether its sender is, or wants to be, a member of the group that it names.
    pub(crate) fn joins_a_group(self) -> bool {
        matches!(
            self,
            Self::JoinGroup | Self::ConsumerGroupHeartbeat | Self::ShareGroupHeartbeat
        )
    }

    /// Whether a client may send it before it has logged in.
    pub(crate) fn opens_a_connection(self) -> bool {
        matches!(
            self,
            Self::ApiVersions | Self::SaslHandshake | Self::SaslAuthenticate
        )
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// Takes the name in any letter case, with or without `-` and `_`.
impl FromStr for Api {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        spelling::choose("api", text, Self::ALL)
    }
}

spelling::as_string!(Api);
