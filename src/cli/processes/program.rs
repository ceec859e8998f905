//! The program that `run` and `sweep` test: `--before`, COMMAND with its crashes and restarts, and `--check`.

use std::ffi::OsStr;
use std::io;

use tokio::time::Instant;

use super::capture::Capture;
use super::launch::{Abort, DRAIN, Launcher, shell};
use super::printing;
use super::repeat;
use super::run_flags::RunFlags;
use super::scratch::Scratch;
use super::services::Crew;
use super::supervise::{Exit, Mode, ProcessGroup, Supervisor};
use super::surroundings::Surroundings;
use crate::cli::console::say;
use crate::model::error::Error;
use crate::model::process::Condition;
use crate::model::secrets::Secrets;
use crate::sweep::host::services::ServiceHost;
use crate::sweep::host::{Flag, Host, Program};
use crate::sweep::judge::judging::Restart;
use crate::sweep::run::{Ending, Endings};

pub(super) struct Commands<'a> {
    flags: &'a RunFlags,
    secrets: Secrets,
    pub supervisor: Supervisor,
    /// Those of the last run.
    pub exit: Exit,
    pub check_exit: Option<Exit>,
    /// Whether the check's output is wanted even though it goes to klamm's own streams.
    pub quotes_check: bool,
}

impl<'a> Commands<'a> {
    pub(super) fn new(flags: &'a RunFlags, secrets: Secrets, mode: Mode) -> Result<Self, Error> {
        Ok(Self {
            flags,
            secrets,
            supervisor: Supervisor::new(mode)?,
            exit: Exit::SUCCESS,
            check_exit: None,
            quotes_check: false,
        })
    }
}

impl Program for Commands<'_> {
    type Abort = Abort;

    fn run(&mut self, host: &Host<'_>) -> Result<(), Abort> {
        let captures = self.supervisor.mode == Mode::Captured;
        let no_folder = |error| Error::io(format!("cannot make a temporary folder: {error}"));
        let scratch =
            Scratch::new(captures, host.cluster.ca_pem(), &self.secrets).map_err(no_folder)?;
        let mut surroundings = Surroundings::new(host, &scratch.folder)?;
        let mut steps = Steps::new(&mut self.supervisor, host, &scratch, &surroundings);
        // What it leaves running, such as a database, stays until the run ends.
        let before = self.flags.before.as_ref().map(|it| steps.shell(it, None));
        let before = before.transpose()?;
        if let Some(signal) = self.supervisor.interrupted.filter(|_| before.is_some()) {
            return Err(Abort::Interrupted(signal));
        }
        let variables = surroundings.read_variables(host);
        if let Some((exit, _)) = before.as_ref().filter(|(exit, _)| *exit != Exit::SUCCESS) {
            scratch.tail().lines().for_each(say);
            return Err(Error::invalid(format!("--before {exit}")).into());
        }
        variables?;
        surroundings.open_proxies(host, &self.flags.proxies)?;
        let mut steps = Steps::new(&mut self.supervisor, host, &scratch, &surroundings);
        let launcher = steps.launcher;
        host.begin()?;
        let mut is_first = true;
        loop {
            let (exit, command) = match ServiceHost::of(host) {
                Some(work) => Crew::new(steps.supervisor, launcher, self.flags, work).run()?,
                None => steps.command(self.flags)?,
            };
            if std::mem::take(&mut is_first) {
                self.exit = exit;
            }
            host.end(&command)?;
            // A command that shuts down in good order on a signal has done its work, and is checked like any other.
            let interrupted = steps.supervisor.interrupted.is_some();
            let cut_short = interrupted && (captures || exit != Exit::SUCCESS);
            let outputs = if cut_short {
                &[]
            } else {
                &self.flags.judging.outputs[..]
            };
            let printed = printing::print(outputs, launcher, steps.supervisor)?;
            let check = self
                .flags
                .check
                .as_ref()
                .filter(|_| !cut_short && host.wants_check());
            let check = check.map(|check| steps.check(check, self.quotes_check));
            let (check_exit, check) = check.transpose()?.unzip();
            self.check_exit = check_exit;
            if let Some(signal) = steps.supervisor.interrupted.filter(|_| captures) {
                return Err(Abort::Interrupted(signal));
            }
            let (check, output) = (check.unwrap_or_default(), scratch.tail());
            let why = match host.conclude(
                Endings {
                    command,
                    check,
                    output,
                },
                &printed,
            )? {
                _ if steps.supervisor.interrupted.is_some() => return Ok(()),
                None => return Ok(()),
                Some(Restart::Owing) => "an output lacks records",
                Some(Restart::Uncommitted) => "input is left uncommitted",
            };
            scratch.note(&format!("klamm: {why}; starting the program once more"));
            if ServiceHost::of(host).is_none() {
                host.cluster.drop_process(0, exit, Condition::Running)?;
                host.cluster.note_start(0)?;
            }
        }
    }

    fn name(&self) -> String {
        self.flags.name(&self.secrets)
    }

    fn repeat_line(&self, run: &str, flags: &[Flag], needs_a_sweep: bool) -> String {
        match needs_a_sweep || self.flags.config.is_some() {
            true => repeat::sweep_line(run, &self.secrets),
            false => repeat::run_line(flags, &self.secrets),
        }
    }
}

/// The steps of one run.
struct Steps<'a> {
    supervisor: &'a mut Supervisor,
    launcher: Launcher<'a>,
    host: &'a Host<'a>,
    scratch: &'a Scratch,
}

impl<'a> Steps<'a> {
    fn new(
        supervisor: &'a mut Supervisor,
        host: &'a Host<'a>,
        scratch: &'a Scratch,
        surroundings: &'a Surroundings,
    ) -> Self {
        Self {
            supervisor,
            launcher: Launcher {
                host,
                scratch,
                surroundings,
                rounds: None,
            },
            host,
            scratch,
        }
    }

    fn command(&mut self, flags: &RunFlags) -> Result<(Exit, Ending), Abort> {
        let deadline = self.deadline();
        let mut restarts = flags.restarts;
        loop {
            let older = self.host.cluster.newest_connection(0)?;
            let position = self.scratch.position();
            let group = self.launcher.start(&flags.command, Some(0), |_| Ok(()))?;
            let exit = self.supervisor.wait(&group, self.host, deadline)?;
            drop(group);
            self.host.cluster.drain(0, older, DRAIN);
            // A request that needs no reply can strike after its sender has gone.
            let crashed = self.host.cluster.conditions()? == [Condition::Crashed];
            let last = exit == Exit::TimedOut || self.supervisor.interrupted.is_some();
            let again = !last && (crashed || exit != Exit::SUCCESS && restarts > 0);
            let how = if crashed { Exit::Crashed } else { exit };
            if crashed || again {
                self.host.cluster.drop_process(0, how, Condition::Running)?;
            }
            if !again {
                return Ok((exit, exit.ending(self.scratch.since(position))));
            }
            restarts -= u32::from(!crashed);
            self.host.cluster.note_start(0)?;
            let note = format!("klamm: the command {how}; starting it again");
            self.scratch.note(&note);
        }
    }

    /// To be quoted where nothing is captured, its output goes through klamm.
    fn check(&mut self, script: &OsStr, quoted: bool) -> Result<(Exit, Ending), Abort> {
        if !quoted {
            let position = self.scratch.position();
            let (exit, _) = self.shell(script, None)?;
            return Ok((exit, exit.ending(self.scratch.since(position))));
        }
        let no_pipe = |error| Error::io(format!("cannot capture the output of --check: {error}"));
        let out = Capture::new(io::stdout(), &self.host.secrets).map_err(no_pipe)?;
        let err = Capture::new(io::stderr(), &self.host.secrets).map_err(no_pipe)?;
        let (exit, _) = self.shell(script, Some([&out, &err]))?;
        Ok((exit, exit.ending(out.since(0) + "\n" + &err.since(0))))
    }

    /// `streams` take its standard output and standard error, in place of what it would have.
    fn shell(
        &mut self,
        script: &OsStr,
        streams: Option<[&Capture; 2]>,
    ) -> Result<(Exit, ProcessGroup), Abort> {
        let process = self.launcher.bystander();
        let older = self.host.cluster.newest_connection(process)?;
        let group = self.launcher.start(&shell(script), None, |command| {
            if let Some([out, err]) = streams {
                command.stdout(out.writer()?).stderr(err.writer()?);
            }
            Ok(())
        })?;
        let deadline = self.deadline();
        let exit = self.supervisor.wait(&group, self.host, deadline)?;
        if !group.has_jobs() {
            self.host.cluster.drain(process, older, DRAIN);
        }
        Ok((exit, group))
    }

    fn deadline(&self) -> Option<Instant> {
        self.host.timeout.map(|timeout| Instant::now() + timeout)
    }
}
