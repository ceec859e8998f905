//! Kafka's error codes, and the family of APIs in which each has a meaning.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::error::Error;
use crate::model::spelling;

pub(super) const PARTITION: u16 = 1;
pub(super) const READ: u16 = 1 << 1;
pub(super) const WRITE: u16 = 1 << 2;
pub(super) const COORDINATOR: u16 = 1 << 3;
pub(super) const TXN: u16 = 1 << 4;
pub(super) const GROUP: u16 = 1 << 5;
pub(super) const ADMIN: u16 = 1 << 6;
pub(super) const LEADER: u16 = 1 << 7;
pub(super) const LOGIN: u16 = 1 << 8;
pub(super) const SHARE: u16 = 1 << 9;
const ANY: u16 = u16::MAX;

macro_rules! error_codes {
    ($($name:ident = $code:literal, $families:expr;)*) => {
        /// An error of the Kafka protocol. It prints as Kafka spells it, such as `NOT_LEADER_OR_FOLLOWER`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        #[non_exhaustive]
        #[repr(i16)]
        pub enum ErrorCode {
            $(#[doc = concat!("Code ", $code, ".")] $name = $code,)*
        }

        impl ErrorCode {
            const ALL: &[Self] = &[$(Self::$name),*];

            pub(super) fn families(self) -> u16 {
                match self {
                    $(Self::$name => $families,)*
                }
            }
        }
    };
}

error_codes! {
    UnknownServerError = -1, ANY;
    OffsetOutOfRange = 1, READ;
    CorruptMessage = 2, READ | WRITE;
    UnknownTopicOrPartition = 3, PARTITION;
    InvalidFetchSize = 4, READ;
    LeaderNotAvailable = 5, LEADER | ADMIN;
    NotLeaderOrFollower = 6, LEADER;
    RequestTimedOut = 7, ANY;
    BrokerNotAvailable = 8, ANY;
    ReplicaNotAvailable = 9, LEADER;
    MessageTooLarge = 10, WRITE;
    OffsetMetadataTooLarge = 12, GROUP;
    NetworkException = 13, ANY;
    CoordinatorLoadInProgress = 14, COORDINATOR;
    CoordinatorNotAvailable = 15, COORDINATOR | SHARE;
    NotCoordinator = 16, COORDINATOR;
    InvalidTopicException = 17, PARTITION;
    RecordListTooLarge = 18, WRITE;
    NotEnoughReplicas = 19, WRITE;
    NotEnoughReplicasAfterAppend = 20, WRITE;
    InvalidRequiredAcks = 21, WRITE;
    IllegalGeneration = 22, GROUP;
    InconsistentGroupProtocol = 23, GROUP;
    InvalidGroupId = 24, GROUP;
    UnknownMemberId = 25, GROUP;
    InvalidSessionTimeout = 26, GROUP;
    RebalanceInProgress = 27, GROUP;
    InvalidCommitOffsetSize = 28, GROUP;
    TopicAuthorizationFailed = 29, PARTITION;
    GroupAuthorizationFailed = 30, COORDINATOR | SHARE;
    ClusterAuthorizationFailed = 31, ANY;
    InvalidTimestamp = 32, WRITE;
    UnsupportedSaslMechanism = 33, LOGIN | ADMIN;
    IllegalSaslState = 34, LOGIN;
    UnsupportedVersion = 35, ANY;
    TopicAlreadyExists = 36, ADMIN;
    InvalidPartitions = 37, ADMIN;
    InvalidReplicationFactor = 38, ADMIN;
    InvalidReplicaAssignment = 39, ADMIN;
    InvalidConfig = 40, ADMIN;
    NotController = 41, ADMIN;
    InvalidRequest = 42, ANY;
    UnsupportedForMessageFormat = 43, READ | WRITE;
    PolicyViolation = 44, ANY;
    OutOfOrderSequenceNumber = 45, WRITE;
    DuplicateSequenceNumber = 46, WRITE;
    InvalidProducerEpoch = 47, TXN;
    InvalidTxnState = 48, TXN;
    InvalidProducerIdMapping = 49, TXN;
    InvalidTransactionTimeout = 50, TXN;
    ConcurrentTransactions = 51, TXN;
    TransactionCoordinatorFenced = 52, TXN;
    TransactionalIdAuthorizationFailed = 53, TXN | COORDINATOR;
    SecurityDisabled = 54, ADMIN;
    OperationNotAttempted = 55, TXN;
    KafkaStorageError = 56, LEADER;
    LogDirNotFound = 57, ADMIN;
    SaslAuthenticationFailed = 58, LOGIN;
    UnknownProducerId = 59, TXN;
    NonEmptyGroup = 68, GROUP;
    GroupIdNotFound = 69, GROUP;
    FetchSessionIdNotFound = 70, READ;
    InvalidFetchSessionEpoch = 71, READ;
    TopicDeletionDisabled = 73, ADMIN;
    FencedLeaderEpoch = 74, LEADER;
    UnknownLeaderEpoch = 75, LEADER;
    UnsupportedCompressionType = 76, READ | WRITE;
    OffsetNotAvailable = 78, READ;
    MemberIdRequired = 79, GROUP;
    PreferredLeaderNotAvailable = 80, ADMIN;
    GroupMaxSizeReached = 81, GROUP;
    FencedInstanceId = 82, GROUP;
    EligibleLeadersNotAvailable = 83, ADMIN;
    ElectionNotNeeded = 84, ADMIN;
    NoReassignmentInProgress = 85, ADMIN;
    GroupSubscribedToTopic = 86, GROUP;
    InvalidRecord = 87, WRITE;
    UnstableOffsetCommit = 88, GROUP;
    ThrottlingQuotaExceeded = 89, ADMIN;
    ProducerFenced = 90, TXN;
    ResourceNotFound = 91, ADMIN;
    DuplicateResource = 92, ADMIN;
    UnacceptableCredential = 93, ADMIN;
    UnknownTopicId = 100, PARTITION;
    InconsistentTopicId = 103, PARTITION;
    TransactionalIdNotFound = 105, TXN;
    FencedMemberEpoch = 110, GROUP;
    UnreleasedInstanceId = 111, GROUP;
    UnsupportedAssignor = 112, GROUP;
    StaleMemberEpoch = 113, GROUP;
    MismatchedEndpointType = 114, ADMIN;
    UnsupportedEndpointType = 115, ADMIN;
    TransactionAbortable = 120, TXN;
    InvalidRecordState = 121, SHARE;
    ShareSessionNotFound = 122, SHARE;
    InvalidShareSessionEpoch = 123, SHARE;
    InvalidRegularExpression = 128, GROUP;
    ShareSessionLimitReached = 133, SHARE;
}

impl ErrorCode {
    /// The number on the wire.
    pub fn code(self) -> i16 {
        self as i16
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = String::new();
        for letter in format!("{self:?}").chars() {
            if letter.is_ascii_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_uppercase());
        }
        f.pad(&name)
    }
}

/// Takes a code, or a name in any letter case, with or without `-` and `_`.
impl FromStr for ErrorCode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let Ok(code) = text.parse::<i64>() else {
            return spelling::choose("error", text, Self::ALL);
        };
        let known = Self::ALL.iter().find(|it| i64::from(it.code()) == code);
        let problem = || format!("{code} is not the code of an error that these APIs carry");
        known.copied().ok_or_else(|| Error::invalid(problem()))
    }
}

spelling::as_string!(ErrorCode);
