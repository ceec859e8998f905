//! `--exit-with-parent`.

use crate::model::error::Error;

/// Sends klamm SIGTERM once the process that started it has gone.
///
/// Linux's own signal for this comes when the parent *thread* ends, which in Java or Go may be at any time.
#[cfg(unix)]
pub(super) fn exit_with_parent() -> Result<(), Error> {
    use std::time::Duration;

    use rustix::process::{Signal, getpid, getppid, kill_process};

    const PACE: Duration = Duration::from_millis(100);
    /// For saving a trace and ending a program. SIGTERM may also be ignored.
    const GRACE: Duration = Duration::from_secs(10);

    let parent = getppid();
    let watch = move || {
        while getppid() == parent {
            std::thread::sleep(PACE);
        }
        // If it fails, the exit below follows all the same.
        let _ = kill_process(getpid(), Signal::TERM);
        std::thread::sleep(GRACE);
        std::process::exit(1);
    };
    let spawned = std::thread::Builder::new().spawn(watch).map(drop);
    spawned.map_err(|error| Error::io(format!("cannot watch the parent process: {error}")))
}

#[cfg(not(unix))]
pub(super) fn exit_with_parent() -> Result<(), Error> {
    Err(Error::invalid("--exit-with-parent needs Unix"))
}
