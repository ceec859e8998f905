//! `--until`, run again and again while the services work.

use std::ffi::OsStr;
use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::cli::processes::capture::Capture;
use crate::cli::processes::launch::{Abort, Launcher, shell};
use crate::cli::processes::supervise::{Exit, ProcessGroup};
use crate::model::error::Error;

/// Between two tries. The pause is longer for a command that takes longer.
const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(300)];
/// The statuses with which a shell says that it could not run a command.
const NOT_RUN: [i32; 2] = [126, 127];

pub(super) struct Until<'a> {
    script: &'a OsStr,
    running: Option<(ProcessGroup, Capture, Instant)>,
    due: Instant,
    /// What it wrote when it last failed.
    pub output: String,
}

impl<'a> Until<'a> {
    pub(super) fn new(script: &'a OsStr) -> Self {
        Self {
            script,
            running: None,
            due: Instant::now(),
            output: String::new(),
        }
    }

    /// Its answer would be out of date.
    pub(super) fn cancel(&mut self) {
        self.running = None;
    }

    /// Starts it if it is due, and gives whether it has just succeeded.
    pub(super) fn poll(&mut self, launcher: Launcher<'_>) -> Result<bool, Abort> {
        let Some((group, output, started)) = &self.running else {
            if Instant::now() >= self.due {
                self.start(launcher)?;
            }
            return Ok(false);
        };
        let Some(exit) = group.exit() else {
            return Ok(false);
        };
        self.output = if exit == Exit::SUCCESS {
            String::new()
        } else {
            output.since(0)
        };
        self.due = Instant::now() + started.elapsed().clamp(PAUSES[0], PAUSES[1]);
        self.running = None;
        if matches!(exit, Exit::Exited(status) if NOT_RUN.contains(&status)) {
            return Err(Error::invalid(format!("--until {exit}: {}", self.output.trim())).into());
        }
        Ok(exit == Exit::SUCCESS)
    }

    fn start(&mut self, launcher: Launcher<'_>) -> Result<(), Abort> {
        let output = Capture::new(io::sink(), &launcher.host.secrets)
            .map_err(|error| Error::io(format!("cannot capture the output of --until: {error}")))?;
        let group = launcher.start(&shell(self.script), None, |command| {
            command
                .stdin(Stdio::null())
                .stdout(output.writer()?)
                .stderr(output.writer()?);
            Ok(())
        })?;
        self.running = Some((group, output, Instant::now()));
        Ok(())
    }
}
