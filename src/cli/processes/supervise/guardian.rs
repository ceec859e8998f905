//! A shell that removes a run's folder, even if klamm is killed. It does so when its input ends, which is once klamm
//! and every keeper have closed that.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// `$1` is the folder. Neither `chmod -R` nor `rm` follows a link within it.
const SCRIPT: &str = r#"
trap '' HUP INT QUIT TERM
read -r _
command -p rm -rf "$1" 2>/dev/null || { command -p chmod -R u+rwx "$1"; command -p rm -rf "$1"; }
"#;

/// The folder is gone once this is dropped, which must come after the run's process groups.
pub(in crate::cli::processes) struct Guardian(Child);

impl Guardian {
    pub(in crate::cli::processes) fn start(folder: &Path) -> io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", SCRIPT, "klamm-guardian"])
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            // Whoever kills klamm may kill its whole group.
            .process_group(0)
            .spawn()
            .map(Self)
    }
}

impl AsFd for Guardian {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.stdin.as_ref().expect("it is piped").as_fd()
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        // This closes its input first. It has said what it could not remove.
        let _ = self.0.wait();
    }
}
