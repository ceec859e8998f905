//! The subcommands print however much there is in little memory, and say when they cannot.

use std::fs::File;
use std::process::{Command, Stdio};

use klamm::{Action, Cluster};
use serde_json::Value;

use crate::commands::{klamm, outcome};
use crate::support::batch::Batch;
use crate::{PRODUCE, connect, produce};

/// Holding the whole answer takes several times as much.
fn in_16_mib(cluster: &Cluster, arguments: &str) -> String {
    let line = format!("ulimit -d 16384; exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &line, env!("CARGO_BIN_EXE_klamm")]);
    let (status, stdout, stderr) = outcome(shell.env("KLAMM_CONTROL", cluster.control()));
    assert_eq!((status, stderr.as_str()), (0, ""));
    stdout
}

#[test]
fn a_long_log_is_printed_whole_in_little_memory() {
    let cluster = Cluster::builder()
        .brokers(1)
        .topic("orders", 3)
        .start()
        .unwrap();
    assert_eq!(
        in_16_mib(&cluster, "log orders --json"),
        "{\"records\":[]}\n"
    );
    assert_eq!(in_16_mib(&cluster, "log orders").lines().count(), 1);
    let mut client = connect(cluster.bootstrap());
    let value = "x".repeat(100);
    let batch = Batch::of(vec![value.as_str(); 1000]);
    for _ in 0..10 {
        client.call(PRODUCE, &produce(&[1, 2], &batch)).unwrap();
    }
    let places = Vec::from_iter((1..=2).flat_map(|it| (0..10_000).map(move |offset| (it, offset))));

    let json: Value = serde_json::from_str(&in_16_mib(&cluster, "log orders --json")).unwrap();
    let place = |it: &Value| {
        (
            it["partition"].as_i64().unwrap(),
            it["offset"].as_i64().unwrap(),
        )
    };
    assert!(
        json["records"]
            .as_array()
            .unwrap()
            .iter()
            .map(place)
            .eq(places.clone())
    );

    let table = in_16_mib(&cluster, "log orders");
    let place = |line: &str| {
        let mut numbers = line.split_whitespace().map(|it| it.parse().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap())
    };
    assert!(table.lines().skip(1).map(place).eq(places));
}

#[test]
fn a_long_trace_is_printed_whole_in_little_memory() {
    let cluster = Cluster::start().unwrap();
    let long = Action::hold_markers().transactional_id("x".repeat(2000));
    for _ in 0..5500 {
        cluster.act(long.clone()).unwrap();
    }
    let seq = |line| {
        serde_json::from_str::<Value>(line).unwrap()["seq"]
            .as_u64()
            .unwrap()
    };
    let printed = in_16_mib(&cluster, "trace --json");
    assert!(printed.len() > 10 << 20);
    assert!(
        printed
            .lines()
            .map(seq)
            .eq(cluster.trace(0).iter().map(|event| event.seq))
    );
}

#[test]
fn output_that_cannot_be_written_is_an_error_unless_its_reader_has_gone() {
    let cluster = Cluster::builder().topic("orders", 1).start().unwrap();
    for arguments in [
        "report",
        "report --json",
        "trace",
        "trace --follow",
        "state",
        "log orders",
        "log orders --json",
        "fault add observe",
        "fault list",
        "do hold-markers --json",
    ] {
        let into = |stdout: Stdio| {
            let mut klamm = klamm(arguments);
            let (status, _, stderr) =
                outcome(klamm.env("KLAMM_CONTROL", cluster.control()).stdout(stdout));
            (status, stderr.contains("cannot write the output"))
        };
        assert_eq!(
            into(File::create("/dev/full").unwrap().into()),
            (2, true),
            "{arguments}"
        );
        assert_eq!(
            into(File::open("/dev/null").unwrap().into()),
            (2, true),
            "{arguments}"
        );
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(into(closed.into()), (0, false), "{arguments}");
    }
    let full = File::create("/dev/full").unwrap();
    assert_eq!(outcome(klamm("--version").stdout(full)).0, 2);
}
