//! Partitions that lose writes over and over. The report stays exact.

use std::collections::BTreeSet;

use bytes::Bytes;
use fastrand::Rng;
use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{EndTxnRequest, InitProducerIdRequest, OffsetForLeaderEpochRequest};
use kafka_protocol::protocol::Request;
use klamm::internals::{Core, Received};
use klamm::{Cluster, EventKind, FindingKind};

use crate::support::batch::Batch;
use crate::support::requests;
use crate::support::wire::{self, text};

/// Three brokers with the topic `t`, which they take turns to lead.
struct Turns {
    core: Core,
    leader: i32,
}

impl Turns {
    fn new() -> Self {
        Self::with_cleanup_policy("delete")
    }

    fn with_cleanup_policy(policy: &str) -> Self {
        let builder = Cluster::builder()
            .set("log.cleanup.policy", policy)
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

    fn init_transactions(&mut self) {
        let coordinator = "move-coordinator transactional_id=x broker=3";
        self.core.act(&coordinator.parse().unwrap()).unwrap();
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(text("x")))
            .with_transaction_timeout_ms(60_000);
        assert_eq!(self.call(3, 4, &init).unwrap().error_code, 0);
    }

    /// -1 means the high watermark.
    fn delete_before(&mut self, offset: i64) {
        let partition = DeleteRecordsPartition::default().with_offset(offset);
        let topic = DeleteRecordsTopic::default()
            .with_name(text("t"))
            .with_partitions(vec![partition]);
        let delete = DeleteRecordsRequest::default().with_topics(vec![topic]);
        self.call(self.leader, 2, &delete).unwrap();
    }

    /// The `successor` takes over without these, and the old leader keeps them.
    fn diverge(&mut self, batches: impl IntoIterator<Item = Batch>, successor: i32) {
        self.isolate_leader();
        batches.into_iter().for_each(|batch| self.write(batch));
        // An old leader is not paused by `set-isr`, and would follow at once.
        self.act(&format!("pause-follower broker={}", self.leader));
        self.elect(successor);
    }

    /// The other broker takes over without these, and the old leader then drops them.
    fn lose(&mut self, batches: impl IntoIterator<Item = Batch>) {
        self.diverge(batches, 3 - self.leader);
        self.resume(&[1, 2]);
    }

    /// Brokers 1 and 2 take turns, and each gets 100 records of its own.
    fn part_ways(&mut self) {
        (0..20).for_each(|_| self.diverge(vec![keyed(); 10], 3 - self.leader));
    }

    fn offsets(&self) -> Vec<i64> {
        let records = self.core.records("t", 0).unwrap();
        records.iter().map(|record| record.offset).collect()
    }

    /// 1,000 records in 100 elections.
    fn lose_many(&mut self) {
        (0..100).for_each(|_| self.lose(vec![Batch::of(["v"]); 10]));
    }

    fn lost(&self) -> u64 {
        self.count(FindingKind::Lost)
    }

    fn count(&self, kind: FindingKind) -> u64 {
        let report = self.core.report();
        report.assert_no(FindingKind::BrokenInvariant);
        let findings = report.findings.iter();
        let wanted = findings.filter(|it| it.kind == kind);
        wanted.map(|it| it.count).sum()
    }
}

fn keyed() -> Batch {
    let mut batch = Batch::of(["v"]);
    batch.records[0].key = Some("k".into());
    batch
}

#[test]
fn old_and_new_producers_go_on_after_each_truncation() {
    let mut turns = Turns::new();
    for round in 0..100 {
        let old = |sequence| Batch::of(["v"]).idempotent(0, 0, sequence);
        let new = |id: i32| Batch::of(["v"]).idempotent(id.into(), 0, 0);
        turns.write(old(round));
        turns.write(new(2 * round + 1));
        turns.lose([old(round + 1), new(2 * round + 2)]);
    }
    assert_eq!(turns.lost(), 200);
}

const ROUNDS: i32 = 20;

fn take_turns(prefix: impl Fn(&mut Turns), round: impl Fn(&mut Turns, i32)) -> Turns {
    let mut turns = Turns::new();
    prefix(&mut turns);
    (0..ROUNDS).for_each(|number| round(&mut turns, number));
    turns
}

fn no_prefix(_: &mut Turns) {}

fn long_prefix(turns: &mut Turns) {
    for id in 0..4 * ROUNDS {
        turns.write(Batch::of(["v"]).idempotent((10_000 + id).into(), 0, 0));
    }
}

fn ten_plain_writes(turns: &mut Turns, _: i32) {
    turns.diverge(vec![Batch::of(["v"]); 10], 3 - turns.leader);
}

/// One producer goes on where it was on this broker, one is new, and one may be from the prefix.
fn idempotent_writes(round: i32, brokers: i32) -> [Batch; 3] {
    [(0, round / brokers), (1 + round, 0), (10_000 + round, 1)]
        .map(|(id, sequence)| Batch::of(["v"]).idempotent(id.into(), 0, sequence))
}

#[test]
fn two_replicas_that_never_rejoin_take_turns() {
    assert_eq!(take_turns(no_prefix, ten_plain_writes).lost(), 100);
    assert_eq!(take_turns(long_prefix, ten_plain_writes).lost(), 100);
    let turns = take_turns(long_prefix, |turns, round| {
        turns.diverge(idempotent_writes(round, 2), 3 - turns.leader);
    });
    assert_eq!(turns.lost(), 30);
}

#[test]
fn three_replicas_that_never_rejoin_take_turns() {
    let turns = take_turns(long_prefix, |turns, round| {
        turns.diverge(idempotent_writes(round, 3), turns.leader % 3 + 1);
    });
    // The last leader has the writes of 6 rounds.
    assert_eq!(turns.lost(), 3 * (20 - 6));
}

#[test]
fn losses_are_counted_if_only_one_leader_is_written_to() {
    let turns = take_turns(long_prefix, |turns, _| {
        turns.diverge(vec![Batch::of(["v"]); 10], 2);
        turns.diverge([], 1);
    });
    assert_eq!(turns.lost(), 0);
}

#[test]
fn losses_are_counted_if_a_third_replica_follows_each_leader() {
    let turns = take_turns(long_prefix, |turns, round| {
        ten_plain_writes(turns, round);
        turns.resume(&[3]);
    });
    assert_eq!(turns.lost(), 100);
}

#[test]
fn losses_are_counted_if_one_side_has_elections_of_its_own() {
    let turns = take_turns(long_prefix, |turns, _| {
        let writes = || vec![Batch::of(["v"]); 5];
        turns.diverge(writes(), 2);
        turns.resume(&[3]);
        turns.diverge(writes(), 3);
        turns.diverge(writes(), 1);
        turns.diverge([], 2);
        turns.diverge([], 1);
    });
    assert_eq!(turns.lost(), 200);
}

#[test]
fn losses_are_counted_with_transactions() {
    let prefix = |turns: &mut Turns| {
        long_prefix(turns);
        turns.init_transactions();
    };
    let turns = take_turns(prefix, |turns, round| {
        let epoch = round as i16;
        turns.write(Batch::of(["v"]).idempotent(0, epoch, 0).transactional());
        let commit = EndTxnRequest::default()
            .with_transactional_id(text("x"))
            .with_producer_epoch(epoch)
            .with_committed(true);
        turns.isolate_leader();
        assert_eq!(turns.call(3, 5, &commit).unwrap().error_code, 0);
        turns.diverge([], 3 - turns.leader);
    });
    // Broker 2 has the first write, but not its marker.
    assert_eq!(turns.lost(), 10);
}

#[test]
fn a_deletion_holds_for_a_diverged_log() {
    let mut turns = Turns::new();
    (0..50).for_each(|_| turns.write(keyed()));
    turns.part_ways();
    turns.delete_before(5);
    turns.diverge([], 2);
    assert_eq!(turns.offsets(), Vec::from_iter(5..150));
    assert_eq!(turns.lost(), 100);
}

#[test]
fn compaction_holds_for_a_diverged_log() {
    let mut turns = Turns::with_cleanup_policy("compact");
    (0..50).for_each(|_| turns.write(keyed()));
    turns.act("compact");
    turns.part_ways();
    assert_eq!(turns.offsets(), Vec::from_iter(49..150));
}

#[test]
fn an_expired_producer_is_back_in_a_diverged_log() {
    let mut turns = Turns::new();
    let batch = Batch::of(["v"]).idempotent(0, 0, 0);
    turns.write(batch.clone());
    turns.part_ways();
    turns.act("forget-producers");
    turns.diverge([], 2);
    turns.diverge([], 1);
    turns.write(batch);
    assert_eq!(turns.offsets(), Vec::from_iter(0..101));
}

#[test]
fn diverged_logs_follow_a_leader_that_ends_among_deleted_records() {
    let mut turns = Turns::new();
    turns.act("set-isr isr=1,2");
    (0..50).for_each(|_| turns.write(keyed()));
    turns.delete_before(5);
    turns.part_ways();
    turns.diverge([], 3);
    turns.resume(&[1, 2]);
    turns.diverge([], 1);
    assert_eq!(turns.offsets(), [0; 0]);
    assert_eq!(turns.lost(), 245);
}

fn first_of_a_producer() -> Batch {
    Batch::of(["v"]).idempotent(0, 0, 0)
}

#[test]
fn a_replica_that_gives_up_a_diverged_log_forgets_its_producers() {
    let mut turns = Turns::new();
    for round in 0..20 {
        turns.diverge(vec![keyed(); 20], 2);
        let batch = |index| Batch::of(["v"]).idempotent(0, 0, 15 * round + index);
        turns.diverge((0..15).map(batch), 1);
    }
    turns.resume(&[2]);
    turns.diverge([], 3);
    turns.write(first_of_a_producer());
    assert_eq!(turns.offsets(), [0]);
    assert_eq!(turns.lost(), 700);
}

#[test]
fn a_producer_whose_records_were_deleted_is_new_to_the_log_that_comes_back() {
    let mut turns = Turns::new();
    turns.write(first_of_a_producer());
    turns.part_ways();
    turns.delete_before(-1);
    turns.diverge([], 2);
    turns.write(first_of_a_producer());
    assert_eq!(turns.offsets(), Vec::from_iter(1..=101));
    assert_eq!(turns.lost(), 0);
}

#[test]
fn an_expired_producer_stays_forgotten_where_no_log_is_truncated() {
    let mut turns = Turns::new();
    turns.write(first_of_a_producer());
    for _ in 0..5 {
        turns.diverge(vec![keyed(); 10], 2);
        turns.diverge([], 1);
    }
    turns.diverge([], 2);
    turns.act("forget-producers");
    turns.diverge([], 1);
    turns.write(first_of_a_producer());
    assert_eq!(turns.offsets(), Vec::from_iter(0..=51));
    assert_eq!(turns.lost(), 0);
}

#[test]
fn a_producer_whose_records_were_deleted_is_new_to_a_log_that_follows_an_empty_one() {
    let mut turns = Turns::new();
    turns.act("set-isr isr=1,2");
    turns.write(first_of_a_producer());
    (0..49).for_each(|_| turns.write(keyed()));
    turns.delete_before(5);
    turns.part_ways();
    turns.diverge([], 3);
    turns.diverge([], 2);
    turns.write(first_of_a_producer());
    assert_eq!(turns.offsets(), Vec::from_iter(5..=150));
    assert_eq!(turns.lost(), 100);
}

#[test]
fn two_diverged_logs_keep_what_they_share() {
    for successor in [1, 2] {
        let mut turns = Turns::new();
        turns.act("set-isr isr=1,2");
        (0..50).for_each(|_| turns.write(keyed()));
        turns.part_ways();
        turns.diverge([], 3);
        turns.diverge([], successor);
        turns.resume(&[3 - successor]);
        let mut events = Vec::from_iter(turns.core.trace(0)).into_iter().rev();
        let truncation = events.find_map(|event| match event.kind {
            EventKind::Truncate {
                from,
                log_end_offset,
                ..
            } => Some((from, log_end_offset)),
            _ => None,
        });
        assert_eq!(truncation, Some((150, 50)));
        assert_eq!(turns.lost(), 100);
    }
}

/// The producer and the value of each record.
type ModelLog = Vec<(i64, u32)>;

/// Draws the next write for `log`, and sends it twice. Gives its record.
fn write_and_retry(turns: &mut Turns, log: &ModelLog, rng: &mut Rng) -> (i64, u32) {
    let producer = rng.i64(0..30);
    let value = rng.u32(..200);
    let sequence = log.iter().filter(|(id, _)| *id == producer).count() as i32;
    let batch = Batch::of([value.to_string()]).idempotent(producer, 0, sequence);
    turns.write(batch.clone());
    turns.write(batch);
    (producer, value)
}

#[track_caller]
fn assert_as_modelled(turns: &Turns, log: &ModelLog, written: usize, seed: u64) {
    let records = turns.core.records("t", 0).unwrap().into_iter();
    let values = records.map(|record| String::from_utf8(record.value.unwrap()).unwrap());
    assert!(
        values.eq(log.iter().map(|(_, value)| value.to_string())),
        "seed {seed}"
    );
    assert_eq!(turns.lost() as usize, written - log.len(), "seed {seed}");
    let distinct = BTreeSet::from_iter(log.iter().map(|(_, value)| value));
    let duplicates = turns.count(FindingKind::Duplicate) as usize;
    assert_eq!(duplicates, log.len() - distinct.len(), "seed {seed}");
}

#[test]
fn random_turns_give_the_verdicts_of_a_whole_log_for_each_replica() {
    for seed in 0..5 {
        let mut rng = Rng::with_seed(seed);
        let mut turns = Turns::new();
        let mut logs = [(); 4].map(|_| ModelLog::new());
        let mut written = 0;
        let writes_per_copy = rng.u8(5..30);
        for _ in 0..200 {
            turns.diverge([], rng.i32(1..=3));
            turns.isolate_leader();
            let leader = turns.leader as usize;
            for _ in 0..rng.u8(..6) {
                let record = write_and_retry(&mut turns, &logs[leader], &mut rng);
                logs[leader].push(record);
                written += 1;
                if rng.u8(..writes_per_copy) == 0 {
                    let follower = rng.i32(1..=3);
                    turns.resume(&[follower]);
                    turns.isolate_leader();
                    logs[follower as usize] = logs[leader].clone();
                }
            }
            if rng.u8(..5) == 0 {
                assert_as_modelled(&turns, &logs[leader], written, seed);
            }
        }
    }
}

#[test]
fn an_epoch_keeps_its_start_when_its_later_writes_come_back() {
    let mut turns = Turns::new();
    turns.write(Batch::of(["epoch 0"]));
    turns.elect(2);
    turns.write(Batch::of(["epoch 1"]));
    turns.diverge([Batch::of(["epoch 1"])], 1);
    turns.elect(2);
    let first = OffsetForLeaderPartition::default().with_leader_epoch(0);
    let topic = OffsetForLeaderTopic::default()
        .with_topic(text("t"))
        .with_partitions(vec![first]);
    let request = OffsetForLeaderEpochRequest::default().with_topics(vec![topic]);
    let reply = turns.call(2, 3, &request).unwrap();
    assert_eq!(reply.topics[0].partitions[0].end_offset, 1);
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
        turns.init_transactions();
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
    for sequence in 0..700 {
        // The first use up the room for such batches.
        let size = if sequence < 33 { 1_016_000 } else { 10_000 };
        turns.write(Batch::of(["stored"]).idempotent(0, 0, sequence));
        turns.write(Batch::of([vec![0; size]]).idempotent(0, 0, sequence));
        turns.delete_before(-1);
    }
    assert!(turns.core.kept_losses() < 300);
    assert_eq!(turns.lost(), 700);
}
