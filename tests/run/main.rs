//! `klamm run` and `klamm sweep` as processes: streams, signals, statuses, the terminal, and what is left behind.

mod config;
mod desk;
mod files;
mod input;
mod leaks;
mod parent;
mod protocol;
mod proxy;
mod services;
#[path = "../support/mod.rs"]
mod support;

use std::os::unix::process::ExitStatusExt;

use desk::{Desk, SMALL};
use rustix::process::Signal;
use support::client::PATIENCE;

#[test]
fn input_output_and_arguments_pass_through() {
    let line = r#"echo in | klamm run -- sh -c 'cat; echo "$1|$2"; echo err >&2' sh 'a b' --json"#;
    let (stdout, stderr) = Desk::new().expect(0, line);
    assert_eq!(stdout, "in\na b|--json\n");
    assert!(stderr.starts_with("err\n"), "{stderr}");
}

#[test]
fn all_three_commands_share_a_cluster_and_a_folder_that_starts_empty() {
    let (stdout, _) = Desk::new().expect(
        0,
        r#"klamm run --before 'ls -A $KLAMM_TMP; klamm do create-topic topic=made' \
            --check 'cat $KLAMM_TMP/state' -- sh -c 'klamm state >$KLAMM_TMP/state'"#,
    );
    assert!(
        stdout.starts_with("BROKER") && stdout.contains("made/0"),
        "{stdout}"
    );
}

#[test]
fn the_exit_status_says_what_failed() {
    let desk = Desk::new();
    for (status, rest) in [
        (7, "--check false -- sh -c 'exit 7'"),
        (137, "-- sh -c 'kill -KILL $$'"),
        (127, "-- ./absent"),
        (126, "-- ./send"),
        (3, "--check false -- true"),
        (2, "--before false -- true"),
        (2, "--fault 'observe topic=b' -- bash send a"),
        (
            0,
            "--fault 'observe topic=b' --fault observe -- bash send a",
        ),
        (
            0,
            "--before 'klamm fault add observe topic=b' -- bash send a",
        ),
        (3, "--expect a:2 -- bash send a"),
        (0, "--expect a:1 -- bash send a"),
        (0, "--before 'bash send a' -- bash send a"),
        (3, "--deny duplicate --before 'bash send a' -- bash send a"),
        (
            0,
            "--deny duplicate --allow duplicate:a:1 --before 'bash send a' -- bash send a",
        ),
        (
            3,
            "--deny duplicate --allow duplicate:b:1 --before 'bash send a' -- bash send a",
        ),
        (
            3,
            "--deny duplicate --allow duplicate:a:1 -- sh -c 'for i in 1 2 3; do bash send a; done'",
        ),
        (124, "--timeout 100ms -- sleep 600"),
    ] {
        desk.expect(status, &format!("klamm run {SMALL} {rest}"));
    }
}

#[test]
fn a_usage_error_exits_2_and_runs_nothing() {
    let desk = Desk::new();
    for (line, complaint) in [
        ("run", "COMMAND"),
        ("run --deny duplicat -- echo ran", "duplicate"),
        ("run --allow lost:a -- echo ran", "KIND:TOPIC:N"),
        ("run --allow missing:a:1 -- echo ran", "always denied"),
        ("run --expect a -- echo ran", "TOPIC:N"),
        ("run --timeout 0s -- echo ran", "90s"),
        ("run --brokers 0 -- echo ran", "--brokers"),
        ("sweep --jobs 0 -- echo ran", "--jobs"),
        ("sweep --jobs 2 --port 1 -- echo ran", "share ports"),
        (
            "sweep --fault 'observe broker=9' -- echo ran",
            "no broker 9",
        ),
    ] {
        let (stdout, stderr) = desk.expect(2, &format!("klamm {line}"));
        assert!(
            stdout.is_empty() && stderr.contains(complaint),
            "{line}: {stdout}{stderr}"
        );
    }
}

#[test]
fn faults_spare_before_and_check_and_the_cluster_heals() {
    let line = format!(
        "klamm run {SMALL} --fault 'drop-request skip=1 times=always' --before 'bash send a' --check 'bash send a' \
         -- sh -c 'bash send a && ! bash send a && klamm do stop-broker broker=1'"
    );
    Desk::new().expect(0, &line);
}

#[test]
fn writes_that_get_no_reply_are_read_before_the_report() {
    let line = r#"klamm run --brokers 1 --topic unanswered --check 'klamm log unanswered | grep -c committed' \
        -- bash -c 'cat $(yes unanswered | head -2000) >/dev/tcp/${KAFKA_BOOTSTRAP_SERVERS/://}'"#;
    assert_eq!(Desk::new().expect(0, line).0, "2000\n");
}

#[test]
fn restarts_are_counted_and_a_crash_uses_none() {
    let desk = Desk::new();
    let (stdout, _) = desk.expect(5, "klamm run --restarts 2 -- sh -c 'echo start; exit 5'");
    assert_eq!(stdout, "start\n".repeat(3));

    let line = format!(
        "klamm run {SMALL} --restarts 1 --fault 'observe times=2 then=crash-client' \
         -- sh -c 'sleep 600 & echo $! >>pids; echo start; bash send a; echo answered; exit 5'"
    );
    assert_eq!(
        desk.expect(5, &line).0,
        "start\nstart\nstart\nanswered\nstart\nanswered\n"
    );
}

#[test]
fn nothing_is_left_behind() {
    let desk = Desk::new();
    desk.write(
        "litter",
        "mkdir -p $KLAMM_TMP/locked/in; chmod 0 $KLAMM_TMP/locked
         sleep 600 & echo $! >>pids
         setsid env -i sh -c 'sleep 600 & echo $! $$ >>pids; echo; wait' >$KLAMM_TMP/ready &
         until [ -s $KLAMM_TMP/ready ]; do sleep 0.01; done",
    );
    desk.expect(0, "klamm run -- sh litter");
    assert_eq!(desk.read("pids").split_whitespace().count(), 3);
    desk.expect(
        0,
        "rm pids; klamm run --before 'sh litter' --check 'kill -0 $(cat pids)' -- true",
    );
    desk.expect(
        124,
        "klamm run --timeout 1s -- sh -c 'trap \"\" TERM; echo $$ >pids; sh litter; sleep 600'",
    );
}

#[test]
fn signals_reach_the_command_and_klamm_ends_as_it_does() {
    let desk = Desk::new();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut run = desk.start(
            "klamm run --restarts 9 -- sh -c 'sleep 600 & echo $! $$ >pids; echo ready; wait'",
        );
        assert_eq!(
            run.see("ready").signal(signal).end().signal(),
            Some(signal.as_raw())
        );
        desk.assert_tidy();
    }
    desk.write(
        "service",
        "trap 'echo got it' USR1; trap 'exit 0' TERM; echo ready; while :; do sleep 0.1; done",
    );
    let mut run = desk.start("klamm run --check 'echo checked' -- sh service");
    run.see("ready")
        .signal(Signal::USR1)
        .see("got it")
        .signal(Signal::TERM)
        .see("checked");
    assert_eq!(run.end().code(), Some(0));
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let line = "trap '' HUP; klamm run -- sh -c 'kill -HUP $PPID $$; echo alive'";
    assert_eq!(Desk::new().expect(0, line).0, "alive\n");
}

#[test]
fn the_command_does_not_outlive_a_killed_klamm() {
    let desk = Desk::new();
    let mut run = desk.start("klamm run -- sh -c 'echo ready; exec sleep 600'");
    run.see("ready\n").signal(Signal::KILL);
    // The pipe closes only when the command has gone too.
    assert_eq!(
        run.output.recv_timeout(PATIENCE),
        Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    );
}

#[test]
fn the_command_can_read_the_terminal_and_gives_it_back() {
    let desk = Desk::new();
    let mut terminal = desk.start_in_terminal(
        r#"klamm run -- sh -c 'read a; echo "inner $a"'; read b; echo "outer $b""#,
    );
    terminal
        .press("one\n")
        .see("inner one")
        .press("two\n")
        .see("outer two");
    assert!(terminal.end().success());
}

#[test]
fn ctrl_c_ends_the_command_and_the_script_around_klamm() {
    for reads in ["read a", ":"] {
        let desk = Desk::new();
        let mut terminal = desk.start_in_terminal(&format!(
            "trap 'echo interrupted $?; exit' INT
             klamm run --restarts 9 -- sh -c 'echo $$ >pids; {reads}; echo ready; exec sleep 600'"
        ));
        terminal
            .press("\n")
            .see("ready")
            .press("\x03")
            .see("interrupted 130")
            .end();
        desk.assert_tidy();
    }
}

#[test]
fn ctrl_z_stops_the_job_and_fg_resumes_it() {
    let desk = Desk::new();
    let mut terminal = desk.start_in_terminal(
        r#"set -m; klamm run -- sh -c 'read a; echo ready; read b; echo "got $b"'; echo "stopped $?"; fg; echo "ended $?""#,
    );
    terminal
        .press("\n")
        .see("ready")
        .press("\x1a")
        .see("stopped 148");
    terminal
        .press("more\n")
        .see("got more")
        .see("ended 0")
        .end();
}

#[test]
fn a_sweep_groups_its_failures_and_prints_lines_that_fail_again() {
    let desk = Desk::new();
    desk.write(
        "it's",
        "echo chatter; for t in a b; do until bash send $t; do sleep 0.05; done; done",
    );
    let (table, progress) = desk.expect(
        3,
        &format!(r#"klamm sweep --try basic {SMALL} --jobs=2 --trace t.jsonl -- sh "it's""#),
    );

    let line = format!(
        "klamm run {SMALL} --fault 'drop-response api=Produce topic=a partition=0' \
         --deny duplicate,lost,open-transaction,reordered --compare -- sh 'it'\\''s'"
    );
    assert!(table.contains(&line), "{table}");
    desk.expect(3, &line);
    assert!(table.starts_with("\nOUTPUT  PROMISE"), "{table}");
    assert!(
        table.contains("\nFAILED: duplicate in a and b\n"),
        "{table}"
    );
    assert!(table.contains("Produce a/0 #1  response lost\n"), "{table}");
    assert!(
        table.ends_with("6 runs: 2 passed, 4 failed, 0 never reached their fault\n"),
        "{table}"
    );
    assert_eq!(progress.matches("| chatter").count(), 4, "{progress}");
    assert!(desk.read("t-2.jsonl").contains("drop-response"));
    assert!(!desk.0.path().join("t-1.jsonl").exists());
}

#[test]
fn a_sweep_marks_a_failure_that_does_not_repeat() {
    let result = Desk::new().sweep(
        3,
        "-- sh -c 'bash send a || ! mkdir once || exit 9; bash send b; true' ",
    );
    let first = &result["failures"][0];
    assert_eq!(
        first["faults"][0],
        "drop-request api=Produce topic=a partition=0"
    );
    assert!(first["reason"].as_str().unwrap().contains("status 9"));
    // Its second run lost the record all the same.
    assert_eq!(first["flaky"], false);

    let result = Desk::new().sweep(3, "--expect a:0 -- sh -c 'bash send a || ! mkdir once'");
    assert_eq!(result["failures"].as_array().unwrap().len(), 1);
    assert_eq!(result["failures"][0]["flaky"], true);
}

#[test]
fn a_sweep_gives_a_warning_once_and_not_for_each_run() {
    let line = format!(
        "klamm sweep --try basic {SMALL} --set num.io.threads=2 --expect a:0 -- sh -c 'bash send a; true'"
    );
    let (_, stderr) = Desk::new().expect(0, &line);
    assert_eq!(stderr.matches("has no effect").count(), 1, "{stderr}");
}

#[test]
fn a_sweep_that_tests_nothing_exits_2() {
    let desk = Desk::new();
    let (_, stderr) = desk.expect(2, "klamm sweep -- sh -c 'echo broken; exit 1'");
    assert!(
        stderr.contains("| broken") && stderr.contains("without faults failed"),
        "{stderr}"
    );
    assert_eq!(desk.sweep(2, "-- true")["runs"], 0);
    let result = desk.sweep(
        2,
        "--expect a:0 -- sh -c 'echo >>runs; [ $(wc -l <runs) -gt 2 ] || bash send a'",
    );
    assert_eq!(
        (&result["runs"], &result["not_reached"]),
        (&3.into(), &3.into())
    );
}

#[test]
fn a_sweep_samples_by_its_seed() {
    let desk = Desk::new();
    let sample = |seed| {
        let command =
            "sh -c 'bash send a && bash send a && bash send a && ! klamm fault list | grep -q api'";
        let result = desk.sweep(
            3,
            &format!("--crash --max-runs 3 --seed {seed} -- {command}"),
        );
        assert_eq!(result["runs"], 3);
        let failures = result["failures"].as_array().unwrap().iter();
        failures
            .map(|failure| failure["faults"].clone())
            .collect::<Vec<_>>()
    };
    let first = sample(1);
    assert_eq!(first, sample(1));
    assert_ne!(first, sample(2));
}

#[test]
fn on_a_terminal_a_sweep_shows_a_bar_and_keeps_the_terminal_to_itself() {
    let desk = Desk::new();
    desk.write(
        "wait",
        "until bash send a; do until [ -e go ]; do sleep 0.05; done; done",
    );
    let mut terminal = desk.start_in_terminal(&format!(
        "stty cols 100 rows 24; TERM=xterm klamm sweep --try basic {SMALL} -- sh wait; klamm sweep -- sh -c 'read a </dev/tty'"
    ));
    terminal.see("0/3");
    desk.write("go", "");
    terminal.see("3 runs: ").see("asked for the terminal").end();
}

#[test]
fn an_interrupted_sweep_ends_all_its_runs() {
    let desk = Desk::new();
    desk.write(
        "hang",
        "bash send a || { echo $$ >>pids; kill -INT $PPID; exec sleep 600; }",
    );
    let mut sweep = desk.start(&format!(
        "klamm sweep --try basic {SMALL} --jobs 3 -- sh hang"
    ));
    assert_eq!(sweep.end().signal(), Some(Signal::INT.as_raw()));
    desk.assert_tidy();
}

#[test]
fn a_sweep_keeps_only_the_end_of_what_is_written() {
    // With this limit on files, spooling a megabyte would end the writer.
    let flood = "yes | head -c 20000000 && echo last words && false";
    let desk = Desk::new();
    desk.write("flood", flood);
    for rest in [
        "sweep -- sh flood",
        "sweep --check 'sh flood' -- true",
        "sweep --before 'sh flood' -- true",
        "sweep --service 'exec sleep 600' --until 'sh flood; exit 127'",
    ] {
        let (_, stderr) = desk.expect(2, &format!("ulimit -f 2000; klamm {rest}"));
        assert!(
            stderr.contains("last words") && stderr.len() < 20_000,
            "{rest}: {stderr}"
        );
    }
    let line = "ulimit -f 2000; klamm run --trace t.html --check 'sh flood' -- true >/dev/null";
    desk.expect(3, line);
    assert!(desk.read("t.html").contains("y / y / last words"));
}

#[test]
fn a_sweep_whose_summary_cannot_be_written_does_not_pass() {
    let desk = Desk::new();
    for (status, fault) in [(2, "request-lost"), (3, "response-lost")] {
        for format in ["", "--json"] {
            let command = "sh -c 'bash send a || bash send a'";
            let line =
                format!("klamm sweep {SMALL} {format} --try {fault} -- {command} >/dev/full");
            assert!(
                desk.expect(status, &line)
                    .1
                    .contains("cannot write the output")
            );
        }
    }
}

#[test]
fn a_topic_that_cannot_exist_is_warned_of_in_the_flags_of_the_verdict() {
    for (status, flag) in [(3, "--expect a,b:1"), (0, "--allow 'duplicate:a :1'")] {
        let (_, stderr) = Desk::new().expect(status, &format!("klamm run {flag} -- true"));
        assert!(stderr.contains("no topic can be called"), "{stderr}");
    }
    let (_, stderr) = Desk::new().expect(0, "klamm run --allow 'duplicate:a*:1' -- true");
    assert!(!stderr.contains("WARN"), "{stderr}");
}
