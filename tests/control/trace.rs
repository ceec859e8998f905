use std::io::{BufRead, BufReader};
use std::process::Stdio;

use klamm::{Action, Cluster, Event, Report};
use rustix::process::Signal;

use crate::commands::{Serving, klamm, outcome};
use crate::support::batch::Batch;
use crate::{PRODUCE, connect, produce};

/// With two records of one value and different timestamps, from a client whose id would clear a terminal.
fn with_a_duplicate() -> Cluster {
    let cluster = Cluster::builder()
        .topic("orders", 1)
        .payloads(true)
        .start()
        .unwrap();
    let mut client = connect(cluster.bootstrap());
    client.client_id = "\u{1b}[2J\nshop".into();
    for timestamp in [1, 2] {
        let batch = Batch::of([b"\x1b[31m\xff"]).at(timestamp);
        client.call(PRODUCE, &produce(&[0], &batch)).unwrap();
    }
    cluster
}

fn printed(cluster: &Cluster, arguments: &str) -> String {
    let (status, stdout, stderr) =
        outcome(klamm(arguments).env("KLAMM_CONTROL", cluster.control()));
    assert_eq!((status, stderr.as_str()), (0, ""));
    assert!(!stdout.contains('\u{1b}'), "{stdout}");
    stdout
}

fn events(lines: &str) -> Vec<Event> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn trace_prints_a_line_for_each_event_that_rust_sees() {
    let cluster = with_a_duplicate();

    assert_eq!(events(&printed(&cluster, "trace --json")), cluster.trace(0));
    assert_eq!(
        events(&printed(&cluster, "trace --json --since 5")),
        cluster.trace(0)[5..]
    );
    assert_eq!(printed(&cluster, "trace --json --since 1000"), "");
    let table = printed(&cluster, "trace");
    assert_eq!(table.lines().count(), 1 + cluster.trace(0).len());
    for words in [
        r"\u{1b}[2J\nshop",
        "orders/0",
        "offset=1",
        r"\xff",
        "sent=true",
    ] {
        assert!(table.contains(words), "{words} is not in {table}");
    }
}

#[test]
fn report_prints_the_findings_that_rust_sees() {
    let cluster = with_a_duplicate();

    let report: Report = serde_json::from_str(&printed(&cluster, "report --json")).unwrap();
    assert_eq!(report, cluster.report());
    assert!(printed(&cluster, "report").starts_with("duplicate: orders/0 offsets 0 and 1"));
    assert!(printed(&cluster, "report --identity key").starts_with("No findings."));
    for path in [
        "v1/report?identity=vaule",
        "?identity=vaule",
        "v1/trace?since=-1",
        "v1/trace?sinse=1",
    ] {
        let answer = minreq::get(format!("{}/{path}", cluster.control()))
            .send()
            .unwrap();
        assert_eq!(answer.status_code, 400, "{path}");
    }
}

#[test]
fn follow_prints_later_events_and_ends_with_the_cluster() {
    let cluster = Cluster::builder().topic("orders", 1).start().unwrap();
    let mut command = klamm("trace --follow --json");
    command.env("KLAMM_CONTROL", cluster.control());
    let mut follower = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || events(&lines.next().unwrap().unwrap()).remove(0);
    let earlier = cluster.trace(0);
    earlier.iter().for_each(|event| assert_eq!(next(), *event));

    cluster.act(Action::stop_broker().broker(1)).unwrap();

    let later = cluster.trace(earlier.len() as u64);
    later.iter().for_each(|event| assert_eq!(next(), *event));
    drop(cluster);
    assert_eq!(follower.wait().unwrap().code(), Some(0));
}

#[test]
fn serve_leaves_its_trace_file_complete_and_a_failed_start_leaves_it_alone() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["trace.jsonl", "trace.html"] {
        let path = folder.path().join(name);
        let (serving, ready) = Serving::start(&format!("--port 0 --topic orders --trace {path:?}"));
        let mut client = connect(ready["bootstrap"].as_str().unwrap());
        client
            .call(PRODUCE, &produce(&[0], &Batch::of(["a"])))
            .unwrap();
        serving.stop(Signal::TERM);
        let saved = std::fs::read_to_string(&path).unwrap();
        assert!(saved.contains(r#""event":"leader""#) && saved.contains(r#""event":"response""#));

        let (status, ..) = outcome(&mut klamm(&format!(
            "--port 0 --topic a:0 --trace {path:?}"
        )));
        assert_eq!(
            (status, std::fs::read_to_string(&path).unwrap()),
            (2, saved)
        );
    }
}
