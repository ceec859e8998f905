//! Looks after a command until it ends: its signals, its terminal and its time.

mod group;
mod signals;
mod terminal;

use std::process::ExitCode;
use std::time::Duration;
use std::{fmt, io};

use rustix::process::{Signal, WaitStatus, getpid, kill_current_process_group, kill_process};
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep_until};

pub(super) use self::group::{ProcessGroup, Strays};
use self::signals::{ENDING, PASSING, Signals, raise};
use self::terminal::Foreground;
use crate::model::error::Error;
use crate::sweep::run::{Ending, Host};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Exited(i32),
    Killed(i32),
    TimedOut,
    /// `crash-client` has struck.
    Crashed,
    WantedTerminal,
}

impl Exit {
    pub(super) const SUCCESS: Self = Self::Exited(0);

    fn of(status: WaitStatus) -> Option<Self> {
        let killed = status.terminating_signal().map(Self::Killed);
        status.exit_status().map(Self::Exited).or(killed)
    }

    /// As a shell would give it.
    pub(super) fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status as u8,
            Self::Killed(signal) => 128 + signal as u8,
            Self::TimedOut => 124,
            Self::Crashed | Self::WantedTerminal => 1,
        }
    }

    /// `output` is the end of what the process wrote.
    pub(super) fn ending(self, output: String) -> Ending {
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
                f.write_str("asked for the terminal, which a sweep does not share")
            }
        }
    }
}

/// That is how a shell knows to end its script too.
pub(super) fn exit_by_signal(signal: Signal) -> ExitCode {
    raise(signal);
    Exit::Killed(signal.as_raw()).status().into()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// klamm's input, output, terminal and signals are the command's.
    Transparent,
    /// The command has no input, its output is kept, and a signal to klamm ends it.
    Captured,
}

pub(super) struct Supervisor {
    pub mode: Mode,
    /// The signal that has asked klamm to end.
    pub interrupted: Option<Signal>,
    signals: Signals,
    runtime: Runtime,
}

impl Supervisor {
    /// From here on, no signal ends klamm before it has cleaned up.
    pub(super) fn new(mode: Mode) -> Result<Self, Error> {
        let start = || -> io::Result<Self> {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let passing = PASSING.into_iter().filter(|_| mode == Mode::Transparent);
            let signals = {
                let _context = runtime.enter();
                Signals::new(ENDING.into_iter().chain(passing).chain([Signal::CHILD]))?
            };
            Ok(Self {
                mode,
                interrupted: None,
                signals,
                runtime,
            })
        };
        start().map_err(|error| Error::io(format!("cannot wait for signals: {error}")))
    }

    /// Waits for the group's leader to end, or for a reason to kill it. Dropping the group does that.
    pub(super) fn wait(
        &mut self,
        group: &ProcessGroup,
        host: &Host<'_>,
        mut deadline: Option<Instant>,
    ) -> Result<Exit, Error> {
        let Self {
            mode,
            interrupted,
            signals,
            runtime,
        } = self;
        let mut foreground = None;
        // Set once the group has been asked to end.
        let mut verdict = None;
        let exit = runtime.block_on(async {
            loop {
                let news = group.news();
                if let Some(exit) = news.and_then(Exit::of) {
                    return Ok(verdict.unwrap_or(exit));
                }
                match news.and_then(|news| Signal::from_named_raw(news.stopping_signal()?)) {
                    Some(Signal::TTIN | Signal::TTOU) if *mode == Mode::Captured => {
                        return Ok(Exit::WantedTerminal);
                    }
                    Some(Signal::TTIN | Signal::TTOU) => {
                        drop(foreground.take());
                        foreground = Foreground::give_to(group.0);
                        if foreground.is_none() {
                            // In the background, klamm waits with it for `fg`.
                            kill_process(getpid(), Signal::STOP).ok();
                        }
                        group.signal(Signal::CONT);
                    }
                    // Ctrl-Z reached only the command, and is meant for the whole job.
                    Some(Signal::TSTP) if foreground.take().is_some() => {
                        kill_current_process_group(Signal::TSTP).ok();
                    }
                    _ => {}
                }
                let timer = sleep_until(deadline.unwrap_or_else(Instant::now));
                let reason = tokio::select! {
                    biased;
                    crash = host.cluster.alarm() => return crash.map(|()| verdict.unwrap_or(Exit::Crashed)),
                    signal = signals.next() => {
                        *interrupted = interrupted.or(ENDING.contains(&signal).then_some(signal));
                        match signal {
                            Signal::CHILD => continue,
                            _ if *mode == Mode::Captured => Exit::Killed(signal.as_raw()),
                            _ => {
                                pass_on(signal, group);
                                continue;
                            }
                        }
                    }
                    () = timer, if deadline.is_some() => Exit::TimedOut,
                };
                if let Some(first) = verdict.replace(reason) {
                    return Ok(first);
                }
                if reason == Exit::TimedOut {
                    host.timed_out();
                }
                pass_on(Signal::TERM, group);
                deadline = Some(Instant::now() + GRACE);
            }
        })?;
        if let Some(foreground) = foreground.filter(|_| !matches!(exit, Exit::Exited(_))) {
            foreground.restore_modes();
            drop(foreground);
            // Likewise Ctrl-C, which must also end the script that started klamm.
            if exit == Exit::Killed(Signal::INT.as_raw()) {
                *interrupted = Some(Signal::INT);
                kill_current_process_group(Signal::INT).ok();
            }
        }
        Ok(exit)
    }
}

fn pass_on(signal: Signal, group: &ProcessGroup) {
    group.signal(signal);
    if signal == Signal::TSTP {
        raise(signal);
    }
    // A stopped process would not act on it.
    if signal == Signal::TSTP || ENDING.contains(&signal) {
        group.signal(Signal::CONT);
    }
}
