//! The terminal. A command has a process group of its own, so the kernel stops it when it first uses the terminal.
//! Only then is it lent out, and until then Ctrl-C and the rest of a pipeline work as they do without klamm.

use std::fs::File;

use rustix::process::{Pid, Signal, getpgrp};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};

use super::signals;

/// The terminal's foreground, lent to a command until this is dropped.
pub(super) struct Foreground {
    terminal: File,
    modes: Termios,
}

impl Foreground {
    /// `None` unless klamm is in the foreground.
    pub(super) fn give_to(group: Pid) -> Option<Self> {
        let terminal = File::open("/dev/tty").ok()?;
        let modes = tcgetattr(&terminal).ok()?;
        (tcgetpgrp(&terminal) == Ok(getpgrp()) && tcsetpgrp(&terminal, group).is_ok())
            .then(|| Self { terminal, modes })
    }

    /// For a command that was killed, and had no chance to do so itself.
    pub(super) fn restore_modes(&self) {
        signals::ignoring(Signal::TTOU, || {
            tcsetattr(&self.terminal, OptionalActions::Now, &self.modes).ok();
        });
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        signals::ignoring(Signal::TTOU, || {
            tcsetpgrp(&self.terminal, getpgrp()).ok();
        });
    }
}
