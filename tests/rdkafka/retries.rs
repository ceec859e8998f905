//! A request or its reply is lost, and the client sends again.

use klamm::{Cluster, Status};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;

use crate::clients::*;

const IDEMPOTENT: Settings = &[("enable.idempotence", "true")];
const PLAIN: Settings = &[("enable.idempotence", "false")];

/// Sends one record under a fault, after one without. Gives the offset that the caller is told, and the copies that are stored.
fn send_under(words: &str, settings: Settings) -> (i64, usize) {
    let cluster = Cluster::start().unwrap();
    let producer = producer(&cluster, settings);
    send(&producer, "orders", "earlier");
    let rule = fault(&cluster, words);
    let offset = send(&producer, "orders", "order");
    assert_eq!(cluster.hits(rule), Ok(1));
    (
        offset,
        read_committed(&cluster, "orders")
            .iter()
            .filter(|value| *value == "order")
            .count(),
    )
}

#[test]
fn after_a_lost_reply_idempotence_gives_one_copy_and_its_offset() {
    assert_eq!(send_under("drop-response api=Produce", IDEMPOTENT), (1, 1));
}

#[test]
fn after_a_lost_reply_a_plain_producer_stores_two() {
    assert_eq!(send_under("drop-response api=Produce", PLAIN), (2, 2));
}

#[test]
fn a_new_leader_knows_the_retry() {
    assert_eq!(
        send_under("drop-response api=Produce then=elect-leader", IDEMPOTENT),
        (1, 1)
    );
    assert_eq!(
        send_under("drop-response api=Produce then=stop-broker", IDEMPOTENT),
        (1, 1)
    );
}

#[test]
fn a_leader_that_has_forgotten_the_producer_stores_the_retry() {
    assert_eq!(
        send_under(
            "drop-response api=Produce then=forget-producers",
            IDEMPOTENT
        ),
        (2, 2)
    );
}

#[test]
fn a_request_that_was_never_applied_is_stored_once_by_any_producer() {
    for words in [
        "drop-request api=Produce",
        "error api=Produce error=NOT_ENOUGH_REPLICAS",
        "crash-broker api=Produce",
    ] {
        assert_eq!(send_under(words, PLAIN), (1, 1), "{words}");
    }
}

#[test]
fn an_error_after_the_write_is_as_bad_as_a_lost_reply() {
    let words = "error-after-apply api=Produce error=REQUEST_TIMED_OUT";
    assert_eq!(send_under(words, PLAIN), (2, 2));
    assert_eq!(send_under(words, IDEMPOTENT), (1, 1));
}

#[test]
fn a_silent_connection_is_retried_when_the_client_gives_up() {
    let settings = [
        ("enable.idempotence", "true"),
        ("socket.timeout.ms", "1000"),
        ("request.timeout.ms", "1000"),
    ];
    assert_eq!(
        send_under("drop-response api=Produce hang=true", &settings),
        (1, 1)
    );
}

#[test]
fn idempotence_does_not_cover_a_resend_by_the_application_or_a_new_producer() {
    for restarts in [false, true] {
        let cluster = Cluster::start().unwrap();
        let mut producer = producer(
            &cluster,
            &[
                ("enable.idempotence", "true"),
                ("message.timeout.ms", "3000"),
            ],
        );
        send(&producer, "orders", "earlier");
        let rule = fault(&cluster, "drop-response api=Produce times=always");
        let error = start_send(&producer, "orders", "order")
            .offset()
            .unwrap_err();
        assert_eq!(
            error.rdkafka_error_code(),
            Some(RDKafkaErrorCode::MessageTimedOut)
        );
        assert!(cluster.hits(rule).unwrap() >= 1);
        cluster.remove_fault(rule).unwrap();

        if restarts {
            producer = crate::clients::producer(&cluster, IDEMPOTENT);
        }
        assert_eq!(send(&producer, "orders", "order"), 2);
        assert_eq!(
            read_committed(&cluster, "orders"),
            ["earlier", "order", "order"]
        );
    }
}

#[test]
fn batches_in_flight_behind_a_lost_reply_keep_their_order() {
    let cluster = Cluster::start().unwrap();
    let rule = fault(&cluster, "drop-response api=Produce skip=3 times=3 ms=20");
    let producer = producer(
        &cluster,
        &[("enable.idempotence", "true"), ("batch.num.messages", "1")],
    );
    let values: Vec<String> = (0..30).map(|number| number.to_string()).collect();
    let deliveries: Vec<Delivery> = values
        .iter()
        .map(|value| start_send(&producer, "orders", value))
        .collect();

    assert_eq!(
        deliveries
            .into_iter()
            .map(|delivery| delivery.offset().unwrap())
            .collect::<Vec<_>>(),
        Vec::from_iter(0..30)
    );
    assert_eq!(cluster.hits(rule), Ok(3));
    assert_eq!(read_committed(&cluster, "orders"), values);
}

#[test]
fn after_a_lost_end_txn_reply_the_retry_succeeds_and_there_is_one_marker() {
    for words in [
        "drop-response api=EndTxn",
        "drop-response api=EndTxn then=stop-broker",
        "crash-broker api=EndTxn down_ms=50",
    ] {
        let cluster = Cluster::start().unwrap();
        let rule = fault(&cluster, words);
        let producer = transactional(&cluster, "t", &[]);
        send(&producer, "orders", "order");
        producer.commit_transaction(PATIENCE).unwrap();

        assert_eq!(cluster.hits(rule), Ok(1));
        let statuses: Vec<Status> = cluster
            .records("orders", 0)
            .unwrap()
            .iter()
            .map(|record| record.status)
            .collect();
        assert_eq!(statuses, [Status::Committed, Status::Marker], "{words}");
    }
}
