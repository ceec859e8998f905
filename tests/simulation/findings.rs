//! Histories in which the log and what a client was told part ways without a trace in the log, and their near misses.

use bytes::Bytes;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    DeleteTopicsRequest, DescribeGroupsRequest, EndTxnRequest, InitProducerIdRequest,
    MetadataRequest, ProduceRequest,
};
use kafka_protocol::protocol::Request;
use klamm::internals::{Core, Received};
use klamm::{Cluster, FindingKind, Report};

use crate::support::batch::{Batch, CODECS};
use crate::support::requests;
use crate::support::wire::{self, text};

/// One broker with the topic `t`.
struct Story(Core);

impl Story {
    fn new() -> Self {
        let builder = Cluster::builder().brokers(1).topic("t", 1);
        let builder = builder.set("transaction.partition.verification.enable", false);
        Self(Core::new(builder, 0).unwrap())
    }

    fn fault(&mut self, words: &str) {
        self.0.add_fault(words.parse().unwrap()).unwrap();
    }

    /// `None` if there is no reply.
    fn call<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        let connection = self.0.connect(1).unwrap();
        self.0
            .request(connection, wire::encode(request, version, 0, "story"));
        let Some((_, Received::Reply(pieces))) = self.0.received().last() else {
            return None;
        };
        Some(wire::decode::<R>(Bytes::from(pieces.concat()).slice(4..), version).1)
    }

    fn produce(&mut self, version: i16, request: &ProduceRequest) -> Option<i16> {
        Some(self.call(version, request)?.responses[0].partition_responses[0].error_code)
    }

    fn write(&mut self, batch: Batch) -> Option<i16> {
        self.produce(9, &requests::produce("t", 0, batch.encode()))
    }

    /// Makes producer 0, at epoch 0.
    fn init(&mut self) {
        let init = InitProducerIdRequest::default().with_transaction_timeout_ms(60_000);
        self.call(4, &init.with_transactional_id(Some(text("x"))));
    }

    /// Under protocol V1, which keeps the epoch.
    fn write_in_transaction(&mut self, value: &str, sequence: i32) -> Option<i16> {
        use kafka_protocol::messages::AddPartitionsToTxnRequest;
        use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
        let topic = AddPartitionsToTxnTopic::default().with_name(text("t"));
        let add = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text("x"))
            .with_v3_and_below_topics(vec![topic.with_partitions(vec![0])]);
        self.call(3, &add);
        let batch = Batch::of([value])
            .idempotent(0, 0, sequence)
            .transactional();
        let request = requests::produce("t", 0, batch.encode());
        self.produce(9, &request.with_transactional_id(Some(text("x"))))
    }

    fn end(&mut self, committed: bool) {
        let end = EndTxnRequest::default().with_transactional_id(text("x"));
        assert_eq!(
            self.call(3, &end.with_committed(committed))
                .unwrap()
                .error_code,
            0
        );
    }

    fn fetch(&mut self, isolation_level: i8) {
        let fetch = requests::fetch("t", 0, 0, 1 << 20).with_max_bytes(1 << 20);
        self.call(11, &fetch.with_isolation_level(isolation_level));
    }

    fn delete_and_create(&mut self) {
        let delete = DeleteTopicsRequest::default().with_timeout_ms(1000);
        let deleted = self.call(5, &delete.with_topic_names(vec![text("t")]));
        assert_eq!(deleted.unwrap().responses[0].error_code, 0);
        self.0
            .act(&"create-topic topic=t".parse().unwrap())
            .unwrap();
    }

    /// A rule that never fired would be among them.
    fn findings(&self) -> Vec<(FindingKind, u64)> {
        let Report { findings, .. } = self.0.report();
        findings.iter().map(|it| (it.kind, it.count)).collect()
    }

    fn explanation(&self) -> String {
        self.0.report().findings.remove(0).explanation
    }
}

#[test]
fn a_true_retry_is_clean_however_it_is_compressed_and_stamped() {
    for (first, second) in CODECS.iter().flat_map(|a| CODECS.map(|b| (a, b))) {
        let mut story = Story::new();
        let batch = Batch::of(["a", "b"]).idempotent(7, 0, 0);
        story.write(batch.clone().at(1).compressed(first));
        assert_eq!(story.write(batch.at(2).compressed(second)), Some(0));
        assert_eq!(story.0.report().assert_clean().counts.deduplicated, 1);
    }
}

#[test]
fn records_that_repeat_in_a_row_are_one_duplicate_and_every_copy_counts() {
    type CountAndWords = (u64, &'static str);
    let cases: [(&[&str], &[CountAndWords]); 6] = [
        (&["abc", "abc"], &[(3, "0 to 2 and 3 to 5 are copies")]),
        (&["abc", "xbc"], &[(2, "1 to 2 and 4 to 5 are copies")]),
        (&["ab", "ab", "b"], &[(3, "0 to 1, 2 to 3 and 4 are")]),
        (&["ab", "ba"], &[(1, "1 and 2 are"), (1, "0 and 3 are")]),
        (&["ab", "a", "b"], &[(1, "0 and 2 are"), (1, "1 and 3 are")]),
        (&["aaa"], &[(2, "0, 1 and 2 are the same record")]),
    ];
    for (batches, expected) in cases {
        let mut story = Story::new();
        for letters in batches {
            story.write(Batch::of(letters.split_inclusive(|_| true)));
        }
        let findings = story.0.report().findings;
        assert_eq!(findings.len(), expected.len(), "{findings:?}");
        for (finding, (count, words)) in findings.iter().zip(expected) {
            assert_eq!(finding.count, *count, "{finding}");
            assert!(finding.explanation.contains(words), "{finding}");
        }
    }
}

#[test]
fn other_records_under_a_used_sequence_are_lost_once_they_are_acknowledged() {
    for codec in CODECS {
        let mut story = Story::new();
        let batch = |values| Batch::of(values).idempotent(7, 0, 0).compressed(codec);
        story.write(batch(["a", "b"]));
        story.fault("drop-response");
        assert_eq!(story.write(batch(["a", "c"])), None);
        assert_eq!(story.findings(), []);

        for _ in 0..2 {
            assert_eq!(story.write(batch(["a", "c"])), Some(0));
        }
        assert_eq!(story.findings(), [(FindingKind::Lost, 1)]);
        assert_eq!(story.0.report().counts.deduplicated, 0);
    }
}

#[test]
fn a_batch_taken_for_a_retry_of_an_aborted_one_is_lost_at_its_commit_even_with_the_same_records() {
    for value in ["two", "three"] {
        let mut story = Story::new();
        story.init();
        story.fault("drop-response api=Produce");
        assert_eq!(story.write_in_transaction("two", 0), None);
        story.end(false);
        assert_eq!(story.write_in_transaction(value, 0), Some(0));
        assert_eq!(story.findings(), []);

        story.end(true);
        assert_eq!(story.findings(), [(FindingKind::Lost, 1)]);
        assert!(story.explanation().contains("never stored"));
    }
}

#[test]
fn a_late_copy_between_two_transactions_is_no_part_of_the_second() {
    let mut story = Story::new();
    story.init();
    story.write_in_transaction("a", 0);
    story.end(false);
    let copy = Batch::of(["a"]).idempotent(0, 0, 0).transactional();
    let late = requests::produce("t", 0, copy.encode()).with_transactional_id(Some(text("x")));
    assert_eq!(story.produce(9, &late), Some(0));

    assert_eq!(story.write_in_transaction("b", 1), Some(0));
    story.end(true);
    assert_eq!(story.findings(), []);
}

#[test]
fn a_refused_batch_that_later_sequences_overtook_is_lost_until_it_is_stored() {
    let mut story = Story::new();
    story.fault("error error=NOT_ENOUGH_REPLICAS");
    assert_eq!(
        story.write(Batch::of(["a", "b"]).idempotent(7, 0, 0)),
        Some(19)
    );
    assert_eq!(story.findings(), []);

    assert_eq!(story.write(Batch::of(["c"]).idempotent(7, 0, 2)), Some(0));
    assert_eq!(story.findings(), [(FindingKind::Lost, 2)]);
    assert!(story.explanation().contains("NOT_ENOUGH_REPLICAS"));

    // As Java's client does.
    story.write(Batch::of(["a", "b"]).idempotent(7, 1, 0));
    assert_eq!(story.findings(), []);
}

#[test]
fn a_refusal_that_is_retried_in_time_or_is_final_loses_nothing() {
    for (error, next) in [("NOT_ENOUGH_REPLICAS", 0), ("MESSAGE_TOO_LARGE", 1)] {
        let mut story = Story::new();
        story.fault(&format!("error error={error}"));
        story.write(Batch::of(["a"]).idempotent(7, 0, 0));
        assert_eq!(
            story.write(Batch::of(["b"]).idempotent(7, 0, next)),
            Some(0)
        );
        assert_eq!(story.findings(), []);
    }
}

#[test]
fn each_life_of_a_deleted_topic_is_judged_apart() {
    let mut story = Story::new();
    for copies in [1, 3, 1] {
        (0..copies).for_each(|_| _ = story.write(Batch::of(["a"])));
        story.delete_and_create();
    }
    assert_eq!(story.findings(), [(FindingKind::Duplicate, 2)]);
    story.0.report().assert_operations("t", 1);
}

#[test]
fn a_deleted_topic_keeps_its_findings_when_there_is_no_more_room_for_its_records() {
    let mut story = Story::new();
    let large = vec![b'x'; 1_000_000];
    for _ in 0..40 {
        story.write(Batch::of([&large]));
        story.write(Batch::of([&large]));
        story.delete_and_create();
    }
    let (kinds, counts): (Vec<_>, Vec<u64>) = story.findings().into_iter().unzip();
    assert!(kinds.iter().all(|kind| *kind == FindingKind::Duplicate));
    assert_eq!(counts.iter().sum::<u64>(), 40);
    story.0.report().assert_operations("t", 1);
}

#[test]
fn only_aborted_records_that_reached_a_read_uncommitted_consumer_are_a_dirty_read() {
    let dirty = vec![(FindingKind::DirtyRead, 1)];
    for (isolation_level, fault, committed, findings) in [
        (0, "observe", false, dirty),
        (0, "observe", true, vec![]),
        (1, "observe", false, vec![]),
        (0, "drop-response", false, vec![]),
        (
            0,
            "error-after-apply error=NOT_LEADER_OR_FOLLOWER",
            false,
            vec![],
        ),
    ] {
        for reads_first in [true, false] {
            let mut story = Story::new();
            story.fault(&format!("{fault} api=Fetch"));
            story.init();
            story.write_in_transaction("a", 0);
            if reads_first {
                story.fetch(isolation_level);
            }
            story.end(committed);
            if !reads_first {
                story.fetch(isolation_level);
            }
            assert_eq!(
                story.findings(),
                findings,
                "{isolation_level} {fault} {committed}"
            );
        }
    }
}

#[test]
fn a_copy_under_a_new_epoch_is_the_librarys_if_it_keeps_its_timestamp() {
    for (timestamp, sender) in [(1, "the client library sent"), (2, "The application sent")] {
        let mut story = Story::new();
        story.fault("drop-response");
        story.write(Batch::of(["a"]).idempotent(7, 0, 0).at(1));
        story.write(Batch::of(["a"]).idempotent(7, 1, 0).at(timestamp));
        assert!(
            story.explanation().contains(sender),
            "{}",
            story.explanation()
        );
    }
}

#[test]
fn an_error_fires_only_on_a_request_whose_reply_has_a_place_for_it() {
    let mut story = Story::new();
    story.fault("error api=Metadata error=LEADER_NOT_AVAILABLE times=always");
    story.fault("error api=DescribeGroups error=NOT_COORDINATOR");
    let metadata = |topics| MetadataRequest::default().with_topics(topics);
    story.call(9, &metadata(Some(Vec::new())));
    story.call(5, &DescribeGroupsRequest::default());
    assert_eq!(story.0.report().counts.faults_fired, 0);

    let named = MetadataRequestTopic::default().with_name(Some(text("t")));
    for (version, topics) in [(9, Some(vec![named])), (9, None), (0, Some(Vec::new()))] {
        assert_eq!(
            story.call(version, &metadata(topics)).unwrap().topics[0].error_code,
            5
        );
    }
    assert_eq!(story.0.report().counts.faults_fired, 3);
}
