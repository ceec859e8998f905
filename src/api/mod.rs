//! The wire protocol, one file for each request. This is the only user of `kafka-protocol`.

mod decode;
mod encode;
mod handler;

use bytes::Bytes;
use kafka_protocol::messages as wire;
use kafka_protocol::protocol::{Message, VersionRange};

pub(crate) use decode::{Request, decode, frame_size, waiting_size};
pub(crate) use encode::{Encoded, Frame};
pub(crate) use handler::{Call, Job, Outcome, Wait};

use crate::kafka::Api;

/// An API that is served, at every version that `kafka-protocol` has.
struct Served {
    api: Api,
    versions: VersionRange,
    read: fn(decode::Header, Bytes) -> Result<Box<dyn Job>, String>,
}

macro_rules! served {
    ($($api:ident: $request:ident,)*) => {
        const SERVED: &[Served] = &[
            $(Served { api: Api::$api, versions: wire::$request::VERSIONS, read: handler::read::<wire::$request> },)*
        ];
    };
}

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod admin;
mod alter_configs;
mod api_versions;
mod configs;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_transactions;
mod end_txn;
mod fetch;
mod find_coordinator;
mod groups;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_groups;
mod list_offsets;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod rows;
mod sync_group;
mod transactions;
mod txn_offset_commit;
mod write_txn_markers;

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
