//! The `klamm` binary under a 4 GiB cap on its address space, with a well-behaved client alongside.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::batch::Batch;
use crate::support::client::{Client, PATIENCE};
use crate::support::requests;

pub const MIB: usize = 1 << 20;

pub struct Process {
    pub bootstrap: String,
    /// As `host:port`.
    pub control: String,
    child: Child,
    log: NamedTempFile,
    bystander: Client,
    written: i32,
}

impl Process {
    /// One broker, and the topic `t`.
    pub fn start(flags: &str) -> Self {
        Self::with_files(4096, &format!("--brokers 1 {flags}"))
    }

    pub fn with_files(files: u32, flags: &str) -> Self {
        allow_many_files();
        let log = NamedTempFile::new().unwrap();
        let script = format!(
            "ulimit -v 4194304 && ulimit -n {files} && exec \"$0\" --port 0 --topic t --topic bystander {flags}"
        );
        let mut child = Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_klamm")])
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let ready: Value = serde_json::from_str(&line).expect("the ready line");
        let bootstrap = ready["bootstrap"].as_str().unwrap().to_owned();
        Self {
            control: ready["control"].as_str().unwrap().replace("http://", ""),
            bystander: connect(&bootstrap),
            bootstrap,
            child,
            log,
            written: 0,
        }
    }

    pub fn connect(&self) -> Client {
        connect(&self.bootstrap)
    }

    /// The bystander writes one more record, on the connection that it has had from the start, and reads all of them back.
    pub fn check_bystander(&mut self) {
        let batch = Batch::of([self.written.to_string()]).idempotent(1 << 40, 0, self.written);
        let answer = produce(&mut self.bystander, "bystander", batch.encode());
        assert_eq!(
            (answer.error_code, answer.base_offset),
            (0, self.written.into())
        );
        self.written += 1;
        let expected: Vec<String> = (0..self.written).map(|number| number.to_string()).collect();
        assert_eq!(values(&mut self.bystander, "bystander"), expected);
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    #[track_caller]
    pub fn expect_log(&self, text: &str) {
        eventually(text, || self.log().contains(text));
    }

    /// In bytes: `VmRSS` is what is resident now, and `VmHWM` the most that ever was.
    pub fn memory(&self, field: &str) -> usize {
        status(self.child.id(), field) << 10
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("klamm ({:?}) said:\n{}", self.child.try_wait(), self.log());
        }
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
}

/// A number from `/proc/PID/status`.
pub fn status(pid: u32, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// For what another process does without telling us.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "waited in vain for: {what}");
        std::thread::park_timeout(Duration::from_millis(10));
    }
}

/// To the first broker.
pub fn connect(bootstrap: &str) -> Client {
    Client::connect(bootstrap.split(',').next().unwrap()).unwrap()
}

/// To partition 0.
pub fn produce(client: &mut Client, topic: &str, batch: Bytes) -> PartitionProduceResponse {
    let mut response = client.call(9, &requests::produce(topic, 0, batch)).unwrap();
    response.responses[0].partition_responses.remove(0)
}

/// Those of partition 0.
pub fn values(client: &mut Client, topic: &str) -> Vec<String> {
    let response = client
        .call(12, &requests::fetch(topic, 0, 0, i32::MAX))
        .unwrap();
    let batches = Batch::decode_all(
        response.responses[0].partitions[0]
            .records
            .as_ref()
            .unwrap(),
    );
    let records = batches.into_iter().flat_map(|batch| batch.records);
    records
        .map(|record| String::from_utf8(record.value.unwrap()).unwrap())
        .collect()
}

/// All that comes before klamm closes the connection. Panics if it stays open.
#[track_caller]
pub fn until_closed(stream: &mut TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    bytes
}

/// The whole response to a request such as `GET /v1/state`.
pub fn http(address: &str, request: &str, body: &str) -> String {
    let mut stream = connect(address).stream;
    let request = format!(
        "{request} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    // A refusal may come before all is sent.
    drop(stream.write_all(request.as_bytes()));
    String::from_utf8(until_closed(&mut stream)).unwrap()
}
