//! The throttle time, which nearly every response has.

use kafka_protocol::messages;

pub(crate) trait Throttled {
    fn set_throttle_time(&mut self, _ms: i32) {}
}

impl Throttled for messages::SaslAuthenticateResponse {}
impl Throttled for messages::SaslHandshakeResponse {}
impl Throttled for messages::WriteTxnMarkersResponse {}

macro_rules! throttled {
    ($($response:ident)*) => {$(
        impl Throttled for messages::$response {
            fn set_throttle_time(&mut self, ms: i32) {
                self.throttle_time_ms = ms;
            }
        }
    )*};
}

throttled! {
    AddOffsetsToTxnResponse
    AddPartitionsToTxnResponse
    AlterClientQuotasResponse
    AlterConfigsResponse
    AlterPartitionReassignmentsResponse
    AlterReplicaLogDirsResponse
    AlterUserScramCredentialsResponse
    ApiVersionsResponse
    ConsumerGroupDescribeResponse
    ConsumerGroupHeartbeatResponse
    CreateAclsResponse
    CreatePartitionsResponse
    CreateTopicsResponse
    DeleteAclsResponse
    DeleteGroupsResponse
    DeleteRecordsResponse
    DeleteTopicsResponse
    DescribeAclsResponse
    DescribeClientQuotasResponse
    DescribeClusterResponse
    DescribeConfigsResponse
    DescribeGroupsResponse
    DescribeLogDirsResponse
    DescribeProducersResponse
    DescribeTopicPartitionsResponse
    DescribeTransactionsResponse
    DescribeUserScramCredentialsResponse
    ElectLeadersResponse
    EndTxnResponse
    FindCoordinatorResponse
    HeartbeatResponse
    IncrementalAlterConfigsResponse
    InitProducerIdResponse
    JoinGroupResponse
    LeaveGroupResponse
    ListConfigResourcesResponse
    ListGroupsResponse
    ListOffsetsResponse
    ListPartitionReassignmentsResponse
    ListTransactionsResponse
    MetadataResponse
    OffsetCommitResponse
    OffsetDeleteResponse
    OffsetFetchResponse
    OffsetForLeaderEpochResponse
    ProduceResponse
    SyncGroupResponse
    TxnOffsetCommitResponse
}
