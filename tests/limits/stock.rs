//! Requests that give a cluster much to tell of the topic `t`, of a group, and of the transactional id `x`.

use std::sync::LazyLock;

use bytes::Bytes;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, AlterShareGroupOffsetsRequest, ConsumerGroupHeartbeatRequest,
    DescribeShareGroupOffsetsRequest, InitProducerIdRequest, MetadataRequest, OffsetCommitRequest,
    ShareFetchRequest, ShareGroupHeartbeatRequest, SyncGroupRequest, WriteTxnMarkersRequest,
    share_fetch_request,
};
use kafka_protocol::protocol::Request;
use klamm::Cluster;
use klamm::internals::{Core, Received};
use uuid::Uuid;

use crate::support::batch::Batch;
use crate::support::client::Client;
use crate::support::requests;
use crate::support::wire::{self, text};

/// Must be off for [`aborted_transactions`], whose producers have no coordinator.
pub const VERIFICATION: &str = "transaction.partition.verification.enable";

/// Broker 1, with or without a socket.
pub trait Broker {
    fn ask<R: Request>(&mut self, version: i16, request: &R) -> R::Response;
}

impl Broker for Client {
    fn ask<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.call(version, request).unwrap()
    }
}

impl Broker for Core {
    fn ask<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let reply = reply(self, wire::encode(request, version, 0, ""));
        wire::decode::<R>(reply.expect("a reply").slice(4..), version).1
    }
}

/// What comes at once, on a new connection.
pub fn reply(core: &mut Core, frame: Bytes) -> Option<Bytes> {
    let connection = core.connect(1).unwrap();
    core.request(connection, frame);
    core.disconnect(connection);
    match core.received().last()? {
        (_, Received::Reply(pieces)) => Some(pieces.concat().into()),
        _ => None,
    }
}

/// On each of these partitions of `t`, so many producers write one record, and then all are aborted.
pub fn aborted_transactions(broker: &mut impl Broker, partitions: i32, producers: i64) {
    for id in 1..=producers {
        let batch = Batch::of(["v"]).idempotent(id, 0, 0).transactional();
        let mut produce = requests::produce("t", 0, batch.encode());
        let batches = &mut produce.topic_data[0].partition_data;
        let on = |index| batches[0].clone().with_index(index);
        *batches = (0..partitions).map(on).collect();
        let written = broker.ask(9, &produce.with_transactional_id(Some(text("unverified"))));
        assert_eq!(written.responses[0].partition_responses[0].error_code, 0);
    }
    let topic = WritableTxnMarkerTopic::default()
        .with_name(text("t"))
        .with_partition_indexes((0..partitions).collect());
    let abort = |id: i64| {
        WritableTxnMarker::default()
            .with_producer_id(id.into())
            .with_topics(vec![topic.clone()])
    };
    for id in 1..=producers {
        let markers = WriteTxnMarkersRequest::default().with_markers(vec![abort(id)]);
        let aborted = broker.ask(1, &markers);
        assert_eq!(aborted.markers[0].topics[0].partitions[0].error_code, 0);
    }
}

/// Of `x`, over so many partitions.
pub fn open_transaction(broker: &mut impl Broker, partitions: i32) {
    let init = InitProducerIdRequest::default()
        .with_transactional_id(Some(text("x")))
        .with_transaction_timeout_ms(60_000);
    let producer = broker.ask(4, &init);
    let topic = AddPartitionsToTxnTopic::default()
        .with_name(text("t"))
        .with_partitions((0..partitions).collect());
    let add = AddPartitionsToTxnRequest::default()
        .with_v3_and_below_transactional_id(text("x"))
        .with_v3_and_below_producer_id(producer.producer_id)
        .with_v3_and_below_topics(vec![topic]);
    let added = broker.ask(3, &add).results_by_topic_v3_and_below;
    assert_eq!(added[0].results_by_partition[0].partition_error_code, 0);
}

/// With all the metadata that Kafka allows.
pub fn committed_offset(broker: &mut impl Broker, group: &str) {
    let metadata = text(&"m".repeat(4096));
    let offset = OffsetCommitRequestPartition::default().with_committed_metadata(Some(metadata));
    let topic = OffsetCommitRequestTopic::default()
        .with_name(text("t"))
        .with_partitions(vec![offset]);
    let commit = OffsetCommitRequest::default()
        .with_group_id(text(group))
        .with_topics(vec![topic]);
    assert_eq!(broker.ask(8, &commit).topics[0].partitions[0].error_code, 0);
}

/// Its one member has an assignment of so many bytes.
pub fn classic_group(broker: &mut impl Broker, group: &str, bytes: usize) {
    let join = requests::join(group, "any", "any").with_session_timeout_ms(600_000);
    let joined = broker.ask(0, &join);
    let assignment = SyncGroupRequestAssignment::default()
        .with_member_id(joined.member_id.clone())
        .with_assignment(vec![0; bytes].into());
    let sync = SyncGroupRequest::default()
        .with_group_id(text(group))
        .with_member_id(joined.member_id)
        .with_generation_id(joined.generation_id)
        .with_assignments(vec![assignment]);
    assert_eq!(broker.ask(0, &sync).assignment.len(), bytes);
}

/// Its one member reads all of `t`.
pub fn consumer_group(broker: &mut impl Broker, group: &str) {
    let join = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(group))
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(vec![text("t")]))
        .with_topic_partitions(Some(Vec::new()));
    assert_eq!(broker.ask(1, &join).error_code, 0);
}

/// That of the first topic of a cluster with the default seed.
pub fn topic_id() -> Uuid {
    static ID: LazyLock<Uuid> = LazyLock::new(|| {
        let mut core = Core::new(Cluster::builder().brokers(1).topic("t", 1), 0).unwrap();
        core.ask(12, &MetadataRequest::default().with_topics(None))
            .topics[0]
            .topic_id
    });
    *ID
}

/// Sets where the share group `s` begins in `t/0`.
pub fn share_start(offset: i64) -> AlterShareGroupOffsetsRequest {
    let partition = AlterShareGroupOffsetsRequestPartition::default().with_start_offset(offset);
    let topic = AlterShareGroupOffsetsRequestTopic::default()
        .with_topic_name(text("t"))
        .with_partitions(vec![partition]);
    AlterShareGroupOffsetsRequest::default()
        .with_group_id(text("s"))
        .with_topics(vec![topic])
}

/// Opens a session of `s` for `t/0`.
pub fn share_fetch() -> ShareFetchRequest {
    let topic = share_fetch_request::FetchTopic::default()
        .with_topic_id(topic_id())
        .with_partitions(vec![Default::default()]);
    ShareFetchRequest::default()
        .with_group_id(Some(text("s")))
        .with_member_id(Some(text("m")))
        .with_max_records(500)
        .with_batch_size(500)
        .with_topics(vec![topic])
}

/// Asks for all those of `s`.
pub fn share_offsets() -> DescribeShareGroupOffsetsRequest {
    let group = DescribeShareGroupOffsetsRequestGroup::default()
        .with_group_id(text("s"))
        .with_topics(None);
    DescribeShareGroupOffsetsRequest::default().with_groups(vec![group])
}

/// The one member of `s` reads all of `t`.
pub fn share_group(broker: &mut impl Broker) {
    let join = ShareGroupHeartbeatRequest::default()
        .with_group_id(text("s"))
        .with_member_id(text("member"))
        .with_subscribed_topic_names(Some(vec![text("t")]));
    broker.ask(1, &join);
    assert!(
        !broker
            .ask(1, &join)
            .assignment
            .unwrap()
            .topic_partitions
            .is_empty()
    );
}
