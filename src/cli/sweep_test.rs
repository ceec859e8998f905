//! `klamm sweep-test`: the sweep of a test in another process, which speaks JSON Lines with klamm.
//! sdk/README.md describes them.

use std::io::{self, BufRead, Read};
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use clap::Args;
use serde::Deserialize;
use serde_json::{Value, json};

use super::console::{print, say};
use super::flags::cluster::ClusterFlags;
use super::flags::judge::JudgeFlags;
use super::flags::plan::PlanFlags;
use super::outputs;
use super::ready::ReadyLine;
use crate::harness::{self, TestEnding};
use crate::model::error::Error;
use crate::sweep::host::{Flag, Host, Program};
use crate::sweep::run::Form;

const LINE_BYTES: u64 = 1 << 20;
/// How long a test has to end, once it is told that its time is up.
const GRACE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(super) struct SweepTestArguments {
    /// What the summary calls the test
    #[arg(long, default_value = "the test")]
    name: String,
    /// The shell command that runs just this test, for the line that repeats a failure
    #[arg(long, value_name = "CMD", default_value = "COMMAND")]
    repeat: String,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten, next_help_heading = "Cluster")]
    cluster: ClusterFlags,
    #[command(flatten, next_help_heading = "Judging")]
    judging: JudgeFlags,
}

/// What the test says.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase", deny_unknown_fields)]
enum TestMessage {
    Begin {},
    End {
        assertion: Option<String>,
        exception: Option<String>,
        message: Option<String>,
    },
}

struct RemoteTest<'a> {
    arguments: &'a SweepTestArguments,
    messages: Receiver<Result<TestMessage, Error>>,
}

pub(super) fn sweep_test(arguments: &SweepTestArguments) -> Result<ExitCode, Error> {
    let SweepTestArguments {
        name,
        plan,
        judging,
        ..
    } = arguments;
    let setup = judging.setup(Form::Test, &arguments.cluster)?;
    let planner = plan.planner(setup, false, 0)?;
    plan.reserve_junit(name)?;
    let messages = listen()?;
    let test = RemoteTest {
        arguments,
        messages,
    };
    let conclusion = harness::sweep(planner, &mut [test], &|line| say(line));
    let summary = conclusion.summary.as_ref();
    plan.write_junit(name, summary, conclusion.passed.as_ref().err())?;
    let heard = send(&json!({
        "event": "verdict",
        "passed": conclusion.passed == Ok(true),
        "text": conclusion.text,
        "failed_run": conclusion.failed_run,
        "summary": summary.map(|it| it.json(conclusion.passed.as_ref().err())),
    }));
    heard
        .and(conclusion.passed)
        .map(|passed| ExitCode::from(if passed { 0 } else { 3 }))
}

fn gone() -> Error {
    Error::io("the test's process has stopped the sweep")
}

fn send(message: &Value) -> Result<(), Error> {
    print(&format!("{message}\n"))?
        .then_some(())
        .ok_or_else(gone)
}

fn listen() -> Result<Receiver<Result<TestMessage, Error>>, Error> {
    let (sender, messages) = sync_channel(1);
    let relay = move || {
        let mut lines = std::iter::from_fn(read_line).filter(|it| !it.trim_ascii().is_empty());
        lines.try_for_each(|line| sender.send(parse(&line)))
    };
    let spawned = std::thread::Builder::new().spawn(relay);
    spawned.map_err(|error| Error::io(format!("cannot read from the test: {error}")))?;
    Ok(messages)
}

fn read_line() -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let read = io::stdin()
        .lock()
        .take(LINE_BYTES)
        .read_until(b'\n', &mut line);
    read.is_ok_and(|size| size > 0).then_some(line)
}

fn parse(line: &[u8]) -> Result<TestMessage, Error> {
    serde_json::from_slice(line).map_err(|error| {
        Error::invalid(format!(
            "the test sent a line that is not its \"begin\" or \"end\", in at most 1 MiB of JSON: {:.200}",
            error.to_string()
        ))
    })
}

impl RemoteTest<'_> {
    /// `None` if it does not come in time.
    fn receive(&self, timeout: Duration) -> Result<Option<TestMessage>, Error> {
        match self.messages.recv_timeout(timeout) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(gone()),
        }
    }

    /// Gives how the test has ended, or `None` if it begins.
    fn next_step(&self, host: &Host<'_>) -> Result<Option<TestEnding>, Error> {
        let Some(message) = self.receive(host.patience())? else {
            return self.stop(host).map(Some);
        };
        let TestMessage::End {
            assertion,
            exception,
            message,
        } = message
        else {
            return Ok(None);
        };
        Ok(Some(match (assertion, exception, message) {
            (None, None, None) => TestEnding::Passed,
            (Some(message), None, None) => TestEnding::Assertion(message),
            (None, Some(name), message) => TestEnding::Failed {
                how: format!("raised {name:.100}"),
                message: message.unwrap_or_default(),
            },
            _ => {
                let why =
                    "the test sent an \"end\" that is not a pass, an assertion or an exception";
                return Err(Error::invalid(why));
            }
        }))
    }

    /// The next run cannot begin while the test is still in this one.
    fn stop(&self, host: &Host<'_>) -> Result<TestEnding, Error> {
        host.timed_out();
        // Some calls of a client cannot be interrupted, and return only when their connection closes.
        host.cluster.close_connections()?;
        send(&json!({ "event": "timeout" }))?;
        if let Some(TestMessage::End { .. }) = self.receive(GRACE)? {
            return host.go_on().map(|()| TestEnding::TimedOut);
        }
        let run = host.run_name();
        Err(Error::invalid(format!(
            "at {run}, it did not end within --timeout, and could not be interrupted. {} To repeat that run: {}",
            host.last_words(),
            self.repeat_line(run, &[], false)
        )))
    }
}

impl Program for RemoteTest<'_> {
    type Abort = Error;

    fn run(&mut self, host: &Host<'_>) -> Result<(), Error> {
        let mut ready = ReadyLine::of(host.cluster)?;
        ready.json["event"] = "run".into();
        ready.json["name"] = host.run_name().into();
        send(&ready.json)?;
        if let Some(early) = self.next_step(host)? {
            return Err(early.in_set_up(host));
        }
        host.begin()?;
        send(&json!({ "event": "begun" }))?;
        let twice = || Error::invalid("the test sent \"begin\" twice in one run");
        let print = |output| outputs::print(output, host);
        let outputs = || self.arguments.judging.outputs.iter().map(print).collect();
        self.next_step(host)?
            .ok_or_else(twice)?
            .conclude(host, outputs)
    }

    fn name(&self) -> String {
        self.arguments.name.clone()
    }

    fn repeat_line(&self, run: &str, _: &[Flag], _: bool) -> String {
        harness::repeat_line(run, &self.arguments.repeat)
    }
}
