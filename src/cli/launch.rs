//! Starts the processes of one run, each with its own way to the cluster.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;

use super::scratch::Scratch;
use super::supervise::ProcessGroup;
use crate::model::error::Error;
use crate::model::kafka::ListenerId;
use crate::sweep::run::Host;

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
}

pub(super) fn shell(script: &OsStr) -> [&OsStr; 3] {
    ["/bin/sh".as_ref(), "-c".as_ref(), script]
}

impl Launcher<'_> {
    /// That of the set-up and the checks. They share a lone command's.
    pub(super) fn bystander(&self) -> ListenerId {
        self.host.cluster.bootstraps.len() - 1
    }

    /// `adjust` has the last word on its streams and its environment.
    pub(super) fn start(
        &self,
        words: &[impl AsRef<OsStr>],
        listener: ListenerId,
        adjust: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> Result<ProcessGroup, Abort> {
        let program = words[0].as_ref();
        let start = || {
            let mut command = Command::new(program);
            command
                .args(&words[1..])
                .env(
                    "KAFKA_BOOTSTRAP_SERVERS",
                    &self.host.cluster.bootstraps[listener],
                )
                .env("KLAMM_CONTROL", self.host.cluster.control())
                .env("KLAMM_TMP", &self.scratch.folder);
            if let Some(file) = &self.scratch.output {
                command
                    .stdin(Stdio::null())
                    .stdout(file.try_clone()?)
                    .stderr(file.try_clone()?);
            }
            adjust(&mut command)?;
            ProcessGroup::start(command, &self.scratch.guardian)
        };
        start().map_err(|error| Abort::NotStarted(format!("cannot run {program:?}"), error))
    }
}
