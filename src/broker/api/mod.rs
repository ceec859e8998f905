//! The wire protocol, one file for each request. This is the only user of `kafka-protocol`.

mod admin;
mod decode;
mod group;
mod records;
mod sasl;
mod txn;
mod wire;

use bytes::Bytes;
use kafka_protocol::messages;
use kafka_protocol::protocol::{Message, VersionRange};

pub(crate) use decode::{Request, decode};
pub(crate) use wire::{Call, Encoded, Frame, Job, Outcome, Wait, frame_size};
use wire::{Decoded, Handler, Header};

use crate::model::kafka::Api;

/// An API that is served, at every version that `kafka-protocol` has.
struct ServedApi {
    api: Api,
    versions: VersionRange,
    read: fn(Header, Bytes) -> Decoded,
}

const fn served<H: Handler + Message>(api: Api) -> ServedApi {
    ServedApi {
        api,
        versions: H::VERSIONS,
        read: wire::read_job::<H>,
    }
}

const SERVED: &[ServedApi] = &[
    served::<messages::ProduceRequest>(Api::Produce),
    served::<messages::FetchRequest>(Api::Fetch),
    served::<messages::ListOffsetsRequest>(Api::ListOffsets),
    served::<messages::MetadataRequest>(Api::Metadata),
    served::<messages::FindCoordinatorRequest>(Api::FindCoordinator),
    served::<messages::ApiVersionsRequest>(Api::ApiVersions),
    served::<messages::SaslHandshakeRequest>(Api::SaslHandshake),
    served::<messages::SaslAuthenticateRequest>(Api::SaslAuthenticate),
    served::<messages::DescribeUserScramCredentialsRequest>(Api::DescribeUserScramCredentials),
    served::<messages::AlterUserScramCredentialsRequest>(Api::AlterUserScramCredentials),
    served::<messages::InitProducerIdRequest>(Api::InitProducerId),
    served::<messages::OffsetForLeaderEpochRequest>(Api::OffsetForLeaderEpoch),
    served::<messages::AddPartitionsToTxnRequest>(Api::AddPartitionsToTxn),
    served::<messages::AddOffsetsToTxnRequest>(Api::AddOffsetsToTxn),
    served::<messages::EndTxnRequest>(Api::EndTxn),
    served::<messages::ConsumerGroupDescribeRequest>(Api::ConsumerGroupDescribe),
    served::<messages::ConsumerGroupHeartbeatRequest>(Api::ConsumerGroupHeartbeat),
    served::<messages::DeleteGroupsRequest>(Api::DeleteGroups),
    served::<messages::DescribeGroupsRequest>(Api::DescribeGroups),
    served::<messages::HeartbeatRequest>(Api::Heartbeat),
    served::<messages::JoinGroupRequest>(Api::JoinGroup),
    served::<messages::LeaveGroupRequest>(Api::LeaveGroup),
    served::<messages::ListGroupsRequest>(Api::ListGroups),
    served::<messages::OffsetCommitRequest>(Api::OffsetCommit),
    served::<messages::OffsetDeleteRequest>(Api::OffsetDelete),
    served::<messages::OffsetFetchRequest>(Api::OffsetFetch),
    served::<messages::SyncGroupRequest>(Api::SyncGroup),
    served::<messages::TxnOffsetCommitRequest>(Api::TxnOffsetCommit),
    served::<messages::CreateTopicsRequest>(Api::CreateTopics),
    served::<messages::DeleteTopicsRequest>(Api::DeleteTopics),
    served::<messages::CreatePartitionsRequest>(Api::CreatePartitions),
    served::<messages::DeleteRecordsRequest>(Api::DeleteRecords),
    served::<messages::DescribeConfigsRequest>(Api::DescribeConfigs),
    served::<messages::AlterConfigsRequest>(Api::AlterConfigs),
    served::<messages::IncrementalAlterConfigsRequest>(Api::IncrementalAlterConfigs),
    served::<messages::ListConfigResourcesRequest>(Api::ListConfigResources),
    served::<messages::DescribeTopicPartitionsRequest>(Api::DescribeTopicPartitions),
    served::<messages::ElectLeadersRequest>(Api::ElectLeaders),
    served::<messages::AlterPartitionReassignmentsRequest>(Api::AlterPartitionReassignments),
    served::<messages::ListPartitionReassignmentsRequest>(Api::ListPartitionReassignments),
    served::<messages::AlterReplicaLogDirsRequest>(Api::AlterReplicaLogDirs),
    served::<messages::DescribeClientQuotasRequest>(Api::DescribeClientQuotas),
    served::<messages::AlterClientQuotasRequest>(Api::AlterClientQuotas),
    served::<messages::DescribeAclsRequest>(Api::DescribeAcls),
    served::<messages::CreateAclsRequest>(Api::CreateAcls),
    served::<messages::DeleteAclsRequest>(Api::DeleteAcls),
    served::<messages::DescribeClusterRequest>(Api::DescribeCluster),
    served::<messages::DescribeLogDirsRequest>(Api::DescribeLogDirs),
    served::<messages::DescribeProducersRequest>(Api::DescribeProducers),
    served::<messages::DescribeTransactionsRequest>(Api::DescribeTransactions),
    served::<messages::ListTransactionsRequest>(Api::ListTransactions),
    served::<messages::WriteTxnMarkersRequest>(Api::WriteTxnMarkers),
];
