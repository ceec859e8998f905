//! Takes a cluster through every kind of event, and through states that show every field.
//!
//! The requests are raw, because a client library's batching and retries would vary what appears.

use bytes::{BufMut, BytesMut};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::delete_records_request::*;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::txn_offset_commit_request::*;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Request};
use klamm::Cluster;

use crate::support::batch::{Batch, Record};
use crate::support::client::Client;
use crate::support::requests::{fetch, produce};
use crate::support::wire::text;

const PRODUCE: i16 = 9;
/// So that nothing times out by itself.
const LONG_MS: i32 = 600_000;

/// Broker 1 leads `orders/0`, and coordinates the transactional id `pay` and the groups `billing` and `shipping`.
pub struct Story {
    pub cluster: Cluster,
}

impl Story {
    pub fn new() -> Self {
        let builder = Cluster::builder()
            .topic("orders", 1)
            .set("transaction.partition.verification.enable", false)
            .payloads(true);
        let story = Self {
            cluster: builder.start().unwrap(),
        };
        story.act("move-coordinator transactional_id=pay broker=1");
        story.act("move-coordinator group=billing broker=1");
        story.act("move-coordinator group=shipping broker=1");
        story
    }

    /// Calls `look` at each moment that shows something new.
    pub fn tell(&self, mut look: impl FnMut(&Cluster)) {
        let mut look = || look(&self.cluster);
        look();
        self.write_every_form_of_record();
        self.lose_a_reply();
        self.retry_with_idempotence();
        self.join_group();
        self.act("create-topic topic=shipments partitions=2");
        self.join_group_of_the_new_protocol("first");
        let producer = self.open_transaction();
        self.commit_offset_in(&producer);
        look();
        self.act("hold-markers");
        self.end_transaction(&producer, true);
        look();
        self.act("release-markers");
        // The coordinator knows this for a retry.
        self.end_transaction(&producer, true);
        look();
        self.abort_one_transaction_with_records_and_one_without();
        self.open_transaction_that_no_coordinator_knows();
        self.write_past_paused_followers();
        look();
        self.act("elect-leader topic=orders broker=2");
        look();
        self.act("resume-follower broker=2");
        self.act("resume-follower broker=3");
        self.delete_records_and_a_topic();
        self.act("create-topic topic=leaderless assignment=3");
        self.act("stop-broker broker=3");
        self.act("expire-members group=billing");
        self.join_group_of_the_new_protocol("second");
        look();
    }

    pub fn act(&self, words: &str) {
        self.cluster.act(words.parse().unwrap()).unwrap();
    }

    pub fn add_fault(&self, words: &str) -> u64 {
        self.cluster.add_fault(words.parse().unwrap()).unwrap()
    }

    fn connect(&self, broker: usize) -> Client {
        let address = self.cluster.bootstrap().split(',').nth(broker - 1);
        Client::connect(address.unwrap()).unwrap()
    }

    fn call<R: Request>(&self, version: i16, request: &R) -> R::Response {
        self.connect(1).call(version, request).unwrap()
    }

    /// To `orders/0`. Gives whether a reply came.
    pub fn write(&self, batch: &Batch) -> bool {
        let request = produce("orders", 0, batch.encode());
        self.connect(1).call(PRODUCE, &request).is_ok()
    }

    fn write_every_form_of_record(&self) {
        let mut batch = Batch::of(["", "", ""]);
        let forms = [None, Some(b"text".to_vec()), Some(vec![0xff])];
        for (record, bytes) in batch.records.iter_mut().zip(forms) {
            *record = Record {
                key: bytes.clone(),
                value: bytes.clone(),
                headers: vec![(b"id".to_vec(), bytes)],
                ..record.clone()
            };
        }
        assert!(self.write(&batch));
        self.call(11, &fetch("orders", 0, 0, 1 << 20));
    }

    fn lose_a_reply(&self) {
        self.add_fault(
            "drop-response api=Produce then=expire-transaction then.transactional_id=nobody",
        );
        self.add_fault("observe topic=never");
        assert!(!self.write(&Batch::of(["twice"])));
        assert!(self.write(&Batch::of(["twice"])));
    }

    fn retry_with_idempotence(&self) {
        // A retry, then a gap.
        for sequence in [0, 0, 5] {
            assert!(self.write(&Batch::of(["once"]).idempotent(700, 0, sequence)));
        }
        self.act("forget-producers topic=orders");
    }

    /// As the client `test`, which is assigned `orders/0`.
    pub fn join_group(&self) {
        let protocol = JoinGroupRequestProtocol::default().with_name(text("range"));
        let join = JoinGroupRequest::default()
            .with_group_id(text("billing"))
            .with_group_instance_id(Some(text("first")))
            .with_session_timeout_ms(LONG_MS)
            .with_rebalance_timeout_ms(LONG_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol]);
        let joined = self.call(5, &join);

        let partition = TopicPartition::default()
            .with_topic(text("orders"))
            .with_partitions(vec![0]);
        let mut assigned = BytesMut::new();
        assigned.put_i16(0);
        ConsumerProtocolAssignment::default()
            .with_assigned_partitions(vec![partition])
            .encode(&mut assigned, 0)
            .unwrap();
        let assignment = SyncGroupRequestAssignment::default()
            .with_member_id(joined.member_id.clone())
            .with_assignment(assigned.freeze());
        let sync = SyncGroupRequest::default()
            .with_group_id(text("billing"))
            .with_generation_id(joined.generation_id)
            .with_member_id(joined.member_id)
            .with_assignments(vec![assignment]);
        assert_eq!(self.call(3, &sync).error_code, 0);
    }

    fn join_group_of_the_new_protocol(&self, member: &str) {
        let heartbeat = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text("shipping"))
            .with_member_id(text(member))
            .with_rebalance_timeout_ms(LONG_MS)
            .with_subscribed_topic_names(Some(vec![text("shipments")]))
            .with_topic_partitions(Some(Vec::new()));
        assert_eq!(self.call(1, &heartbeat).error_code, 0);
    }

    /// Of `pay`, with one record in `orders/0`.
    pub fn open_transaction(&self) -> InitProducerIdResponse {
        let producer = self.open_empty_transaction();
        let batch = Batch::of([format!("payment {}", producer.producer_epoch)]);
        let batch = batch.idempotent(producer.producer_id.0, producer.producer_epoch, 0);
        self.write_in_transaction("pay", batch);
        producer
    }

    fn open_empty_transaction(&self) -> InitProducerIdResponse {
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(text("pay")))
            .with_transaction_timeout_ms(LONG_MS);
        let producer = self.call(2, &init);
        assert_eq!(producer.error_code, 0);
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(text("orders"))
            .with_partitions(vec![0]);
        let add = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text("pay"))
            .with_v3_and_below_producer_id(producer.producer_id)
            .with_v3_and_below_producer_epoch(producer.producer_epoch)
            .with_v3_and_below_topics(vec![topic]);
        self.call(3, &add);
        producer
    }

    fn write_in_transaction(&self, id: &str, batch: Batch) {
        let request = produce("orders", 0, batch.transactional().encode());
        let reply = self.call(PRODUCE, &request.with_transactional_id(Some(text(id))));
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
    }

    fn commit_offset_in(&self, producer: &InitProducerIdResponse) {
        let add = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text("pay"))
            .with_producer_id(producer.producer_id)
            .with_producer_epoch(producer.producer_epoch)
            .with_group_id(text("billing"));
        assert_eq!(self.call(3, &add).error_code, 0);
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(1);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(text("orders"))
            .with_partitions(vec![partition]);
        let commit = TxnOffsetCommitRequest::default()
            .with_transactional_id(text("pay"))
            .with_producer_id(producer.producer_id)
            .with_producer_epoch(producer.producer_epoch)
            .with_group_id(text("billing"))
            .with_topics(vec![topic]);
        assert_eq!(self.call(2, &commit).topics[0].partitions[0].error_code, 0);
    }

    fn end_transaction(&self, producer: &InitProducerIdResponse, commit: bool) {
        let end = EndTxnRequest::default()
            .with_transactional_id(text("pay"))
            .with_producer_id(producer.producer_id)
            .with_producer_epoch(producer.producer_epoch)
            .with_committed(commit);
        assert_eq!(self.call(3, &end).error_code, 0);
    }

    fn abort_one_transaction_with_records_and_one_without(&self) {
        self.end_transaction(&self.open_transaction(), false);
        self.end_transaction(&self.open_empty_transaction(), false);
    }

    fn open_transaction_that_no_coordinator_knows(&self) {
        self.write_in_transaction("unknown", Batch::of(["hanging"]).idempotent(701, 0, 0));
    }

    /// The next election loses this write.
    fn write_past_paused_followers(&self) {
        self.act("pause-follower broker=2");
        self.act("pause-follower broker=3");
        let request = produce("orders", 0, Batch::of(["doomed"]).encode());
        self.call(PRODUCE, &request.with_acks(1));
    }

    fn delete_records_and_a_topic(&self) {
        self.act("create-topic topic=scrap assignment=1");
        self.call(PRODUCE, &produce("scrap", 0, Batch::of(["x"]).encode()));
        let delete = DeleteTopicsRequest::default()
            .with_topic_names(vec![text("scrap")])
            .with_timeout_ms(LONG_MS);
        assert_eq!(self.call(5, &delete).responses[0].error_code, 0);

        let partition = DeleteRecordsPartition::default().with_offset(1);
        let topic = DeleteRecordsTopic::default()
            .with_name(text("orders"))
            .with_partitions(vec![partition]);
        let delete = DeleteRecordsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(LONG_MS);
        let reply = self.connect(2).call(2, &delete).unwrap();
        assert_eq!(reply.topics[0].partitions[0].error_code, 0);
    }
}
