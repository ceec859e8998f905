//! Services as processes: their output, their deaths, freezes, and what is left of them.

use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc::RecvTimeoutError;

use rustix::process::Signal;

use crate::desk::{Desk, SMALL};
use crate::support::client::PATIENCE;

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[test]
fn each_line_names_its_process_and_each_process_has_its_own_brokers() {
    let desk = Desk::new();
    desk.write(
        "greet",
        r#"trap 'printf bye; exit 7' TERM; echo "I am $KLAMM_INSTANCE"; echo sigh >&2
           echo $KAFKA_BOOTSTRAP_SERVERS >>brokers; sleep 600 & echo $! $$ >>pids; wait"#,
    );
    let (out, err) = desk.expect(
        0,
        "touch pids; klamm run --service 'sh greet' --service 'setsid sh greet; true' --instances 2 \
         --until '[ $(wc -l <pids) = 4 ]' --check 'echo checked' -- echo hello",
    );
    let names = ["service1/0", "service1/1", "service2/0", "service2/1"];
    let lines = names.map(|name| format!("{name} | I am {}\n{name} | bye\n", &name[9..]));
    assert_eq!(
        sorted(&out),
        sorted(&format!("checked\ncommand | hello\n{}", lines.concat()))
    );
    assert!(
        names
            .iter()
            .all(|name| err.contains(&format!("{name} | sigh\n"))),
        "{err}"
    );
    assert!(
        sorted(&desk.read("brokers"))
            .windows(2)
            .all(|pair| pair[0] != pair[1])
    );
}

#[test]
fn a_kill_strikes_only_the_sender_and_its_daemons() {
    let desk = Desk::new();
    desk.write(
        "work",
        "echo $KLAMM_INSTANCE >>starts; (setsid sleep 600 & echo $! >>daemons$KLAMM_INSTANCE)
         [ $KLAMM_INSTANCE = 0 ] || { until [ -s daemons0 ]; do sleep 0.01; done; bash send a && touch sent; }
         sleep 600",
    );
    desk.write(
        "until",
        "[ -e sent ] && kill -0 $(cat daemons0) && ! kill -0 $(head -1 daemons1)",
    );
    let (_, err) = desk.expect(
        0,
        &format!(
            "klamm run {SMALL} --service 'sh work' --instances 2 --until 'sh until' \
             --fault 'drop-request api=Produce then=crash-client' && cat daemons? >pids"
        ),
    );
    assert_eq!(sorted(&desk.read("starts")), ["0", "1", "1"]);
    assert!(
        err.contains("klamm: service1/1 was killed by crash-client; starting it again"),
        "{err}"
    );
}

#[test]
fn a_frozen_process_stands_still_and_its_request_waits_with_it() {
    let desk = Desk::new();
    desk.write(
        "work",
        "echo $$ >pids; bash send a && touch sent; sleep 600",
    );
    desk.write(
        "watch",
        "until [ -s pids ] && grep -q '^State:.T' /proc/$(cat pids)/status; do sleep 0.01; done
         klamm log a --json; klamm do thaw-client process=service1/0 >&2",
    );
    let (out, err) = desk.expect(
        0,
        &format!(
            "klamm run {SMALL} --service 'sh work' --until 'test -e sent' --expect a:1 \
             --fault 'delay-request ms=0 api=Produce then=freeze-client' -- sh watch"
        ),
    );
    assert_eq!(out, "command | {\"records\":[]}\n");
    assert!(err.contains("service1/0 is thawed"), "{err}");
}

#[test]
fn a_lone_command_is_frozen_too_with_the_workers_and_daemons_that_left_its_group() {
    let desk = Desk::new();
    desk.write("work", "echo $$ >>pids; (setsid sleep 600 & echo $! >>pids); timeout 600 sh -c 'echo $$ >>pids; bash send a'");
    desk.write(
        "watch",
        "until [ $(cat $(sed 's|.*|/proc/&/status|' pids) </dev/null | grep -c '^State:.T') = 3 ]
         do sleep 0.01; done; echo frozen; klamm do thaw-client >&2",
    );
    let flags = "--before 'touch pids; sh watch &' --fault 'delay-request ms=0 then=freeze-client' --expect a:1";
    assert_eq!(
        desk.expect(0, &format!("klamm run {SMALL} {flags} -- sh work"))
            .0,
        "frozen\n"
    );
}

#[test]
fn a_service_that_dies_again_and_again_fails_the_run() {
    let desk = Desk::new();
    let (_, err) = desk.expect(
        3,
        &format!(
            "klamm run {SMALL} --fault 'error api=Produce error=INVALID_RECORD times=always' \
             --service 'echo . >>starts; bash send a; echo no good; exit 9'"
        ),
    );
    assert_eq!(desk.read("starts").lines().count(), 5);
    for words in [
        "service1/0 has died 5 times with no progress in between. The last time, it exited with status 9.",
        "Its last step was Produce for a/0",
        "answered with INVALID_RECORD",
        "It said: no good",
        "klamm: failed: service1 dies again and again",
    ] {
        assert!(err.contains(words), "{words}\n{err}");
    }
}

#[test]
fn the_exit_status_says_what_failed() {
    let desk = Desk::new();
    for (status, rest, words) in [
        (
            124,
            "--until 'echo 3 of 6; false' --timeout 3s",
            "--until has not succeeded. --until said \"3 of 6\".",
        ),
        (
            124,
            "--timeout 1s",
            "does it connect to $KAFKA_BOOTSTRAP_SERVERS?",
        ),
        (
            5,
            "--until false -- sh -c 'exit 5'",
            "the command exited with status 5",
        ),
        (
            3,
            "--until true --check false",
            "the check exited with status 1",
        ),
        (2, "--until ./absent", "--until exited with status 127"),
        (2, "--instances 0", "--instances"),
        (2, "--until ''", "give a shell command"),
        (
            2,
            "--fault 'observe then=crash-client then.process=billing'",
            "the processes are service1/0",
        ),
        (127, "-- ./absent", "cannot run"),
    ] {
        let line = format!("klamm run --service 'echo $$ >>pids; exec sleep 600' {rest}");
        let (_, err) = desk.expect(status, &line);
        assert!(err.contains(words), "{rest}: {err}");
    }
    for (line, words) in [
        ("run --until true -- true", "--service"),
        ("run --instances 2 -- true", "--service"),
        (
            "run --fault 'observe then=freeze-client then.zombie=true' -- true",
            "needs a --service",
        ),
        ("sweep --try zombie --service true", "--instances 2"),
        (
            "serve --port 0 --fault 'observe then=freeze-client'",
            "only under `klamm run`",
        ),
    ] {
        let (_, err) = desk.expect(2, &format!("klamm {line}"));
        assert!(err.contains(words), "{line}: {err}");
    }
}

#[test]
fn nothing_is_left_running_or_frozen_however_klamm_ends() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        let desk = Desk::new();
        // Each of these holds klamm's output open, under another number.
        desk.write(
            "litter",
            "trap '' TERM HUP; env -i sleep 600 & (setsid env -i sleep 600 &)
             [ $KLAMM_INSTANCE = 0 ] || klamm do freeze-client process=$KLAMM_PROCESS; wait",
        );
        let mut run = desk.start("klamm run --before 'sleep 600 &' --service 'sh litter' --instances 2 --until false 7>&1");
        run.see("service1/1 is frozen").signal(signal);
        assert_eq!(run.end().signal(), Some(signal.as_raw()));
        let end =
            std::iter::repeat_with(|| run.output.recv_timeout(PATIENCE)).find_map(Result::err);
        assert_eq!(end, Some(RecvTimeoutError::Disconnected));
        desk.assert_tidy();
    }
}

#[test]
fn a_stop_waits_for_a_slow_shutdown_and_kills_only_after_its_grace() {
    for (fields, farewell, how) in [
        ("", "bash send b; exit", "ended on SIGTERM"),
        (
            "then.grace_ms=300",
            "bash send b",
            "outlived its grace after SIGTERM, and was killed",
        ),
    ] {
        let desk = Desk::new();
        // The shell around it dies at once.
        desk.write(
            "work",
            format!(
                "echo $$ >>pids; [ $(wc -l <pids) = 1 ] && trap '{farewell}' TERM && bash send a
                 while true; do sleep 600 & wait; done"
            ),
        );
        let (_, err) = desk.expect(
            0,
            &format!(
                "klamm run {SMALL} --service 'sh work; true' --until '[ $(wc -l <pids) = 2 ]' --expect b:1 \
                 --fault 'observe api=Produce then=stop-client then.after_ms=50 {fields}'"
            ),
        );
        assert!(err.contains(&format!("klamm: service1/0 {how}\n")), "{err}");
    }
}

#[test]
fn an_instance_stays_away_until_it_is_started_and_a_rollout_takes_each_in_turn() {
    let desk = Desk::new();
    desk.write(
        "work",
        "trap 'echo stop $KLAMM_INSTANCE >>steps; exit' TERM; echo start $KLAMM_INSTANCE >>steps
         bash send a; sleep 600 & wait",
    );
    desk.write(
        "deploy",
        "await() { until [ $(wc -l <steps) = $1 ] && [ $(klamm log a | wc -l) = $2 ]; do sleep 0.01; done; }
         await 2 3; klamm do stop-client process=service1/1 restart=false
         await 3 3; echo away >>steps; klamm do start-client
         await 5 4; klamm do stop-client process=service1/0 all=true; await 9 6",
    );
    desk.expect(
        0,
        &format!("touch steps; klamm run {SMALL} --service 'sh work' --instances 2 --until true -- sh deploy"),
    );
    let steps = desk.read("steps");
    assert_eq!(
        Vec::from_iter(steps.lines())[2..9],
        [
            "stop 1", "away", "start 1", "stop 0", "start 0", "stop 1", "start 1"
        ]
    );
}
