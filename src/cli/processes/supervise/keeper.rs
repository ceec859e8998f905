//! The process between klamm and each command. The command's orphans become its children, so all that a command has
//! started is known by ancestry, whatever it does to its group, its session or its environment.
//!
//! It sends klamm numbers: the command's id or the negated error of its start, and then each of its wait statuses.
//! When klamm closes their socket, or dies, it kills its descendants.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::io::AsyncReadExt;

use super::family::Family;
use super::signals::{ENDING, Signals};
use super::unchecked;

/// The first argument of a keeper. The next two are the descriptors that it inherits, and the rest is the command.
pub(super) const NAME: &str = "--keep";
/// Between two rounds of killing, unless a child dies first.
const PACE: Duration = Duration::from_millis(5);

/// `None` unless this process was started as one.
pub(in crate::cli) fn keep() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    words.next().filter(|word| word == NAME)?;
    let mut inherited = || unchecked::inherited(words.next()?.to_str()?.parse().ok()?);
    let (socket, _guardian) = (UnixStream::from(inherited()?), inherited()?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let kept = runtime.and_then(|runtime| runtime.block_on(serve(&socket, words)));
    if let Err(error) = kept {
        let code = error.raw_os_error().unwrap_or(Errno::INVAL.raw_os_error());
        tell(&socket, -code);
    }
    Some(ExitCode::SUCCESS)
}

/// Gives whether klamm is still there.
fn tell(mut socket: &UnixStream, number: i32) -> bool {
    socket.write_all(&number.to_ne_bytes()).is_ok()
}

/// Fails only if the command was not started.
async fn serve(socket: &UnixStream, mut words: impl Iterator<Item = OsString>) -> io::Result<()> {
    let klamm = process::getppid();
    let mut signals = Signals::new(ENDING.into_iter().chain([Signal::CHILD]))?;
    socket.set_nonblocking(true)?;
    let mut orders = tokio::net::UnixStream::from_std(socket.try_clone()?)?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    let mut command = Command::new(words.next().unwrap_or_default());
    #[cfg(target_os = "linux")]
    {
        process::set_child_subreaper(Some(process::getpid())).ok();
        unchecked::die_with_parent(&mut command);
    }
    let leader = Pid::from_child(&command.args(words).process_group(0).spawn()?);
    // The command's pipes must close when it ends.
    rustix::stdio::dup2_stdin(&nothing).ok();
    rustix::stdio::dup2_stdout(&nothing).ok();
    rustix::stdio::dup2_stderr(&nothing).ok();
    tell(socket, leader.as_raw_pid());

    let family = Family {
        keeper: process::getpid(),
        leader,
    };
    let pass_on = |signal| {
        let klamm = klamm.filter(|_| process::getppid() == klamm);
        klamm.inspect(|klamm| _ = process::kill_process(*klamm, signal));
    };
    let mut is_dismissed = false;
    loop {
        let has_children = loop {
            match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((child, status))) if child == leader && tell(socket, status.as_raw()) => {
                    pass_on(Signal::CHILD)
                }
                Ok(Some(_)) => {}
                other => break other.is_ok(),
            }
        };
        // What is left may belong to another user.
        if !has_children && !family.has_members() || is_dismissed && !family.signal(Signal::KILL) {
            return Ok(());
        }
        tokio::select! {
            // To a command that signals its parent, that is klamm.
            signal = signals.next() => if signal != Signal::CHILD { pass_on(signal) },
            _ = orders.read_u8(), if !is_dismissed => is_dismissed = true,
            () = tokio::time::sleep(PACE), if is_dismissed => {}
        }
    }
}
