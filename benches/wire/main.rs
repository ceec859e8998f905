//! Drives brokers over loopback with ready-made frames, in turn, and compares their medians.

mod brokers;
#[path = "../frames/mod.rs"]
mod frames;
mod load;
mod report;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use clap::Parser;

use brokers::{Broker, Kind};
use frames::FULL;
use load::{Load, Work};
use report::{Results, Sample};

/// How long Kafka is loaded before it is measured, so that the JVM has compiled it.
const WARM_UP: Duration = Duration::from_secs(60);

/// Compares Kafka brokers over the wire
#[derive(Parser)]
struct Arguments {
    /// The brokers to start
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "klamm,floor,mock,kfake,kafka"
    )]
    brokers: Vec<Kind>,
    /// Instead, drive a broker that is running. It needs the topic `bench` with 16 partitions
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// That broker's process, for its CPU time and memory
    #[arg(long, requires = "address")]
    pid: Option<u32>,
    /// Runs of each load on each broker
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Only the loads whose names contain this, such as 'idempotent, 100 B, 1×5'
    #[arg(long, default_value = "")]
    loads: String,
    /// Put the tables and the chart into docs/performance.md and benches/README.md
    #[arg(long, conflicts_with_all = ["address", "brokers", "loads"])]
    publish: bool,
    #[arg(long, hide = true)]
    serve: Option<Kind>,
    /// `cargo bench` gives this. Without it, this only checks that the benchmark runs.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The loads behind the summary, which run for longer.
const SMALL: Load = headline(Work::Idempotent(0), 1, 5, 200_000);
const LARGE: Load = headline(Work::Idempotent(0), FULL, 5, 32_768);
const FETCH_SMALL: Load = headline(Work::Fetch, 1, 1, 1_000);
const FETCH_LARGE: Load = headline(Work::Fetch, FULL, 1, 1_000);

const fn headline(work: Work, records: usize, in_flight: usize, requests: usize) -> Load {
    Load {
        work,
        records,
        in_flight,
        connections: 1,
        requests,
        time: Duration::from_secs(1),
    }
}

fn loads() -> Vec<Load> {
    use Work::{Fetch, Idempotent, Plain, Transactional};
    let mut loads = Vec::new();
    for work in [
        Plain,
        Idempotent(0),
        Idempotent(10),
        Idempotent(100),
        Transactional,
        Fetch,
    ] {
        for (records, requests) in [(1, 32_000), (FULL, 4_000)] {
            for (connections, in_flight) in [(1, 1), (1, 5), (16, 1), (16, 5)] {
                let time = Duration::from_millis(120);
                let load = Load {
                    work,
                    records,
                    in_flight,
                    connections,
                    requests,
                    time,
                };
                let longer = [SMALL, LARGE, FETCH_SMALL, FETCH_LARGE]
                    .into_iter()
                    .find(|longer| longer.to_string() == load.to_string());
                // A consumer has one fetch in flight.
                loads.extend((work != Fetch || in_flight == 1).then(|| longer.unwrap_or(load)));
            }
        }
    }
    loads
}

fn main() {
    let mut arguments = Arguments::parse();
    if let Some(kind) = arguments.serve {
        return brokers::serve(kind);
    }
    let mut loads = loads();
    loads.retain(|load| load.to_string().contains(&arguments.loads));
    assert!(!loads.is_empty(), "no load's name contains that");
    if !arguments.bench {
        (arguments.brokers, arguments.rounds) = (vec![Kind::Klamm, Kind::Floor, Kind::Mock], 1);
        loads.retain(|load| {
            load.connections == 1 && load.in_flight == 5
                || load.work == Work::Fetch && load.records == FULL
        });
        loads.iter_mut().for_each(|load| load.requests = 32);
    }
    if arguments.address.is_some() {
        arguments.brokers = vec![Kind::Given];
    }
    arguments.brokers.iter().for_each(|kind| kind.install());
    let mut results = Results::new(arguments.rounds);

    // Every other broker is started afresh for each run, as a test would start it.
    let lasting = match arguments.address {
        Some(address) => Some(Broker::at(address, arguments.pid)),
        None => arguments.brokers.contains(&Kind::Kafka).then(|| {
            let (kafka, started) = (Broker::start(Kind::Kafka), Instant::now());
            for load in loads
                .iter()
                .cycle()
                .take_while(|_| started.elapsed() < WARM_UP)
            {
                load.run(&kafka);
            }
            kafka
        }),
    };
    for round in 1..=arguments.rounds {
        eprintln!("round {round} of {}", arguments.rounds);
        for &load in &loads {
            for &kind in &arguments.brokers {
                if kind == Kind::Floor && load.work == Work::Fetch {
                    continue;
                }
                let broker = match &lasting {
                    Some(broker) if broker.kind == kind => broker,
                    _ => &Broker::start(kind),
                };
                let run = load.run(broker);
                assert!(
                    run.exact || kind != Kind::Klamm,
                    "klamm's offsets are wrong after {load}"
                );
                results.samples.push(Sample {
                    kind,
                    load,
                    run,
                    start: broker.start,
                    idle: broker.idle,
                    idle_anonymous: broker.idle_anonymous,
                });
            }
        }
        // Nobody always runs in the same broker's wake.
        arguments.brokers.rotate_left(1);
    }
    println!("{}\n{}", results.summary(), results.every_load());
    if arguments.publish {
        report::publish(&results);
    }
}
