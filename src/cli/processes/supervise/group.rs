//! A command under its keeper: started, watched, and killed to the last descendant.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{self, Pid, Signal};

use super::exit::Exit;
use super::family::Family;
use super::guardian::Guardian;
use super::{keeper, unchecked};

/// A command and whatever it starts. They are all dead once this is dropped.
pub(in crate::cli::processes) struct ProcessGroup {
    pub(super) leader: Pid,
    keeper: Child,
    socket: UnixStream,
}

fn read_number(mut socket: &UnixStream) -> io::Result<i32> {
    let mut number = [0; 4];
    socket.read_exact(&mut number)?;
    Ok(i32::from_ne_bytes(number))
}

impl ProcessGroup {
    /// `equip` gives the command its streams and its environment.
    pub(in crate::cli::processes) fn start(
        words: &[impl AsRef<OsStr>],
        guardian: &Guardian,
        equip: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (socket, keepers_end) = UnixStream::pair()?;
        let mut command = match cfg!(target_os = "linux") {
            // This outlasts a rebuild of the binary, and is spared by `killall -9 klamm`.
            true => Command::new("/proc/self/exe"),
            false => Command::new(std::env::current_exe()?),
        };
        let inherited = [keepers_end.as_fd(), guardian.as_fd()].map(|it| it.as_raw_fd());
        command
            .arg(keeper::NAME)
            .args(inherited.map(|it| it.to_string()))
            .args(words)
            // Whoever kills klamm may kill its whole group.
            .process_group(0);
        equip(&mut command)?;
        unchecked::bequeath(&mut command, inherited);
        let mut keeper = command.spawn()?;
        drop((command, keepers_end));
        let started = read_number(&socket).and_then(|number| {
            socket.set_nonblocking(true)?;
            Pid::from_raw(number.max(0)).ok_or(io::Error::from_raw_os_error(-number))
        });
        match started {
            Ok(leader) => Ok(Self {
                leader,
                keeper,
                socket,
            }),
            Err(error) => {
                drop(socket);
                keeper.wait().and(Err(error))
            }
        }
    }

    fn family(&self) -> Family {
        Family {
            keeper: Pid::from_child(&self.keeper),
            leader: self.leader,
        }
    }

    /// To the leader's process group, as a terminal would.
    pub(in crate::cli::processes) fn signal(&self, signal: Signal) {
        process::kill_process_group(self.leader, signal).ok();
    }

    /// Also to the groups that it has made, as `timeout` and supervisors do, and to its daemons.
    pub(in crate::cli::processes) fn signal_all(&self, signal: Signal) {
        self.family().signal(signal);
    }

    pub(in crate::cli::processes) fn has_members(&self) -> bool {
        self.family().has_members()
    }

    /// Whether any member is in the leader's own group, and so is no daemon.
    pub(in crate::cli::processes) fn has_jobs(&self) -> bool {
        process::test_kill_process_group(self.leader).is_ok()
    }

    /// Whether the leader has ended or stopped since the last call. No call follows the news of its end.
    pub(super) fn news(&self) -> Option<ExitStatus> {
        let mut latest = None;
        while latest.and_then(Exit::of).is_none() {
            match read_number(&self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // A keeper that is killed takes the leader with it.
                read => latest = Some(ExitStatus::from_raw(read.unwrap_or(Signal::KILL.as_raw()))),
            }
        }
        latest
    }

    pub(in crate::cli::processes) fn freeze(&self, is_frozen: bool) {
        let signal = if is_frozen {
            Signal::STOP
        } else {
            Signal::CONT
        };
        // The search takes time in which it would go on working.
        self.signal(signal);
        self.signal_all(signal);
    }

    /// For a group that is not lent the terminal.
    pub(in crate::cli::processes) fn exit(&self) -> Option<Exit> {
        let news = self.news()?;
        match news.stopped_signal().and_then(Signal::from_named_raw) {
            Some(Signal::TTIN | Signal::TTOU) => Some(Exit::WantedTerminal),
            _ => Exit::of(news),
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Both fail only if the keeper has gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.keeper.wait();
    }
}
