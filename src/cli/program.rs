//! The program that `run` and `sweep` test: `--before`, COMMAND with its crashes and restarts, and `--check`.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use tokio::time::Instant;

use super::console::say;
use super::repeat;
use super::run_flags::RunFlags;
use super::scratch::Scratch;
use super::supervise::{Exit, Mode, ProcessGroup, Strays, Supervisor};
use crate::model::error::Error;
use crate::model::fault::Fault;
use crate::shell::cluster::Cluster;
use crate::sweep::judge::{Endings, Judge};
use crate::sweep::run::Program;

/// The longest wait for a dead command's connections to be read to their end, since with acks=0 it can end first.
/// They close at once, unless another process holds them.
const DRAIN: Duration = Duration::from_secs(2);

/// Why a run has no verdict.
pub(super) enum Abort {
    Error(Error),
    NotStarted(String, io::Error),
    Interrupted(Signal),
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) struct Commands<'a> {
    flags: &'a RunFlags,
    pub supervisor: Supervisor,
    /// Those of the last run.
    pub exit: Exit,
    pub check_exit: Option<Exit>,
}

impl<'a> Commands<'a> {
    pub(super) fn new(flags: &'a RunFlags, mode: Mode) -> Result<Self, Error> {
        Ok(Self {
            flags,
            supervisor: Supervisor::new(mode)?,
            exit: Exit::SUCCESS,
            check_exit: None,
        })
    }
}

impl Program for Commands<'_> {
    type Abort = Abort;

    fn run(&mut self, cluster: &Cluster, timeout: Option<Duration>) -> Result<Endings, Abort> {
        let captures = self.supervisor.mode == Mode::Captured;
        let no_folder = |error| Error::io(format!("cannot make a temporary folder: {error}"));
        let scratch = Scratch::new(captures).map_err(no_folder)?;
        let mut processes = Processes {
            supervisor: &mut self.supervisor,
            cluster,
            timeout,
            background: None,
            strays: Strays::of(&scratch.folder),
            scratch: &scratch,
        };
        if let Some(before) = &self.flags.before {
            processes.before(before)?;
        }
        cluster.arm_faults(true)?;
        self.exit = processes.command(self.flags)?;
        cluster.heal()?;
        // A service that shuts down in good order on a signal has done its work, and is checked like any other.
        let interrupted = processes.supervisor.interrupted.is_some();
        let cut_short = interrupted && (captures || self.exit != Exit::SUCCESS);
        let check = self.flags.check.as_ref().filter(|_| !cut_short);
        self.check_exit = check.map(|check| processes.shell(check)).transpose()?;
        if let Some(signal) = processes.supervisor.interrupted.filter(|_| captures) {
            return Err(Abort::Interrupted(signal));
        }
        Ok(Endings {
            command: self.exit.ending(),
            check: self.check_exit.unwrap_or(Exit::SUCCESS).ending(),
            output: scratch.tail(),
        })
    }

    fn repeat_line(&self, fault: &Fault, learnt: &Judge, timeout: Option<Duration>) -> String {
        repeat::run_line(fault, learnt, timeout)
    }
}

/// The processes of one run.
struct Processes<'a> {
    supervisor: &'a mut Supervisor,
    cluster: &'a Cluster,
    timeout: Option<Duration>,
    scratch: &'a Scratch,
    /// What `--before` left running, such as a database.
    background: Option<ProcessGroup>,
    strays: Strays,
}

impl Processes<'_> {
    fn before(&mut self, script: &OsStr) -> Result<(), Abort> {
        let exit = self.shell(script)?;
        if let Some(signal) = self.supervisor.interrupted {
            return Err(Abort::Interrupted(signal));
        }
        if exit != Exit::SUCCESS {
            self.scratch.tail().lines().for_each(say);
            return Err(Error::invalid(format!("--before {}", exit.ending())).into());
        }
        self.strays.spare();
        Ok(())
    }

    fn command(&mut self, flags: &RunFlags) -> Result<Exit, Abort> {
        let deadline = self.deadline();
        let mut restarts = flags.restarts;
        loop {
            let older = self.cluster.newest_connection()?;
            let group = self.start(&flags.command)?;
            let exit = self.supervisor.wait(&group, self.cluster, deadline)?;
            drop(group);
            self.strays.kill();
            self.cluster.drain(older, DRAIN);
            // A request that needs no reply can strike after its sender has gone.
            let crashed = self.cluster.has_crashed_client()?;
            let last = exit == Exit::TimedOut || self.supervisor.interrupted.is_some();
            let again = !last && (crashed || exit != Exit::SUCCESS && restarts > 0);
            if crashed || again {
                self.cluster.drop_clients()?;
            }
            if !again {
                return Ok(exit);
            }
            restarts -= u32::from(!crashed);
            let how = if crashed { Exit::Crashed } else { exit }.ending();
            let note = format!("klamm: the command {how}; starting it again");
            self.scratch.note(&note);
        }
    }

    fn shell(&mut self, script: &OsStr) -> Result<Exit, Abort> {
        let older = self.cluster.newest_connection()?;
        let group = self.start(&["/bin/sh".as_ref(), "-c".as_ref(), script])?;
        let deadline = self.deadline();
        let exit = self.supervisor.wait(&group, self.cluster, deadline)?;
        if !group.has_members() {
            self.cluster.drain(older, DRAIN);
        } else if self.background.is_none() {
            self.background = Some(group);
        }
        Ok(exit)
    }

    fn deadline(&self) -> Option<Instant> {
        self.timeout.map(|timeout| Instant::now() + timeout)
    }

    fn start(&self, words: &[impl AsRef<OsStr>]) -> Result<ProcessGroup, Abort> {
        let program = words[0].as_ref();
        let start = || {
            let mut command = Command::new(program);
            command
                .args(&words[1..])
                .env("KAFKA_BOOTSTRAP_SERVERS", self.cluster.bootstrap())
                .env("KLAMM_CONTROL", self.cluster.control())
                .env("KLAMM_TMP", &self.scratch.folder);
            if let Some(output) = &self.scratch.output {
                command.stdin(Stdio::null());
                command.stdout(output.try_clone()?);
                command.stderr(output.try_clone()?);
            }
            ProcessGroup::start(command)
        };
        start().map_err(|error| Abort::NotStarted(format!("cannot run {program:?}"), error))
    }
}
