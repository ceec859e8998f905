//! The variants of the enums that print or parse, with their numbers and their names.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use klamm::{Api, Error, ErrorCode, ErrorKind, FindingKind, Identity, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{from_value, json};

macro_rules! apis {
    ($($variant:ident = $key:literal,)+) => {
        const APIS: &[(Api, i16, &str)] = &[$((Api::$variant, $key, stringify!($variant))),+];
    };
}

macro_rules! errors {
    ($($variant:ident = $code:literal $name:ident,)+) => {
        const ERRORS: &[(ErrorCode, i16, &str)] = &[$((ErrorCode::$variant, $code, stringify!($name))),+];
    };
}

apis! {
    Produce = 0, Fetch = 1, ListOffsets = 2, Metadata = 3, OffsetCommit = 8, OffsetFetch = 9, FindCoordinator = 10,
    JoinGroup = 11, Heartbeat = 12, LeaveGroup = 13, SyncGroup = 14, DescribeGroups = 15, ListGroups = 16,
    SaslHandshake = 17, ApiVersions = 18, CreateTopics = 19, DeleteTopics = 20, DeleteRecords = 21, InitProducerId = 22,
    OffsetForLeaderEpoch = 23, AddPartitionsToTxn = 24, AddOffsetsToTxn = 25, EndTxn = 26, WriteTxnMarkers = 27,
    TxnOffsetCommit = 28, DescribeAcls = 29, CreateAcls = 30, DeleteAcls = 31, DescribeConfigs = 32, AlterConfigs = 33,
    AlterReplicaLogDirs = 34, DescribeLogDirs = 35, SaslAuthenticate = 36, CreatePartitions = 37, DeleteGroups = 42,
    ElectLeaders = 43, IncrementalAlterConfigs = 44, AlterPartitionReassignments = 45, ListPartitionReassignments = 46,
    OffsetDelete = 47, DescribeClientQuotas = 48, AlterClientQuotas = 49, DescribeUserScramCredentials = 50,
    AlterUserScramCredentials = 51, DescribeQuorum = 55, DescribeCluster = 60, DescribeProducers = 61,
    DescribeTransactions = 65, ListTransactions = 66, ConsumerGroupHeartbeat = 68, ConsumerGroupDescribe = 69,
    ListConfigResources = 74, DescribeTopicPartitions = 75, ShareGroupHeartbeat = 76, ShareGroupDescribe = 77,
    ShareFetch = 78, ShareAcknowledge = 79, DescribeShareGroupOffsets = 90, AlterShareGroupOffsets = 91,
    DeleteShareGroupOffsets = 92,
}

errors! {
    UnknownServerError = -1 UNKNOWN_SERVER_ERROR,
    OffsetOutOfRange = 1 OFFSET_OUT_OF_RANGE,
    CorruptMessage = 2 CORRUPT_MESSAGE,
    UnknownTopicOrPartition = 3 UNKNOWN_TOPIC_OR_PARTITION,
    InvalidFetchSize = 4 INVALID_FETCH_SIZE,
    LeaderNotAvailable = 5 LEADER_NOT_AVAILABLE,
    NotLeaderOrFollower = 6 NOT_LEADER_OR_FOLLOWER,
    RequestTimedOut = 7 REQUEST_TIMED_OUT,
    BrokerNotAvailable = 8 BROKER_NOT_AVAILABLE,
    ReplicaNotAvailable = 9 REPLICA_NOT_AVAILABLE,
    MessageTooLarge = 10 MESSAGE_TOO_LARGE,
    OffsetMetadataTooLarge = 12 OFFSET_METADATA_TOO_LARGE,
    NetworkException = 13 NETWORK_EXCEPTION,
    CoordinatorLoadInProgress = 14 COORDINATOR_LOAD_IN_PROGRESS,
    CoordinatorNotAvailable = 15 COORDINATOR_NOT_AVAILABLE,
    NotCoordinator = 16 NOT_COORDINATOR,
    InvalidTopicException = 17 INVALID_TOPIC_EXCEPTION,
    RecordListTooLarge = 18 RECORD_LIST_TOO_LARGE,
    NotEnoughReplicas = 19 NOT_ENOUGH_REPLICAS,
    NotEnoughReplicasAfterAppend = 20 NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    InvalidRequiredAcks = 21 INVALID_REQUIRED_ACKS,
    IllegalGeneration = 22 ILLEGAL_GENERATION,
    InconsistentGroupProtocol = 23 INCONSISTENT_GROUP_PROTOCOL,
    InvalidGroupId = 24 INVALID_GROUP_ID,
    UnknownMemberId = 25 UNKNOWN_MEMBER_ID,
    InvalidSessionTimeout = 26 INVALID_SESSION_TIMEOUT,
    RebalanceInProgress = 27 REBALANCE_IN_PROGRESS,
    InvalidCommitOffsetSize = 28 INVALID_COMMIT_OFFSET_SIZE,
    TopicAuthorizationFailed = 29 TOPIC_AUTHORIZATION_FAILED,
    GroupAuthorizationFailed = 30 GROUP_AUTHORIZATION_FAILED,
    ClusterAuthorizationFailed = 31 CLUSTER_AUTHORIZATION_FAILED,
    InvalidTimestamp = 32 INVALID_TIMESTAMP,
    UnsupportedSaslMechanism = 33 UNSUPPORTED_SASL_MECHANISM,
    IllegalSaslState = 34 ILLEGAL_SASL_STATE,
    UnsupportedVersion = 35 UNSUPPORTED_VERSION,
    TopicAlreadyExists = 36 TOPIC_ALREADY_EXISTS,
    InvalidPartitions = 37 INVALID_PARTITIONS,
    InvalidReplicationFactor = 38 INVALID_REPLICATION_FACTOR,
    InvalidReplicaAssignment = 39 INVALID_REPLICA_ASSIGNMENT,
    InvalidConfig = 40 INVALID_CONFIG,
    NotController = 41 NOT_CONTROLLER,
    InvalidRequest = 42 INVALID_REQUEST,
    UnsupportedForMessageFormat = 43 UNSUPPORTED_FOR_MESSAGE_FORMAT,
    PolicyViolation = 44 POLICY_VIOLATION,
    OutOfOrderSequenceNumber = 45 OUT_OF_ORDER_SEQUENCE_NUMBER,
    DuplicateSequenceNumber = 46 DUPLICATE_SEQUENCE_NUMBER,
    InvalidProducerEpoch = 47 INVALID_PRODUCER_EPOCH,
    InvalidTxnState = 48 INVALID_TXN_STATE,
    InvalidProducerIdMapping = 49 INVALID_PRODUCER_ID_MAPPING,
    InvalidTransactionTimeout = 50 INVALID_TRANSACTION_TIMEOUT,
    ConcurrentTransactions = 51 CONCURRENT_TRANSACTIONS,
    TransactionCoordinatorFenced = 52 TRANSACTION_COORDINATOR_FENCED,
    TransactionalIdAuthorizationFailed = 53 TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    SecurityDisabled = 54 SECURITY_DISABLED,
    OperationNotAttempted = 55 OPERATION_NOT_ATTEMPTED,
    KafkaStorageError = 56 KAFKA_STORAGE_ERROR,
    LogDirNotFound = 57 LOG_DIR_NOT_FOUND,
    SaslAuthenticationFailed = 58 SASL_AUTHENTICATION_FAILED,
    UnknownProducerId = 59 UNKNOWN_PRODUCER_ID,
    NonEmptyGroup = 68 NON_EMPTY_GROUP,
    GroupIdNotFound = 69 GROUP_ID_NOT_FOUND,
    FetchSessionIdNotFound = 70 FETCH_SESSION_ID_NOT_FOUND,
    InvalidFetchSessionEpoch = 71 INVALID_FETCH_SESSION_EPOCH,
    TopicDeletionDisabled = 73 TOPIC_DELETION_DISABLED,
    FencedLeaderEpoch = 74 FENCED_LEADER_EPOCH,
    UnknownLeaderEpoch = 75 UNKNOWN_LEADER_EPOCH,
    UnsupportedCompressionType = 76 UNSUPPORTED_COMPRESSION_TYPE,
    OffsetNotAvailable = 78 OFFSET_NOT_AVAILABLE,
    MemberIdRequired = 79 MEMBER_ID_REQUIRED,
    PreferredLeaderNotAvailable = 80 PREFERRED_LEADER_NOT_AVAILABLE,
    GroupMaxSizeReached = 81 GROUP_MAX_SIZE_REACHED,
    FencedInstanceId = 82 FENCED_INSTANCE_ID,
    EligibleLeadersNotAvailable = 83 ELIGIBLE_LEADERS_NOT_AVAILABLE,
    ElectionNotNeeded = 84 ELECTION_NOT_NEEDED,
    NoReassignmentInProgress = 85 NO_REASSIGNMENT_IN_PROGRESS,
    GroupSubscribedToTopic = 86 GROUP_SUBSCRIBED_TO_TOPIC,
    InvalidRecord = 87 INVALID_RECORD,
    UnstableOffsetCommit = 88 UNSTABLE_OFFSET_COMMIT,
    ThrottlingQuotaExceeded = 89 THROTTLING_QUOTA_EXCEEDED,
    ProducerFenced = 90 PRODUCER_FENCED,
    ResourceNotFound = 91 RESOURCE_NOT_FOUND,
    DuplicateResource = 92 DUPLICATE_RESOURCE,
    UnacceptableCredential = 93 UNACCEPTABLE_CREDENTIAL,
    UnknownTopicId = 100 UNKNOWN_TOPIC_ID,
    InconsistentTopicId = 103 INCONSISTENT_TOPIC_ID,
    TransactionalIdNotFound = 105 TRANSACTIONAL_ID_NOT_FOUND,
    FencedMemberEpoch = 110 FENCED_MEMBER_EPOCH,
    UnreleasedInstanceId = 111 UNRELEASED_INSTANCE_ID,
    UnsupportedAssignor = 112 UNSUPPORTED_ASSIGNOR,
    StaleMemberEpoch = 113 STALE_MEMBER_EPOCH,
    MismatchedEndpointType = 114 MISMATCHED_ENDPOINT_TYPE,
    UnsupportedEndpointType = 115 UNSUPPORTED_ENDPOINT_TYPE,
    TransactionAbortable = 120 TRANSACTION_ABORTABLE,
    InvalidRecordState = 121 INVALID_RECORD_STATE,
    ShareSessionNotFound = 122 SHARE_SESSION_NOT_FOUND,
    InvalidShareSessionEpoch = 123 INVALID_SHARE_SESSION_EPOCH,
    InvalidRegularExpression = 128 INVALID_REGULAR_EXPRESSION,
    ShareSessionLimitReached = 133 SHARE_SESSION_LIMIT_REACHED,
}

/// It prints as `name`, and is read from that in any letter case, with or without `-` and `_`.
#[track_caller]
fn assert_named<T>(value: T, name: &str)
where
    T: Copy + Debug + PartialEq + Display + Serialize + DeserializeOwned,
    T: Into<String> + FromStr<Err = Error> + TryFrom<String, Error = Error>,
{
    assert_eq!(value.to_string(), name);
    assert_eq!(value.into(), name);
    assert_eq!(json!(value), name);
    let letters: Vec<String> = name
        .replace(['-', '_'], "")
        .chars()
        .map(String::from)
        .collect();
    for spelling in [
        name.to_owned(),
        name.to_lowercase(),
        name.to_uppercase(),
        letters.concat(),
        letters.join("-"),
        letters.join("_"),
    ] {
        assert_eq!(spelling.parse(), Ok(value));
        assert_eq!(from_value::<T>(json!(spelling)).unwrap(), value);
        assert_eq!(T::try_from(spelling), Ok(value));
    }
}

#[test]
fn apis() {
    for &(api, key, name) in APIS {
        assert_eq!(api as i16, key, "{name}");
        assert_named(api, name);
    }
    assert!(APIS.is_sorted_by_key(|(api, ..)| api));
    assert_eq!(size_of::<Api>(), size_of::<i16>());
}

#[test]
fn error_codes() {
    for &(error, code, name) in ERRORS {
        assert_eq!(error as i16, code, "{name}");
        assert_eq!(error.code(), code, "{name}");
        assert_named(error, name);
        assert_eq!(code.to_string().parse(), Ok(error));
        assert_eq!(
            from_value::<ErrorCode>(json!(code.to_string())).unwrap(),
            error
        );
    }
    assert!(ERRORS.is_sorted_by_key(|(error, ..)| error));
    assert_eq!(size_of::<ErrorCode>(), size_of::<i16>());
}

#[test]
fn finding_kinds() {
    let kinds = [
        (FindingKind::Duplicate, "duplicate"),
        (FindingKind::Lost, "lost"),
        (FindingKind::Unacknowledged, "unacknowledged"),
        (FindingKind::OpenTransaction, "open-transaction"),
        (FindingKind::Missing, "missing"),
        (FindingKind::UnfiredFault, "unfired-fault"),
        (FindingKind::BrokenInvariant, "broken-invariant"),
        (FindingKind::DirtyRead, "dirty-read"),
        (FindingKind::Reordered, "reordered"),
        (FindingKind::Extra, "extra"),
        (FindingKind::Changed, "changed"),
        (FindingKind::Stuck, "stuck"),
        (FindingKind::Diverted, "diverted"),
        (FindingKind::Rewound, "rewound"),
    ];
    for (kind, name) in kinds {
        assert_named(kind, name);
    }
    assert!(kinds.is_sorted_by_key(|(kind, _)| kind));
}

#[test]
fn statuses() {
    for (status, name) in [
        (Status::Marker, "marker"),
        (Status::Unreplicated, "unreplicated"),
        (Status::Open, "open"),
        (Status::Aborted, "aborted"),
        (Status::Committed, "committed"),
    ] {
        assert_eq!(json!(status), name);
        assert_eq!(from_value::<Status>(json!(name)).unwrap(), status);
    }
}

#[test]
fn identities() {
    for (identity, name) in [
        (Identity::Record, "record"),
        (Identity::Key, "key"),
        (Identity::Value, "value"),
        (Identity::Header("id".into()), "header:id"),
        (Identity::Json("order.id".into()), "json:order.id"),
    ] {
        assert_eq!(identity.to_string(), name);
        assert_eq!(name.parse(), Ok(identity));
    }
    assert_eq!(Identity::default(), Identity::Record);
}

#[test]
fn an_unknown_name_is_invalid() {
    for error in [
        "nonsense".parse::<Api>().unwrap_err(),
        "nonsense".parse::<ErrorCode>().unwrap_err(),
        "nonsense".parse::<FindingKind>().unwrap_err(),
        "nonsense".parse::<Identity>().unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
}
