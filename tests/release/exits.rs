//! The exit codes, and the flags of `run` that decide them.

use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::desk::{Desk, SMALL};
use crate::story::Story;

#[test]
fn run_exits_as_its_command_or_its_check_did() {
    let desk = Desk::new();
    for (status, rest) in [
        (0, "--before true --check true -- true"),
        (7, "--check false -- sh -c 'exit 7'"),
        (137, "-- sh -c 'kill -KILL $$'"),
        (127, "-- ./absent"),
        (126, "-- ./send"),
        (124, "--timeout 50ms -- tail -f /dev/null"),
        (
            124,
            "--timeout 500ms --check 'exec tail -f /dev/null' -- true",
        ),
        (3, "--check false -- true"),
        (2, "--before false -- true"),
        (2, "--trace absent/t.jsonl -- true"),
        (2, "--trace t.html -- sh -c 'rm t.html; mkdir t.html'"),
    ] {
        desk.expect(status, &format!("run {rest}"));
    }
}

#[test]
fn run_exits_3_for_a_denied_finding() {
    let desk = Desk::new();
    let all =
        "duplicate,lost,unacknowledged,open-transaction,missing,unfired-fault,broken-invariant";
    desk.expect(0, &format!("run {SMALL} --deny {all} -- bash send"));
    for (status, flags) in [
        (0, ""),
        (3, "--deny duplicate"),
        (3, "--deny duplicate --deny lost"),
        (
            0,
            "--deny duplicate --allow duplicate:orders:1 --allow lost:orders:1",
        ),
        (3, "--deny duplicate --allow duplicate:orders:0"),
        (3, "--deny duplicate --identity record"),
        (3, "--deny duplicate --identity value"),
        // No record has these.
        (2, "--deny duplicate --identity key"),
        (2, "--deny duplicate --identity header:id"),
        (0, "--expect orders:1 --expect other:0"),
        (3, "--expect orders:2"),
        (3, "--deny unfired-fault --fault 'observe topic=other'"),
    ] {
        let twice = "sh -c 'bash send && bash send'";
        desk.expect(status, &format!("run {SMALL} {flags} -- {twice}"));
    }
}

#[test]
fn run_dies_of_the_signal_that_killed_its_command() {
    let desk = Desk::new();
    let mut klamm = desk.start("run -- sh -c 'echo ready; exec tail -f /dev/null'");
    assert_eq!(klamm.line().as_deref(), Some("ready"));
    assert_eq!(
        klamm.stop(Signal::TERM).signal(),
        Some(Signal::TERM.as_raw())
    );
}

#[test]
fn serve_exits_0_on_a_signal() {
    let desk = Desk::new();
    for signal in [Signal::INT, Signal::TERM] {
        let mut klamm = desk.start("serve --port 0");
        assert!(klamm.line().is_some());
        assert_eq!(klamm.stop(signal).code(), Some(0));
    }
}

#[test]
fn a_mistaken_flag_exits_2() {
    let desk = Desk::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    for arguments in [
        "serve --port 0 --nonsense",
        "serve --port 0 --brokers 0",
        "serve --port 0 --set nonsense=1",
        "serve --port 0 --fault nonsense",
        &format!("serve --port 0 --control-port {port}"),
        "run",
        "run --deny nonsense -- true",
        "sweep --jobs 0 -- true",
    ] {
        // Not `expect`, which would wait for ever on a cluster that did start.
        let mut klamm = desk.start(arguments);
        assert_eq!(klamm.line(), None, "{arguments}");
        assert_eq!(klamm.end().code(), Some(2), "{arguments}");
    }
}

#[test]
fn a_subcommand_exits_2_when_refused_and_124_when_its_wait_runs_out() {
    let desk = Desk::new();
    let story = Story::new();
    story.add_fault("observe");
    for (status, arguments) in [
        (2, "fault add nonsense"),
        (2, "fault add observe broker=9"),
        (2, "fault remove 9"),
        (2, "fault wait 9"),
        (2, "do nonsense"),
        (2, "do stop-broker broker=9"),
        (2, "log absent"),
        (2, "report --identity nonsense"),
        (124, "fault wait 1 --timeout 1ms"),
    ] {
        desk.expect_at(&story.cluster, status, arguments);
    }
}

#[test]
fn a_subcommand_exits_2_when_no_cluster_answers() {
    let story = Story::new();
    // A stopped broker's port refuses, and no other process can have it.
    story.act("stop-broker broker=1");
    let address = &story.cluster.state().brokers[0].address;
    Desk::new().expect(2, &format!("state --control {address}"));
}
