//! Each limit, reached and then passed; what expires; and a panic in the core.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterConfigsRequest, ApiKey, ApiVersionsRequest,
    DescribeConfigsRequest, DescribeProducersRequest, EndTxnRequest, InitProducerIdRequest,
    MetadataRequest,
};
use kafka_protocol::protocol::Request;
use klamm::internals::{self, Core, Received};
use klamm::{Action, Api, Builder, Cluster, ErrorCode, ErrorKind, EventKind, Fault};

use crate::process::{MIB, Process, connect, eventually, http, until_closed, values};
use crate::samples;
use crate::support::batch::Batch;
use crate::support::client::{Client, PATIENCE};
use crate::support::requests;
use crate::support::wire::{self, text};

pub fn core(builder: Builder) -> Core {
    Core::new(builder.brokers(1).topic("t", 1), 0).unwrap()
}

/// On a new connection. Gives what comes back at once.
fn send(core: &mut Core, frame: Bytes) -> Option<Received> {
    let connection = core.connect(1).unwrap();
    core.request(connection, frame);
    core.disconnect(connection);
    core.received().next().map(|(_, received)| received)
}

pub fn call<R: Request>(core: &mut Core, version: i16, request: &R) -> R::Response {
    let Some(Received::Reply(pieces)) = send(core, wire::encode(request, version, 0, "")) else {
        panic!("no reply");
    };
    wire::decode::<R>(Bytes::from(pieces.concat()).slice(4..), version).1
}

fn init(id: &str) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(Some(text(id)))
        .with_transaction_timeout_ms(600_000)
}

#[track_caller]
fn assert_refused<T>(result: Result<T, klamm::Error>, reason: &str) {
    let error = result.err().expect("a refusal");
    assert!(
        error.kind() == ErrorKind::Invalid && error.to_string().contains(reason),
        "{error}"
    );
}

#[test]
fn brokers() {
    assert_eq!(
        Core::new(Cluster::builder().brokers(100), 0)
            .unwrap()
            .state()
            .brokers
            .len(),
        100
    );
    assert_refused(Cluster::builder().brokers(101).start(), "from 1 to 100");
}

#[test]
fn partitions() {
    let mut core = core(Cluster::builder().topic("most", 99_999));
    assert_refused(
        core.act(&Action::create_topic().topic("more")),
        "at most 100000 partitions",
    );
}

/// `store` sets something for each name, or else removes it, and gives the error codes.
fn assert_bounded(store: impl Fn(&mut Core, &[String], bool) -> Vec<i16>) {
    let mut core = core(Cluster::builder());
    let refused = [ErrorCode::PolicyViolation.code()];
    assert_eq!(store(&mut core, &["x".repeat(4097)], true), refused);
    let names = Vec::from_iter((0..10_000).map(|number| number.to_string()));
    assert_eq!(store(&mut core, &names, true), [0; 10_000]);
    assert_eq!(store(&mut core, &["more".into()], true), refused);
    assert_eq!(store(&mut core, &names[..1], true), [0]);
    assert_eq!(store(&mut core, &names[..1], false), [0]);
    assert_eq!(store(&mut core, &["more".into()], true), [0]);
}

#[test]
fn groups_with_configs() {
    assert_bounded(|core, names, sets| {
        let config = AlterableConfig::default()
            .with_name(text("share.isolation.level"))
            .with_value(Some(text("read_committed")));
        let groups = names.iter().map(|name| {
            AlterConfigsResource::default()
                .with_resource_type(32)
                .with_resource_name(text(name))
                .with_configs(Vec::from_iter(sets.then(|| config.clone())))
        });
        let request = AlterConfigsRequest::default().with_resources(groups.collect());
        let responses = call(core, 2, &request).responses;
        responses.iter().map(|it| it.error_code).collect()
    });
}

#[test]
fn entities_with_quotas() {
    assert_bounded(|core, names, sets| {
        let op = OpData::default()
            .with_key(text("producer_byte_rate"))
            .with_value(1.0)
            .with_remove(!sets);
        let entries = names.iter().map(|name| {
            let user = EntityData::default()
                .with_entity_type(text("user"))
                .with_entity_name(Some(text(name)));
            EntryData::default()
                .with_entity(vec![user])
                .with_ops(vec![op.clone()])
        });
        let request = AlterClientQuotasRequest::default().with_entries(entries.collect());
        let entries = call(core, 1, &request).entries;
        entries.iter().map(|it| it.error_code).collect()
    });
}

#[test]
fn groups_that_one_request_describes() {
    let mut core = core(Cluster::builder());
    let group = DescribeConfigsResource::default()
        .with_resource_type(32)
        .with_resource_name(text("g"));
    let mut error = |count| {
        let request = DescribeConfigsRequest::default().with_resources(vec![group.clone(); count]);
        call(&mut core, 4, &request).results[0].error_code
    };
    assert_eq!(error(10_000), 0);
    assert_eq!(error(10_001), ErrorCode::PolicyViolation.code());
}

#[test]
fn fault_rules() {
    let mut core = core(Cluster::builder());
    for _ in 0..10_000 {
        core.add_fault(Fault::observe()).unwrap();
    }
    assert_refused(
        core.add_fault(Fault::observe()),
        "at most 10000 fault rules",
    );
    core.remove_fault(1).unwrap();
    core.add_fault(Fault::observe()).unwrap();
}

#[test]
fn a_selector_is_called_futile_only_where_it_could_never_fire() {
    let selectors: [&[&str]; 4] = [
        &["topic=t", "topic=u"],
        &["partition=0"],
        &["group=g", "group=s"],
        &["transactional_id=x"],
    ];
    for frames in samples::all() {
        let key = ApiKey::try_from(i16::from_be_bytes([frames[0][0], frames[0][1]])).unwrap();
        // Rules without `api` spare these.
        if [ApiKey::Metadata, ApiKey::FindCoordinator].contains(&key) {
            continue;
        }
        for alternatives in selectors {
            let mut core = core(Cluster::builder());
            let mut add = |words: String| core.add_fault(words.parse().unwrap()).unwrap();
            for selector in alternatives {
                add(format!("observe {selector}"));
            }
            add(format!("observe api={key:?} {}", alternatives[0]));
            let futile = core.report().to_string().contains("names no");
            for frame in &frames {
                send(&mut core, frame.clone());
            }
            let fired = core.report().counts.faults_fired > 0;
            assert_ne!(futile, fired, "{key:?} {alternatives:?}");
        }
    }
}

#[test]
fn held_requests() {
    let mut core = core(Cluster::builder().fault(Fault::hold_request().always()));
    let write = wire::encode(
        &requests::produce("t", 0, Batch::of(["v"]).encode()),
        9,
        0,
        "",
    );
    for (sent, stored) in [(10_001, 10_000), (1, 10_001)] {
        for _ in 0..sent {
            send(&mut core, write.clone());
        }
        core.act(&Action::release().fault(1)).unwrap();
        assert_eq!(core.state().partitions[0].log_end_offset, stored);
    }
}

#[test]
fn requests_that_wait_for_clients_that_have_gone() {
    let mut core = Core::new(Cluster::builder().topic("t", 1), 0).unwrap();
    core.act(&Action::pause_follower().broker(2)).unwrap();
    let mut write = requests::produce("t", 0, Batch::of(["v"]).at(0).encode());
    let unknown = write.topic_data[0].partition_data[0].clone().with_index(1);
    let partitions = &mut write.topic_data[0].partition_data;
    partitions.resize(50_000, unknown.with_records(None));
    let write = wire::encode(&write, 9, 0, "");
    let mut ended_after_one_more = || {
        let seen = core.report().counts.events;
        assert!(send(&mut core, write.clone()).is_none());
        core.advance(0);
        let mut events = core.trace(seen);
        events.any(|event| matches!(event.kind, EventKind::Response { .. }))
    };
    let ended = [(); 3].map(|()| ended_after_one_more());
    assert_eq!(ended, [false, false, true]);
    assert_eq!(core.state().partitions[0].log_end_offset, 3);
}

#[test]
fn the_bytes_of_delayed_requests() {
    let mut core = core(Cluster::builder().fault(Fault::delay_request().ms(1000).always()));
    let write = wire::encode(
        &requests::produce("t", 0, vec![0; 60 * MIB].into()),
        9,
        0,
        "",
    );
    for _ in 0..4 {
        assert!(send(&mut core, write.clone()).is_none());
    }
    assert!(matches!(
        send(&mut core, write.clone()),
        Some(Received::Close)
    ));
    core.advance(1000);
    assert!(send(&mut core, write).is_none());
}

#[test]
fn connections() {
    let mut klamm = Process::start("--set max.connections=2");
    let is_served = |client: &mut Client| client.call(0, &ApiVersionsRequest::default()).is_ok();
    klamm.check_bystander();
    let mut second = klamm.connect();
    assert!(is_served(&mut second));
    assert_eq!(until_closed(&mut klamm.connect().stream), b"");
    klamm.expect_log("already has max.connections (2)");
    drop(second);
    eventually("a free seat", || is_served(&mut klamm.connect()));
    klamm.check_bystander();
}

#[test]
fn control_bodies() {
    let klamm = Process::start("");
    let long_head = format!("GET /v1/state HTTP/1.1\r\nX: {}", "x".repeat(200 << 10));
    assert!(http(&klamm.control, &long_head, "").starts_with("HTTP/1.1 431"));
    let rule = r#"{"effect":"observe"}"#;
    let post = |size: usize| {
        http(
            &klamm.control,
            "POST /v1/faults",
            &(rule.to_owned() + &" ".repeat(size - rule.len())),
        )
    };
    assert!(post(MIB).starts_with("HTTP/1.1 200"));
    let refusal = post(MIB + 1);
    assert!(
        refusal.starts_with("HTTP/1.1 413") && refusal.contains("exceeds 1048576 bytes"),
        "{refusal}"
    );
}

#[test]
fn at_max_memory_produce_is_refused_and_nothing_stored_is_lost() {
    let klamm = Process::start("--max-memory 100KB");
    let mut client = klamm.connect();
    let producer_id = client.call(4, &init("x")).unwrap().producer_id;
    let mut write = |sequence: i32, size: usize| {
        let batch = Batch::of(["v".repeat(size)])
            .idempotent(producer_id.0, 0, sequence)
            .transactional();
        let request =
            requests::produce("t", 0, batch.encode()).with_transactional_id(Some(text("x")));
        client.call(12, &request).unwrap().responses[0]
            .partition_responses
            .remove(0)
    };
    // Down to the last few bytes, so that there is no room for a marker either.
    let mut stored = 0;
    for size in [10_000, 0] {
        stored += (stored..1000)
            .take_while(|sequence| write(*sequence, size).error_code == 0)
            .count() as i32;
    }
    let refusal = write(stored, 0);
    assert_eq!(refusal.error_code, ErrorCode::PolicyViolation.code());
    assert!(refusal.error_message.unwrap().contains("--max-memory"));
    klamm.expect_log("--max-memory");
    assert_eq!(
        write(stored - 1, 0).base_offset,
        i64::from(stored - 1),
        "a retry is still known"
    );

    let commit = EndTxnRequest::default()
        .with_transactional_id(text("x"))
        .with_producer_id(producer_id)
        .with_committed(true);
    assert_eq!(client.call(5, &commit).unwrap().error_code, 0);
    let fetched = client
        .call(
            12,
            &requests::fetch("t", 0, 0, i32::MAX).with_isolation_level(1),
        )
        .unwrap();
    let batches = Batch::decode_all(fetched.responses[0].partitions[0].records.as_ref().unwrap());
    assert_eq!(
        (batches.len(), batches[stored as usize].marker()),
        (stored as usize + 1, Some(true))
    );
}

#[test]
fn a_real_client_does_not_retry_at_max_memory() {
    use rdkafka::error::RDKafkaErrorCode::PolicyViolation;
    use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
    use std::sync::mpsc::{Sender, channel};

    struct Errors(Sender<Option<rdkafka::error::RDKafkaErrorCode>>);
    impl rdkafka::ClientContext for Errors {}
    impl ProducerContext for Errors {
        type DeliveryOpaque = ();
        fn delivery(&self, result: &DeliveryResult, (): ()) {
            self.0
                .send(
                    result
                        .as_ref()
                        .err()
                        .and_then(|(error, _)| error.rdkafka_error_code()),
                )
                .unwrap();
        }
    }

    let (cluster, (sender, errors)) = (
        Cluster::builder()
            .max_memory(1)
            .topic("t", 1)
            .start()
            .unwrap(),
        channel(),
    );
    let producer: ThreadedProducer<_> = rdkafka::ClientConfig::new()
        .set("bootstrap.servers", cluster.bootstrap())
        .create_with_context(Errors(sender))
        .unwrap();
    producer
        .send(BaseRecord::<(), _>::to("t").payload("v"))
        .unwrap();
    assert_eq!(errors.recv_timeout(PATIENCE), Ok(Some(PolicyViolation)));
}

#[test]
fn idle_producers_transactional_ids_and_members_expire() {
    const DAY_MS: i64 = 86_400_000;
    let mut core = core(Cluster::builder());
    call(&mut core, 4, &init("x"));
    call(
        &mut core,
        9,
        &requests::produce("t", 0, Batch::of(["v"]).idempotent(9, 0, 0).at(0).encode()),
    );
    let join = requests::join("g", "any", "any").with_session_timeout_ms(45_000);
    call(&mut core, 0, &join);
    let describe = DescribeProducersRequest::default().with_topics(vec![
        TopicRequest::default()
            .with_name(text("t"))
            .with_partition_indexes(vec![0]),
    ]);
    let mut left_at = |now_ms| {
        core.advance(now_ms);
        let (producers, state) = (call(&mut core, 0, &describe), core.state());
        let members = state.groups.iter().map(|group| group.members.len()).sum();
        [
            members,
            producers.topics[0].partitions[0].active_producers.len(),
            state.transactions.len(),
        ]
    };
    assert_eq!(left_at(44_999), [1, 1, 1]);
    assert_eq!(left_at(45_000), [0, 1, 1]);
    assert_eq!(left_at(DAY_MS - 1), [0, 1, 1]);
    assert_eq!(left_at(DAY_MS + 600_000), [0, 0, 1]);
    assert_eq!(left_at(7 * DAY_MS), [0, 0, 0]);
}

#[test]
fn a_panic_in_the_core_fails_everything_at_once() {
    let cluster = Cluster::builder().topic("t", 1).start().unwrap();
    let mut parked = connect(cluster.bootstrap());
    assert!(values(&mut parked, "t").is_empty());
    let arrived = cluster.add_fault(Fault::observe().api(Api::Fetch)).unwrap();
    parked
        .send(
            12,
            &requests::fetch("t", 0, 0, 1)
                .with_min_bytes(1)
                .with_max_wait_ms(i32::MAX),
        )
        .unwrap();
    cluster.wait_for_hits(arrived, 1, PATIENCE).unwrap();

    let (looked, has_looked) = std::sync::mpsc::channel();
    let waited = std::thread::scope(|scope| {
        let waiter = scope.spawn(|| cluster.wait_until(PATIENCE, |_| looked.send(()).is_err()));
        has_looked.recv().unwrap();
        internals::break_core(&cluster);
        waiter.join().unwrap()
    });

    let failure = waited.unwrap_err();
    assert!(
        failure.kind() == ErrorKind::Failed && failure.to_string().contains("broken on purpose"),
        "{failure}"
    );
    assert_eq!(until_closed(&mut parked.stream), b"");
    for address in cluster.bootstrap().split(',') {
        assert!(
            Client::connect(address)
                .and_then(|mut client| client.call(0, &MetadataRequest::default()))
                .is_err()
        );
    }
    assert_eq!(cluster.act(Action::start_broker().broker(1)), Err(failure));
    assert!(
        http(
            &cluster.control().replace("http://", ""),
            "GET /v1/state",
            ""
        )
        .starts_with("HTTP/1.1 500")
    );
    assert!(catch_unwind(AssertUnwindSafe(|| cluster.state())).is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| drop(cluster))).is_err());
}
