//! One timed run against one broker.

use std::fmt::{self, Debug};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, FindCoordinatorRequest, ListOffsetsRequest, MetadataRequest,
};
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use crate::brokers::{Broker, Kind};
use crate::frames::{self, NO_PRODUCER, Produce, Producer, TOPIC};
use crate::support::client::{Client, PATIENCE};
use crate::support::wire::text;

/// Each connection writes to a partition of its own.
pub const PARTITIONS: i32 = 16;
/// The newest flexible version that every peer serves.
const PRODUCE_VERSION: i16 = 10;
const FETCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Plain,
    /// With the percentage of requests that repeat the one before.
    Idempotent(usize),
    Transactional,
    Fetch,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub work: Work,
    /// In each batch.
    pub records: usize,
    pub in_flight: usize,
    pub connections: usize,
    /// A run ends after so many requests or so much time, whichever comes first.
    pub requests: usize,
    pub time: Duration,
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.work {
            Work::Plain => write!(f, "plain"),
            Work::Idempotent(0) => write!(f, "idempotent"),
            Work::Idempotent(retries) => write!(f, "{retries}% retries"),
            Work::Transactional => write!(f, "transactional"),
            Work::Fetch => write!(f, "fetch"),
        }?;
        let size = if self.records == 1 { "100 B" } else { "16 KiB" };
        write!(f, ", {size}, {}×{}", self.connections, self.in_flight)
    }
}

/// What one run measured.
pub struct Run {
    pub requests_per_second: f64,
    /// Of batches, whichever way they went.
    pub megabytes_per_second: f64,
    pub p50_us: f64,
    pub p99_us: f64,
    pub cpu_us_per_request: Option<f64>,
    pub memory_per_byte: Option<f64>,
    /// Whether the logs grew by exactly the distinct records that were sent.
    pub exact: bool,
}

/// One connection's requests, ready to be written: each is a head, with its length prefix, and then the tail.
struct Script {
    address: String,
    heads: Vec<Vec<u8>>,
    tail: Bytes,
    /// The bytes of batches in each request or response.
    batch_bytes: usize,
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
}

/// The size of the first frame with its length prefix, if all of it is there.
pub fn whole_frame(input: &[u8]) -> Option<usize> {
    Some(4 + u32::from_be_bytes(*input.first_chunk()?) as usize).filter(|size| *size <= input.len())
}

fn prefixed(head: &[u8], tail: &[u8]) -> Vec<u8> {
    [&((head.len() + tail.len()) as u32).to_be_bytes(), head].concat()
}

/// Asks until `accept` takes the response: a real broker needs a moment to elect leaders and load coordinators.
fn ask<R: Request<Response: Debug>, T>(
    address: &str,
    version: i16,
    request: &R,
    accept: impl Fn(&R::Response) -> Option<T>,
) -> T {
    let (mut client, started) = (Client::connect(address).unwrap(), Instant::now());
    loop {
        let response = client.call(version, request).unwrap();
        if let Some(accepted) = accept(&response) {
            return accepted;
        }
        assert!(
            started.elapsed() < PATIENCE,
            "{address} answers {response:?}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn leader(broker: &Broker, partition: i32) -> String {
    let topic = MetadataRequestTopic::default().with_name(Some(text(TOPIC)));
    let request = MetadataRequest::default().with_topics(Some(vec![topic]));
    ask(&broker.address, 7, &request, |response| {
        let mut partitions = response.topics[0].partitions.iter();
        let id = partitions
            .find(|known| known.partition_index == partition)?
            .leader_id;
        let leader = response.brokers.iter().find(|known| known.node_id == id)?;
        Some(format!("{}:{}", leader.host, leader.port))
    })
}

/// The high watermark or, if `committed`, the last stable offset, once that has reached `least`.
fn end_offset(leader: &str, partition: i32, committed: bool, least: i64) -> i64 {
    let latest = ListOffsetsPartition::default()
        .with_partition_index(partition)
        .with_timestamp(-1);
    let topic = ListOffsetsTopic::default()
        .with_name(text(TOPIC))
        .with_partitions(vec![latest]);
    let request = ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_isolation_level(committed.into())
        .with_topics(vec![topic]);
    ask(leader, 2, &request, |response| {
        let answer = &response.topics[0].partitions[0];
        (answer.error_code == 0 && answer.offset >= least).then_some(answer.offset)
    })
}

/// A producer on one partition. A transactional one has one transaction around the whole run.
struct Writer {
    leader: String,
    partition: i32,
    producer: Producer,
    /// The transactional id and its coordinator.
    transaction: Option<(String, String)>,
    first_offset: i64,
}

impl Writer {
    fn open(broker: &Broker, work: Work, partition: i32) -> Self {
        let id = (work == Work::Transactional).then(|| format!("{TOPIC}-{partition}"));
        let mut writer = Self {
            leader: broker.address.clone(),
            partition,
            producer: NO_PRODUCER,
            transaction: None,
            first_offset: 0,
        };
        if broker.kind == Kind::Floor {
            return writer;
        }
        writer.leader = leader(broker, partition);
        writer.first_offset = end_offset(&writer.leader, partition, false, 0);
        let coordinator = id.as_ref().map_or(broker.address.clone(), |id| {
            let request = FindCoordinatorRequest::default()
                .with_key(text(id))
                .with_key_type(1);
            ask(&broker.address, 2, &request, |found| {
                (found.error_code == 0).then(|| format!("{}:{}", found.host, found.port))
            })
        });
        if work != Work::Plain {
            writer.producer = ask(&coordinator, 1, &frames::init(id.as_deref()), |given| {
                (given.error_code == 0).then_some((given.producer_id.0, given.producer_epoch))
            });
        }
        if let Some(id) = id {
            let topic = AddPartitionsToTxnTopic::default()
                .with_name(text(TOPIC))
                .with_partitions(vec![partition]);
            let request = AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(text(&id))
                .with_v3_and_below_producer_id(writer.producer.0.into())
                .with_v3_and_below_producer_epoch(writer.producer.1)
                .with_v3_and_below_topics(vec![topic]);
            ask(&coordinator, 1, &request, |added| {
                let partition = &added.results_by_topic_v3_and_below[0].results_by_partition[0];
                (partition.partition_error_code == 0).then_some(())
            });
            writer.transaction = Some((id, coordinator));
        }
        writer
    }

    fn script(&self, load: Load) -> Script {
        let id = self.transaction.as_ref().map(|(id, _)| id.as_str());
        let produce = Produce::new(
            PRODUCE_VERSION,
            id,
            self.partition,
            frames::batch(load.records),
        );
        let head = |index| {
            prefixed(
                &produce.head(self.producer, load.sequence(index)),
                &produce.tail,
            )
        };
        Script {
            address: self.leader.clone(),
            heads: (0..load.requests / load.connections).map(head).collect(),
            tail: produce.tail.clone(),
            batch_bytes: load.batch_bytes(),
        }
    }

    /// Commits, and gives the number of records that the log has gained.
    fn close(&self) -> i64 {
        let end = end_offset(&self.leader, self.partition, false, 0);
        if let Some((id, coordinator)) = &self.transaction {
            let commit = frames::end(id, self.producer, true);
            ask(coordinator, 1, &commit, |ended| {
                (ended.error_code == 0).then_some(())
            });
            end_offset(&self.leader, self.partition, true, end);
        }
        end - self.first_offset
    }
}

impl Load {
    fn batch_bytes(self) -> usize {
        frames::batch(self.records).encode().len()
    }

    /// That of a connection's request number `index`.
    fn sequence(self, index: usize) -> i32 {
        let retries = match self.work {
            Work::Idempotent(percent) => index * percent / 100,
            _ => 0,
        };
        ((index - retries) * self.records) as i32
    }

    pub fn run(self, broker: &Broker) -> Run {
        if self.work == Work::Fetch {
            return self.fetch(broker);
        }
        let writers: Vec<Writer> = (0..self.connections as i32)
            .map(|partition| Writer::open(broker, self.work, partition))
            .collect();
        let scripts = writers.iter().map(|writer| writer.script(self)).collect();
        let accepted =
            |response: &[u8]| assert_eq!(frames::produced(response).0, 0, "a Produce was refused");
        let (mut run, counts) = self.time(broker, scripts, accepted);
        for (writer, sent) in writers
            .iter()
            .zip(counts)
            .filter(|_| broker.kind != Kind::Floor)
        {
            run.exact &= writer.close() == i64::from(self.sequence(sent - 1)) + self.records as i64;
        }
        run
    }

    /// Writes more than one fetch can take, and has every connection read that again and again.
    fn fetch(self, broker: &Broker) -> Run {
        let writer = Writer::open(broker, Work::Plain, 0);
        let fill = Self {
            work: Work::Plain,
            in_flight: 5,
            connections: 1,
            requests: 2 + FETCH_BYTES / self.batch_bytes(),
            time: PATIENCE,
            ..self
        };
        fill.run(broker);
        let request = frames::fetch(writer.first_offset, FETCH_BYTES as i32);
        let mut client = Client::connect(&writer.leader).unwrap();
        client.send_frame(&request).unwrap();
        let response = client.receive_frame().unwrap();
        let batches = frames::fetched(response.clone());
        let script = |_| Script {
            address: writer.leader.clone(),
            heads: vec![prefixed(&request, &[]); self.requests / self.connections],
            tail: Bytes::new(),
            batch_bytes: batches.len() * self.batch_bytes(),
        };
        let size = response.len();
        let same =
            move |response: &[u8]| assert_eq!(response.len(), size, "a Fetch gave other records");
        let (mut run, _) = self.time(broker, (0..self.connections).map(script).collect(), same);
        let mut offsets = (writer.first_offset..).step_by(self.records).zip(&batches);
        run.exact = offsets.all(|(offset, batch)| batch.base_offset == offset);
        run
    }

    /// Also gives the number of requests that each connection sent.
    fn time(
        self,
        broker: &Broker,
        scripts: Vec<Script>,
        check: impl Fn(&[u8]) + Copy + Send + 'static,
    ) -> (Run, Vec<usize>) {
        let batch_bytes = scripts[0].batch_bytes as f64;
        if self.work != Work::Fetch && broker.kind != Kind::Given {
            // A virtual machine's host backs memory at its first use, which must not fall to whichever broker is next.
            std::hint::black_box(vec![1u8; self.requests * self.batch_bytes() + (32 << 20)]);
        }
        let connect = |script: &Script| Client::connect(&script.address).unwrap().stream;
        let streams: Vec<_> = scripts.iter().map(connect).collect();
        let (runtime, memory, cpu) = (runtime(), broker.resident(), broker.cpu());
        let started = Instant::now();
        let mut tasks = tokio::task::JoinSet::new();
        for (index, (stream, script)) in streams.into_iter().zip(scripts).enumerate() {
            let driven = async move {
                (
                    index,
                    self.drive(stream, &script, started, check).await,
                    script,
                )
            };
            tasks.spawn_on(driven, runtime.handle());
        }
        let all = runtime
            .block_on(async { tokio::time::timeout(self.time + PATIENCE, tasks.join_all()).await });
        let seconds = started.elapsed().as_secs_f64();
        let grown = |before: Option<f64>, after: Option<f64>| Some(after? - before?);
        let (cpu, memory) = (grown(cpu, broker.cpu()), grown(memory, broker.resident()));

        let (mut counts, mut latencies) = (vec![0; self.connections], Vec::<Duration>::new());
        for (index, own, _) in all.expect("the broker stopped answering") {
            counts[index] = own.len();
            latencies.extend(own);
        }
        latencies.sort_unstable();
        let percentile =
            |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e6;
        let requests = latencies.len() as f64;
        let run = Run {
            requests_per_second: requests / seconds,
            megabytes_per_second: requests * batch_bytes / seconds / 1e6,
            p50_us: percentile(50),
            p99_us: percentile(99),
            cpu_us_per_request: cpu.map(|cpu| cpu * 1e6 / requests),
            memory_per_byte: memory.map(|memory| memory / (requests * batch_bytes)),
            exact: true,
        };
        (run, counts)
    }

    /// Writes each request by itself, as clients do. Gives their latencies.
    async fn drive(
        self,
        stream: std::net::TcpStream,
        script: &Script,
        started: Instant,
        check: impl Fn(&[u8]),
    ) -> Vec<Duration> {
        stream.set_nonblocking(true).unwrap();
        let mut stream = tokio::net::TcpStream::from_std(stream).unwrap();
        // Each is the time of sending, until the response makes it the latency.
        let mut times = Vec::with_capacity(script.heads.len());
        let (mut input, mut answered) = (BytesMut::with_capacity(2 * FETCH_BYTES), 0);
        loop {
            for head in script.heads[times.len()..]
                .iter()
                .take(self.in_flight + answered - times.len())
            {
                let now = started.elapsed();
                if now > self.time && !times.is_empty() {
                    break;
                }
                times.push(now);
                stream
                    .write_all_buf(&mut Buf::chain(&head[..], &script.tail[..]))
                    .await
                    .unwrap();
            }
            if answered == times.len() {
                return times;
            }
            assert!(
                stream.read_buf(&mut input).await.unwrap() > 0,
                "the broker closed the connection"
            );
            let now = started.elapsed();
            while let Some(size) = whole_frame(&input) {
                check(&input[4..size]);
                input.advance(size);
                times[answered] = now - times[answered];
                answered += 1;
            }
            if input.is_empty() {
                // Back to the start of the buffer, which is warm.
                input.reserve(2 * FETCH_BYTES);
            }
        }
    }
}
