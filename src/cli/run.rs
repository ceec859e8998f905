//! `klamm run`.

use std::io;
use std::process::ExitCode;

use clap::Args;

use super::cluster_flags::ClusterFlags;
use super::console::say;
use super::program::{Abort, Commands};
use super::run_flags::RunFlags;
use super::supervise::{Exit, Mode, exit_by_signal};
use crate::model::error::Error;
use crate::model::wording::joined;
use crate::sweep::judge::Offence;
use crate::sweep::run::Run;

#[derive(Args)]
pub(super) struct RunArguments {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn run(RunArguments { cluster, flags }: &RunArguments) -> Result<ExitCode, Error> {
    let mut commands = Commands::new(flags, Mode::Transparent)?;
    let judge = flags.judge();
    let mut run = match Run::execute(
        &mut commands,
        cluster.builder(0),
        &judge,
        flags.timeout,
        None,
    ) {
        Ok(run) => run,
        Err(Abort::Error(error)) => return Err(error),
        Err(Abort::Interrupted(signal)) => return Ok(exit_by_signal(signal)),
        Err(Abort::NotStarted(what, error)) => {
            say(format_args!("klamm: {what}: {error}"));
            let absent = error.kind() == io::ErrorKind::NotFound;
            return Ok(if absent { 127 } else { 126 }.into());
        }
    };
    say(run.report.to_string().trim_end());
    if !run.offences.is_empty() {
        say(format_args!(
            "klamm: failed: {}",
            joined(&run.offences, "; ")
        ));
    }
    let saved = run.cluster.finish_trace(&judge.identity);
    if let Err(error) = &saved {
        say(format_args!("klamm: {error}"));
    }
    if let Some(signal) = commands.supervisor.interrupted
        && commands.check_exit.unwrap_or(commands.exit) == Exit::Killed(signal.as_raw())
    {
        return Ok(exit_by_signal(signal));
    }
    Ok(ExitCode::from(match run.offences.first() {
        Some(Offence::Command(_)) => commands.exit.status(),
        Some(offence) if offence.is_timeout() => Exit::TimedOut.status(),
        Some(_) => 3,
        None if saved.is_err() => 2,
        None => 0,
    }))
}
