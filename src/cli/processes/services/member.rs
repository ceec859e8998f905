//! One process among several, through all its lives.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::cli::processes::launch::{Abort, DRAIN, Launcher};
use crate::cli::processes::output::LabelledOutput;
use crate::cli::processes::supervise::ProcessGroup;
use crate::model::kafka::ProcessId;
use crate::model::process::Process;

pub(super) struct Member<'a> {
    pub id: ProcessId,
    pub process: &'a Process,
    words: Vec<&'a OsStr>,
    pub group: Option<ProcessGroup>,
    /// When it is to be started.
    pub due: Option<Instant>,
    pub is_frozen: bool,
    /// That of its latest life.
    pub output: LabelledOutput,
}

impl<'a> Member<'a> {
    pub(super) fn new(id: ProcessId, process: &'a Process, words: Vec<&'a OsStr>) -> Self {
        Self {
            id,
            process,
            words,
            group: None,
            due: Some(Instant::now()),
            is_frozen: false,
            output: LabelledOutput::new(&process.name),
        }
    }

    pub(super) fn start(&mut self, launcher: Launcher<'_>) -> Result<(), Abort> {
        self.output = LabelledOutput::new(&self.process.name);
        let group = launcher.start(&self.words, self.id, |command| {
            self.equip(command, launcher)
        })?;
        self.group = Some(group);
        self.due = None;
        self.is_frozen = false;
        Ok(())
    }

    fn equip(&self, command: &mut Command, launcher: Launcher<'_>) -> io::Result<()> {
        command.env("KLAMM_PROCESS", &self.process.name);
        if let Some((_, instance)) = self.process.instance {
            command
                .env("KLAMM_INSTANCE", instance.to_string())
                .stdin(Stdio::null());
        }
        let (out, err) = match &launcher.scratch.output {
            Some(captured) => {
                let pipe = self.output.pipe_to(captured.writer()?)?;
                (pipe.try_clone()?, pipe)
            }
            None => (
                self.output.pipe_to(io::stdout())?,
                self.output.pipe_to(io::stderr())?,
            ),
        };
        command.stdout(out).stderr(err);
        Ok(())
    }

    /// Kills what is left of it, and waits for its last requests and its last words.
    pub(super) fn bury(&mut self, launcher: Launcher<'_>) {
        self.group = None;
        launcher.host.cluster.drain(self.id, 0, DRAIN);
        self.output.drain();
    }
}
