//! The subcommands and their flags, each shown by what it does. `sweep.rs` has those of `sweep` alone.

use std::net::TcpListener;

use klamm::{Action, Cluster};
use minreq::Method::Get;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::desk::{Desk, SMALL, output};
use crate::http::{answer, assert_includes, json, json_lines, request, trace};
use crate::story::Story;
use crate::support::batch::Batch;
use crate::support::client::Client;
use crate::support::requests::produce;

/// All the flags that describe a cluster, but `--advertise`.
const CLUSTER_FLAGS: &str = "--brokers 2 --port 0 --control-port 0 --host localhost \
    --topic orders --topic wide:2 --topic thin:1:1 --set num.partitions=1 --set transaction.version=1 \
    --fault 'observe api=Fetch' --fault 'observe api=Produce' --seed 7 --max-memory 500MB --trace t.jsonl --payloads";

fn get(ready: &Value, path: &str) -> Value {
    let response = answer(request(ready["control"].as_str().unwrap(), Get, path));
    json(response.as_str().unwrap())
}

/// To `orders/0` at broker 1. Gives the error code.
fn write(ready: &Value, value: &[u8]) -> i16 {
    let first = ready["bootstrap"].as_str().unwrap().split(',').next();
    let request = produce("orders", 0, Batch::of([value]).encode());
    let reply = Client::connect(first.unwrap()).unwrap().call(9, &request);
    reply.unwrap().responses[0].partition_responses[0].error_code
}

#[test]
fn serve_prints_the_ready_line_and_is_the_default() {
    for subcommand in ["serve", ""] {
        let desk = Desk::new();
        let mut klamm = desk.start(&format!("{subcommand} --port 0"));
        let ready = klamm.json_line();
        assert!(
            ready["control"]
                .as_str()
                .unwrap()
                .starts_with("http://127.0.0.1:")
        );
        let addresses: Vec<&str> = ready["bootstrap"].as_str().unwrap().split(',').collect();
        assert_eq!(addresses.len(), 3);
        for (index, address) in addresses.into_iter().enumerate() {
            assert!(address.starts_with("127.0.0.1:"));
            assert_eq!(
                get(&ready, "/v1/state")["brokers"][index]["address"],
                address
            );
        }
        assert!(klamm.stop(Signal::TERM).success());
    }
}

#[test]
fn serve_takes_the_clusters_flags() {
    for subcommand in ["serve", ""] {
        let desk = Desk::new();
        let mut klamm = desk.start(&format!("{subcommand} {CLUSTER_FLAGS}"));
        let ready = klamm.json_line();
        let state = json!({
            "brokers": [{"id": 1}, {"id": 2}],
            "partitions": [
                {"topic": "orders", "replicas": [{}, {}]},
                {"topic": "thin", "replicas": [{}]},
                {"topic": "wide", "partition": 0},
                {"topic": "wide", "partition": 1},
            ],
        });
        assert_includes(&get(&ready, "/v1/state"), &state);
        let rules = json!({"faults": [{"id": 1, "api": "Fetch"}, {"id": 2, "api": "Produce"}]});
        assert_includes(&get(&ready, "/v1/faults"), &rules);

        assert_eq!(write(&ready, b"shown"), 0);
        assert!(klamm.stop(Signal::TERM).success());
        let events = json_lines(&desk.read("t.jsonl"));
        let append = events.iter().find(|event| event["event"] == "append");
        assert_includes(append.unwrap(), &json!({"payloads": [{"value": "shown"}]}));
    }
}

#[test]
fn run_and_sweep_take_the_clusters_flags() {
    let desk = Desk::new();
    let send = "KAFKA_BOOTSTRAP_SERVERS=${KAFKA_BOOTSTRAP_SERVERS%,*} bash send";
    let command =
        format!("-- bash -c '{send}; klamm state --control=$KLAMM_CONTROL --json >state'");
    let lenient = "--max-runs 1 --deny broken-invariant --expect orders:0";
    for subcommand in ["run".to_owned(), format!("sweep {lenient}")] {
        desk.expect(
            0,
            &format!("{subcommand} {CLUSTER_FLAGS} --advertise 127.0.0.1 {command}"),
        );
        assert!(desk.read("state").contains("wide"));
        std::fs::remove_file(desk.path("state")).unwrap();
    }
}

#[test]
fn ports_and_the_host_can_be_chosen() {
    let free_port = || {
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        listener.local_addr().unwrap().port()
    };
    let desk = Desk::new();
    let start = |_| {
        let first = free_port();
        let control = free_port();
        let klamm = desk.start(&format!(
            "--host 127.0.0.2 --brokers 2 --port {first} --control-port {control}"
        ));
        let ready = json(&klamm.line()?);
        let expected = json!({
            "bootstrap": format!("127.0.0.2:{first},127.0.0.2:{}", first + 1),
            "control": format!("http://127.0.0.2:{control}"),
        });
        Some((ready, expected))
    };
    // Another process may take a port first.
    let (ready, expected) = (0..10).find_map(start).expect("klamm starts");
    assert_includes(&ready, &expected);
}

#[test]
fn advertise_takes_a_host_and_perhaps_a_port() {
    let desk = Desk::new();
    let advertised = |address| {
        let klamm = desk.start(&format!("--port 0 --brokers 2 --advertise {address}"));
        klamm.json_line()["bootstrap"].as_str().unwrap().to_owned()
    };
    assert_eq!(advertised("kafka:7000"), "kafka:7000,kafka:7001");
    assert_eq!(advertised("[::1]:7000"), "[::1]:7000,[::1]:7001");
    assert!(advertised("kafka").starts_with("kafka:"));
}

#[test]
fn set_and_max_memory_take_effect() {
    let desk = Desk::new();
    let klamm = desk.start("--port 0 --topic orders --set num.partitions=2 --max-memory 1KiB");
    let ready = klamm.json_line();
    assert_includes(&get(&ready, "/v1/state"), &json!({"partitions": [{}, {}]}));
    let policy_violation = 44;
    assert_eq!(write(&ready, &[0; 2000]), policy_violation);
}

#[test]
fn payloads_are_off_unless_asked_for() {
    let desk = Desk::new();
    desk.expect(0, &format!("run {SMALL} --trace t.jsonl -- bash send"));
    let events = json_lines(&desk.read("t.jsonl"));
    let append = events.iter().find(|event| event["event"] == "append");
    assert_eq!(append.unwrap().get("payloads"), None);
}

#[test]
fn a_trace_can_be_a_page() {
    let desk = Desk::new();
    desk.expect(0, "run --trace t.html -- true");
    assert!(
        desk.read("t.html")
            .to_lowercase()
            .starts_with("<!doctype html")
    );
}

#[test]
fn sizes_and_durations_keep_their_units() {
    let desk = Desk::new();
    for size in [
        "1000", "9B", "9k", "9kb", "9KiB", "9MB", "9MiB", "1.5GB", "1GiB", "1TB",
    ] {
        desk.expect(0, &format!("run --max-memory {size} -- true"));
    }
    for duration in ["90", "90.5", "90000ms", "90s", "5m", "1h", "'1m 30s'"] {
        desk.expect(0, &format!("run --timeout {duration} -- true"));
    }
}

#[test]
fn run_gives_its_variables_to_all_three_commands() {
    let script =
        r#"'echo "$KAFKA_BOOTSTRAP_SERVERS $KLAMM_CONTROL $KLAMM_TMP"; test -d "$KLAMM_TMP"'"#;
    let stdout = Desk::new().expect(
        0,
        &format!("run --before {script} --check {script} -- sh -c {script}"),
    );
    let first = stdout.lines().next().unwrap();
    assert_eq!(stdout, format!("{first}\n").repeat(3));
    let values: Vec<&str> = first.split(' ').collect();
    assert_eq!(values[0].split(',').count(), 3);
    assert!(values[1].starts_with("http://127.0.0.1:"));
}

#[test]
fn run_restarts_its_command() {
    let desk = Desk::new();
    let failing = "-- sh -c 'echo start; exit 5'";
    assert_eq!(desk.expect(5, &format!("run {failing}")), "start\n");
    let stdout = desk.expect(5, &format!("run --restarts 2 {failing}"));
    assert_eq!(stdout, "start\n".repeat(3));

    let crash = "--fault 'drop-response api=Produce then=crash-client'";
    let stdout = desk.expect(
        0,
        &format!("run {SMALL} {crash} -- sh -c 'echo start; bash send'"),
    );
    assert_eq!(stdout, "start\n".repeat(2));
}

#[test]
fn the_control_address_comes_from_the_flag_and_then_the_variable() {
    let desk = Desk::new();
    // Without the variable, what follows would reach whatever listens at the default address.
    assert!(desk.expect(0, "state --help").contains("KLAMM_CONTROL"));
    let one = Cluster::builder().brokers(1).start().unwrap();
    let two = Cluster::builder().brokers(2).start().unwrap();
    let brokers = |flags: &str| {
        let mut command = desk.klamm(&format!("state --json {flags}"));
        let state = json(&output(0, command.env("KLAMM_CONTROL", one.control())));
        state["brokers"].as_array().unwrap().len()
    };
    assert_eq!(brokers(""), 1);
    assert_eq!(brokers(&format!("--control {}/", two.control())), 2);
    let without_scheme = two.control().strip_prefix("http://").unwrap();
    assert_eq!(brokers(&format!("--control {without_scheme}")), 2);
}

#[test]
fn fault_adds_lists_awaits_and_removes() {
    let desk = Desk::new();
    let story = Story::new();
    let cluster = &story.cluster;
    // Scripts take the id from here. WORDS may be one argument, or several.
    assert_eq!(
        desk.expect_at(cluster, 0, "fault add observe times=2"),
        "1\n"
    );
    assert_eq!(
        desk.expect_at(cluster, 0, "fault add 'observe times=2'"),
        "2\n"
    );
    desk.expect_at(cluster, 0, "fault remove 2");

    let rule = |hits| json!({"id": 1, "hits": hits, "effect": "observe", "times": 2});
    let listed = json!({"faults": [rule(0)]});
    assert_includes(&desk.ask(cluster, "fault list"), &listed);
    let flags_first = format!("fault --json --control {} list", cluster.control());
    assert_includes(&json(&desk.expect(0, &flags_first)), &listed);

    assert!(story.write(&Batch::of(["x"])));
    assert_includes(&desk.ask(cluster, "fault wait 1"), &rule(1));
    desk.expect_at(cluster, 124, "fault wait 1 --hits 2 --timeout 1ms");
    assert_includes(&desk.ask(cluster, "fault remove 1"), &rule(1));
}

#[test]
fn log_takes_a_topic_or_a_partition() {
    let desk = Desk::new();
    let cluster = Cluster::builder()
        .brokers(1)
        .topic("orders", 2)
        .start()
        .unwrap();
    let mut client = Client::connect(cluster.bootstrap()).unwrap();
    for partition in 0..2 {
        let request = produce("orders", partition, Batch::of(["x"]).encode());
        client.call(9, &request).unwrap();
    }
    let both = json!({"records": [{"partition": 0}, {"partition": 1}]});
    assert_includes(&desk.ask(&cluster, "log orders"), &both);
    let second = json!({"records": [{"partition": 1}]});
    assert_includes(&desk.ask(&cluster, "log orders/1"), &second);
}

#[test]
fn trace_begins_after_since_and_follows_until_the_cluster_stops() {
    let desk = Desk::new();
    for follow in ["--follow", "-f"] {
        let cluster = Cluster::builder().topic("orders", 2).start().unwrap();
        let all = trace(&cluster, "");
        let last = all.len();
        let flags = format!("{follow} --since {} --json", last - 1);
        let mut klamm = desk.start(&format!("trace {flags} --control {}", cluster.control()));
        assert_eq!(klamm.json_line(), all[last - 1]);
        cluster.act(Action::hold_markers()).unwrap();
        assert_eq!(klamm.json_line()["seq"], last + 1);
        drop(cluster);
        assert_eq!(klamm.end().code(), Some(0));
    }
}

#[test]
fn the_subcommands_print_for_people_without_json() {
    let desk = Desk::new();
    let story = Story::new();
    desk.expect_at(&story.cluster, 0, "do 'hold-markers transactional_id=pay'");
    for subcommand in ["state", "log orders", "trace", "report", "fault list"] {
        let stdout = desk.expect_at(&story.cluster, 0, subcommand);
        assert!(
            !stdout.is_empty() && !stdout.starts_with('{'),
            "{subcommand}: {stdout}"
        );
    }
}

#[test]
fn help_and_version_have_all_their_forms() {
    let desk = Desk::new();
    for flag in ["--version", "-V"] {
        assert!(desk.expect(0, flag).contains(env!("CARGO_PKG_VERSION")));
    }
    for subcommand in [
        "",
        "serve",
        "run",
        "sweep",
        "fault",
        "fault add",
        "fault list",
        "fault remove",
        "fault wait",
        "do",
        "state",
        "log",
        "trace",
        "report",
    ] {
        for form in [
            format!("{subcommand} --help"),
            format!("{subcommand} -h"),
            format!("help {subcommand}"),
        ] {
            assert!(desk.expect(0, &form).contains("--help"), "{form}");
        }
    }
}

/// To try these would take fixed ports, gigabytes or half a minute.
#[test]
fn the_help_gives_the_other_defaults() {
    let desk = Desk::new();
    for (subcommand, flag, default) in [
        ("serve", "--port", "9092"),
        ("serve", "--control-port", "9191"),
        ("serve", "--seed", "0"),
        ("serve", "--max-memory", "2GiB"),
        ("sweep", "--stall", "3s"),
        ("sweep", "--jobs", "1"),
        ("fault wait", "--timeout", "30s"),
        ("state", "--control", "http://127.0.0.1:9191"),
    ] {
        let help = desk.expect(0, &format!("{subcommand} --help"));
        let mut lines = help.lines().map(str::trim_start);
        let first = lines.find(|line| line.starts_with(&format!("{flag} ")));
        let rest = lines.take_while(|line| !line.starts_with('-'));
        let entry: Vec<&str> = first.into_iter().chain(rest).collect();
        let mut words = entry
            .iter()
            .flat_map(|line| line.split([' ', ',', ';', '[', ']', '(', ')']));
        assert!(words.any(|word| word == default), "{flag}: {entry:?}");
    }
}
