//! A Rust closure as the program of a sweep.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;

use super::{TestEnding, repeat_line};
use crate::model::error::Error;
use crate::model::quoting::quote;
use crate::model::wording::joined;
use crate::shell::cluster::Cluster;
use crate::sweep::host::{Flag, Host, Program};
use crate::sweep::run::Printed;

pub(super) type Closure =
    Arc<dyn Fn(&Cluster) -> Result<(), Box<dyn std::error::Error>> + Send + Sync>;

/// Gives the lines of an output.
pub(super) type OutputReader =
    Arc<dyn Fn(&Cluster) -> Result<String, Box<dyn std::error::Error>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Closures {
    /// The test's, as `cargo test` knows it.
    pub name: Option<String>,
    pub before: Option<Closure>,
    pub test: Closure,
    pub outputs: Vec<(String, OutputReader)>,
}

impl Closures {
    /// On a thread of its own, which is left behind if its time runs out.
    fn call(&self, closure: &Closure, host: &Host<'_>) -> Result<TestEnding, Error> {
        let closure = closure.clone();
        let cluster = host.cluster.lend();
        let (sender, ended) = channel();
        let call = move || {
            let ending = match catch_unwind(AssertUnwindSafe(|| closure(&cluster))) {
                Ok(Ok(())) => TestEnding::Passed,
                Ok(Err(error)) => TestEnding::Failed {
                    how: "returned an error".into(),
                    message: joined(std::iter::successors(Some(&*error), |it| it.source()), ": "),
                },
                Err(panic) => TestEnding::Assertion(message(&*panic).into()),
            };
            // The sweep may have stopped waiting.
            let _ = sender.send(ending);
        };
        let thread = thread::Builder::new().name(host.run_name().replace('\0', ""));
        thread
            .spawn(call)
            .map_err(|error| Error::io(format!("cannot start the test's thread: {error}")))?;
        let ending = ended.recv_timeout(host.patience());
        host.go_on()?;
        Ok(ending.unwrap_or_else(|_| {
            host.timed_out();
            TestEnding::TimedOut
        }))
    }
}

fn message(panic: &dyn Any) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let plain = panic.downcast_ref::<&str>().copied();
    formatted.or(plain).unwrap_or_default()
}

impl Program for Closures {
    type Abort = Error;

    fn run(&mut self, host: &Host<'_>) -> Result<(), Error> {
        if let Some(before) = &self.before {
            match self.call(before, host)? {
                TestEnding::Passed => {}
                failure => return Err(failure.in_set_up(host)),
            }
        }
        host.begin()?;
        let print = |(name, read): &(String, OutputReader)| Printed {
            name: name.clone(),
            text: read(host.cluster)
                .map(String::into_bytes)
                .map_err(|error| format!("returned an error: {error}")),
        };
        let outputs = || Ok(self.outputs.iter().map(print).collect());
        self.call(&self.test, host)?.conclude(host, outputs)
    }

    fn name(&self) -> String {
        self.name.clone().unwrap_or("the test".into())
    }

    fn repeat_line(&self, run: &str, _: &[Flag], _: bool) -> String {
        let filter = self
            .name
            .as_ref()
            .map(|name| format!(" -- --exact {}", quote(name)));
        repeat_line(run, &format!("cargo test{}", filter.unwrap_or_default()))
    }
}
