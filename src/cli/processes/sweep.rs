//! `klamm sweep`.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::jobs::Jobs;
use super::launch::Abort;
use super::program::Commands;
use super::run_flags::RunFlags;
use super::supervise::{Mode, exit_by_signal};
use crate::cli::console::{print, say};
use crate::cli::flags::cluster::ClusterFlags;
use crate::cli::flags::plan::PlanFlags;
use crate::model::error::Error;
use crate::model::secrets::Secrets;
use crate::sweep::Planner;
use crate::sweep::summary::Summary;
use crate::sweep::trials::Progress;

#[derive(Args)]
pub(in crate::cli) struct SweepArguments {
    #[command(flatten)]
    plan: PlanFlags,
    /// Also kill COMMAND before and after each point and while it works, and start it again
    #[arg(long)]
    crash: bool,
    /// How many runs at a time; auto starts another whenever a core is idle
    #[arg(long, value_name = "N|auto", default_value = "1")]
    jobs: Jobs,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Cluster")]
    cluster: ClusterFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub(in crate::cli) fn sweep(arguments: &SweepArguments) -> Result<ExitCode, Error> {
    if arguments.jobs != Jobs::ONE && arguments.cluster.has_fixed_ports() {
        let message = "runs cannot share ports: leave out --jobs, or --port and --control-port";
        return Err(Error::invalid(message));
    }
    let SweepArguments { plan, flags, .. } = arguments;
    let setup = flags.setup(&arguments.cluster)?;
    let planner = plan.planner(setup, arguments.crash, flags.instances())?;
    let name = flags.name(&planner.setup.secrets);
    plan.reserve_junit(&name)?;
    let (summary, abort) = match arguments.carry_out(planner) {
        Ok((summary, abort)) => (Some(summary), abort),
        Err(abort) => (None, Some(abort)),
    };
    let mut signal = None;
    let passed = match abort {
        None => summary.as_ref().map_or(Ok(false), Summary::passed),
        Some(Abort::Error(error)) => Err(error),
        Some(Abort::NotStarted(what, error)) => Err(Error::invalid(format!("{what}: {error}"))),
        Some(Abort::Interrupted(by)) => {
            signal = Some(by);
            Err(Error::invalid("the sweep was interrupted"))
        }
    };
    let printed = arguments.print(summary.as_ref(), passed.as_ref().err());
    let written = plan.write_junit(&name, summary.as_ref(), passed.as_ref().err());
    let written = written.and(printed);
    if let Some(signal) = signal {
        return Ok(exit_by_signal(signal));
    }
    if passed? {
        return written.map(|()| ExitCode::SUCCESS);
    }
    written.unwrap_or_else(|error| say(format_args!("klamm: {error}")));
    Ok(3.into())
}

impl SweepArguments {
    fn job(&self, secrets: &Secrets) -> Result<Commands<'_>, Error> {
        Commands::new(&self.flags, secrets.clone(), Mode::Captured)
    }

    /// There is no summary if the clean runs gave no terms.
    fn print(&self, summary: Option<&Summary>, problem: Option<&Error>) -> Result<(), Error> {
        let text = match summary {
            _ if self.json => summary
                .unwrap_or(&Summary::default())
                .json(problem)
                .to_string(),
            Some(summary) => summary.to_string(),
            None => return Ok(()),
        };
        print(&(text + "\n")).map(drop)
    }

    /// Gives a summary even of a sweep that is cut short.
    fn carry_out(&self, planner: Planner) -> Result<(Summary, Option<Abort>), Abort> {
        let secrets = planner.setup.secrets.clone();
        let most = self.jobs.most(self.flags.processes().len());
        let mut jobs = (0..most.min(2))
            .map(|_| self.job(&secrets))
            .collect::<Result<Vec<_>, _>>()?;
        let trials = planner.plan(&mut jobs, &|line| say(line))?;
        let runs = trials.runs();
        for _ in jobs.len()..most.min(runs) {
            jobs.push(self.job(&secrets)?);
        }
        let style = ProgressStyle::with_template(
            "{bar:30} {pos}/{len} faults, {prefix} failed, {eta} left  {wide_msg}",
        );
        let bar = ProgressBar::new(runs as u64).with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(500));
        bar.set_prefix("0");
        let failures = AtomicUsize::new(0);
        let room = self.jobs.room();
        let (summary, abort) = trials.try_all(&mut jobs, &*room, |progress| {
            show(&bar, &failures, progress)
        });
        bar.finish_and_clear();
        Ok((summary, abort))
    }
}

fn show(bar: &ProgressBar, failures: &AtomicUsize, progress: Progress<'_>) {
    match progress {
        Progress::Started(case) => bar.set_message(case.to_string()),
        Progress::Waiting(line) if !bar.is_hidden() => return bar.set_message(line.to_owned()),
        Progress::Waiting(_) => {}
        Progress::Pairs(count) => bar.inc_length(count as u64),
        Progress::Ended(result, _) => {
            bar.inc(1);
            if result.failure.is_some() {
                bar.set_prefix((failures.fetch_add(1, Ordering::Relaxed) + 1).to_string());
            }
            if !bar.is_hidden() && result.failure.is_none() {
                return;
            }
        }
    }
    if let Some(line) = progress.line() {
        bar.suspend(|| say(line));
    }
}
