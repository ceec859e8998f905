//! `klamm sweep-test`, spoken to as sdk/README.md says.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::desk::{Desk, SMALL};

struct Helper {
    desk: Desk,
    klamm: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Helper {
    fn start(variables: &str, flags: &str) -> Self {
        let desk = Desk::new();
        let names = "--name TestOrders --repeat 'go test -run TestOrders'";
        let mut shell = desk.shell(&format!(
            "{variables} exec klamm sweep-test {SMALL} {names} {flags}"
        ));
        let mut klamm = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(klamm.stdout.take().unwrap()).lines();
        Self { desk, klamm, lines }
    }

    fn receive(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        // klamm may have stopped reading in the middle of it.
        let _ = writeln!(self.klamm.stdin.as_mut().unwrap(), "{line}");
    }

    /// Gives the names of the runs, the verdict and the exit status. `failure` ends a run whose script fails.
    fn sweep(mut self, script: &str, failure: Value) -> (Vec<String>, Value, i32) {
        let mut names = Vec::new();
        let mut message = self.receive();
        while message["event"] == "run" {
            names.push(message["name"].as_str().unwrap().to_owned());
            self.send(json!({ "event": "begin" }));
            assert_eq!(self.receive(), json!({ "event": "begun" }));
            let mut test = self.desk.shell(script);
            test.env(
                "KAFKA_BOOTSTRAP_SERVERS",
                message["bootstrap"].as_str().unwrap(),
            );
            match test.status().unwrap().success() {
                true => self.send(json!({ "event": "end" })),
                false => self.send(&failure),
            }
            message = self.receive();
        }
        (names, message, self.status())
    }

    fn status(mut self) -> i32 {
        assert!(self.lines.next().is_none());
        let status = self.klamm.wait().unwrap().code().unwrap();
        self.desk.assert_tidy();
        status
    }
}

const RETRIES: &str = "bash send a || bash send a";
const FAULT: &str = "Produce a/0 #1, response lost";

#[test]
fn a_helper_is_led_through_the_runs_and_given_the_verdict() {
    let (names, verdict, status) =
        Helper::start("", "--try request-lost").sweep(RETRIES, Value::Null);
    assert_eq!(
        names,
        ["clean run", "clean run", "Produce a/0 #1, request lost"]
    );
    assert_eq!(
        (status, &verdict["passed"], &verdict["failed_run"]),
        (0, &json!(true), &Value::Null)
    );

    let (_, verdict, status) = Helper::start("", "--try response-lost").sweep(RETRIES, Value::Null);
    assert_eq!(
        (status, &verdict["passed"], &verdict["failed_run"]),
        (3, &json!(false), &json!(FAULT))
    );
    let line = format!("KLAMM_ONLY='{FAULT}' go test -run TestOrders");
    assert_eq!(verdict["summary"]["failures"][0]["command"], line);
    let text = verdict["text"].as_str().unwrap();
    assert!(
        text.starts_with("TestOrders failed its sweep\n") && text.contains(&line),
        "{text}"
    );
}

#[test]
fn only_the_named_run_follows_the_clean_ones() {
    let only =
        |name: &str| Helper::start(&format!("KLAMM_ONLY='{name}'"), "").sweep(RETRIES, Value::Null);
    let (names, _, status) = only(FAULT);
    assert_eq!(
        (status, names),
        (
            3,
            ["clean run", "clean run", FAULT].map(String::from).into()
        )
    );
    for (name, why) in [
        ("Produce b/0 #1, refused", "never reached"),
        ("lost", "names no run"),
    ] {
        let (_, verdict, status) = only(name);
        assert!(
            status == 2 && verdict["text"].as_str().unwrap().contains(why),
            "{verdict}"
        );
    }
}

#[test]
fn an_assertion_and_an_exception_are_told_apart_and_steer_no_terminal() {
    for (end, reason) in [
        (
            json!({ "event": "end", "assertion": "1 != 2\n\u{1b}[2J" }),
            r"the test failed an assertion; missing in a: The test said: 1 != 2 / \u{1b}[2J",
        ),
        (
            json!({ "event": "end", "exception": "Oops\u{7}", "message": "gone" }),
            r"the test raised Oops\u{7}; missing in a: The test said: gone",
        ),
    ] {
        let (_, verdict, _) = Helper::start("", "--try request-lost").sweep("bash send a", end);
        let given = verdict["summary"]["failures"][0]["reason"]
            .as_str()
            .unwrap();
        assert!(given.starts_with(reason), "{given}");
    }
}

#[test]
fn a_line_that_is_not_understood_ends_the_sweep_without_a_pass() {
    let begin = r#"{"event":"begin"}"#;
    let long = format!(r#"{{"event":"end","assertion":"{}"}}"#, "x".repeat(2 << 20));
    for line in [
        "end",
        r#"{"event":"end","asertion":"x"}"#,
        r#"{"event":"end","message":"x"}"#,
        begin,
        &long,
    ] {
        let mut helper = Helper::start("", "");
        helper.receive();
        helper.send(begin);
        helper.receive();
        helper.send(line);
        let verdict = helper.receive();
        let text = verdict["text"].as_str().unwrap();
        assert!(
            verdict["passed"] == false && text.contains("the test sent"),
            "{verdict}"
        );
        assert_eq!(helper.status(), 2);
    }
}

#[test]
fn closing_its_input_stops_it() {
    let mut helper = Helper::start("", "--tls");
    assert!(std::fs::exists(helper.receive()["ca"].as_str().unwrap()).unwrap());
    helper.klamm.stdin = None;
    assert_eq!(helper.receive()["passed"], false);
    assert_eq!(helper.status(), 2);
}
