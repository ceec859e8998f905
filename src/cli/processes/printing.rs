//! The commands of `--output`, run side by side while their caller sees to other things.

use std::io::{self, PipeWriter};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::capture::Capture;
use super::launch::{Abort, Launcher, shell};
use super::supervise::{Exit, ProcessGroup, Supervisor};
use crate::cli::outputs::Collector;
use crate::model::error::Error;
use crate::sweep::run::Printed;

/// How often processes are looked at.
pub(super) const TICK: Duration = Duration::from_millis(20);

struct Printer<'a> {
    name: &'a str,
    group: ProcessGroup,
    exit: Option<Exit>,
    out: Collector,
    err: Capture,
}

pub(super) struct Printing<'a> {
    printers: Vec<Printer<'a>>,
    pub started: Instant,
    timeout: Option<Duration>,
}

impl<'a> Printing<'a> {
    pub(super) fn start(
        outputs: &'a [(String, String)],
        launcher: Launcher<'_>,
    ) -> Result<Self, Abort> {
        let started = Instant::now();
        let start = |(name, script): &'a (String, String)| {
            let pipes = || -> io::Result<(Collector, PipeWriter, Capture)> {
                let (out, writer) = Collector::start()?;
                Ok((
                    out,
                    writer,
                    Capture::new(io::sink(), &launcher.host.secrets)?,
                ))
            };
            let (out, writer, err) = pipes()
                .map_err(|error| Error::io(format!("cannot read --output {name}: {error}")))?;
            let group = launcher.start(&shell(script.as_ref()), None, |command| {
                command
                    .stdin(Stdio::null())
                    .stdout(writer)
                    .stderr(err.writer()?);
                Ok(())
            })?;
            Ok(Printer {
                name,
                group,
                exit: None,
                out,
                err,
            })
        };
        Ok(Self {
            printers: outputs.iter().map(start).collect::<Result<_, Abort>>()?,
            started,
            timeout: launcher.host.timeout,
        })
    }

    /// Gives what they have printed, once all have ended.
    pub(super) fn poll(&mut self) -> Option<Vec<Printed>> {
        let is_overdue = self.timeout.is_some_and(|it| self.started.elapsed() >= it);
        for printer in &mut self.printers {
            printer.exit = printer
                .exit
                .or_else(|| printer.group.exit())
                .or(is_overdue.then_some(Exit::TimedOut));
        }
        self.printers
            .iter()
            .all(|it| it.exit.is_some())
            .then_some(())?;
        let finish = |Printer {
                          name,
                          group,
                          exit,
                          out,
                          err,
                      }| {
            drop(group);
            let failure = exit
                .filter(|it| *it != Exit::SUCCESS)
                .map(|it| it.to_string());
            out.finish(name, failure, &err.since(0))
        };
        Some(self.printers.drain(..).map(finish).collect())
    }
}

/// Waits for them.
pub(super) fn print(
    outputs: &[(String, String)],
    launcher: Launcher<'_>,
    supervisor: &mut Supervisor,
) -> Result<Vec<Printed>, Abort> {
    let (mut printing, earlier) = (Printing::start(outputs, launcher)?, supervisor.interrupted);
    loop {
        if let Some(printed) = printing.poll() {
            return Ok(printed);
        }
        supervisor.pause(launcher.host, &launcher.host.cluster.conditions()?, TICK)?;
        if let Some(signal) = supervisor.interrupted.filter(|_| earlier.is_none()) {
            return Err(Abort::Interrupted(signal));
        }
    }
}
