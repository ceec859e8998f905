//! `klamm sweep`.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::cluster_flags::ClusterFlags;
use super::console::{print, say};
use super::program::{Abort, Commands};
use super::run_flags::{RunFlags, duration};
use super::supervise::{Mode, exit_by_signal};
use crate::model::error::Error;
use crate::model::wording::counted;
use crate::sweep::Sweep;
use crate::sweep::plan::FaultKind;
use crate::sweep::trials::Progress;

#[derive(Args)]
pub(super) struct SweepArguments {
    /// The faults to try: basic, crash, or single ones such as response-lost; -NAME takes one out [default: basic]
    #[arg(
        long = "try",
        value_name = "NAME,…",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    faults_to_try: Vec<String>,
    /// Also kill COMMAND just before and just after each point, and start it again
    #[arg(long)]
    crash: bool,
    /// How late the slow reply to each commit is; make it longer than COMMAND waits for one
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = duration)]
    stall: Duration,
    /// How many runs at a time
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Make only this many runs, drawn from --seed
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroUsize>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Cluster")]
    cluster: ClusterFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn sweep(arguments: &SweepArguments) -> Result<ExitCode, Error> {
    if arguments.jobs.get() > 1 && arguments.cluster.has_fixed_ports() {
        let message = "runs cannot share ports: leave out --jobs, or --port and --control-port";
        return Err(Error::invalid(message));
    }
    match arguments.passes() {
        Ok(passed) => Ok(if passed { 0 } else { 3 }.into()),
        Err(Abort::Error(error)) => Err(error),
        Err(Abort::NotStarted(what, error)) => Err(Error::invalid(format!("{what}: {error}"))),
        Err(Abort::Interrupted(signal)) => Ok(exit_by_signal(signal)),
    }
}

impl SweepArguments {
    fn passes(&self) -> Result<bool, Abort> {
        let sweep = Sweep {
            setup: self.flags.setup(&self.cluster),
            judge: self.flags.judge(),
            kinds: FaultKind::chosen(&self.faults_to_try, self.crash)?,
            stall: self.stall,
            max_runs: self.max_runs.map(NonZeroUsize::get),
        };
        let mut jobs = vec![Commands::new(&self.flags, Mode::Captured)?];
        let trials = sweep.plan(&mut jobs[0], &|line| say(line))?;
        let runs = trials.runs();
        while jobs.len() < self.jobs.get().min(runs) {
            jobs.push(Commands::new(&self.flags, Mode::Captured)?);
        }
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::new(runs as u64).with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(500));
        let (summary, abort) = trials.try_all(&mut jobs, |progress| match progress {
            Progress::Started(case) => bar.set_message(case.to_string()),
            Progress::Again(count) => {
                bar.inc_length(count as u64);
                let failures = counted(count as u64, "failure");
                bar.suspend(|| {
                    say(format_args!(
                        "The program also varies without a fault: trying {failures} again"
                    ))
                });
            }
            Progress::Ended(result) => {
                bar.inc(1);
                if bar.is_hidden() || result.failure.is_some() {
                    bar.suspend(|| say(format_args!("[{}/{runs}] {result}", result.number)));
                }
            }
        });
        bar.finish_and_clear();
        print(&match self.json {
            true => format!("{}\n", summary.json()),
            false => format!("{summary}\n"),
        });
        abort.map_or(Ok(()), Err)?;
        Ok(summary.passed()?)
    }
}
