//! One process among several, through all its lives.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::cli::processes::capture::Capture;
use crate::cli::processes::launch::{Abort, DRAIN, Launcher};
use crate::cli::processes::supervise::ProcessGroup;
use crate::model::kafka::ProcessId;
use crate::model::process::Process;

pub(super) struct Member<'a> {
    pub id: ProcessId,
    pub process: &'a Process,
    words: Vec<&'a OsStr>,
    pub group: Option<ProcessGroup>,
    /// Until then it is not started again.
    pub due: Option<Instant>,
    pub is_frozen: bool,
    /// When it gets SIGKILL, if it has had SIGTERM.
    grace_ends: Option<Instant>,
    /// That of its latest life.
    pub output: Capture,
}

impl<'a> Member<'a> {
    pub(super) fn new(id: ProcessId, process: &'a Process, words: Vec<&'a OsStr>) -> Self {
        Self {
            id,
            process,
            words,
            group: None,
            due: None,
            is_frozen: false,
            grace_ends: None,
            output: Capture::new(None),
        }
    }

    pub(super) fn start(&mut self, launcher: Launcher<'_>) -> Result<(), Abort> {
        self.output = Capture::new(Some(&self.process.name));
        let group = launcher.start(&self.words, Some(self.id), |command| {
            self.equip(command, launcher)
        })?;
        self.group = Some(group);
        self.due = None;
        self.is_frozen = false;
        self.grace_ends = None;
        Ok(())
    }

    fn equip(&self, command: &mut Command, launcher: Launcher<'_>) -> io::Result<()> {
        command.env("KLAMM_PROCESS", &self.process.name);
        if let Some((_, instance)) = self.process.instance {
            command
                .env("KLAMM_INSTANCE", instance.to_string())
                .stdin(Stdio::null());
        }
        launcher.scratch.connect(command, &self.output, true)
    }

    /// Sends it SIGTERM the first time. Gives whether it has ended, or `None` while its grace lasts.
    pub(super) fn stop(&mut self, grace: Duration) -> Option<bool> {
        let Some(group) = &self.group else {
            return Some(true);
        };
        let latest = Instant::now() + grace;
        let grace_ends = self.grace_ends.get_or_insert_with(|| {
            group.signal_all(Signal::TERM);
            group.signal_all(Signal::CONT);
            latest
        });
        *grace_ends = latest.min(*grace_ends);
        // A shell dies at once, and leaves its command to shut down.
        let has_ended = !group.has_members();
        (has_ended || *grace_ends <= Instant::now()).then_some(has_ended)
    }

    /// Kills what is left of it, and waits for its last requests and its last words.
    pub(super) fn bury(&mut self, launcher: Launcher<'_>) {
        (self.group, self.due) = (None, None);
        launcher.host.cluster.drain(self.id, 0, DRAIN);
        self.output.drain();
    }
}
