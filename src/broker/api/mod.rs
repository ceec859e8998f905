//! The wire protocol, one file for each request. This is the only user of `kafka-protocol`.

mod cluster;
mod configs;
mod decode;
mod group;
mod records;
mod sasl;
mod share;
mod topics;
mod txn;
mod wire;

use bytes::Bytes;
use kafka_protocol::messages;
use kafka_protocol::protocol::{Message, VersionRange};

pub(crate) use decode::{Request, decode};
pub(crate) use wire::{Access, Call, Encoded, Frame, Job, Outcome, Wait, frame_size};
use wire::{Decoded, Handler, Header, Throttled, throttled};

use crate::model::kafka::Api;

struct ServedApi {
    api: Api,
    versions: VersionRange,
    read: fn(Header, Bytes) -> Decoded,
}

/// `kafka-protocol` also has versions that Kafka 4.3.1 lacks, or that no handler serves, so each API gives its last.
macro_rules! served {
    ($($api:ident: $request:ident, $max:literal $(, $unthrottled:ident)?;)*) => {
        const SERVED: &[ServedApi] = &[$(ServedApi {
            api: Api::$api,
            versions: VersionRange { max: $max, ..messages::$request::VERSIONS },
            read: wire::read_job::<messages::$request>,
        }),*];

        $(throttled!(<messages::$request as Handler>::Response $(, $unthrottled)?);)*
    };
}

served! {
    Produce: ProduceRequest, 13;
    Fetch: FetchRequest, 18;
    ListOffsets: ListOffsetsRequest, 11;
    Metadata: MetadataRequest, 13;
    FindCoordinator: FindCoordinatorRequest, 6;
    ApiVersions: ApiVersionsRequest, 4;
    SaslHandshake: SaslHandshakeRequest, 1, unthrottled;
    SaslAuthenticate: SaslAuthenticateRequest, 2, unthrottled;
    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest, 0;
    AlterUserScramCredentials: AlterUserScramCredentialsRequest, 0;
    InitProducerId: InitProducerIdRequest, 5;
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest, 4;
    AddPartitionsToTxn: AddPartitionsToTxnRequest, 5;
    AddOffsetsToTxn: AddOffsetsToTxnRequest, 4;
    EndTxn: EndTxnRequest, 5;
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest, 1;
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest, 1;
    DeleteGroups: DeleteGroupsRequest, 2;
    DescribeGroups: DescribeGroupsRequest, 6;
    Heartbeat: HeartbeatRequest, 4;
    JoinGroup: JoinGroupRequest, 9;
    LeaveGroup: LeaveGroupRequest, 5;
    ListGroups: ListGroupsRequest, 5;
    OffsetCommit: OffsetCommitRequest, 9;
    OffsetDelete: OffsetDeleteRequest, 0;
    OffsetFetch: OffsetFetchRequest, 9;
    SyncGroup: SyncGroupRequest, 5;
    TxnOffsetCommit: TxnOffsetCommitRequest, 5;
    ShareGroupHeartbeat: ShareGroupHeartbeatRequest, 1;
    ShareGroupDescribe: ShareGroupDescribeRequest, 1;
    ShareFetch: ShareFetchRequest, 2;
    ShareAcknowledge: ShareAcknowledgeRequest, 2;
    DescribeShareGroupOffsets: DescribeShareGroupOffsetsRequest, 1;
    AlterShareGroupOffsets: AlterShareGroupOffsetsRequest, 0;
    DeleteShareGroupOffsets: DeleteShareGroupOffsetsRequest, 0;
    CreateTopics: CreateTopicsRequest, 7;
    DeleteTopics: DeleteTopicsRequest, 6;
    CreatePartitions: CreatePartitionsRequest, 3;
    DeleteRecords: DeleteRecordsRequest, 2;
    DescribeConfigs: DescribeConfigsRequest, 4;
    AlterConfigs: AlterConfigsRequest, 2;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest, 1;
    ListConfigResources: ListConfigResourcesRequest, 1;
    DescribeTopicPartitions: DescribeTopicPartitionsRequest, 0;
    ElectLeaders: ElectLeadersRequest, 2;
    AlterPartitionReassignments: AlterPartitionReassignmentsRequest, 1;
    ListPartitionReassignments: ListPartitionReassignmentsRequest, 0;
    AlterReplicaLogDirs: AlterReplicaLogDirsRequest, 2;
    DescribeClientQuotas: DescribeClientQuotasRequest, 1;
    AlterClientQuotas: AlterClientQuotasRequest, 1;
    DescribeAcls: DescribeAclsRequest, 3;
    CreateAcls: CreateAclsRequest, 3;
    DeleteAcls: DeleteAclsRequest, 3;
    DescribeCluster: DescribeClusterRequest, 2;
    DescribeQuorum: DescribeQuorumRequest, 2, unthrottled;
    DescribeLogDirs: DescribeLogDirsRequest, 5;
    DescribeProducers: DescribeProducersRequest, 0;
    DescribeTransactions: DescribeTransactionsRequest, 0;
    ListTransactions: ListTransactionsRequest, 2;
    WriteTxnMarkers: WriteTxnMarkersRequest, 1, unthrottled;
}
