//! The cores and the memory that are free, within the limits of a container.

use std::cell::Cell;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::sweep::dispatch::Room;

/// A quota of CPU is given out anew every 100 ms.
const THROTTLED: Duration = Duration::from_millis(250);
/// Enough for another run, whatever others on the machine have taken.
const AMPLE_BYTES: u64 = 4 << 30;
/// For cgroup v2 and v1: the files of the limit and of the use, and the line for what the kernel could give back.
const MEMORY: [[&str; 3]; 2] = [
    ["memory.max", "memory.current", "inactive_file"],
    [
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ],
];

pub(super) struct Machine {
    /// The folder that has `proc` and `sys`.
    root: PathBuf,
    /// The folders of klamm's cgroups, and of those above them.
    cgroups: Vec<PathBuf>,
    cores: usize,
    /// The most bytes that have been free.
    most_free: Cell<u64>,
    /// How often the quota has been used up, and when that was last seen to rise.
    throttles: Cell<(u64, Option<Instant>)>,
}

/// It heeds a quota.
pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// The first after the line's `name`, if there is one.
fn number(file: &Path, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let mut rests = text.lines().filter_map(|line| line.strip_prefix(name));
    rests.next()?.split_whitespace().next()?.parse().ok()
}

impl Machine {
    pub(super) fn new(root: PathBuf) -> Self {
        let own = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
        let mut cgroups = Vec::new();
        for (controllers, path) in own
            .lines()
            .filter_map(|it| it.split_once(':')?.1.split_once(":/"))
        {
            // A container may see the host's path, and have its own cgroup at the top.
            let top = root.join("sys/fs/cgroup").join(controllers);
            cgroups.extend(Path::new(path).ancestors().map(|it| top.join(it)));
        }
        cgroups.retain(|it| it.join("cpu.stat").exists() || it.join("memory.stat").exists());
        let machine = Self {
            root,
            cgroups,
            cores: cores(),
            most_free: Cell::new(0),
            throttles: Cell::new((u64::MAX, None)),
        };
        machine.most_free.set(machine.free_bytes().unwrap_or(0));
        machine
    }

    /// How many threads want a core at this moment, with the one that asks.
    pub(super) fn runnable(&self) -> Option<usize> {
        let load = fs::read_to_string(self.root.join("proc/loadavg")).ok()?;
        let (threads, _) = load.split_whitespace().nth(3)?.split_once('/')?;
        threads.parse().ok().filter(|threads| *threads > 0)
    }

    /// Threads that wait for a quota do not count as runnable.
    fn is_throttled(&self) -> bool {
        let counts = self
            .cgroups
            .iter()
            .filter_map(|it| number(&it.join("cpu.stat"), "nr_throttled"));
        let (count, (known, last)) = (counts.sum(), self.throttles.get());
        let last = (count > known).then(Instant::now).or(last);
        self.throttles.set((count, last));
        last.is_some_and(|it| it.elapsed() < THROTTLED)
    }

    fn free_bytes(&self) -> Option<u64> {
        let left = |folder: &Path, [limit, used, cache]: [&str; 3]| {
            let (limit, used) = (
                number(&folder.join(limit), "")?,
                number(&folder.join(used), "")?,
            );
            let cache = number(&folder.join("memory.stat"), cache).unwrap_or(0);
            Some(limit.saturating_sub(used.saturating_sub(cache)))
        };
        let limited = self
            .cgroups
            .iter()
            .flat_map(|folder| MEMORY.map(|files| left(folder, files)));
        let host = number(&self.root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib << 10);
        limited.chain([host]).flatten().min()
    }
}

impl Room for Machine {
    /// In a container, the load may be that of others on other cores, so each core has a run in any case.
    fn has_a_core(&self, working: usize) -> bool {
        working < self.cores
            || !self.is_throttled() && self.runnable().is_none_or(|threads| threads <= self.cores)
    }

    /// The runs that have just begun will grow, so a quarter stays free, and twice what a run takes.
    fn has_memory(&self, running: usize) -> bool {
        self.free_bytes().is_none_or(|free| {
            let most = self.most_free.get().max(free);
            self.most_free.set(most);
            free > AMPLE_BYTES.min(most / 4 + 2 * (most - free) / running.max(1) as u64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(root: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = root.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    fn container(files: &[(&str, &str)]) -> (tempfile::TempDir, Machine) {
        let root = tempfile::tempdir().unwrap();
        let host = [
            (
                "proc/meminfo",
                "MemTotal: 1 kB\nMemAvailable:  64000000 kB\n",
            ),
            ("proc/loadavg", "0 0 0 1/9 1"),
        ];
        write(root.path(), &[&host[..], files].concat());
        let machine = Machine::new(root.path().into());
        (root, machine)
    }

    #[test]
    fn the_tightest_limit_on_memory_counts_and_a_cache_does_not() {
        let (root, machine) = container(&[
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("sys/fs/cgroup/pod/job/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/job/memory.stat", ""),
            ("sys/fs/cgroup/pod/memory.max", "1000\n"),
            ("sys/fs/cgroup/pod/memory.current", "700\n"),
            (
                "sys/fs/cgroup/pod/memory.stat",
                "active_file 1\ninactive_file 700\n",
            ),
        ]);
        assert_eq!(machine.free_bytes(), Some(1000));
        write(
            root.path(),
            &[("sys/fs/cgroup/pod/memory.current", "1200\n")],
        );
        assert!(machine.has_memory(10) && !machine.has_memory(2));

        let (_root, version_1) = container(&[
            ("proc/self/cgroup", "4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "500\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "300\n"),
            (
                "sys/fs/cgroup/memory/memory.stat",
                "inactive_file 0\ntotal_inactive_file 100\n",
            ),
        ]);
        assert_eq!(version_1.free_bytes(), Some(300));
        assert_eq!(container(&[]).1.free_bytes(), Some(64_000_000 << 10));
    }

    #[test]
    fn no_core_is_idle_while_the_quota_is_used_up() {
        let (root, machine) = container(&[
            ("proc/self/cgroup", "0::/\n"),
            ("sys/fs/cgroup/cpu.stat", "nr_throttled 7\n"),
        ]);
        assert!(machine.has_a_core(cores()));
        write(
            root.path(),
            &[("sys/fs/cgroup/cpu.stat", "nr_throttled 8\n")],
        );
        assert!(!machine.has_a_core(cores()) && machine.has_a_core(0));
    }
}
