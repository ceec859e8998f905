//! What the commands of one run share: a folder, and the end of their output. Neither outlasts the run.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use super::capture::{Capture, TAIL_BYTES};
use super::supervise::Guardian;
use super::tail::Tail;
use crate::cli::console::say;
use crate::model::secrets::Secrets;

/// How much of a run's output is shown.
const TAIL_LINES: usize = 30;

pub(super) struct Scratch {
    pub folder: PathBuf,
    /// The file of the brokers' CA, if they have one.
    pub ca: Option<PathBuf>,
    /// `None` if the commands write to klamm's own streams.
    output: Option<Tail>,
    pub guardian: Guardian,
}

impl Scratch {
    pub(super) fn new(captures: bool, ca_pem: Option<&str>) -> io::Result<Self> {
        let mut folder = tempfile::Builder::new();
        folder
            .prefix("klamm-")
            .permissions(Permissions::from_mode(0o700));
        let folder = folder.tempdir()?;
        // Hidden, so that `rm $KLAMM_TMP/*` spares it.
        let ca = folder.path().join(".klamm-ca.pem");
        let ca = ca_pem
            .map(|pem| fs::write(&ca, pem).map(|()| ca))
            .transpose()?;
        // The folder's own removal would need a file too.
        let guardian =
            Guardian::start(folder.path()).inspect_err(|_| _ = fs::remove_dir(&folder))?;
        Ok(Self {
            folder: folder.keep(),
            ca,
            output: captures.then(|| Tail::new(TAIL_BYTES)),
            guardian,
        })
    }

    /// Leads a command's output to the run's, through `capture`. To klamm's own streams it goes directly, unless it
    /// `is_read`.
    pub(super) fn connect(
        &self,
        command: &mut Command,
        capture: &Capture,
        is_read: bool,
    ) -> io::Result<()> {
        if let Some(output) = &self.output {
            capture.enclose(command, output.clone())?;
        } else if is_read {
            command.stdout(capture.pipe_to(io::stdout())?);
            command.stderr(capture.pipe_to(io::stderr())?);
        }
        Ok(())
    }

    /// Puts a line of klamm's among the commands' output.
    pub(super) fn note(&self, line: &str) {
        match &self.output {
            Some(output) => output.add(format!("{line}\n").as_bytes()),
            None => say(line),
        }
    }

    /// The end of all that was captured, indented.
    pub(super) fn tail(&self, secrets: &Secrets) -> String {
        let Some(output) = &self.output else {
            return String::new();
        };
        let text = output.text(secrets);
        let skipped = text.lines().count().saturating_sub(TAIL_LINES);
        let gap = (output.is_cut() || skipped > 0).then_some("…");
        let lines = gap.into_iter().chain(text.lines().skip(skipped));
        lines.flat_map(|line| ["    | ", line, "\n"]).collect()
    }
}
