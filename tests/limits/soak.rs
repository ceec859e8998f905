//! Ten minutes of librdkafka's transactions under random faults: each number is read exactly once, and memory stays flat.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::process::{MIB, Process, http};
use crate::support::client::PATIENCE;

/// As in an application, a call that takes longer is an error like any other.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Between a writer's commits. Retention goes by time, so memory can be flat only at a steady rate.
const PACE: Duration = Duration::from_millis(100);
const WRITERS: usize = 3;
const PARTITIONS: i32 = 3;
const READS_PER_FAULT: u64 = 200;

/// None that holds a request back: under transaction protocol V1, which librdkafka speaks, a late request really can tear a transaction.
const EFFECTS: &[&str] = &[
    r#""effect":"drop-request""#,
    r#""effect":"drop-response""#,
    r#""effect":"delay-response","ms":50"#,
    r#""effect":"error","error":"REQUEST_TIMED_OUT""#,
    r#""effect":"error-after-apply","error":"REQUEST_TIMED_OUT""#,
    r#""effect":"crash-broker","down_ms":200"#,
    r#""effect":"drop-response","then":"move-coordinator""#,
    r#""effect":"observe","then":{"action":"elect-leader","topic":"soak","partition":0}"#,
    r#""effect":"observe","then":{"action":"expire-transaction","transactional_id":"0"}"#,
];
const APIS: &[&str] = &[
    "Produce",
    "Produce",
    "Fetch",
    "AddPartitionsToTxn",
    "AddOffsetsToTxn",
    "TxnOffsetCommit",
    "EndTxn",
];

fn client<C: FromClientConfig>(bootstrap: &str, settings: &str) -> C {
    let mut config = ClientConfig::new();
    let all = format!(
        "bootstrap.servers={bootstrap} reconnect.backoff.ms=10 reconnect.backoff.max.ms=100 {settings}"
    );
    for (name, value) in all.split(' ').filter_map(|setting| setting.split_once('=')) {
        config.set(name, value);
    }
    config.create().unwrap()
}

/// Each transaction writes the writer's next number to every partition, and stores the count as a group's offset.
/// After any error a new producer takes over from that offset. Gives the count.
fn write(bootstrap: &str, writer: usize, stop: &AtomicBool) -> i64 {
    let group: BaseConsumer = client(bootstrap, &format!("group.id={writer}"));
    let count = |offset| {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset("soak", 0, offset).unwrap();
        list
    };
    let started = Instant::now();
    let run = || -> KafkaResult<i64> {
        let producer: BaseProducer = client(
            bootstrap,
            // The idle time wakes librdkafka from its wait for a group coordinator that has stopped.
            &format!(
                "transactional.id={writer} retry.backoff.ms=10 transaction.timeout.ms=10000 connections.max.idle.ms=1000"
            ),
        );
        producer.init_transactions(CALL_TIMEOUT)?;
        let stored = group.committed_offsets(count(Offset::Invalid), CALL_TIMEOUT)?;
        stored.elements()[0].error()?;
        let mut next = stored.elements()[0].offset().to_raw().unwrap().max(0);
        while !stop.load(Relaxed) {
            std::thread::park_timeout((PACE * next as u32).saturating_sub(started.elapsed()));
            let abort = fastrand::Rng::with_seed(next as u64).u8(..10) == 0;
            for (value, commit) in [
                ("aborted".into(), false),
                (format!("{writer} {next}"), true),
            ]
            .into_iter()
            .skip(usize::from(!abort))
            {
                producer.begin_transaction()?;
                for partition in 0..PARTITIONS {
                    let key = [partition as u8; 1000];
                    let record = BaseRecord::to("soak")
                        .partition(partition)
                        .key(&key)
                        .payload(&value);
                    producer.send(record).map_err(|(error, _)| error)?;
                }
                producer.send_offsets_to_transaction(
                    &count(Offset::Offset(next + 1)),
                    &group.group_metadata().unwrap(),
                    CALL_TIMEOUT,
                )?;
                // As `flush` would, but without its steps of 100 ms. A record times out with its transaction.
                while producer.in_flight_count() > 0 {
                    producer.poll(Duration::from_millis(1));
                }
                if commit {
                    producer.commit_transaction(CALL_TIMEOUT)
                } else {
                    producer.abort_transaction(CALL_TIMEOUT)
                }?;
            }
            next += 1;
        }
        Ok(next)
    };
    (0..10_000)
        .find_map(|_| {
            run()
                .inspect_err(|error| println!("writer {writer} starts again: {error}"))
                .ok()
        })
        .expect("a producer that gets to the end")
}

/// Stops the writers however the reader ends.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "takes ten minutes"]
fn ten_minutes_of_transactions_under_faults() {
    let length = Duration::from_secs(600);
    let klamm = Process::with_files(
        1024,
        "--topic soak:3 --set min.insync.replicas=2 --set log.retention.ms=60000",
    );
    let reader: BaseConsumer = client(
        &klamm.bootstrap,
        "group.id=reader enable.auto.commit=false auto.offset.reset=error fetch.error.backoff.ms=10",
    );
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_range("soak", 0, PARTITIONS - 1);
    assignment.set_all_offsets(Offset::Offset(0)).unwrap();
    reader.assign(&assignment).unwrap();

    let (started, stop, mut rng) = (
        Instant::now(),
        AtomicBool::new(false),
        fastrand::Rng::with_seed(0),
    );
    let (mut read, mut reads, mut last_read) =
        ([[0i64; WRITERS]; PARTITIONS as usize], 0, Instant::now());
    let mut resident = Vec::new();
    let mut poll = |read: &mut [[i64; WRITERS]; PARTITIONS as usize]| {
        assert!(
            last_read.elapsed() < PATIENCE,
            "the reader is stuck at {read:?}"
        );
        let Some(Ok(message)) = reader.poll(Duration::from_millis(100)) else {
            return;
        };
        let value = message.payload_view::<str>().unwrap().unwrap();
        let (writer, number) = value.split_once(' ').expect("no aborted record");
        let next = &mut read[message.partition() as usize][writer.parse::<usize>().unwrap()];
        assert_eq!(
            number,
            next.to_string(),
            "writer {writer} at offset {}",
            message.offset()
        );
        (*next, reads, last_read) = (*next + 1, reads + 1, Instant::now());
        if reads % READS_PER_FAULT == 0 {
            let rule = format!(
                r#"{{"api":"{}",{}}}"#,
                rng.choice(APIS).unwrap(),
                rng.choice(EFFECTS).unwrap()
            );
            let response = http(&klamm.control, "POST /v1/faults", &rule);
            assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        }
    };
    let written = std::thread::scope(|scope| {
        let (bootstrap, stop) = (&klamm.bootstrap, &stop);
        let writers: [_; WRITERS] =
            std::array::from_fn(|writer| scope.spawn(move || write(bootstrap, writer, stop)));
        let _stop = Stop(stop);
        for tenth in 1..=10 {
            while started.elapsed() < length * tenth / 10 {
                poll(&mut read);
            }
            resident.push(klamm.memory("VmRSS"));
            println!(
                "{:.0?}: {:?} read, {} KiB resident",
                started.elapsed(),
                read[0],
                klamm.memory("VmRSS") >> 10
            );
        }
        drop(Stop(stop));
        writers.map(|writer| writer.join().unwrap())
    });
    while read != [written; PARTITIONS as usize] {
        poll(&mut read);
    }

    let get = |path: &str| -> Value {
        let response = http(&klamm.control, &format!("GET {path}"), "");
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    let fired = get("/v1/faults")["faults"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|rule| rule["hits"] == 1)
        .count();
    println!("{written:?} transactions, {fired} faults");
    assert!(fired >= 50);
    for finding in get("/v1/report")["findings"].as_array().unwrap() {
        assert!(
            finding["kind"] == "unfired-fault" || finding["kind"] == "unacknowledged",
            "{finding}"
        );
    }
    // The first half is for the trace and the retained records to fill up.
    assert!(
        resident[9] < resident[4] + resident[4] / 10 + MIB,
        "{resident:?}"
    );
}
