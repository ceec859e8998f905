//! Signals, and their dispositions.
#![expect(unsafe_code, reason = "signal dispositions have no safe interface")]

use std::future::poll_fn;
use std::task::Poll;
use std::{io, mem, ptr};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// Those that ask a process to end.
pub(super) const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
/// The others that are meant for COMMAND.
pub(super) const PASSING: [Signal; 4] = [Signal::USR1, Signal::USR2, Signal::WINCH, Signal::TSTP];

pub(super) struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// What klamm was started ignoring, as under `nohup`, stays ignored for it and its commands.
    pub(super) fn new(signals: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        let mut streams = Vec::new();
        for signal in signals {
            if signal == Signal::CHILD || !is_ignored(signal) {
                streams.push((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
            }
        }
        Ok(Self(streams))
    }

    pub(super) async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            for (signal, stream) in &mut self.0 {
                if stream.poll_recv(context).is_ready() {
                    return Poll::Ready(*signal);
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// Gives the signal's action, after which it is `new` if that is given.
fn swap_action(signal: Signal, new: Option<&libc::sigaction>) -> libc::sigaction {
    let new = new.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: all zeroes are a valid `sigaction`, both pointers outlive the call, and the only handler that is
    // ever passed in is one that this function gave out.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(signal.as_raw(), new, &mut old);
        old
    }
}

fn is_ignored(signal: Signal) -> bool {
    swap_action(signal, None).sa_sigaction == libc::SIG_IGN
}

fn with_action(signal: Signal, handler: libc::sighandler_t, work: impl FnOnce()) {
    let old = swap_action(signal, None);
    let mut new = old;
    new.sa_sigaction = handler;
    new.sa_flags = 0;
    swap_action(signal, Some(&new));
    work();
    swap_action(signal, Some(&old));
}

pub(super) fn ignoring(signal: Signal, work: impl FnOnce()) {
    with_action(signal, libc::SIG_IGN, work);
}

/// Ends or stops klamm, as the signal would have if nothing listened for it.
pub(super) fn raise(signal: Signal) {
    // SAFETY: `raise` has no preconditions.
    with_action(signal, libc::SIG_DFL, || unsafe {
        libc::raise(signal.as_raw());
    });
}
