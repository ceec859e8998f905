//! A shell that cleans up after a run if klamm cannot, as after SIGKILL. It learns of that when its input ends.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use crate::model::wording::joined;

/// Each line of its input lists the process groups that there are now. `$1` is the run's folder.
const SCRIPT: &str = r#"
trap '' HUP INT QUIT TERM
groups=
while read -r line; do
    [ "$line" = done ] && exit
    groups=$line
done
for group in $groups; do kill -s KILL -- "-$group"; done
for file in $(grep -lszxF "KLAMM_TMP=$1" /proc/[0-9]*/environ); do
    stray=${file#/proc/}
    kill -s KILL "${stray%/environ}"
done
rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }
"#;

/// It is dismissed once every clone is dropped.
#[derive(Clone)]
pub(in crate::cli::processes) struct Guardian(Arc<Mutex<Sentry>>);

struct Sentry {
    shell: Child,
    groups: BTreeSet<i32>,
}

impl Guardian {
    pub(in crate::cli::processes) fn start(folder: &Path) -> io::Result<Self> {
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "klamm-guardian"])
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Whoever kills klamm may kill its whole group.
            .process_group(0)
            .spawn()?;
        let groups = BTreeSet::new();
        Ok(Self(Arc::new(Sentry { shell, groups }.into())))
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut BTreeSet<i32>) -> bool) {
        let mut sentry = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut sentry.groups);
        let line = joined(&sentry.groups, " ");
        sentry.tell(&line);
    }
}

impl Sentry {
    fn tell(&mut self, line: &str) {
        if let Some(input) = &mut self.shell.stdin {
            // The run can do without it.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl Drop for Sentry {
    fn drop(&mut self) {
        self.tell("done");
        // Another thread may have reaped it.
        let _ = self.shell.wait();
    }
}
