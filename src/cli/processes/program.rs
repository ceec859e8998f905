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

    fn command(&mut self, launcher: Launcher<'_>) -> Result<(Exit, Ending), Abort> {
        let Launcher { host, scratch, .. } = launcher;
        let deadline = deadline(host);
        let mut restarts = self.flags.restarts;
        loop {
            let older = host.cluster.newest_connection(0)?;
            let position = scratch.position();
            let group = launcher.start(&self.flags.command, Some(0), |_| Ok(()))?;
            let exit = self.supervisor.wait(&group, host, deadline)?;
            drop(group);
            host.cluster.drain(0, older, DRAIN);
            // A request that needs no reply can strike after its sender has gone.
            let crashed = host.cluster.conditions()? == [Condition::Crashed];
            let last = exit == Exit::TimedOut || self.supervisor.interrupted.is_some();
            let again = !last && (crashed || exit != Exit::SUCCESS && restarts > 0);
            let how = if crashed { Exit::Crashed } else { exit };
            if crashed || again {
                host.cluster.drop_process(0, how, Condition::Running)?;
            }
            if !again {
                return Ok((exit, exit.ending(scratch.since(position))));
            }
            restarts -= u32::from(!crashed);
            host.cluster.note_start(0)?;
            let note = format!("klamm: the command {how}; starting it again");
            scratch.note(&note);
        }
    }

    /// To be quoted where nothing is captured, its output goes through klamm.
    fn check(&mut self, launcher: Launcher<'_>, script: &OsStr) -> Result<(Exit, Ending), Abort> {
        let Launcher { host, scratch, .. } = launcher;
        if !self.quotes_check {
            let position = scratch.position();
            let (exit, _) = self.shell(launcher, script, None)?;
            return Ok((exit, exit.ending(scratch.since(position))));
        }
        let no_pipe = |error| Error::io(format!("cannot capture the output of --check: {error}"));
        let out = Capture::new(io::stdout(), &host.secrets).map_err(no_pipe)?;
        let err = Capture::new(io::stderr(), &host.secrets).map_err(no_pipe)?;
        let (exit, _) = self.shell(launcher, script, Some([&out, &err]))?;
        Ok((exit, exit.ending(out.since(0) + "\n" + &err.since(0))))
    }

    /// `streams` take its standard output and standard error, in place of what it would have.
    fn shell(
        &mut self,
        launcher: Launcher<'_>,
        script: &OsStr,
        streams: Option<[&Capture; 2]>,
    ) -> Result<(Exit, ProcessGroup), Abort> {
        let (host, process) = (launcher.host, launcher.bystander());
        let older = host.cluster.newest_connection(process)?;
        let group = launcher.start(&shell(script), None, |command| {
            if let Some([out, err]) = streams {
                command.stdout(out.writer()?).stderr(err.writer()?);
            }
            Ok(())
        })?;
        let exit = self.supervisor.wait(&group, host, deadline(host))?;
        if !group.has_jobs() {
            host.cluster.drain(process, older, DRAIN);
        }
        Ok((exit, group))
    }
}

fn deadline(host: &Host<'_>) -> Option<Instant> {
    host.timeout.map(|timeout| Instant::now() + timeout)
}

impl Program for Commands<'_> {
    type Abort = Abort;

    fn run(&mut self, host: &Host<'_>) -> Result<(), Abort> {
        let flags = self.flags;
        let captures = self.supervisor.mode == Mode::Captured;
        let no_folder = |error| Error::io(format!("cannot make a temporary folder: {error}"));
        let scratch =
            Scratch::new(captures, host.cluster.ca_pem(), &self.secrets).map_err(no_folder)?;
        let mut surroundings = Surroundings::new(host, &scratch.folder)?;
        let launcher = Launcher::new(host, &scratch, &surroundings);
        // What it leaves running, such as a database, stays until the run ends.
        let before = flags
            .before
            .as_ref()
            .map(|it| self.shell(launcher, it, None));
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
        surroundings.open_proxies(host, &flags.proxies)?;
        let launcher = Launcher::new(host, &scratch, &surroundings);
        host.begin()?;
        let mut is_first = true;
        loop {
            let (exit, command) = match ServiceHost::of(host) {
                Some(work) => Crew::new(&mut self.supervisor, launcher, flags, work).run()?,
                None => self.command(launcher)?,
            };
            if std::mem::take(&mut is_first) {
                self.exit = exit;
            }
            host.end(&command)?;
            // A command that shuts down in good order on a signal has done its work, and is checked like any other.
            let interrupted = self.supervisor.interrupted.is_some();
            let cut_short = interrupted && (captures || exit != Exit::SUCCESS);
            let outputs = if cut_short {
                &[]
            } else {
                &flags.judging.outputs[..]
            };
            let printed = printing::print(outputs, launcher, &mut self.supervisor)?;
            let check = flags
                .check
                .as_ref()
                .filter(|_| !cut_short && host.wants_check());
            let check = check.map(|check| self.check(launcher, check));
            let (check_exit, check) = check.transpose()?.unzip();
            self.check_exit = check_exit;
            if let Some(signal) = self.supervisor.interrupted.filter(|_| captures) {
                return Err(Abort::Interrupted(signal));
            }
            let endings = Endings {
                command,
                check: check.unwrap_or_default(),
                output: scratch.tail(),
            };
            let why = match host.conclude(endings, &printed)? {
                _ if self.supervisor.interrupted.is_some() => return Ok(()),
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
