//! Partitions that lose writes over and over. That costs no more each time, and the report stays exact.

use bytes::Bytes;
use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::{EndTxnRequest, InitProducerIdRequest};
use kafka_protocol::protocol::Request;
use klamm::internals::{self, Core, Received};
use klamm::{Cluster, FindingKind};

use crate::support::batch::Batch;
use crate::support::requests;
use crate::support::wire::{self, text};

/// Three brokers with the topic `t`, which brokers 1 and 2 take turns to lead.
struct Turns {
    core: Core,
    leader: i32,
}

impl Turns {
    fn new() -> Self {
        let builder = Cluster::builder()
            .brokers(3)
            .set("default.replication.factor", 3)
            .set("min.insync.replicas", 1)
            .topic("t", 1);
        let core = Core::new(builder, 0).unwrap();
        Self { core, leader: 1 }
    }

    fn act(&mut self, action: &str) {
        let action = format!("{action} topic=t partition=0");
        self.core.act(&action.parse().unwrap()).unwrap();
    }

    /// `None` if there is no reply at once.
    fn call<R: Request>(&mut self, broker: i32, version: i16, request: &R) -> Option<R::Response> {
        let connection = self.core.connect(broker).unwrap();
        let frame = wire::encode(request, version, 0, "");
        self.core.request(connection, frame);
        let (_, Received::Reply(pieces)) = self.core.received().last()? else {
            return None;
        };
        self.core.disconnect(connection);
        Some(wire::decode::<R>(Bytes::from(pieces.concat()).slice(4..), version).1)
    }

    fn write(&mut self, batch: Batch) {
        let produce = requests::produce("t", 0, batch.encode()).with_acks(1);
        let produce = produce.with_transactional_id(Some(text("x")));
        if let Some(reply) = self.call(self.leader, 12, &produce) {
            assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        }
    }

    fn isolate_leader(&mut self) {
        self.act(&format!("set-isr isr={}", self.leader));
    }

    fn elect(&mut self, broker: i32) {
        self.act(&format!("elect-leader broker={broker} unclean=true"));
        self.leader = broker;
    }

    fn resume(&mut self, brokers: &[i32]) {
        for broker in brokers {
            self.act(&format!("resume-follower broker={broker}"));
        }
    }

    /// The other broker takes over without these, and the old leader then drops them.
    fn lose(&mut self, batches: impl IntoIterator<Item = Batch>) {
        self.isolate_leader();
        batches.into_iter().for_each(|batch| self.write(batch));
        self.elect(3 - self.leader);
        self.resume(&[1, 2]);
    }

    /// 1,000 records in 100 elections.
    fn lose_many(&mut self) {
        (0..100).for_each(|_| self.lose(vec![Batch::of(["v"]); 10]));
    }

    fn lost(&self) -> u64 {
        let report = self.core.report();
        report.assert_no(FindingKind::BrokenInvariant);
        let findings = report.findings.iter();
        let lost = findings.filter(|it| it.kind == FindingKind::Lost);
        lost.map(|it| it.count).sum()
    }
}

#[test]
fn a_late_election_costs_no_more_than_an_early_one() {
    let mut turns = Turns::new();
    let mut steps_of_a_hundred = |first: i32| {
        let before = internals::steps();
        for round in first..first + 100 {
            let old = |sequence| Batch::of(["v"]).idempotent(0, 0, sequence);
            let new = |id: i32| Batch::of(["v"]).idempotent(id.into(), 0, 0);
            turns.write(old(round));
            turns.write(new(2 * round + 1));
            turns.lose([old(round + 1), new(2 * round + 2)]);
        }
        internals::steps() - before
    };
    let steps = [0, 100, 200, 300, 400].map(&mut steps_of_a_hundred);
    assert!(
        steps[3] + steps[4] < (steps[0] + steps[1]) * 3 / 2,
        "{steps:?}"
    );
    assert_eq!(turns.lost(), 1000);
}

#[test]
fn lost_writes_are_counted_and_not_kept() {
    let mut turns = Turns::new();
    turns.lose_many();
    assert!(turns.core.kept_losses() < 300);
    assert_eq!(turns.lost(), 1000);
    let findings = turns.core.report().findings;
    assert!(
        findings[0].explanation.contains("offsets 0"),
        "{findings:?}"
    );
    assert!(findings[20].explanation.starts_with("And 80 more"));
}

#[test]
fn a_lost_write_that_a_replica_still_has_can_come_back_however_late() {
    let mut turns = Turns::new();
    turns.act("set-isr isr=1,3");
    turns.write(Batch::of(["kept by broker 3"]));
    turns.lose([]);
    turns.lose_many();
    assert_eq!(turns.lost(), 1001);
    turns.elect(3);
    assert_eq!(turns.lost(), 1000);
    assert_eq!(turns.core.records("t", 0).unwrap().len(), 1);
}

#[test]
fn a_write_counts_as_lost_however_late_it_is_acknowledged() {
    let mut turns = Turns::new();
    let delay = "delay-response api=Produce ms=1000".parse().unwrap();
    turns.core.add_fault(delay).unwrap();
    turns.lose([Batch::of(["late"])]);
    turns.lose_many();
    assert_eq!(turns.lost(), 1000);
    turns.core.advance(1000);
    assert_eq!(turns.lost(), 1001);
}

#[test]
fn a_write_counts_as_lost_however_late_its_commit_is_acknowledged() {
    for is_retried in [false, true] {
        let mut turns = Turns::new();
        let coordinator = "move-coordinator transactional_id=x broker=3";
        turns.core.act(&coordinator.parse().unwrap()).unwrap();
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(text("x")))
            .with_transaction_timeout_ms(60_000);
        assert_eq!(turns.call(3, 4, &init).unwrap().error_code, 0);
        turns.lose([Batch::of(["late"]).idempotent(0, 0, 0).transactional()]);
        let commit = EndTxnRequest::default()
            .with_transactional_id(text("x"))
            .with_committed(true);
        if is_retried {
            let drop = "drop-response api=EndTxn".parse().unwrap();
            turns.core.add_fault(drop).unwrap();
            assert!(turns.call(3, 5, &commit).is_none());
        }
        turns.lose_many();
        assert_eq!(turns.lost(), 1000);
        assert_eq!(turns.call(3, 5, &commit).unwrap().error_code, 0);
        assert_eq!(turns.lost(), 1001);
    }
}

#[test]
fn batches_under_used_sequences_are_counted_and_not_kept() {
    let mut turns = Turns::new();
    let all = DeleteRecordsPartition::default().with_offset(-1);
    let topic = DeleteRecordsTopic::default()
        .with_name(text("t"))
        .with_partitions(vec![all]);
    let delete = DeleteRecordsRequest::default().with_topics(vec![topic]);
    for sequence in 0..700 {
        // The first use up the room for such batches.
        let size = if sequence < 33 { 1_016_000 } else { 10_000 };
        turns.write(Batch::of(["stored"]).idempotent(0, 0, sequence));
        turns.write(Batch::of([vec![0; size]]).idempotent(0, 0, sequence));
        turns.call(1, 2, &delete).unwrap();
    }
    assert!(turns.core.kept_losses() < 300);
    assert_eq!(turns.lost(), 700);
}
