//! A request of every API at every version, with an element in each array: what hostile inputs and the fuzzers start from.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use crate::stock;
use crate::support::batch::Batch;
use crate::support::requests;
use crate::support::wire::{self, text};

/// A message with these fields set.
macro_rules! with {
    ($type:ty: $($field:ident = $value:expr),*) => {{
        let mut message = <$type>::default();
        $(message.$field = $value;)*
        message
    }};
}

/// A frame for each version, from the first of `forms` that the version can hold.
fn frames<R: Request>(forms: &[R]) -> Vec<Bytes> {
    let frame = |version| {
        let fits = |form: &&R| form.encode(&mut BytesMut::new(), version).is_ok();
        let form = forms
            .iter()
            .find(fits)
            .unwrap_or_else(|| panic!("no sample fits API {} v{version}", R::KEY));
        wire::encode(form, version, 1, "c")
    };
    (R::VERSIONS.min..=wire::newest::<R>()).map(frame).collect()
}

/// By API, then by version. They name the topic `t`, the groups `g` and `s`, and the transactional id `x`.
pub fn all() -> Vec<Vec<Bytes>> {
    repeating(0, 1)
}

/// The same, but the array with this number has its elements so many times over.
#[rustfmt::skip]
pub fn repeating(array: usize, times: usize) -> Vec<Vec<Bytes>> {
    let mut arrays = 0..;
    macro_rules! list {
        ($($element:expr),*) => {{
            let elements = [$($element),*];
            let times = if arrays.next() == Some(array) { times } else { 1 };
            Vec::from_iter(std::iter::repeat_n(elements, times).flatten())
        }};
    }
    let mut produce = requests::produce("t", 0, Batch::of(["v"]).idempotent(0, 0, 0).transactional().encode());
    produce.topic_data[0].partition_data = list![produce.topic_data[0].partition_data[0].clone()];
    produce.topic_data = list![produce.topic_data[0].clone()];
    let mut fetch = requests::fetch("t", 0, 0, 1000);
    fetch.topics[0].partitions = list![fetch.topics[0].partitions[0].clone()];
    fetch.topics = list![fetch.topics[0].clone()];
    let mut open = stock::share_fetch();
    open.topics[0].partitions = list![Default::default()];
    open.topics = list![open.topics[0].clone()];
    let mut next = stock::share_fetch().with_share_session_epoch(1);
    next.topics[0].partitions[0].acknowledgement_batches = list![
        with!(share_fetch_request::AcknowledgementBatch: acknowledge_types = list![2])];
    next.forgotten_topics_data = list![with!(share_fetch_request::ForgottenTopic: partitions = list![0])];
    let mut start = stock::share_start(0);
    start.topics[0].partitions = list![Default::default()];
    start.topics = list![start.topics[0].clone()];
    let all_offsets = stock::share_offsets().groups.remove(0);
    let some_offsets = all_offsets.clone().with_group_id(text("g")).with_topics(Some(list![
        with!(describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic: topic_name = text("t"),
            partitions = list![0])]));
    let bytes = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\0\0\0\0");
    let txn_topics = list![with!(add_partitions_to_txn_request::AddPartitionsToTxnTopic: name = text("t"), partitions = list![0])];
    vec![
        frames(&[with!(InitProducerIdRequest: transactional_id = Some(text("x")), transaction_timeout_ms = 1000)]),
        frames(&[
            with!(AddPartitionsToTxnRequest: v3_and_below_transactional_id = text("x"), v3_and_below_topics = txn_topics.clone()),
            with!(AddPartitionsToTxnRequest: transactions = list![
                with!(add_partitions_to_txn_request::AddPartitionsToTxnTransaction: transactional_id = text("x"), topics = txn_topics)]),
        ]),
        frames(&[produce.with_transactional_id(Some(text("x")))]),
        frames(&[with!(AddOffsetsToTxnRequest: transactional_id = text("x"), group_id = text("g"))]),
        frames(&[with!(TxnOffsetCommitRequest: transactional_id = text("x"), group_id = text("g"), topics = list![
            with!(txn_offset_commit_request::TxnOffsetCommitRequestTopic: name = text("t"), partitions = list![Default::default()])])]),
        frames(&[with!(EndTxnRequest: transactional_id = text("x"), committed = true)]),
        frames(&[with!(WriteTxnMarkersRequest: markers = list![with!(write_txn_markers_request::WritableTxnMarker: topics = list![
            with!(write_txn_markers_request::WritableTxnMarkerTopic: name = text("t"), partition_indexes = list![0])])])]),
        frames(&[with!(DescribeProducersRequest: topics = list![
            with!(describe_producers_request::TopicRequest: name = text("t"), partition_indexes = list![0])])]),
        frames(&[with!(DescribeTransactionsRequest: transactional_ids = list![text("x")])]),
        frames(&[with!(ListTransactionsRequest: state_filters = list![text("Empty")], producer_id_filters = list![0.into()])]),
        frames(&[
            fetch.clone().with_forgotten_topics_data(list![with!(fetch_request::ForgottenTopic: partitions = list![0])]),
            fetch,
        ]),
        frames(&[with!(ListOffsetsRequest: topics = list![
            with!(list_offsets_request::ListOffsetsTopic: name = text("t"), partitions = list![Default::default()])])]),
        frames(&[with!(OffsetForLeaderEpochRequest: topics = list![
            with!(offset_for_leader_epoch_request::OffsetForLeaderTopic: topic = text("t"), partitions = list![Default::default()])])]),
        frames(&[with!(MetadataRequest: topics = Some(list![with!(metadata_request::MetadataRequestTopic: name = Some(text("t")))]))]),
        frames(&[with!(ApiVersionsRequest: client_software_name = text("c"), client_software_version = text("1"))]),
        frames(&[DescribeClusterRequest::default()]),
        frames(&[with!(DescribeQuorumRequest: topics = list![with!(describe_quorum_request::TopicData:
            topic_name = text("__cluster_metadata"), partitions = list![Default::default()])])]),
        frames(&[with!(FindCoordinatorRequest: key = text("g")), with!(FindCoordinatorRequest: coordinator_keys = list![text("g")])]),
        frames(&[with!(JoinGroupRequest: group_id = text("g"), session_timeout_ms = 6000, protocol_type = text("consumer"), protocols = list![
            with!(join_group_request::JoinGroupRequestProtocol: name = text("range"), metadata = bytes.clone())])]),
        frames(&[with!(SyncGroupRequest: group_id = text("g"), generation_id = 1, assignments = list![
            with!(sync_group_request::SyncGroupRequestAssignment: assignment = bytes)])]),
        frames(&[with!(HeartbeatRequest: group_id = text("g"), generation_id = 1)]),
        frames(&[with!(ConsumerGroupHeartbeatRequest: group_id = text("g"), member_id = text("m"), rebalance_timeout_ms = 1000,
            subscribed_topic_names = Some(list![text("t")]), topic_partitions = Some(list![
                with!(consumer_group_heartbeat_request::TopicPartitions: partitions = list![0])]))]),
        frames(&[with!(OffsetCommitRequest: group_id = text("g"), topics = list![
            with!(offset_commit_request::OffsetCommitRequestTopic: name = text("t"), partitions = list![Default::default()])])]),
        frames(&[
            with!(OffsetFetchRequest: group_id = text("g"), topics = Some(list![
                with!(offset_fetch_request::OffsetFetchRequestTopic: name = text("t"), partition_indexes = list![0])])),
            with!(OffsetFetchRequest: groups = list![with!(offset_fetch_request::OffsetFetchRequestGroup: group_id = text("g"), topics = Some(list![
                with!(offset_fetch_request::OffsetFetchRequestTopics: name = text("t"), partition_indexes = list![0])]))]),
        ]),
        frames(&[with!(DescribeGroupsRequest: groups = list![text("g")])]),
        frames(&[with!(ConsumerGroupDescribeRequest: group_ids = list![text("g")])]),
        frames(&[with!(ListGroupsRequest: states_filter = list![text("Stable")]), ListGroupsRequest::default()]),
        frames(&[with!(LeaveGroupRequest: group_id = text("g"), members = list![Default::default()]), with!(LeaveGroupRequest: group_id = text("g"))]),
        frames(&[with!(OffsetDeleteRequest: group_id = text("g"), topics = list![
            with!(offset_delete_request::OffsetDeleteRequestTopic: name = text("t"), partitions = list![Default::default()])])]),
        frames(&[with!(DeleteGroupsRequest: groups_names = list![text("g")])]),
        frames(&[start]),
        frames(&[with!(ShareGroupHeartbeatRequest: group_id = text("s"), member_id = text("m"),
            subscribed_topic_names = Some(list![text("t")]))]),
        // A session's first request can acknowledge nothing.
        vec![wire::encode(&open, 1, 1, "c"), wire::encode(&next, 2, 1, "c")],
        frames(&[with!(ShareAcknowledgeRequest: group_id = Some(text("s")), member_id = Some(text("m")),
            share_session_epoch = 2, topics = list![
            with!(share_acknowledge_request::AcknowledgeTopic: topic_id = stock::topic_id(), partitions = list![
                with!(share_acknowledge_request::AcknowledgePartition: acknowledgement_batches = list![
                    with!(share_acknowledge_request::AcknowledgementBatch: acknowledge_types = list![1])])])])]),
        frames(&[with!(ShareGroupDescribeRequest: group_ids = list![text("s")])]),
        frames(&[with!(DescribeShareGroupOffsetsRequest: groups = list![all_offsets, some_offsets])]),
        frames(&[with!(DeleteShareGroupOffsetsRequest: group_id = text("s"), topics = list![
            with!(delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic: topic_name = text("t"))])]),
        frames(&[with!(CreateTopicsRequest: topics = list![with!(create_topics_request::CreatableTopic: name = text("u"),
            num_partitions = -1, replication_factor = -1,
            assignments = list![with!(create_topics_request::CreatableReplicaAssignment: broker_ids = list![1.into()])],
            configs = list![with!(create_topics_request::CreatableTopicConfig: name = text("retention.ms"), value = Some(text("1")))])])]),
        frames(&[with!(CreatePartitionsRequest: timeout_ms = 1000, topics = list![with!(create_partitions_request::CreatePartitionsTopic: name = text("t"), count = 3,
            assignments = Some(list![with!(create_partitions_request::CreatePartitionsAssignment: broker_ids = list![1.into()])]))])]),
        frames(&[with!(DescribeConfigsRequest: resources = list![with!(describe_configs_request::DescribeConfigsResource:
            resource_type = 2, resource_name = text("t"), configuration_keys = Some(list![text("retention.ms")]))])]),
        frames(&[with!(AlterConfigsRequest: resources = list![with!(alter_configs_request::AlterConfigsResource: resource_type = 2, resource_name = text("t"),
            configs = list![with!(alter_configs_request::AlterableConfig: name = text("retention.bytes"), value = Some(text("1")))])])]),
        frames(&[with!(IncrementalAlterConfigsRequest: resources = list![
            with!(incremental_alter_configs_request::AlterConfigsResource: resource_type = 2, resource_name = text("t"),
                configs = list![with!(incremental_alter_configs_request::AlterableConfig: name = text("retention.ms"),
                    value = Some(text("1")))]),
            with!(incremental_alter_configs_request::AlterConfigsResource: resource_type = 32,
                resource_name = text("g"), configs = list![
                with!(incremental_alter_configs_request::AlterableConfig: name = text("consumer.session.timeout.ms"),
                    value = Some(text("50000")))])])]),
        frames(&[with!(DescribeLogDirsRequest: topics = Some(list![
            with!(describe_log_dirs_request::DescribableLogDirTopic: topic = text("t"), partitions = list![0])]))]),
        frames(&[with!(ListConfigResourcesRequest: resource_types = list![32]), ListConfigResourcesRequest::default()]),
        frames(&[with!(DescribeTopicPartitionsRequest:
            topics = list![with!(describe_topic_partitions_request::TopicRequest: name = text("t"))],
            cursor = Some(with!(describe_topic_partitions_request::Cursor: topic_name = text("t"))))]),
        frames(&[with!(AlterPartitionReassignmentsRequest: topics = list![
            with!(alter_partition_reassignments_request::ReassignableTopic: name = text("t"), partitions = list![
                with!(alter_partition_reassignments_request::ReassignablePartition:
                    replicas = Some(list![1.into()]))])])]),
        frames(&[with!(ListPartitionReassignmentsRequest: topics = Some(list![
            with!(list_partition_reassignments_request::ListPartitionReassignmentsTopics: name = text("t"),
                partition_indexes = list![0])]))]),
        frames(&[with!(AlterReplicaLogDirsRequest:
            dirs = list![with!(alter_replica_log_dirs_request::AlterReplicaLogDir: path = text("/klamm"), topics = list![
            with!(alter_replica_log_dirs_request::AlterReplicaLogDirTopic: name = text("t"),
                partitions = list![0])])])]),
        frames(&[with!(ElectLeadersRequest: topic_partitions = Some(list![
            with!(elect_leaders_request::TopicPartitions: topic = text("t"), partitions = list![0])]))]),
        frames(&[with!(AlterClientQuotasRequest: entries = list![with!(alter_client_quotas_request::EntryData:
            entity = list![with!(alter_client_quotas_request::EntityData: entity_type = text("user"),
                entity_name = Some(text("u")))],
            ops = list![with!(alter_client_quotas_request::OpData: key = text("producer_byte_rate"), value = 1.0)])])]),
        frames(&[with!(DescribeClientQuotasRequest: components = list![
            with!(describe_client_quotas_request::ComponentData: entity_type = text("user"),
                _match = Some(text("u")))])]),
        frames(&[with!(SaslHandshakeRequest: mechanism = text("PLAIN"))]),
        frames(&[with!(SaslAuthenticateRequest: auth_bytes = Bytes::from_static(b"\0u\0p"))]),
        frames(&[with!(AlterUserScramCredentialsRequest:
            deletions = list![with!(alter_user_scram_credentials_request::ScramCredentialDeletion:
                name = text("v"), mechanism = 1)],
            upsertions = list![with!(alter_user_scram_credentials_request::ScramCredentialUpsertion:
                name = text("u"), mechanism = 1, iterations = 4096,
                salt = Bytes::from_static(b"s"), salted_password = Bytes::from_static(b"p"))])]),
        frames(&[with!(DescribeUserScramCredentialsRequest: users = Some(list![
            with!(describe_user_scram_credentials_request::UserName: name = text("u"))]))]),
        frames(&[with!(DescribeAclsRequest: resource_type_filter = 2, operation = 3, permission_type = 3)]),
        frames(&[with!(CreateAclsRequest: creations = list![
            requests::write_acl("*", "t").with_resource_pattern_type(4)])]),
        frames(&[with!(DeleteAclsRequest: filters = list![
            with!(delete_acls_request::DeleteAclsFilter: resource_type_filter = 2, operation = 3,
                permission_type = 3)])]),
        frames(&[with!(DeleteRecordsRequest: topics = list![
            with!(delete_records_request::DeleteRecordsTopic: name = text("t"), partitions = list![Default::default()])])]),
        frames(&[
            with!(DeleteTopicsRequest: timeout_ms = 1000, topics = list![with!(delete_topics_request::DeleteTopicState: name = Some(text("u")))]),
            with!(DeleteTopicsRequest: timeout_ms = 1000, topic_names = list![text("u")]),
        ]),
    ]
}
