//! `klamm run`.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use super::launch::Abort;
use super::program::Commands;
use super::run_flags::RunFlags;
use super::supervise::{Exit, Mode, exit_by_signal};
use crate::cli::console::say;
use crate::cli::flags::cluster::ClusterFlags;
use crate::model::error::Error;
use crate::model::wording::escape;
use crate::observe::finding::FindingKind;
use crate::sweep::clean;
use crate::sweep::host::{Program, Run};
use crate::sweep::judge::requirements::require_identities;
use crate::sweep::judge::verdict::{Culprit, Verdict, cause};

/// When services first say how they stand, and how often after that.
const REMINDERS: [Duration; 2] = [Duration::from_secs(25), Duration::from_secs(120)];

#[derive(Args)]
pub(in crate::cli) struct RunArguments {
    /// First make clean runs, and hold this one to their terms, as a sweep does [default with --promise or --output]
    #[arg(long)]
    compare: bool,
    /// If COMMAND fails once a fault has struck, judge only what it has written, as a sweep does under some faults
    #[arg(long)]
    may_give_up: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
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
        let mut setup = self.flags.setup(&self.cluster)?;
        if self.may_give_up {
            setup
                .excusing_rules
                .extend(1..=setup.cluster.faults.len() as u64);
        }
        let judging = &self.flags.judging;
        if self.compare || !judging.promises.is_empty() || !judging.outputs.is_empty() {
            let mut clean = setup.silent();
            clean::learn(
                &mut [Commands::new(
                    &self.flags,
                    setup.secrets.clone(),
                    Mode::Captured,
                )?],
                &mut clean,
                &|line| say(line),
            )?;
            clean.terms.notes.iter().for_each(say);
            (setup.terms, setup.services) = (clean.terms, clean.services);
            setup.cluster.topics = clean.cluster.topics;
        } else if let Some(kind) = setup
            .terms
            .demands
            .deny
            .iter()
            .find(|kind| kind.needs_clean_runs())
        {
            say(format_args!("klamm: {kind} is found only with --compare"));
        }
        let trace = setup.cluster.trace.as_deref();
        let mut commands = Commands::new(&self.flags, setup.secrets.clone(), Mode::Transparent)?;
        commands.quotes_check = trace.is_some_and(|path| path.extension() == Some("html".as_ref()));
        // A command says for itself how it stands, but only klamm knows why it does not stop the services.
        let [overdue, silence] = setup
            .services
            .as_ref()
            .map_or([Duration::MAX; 2], |_| REMINDERS);
        let remind = |line: &str| say(format_args!("klamm: {line}"));
        let run = setup.lookout.telling(overdue, silence, &remind, || {
            Run::execute(&mut commands, &setup, None)
        })?;
        run.caveats
            .iter()
            .for_each(|note| say(format_args!("klamm: {note}")));
        let (terms, recording) = (&setup.terms, &run.recording);
        let verdict = setup.verdict(recording);
        if recording.gave_up {
            say(format_args!(
                "klamm: the command gave up: it {}. No --check is run",
                commands.exit
            ));
        }
        explain(&verdict);
        let saved = trace
            .map(|path| run.save_trace(path, commands.name(), &setup.cluster.identity, &verdict));
        let saved = saved.transpose();
        if let Err(error) = &saved {
            say(format_args!("klamm: {error}"));
        }
        if let Some(signal) = commands.supervisor.interrupted
            && commands.check_exit.unwrap_or(commands.exit) == Exit::Killed(signal.as_raw())
        {
            return Err(Abort::Interrupted(signal));
        }
        if verdict.offences.is_empty() && terms.demands.deny.contains(&FindingKind::Duplicate) {
            require_identities(&terms.demands, recording).map_err(Error::invalid)?;
        }
        if verdict.offences.is_empty() {
            run.require_calls(&setup)?;
        }
        // Its topic may be misspelt, or a build tool may have skipped the test.
        let mut rules = (1..=setup.cluster.faults.len() as u64).peekable();
        let is_untested = rules.peek().is_some() && !rules.any(|id| run.was_struck_by(id));
        if is_untested && verdict.offences.is_empty() {
            say("klamm: no verdict: no --fault has struck, so the run shows nothing about them");
        }
        Ok(match verdict.offences.first() {
            Some(offence) if offence.culprit == Culprit::Command => commands.exit.status(),
            Some(offence)
                if offence.timed_out
                    || recording.last_chance.is_some() && recording.trouble.is_some() =>
            {
                Exit::TimedOut.status()
            }
            Some(_) => 3,
            None if is_untested || saved.is_err() || !verdict.doubts.is_empty() => 2,
            None => 0,
        })
    }
}

fn explain(verdict: &Verdict) {
    say(verdict.report.to_string().trim_end());
    for offence in verdict.offences.iter().chain(&verdict.doubts) {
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
        say(format_args!("klamm: failed: {}", cause(&verdict.offences)));
    } else if let Some(doubt) = verdict.doubts.first() {
        say(format_args!(
            "klamm: no verdict: {}. {}",
            doubt.title,
            escape(&doubt.explanation)
        ));
    }
}
