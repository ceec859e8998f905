//! How many runs go at a time.

use std::fs;
use std::num::NonZeroUsize;
use std::str::FromStr;

use rustix::process::{Resource, getrlimit};

use crate::cli::console::say;

/// Even where runs only wait, there are no more than so many for each core.
const MOST_PER_CORE: usize = 16;
/// What klamm may hold open for one process of a run.
const FILES_PER_PROCESS: u64 = 64;
const SPARE_MEMORY_KIB: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jobs {
    Fixed(NonZeroUsize),
    /// Another run starts whenever a core is idle.
    Auto,
}

impl FromStr for Jobs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse()
            .map(Self::Fixed)
            .or(Err("give a number from 1, or auto"))
    }
}

impl Jobs {
    pub(super) const ONE: Self = Self::Fixed(NonZeroUsize::MIN);

    /// For runs of so many processes. It says so if there are too few files for the number that was given.
    pub(super) fn most(self, processes: usize) -> usize {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = (files / FILES_PER_PROCESS / processes as u64).max(1) as usize;
        match self {
            Self::Fixed(jobs) if jobs.get() > room => {
                say(format_args!(
                    "klamm: `ulimit -Hn` allows {files} open files, which is enough for --jobs {room}"
                ));
                room
            }
            Self::Fixed(jobs) => jobs.get(),
            Self::Auto if runnable().is_none() => room.min(2 * cores()),
            Self::Auto => room.min(MOST_PER_CORE * cores()),
        }
    }

    /// Whether another run may start beside so many.
    pub(super) fn has_room(self, running: usize) -> bool {
        if self != Self::Auto {
            return true;
        }
        // In a container, the load may be that of others on other cores, so each core has a run in any case.
        let cores = cores();
        let has_idle_core = runnable().is_none_or(|threads| threads <= cores);
        running < cores
            || has_idle_core && free_memory_kib().is_none_or(|free| free > SPARE_MEMORY_KIB)
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// How many threads want a core at this moment, with the one that asks.
fn runnable() -> Option<usize> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    let (threads, _) = load.split_whitespace().nth(3)?.split_once('/')?;
    threads.parse().ok().filter(|threads| *threads > 0)
}

fn free_memory_kib() -> Option<u64> {
    let memory = fs::read_to_string("/proc/meminfo").ok()?;
    let (_, rest) = memory.split_once("MemAvailable:")?;
    rest.split_whitespace().next()?.parse().ok()
}
