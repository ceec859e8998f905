//! What the commands of one run share: a folder, and a file for their output. Neither outlasts the run.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::console::say;
use super::supervise::Strays;

/// How much of a run's output is shown.
const TAIL_BYTES: u64 = 8 << 10;
const TAIL_LINES: usize = 30;

pub(super) struct Scratch {
    pub folder: PathBuf,
    /// `None` if the commands write to klamm's own streams.
    pub output: Option<File>,
}

impl Scratch {
    pub(super) fn new(captures: bool) -> io::Result<Self> {
        let output = captures.then(tempfile::tempfile).transpose()?;
        let mut folder = tempfile::Builder::new();
        folder.prefix("klamm-").permissions(owner_only());
        let folder = folder.tempdir()?.keep();
        Ok(Self { folder, output })
    }

    /// Puts a line of klamm's among the commands' output.
    pub(super) fn note(&self, line: &str) {
        match self.output.as_ref() {
            Some(mut output) => _ = output.write_all(format!("{line}\n").as_bytes()),
            None => say(line),
        }
    }

    /// The end of what was captured, indented.
    pub(super) fn tail(&self) -> String {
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

impl Drop for Scratch {
    fn drop(&mut self) {
        let folder = &self.folder;
        Strays::of(folder).kill();
        let removed = fs::remove_dir_all(folder).or_else(|_| {
            unlock(folder);
            fs::remove_dir_all(folder)
        });
        if let Err(error) = removed
            && error.kind() != io::ErrorKind::NotFound
        {
            say(format!(
                "klamm: cannot remove {}: {error}",
                folder.display()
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
