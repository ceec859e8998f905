use std::net::Shutdown;
use std::time::{Duration, Instant};

use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestTopic;
use kafka_protocol::messages::{
    ApiVersionsRequest, ProduceRequest, ProduceResponse, TxnOffsetCommitRequest,
};
use klamm::{Action, Api, Cluster, ErrorCode, ErrorKind, EventKind, Fault};

use crate::support::batch::Batch;
use crate::support::client::{Client, PATIENCE};
use crate::support::requests;
use crate::support::wire::text;
use crate::{PRODUCE, connect, produce};

/// Broker 1 leads both partitions of `orders`.
fn start(fault: Fault) -> (Cluster, Client) {
    let cluster = Cluster::builder().fault(fault).start().unwrap();
    cluster
        .act(
            Action::create_topic()
                .topic("orders")
                .partitions(2)
                .assignment([1, 2, 3]),
        )
        .unwrap();
    let client = connect(cluster.bootstrap());
    (cluster, client)
}

fn one() -> ProduceRequest {
    produce(&[0], &Batch::of(["x"]))
}

fn ends(cluster: &Cluster) -> Vec<i64> {
    cluster
        .state()
        .partitions
        .iter()
        .map(|partition| partition.log_end_offset)
        .collect()
}

fn answers(response: &ProduceResponse) -> Vec<(i16, i64)> {
    response.responses[0]
        .partition_responses
        .iter()
        .map(|answer| (answer.error_code, answer.base_offset))
        .collect()
}

#[test]
fn an_error_strikes_only_the_matching_partitions() {
    for (fault, stored) in [
        (Fault::error(), [1, 0]),
        (Fault::error_after_apply(), [1, 1]),
    ] {
        let (cluster, mut client) = start(fault.partition(1).code(ErrorCode::NotEnoughReplicas));
        let response = client
            .call(PRODUCE, &produce(&[0, 1], &Batch::of(["x"])))
            .unwrap();
        assert_eq!(
            (answers(&response), ends(&cluster), cluster.hits(1)),
            (vec![(0, 0), (19, -1)], stored.to_vec(), Ok(1))
        );
    }
}

#[test]
fn an_old_txn_offset_commit_is_not_told_that_its_coordinator_is_loading() {
    let loading = ErrorCode::CoordinatorLoadInProgress;
    let (cluster, mut client) = start(Fault::error().code(loading).times(2));
    let topic = TxnOffsetCommitRequestTopic::default()
        .with_name(text("orders"))
        .with_partitions(vec![Default::default()]);
    let request = TxnOffsetCommitRequest::default().with_topics(vec![topic]);

    let codes = [1, 2]
        .map(|version| client.call(version, &request).unwrap().topics[0].partitions[0].error_code);

    assert_eq!(
        codes,
        [ErrorCode::CoordinatorNotAvailable, loading].map(ErrorCode::code)
    );
    assert_eq!(cluster.hits(1), Ok(2));
}

#[test]
fn no_reply_closes_the_connection_after_earlier_replies_and_discards_later_requests() {
    for (fault, stored) in [
        (Fault::drop_request(), 1),
        (Fault::drop_response(), 2),
        (Fault::drop_response().ms(20), 2),
    ] {
        let (cluster, mut client) = start(fault.skip(1));
        (0..3).for_each(|_| client.send(PRODUCE, &one()).unwrap());
        assert_eq!(
            answers(&client.receive::<ProduceRequest>(PRODUCE).unwrap()),
            [(0, 0)]
        );
        assert_eq!(
            client.receive_frame().unwrap_err().kind(),
            std::io::ErrorKind::UnexpectedEof
        );
        assert_eq!((ends(&cluster)[0], cluster.hits(1)), (stored, Ok(1)));
    }
}

#[test]
fn with_hang_the_connection_stays_open_and_silent() {
    let (cluster, mut client) = start(Fault::drop_response().hang(true));
    (0..2).for_each(|_| client.send(PRODUCE, &one()).unwrap());
    cluster.wait_for_hits(1, 1, PATIENCE).unwrap();
    // By the time that another client has been served, a reply or a close would have been sent.
    connect(cluster.bootstrap())
        .call(0, &ApiVersionsRequest::default())
        .unwrap();
    client.stream.set_nonblocking(true).unwrap();
    assert_eq!(
        client.receive_frame().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
    assert_eq!(ends(&cluster), [1, 0]);
}

#[test]
fn a_held_request_is_applied_at_its_release_after_its_connection_has_closed() {
    let (cluster, mut client) = start(Fault::hold_request());
    assert!(
        client
            .call(PRODUCE, &produce(&[0], &Batch::of(["held"])))
            .is_err()
    );
    connect(cluster.bootstrap()).call(PRODUCE, &one()).unwrap();
    assert_eq!((ends(&cluster), cluster.hits(1)), (vec![1, 0], Ok(1)));

    // The second release finds nothing.
    (0..2).for_each(|_| cluster.act(Action::release().fault(1)).unwrap());
    let values: Vec<_> = cluster
        .records("orders", 0)
        .unwrap()
        .into_iter()
        .map(|record| record.value.unwrap())
        .collect();
    assert_eq!(values, [&b"x"[..], b"held"]);
}

#[test]
fn a_delay_falls_before_or_after_the_write() {
    for (fault, stored) in [(Fault::delay_request(), 0), (Fault::delay_response(), 1)] {
        let (cluster, mut client) = start(fault.clone().ms(3_600_000));
        client.send(PRODUCE, &one()).unwrap();
        cluster.wait_for_hits(1, 1, PATIENCE).unwrap();
        assert_eq!(ends(&cluster)[0], stored);

        let (_, started) = (cluster.add_fault(fault.ms(30)).unwrap(), Instant::now());
        assert_eq!(
            answers(&connect(cluster.bootstrap()).call(PRODUCE, &one()).unwrap()),
            [(0, stored)]
        );
        assert!(started.elapsed() >= Duration::from_millis(29));
    }
}

#[test]
fn a_crashed_broker_holds_the_only_copy_and_answers_only_acks_1() {
    for acks in [1, -1] {
        let (cluster, mut client) = start(Fault::crash_broker().api(Api::Produce));
        assert_eq!(
            client.call(PRODUCE, &one().with_acks(acks)).is_ok(),
            acks == 1
        );
        let state = cluster.state();
        let ends: Vec<i64> = state.partitions[0]
            .replicas
            .iter()
            .map(|replica| replica.log_end_offset)
            .collect();
        assert_eq!(
            (ends, state.brokers[0].running, cluster.hits(1)),
            (vec![1, 0, 0], false, Ok(1))
        );
    }
}

#[test]
fn a_write_that_waits_on_a_deposed_leader_is_refused_and_may_survive() {
    let (cluster, mut client) = start(Fault::observe());
    cluster.act(Action::pause_follower().broker(3)).unwrap();
    client.send(PRODUCE, &one()).unwrap();
    cluster.wait_for_hits(1, 1, PATIENCE).unwrap();
    cluster
        .act(Action::elect_leader().topic("orders").partition(0))
        .unwrap();

    assert_eq!(
        answers(&client.receive::<ProduceRequest>(PRODUCE).unwrap())[0].0,
        ErrorCode::NotLeaderOrFollower.code()
    );
    assert_eq!(
        (cluster.state().partitions[0].leader, ends(&cluster)[0]),
        (Some(2), 1)
    );
}

#[test]
fn a_mistaken_action_is_refused_with_its_cause_and_changes_nothing() {
    let (cluster, mut client) = start(Fault::observe());
    cluster
        .act(Action::set_isr().topic("orders").partition(0).isr([1]))
        .unwrap();
    cluster.act(Action::stop_broker().broker(3)).unwrap();
    client.call(PRODUCE, &one()).unwrap();
    let before = format!("{:?}", cluster.state());
    for (words, cause) in [
        ("stop-broker broker=4", "there is no broker 4"),
        ("stop-broker", "needs broker"),
        ("pause-follower", "needs broker"),
        (
            "pause-follower broker=2 topic=order",
            r#"did you mean "orders"?"#,
        ),
        ("elect-leader topic=orders", "say which partition"),
        (
            "elect-leader topic=orders partition=2",
            "there is no partition 2",
        ),
        (
            "elect-leader topic=orders partition=0 broker=2",
            "unclean=true",
        ),
        (
            "elect-leader topic=orders partition=0 broker=3 unclean=true",
            "it is stopped",
        ),
        ("set-isr topic=orders partition=1 isr=2", "omits the leader"),
        (
            "set-isr topic=orders partition=0 isr=1,2",
            "below the high watermark",
        ),
        (
            "set-isr topic=orders partition=0 isr=1,3",
            "broker 3 is stopped",
        ),
        (
            "step-follower topic=orders partition=1 broker=2",
            "not paused",
        ),
        (
            "step-follower topic=orders partition=1 broker=1",
            "it is the leader",
        ),
        ("move-coordinator", "either transactional_id or group"),
        ("move-coordinator group=g broker=3", "it is stopped"),
        (
            "expire-transaction transactional_id=t",
            "unknown transactional id",
        ),
        ("release fault=1", "only hold-request holds"),
        ("release fault=2", "there is no fault rule 2"),
        ("create-topic topic=orders", "already exists"),
        ("create-topic topic=new replicas=4", "number of brokers"),
        (
            "create-topic topic=new config.min.insync.replica=2",
            "min.insync.replicas",
        ),
        ("crash-client", "klamm run"),
    ] {
        let error = cluster.act(words.parse().unwrap()).unwrap_err().to_string();
        assert!(error.contains(cause), "{words}: {error}");
    }
    assert!(cluster.add_fault(Fault::drop_request().broker(4)).is_err());
    assert!(
        cluster
            .add_fault(Fault::observe().then(Action::stop_broker().broker(4)))
            .is_err()
    );
    assert_eq!(
        (format!("{:?}", cluster.state()), cluster.faults().len()),
        (before, 1)
    );
}

#[test]
fn a_crash_comes_after_an_observers_wait() {
    let builder = Cluster::builder()
        .topic("orders", 1)
        .fault(Fault::observe().ms(10))
        .fault(Fault::crash_broker());
    let mut core = klamm::internals::Core::new(builder, 0).unwrap();
    let connection = core.connect(1).unwrap();
    let request = produce(&[0], &Batch::of(["x"]).at(0));
    let frame = crate::support::wire::encode(&request, PRODUCE, 1, "test");
    core.request(connection, frame);
    for (now, running) in [(9, true), (10, false)] {
        core.advance(now);
        assert_eq!(core.state().brokers[0].running, running);
    }
}

#[test]
fn no_fault_strikes_once_the_cluster_has_healed() {
    for words in ["observe then=stop-broker", "crash-broker ms=10"] {
        let builder = Cluster::builder()
            .topic("orders", 1)
            .fault(words.parse().unwrap());
        let mut core = klamm::internals::Core::new(builder, 0).unwrap();
        core.act(&Action::pause_follower().broker(3)).unwrap();
        let (connection, request) = (
            core.connect(1).unwrap(),
            produce(&[0], &Batch::of(["x"]).at(0)),
        );
        core.request(
            connection,
            crate::support::wire::encode(&request, PRODUCE, 1, "test"),
        );
        assert!(
            core.trace(0)
                .any(|event| matches!(event.kind, EventKind::Fault { .. }))
        );

        core.heal();
        core.advance(1000);
        assert!(core.state().brokers[0].running, "{words}");
    }
}

#[test]
fn an_observers_wait_delays_only_the_reply() {
    let (cluster, mut client) = start(Fault::observe().ms(3_600_000));
    cluster.add_fault(Fault::delay_request().ms(1)).unwrap();
    client.send(PRODUCE, &one()).unwrap();
    let stored = cluster.wait_until(PATIENCE, |state| state.partitions[0].high_watermark == 1);
    assert!(stored.is_ok() && cluster.faults().iter().all(|rule| rule.hits == 1));
}

#[test]
fn a_producer_without_an_epoch_may_skip_sequences_and_breaks_no_invariant() {
    let (cluster, mut client) = start(Fault::observe());
    for (offset, sequence) in [(0, 0), (1, 7)] {
        let batch = Batch::of([format!("{sequence}")]).idempotent(5, -1, sequence);
        assert_eq!(
            answers(&client.call(PRODUCE, &produce(&[0], &batch)).unwrap()),
            [(0, offset)]
        );
    }
    assert_eq!(cluster.report().findings, []);
}

#[tokio::test]
async fn the_handle_blocks_and_drops_inside_a_runtime() {
    fn shareable<T: Send + Sync>(value: T) -> T {
        value
    }
    let (cluster, mut client) = shareable(start(Fault::observe()));
    assert_eq!(
        cluster
            .wait_for_hits(1, 1, Duration::ZERO)
            .unwrap_err()
            .kind(),
        ErrorKind::TimedOut
    );
    assert_eq!(
        cluster
            .wait_until(Duration::ZERO, |_| false)
            .unwrap_err()
            .kind(),
        ErrorKind::TimedOut
    );
    cluster
        .act(Action::stop_broker().broker(2))
        .and_then(|()| cluster.act(Action::start_broker().broker(2)))
        .unwrap();
    client.call(PRODUCE, &one()).unwrap();
    drop(cluster);
    assert!(client.call(PRODUCE, &one()).is_err());
}

#[test]
fn an_action_waits_for_its_after_ms() {
    let now = Action::stop_broker().broker(2);
    let soon = Action::start_broker().broker(2).after_ms(20);
    let never = Action::stop_broker().broker(3).after_ms(3_600_000);
    let (cluster, mut client) = start(Fault::observe().then(now).then(never).then(soon));
    client.call(PRODUCE, &one()).unwrap();

    let restarted = cluster.wait_until(PATIENCE, |state| state.brokers[1].running);
    assert!(restarted.unwrap().brokers[2].running);
    let actions = cluster
        .trace(0)
        .into_iter()
        .filter_map(|event| match event.kind {
            EventKind::Action { words, .. } => Some(words),
            _ => None,
        });
    assert_eq!(
        Vec::from_iter(actions.skip(1)),
        ["stop-broker broker=2", "start-broker broker=2"]
    );
    let mistaken = cluster.act(Action::stop_broker().broker(9).after_ms(1));
    assert!(mistaken.unwrap_err().to_string().contains("no broker 9"));
}

#[test]
fn a_client_that_hangs_up_leaves_one_more_write_and_neither_is_acknowledged() {
    let (cluster, mut client) = start(Fault::observe().api(Api::Produce).always());
    cluster.act(Action::pause_follower().broker(3)).unwrap();
    for _ in 0..3 {
        client.send(PRODUCE, &one()).unwrap();
    }
    client.stream.shutdown(Shutdown::Write).unwrap();
    cluster.wait_for_hits(1, 1, PATIENCE).unwrap();
    // By the second answer on another connection, the end of the first has been read.
    let mut other = connect(cluster.bootstrap());
    for _ in 0..2 {
        other.call(0, &ApiVersionsRequest::default()).unwrap();
    }

    cluster.act(Action::resume_follower().broker(3)).unwrap();

    assert!(client.receive_frame().is_err());
    assert_eq!(ends(&cluster), [2, 0]);
    let sent = cluster
        .trace(0)
        .into_iter()
        .filter_map(|event| match event.kind {
            EventKind::Response {
                api: Api::Produce,
                sent,
                ..
            } => Some(sent),
            _ => None,
        });
    assert_eq!(Vec::from_iter(sent), [false, false]);
}

#[test]
fn an_error_at_a_delivery_takes_the_place_of_one_partitions_records() {
    let (cluster, mut client) = start(
        Fault::error()
            .delivery(true)
            .code(ErrorCode::UnknownServerError),
    );
    let mut fetch = requests::fetch("orders", 0, 0, 1000).with_max_bytes(1000);
    let other = fetch.topics[0].partitions[0].clone().with_partition(1);
    fetch.topics[0].partitions.push(other);
    let read = |client: &mut Client| {
        let reply = client.call(12, &fetch).unwrap();
        let answers = reply.responses[0].partitions.iter();
        Vec::from_iter(answers.map(|it| {
            (
                it.error_code,
                it.records.as_ref().is_some_and(|it| !it.is_empty()),
            )
        }))
    };
    assert_eq!(read(&mut client), [(0, false); 2]);
    client
        .call(PRODUCE, &produce(&[0, 1], &Batch::of(["x"])))
        .unwrap();
    assert_eq!(read(&mut client), [(-1, false), (0, true)]);
    assert_eq!(read(&mut client), [(0, true); 2]);
    assert_eq!(cluster.hits(1), Ok(1));
}

#[test]
fn a_partition_without_a_leader_refuses_writes_and_keeps_its_records_for_the_next() {
    let remove = Fault::delay_request()
        .ms(0)
        .skip(1)
        .then(Action::remove_leader().partition(1));
    let (cluster, mut client) = start(remove.api(Api::Produce));
    let both = produce(&[0, 1], &Batch::of(["x"]));
    client.call(PRODUCE, &both).unwrap();
    let refused = (ErrorCode::NotLeaderOrFollower.code(), -1);
    assert_eq!(
        answers(&client.call(PRODUCE, &both).unwrap()),
        [(0, 1), refused]
    );
    let partition = || cluster.state().partitions.remove(1);
    assert_eq!((partition().leader, partition().isr), (None, vec![]));

    cluster.act(Action::restore_leaders()).unwrap();

    let restored = partition();
    assert_eq!(
        (restored.leader, restored.isr, restored.high_watermark),
        (Some(2), vec![1, 2, 3], 1)
    );
    cluster
        .act(Action::elect_leader().topic("orders").broker(3).all(true))
        .unwrap();
    cluster
        .act(Action::add_partition().topic("orders"))
        .unwrap();
    let partitions = cluster.state().partitions;
    assert_eq!(
        Vec::from_iter(partitions.iter().map(|it| (it.leader, it.isr.len()))),
        [(Some(3), 3); 3]
    );
}
