//! The brokers under test: starting them, and what the kernel says of their processes.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use bytes::BytesMut;
use clap::ValueEnum;
use kafka_protocol::messages::MetadataRequest;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::frames::TOPIC;
use crate::load::{self, PARTITIONS};
use crate::support::client::Client;

const KAFKA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/broker");
/// Without these its logs would fill the memory.
const KAFKA_RETENTION: [&str; 4] = [
    "log.segment.bytes=67108864",
    "log.retention.bytes=16777216",
    "log.retention.check.interval.ms=10000",
    "log.segment.delete.delay.ms=0",
];
const KFAKE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/kfake");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    Klamm,
    Floor,
    Mock,
    Kfake,
    Kafka,
    /// The one at `--address`.
    #[value(skip)]
    Given,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["klamm", "floor", "mock", "kfake", "Kafka", "broker"][self as usize]
    }

    /// Builds or downloads it, so that its start is only that.
    pub fn install(self) {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/kfake");
        match self {
            Self::Kfake => run(Command::new("go").args(["build", "-C", source, "-o", KFAKE])),
            Self::Kafka => run(Command::new(KAFKA).arg("classpath")),
            _ => {}
        }
    }
}

fn run(command: &mut Command) {
    let status = command.stdout(Stdio::null()).status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "{command:?} failed"
    );
}

pub struct Broker {
    pub kind: Kind,
    pub address: String,
    /// From the start of the process to its first Metadata response.
    pub start: Option<Duration>,
    /// Resident bytes just after that.
    pub idle: Option<f64>,
    /// Those of them that no file backs.
    pub idle_anonymous: Option<f64>,
    pid: Option<u32>,
    child: Option<Child>,
    /// Kafka's data.
    folder: Option<TempDir>,
}

impl Broker {
    pub fn at(address: String, pid: Option<u32>) -> Self {
        Self {
            kind: Kind::Given,
            address,
            start: None,
            idle: None,
            idle_anonymous: None,
            pid,
            child: None,
            folder: None,
        }
    }

    pub fn start(kind: Kind) -> Self {
        let mut broker = Self::at(String::new(), None);
        broker.kind = kind;
        let mut command = Command::new(match kind {
            Kind::Klamm => env!("CARGO_BIN_EXE_klamm").into(),
            Kind::Kfake => KFAKE.into(),
            Kind::Kafka => KAFKA.into(),
            _ => env::current_exe().unwrap(),
        });
        match kind {
            Kind::Klamm => command.args(["--port=0", &format!("--topic={TOPIC}:{PARTITIONS}")]),
            // The others keep their logs in memory too.
            Kind::Kafka => command
                .env("KAFKA_JVM", "-Xms1g -Xmx1g -XX:+UseG1GC")
                .arg("start")
                .arg(
                    broker
                        .folder
                        .insert(TempDir::new_in("/dev/shm").unwrap())
                        .path(),
                )
                .args(["--set", &format!("num.partitions={PARTITIONS}")])
                .args(
                    KAFKA_RETENTION
                        .iter()
                        .flat_map(|setting| ["--set", setting]),
                ),
            _ => command.args(["--serve", kind.name()]),
        };
        let started = Instant::now();
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let child = broker.child.insert(child.unwrap());
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let address = line
            .split([',', '"', '\n'])
            .find(|word| word.starts_with("127."));
        broker.address = address.expect("the broker prints its address").into();
        let mut client = Client::connect(&broker.address).unwrap();
        client.send(9, &MetadataRequest::default()).unwrap();
        client.receive_frame().unwrap();
        broker.start = Some(started.elapsed());
        broker.pid = match &broker.folder {
            Some(folder) => first_number(&fs::read_to_string(folder.path().join("1.pid")).unwrap())
                .map(|pid| pid as u32),
            None => Some(child.id()),
        };
        (broker.idle, broker.idle_anonymous) = (broker.resident(), broker.memory("Anonymous:"));
        broker
    }

    /// Seconds that its threads have run, in user space and in the kernel.
    pub fn cpu(&self) -> Option<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid?)).ok()?;
        let nanoseconds =
            |thread: &Path| first_number(&fs::read_to_string(thread.join("schedstat")).ok()?);
        Some(
            threads
                .filter_map(|thread| nanoseconds(&thread.ok()?.path()))
                .sum::<f64>()
                / 1e9,
        )
    }

    /// In bytes.
    pub fn resident(&self) -> Option<f64> {
        self.memory("Rss:")
    }

    fn memory(&self, field: &str) -> Option<f64> {
        let memory = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid?)).ok()?;
        Some(first_number(memory.split_once(field)?.1)? * 1024.0)
    }
}

fn first_number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok()
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            drop((child.kill(), child.wait()));
        }
        if let Some(folder) = &self.folder {
            run(Command::new(KAFKA).arg("stop").arg(folder.path()));
        }
    }
}

/// Runs the mock or the floor in this process, until it is killed.
pub fn serve(kind: Kind) {
    if kind == Kind::Mock {
        let cluster = rdkafka::mocking::MockCluster::new(3).unwrap();
        cluster.create_topic(TOPIC, PARTITIONS, 3).unwrap();
        println!("{}", cluster.bootstrap_servers());
        return drop(io::read_to_string(io::stdin()));
    }
    load::runtime().block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(floor(stream));
        }
    });
}

/// Keeps each frame where the kernel put it, and answers 50 bytes.
async fn floor(mut stream: TcpStream) -> io::Result<()> {
    let mut reply = [0; 50];
    reply[3] = 46;
    let (mut input, mut output, mut kept) = (BytesMut::new(), Vec::new(), Vec::new());
    stream.set_nodelay(true)?;
    loop {
        if input.capacity() - input.len() < 128 << 10 {
            input.reserve(4 << 20);
        }
        if stream.read_buf(&mut input).await? == 0 {
            // The frames outlive their connection, as a log would.
            std::mem::forget(kept);
            return Ok(());
        }
        while let Some(size) = load::whole_frame(&input) {
            kept.push(input.split_to(size));
            output.extend(reply);
        }
        stream.write_all(&output).await?;
        output.clear();
    }
}
