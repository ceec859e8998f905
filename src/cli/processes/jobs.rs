//! How many runs go at a time.

use std::num::NonZeroUsize;
use std::str::FromStr;

use rustix::process::{Resource, getrlimit};

use super::machine::{Machine, cores};
use crate::cli::console::say;
use crate::sweep::dispatch::{Room, Unmeasured};

/// Even where runs only wait, there are no more than so many for each core.
const MOST_PER_CORE: usize = 16;
/// What klamm may hold open for one process of a run.
const FILES_PER_PROCESS: u64 = 64;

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
            Self::Auto if Machine::new("/".into()).runnable().is_none() => room.min(2 * cores()),
            Self::Auto => room.min(MOST_PER_CORE * cores()),
        }
    }

    pub(super) fn room(self) -> Box<dyn Room> {
        match self {
            Self::Fixed(_) => Box::new(Unmeasured),
            Self::Auto => Box::new(Machine::new("/".into())),
        }
    }
}
