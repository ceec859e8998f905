//! The wire protocol, one file for each request. This is the only user of `kafka-protocol`.

mod cluster;
mod configs;
mod decode;
mod group;
mod records;
mod sasl;
mod topics;
mod txn;
mod wire;

use bytes::Bytes;
use kafka_protocol::messages;
use kafka_protocol::protocol::{Message, VersionRange};

pub(crate) use decode::{Request, decode};
pub(crate) use wire::{Call, Encoded, Frame, Job, Outcome, Wait, frame_size};
use wire::{Decoded, Handler, Header};

use crate::model::kafka::Api;

struct ServedApi {
    api: Api,
    versions: VersionRange,
    read: fn(Header, Bytes) -> Decoded,
}

/// `kafka-protocol` also has versions that Kafka 4.3.1 lacks, or that no handler serves, so each API gives its `max`.
const fn served<H: Handler + Message>(api: Api, max: i16) -> ServedApi {
    ServedApi {
        api,
        versions: VersionRange { max, ..H::VERSIONS },
        read: wire::read_job::<H>,
    }
}

#[rustfmt::skip]
const SERVED: &[ServedApi] = &[
    served::<messages::ProduceRequest>(Api::Produce, 13),
    served::<messages::FetchRequest>(Api::Fetch, 18),
    served::<messages::ListOffsetsRequest>(Api::ListOffsets, 10),
    served::<messages::MetadataRequest>(Api::Metadata, 13),
    served::<messages::FindCoordinatorRequest>(Api::FindCoordinator, 6),
    served::<messages::ApiVersionsRequest>(Api::ApiVersions, 4),
    served::<messages::SaslHandshakeRequest>(Api::SaslHandshake, 1),
    served::<messages::SaslAuthenticateRequest>(Api::SaslAuthenticate, 2),
    served::<messages::DescribeUserScramCredentialsRequest>(Api::DescribeUserScramCredentials, 0),
    served::<messages::AlterUserScramCredentialsRequest>(Api::AlterUserScramCredentials, 0),
    served::<messages::InitProducerIdRequest>(Api::InitProducerId, 5),
    served::<messages::OffsetForLeaderEpochRequest>(Api::OffsetForLeaderEpoch, 4),
    served::<messages::AddPartitionsToTxnRequest>(Api::AddPartitionsToTxn, 5),
    served::<messages::AddOffsetsToTxnRequest>(Api::AddOffsetsToTxn, 4),
    served::<messages::EndTxnRequest>(Api::EndTxn, 5),
    served::<messages::ConsumerGroupDescribeRequest>(Api::ConsumerGroupDescribe, 1),
    served::<messages::ConsumerGroupHeartbeatRequest>(Api::ConsumerGroupHeartbeat, 1),
    served::<messages::DeleteGroupsRequest>(Api::DeleteGroups, 2),
    served::<messages::DescribeGroupsRequest>(Api::DescribeGroups, 6),
    served::<messages::HeartbeatRequest>(Api::Heartbeat, 4),
    served::<messages::JoinGroupRequest>(Api::JoinGroup, 9),
    served::<messages::LeaveGroupRequest>(Api::LeaveGroup, 5),
    served::<messages::ListGroupsRequest>(Api::ListGroups, 5),
    served::<messages::OffsetCommitRequest>(Api::OffsetCommit, 9),
    served::<messages::OffsetDeleteRequest>(Api::OffsetDelete, 0),
    served::<messages::OffsetFetchRequest>(Api::OffsetFetch, 9),
    served::<messages::SyncGroupRequest>(Api::SyncGroup, 5),
    served::<messages::TxnOffsetCommitRequest>(Api::TxnOffsetCommit, 5),
    served::<messages::CreateTopicsRequest>(Api::CreateTopics, 7),
    served::<messages::DeleteTopicsRequest>(Api::DeleteTopics, 6),
    served::<messages::CreatePartitionsRequest>(Api::CreatePartitions, 3),
    served::<messages::DeleteRecordsRequest>(Api::DeleteRecords, 2),
    served::<messages::DescribeConfigsRequest>(Api::DescribeConfigs, 4),
    served::<messages::AlterConfigsRequest>(Api::AlterConfigs, 2),
    served::<messages::IncrementalAlterConfigsRequest>(Api::IncrementalAlterConfigs, 1),
    served::<messages::ListConfigResourcesRequest>(Api::ListConfigResources, 1),
    served::<messages::DescribeTopicPartitionsRequest>(Api::DescribeTopicPartitions, 0),
    served::<messages::ElectLeadersRequest>(Api::ElectLeaders, 2),
    served::<messages::AlterPartitionReassignmentsRequest>(Api::AlterPartitionReassignments, 1),
    served::<messages::ListPartitionReassignmentsRequest>(Api::ListPartitionReassignments, 0),
    served::<messages::AlterReplicaLogDirsRequest>(Api::AlterReplicaLogDirs, 2),
    served::<messages::DescribeClientQuotasRequest>(Api::DescribeClientQuotas, 1),
    served::<messages::AlterClientQuotasRequest>(Api::AlterClientQuotas, 1),
    served::<messages::DescribeAclsRequest>(Api::DescribeAcls, 3),
    served::<messages::CreateAclsRequest>(Api::CreateAcls, 3),
    served::<messages::DeleteAclsRequest>(Api::DeleteAcls, 3),
    served::<messages::DescribeClusterRequest>(Api::DescribeCluster, 2),
    served::<messages::DescribeLogDirsRequest>(Api::DescribeLogDirs, 4),
    served::<messages::DescribeProducersRequest>(Api::DescribeProducers, 0),
    served::<messages::DescribeTransactionsRequest>(Api::DescribeTransactions, 0),
    served::<messages::ListTransactionsRequest>(Api::ListTransactions, 2),
    served::<messages::WriteTxnMarkersRequest>(Api::WriteTxnMarkers, 1),
];
