//! Starts the processes of one run, each with its own way to the cluster.

use std::ffi::OsStr;
use std::io;
use std::process::Command;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::Signal;

use super::gradle;
use super::scratch::Scratch;
use super::supervise::{Exit, ProcessGroup};
use super::surroundings::Surroundings;
use crate::model::error::Error;
use crate::model::kafka::ProcessId;
use crate::model::process::Condition;
use crate::sweep::host::Host;

/// The longest wait for a dead process's connections to be read to their end, since with acks=0 it can end first.
/// They close at once, unless another process holds them.
pub(super) const DRAIN: Duration = Duration::from_secs(2);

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

#[derive(Clone, Copy)]
pub(super) struct Launcher<'a> {
    pub host: &'a Host<'a>,
    pub scratch: &'a Scratch,
    pub surroundings: &'a Surroundings,
    /// So many are told of, in place of those that the run has had.
    pub rounds: Option<u32>,
}

pub(super) fn shell(script: &OsStr) -> [&OsStr; 3] {
    ["/bin/sh".as_ref(), "-c".as_ref(), script]
}

/// The one that holds a listener's addresses.
fn variable(listener: &str) -> String {
    match listener {
        "" => "KAFKA_BOOTSTRAP_SERVERS".into(),
        name => format!(
            "KLAMM_LISTENER_{}",
            name.to_ascii_uppercase().replace('-', "_")
        ),
    }
}

impl<'a> Launcher<'a> {
    pub(super) fn new(
        host: &'a Host<'a>,
        scratch: &'a Scratch,
        surroundings: &'a Surroundings,
    ) -> Self {
        Self {
            host,
            scratch,
            surroundings,
            rounds: None,
        }
    }

    /// That of the set-up and the checks. They share a lone command's.
    pub(super) fn bystander(&self) -> ProcessId {
        self.host.cluster.bootstraps.len() - 1
    }

    /// A request that needs no reply can strike after its sender has gone.
    pub(super) fn cause_of_death(&self, process: ProcessId, exit: Exit) -> Result<Exit, Error> {
        let has_crashed = self.host.cluster.conditions()?[process] == Condition::Crashed;
        Ok(if has_crashed { Exit::Crashed } else { exit })
    }

    /// Without a `process`, it is of the set-up or the checks.
    /// `adjust` has the last word on its streams and its environment.
    pub(super) fn start(
        &self,
        words: &[impl AsRef<OsStr>],
        process: Option<ProcessId>,
        adjust: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> Result<ProcessGroup, Abort> {
        let program = words[0].as_ref();
        let equip = |command: &mut Command| {
            self.surroundings.equip(command, process);
            command
                .envs(
                    self.host.cluster.bootstraps[process.unwrap_or(self.bystander())]
                        .iter()
                        .map(|(name, all)| (variable(name), all)),
                )
                .env("KLAMM_CONTROL", self.host.cluster.control())
                .envs(
                    self.host
                        .cluster
                        .registry()
                        .map(|url| ("SCHEMA_REGISTRY_URL", url)),
                )
                .env(
                    "KLAMM_ROUNDS",
                    self.rounds.unwrap_or(self.host.rounds()).to_string(),
                )
                .env("KLAMM_TMP", &self.scratch.folder);
            match &self.scratch.ca {
                Some(path) => command.env("KLAMM_CA", path),
                // That of an outer klamm.
                None => command.env_remove("KLAMM_CA"),
            };
            adjust(command)
        };
        gradle::made_to_run(words, &self.scratch.folder)
            .and_then(|words| ProcessGroup::start(&words, &self.scratch.guardian, equip))
            .map_err(|error| match Errno::from_io_error(&error) {
                Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::AGAIN) => {
                    Error::io(format!("out of resources to start {program:?}: {error}")).into()
                }
                _ => Abort::NotStarted(format!("cannot run {program:?}"), error),
            })
    }
}
