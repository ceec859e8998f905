//! A lost reply and an identical retry, one replication step at a time.
//!
//! Run it with `cargo run --example lost_reply`.

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;

use klamm::{Action, Api, Cluster, Fault};
use rdkafka::error::KafkaResult;
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseRecord, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};

const A: i32 = 1;
const B: i32 = 2;
const C: i32 = 3;
const PATIENCE: Duration = Duration::from_secs(60);

/// Passes on what the producer's caller is told.
struct Caller(mpsc::Sender<KafkaResult<i64>>);

impl ClientContext for Caller {}

impl ProducerContext for Caller {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        let _ = self.0.send(
            result
                .as_ref()
                .map(Message::offset)
                .map_err(|(error, _)| error.clone()),
        );
    }
}

/// Asserts where the logs of A, B and C end, what A knows of that, the ISR and the high watermark.
fn expect(
    cluster: &Cluster,
    step: &str,
    ends: [i64; 3],
    known: [i64; 3],
    isr: &[i32],
    high_watermark: i64,
) {
    let state = cluster.state();
    let orders = state.partition("orders", 0).expect("the topic exists");
    let actual_ends: Vec<i64> = orders
        .replicas
        .iter()
        .map(|replica| replica.log_end_offset)
        .collect();
    let actual_known: Vec<i64> = orders
        .replicas
        .iter()
        .filter_map(|replica| replica.known_to_leader)
        .collect();
    assert_eq!(
        (
            &actual_ends[..],
            &actual_known[..],
            &orders.isr[..],
            orders.high_watermark
        ),
        (&ends[..], &known[..], isr, high_watermark),
        "{step}"
    );
    println!(
        "{step:<42} log ends {ends:?}, known to A {known:?}, ISR {isr:?}, high watermark {high_watermark}"
    );
}

fn main() -> Result<(), Box<dyn Error>> {
    let cluster = Cluster::start()?;
    cluster.act(
        Action::create_topic()
            .topic("orders")
            .assignment([A, B, C])
            .config("min.insync.replicas", 2),
    )?;
    let (caller, told) = mpsc::channel();
    let producer: ThreadedProducer<Caller> = ClientConfig::new()
        .set("bootstrap.servers", cluster.bootstrap())
        .set("enable.idempotence", "true")
        .create_with_context(Caller(caller))?;
    let send = |value: &str| {
        producer
            .send(BaseRecord::<(), str>::to("orders").payload(value))
            .map_err(|(error, _)| error)
    };
    for earlier in 0..10 {
        send("an earlier order")?;
        assert_eq!(told.recv_timeout(PATIENCE)??, earlier);
    }
    expect(
        &cluster,
        "Ten records are committed.",
        [10, 10, 10],
        [10, 10, 10],
        &[A, B, C],
        10,
    );

    cluster.act(Action::pause_follower().broker(B))?;
    cluster.act(Action::pause_follower().broker(C))?;
    let lost_reply = cluster.add_fault(Fault::drop_response().api(Api::Produce))?;
    send("the order")?;
    cluster.wait_for_hits(lost_reply, 1, PATIENCE)?;
    expect(
        &cluster,
        "A appends one more.",
        [11, 10, 10],
        [11, 10, 10],
        &[A, B, C],
        10,
    );

    cluster.act(Action::step_follower().topic("orders").broker(B))?;
    expect(
        &cluster,
        "B copies it.",
        [11, 11, 10],
        [11, 10, 10],
        &[A, B, C],
        10,
    );

    cluster.act(Action::step_follower().topic("orders").broker(B))?;
    expect(
        &cluster,
        "B's next fetch tells A. C is still behind.",
        [11, 11, 10],
        [11, 11, 10],
        &[A, B, C],
        10,
    );
    assert!(told.try_recv().is_err(), "the caller has heard nothing yet");

    let retry = cluster.add_fault(Fault::observe().api(Api::Produce))?;
    cluster.act(Action::set_isr().topic("orders").isr([A, B]))?;
    expect(
        &cluster,
        "C leaves the ISR. The reply is dropped.",
        [11, 11, 10],
        [11, 11, 10],
        &[A, B],
        11,
    );

    assert_eq!(told.recv_timeout(PATIENCE)??, 10);
    assert_eq!(cluster.hits(retry)?, 1);
    expect(
        &cluster,
        "The retry gets offset 10, with no append.",
        [11, 11, 10],
        [11, 11, 10],
        &[A, B],
        11,
    );
    Ok(())
}

#[test]
fn the_story_holds() {
    main().unwrap();
}
