//! Looks after a command until it ends: its signals, its terminal and its time.

mod group;
mod signals;
mod terminal;

use std::time::Duration;
use std::{fmt, io};

use rustix::process::{Signal, WaitStatus, getpid, kill_current_process_group, kill_process};
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep_until, timeout};

pub(super) use self::group::{Group, Strays};
pub(super) use self::signals::suffer;
use self::signals::{ENDING, Listener, PASSING};
use self::terminal::Loan;
use crate::net::Hub;
use crate::{Error, ErrorKind};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Exited(i32),
    Killed(i32),
    TimedOut,
    /// `crash-client` has struck.
    Crashed,
    WantedTerminal,
}

impl Ending {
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
}

impl fmt::Display for Ending {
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
    signals: Listener,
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
                Listener::new(ENDING.into_iter().chain(passing).chain([Signal::CHILD]))?
            };
            Ok(Self {
                mode,
                interrupted: None,
                signals,
                runtime,
            })
        };
        start()
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot wait for signals: {error}")))
    }

    /// `None` if it takes longer than `limit`.
    pub(super) fn await_briefly<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        self.runtime
            .block_on(async { timeout(limit, future).await.ok() })
    }

    /// Waits for the group's leader to end, or for a reason to kill it. Dropping the group does that.
    pub(super) fn wait(
        &mut self,
        group: &Group,
        hub: &Hub,
        mut deadline: Option<Instant>,
    ) -> Result<Ending, Error> {
        let Self {
            mode,
            interrupted,
            signals,
            runtime,
        } = self;
        let mut loan = None;
        // Set once the group has been asked to end.
        let mut verdict = None;
        let ending = runtime.block_on(async {
            loop {
                let news = group.news();
                if let Some(ending) = news.and_then(Ending::of) {
                    return Ok(verdict.unwrap_or(ending));
                }
                match news.and_then(|news| Signal::from_named_raw(news.stopping_signal()?)) {
                    Some(Signal::TTIN | Signal::TTOU) if *mode == Mode::Captured => {
                        return Ok(Ending::WantedTerminal);
                    }
                    Some(Signal::TTIN | Signal::TTOU) => {
                        drop(loan.take());
                        loan = Loan::to(group.0);
                        if loan.is_none() {
                            // In the background, klamm waits with it for `fg`.
                            kill_process(getpid(), Signal::STOP).ok();
                        }
                        group.signal(Signal::CONT);
                    }
                    // Ctrl-Z reached only the command, and is meant for the whole job.
                    Some(Signal::TSTP) if loan.take().is_some() => {
                        kill_current_process_group(Signal::TSTP).ok();
                    }
                    _ => {}
                }
                let reason = tokio::select! {
                    biased;
                    crash = hub.crash() => return crash.map(|()| verdict.unwrap_or(Ending::Crashed)),
                    signal = signals.next() => {
                        *interrupted = interrupted.or(ENDING.contains(&signal).then_some(signal));
                        match signal {
                            Signal::CHILD => continue,
                            _ if *mode == Mode::Captured => Ending::Killed(signal.as_raw()),
                            _ => {
                                pass_on(signal, group);
                                continue;
                            }
                        }
                    }
                    () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => Ending::TimedOut,
                };
                if let Some(first) = verdict.replace(reason) {
                    return Ok(first);
                }
                pass_on(Signal::TERM, group);
                deadline = Some(Instant::now() + GRACE);
            }
        })?;
        if let Some(loan) = loan.filter(|_| !matches!(ending, Ending::Exited(_))) {
            loan.restore_modes();
            drop(loan);
            // Likewise Ctrl-C, which must also end the script that started klamm.
            if ending == Ending::Killed(Signal::INT.as_raw()) {
                *interrupted = Some(Signal::INT);
                kill_current_process_group(Signal::INT).ok();
            }
        }
        Ok(ending)
    }
}

fn pass_on(signal: Signal, group: &Group) {
    group.signal(signal);
    if signal == Signal::TSTP {
        suffer(signal);
    }
    // A stopped process would not act on it.
    if signal == Signal::TSTP || ENDING.contains(&signal) {
        group.signal(Signal::CONT);
    }
}
