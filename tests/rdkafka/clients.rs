//! Producers and consumers, with no more than the stories need.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use klamm::{Cluster, PartitionState, State};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{DeliveryResult, OwnedMessage};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub type Settings<'a> = &'a [(&'a str, &'a str)];
pub type Producer = ThreadedProducer<Reports>;

pub fn config(cluster: &Cluster, settings: Settings) -> ClientConfig {
    let mut config = ClientConfig::new();
    let quick = [
        ("reconnect.backoff.ms", "10"),
        ("reconnect.backoff.max.ms", "100"),
        ("retry.backoff.ms", "10"),
        ("retry.backoff.max.ms", "100"),
    ];
    for (name, value) in [("bootstrap.servers", cluster.bootstrap())]
        .iter()
        .chain(&quick)
        .chain(settings)
    {
        config.set(*name, *value);
    }
    config
}

pub struct Reports;

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<mpsc::Sender<KafkaResult<i64>>>;

    fn delivery(&self, result: &DeliveryResult, report: Self::DeliveryOpaque) {
        let _ = report.send(
            result
                .as_ref()
                .map(Message::offset)
                .map_err(|(error, _)| error.clone()),
        );
    }
}

/// What the caller of one send will learn.
pub struct Delivery(mpsc::Receiver<KafkaResult<i64>>);

impl Delivery {
    pub fn offset(self) -> KafkaResult<i64> {
        self.0.recv_timeout(PATIENCE).expect("a delivery report")
    }
}

pub fn producer(cluster: &Cluster, settings: Settings) -> Producer {
    config(cluster, settings)
        .create_with_context(Reports)
        .unwrap()
}

/// Initialised, and with its first transaction begun.
pub fn transactional(cluster: &Cluster, id: &str, settings: Settings) -> Producer {
    let producer = producer(cluster, &[&[("transactional.id", id)], settings].concat());
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    producer
}

pub type Outgoing<'a> = BaseRecord<'a, [u8], [u8], <Reports as ProducerContext>::DeliveryOpaque>;

pub fn start_record<'a>(
    producer: &Producer,
    topic: &'a str,
    fill: impl FnOnce(Outgoing<'a>) -> Outgoing<'a>,
) -> Delivery {
    let (report, delivery) = mpsc::channel();
    producer
        .send(fill(BaseRecord::with_opaque_to(topic, Box::new(report))))
        .map_err(|(error, _)| error)
        .unwrap();
    Delivery(delivery)
}

/// Sends to partition 0 without waiting.
pub fn start_send(producer: &Producer, topic: &str, value: &str) -> Delivery {
    start_record(producer, topic, |record| {
        record.partition(0).payload(value.as_bytes())
    })
}

/// Sends to partition 0, and gives the offset that the caller is told.
pub fn send(producer: &Producer, topic: &str, value: &str) -> i64 {
    start_send(producer, topic, value).offset().unwrap()
}

/// librdkafka 2.16 can finish closing before a last rebalance is served, and then never returns from serving it.
/// So this closes on a thread that it can leave behind.
pub struct Consumer(Arc<BaseConsumer>);

impl std::ops::Deref for Consumer {
    type Target = BaseConsumer;

    fn deref(&self) -> &BaseConsumer {
        &self.0
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let (closing, (done, is_done)) = (self.0.clone(), mpsc::channel());
        std::thread::spawn(move || {
            closing.close_queue().unwrap();
            while !closing.closed() {
                closing.poll(Duration::from_millis(10));
            }
            drop(closing);
            done.send(())
        });
        let deadline = Instant::now() + PATIENCE;
        while is_done.recv_timeout(Duration::from_secs(1)).is_err() && !self.closed() {
            assert!(Instant::now() < deadline, "the consumer did not close");
        }
    }
}

pub fn consumer(cluster: &Cluster, group: &str, settings: Settings) -> Consumer {
    let defaults = [
        ("group.id", group),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("fetch.wait.max.ms", "20"),
    ];
    let config = config(cluster, &[&defaults, settings].concat());
    Consumer(Arc::new(config.create().unwrap()))
}

pub fn poll(consumer: &BaseConsumer) -> KafkaResult<OwnedMessage> {
    let deadline = Instant::now() + PATIENCE;
    // A poll also returns early, with nothing, after each rebalance.
    loop {
        match consumer.poll(PATIENCE) {
            Some(polled) => return polled.map(|message| message.detach()),
            None => assert!(Instant::now() < deadline, "no message came"),
        }
    }
}

/// The next message, past the errors by which librdkafka tells of lost connections.
pub fn next(consumer: &BaseConsumer) -> OwnedMessage {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match poll(consumer) {
            Ok(message) => return message,
            Err(error) => assert!(Instant::now() < deadline, "{error}"),
        }
    }
}

pub fn value(message: &OwnedMessage) -> String {
    String::from_utf8(message.payload().unwrap().to_vec()).unwrap()
}

/// All that a new consumer gets from a topic before it reaches the end of every partition, by partition and offset.
pub fn read_messages(cluster: &Cluster, topic: &str, isolation: &str) -> Vec<OwnedMessage> {
    let consumer = consumer(
        cluster,
        "reader",
        &[
            ("isolation.level", isolation),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
        ],
    );
    let mut assignment = TopicPartitionList::new();
    for state in cluster
        .state()
        .partitions
        .iter()
        .filter(|state| state.topic == topic)
    {
        assignment
            .add_partition_offset(topic, state.partition, Offset::Beginning)
            .unwrap();
    }
    consumer.assign(&assignment).unwrap();
    let (mut messages, mut ended, deadline) = (Vec::new(), 0, Instant::now() + PATIENCE);
    while ended < assignment.count() {
        match poll(&consumer) {
            Ok(message) => messages.push(message),
            Err(KafkaError::PartitionEOF(_)) => ended += 1,
            Err(error) => assert!(Instant::now() < deadline, "{error}"),
        }
    }
    messages.sort_by_key(|message| (message.partition(), message.offset()));
    messages
}

pub fn read_committed(cluster: &Cluster, topic: &str) -> Vec<String> {
    read_messages(cluster, topic, "read_committed")
        .iter()
        .map(value)
        .collect()
}

pub fn read_uncommitted(cluster: &Cluster, topic: &str) -> Vec<String> {
    read_messages(cluster, topic, "read_uncommitted")
        .iter()
        .map(value)
        .collect()
}

/// Carries out an action given as WORDS.
pub fn act(cluster: &Cluster, words: &str) {
    cluster.act(words.parse().unwrap()).unwrap();
}

/// Adds a rule given as WORDS.
pub fn fault(cluster: &Cluster, words: &str) -> u64 {
    cluster.add_fault(words.parse().unwrap()).unwrap()
}

/// Partition 0, as it is now.
pub fn partition(cluster: &Cluster, topic: &str) -> PartitionState {
    cluster.state().partition(topic, 0).unwrap().clone()
}

pub fn wait_until(cluster: &Cluster, condition: impl FnMut(&State) -> bool) {
    cluster
        .wait_until(PATIENCE, condition)
        .unwrap_or_else(|error| panic!("{error}: {:#?}", cluster.state()));
}
