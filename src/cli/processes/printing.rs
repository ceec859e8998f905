//! The commands of `--output`, run side by side while their caller sees to other things.

use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::capture::Capture;
use super::launch::{Abort, Launcher, shell};
use super::supervise::{Exit, ProcessGroup, Supervisor};
use crate::cli::outputs::Collector;
use crate::model::error::Error;
use crate::model::secrets::Secrets;
use crate::sweep::host::Host;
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

impl<'a> Printer<'a> {
    fn start((name, script): &'a (String, String), launcher: Launcher<'_>) -> Result<Self, Abort> {
        let no_pipe = |error| Error::io(format!("cannot read --output {name}: {error}"));
        let (out, writer) = Collector::start().map_err(no_pipe)?;
        let err = Capture::new(None);
        let group = launcher.start(&shell(script.as_ref()), None, |command| {
            command.stdin(Stdio::null()).stdout(writer);
            command.stderr(err.pipe_to(io::sink())?);
            Ok(())
        })?;
        Ok(Self {
            name,
            group,
            exit: None,
            out,
            err,
        })
    }

    fn finish(mut self, secrets: &Secrets) -> Printed {
        drop(self.group);
        let failure = self.exit.filter(|it| *it != Exit::SUCCESS);
        let said = self.err.drain().text(secrets);
        self.out
            .finish(self.name, failure.map(|it| it.to_string()), &said)
    }
}

pub(super) struct Printing<'a> {
    printers: Vec<Printer<'a>>,
    pub started: Instant,
}

impl<'a> Printing<'a> {
    pub(super) fn start(
        outputs: &'a [(String, String)],
        launcher: Launcher<'_>,
    ) -> Result<Self, Abort> {
        let printers = outputs.iter().map(|it| Printer::start(it, launcher));
        Ok(Self {
            started: Instant::now(),
            printers: printers.collect::<Result<_, _>>()?,
        })
    }

    /// Gives what they have printed, once all have ended.
    pub(super) fn poll(&mut self, host: &Host<'_>) -> Option<Vec<Printed>> {
        let is_overdue = host.timeout.is_some_and(|it| self.started.elapsed() >= it);
        for printer in &mut self.printers {
            let exit = printer.exit.or_else(|| printer.group.exit());
            printer.exit = exit.or(is_overdue.then_some(Exit::TimedOut));
        }
        let have_ended = self.printers.iter().all(|it| it.exit.is_some());
        let finish = |printer: Printer<'_>| printer.finish(&host.secrets);
        have_ended.then(|| self.printers.drain(..).map(finish).collect())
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
        if let Some(printed) = printing.poll(launcher.host) {
            return Ok(printed);
        }
        supervisor.pause(launcher.host, &launcher.host.cluster.conditions()?, TICK)?;
        if let Some(signal) = supervisor.interrupted.filter(|_| earlier.is_none()) {
            return Err(Abort::Interrupted(signal));
        }
    }
}
