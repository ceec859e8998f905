//! Process groups: started, reaped, and killed to the last member.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use super::exit::Exit;
use super::guardian::Guardian;

/// How long an exec is given.
const EXEC_MS: u32 = 100;

type Leaders = BTreeMap<i32, Option<WaitStatus>>;

/// The unread status of each group's leader. Any thread may reap any child, but only while it holds this lock.
fn leaders() -> MutexGuard<'static, Leaders> {
    static LEADERS: Mutex<Leaders> = Mutex::new(BTreeMap::new());
    LEADERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A command and whatever it starts. They are all dead once this is dropped.
pub(in crate::cli::processes) struct ProcessGroup(pub(super) Pid, Guardian);

impl ProcessGroup {
    pub(in crate::cli::processes) fn start(
        mut command: Command,
        guardian: &Guardian,
    ) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            // Orphans become klamm's children, so that it can find them and wait for them.
            process::set_child_subreaper(Some(process::getpid())).ok();
            super::signals::die_with_klamm(&mut command);
        }
        let mut leaders = leaders();
        let leader = Pid::from_child(&command.process_group(0).spawn()?);
        leaders.insert(leader.as_raw_pid(), None);
        guardian.change(|groups| groups.insert(leader.as_raw_pid()));
        Ok(Self(leader, guardian.clone()))
    }

    pub(in crate::cli::processes) fn signal(&self, signal: Signal) {
        process::kill_process_group(self.0, signal).ok();
    }

    pub(in crate::cli::processes) fn has_members(&self) -> bool {
        process::test_kill_process_group(self.0).is_ok()
    }

    /// Whether the leader has ended or stopped since the last call.
    pub(super) fn news(&self) -> Option<WaitStatus> {
        let mut leaders = leaders();
        reap(&mut leaders);
        leaders.get_mut(&self.0.as_raw_pid())?.take()
    }

    /// With its whole [`Family`].
    pub(in crate::cli::processes) fn freeze(&self, is_frozen: bool, strays: &Strays) {
        let signal = if is_frozen {
            Signal::STOP
        } else {
            Signal::CONT
        };
        // The search takes time in which it would go on working.
        self.signal(signal);
        Family::of(self, strays).signal(signal);
    }

    /// For a group that is not lent the terminal.
    pub(in crate::cli::processes) fn exit(&self) -> Option<Exit> {
        let news = self.news()?;
        match news.stopping_signal().and_then(Signal::from_named_raw) {
            Some(Signal::TTIN | Signal::TTOU) => Some(Exit::WantedTerminal),
            _ => Exit::of(news),
        }
    }
}

fn reap(leaders: &mut Leaders) {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
    while let Ok(Some((child, status))) = process::wait(options) {
        if let Some(unread) = leaders.get_mut(&child.as_raw_pid()) {
            *unread = Some(status);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let mut leaders = leaders();
        leaders.remove(&self.0.as_raw_pid());
        // This fails if there is no member left, or none that klamm may kill.
        if process::kill_process_group(self.0, Signal::KILL).is_ok() {
            while retry_on_intr(|| process::waitpgid(self.0, WaitOptions::empty())).is_ok() {}
        }
        self.1.change(|groups| groups.remove(&self.0.as_raw_pid()));
    }
}

/// The process groups of a command: its own, and those that it has made, as `timeout` and supervisors do.
pub(in crate::cli::processes) struct Family(Vec<Pid>);

impl Family {
    pub(in crate::cli::processes) fn of(group: &ProcessGroup, strays: &Strays) -> Self {
        let mut unvisited = Vec::from_iter(strays.unspared(&leaders()));
        unvisited.push(group.0);
        let mut groups = vec![group.0];
        while let Some(member) = unvisited.pop() {
            unvisited.extend(children(member));
            let own = process::getpgid(Some(member)).ok();
            groups.extend(own.filter(|own| *own != process::getpgrp() && !groups.contains(own)));
        }
        Self(groups)
    }

    pub(in crate::cli::processes) fn signal(&self, signal: Signal) {
        self.0
            .iter()
            .for_each(|group| _ = process::kill_process_group(*group, signal));
    }

    pub(in crate::cli::processes) fn has_members(&self) -> bool {
        reap(&mut leaders());
        self.0
            .iter()
            .any(|group| process::test_kill_process_group(*group).is_ok())
    }
}

/// The orphans of one run, which may have left their group, as daemons do. They are known by their `KLAMM_TMP`.
/// There are none to be found without `/proc`.
pub(in crate::cli::processes) struct Strays {
    marks: Vec<Vec<u8>>,
    spared_groups: Vec<Pid>,
}

impl Strays {
    pub(in crate::cli::processes) fn of(folder: &Path) -> Self {
        Self {
            marks: vec![[b"KLAMM_TMP=", folder.as_os_str().as_encoded_bytes()].concat()],
            spared_groups: Vec::new(),
        }
    }

    /// Only those of one process among several.
    pub(in crate::cli::processes) fn of_process(mut self, name: &str) -> Self {
        self.marks.push(format!("KLAMM_PROCESS={name}").into());
        self
    }

    /// Each with its group.
    fn find(&self, leaders: &Leaders) -> impl Iterator<Item = (Pid, Pid)> {
        let orphans =
            children(process::getpid()).filter(|child| !leaders.contains_key(&child.as_raw_pid()));
        orphans.filter_map(|child| {
            let environment = environment(child)?;
            let is_set = |mark: &Vec<u8>| environment.split(|byte| *byte == 0).any(|it| it == mark);
            self.marks.iter().all(is_set).then_some(())?;
            Some((child, process::getpgid(Some(child)).ok()?))
        })
    }

    /// From now on, `kill` leaves alone the groups of those that are there now.
    pub(in crate::cli::processes) fn spare(&mut self) {
        self.spared_groups = self.find(&leaders()).map(|(_, group)| group).collect();
    }

    fn unspared(&self, leaders: &Leaders) -> impl Iterator<Item = Pid> {
        let unspared = self
            .find(leaders)
            .filter(|(_, group)| !self.spared_groups.contains(group));
        unspared.map(|(stray, _)| stray)
    }

    pub(in crate::cli::processes) fn kill(&self) {
        let leaders = leaders();
        // Each death may bring new orphans.
        while let Some(stray) = self
            .unspared(&leaders)
            .find(|it| process::kill_process(*it, Signal::KILL).is_ok())
        {
            retry_on_intr(|| process::waitpid(Some(stray), WaitOptions::empty())).ok();
        }
    }
}

fn environment(child: Pid) -> Option<Vec<u8>> {
    let entry = Path::new("/proc").join(child.as_raw_pid().to_string());
    // In the middle of an exec, a process shows a program but no environment. One that has ended shows neither.
    for _ in 0..EXEC_MS {
        let variables = fs::read(entry.join("environ")).ok()?;
        if !variables.is_empty() || entry.join("exe").read_link().is_err() {
            return Some(variables);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    None
}

fn children(parent: Pid) -> impl Iterator<Item = Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid()))
        .into_iter()
        .flatten();
    let files = threads.flatten().map(|it| it.path().join("children"));
    files.flat_map(fs::read_to_string).flat_map(|list| {
        let ids = list.split_whitespace().filter_map(|id| id.parse().ok());
        Vec::from_iter(ids.filter_map(Pid::from_raw))
    })
}
