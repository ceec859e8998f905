//! `klamm run`.

use std::io;
use std::process::ExitCode;

use clap::Args;

use super::launch::Abort;
use super::program::Commands;
use super::run_flags::RunFlags;
use super::supervise::{Exit, Mode, exit_by_signal};
use crate::cli::cluster_flags::ClusterFlags;
use crate::cli::console::say;
use crate::model::error::Error;
use crate::model::wording::escape;
use crate::observe::finding::FindingKind;
use crate::sweep;
use crate::sweep::run::{Program, Reminder, Run};
use crate::sweep::verdict::{Culprit, Verdict};

#[derive(Args)]
pub(in crate::cli) struct RunArguments {
    /// First make two clean runs, and hold this one to what they have in common, as a sweep does
    #[arg(long)]
    compare: bool,
    /// If COMMAND fails once a fault has struck, judge only what it has written, as a sweep does under some faults
    #[arg(long)]
    may_give_up: bool,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub(in crate::cli) fn run(arguments: &RunArguments) -> Result<ExitCode, Error> {
    match arguments.carry_out() {
        Ok(status) => Ok(status.into()),
        Err(Abort::Error(error)) => Err(error),
        Err(Abort::Interrupted(signal)) => Ok(exit_by_signal(signal)),
        Err(Abort::NotStarted(what, error)) => {
            say(format_args!("klamm: {what}: {error}"));
            let absent = error.kind() == io::ErrorKind::NotFound;
            Ok(if absent { 127 } else { 126 }.into())
        }
    }
}

impl RunArguments {
    fn carry_out(&self) -> Result<u8, Abort> {
        let mut setup = self.flags.setup(&self.cluster);
        if self.may_give_up {
            setup
                .excusing_rules
                .extend(1..=setup.cluster.faults.len() as u64);
        }

        let mut judge = self.flags.judging.judge();
        if self.compare {
            let mut commands = Commands::new(&self.flags, Mode::Captured)?;
            judge = sweep::compare(&mut commands, &mut setup, &judge, &|line| say(line))?;
        } else if judge.deny.contains(&FindingKind::Reordered) {
            say("klamm: reordered is found only with --compare");
        }
        let trace = setup.cluster.trace.as_deref();
        let mut commands = Commands::new(&self.flags, Mode::Transparent)?;
        commands.quotes_check = trace.is_some_and(|path| path.extension() == Some("html".as_ref()));
        // A command says for itself how it stands, but only klamm knows why it does not stop the services.
        let reminder = setup.services.as_ref().map(|_| Reminder {
            after: sweep::SERVICES_OVERDUE,
            say: &|line| say(format_args!("klamm: {}", escape(line))),
        });
        let run = Run::execute(&mut commands, &setup, reminder)?;
        run.caveats
            .iter()
            .for_each(|note| say(format_args!("klamm: {note}")));
        let verdict = run.verdict(&judge);
        if run.gave_up {
            say(format_args!(
                "klamm: the command gave up: it {}. Nothing counts as missing, and no --check is run",
                commands.exit
            ));
        }
        if self.compare && !run.is_comparable(&judge) {
            say(
                "klamm: the cleaner may have changed the input, so the run is not compared with the clean runs",
            );
        }
        explain(&verdict);
        let saved = trace.map(|path| run.save_trace(path, commands.name(), &judge, &verdict));
        let saved = saved.transpose();
        if let Err(error) = &saved {
            say(format_args!("klamm: {error}"));
        }
        if let Some(signal) = commands.supervisor.interrupted
            && commands.check_exit.unwrap_or(commands.exit) == Exit::Killed(signal.as_raw())
        {
            return Err(Abort::Interrupted(signal));
        }
        if judge.deny.contains(&FindingKind::Duplicate)
            && let Err(warning) = sweep::check_identity(&run, &judge)
        {
            say(format_args!("klamm: {warning}"));
        }
        Ok(match verdict.offences.first() {
            Some(offence) if offence.culprit == Culprit::Command => commands.exit.status(),
            Some(offence) if offence.timed_out => Exit::TimedOut.status(),
            Some(_) => 3,
            None if saved.is_err() => 2,
            None => 0,
        })
    }
}

fn explain(verdict: &Verdict) {
    say(verdict.report.to_string().trim_end());
    for offence in &verdict.offences {
        // The report has said the rest, and a command's own words went to the terminal.
        let waited = offence.is_untold().then_some(&offence.explanation);
        for more in waited
            .into_iter()
            .chain(&offence.quote)
            .chain(&offence.known_fault)
        {
            say(escape(more));
        }
    }
    if !verdict.offences.is_empty() {
        say(format_args!("klamm: failed: {}", verdict.cause()));
    }
}
