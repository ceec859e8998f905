//! The wire protocol, one file for each request. This is the only user of `kafka-protocol`.

mod admin;
mod group;
mod records;
mod txn;
mod wire;

use bytes::Bytes;
use kafka_protocol::messages;
use kafka_protocol::protocol::{Message, VersionRange};

pub(crate) use wire::decode::{Request, decode, frame_size, waiting_size};
pub(crate) use wire::encode::{Encoded, Frame};
pub(crate) use wire::handler::{Call, Job, Outcome, Wait};

use crate::model::kafka::Api;

/// An API that is served, at every version that `kafka-protocol` has.
struct Served {
    api: Api,
    versions: VersionRange,
    read: fn(wire::decode::Header, Bytes) -> Result<Box<dyn Job>, String>,
}

macro_rules! served {
    ($($api:ident: $request:ident,)*) => {
        const SERVED: &[Served] = &[
            $(Served { api: Api::$api, versions: messages::$request::VERSIONS, read: wire::handler::read::<messages::$request> },)*
        ];
    };
}

served! {
    Produce: ProduceRequest,
    Fetch: FetchRequest,
    ListOffsets: ListOffsetsRequest,
    Metadata: MetadataRequest,
    FindCoordinator: FindCoordinatorRequest,
    ApiVersions: ApiVersionsRequest,
    InitProducerId: InitProducerIdRequest,
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest,
    AddPartitionsToTxn: AddPartitionsToTxnRequest,
    AddOffsetsToTxn: AddOffsetsToTxnRequest,
    EndTxn: EndTxnRequest,
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest,
    ConsumerGroupHeartbeat: ConsumerGroupHeartbeatRequest,
    DeleteGroups: DeleteGroupsRequest,
    DescribeGroups: DescribeGroupsRequest,
    Heartbeat: HeartbeatRequest,
    JoinGroup: JoinGroupRequest,
    LeaveGroup: LeaveGroupRequest,
    ListGroups: ListGroupsRequest,
    OffsetCommit: OffsetCommitRequest,
    OffsetDelete: OffsetDeleteRequest,
    OffsetFetch: OffsetFetchRequest,
    SyncGroup: SyncGroupRequest,
    TxnOffsetCommit: TxnOffsetCommitRequest,
    CreateTopics: CreateTopicsRequest,
    DeleteTopics: DeleteTopicsRequest,
    CreatePartitions: CreatePartitionsRequest,
    DeleteRecords: DeleteRecordsRequest,
    DescribeConfigs: DescribeConfigsRequest,
    AlterConfigs: AlterConfigsRequest,
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest,
    DescribeCluster: DescribeClusterRequest,
    DescribeLogDirs: DescribeLogDirsRequest,
    DescribeProducers: DescribeProducersRequest,
    DescribeTransactions: DescribeTransactionsRequest,
    ListTransactions: ListTransactionsRequest,
    WriteTxnMarkers: WriteTxnMarkersRequest,
}
