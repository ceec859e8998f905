//! What the commands of one run share: a folder, and the end of their output. Neither outlasts the run.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::capture::{Capture, TAIL_BYTES};
use super::supervise::Guardian;
use crate::cli::console::say;
use crate::model::secrets::Secrets;

/// How much of a run's output is shown.
const TAIL_LINES: usize = 30;

pub(super) struct Scratch {
    pub folder: PathBuf,
    /// The file of the brokers' CA, if they have one.
    pub ca: Option<PathBuf>,
    /// `None` if the commands write to klamm's own streams.
    pub output: Option<Capture>,
    pub guardian: Guardian,
}

impl Scratch {
    pub(super) fn new(captures: bool, ca_pem: Option<&str>, secrets: &Secrets) -> io::Result<Self> {
        let output = captures
            .then(|| Capture::new(io::sink(), secrets))
            .transpose()?;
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
            output,
            guardian,
        })
    }

    /// Puts a line of klamm's among the commands' output.
    pub(super) fn note(&self, line: &str) {
        match &self.output {
            Some(output) => output.add(&format!("{line}\n")),
            None => say(line),
        }
    }

    /// How much has been captured.
    pub(super) fn position(&self) -> u64 {
        self.output.as_ref().map_or(0, Capture::position)
    }

    /// The end of what was captured after `position`.
    pub(super) fn since(&self, position: u64) -> String {
        let captured = self.output.as_ref();
        captured.map(|it| it.since(position)).unwrap_or_default()
    }

    /// The end of all that was captured, indented.
    pub(super) fn tail(&self) -> String {
        let text = self.since(0);
        let skipped = text.lines().count().saturating_sub(TAIL_LINES);
        let gap = (self.position() > TAIL_BYTES as u64 || skipped > 0).then_some("…");
        let lines = gap.into_iter().chain(text.lines().skip(skipped));
        lines.flat_map(|line| ["    | ", line, "\n"]).collect()
    }
}
