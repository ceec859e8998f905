//! The verdict on one run, from the cluster that it has left: its report, its records, and their comparison with
//! the terms. Each record has a fresh id and time, and one of them is missing.

use divan::Bencher;
use klamm::Cluster;
use klamm::internals::{Core, LearntTerms};

/// An unoptimised build only checks that the benchmarks run.
const SIZES: &[u64] = if cfg!(debug_assertions) {
    &[100]
} else {
    &[10_000, 100_000, 1_000_000]
};

fn main() {
    divan::main();
}

/// An order's number, a fresh id and the time.
type Encoding = fn(u64, u128, u64) -> String;

fn run(orders: u64, invoices: u64, time: u64, encode: Encoding) -> Core {
    let mut core = Core::new(Cluster::builder().brokers(1), 0).unwrap();
    let mut chance = fastrand::Rng::with_seed(time);
    let orders =
        (0..orders).map(|it| format!("{{\"id\":\"order-{it}\",\"cents\":{}}}\n", it % 977));
    let invoices =
        (0..invoices).map(|it| encode(it, chance.u128(..), 1_800_000_000_000 + time + it) + "\n");
    for (topic, lines) in [
        ("orders", String::from_iter(orders)),
        ("invoices", invoices.collect()),
    ] {
        core.write_input(topic, "lines.txt", lines.as_bytes())
            .unwrap();
    }
    core
}

fn bench(bencher: Bencher, size: u64, encode: Encoding) {
    let terms =
        LearntTerms::learn(&[1, 2].map(|time| run(size, size, time << 30, encode))).unwrap();
    let short = run(size, size - 1, 3 << 30, encode);
    bencher
        .counter(size)
        .bench_local(|| assert_eq!(terms.judge(&short), "missing in invoices"));
}

#[divan::bench(args = SIZES, sample_count = 3)]
fn json(bencher: Bencher, size: u64) {
    bench(bencher, size, |order, id, at| {
        format!(
            r#"{{"event":"{id:032x}","order":"order-{order}","cents":{},"at":{at}}}"#,
            order % 977
        )
    });
}

#[divan::bench(args = SIZES, sample_count = 3)]
fn text(bencher: Bencher, size: u64) {
    bench(bencher, size, |order, id, at| {
        format!("{at} invoice {id:032x} for order-{order}")
    });
}
