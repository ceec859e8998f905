//! `klamm run`.

use std::io;
use std::process::ExitCode;

use clap::Args;

use super::flags::ClusterFlags;
use super::judge::{self, Judge, Offence};
use super::say;
use super::supervise::{Ending, Mode, Supervisor};
use super::trial::{Abort, Trial, die_of};
use crate::Error;

#[derive(Args)]
pub(super) struct Run {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    judge: Judge,
}

pub(super) fn run(Run { cluster, judge }: &Run) -> Result<ExitCode, Error> {
    let mut supervisor = Supervisor::new(Mode::Transparent)?;
    let mut trial = match Trial::hold(&mut supervisor, cluster.builder(0), judge, None) {
        Ok(trial) => trial,
        Err(Abort::Error(error)) => return Err(error),
        Err(Abort::Interrupted(signal)) => return Ok(die_of(signal)),
        Err(Abort::NotStarted(what, error)) => {
            say(format_args!("klamm: {what}: {error}"));
            return Ok(if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            }
            .into());
        }
    };
    say(trial.report.to_string().trim_end());
    let offences = judge.verdict(&trial);
    if !offences.is_empty() {
        say(format_args!("klamm: failed: {}", judge::list(&offences)));
    }
    let saved = trial.cluster.finish_trace(&judge.identity);
    if let Err(error) = &saved {
        say(format_args!("klamm: {error}"));
    }
    if let Some(signal) = supervisor.interrupted
        && trial.check.unwrap_or(trial.command) == Ending::Killed(signal.as_raw())
    {
        return Ok(die_of(signal));
    }
    let passed = if saved.is_ok() { 0 } else { 2 };
    Ok(offences.first().map_or(passed, Offence::status).into())
}
