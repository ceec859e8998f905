//! `klamm run` and `klamm sweep`, and the processes that they supervise. These need Unix.

mod capture;
mod dependency;
mod gradle;
mod jobs;
mod launch;
mod machine;
mod printing;
mod program;
mod repeat;
pub(super) mod run;
mod run_flags;
mod scratch;
mod services;
mod supervise;
mod surroundings;
pub(super) mod sweep;
mod tail;

pub(super) use supervise::keep;
