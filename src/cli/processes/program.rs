//! The program that `run` and `sweep` test: `--before`, COMMAND with its crashes and restarts, and `--check`.

use std::ffi::OsStr;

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
            let mut output = Capture::new(None);
            let connect = |command: &mut _| scratch.connect(command, &output, false);
            let group = launcher.start(&self.flags.command, Some(0), connect)?;
            let exit = self.supervisor.wait(&group, host, deadline)?;
            drop(group);
            let said = output.drain().text(&host.secrets);
            host.cluster.drain(0, older, DRAIN);
            let how = launcher.cause_of_death(0, exit)?;
            let last = exit == Exit::TimedOut || self.supervisor.interrupted.is_some();
            let again = !last && how.earns_a_restart(&mut restarts);
            if again || how == Exit::Crashed {
                host.cluster.drop_process(0, how, Condition::Running)?;
            }
            if !again {
                return Ok((exit, exit.ending(said)));
            }
            host.cluster.note_start(0)?;
            scratch.note(&format!("klamm: the command {how}; starting it again"));
        }
    }

    fn check(&mut self, launcher: Launcher<'_>, script: &OsStr) -> Result<(Exit, Ending), Abort> {
        let mut output = Capture::new(None);
        let (exit, _) = self.shell(launcher, script, &mut output, self.quotes_check)?;
        let said = output.drain().text(&launcher.host.secrets);
        Ok((exit, exit.ending(said)))
    }

    /// Gives what it has left running, unless it has failed.
    fn shell(
        &mut self,
        launcher: Launcher<'_>,
        script: &OsStr,
        output: &mut Capture,
        is_quoted: bool,
    ) -> Result<(Exit, Option<ProcessGroup>), Abort> {
        let (host, process) = (launcher.host, launcher.bystander());
        let older = host.cluster.newest_connection(process)?;
        let connect = |command: &mut _| launcher.scratch.connect(command, output, is_quoted);
        let group = launcher.start(&shell(script), None, connect)?;
        let exit = self.supervisor.wait(&group, host, deadline(host))?;
        if !group.has_jobs() {
            host.cluster.drain(process, older, DRAIN);
        }
        let group = (exit == Exit::SUCCESS).then_some(group);
        if !group.as_ref().is_some_and(ProcessGroup::has_members) {
            output.drain();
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
        let scratch = Scratch::new(captures, host.cluster.ca_pem()).map_err(no_folder)?;
        host.folder.get_or_init(|| scratch.folder.clone());
        let mut surroundings = Surroundings::new(host, &scratch.folder)?;
        let launcher = Launcher::new(host, &scratch, &surroundings);
        // What it leaves running, such as a database, stays until the run ends.
        let before = flags
            .before
            .as_ref()
            .map(|it| self.shell(launcher, it, &mut Capture::new(None), false));
        let before = before.transpose()?;
        if let Some(signal) = self.supervisor.interrupted.filter(|_| before.is_some()) {
            return Err(Abort::Interrupted(signal));
        }
        let variables = surroundings.read_variables(host);
        if let Some((exit, _)) = before.as_ref().filter(|(exit, _)| *exit != Exit::SUCCESS) {
            scratch.tail(&host.secrets).lines().for_each(say);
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
                output: scratch.tail(&host.secrets),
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
