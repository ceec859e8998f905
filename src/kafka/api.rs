//! The requests that klamm serves, and the families of errors that each can carry.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error_code::{
    ADMIN, COORDINATOR, ErrorCode, GROUP, LEADER, PARTITION, READ, TXN, WRITE,
};
use crate::{Error, spelling};

macro_rules! apis {
    ($($name:ident = $key:literal, $families:expr;)*) => {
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
    Produce = 0, LEADER | PARTITION | WRITE | TXN;
    Fetch = 1, LEADER | PARTITION | READ;
    ListOffsets = 2, LEADER | PARTITION | READ;
    Metadata = 3, PARTITION | ADMIN;
    OffsetCommit = 8, COORDINATOR | GROUP | PARTITION;
    OffsetFetch = 9, COORDINATOR | GROUP | PARTITION;
    FindCoordinator = 10, COORDINATOR;
    JoinGroup = 11, COORDINATOR | GROUP;
    Heartbeat = 12, COORDINATOR | GROUP;
    LeaveGroup = 13, COORDINATOR | GROUP;
    SyncGroup = 14, COORDINATOR | GROUP;
    DescribeGroups = 15, COORDINATOR | GROUP;
    ListGroups = 16, COORDINATOR;
    ApiVersions = 18, ADMIN;
    CreateTopics = 19, ADMIN | PARTITION;
    DeleteTopics = 20, ADMIN | PARTITION;
    DeleteRecords = 21, LEADER | PARTITION | READ;
    InitProducerId = 22, COORDINATOR | TXN;
    OffsetForLeaderEpoch = 23, LEADER | PARTITION;
    AddPartitionsToTxn = 24, COORDINATOR | TXN | PARTITION;
    AddOffsetsToTxn = 25, COORDINATOR | TXN;
    EndTxn = 26, COORDINATOR | TXN;
    WriteTxnMarkers = 27, LEADER | PARTITION | WRITE | TXN;
    TxnOffsetCommit = 28, COORDINATOR | TXN | GROUP | PARTITION;
    DescribeConfigs = 32, ADMIN | PARTITION;
    AlterConfigs = 33, ADMIN | PARTITION;
    DescribeLogDirs = 35, LEADER | PARTITION;
    CreatePartitions = 37, ADMIN | PARTITION;
    DeleteGroups = 42, COORDINATOR | GROUP;
    IncrementalAlterConfigs = 44, ADMIN | PARTITION;
    OffsetDelete = 47, COORDINATOR | GROUP | PARTITION;
    DescribeCluster = 60, ADMIN;
    DescribeProducers = 61, LEADER | PARTITION;
    DescribeTransactions = 65, COORDINATOR | TXN;
    ListTransactions = 66, COORDINATOR;
    ConsumerGroupHeartbeat = 68, COORDINATOR | GROUP | PARTITION;
    ConsumerGroupDescribe = 69, COORDINATOR | GROUP;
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
