//! One run on a fresh cluster: `--before`, COMMAND with its crashes and restarts, healing, `--check`, the report.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use tokio::time::Instant;

use super::judge::Judge;
use super::supervise::{Ending, Group, Mode, Strays, Supervisor, suffer};
use crate::fault::Witness;
use crate::server::Client;
use crate::{Builder, Cluster, Error, ErrorKind, Report};

/// The longest wait for a dead command's connections to be read to their end. They close at once, unless another process holds them.
const DRAIN: Duration = Duration::from_secs(2);
/// How much of a run's output is shown.
const TAIL_BYTES: u64 = 8 << 10;
const TAIL_LINES: usize = 30;

pub(super) struct Trial {
    /// Healed, and still there for its trace.
    pub cluster: Cluster,
    pub command: Ending,
    pub check: Option<Ending>,
    pub report: Report,
    /// The end of what was captured, indented.
    pub output: String,
}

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

/// Dies of the signal, which is how a shell knows to end its script too.
pub(super) fn die_of(signal: Signal) -> ExitCode {
    suffer(signal);
    Ending::Killed(signal.as_raw()).status().into()
}

impl Trial {
    pub(super) fn hold(
        supervisor: &mut Supervisor,
        mut builder: Builder,
        judge: &Judge,
        witness: Option<Witness>,
    ) -> Result<Self, Abort> {
        builder.client = Client::Running;
        let cluster = builder.start()?;
        let played = Stage::new(supervisor, &cluster, judge).and_then(|stage| stage.play(witness));
        if let Err(failure) = cluster.hub.step(|_| ()) {
            // Its drop would panic over the same failure.
            std::mem::forget(cluster);
            return Err(failure.into());
        }
        let (command, check, output) = played?;
        let mut report = cluster.report_with(judge.identity.clone());
        for (topic, count) in &judge.expect {
            report.expect(topic, *count);
        }
        Ok(Self {
            cluster,
            command,
            check,
            report,
            output,
        })
    }
}

/// What the commands of one run share. Nothing of it outlasts the drop.
struct Stage<'a> {
    supervisor: &'a mut Supervisor,
    cluster: &'a Cluster,
    judge: &'a Judge,
    folder: PathBuf,
    output: Option<File>,
    /// What `--before` left running, such as a database.
    background: Option<Group>,
    strays: Strays,
}

impl<'a> Stage<'a> {
    fn new(
        supervisor: &'a mut Supervisor,
        cluster: &'a Cluster,
        judge: &'a Judge,
    ) -> Result<Self, Abort> {
        let io = |error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot make a temporary folder: {error}"),
            )
        };
        let output = (supervisor.mode == Mode::Captured)
            .then(tempfile::tempfile)
            .transpose()
            .map_err(io)?;
        let folder = tempfile::Builder::new()
            .prefix("klamm-")
            .permissions(owner_only())
            .tempdir()
            .map_err(io)?
            .keep();
        Ok(Self {
            supervisor,
            cluster,
            judge,
            strays: Strays::of(&folder),
            folder,
            output,
            background: None,
        })
    }

    fn play(mut self, witness: Option<Witness>) -> Result<(Ending, Option<Ending>, String), Abort> {
        let hub = &self.cluster.hub;
        hub.step(|server| (server.faults.armed, server.faults.witness) = (false, witness))?;
        if let Some(before) = &self.judge.before {
            let ending = self.shell(before)?;
            if let Some(signal) = self.supervisor.interrupted {
                return Err(Abort::Interrupted(signal));
            }
            if ending != Ending::SUCCESS {
                self.tail().lines().for_each(super::say);
                return Err(Error::invalid(format!("--before {ending}")).into());
            }
            self.strays.spare();
        }
        hub.step(|server| server.faults.armed = true)?;
        let command = self.command()?;
        hub.step(|server| {
            server.faults.armed = false;
            server.heal();
        })?;
        // A service that shuts down in good order on a signal has done its work, and is checked like any other.
        let cut_short = self.supervisor.interrupted.is_some()
            && (command != Ending::SUCCESS || self.supervisor.mode == Mode::Captured);
        let check = self.judge.check.as_ref().filter(|_| !cut_short);
        let check = check.map(|check| self.shell(check)).transpose()?;
        Ok((command, check, self.tail()))
    }

    fn command(&mut self) -> Result<Ending, Abort> {
        let (hub, deadline, mut restarts) =
            (&self.cluster.hub, self.deadline(), self.judge.restarts);
        loop {
            let older = hub.step(|server| server.newest_connection())?;
            let group = self.start(&self.judge.command)?;
            let ending = self.supervisor.wait(&group, hub, deadline)?;
            drop(group);
            self.strays.kill();
            self.drain(older);
            // A request that needs no reply can strike after its sender has gone.
            let crashed = hub.step(|server| server.client == Client::Doomed)?;
            let last = ending == Ending::TimedOut || self.supervisor.interrupted.is_some();
            let again = !last && (crashed || ending != Ending::SUCCESS && restarts > 0);
            if crashed || again {
                hub.step(|server| server.client_gone())?;
            }
            if !again {
                return Ok(ending);
            }
            restarts -= u32::from(!crashed);
            let how = if crashed { Ending::Crashed } else { ending };
            self.note(&format!("klamm: the command {how}; starting it again"));
        }
    }

    fn shell(&mut self, script: &OsStr) -> Result<Ending, Abort> {
        let hub = &self.cluster.hub;
        let older = hub.step(|server| server.newest_connection())?;
        let group = self.start(&["/bin/sh".as_ref(), "-c".as_ref(), script])?;
        let deadline = self.deadline();
        let ending = self.supervisor.wait(&group, hub, deadline)?;
        if !group.has_members() {
            self.drain(older);
        } else if self.background.is_none() {
            self.background = Some(group);
        }
        Ok(ending)
    }

    fn deadline(&self) -> Option<Instant> {
        self.judge.timeout.map(|timeout| Instant::now() + timeout)
    }

    /// With acks=0, a command can end before the cluster has read its last writes.
    fn drain(&self, older: u64) {
        let closed = self.cluster.hub.watch(|server| {
            (server.newest_connection() <= older || server.client == Client::Doomed).then_some(())
        });
        self.supervisor.await_briefly(DRAIN, closed);
    }

    fn start(&self, words: &[impl AsRef<OsStr>]) -> Result<Group, Abort> {
        let start = || {
            let mut command = Command::new(&words[0]);
            command
                .args(&words[1..])
                .env("KAFKA_BOOTSTRAP_SERVERS", self.cluster.bootstrap())
                .env("KLAMM_CONTROL", self.cluster.control())
                .env("KLAMM_TMP", &self.folder);
            if let Some(output) = &self.output {
                command
                    .stdin(Stdio::null())
                    .stdout(output.try_clone()?)
                    .stderr(output.try_clone()?);
            }
            Group::start(command)
        };
        start().map_err(|error| {
            Abort::NotStarted(format!("cannot run {:?}", words[0].as_ref()), error)
        })
    }

    fn note(&self, line: &str) {
        match self.output.as_ref() {
            Some(mut output) => drop(io::Write::write_all(
                &mut output,
                format!("{line}\n").as_bytes(),
            )),
            None => super::say(line),
        }
    }

    fn tail(&self) -> String {
        let mut bytes = Vec::new();
        let mut cut = false;
        if let Some(mut output) = self.output.as_ref() {
            let size = output.metadata().map_or(0, |file| file.len());
            cut = size > TAIL_BYTES;
            let sought = output.seek(SeekFrom::Start(size.saturating_sub(TAIL_BYTES)));
            drop(sought.and_then(|_| output.take(TAIL_BYTES).read_to_end(&mut bytes)));
        }
        let text = String::from_utf8_lossy(&bytes);
        let skipped = text.lines().count().saturating_sub(TAIL_LINES);
        let gap = (cut || skipped > 0).then_some("…");
        gap.into_iter()
            .chain(text.lines().skip(skipped))
            .flat_map(|line| ["    | ", line, "\n"])
            .collect()
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        self.background = None;
        Strays::of(&self.folder).kill();
        let removed = fs::remove_dir_all(&self.folder).or_else(|_| {
            unlock(&self.folder);
            fs::remove_dir_all(&self.folder)
        });
        if let Some(error) = removed
            .err()
            .filter(|error| error.kind() != io::ErrorKind::NotFound)
        {
            super::say(format_args!(
                "klamm: cannot remove {}: {error}",
                self.folder.display()
            ));
        }
    }
}

fn owner_only() -> Permissions {
    Permissions::from_mode(0o700)
}

/// Makes read-only folders removable. It follows no link.
fn unlock(path: &Path) {
    if path.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
        drop(fs::set_permissions(path, owner_only()));
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        entries.for_each(|entry| unlock(&entry.path()));
    }
}
