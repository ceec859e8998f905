//! `--until`, run again and again while the services work.

use std::ffi::OsStr;
use std::io;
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
        let Some((group, mut output, started)) = self.running.take() else {
            if Instant::now() >= self.due {
                self.start(launcher)?;
            }
            return Ok(false);
        };
        let Some(exit) = group.exit() else {
            self.running = Some((group, output, started));
            return Ok(false);
        };
        self.due = Instant::now() + started.elapsed().clamp(PAUSES[0], PAUSES[1]);
        drop(group);
        self.output = match exit {
            Exit::SUCCESS => String::new(),
            _ => output.drain().text(&launcher.host.secrets),
        };
        if matches!(exit, Exit::Exited(status) if NOT_RUN.contains(&status)) {
            return Err(Error::invalid(format!("--until {exit}: {}", self.output.trim())).into());
        }
        Ok(exit == Exit::SUCCESS)
    }

    fn start(&mut self, launcher: Launcher<'_>) -> Result<(), Abort> {
        let output = Capture::new(None);
        let group = launcher.start(&shell(self.script), None, |command| {
            output.enclose(command, io::sink())
        })?;
        self.running = Some((group, output, Instant::now()));
        Ok(())
    }
}
