//! The requests that most tests send, for one partition or group.

use bytes::Bytes;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{FetchRequest, JoinGroupRequest, ProduceRequest};

use super::wire::text;

pub const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

/// It allows a user to write to a topic, from any host.
pub fn write_acl(user: &str, topic: &str) -> AclCreation {
    AclCreation::default()
        .with_resource_type(2)
        .with_resource_name(text(topic))
        .with_principal(text(&format!("User:{user}")))
        .with_host(text("*"))
        .with_operation(4)
        .with_permission_type(3)
}

/// With acks=all. For versions up to 12.
pub fn produce(topic: &str, partition: i32, records: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default()
        .with_index(partition)
        .with_records(Some(records));
    let topic = TopicProduceData::default()
        .with_name(text(topic))
        .with_partition_data(vec![data]);
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(30_000)
        .with_topic_data(vec![topic])
}

/// It does not wait. For versions up to 12.
pub fn fetch(topic: &str, partition: i32, offset: i64, max_bytes: i32) -> FetchRequest {
    let wanted = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(max_bytes);
    FetchRequest::default().with_topics(vec![
        FetchTopic::default()
            .with_topic(text(topic))
            .with_partitions(vec![wanted]),
    ])
}

/// It offers one protocol, with no metadata.
pub fn join(group: &str, protocol_type: &str, protocol: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(text(group))
        .with_protocol_type(text(protocol_type))
        .with_protocols(vec![
            JoinGroupRequestProtocol::default().with_name(text(protocol)),
        ])
}
