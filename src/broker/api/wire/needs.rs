//! The ACLs that each request needs, in the order in which Kafka asks for them.

use crate::model::acl::Operation::{self, *};
use crate::model::acl::ResourceType::{self, *};
use crate::model::kafka::Api;
use crate::model::request::RequestSummary;

/// An operation on the cluster, or on every resource of one type that a request names.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub operation: Operation,
    pub on: ResourceType,
    /// Whether a denial refuses the whole request, or only what concerns that resource.
    pub refuses_all: bool,
    /// An operation on the cluster that serves as well.
    pub unless: Option<Operation>,
}

const fn all(operation: Operation, on: ResourceType) -> Need {
    Need {
        operation,
        on,
        refuses_all: true,
        unless: None,
    }
}

const fn each(operation: Operation, on: ResourceType) -> Need {
    Need {
        refuses_all: false,
        ..all(operation, on)
    }
}

impl Need {
    const fn unless(self, operation: Operation) -> Self {
        Self {
            unless: Some(operation),
            ..self
        }
    }
}

macro_rules! table {
    ($request:ident: $($api:pat $(if $guard:expr)? => $needs:expr,)*) => {
        pub(super) fn of($request: &RequestSummary) -> &'static [Need] {
            use Api::*;
            match $request.api {
                $($api $(if $guard)? => const { &$needs },)*
            }
        }
    };
}

table! { request:
    Produce => [all(Write, TransactionalId), each(Write, Topic)],
    Fetch | DescribeProducers => [each(Read, Topic)],
    ListOffsets | Metadata | DescribeTopicPartitions => [each(Describe, Topic)],
    OffsetForLeaderEpoch => [each(Describe, Topic).unless(ClusterAction)],
    DeleteRecords => [each(Delete, Topic)],

    FindCoordinator => [each(Describe, Group), each(Describe, TransactionalId)],
    JoinGroup | SyncGroup | Heartbeat | LeaveGroup | ConsumerGroupHeartbeat => [all(Read, Group)],
    DescribeGroups | ConsumerGroupDescribe => [each(Describe, Group)],
    DeleteGroups => [each(Delete, Group)],
    OffsetCommit => [all(Read, Group), each(Read, Topic)],
    OffsetFetch if request.groups.len() == 1 => [all(Describe, Group), each(Describe, Topic)],
    OffsetFetch => [each(Describe, Group), each(Describe, Topic)],
    OffsetDelete => [all(Delete, Group), each(Read, Topic)],

    ShareGroupHeartbeat => [all(Read, Group)],
    ShareFetch | ShareAcknowledge | AlterShareGroupOffsets => [all(Read, Group), each(Read, Topic)],
    ShareGroupDescribe => [each(Describe, Group)],
    DescribeShareGroupOffsets => [each(Describe, Group), each(Describe, Topic)],
    DeleteShareGroupOffsets => [all(Delete, Group), each(Read, Topic)],

    InitProducerId | EndTxn => [all(Write, TransactionalId)],
    AddPartitionsToTxn if request.version >= 4 => [all(ClusterAction, Cluster)],
    AddPartitionsToTxn => [all(Write, TransactionalId), each(Write, Topic)],
    AddOffsetsToTxn => [all(Write, TransactionalId), all(Read, Group)],
    TxnOffsetCommit => [all(Write, TransactionalId), all(Read, Group), each(Read, Topic)],
    WriteTxnMarkers => [all(Alter, Cluster).unless(ClusterAction)],
    DescribeTransactions => [each(Describe, TransactionalId)],

    CreateTopics => [each(Create, Topic).unless(Create)],
    CreatePartitions => [each(Alter, Topic)],
    DeleteTopics => [each(Describe, Topic).unless(Delete)],
    DescribeAcls | DescribeLogDirs | ListPartitionReassignments => [all(Describe, Cluster)],
    DescribeUserScramCredentials | DescribeQuorum => [all(Describe, Cluster)],
    CreateAcls | DeleteAcls | AlterUserScramCredentials => [all(Alter, Cluster)],
    ElectLeaders | AlterPartitionReassignments | AlterReplicaLogDirs => [all(Alter, Cluster)],
    DescribeClientQuotas | ListConfigResources => [all(Operation::DescribeConfigs, Cluster)],
    AlterClientQuotas => [all(Operation::AlterConfigs, Cluster)],
    // Their needs are below.
    Api::DescribeConfigs | Api::AlterConfigs | IncrementalAlterConfigs => [],
    // These leave out what may not be described.
    ListGroups | ListTransactions | DescribeCluster => [],
    ApiVersions | SaslHandshake | SaslAuthenticate => [],
}

// Only a handler knows the resources of these, and hands them to `Access::require`.

/// Metadata, for the topics that it would create.
pub(crate) const AUTO_CREATION: Need = each(Create, Topic).unless(Create);
/// DeleteTopics, for those that exist.
pub(crate) const DELETION: Need = each(Delete, Topic).unless(Delete);
/// A heartbeat, for the topics that it subscribes to.
pub(crate) const SUBSCRIPTION: Need = all(Describe, Topic);
/// The description of a group, for the topics that its members are assigned.
pub(crate) const ASSIGNMENT: Need = each(Describe, Topic);
/// FindCoordinator for a share partition, which only brokers ask for.
pub(crate) const SHARE_COORDINATOR: Need = all(ClusterAction, Cluster);
/// InitProducerId without a transactional id, from one who may write to no topic.
pub(crate) const IDEMPOTENCE: Need = all(IdempotentWrite, Cluster);

/// The requests about configs, for the owner of each.
pub(crate) const fn configs(operation: Operation, on: ResourceType) -> Need {
    each(operation, on)
}
