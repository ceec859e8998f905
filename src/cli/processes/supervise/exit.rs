//! How a process has ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::sweep::run::Ending;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cli::processes) enum Exit {
    Exited(i32),
    Killed(i32),
    TimedOut,
    /// `crash-client` has struck.
    Crashed,
    WantedTerminal,
}

impl Exit {
    pub(in crate::cli::processes) const SUCCESS: Self = Self::Exited(0);

    pub(super) fn of(status: ExitStatus) -> Option<Self> {
        let killed = status.signal().map(Self::Killed);
        status.code().map(Self::Exited).or(killed)
    }

    /// As a shell would give it.
    pub(in crate::cli::processes) fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status as u8,
            Self::Killed(signal) => 128 + signal as u8,
            Self::TimedOut => 124,
            Self::Crashed | Self::WantedTerminal => 1,
        }
    }

    /// Whether COMMAND is started again. A crash is klamm's doing, and takes none of the `--restarts` that are `left`.
    pub(in crate::cli::processes) fn earns_a_restart(self, left: &mut u32) -> bool {
        let takes_one = self != Self::Crashed && self != Self::SUCCESS && *left > 0;
        *left -= u32::from(takes_one);
        takes_one || self == Self::Crashed
    }

    /// `output` is the end of what the process wrote.
    pub(in crate::cli::processes) fn ending(self, output: String) -> Ending {
        match self {
            Self::SUCCESS => Ending::Passed,
            Self::TimedOut => Ending::TimedOut,
            _ => Ending::Failed {
                how: self.to_string(),
                output,
            },
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Killed(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("did not end within --timeout"),
            Self::Crashed => f.write_str("was killed by crash-client"),
            Self::WantedTerminal => {
                f.write_str("asked for the terminal, which neither a sweep nor services share")
            }
        }
    }
}
