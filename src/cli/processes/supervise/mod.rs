//! Looks after a command until it ends: its signals, its terminal and its time.

mod exit;
mod family;
mod group;
mod guardian;
mod keeper;
mod signals;
mod terminal;
mod unchecked;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_current_process_group, kill_process};
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep, sleep_until};

pub(super) use self::exit::Exit;
pub(super) use self::group::ProcessGroup;
pub(super) use self::guardian::Guardian;
pub(in crate::cli) use self::keeper::keep;
use self::signals::{ENDING, PASSING, Signals, raise};
use self::terminal::Foreground;
use crate::model::error::Error;
use crate::model::process::Condition;
use crate::sweep::host::Host;

/// Between SIGTERM and SIGKILL.
pub(super) const GRACE: Duration = Duration::from_secs(2);

/// How often it is asked whether the sweep still wants the run.
const HEED: Duration = Duration::from_millis(100);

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

    /// Waits for at most `longest`: until a signal comes, or the conditions of the processes are not the `known` ones.
    /// Gives the signal if it is meant for the processes.
    pub(super) fn pause(
        &mut self,
        host: &Host<'_>,
        known: &[Condition],
        longest: Duration,
    ) -> Result<Option<Signal>, Error> {
        host.go_on()?;
        let signal = self.runtime.block_on(async {
            tokio::select! {
                biased;
                signal = self.signals.next() => Ok(Some(signal)),
                conditions = host.cluster.alarm(known) => conditions.map(|_| None),
                () = sleep(longest) => Ok(None),
            }
        })?;
        self.interrupted = self.interrupted.or(signal.filter(|it| ENDING.contains(it)));
        Ok(signal.filter(|it| PASSING.contains(it)))
    }

    /// Waits for the group's leader to end, or for a reason to kill it. Dropping the group does that.
    /// It is frozen, thawed and killed with the first process.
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
        let mut conditions = vec![Condition::Running];
        let exit: Result<Exit, Error> = runtime.block_on(async {
            loop {
                let news = group.news();
                if let Some(exit) = news.and_then(Exit::of) {
                    return Ok(verdict.unwrap_or(exit));
                }
                match news.and_then(|news| Signal::from_named_raw(news.stopped_signal()?)) {
                    Some(Signal::TTIN | Signal::TTOU) if *mode == Mode::Captured => {
                        return Ok(Exit::WantedTerminal);
                    }
                    Some(Signal::TTIN | Signal::TTOU) => {
                        drop(foreground.take());
                        foreground = Foreground::give_to(group.leader);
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
                    news = host.cluster.alarm(&conditions) => {
                        let (was_frozen, news) = (conditions[0].is_frozen(), news?);
                        conditions = news;
                        match conditions[0] {
                            Condition::Crashed => return Ok(verdict.unwrap_or(Exit::Crashed)),
                            now if now.is_frozen() != was_frozen => group.freeze(now.is_frozen()),
                            _ => {}
                        }
                        continue;
                    }
                    signal = signals.next() => {
                        *interrupted = interrupted.or(ENDING.contains(&signal).then_some(signal));
                        match signal {
                            Signal::CHILD => continue,
                            _ if *mode == Mode::Captured => Exit::Killed(signal.as_raw()),
                            _ => {
                                pass_on(signal, &[group]);
                                continue;
                            }
                        }
                    }
                    () = sleep(HEED), if *mode == Mode::Captured => {
                        host.go_on()?;
                        continue;
                    }
                    () = timer, if deadline.is_some() => Exit::TimedOut,
                };
                if let Some(first) = verdict.replace(reason) {
                    return Ok(first);
                }
                if reason == Exit::TimedOut {
                    host.timed_out();
                }
                pass_on(Signal::TERM, &[group]);
                deadline = Some(Instant::now() + GRACE);
            }
        });
        let exit = exit?;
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

/// Ctrl-Z stops klamm too, until it is continued.
pub(super) fn pass_on(signal: Signal, groups: &[&ProcessGroup]) {
    groups.iter().for_each(|group| group.signal(signal));
    if signal == Signal::TSTP {
        raise(signal);
    }
    // A stopped process would not act on it.
    if signal == Signal::TSTP || ENDING.contains(&signal) {
        groups.iter().for_each(|group| group.signal(Signal::CONT));
    }
}
