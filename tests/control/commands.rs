use std::io::{BufRead, BufReader, Read};
use std::net::{Ipv6Addr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use klamm::{Action, Cluster};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::batch::Batch;
use crate::{PRODUCE, connect, produce};

pub fn klamm(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command.args(shlex::split(arguments).unwrap());
    command
}

/// The exit status, standard output and standard error.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub struct Serving(Child);

impl Serving {
    pub fn start(arguments: &str) -> (Self, Value) {
        let mut serving = Self(
            klamm(arguments)
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut line = String::new();
        // A byte at a time, so that nothing after the line is taken.
        BufReader::with_capacity(1, serving.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        (serving, serde_json::from_str(&line).unwrap())
    }

    /// Asserts a clean exit with nothing after the ready line, and gives standard error.
    pub fn stop(mut self, signal: Signal) -> String {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.0
            .stdout
            .take()
            .unwrap()
            .read_to_string(&mut stdout)
            .unwrap();
        self.0
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        assert_eq!(
            (self.0.wait().unwrap().code(), stdout.as_str()),
            (Some(0), "")
        );
        stderr
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn serve_prints_one_ready_line_and_exits_0_on_a_signal() {
    for (arguments, signal) in [("--port 0", Signal::INT), ("serve --port 0", Signal::TERM)] {
        let (serving, ready) = Serving::start(&format!(
            "{arguments} --brokers 2 --topic orders:2:1 --fault 'drop-request api=Produce'"
        ));
        let bootstrap = ready["bootstrap"].as_str().unwrap();
        let accepting = |address: &&str| TcpStream::connect(address).is_ok();
        assert_eq!(bootstrap.split(',').filter(accepting).count(), 2);
        assert!(
            connect(bootstrap)
                .call(PRODUCE, &produce(&[0], &Batch::of(["x"])))
                .is_err()
        );
        let (_, state, _) =
            outcome(klamm("state --json --control").arg(ready["control"].as_str().unwrap()));
        assert_eq!(
            serde_json::from_str::<Value>(&state).unwrap()["partitions"][1]["isr"],
            serde_json::json!([2])
        );
        assert_eq!(serving.stop(signal), "");
    }
}

#[test]
fn clients_are_told_the_advertised_addresses() {
    let (_serving, ready) = Serving::start("--port 0 --brokers 2 --advertise kafka.test:19092");
    assert_eq!(ready["bootstrap"], "kafka.test:19092,kafka.test:19093");
}

#[test]
fn localhost_works_for_clients_that_try_ipv6_first() {
    let cluster = Cluster::builder().brokers(1).start().unwrap();
    let port = cluster
        .bootstrap()
        .rsplit_once(':')
        .unwrap()
        .1
        .parse()
        .unwrap();
    let machine_has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    assert_eq!(
        TcpStream::connect((Ipv6Addr::LOCALHOST, port)).is_ok(),
        machine_has_ipv6
    );
    cluster.act(Action::stop_broker().broker(1)).unwrap();
    assert!(TcpStream::connect((Ipv6Addr::LOCALHOST, port)).is_err());
}

#[test]
fn a_mistake_exits_2_and_says_what_to_do() {
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = busy.local_addr().unwrap().port();
    // A stopped broker's port is one that surely refuses.
    let stopped = Cluster::builder().brokers(1).start().unwrap();
    stopped.act(Action::stop_broker().broker(1)).unwrap();
    for (arguments, advice) in [
        (
            format!("--brokers 1 --control-port 0 --port {busy}"),
            "choose another with --port",
        ),
        (
            format!("--port 0 --control-port {busy}"),
            "choose another with --control-port",
        ),
        ("--port 0 --brokers 0".into(), "from 1 to 100"),
        ("--port 65535".into(), "no room for 3 brokers"),
        ("--port 0 --max-memory lots".into(), "such as 500MB"),
        ("--port 0 --topic orders:many".into(), "as in orders:6:3"),
        ("--port 0 --topic orders:1:4".into(), "number of brokers"),
        (
            "--port 0 --set min.insync.replica=2".into(),
            r#"did you mean "min.insync.replicas"?"#,
        ),
        ("--port 0 --set min.insync.replicas".into(), "KEY=VALUE"),
        ("--port 0 --fault observe api=Produce".into(), "quotes"),
        ("run true".into(), "goes after `--`"),
        ("--topic t run -- true".into(), "Flags go after `run`"),
        ("--port 0 --fault drop-reply".into(), "did you mean"),
        (
            "--port 0 --fault 'observe broker=4'".into(),
            "there is no broker 4",
        ),
        (
            format!("state --control {}", stopped.bootstrap()),
            "start one with `klamm`",
        ),
    ] {
        let (status, stdout, stderr) = outcome(&mut klamm(&arguments));
        assert!(
            status == 2 && stdout.is_empty() && stderr.contains(advice),
            "{arguments}: {status} {stderr}"
        );
    }
}

#[test]
fn the_help_lists_the_actions_and_effects() {
    for (arguments, line) in [
        ("do --help", "\n  set-isr topic= partition= isr=\n"),
        ("fault add --help", "\n  crash-broker down_ms=\n"),
    ] {
        let (_, help, _) = outcome(&mut klamm(arguments));
        assert!(help.contains(line), "{help}");
    }
}

#[test]
fn the_subcommands_drive_and_show_a_running_cluster() {
    let cluster = Cluster::start().unwrap();
    let run = |arguments: &str| outcome(klamm(arguments).env("KLAMM_CONTROL", cluster.control()));
    let shown = |arguments: &str| {
        let (status, stdout, stderr) = run(arguments);
        assert_eq!((status, stderr.as_str()), (0, ""));
        stdout
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    shown("do create-topic topic=orders config.min.insync.replicas=2");
    assert_eq!(
        shown("fault add 'observe api=Produce then=pause-follower then.broker=3'"),
        ["1"]
    );
    assert_eq!(shown("fault add drop-request 'client_id=my app'"), ["2"]);
    assert_eq!(run("fault wait 1 --timeout 1ms").0, 124);
    connect(cluster.bootstrap())
        .call(PRODUCE, &produce(&[0], &Batch::of(["\x1b[2Jcleared"])))
        .unwrap();
    shown("fault wait 1");
    assert_eq!(
        shown("fault list")[1..],
        [
            "1 1 observe api=Produce then=pause-follower then.broker=3",
            r#"2 0 drop-request client_id="my app""#
        ]
    );
    shown("fault remove 2");

    assert_eq!(
        shown("state").last().unwrap(),
        "orders/0 1 0 1,2,3 0 1 1 1 1:1,2:1,3:1(paused)"
    );
    assert_eq!(
        shown("log orders")[1..],
        [r"0 0 committed yes - - \u{1b}[2Jcleared -"]
    );
    assert_eq!(
        serde_json::from_str::<Value>(&run("log orders/0 --json").1).unwrap()["records"][0]["value"],
        "\x1b[2Jcleared"
    );
    for (arguments, cause) in [
        ("fault remove 2", "no fault rule 2"),
        ("log order", r#"did you mean "orders"?"#),
        ("do stop-broker broker=9", "no broker 9"),
    ] {
        let (status, _, stderr) = run(arguments);
        assert!(
            status == 2 && stderr.contains(cause),
            "{arguments}: {stderr}"
        );
    }
}
