//! What passes from a parent to its child, where std has no safe call for it.
#![expect(
    unsafe_code,
    reason = "`pre_exec` and inherited descriptors have no safe interface"
)]

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Resource, setrlimit};

use crate::cli::open_files;

/// The child inherits these descriptors, which must stay open until it is spawned, and the user's own `ulimit -n`.
pub(super) fn bequeath(command: &mut Command, descriptors: [RawFd; 2]) {
    let limit = open_files::given_limit();
    let prepare = move || {
        for descriptor in descriptors {
            // SAFETY: the caller keeps it open.
            fcntl_setfd(
                unsafe { BorrowedFd::borrow_raw(descriptor) },
                FdFlags::empty(),
            )?;
        }
        Ok(setrlimit(Resource::Nofile, limit)?)
    };
    // SAFETY: between fork and exec this makes only system calls, and neither locks nor allocates.
    unsafe { command.pre_exec(prepare) };
}

/// Takes a descriptor from [`bequeath`], once, and keeps it from further children. `None` if it is not open.
pub(super) fn inherited(descriptor: RawFd) -> Option<OwnedFd> {
    // SAFETY: this changes only a flag, and fails for a number that is no open descriptor.
    let is_open = unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) } == 0;
    // SAFETY: the process has just started, and nothing in it owns a descriptor above those of the standard streams.
    (is_open && descriptor > 2).then(|| unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// SIGKILL cannot be passed on, so the kernel does it.
#[cfg(target_os = "linux")]
pub(super) fn die_with_parent(command: &mut Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};

    let arm = || Ok(set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: between fork and exec this makes one system call, and neither locks nor allocates.
    unsafe { command.pre_exec(arm) };
}
