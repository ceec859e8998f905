//! `klamm sweep`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::cluster_flags::ClusterFlags;
use super::console::{print, say};
use super::jobs::Jobs;
use super::launch::Abort;
use super::program::Commands;
use super::run_flags::{RunFlags, duration};
use super::supervise::{Mode, exit_by_signal};
use crate::model::error::Error;
use crate::model::wording::counted;
use crate::sweep::Sweep;
use crate::sweep::junit::junit;
use crate::sweep::plan::kind::FaultKind;
use crate::sweep::plan::selection::Shard;
use crate::sweep::summary::Summary;
use crate::sweep::trials::Progress;

#[derive(Args)]
pub(super) struct SweepArguments {
    /// The families of faults to try (basic, broker, errors, groups, crash, zombie, replicas), or single ones such
    /// as response-lost; -NAME takes one out [default: basic,broker,errors,groups; with --service also crash, and
    /// with --instances also zombie]
    #[arg(
        long = "try",
        value_name = "NAME,…",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    faults_to_try: Vec<String>,
    /// Also kill COMMAND before and after each point and while it works, and start it again
    #[arg(long)]
    crash: bool,
    /// How long a late reply or an outage lasts; make it longer than COMMAND waits
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = duration)]
    stall: Duration,
    /// With 2, also try a second fault in the recovery from each first one
    #[arg(long, value_name = "1|2", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    depth: u8,
    /// How many runs at a time; auto starts another whenever a core is idle
    #[arg(long, value_name = "N|auto", default_value = "1")]
    jobs: Jobs,
    /// Try the most telling faults first, and stop at the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Try the most telling faults first, and start no run after this long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    budget: Option<Duration>,
    /// Make only the Ith of N shares of the runs, such as 2/4
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Make only this many runs, drawn from --seed
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroUsize>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Cluster")]
    cluster: ClusterFlags,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn sweep(arguments: &SweepArguments) -> Result<ExitCode, Error> {
    if arguments.jobs != Jobs::ONE && arguments.cluster.has_fixed_ports() {
        let message = "runs cannot share ports: leave out --jobs, or --port and --control-port";
        return Err(Error::invalid(message));
    }
    let sweep = arguments.sweep()?;
    // A file that cannot be written is refused now, and none from an earlier sweep is left to be taken for this one's.
    arguments.write_junit(None, Some(&Error::invalid("the sweep has not ended")))?;
    let (summary, abort) = match arguments.carry_out(sweep) {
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
    let written = arguments.write_junit(summary.as_ref(), passed.as_ref().err());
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
    fn sweep(&self) -> Result<Sweep, Error> {
        Ok(Sweep {
            setup: self.flags.setup(&self.cluster),
            judge: self.flags.judge(),
            has_check: self.flags.check.is_some(),
            kinds: FaultKind::chosen(&self.faults_to_try, self.crash, self.flags.instances())?,
            stall: self.stall,
            tries_pairs: self.depth == 2,
            max_runs: self.max_runs.map(NonZeroUsize::get),
            shard: self.shard,
            fail_fast: self.fail_fast,
            budget: self.budget,
        })
    }

    fn write_junit(&self, summary: Option<&Summary>, problem: Option<&Error>) -> Result<(), Error> {
        let Some(path) = &self.junit else {
            return Ok(());
        };
        let xml = junit(&self.flags.name(), summary, problem);
        std::fs::write(path, xml)
            .map_err(|error| Error::io(format!("cannot write {}: {error}", path.display())))
    }

    fn job(&self) -> Result<Commands<'_>, Error> {
        let mut commands = Commands::new(&self.flags, Mode::Captured)?;
        commands.jobs = self.jobs;
        Ok(commands)
    }

    /// Prints the summary, even of a sweep that is cut short.
    fn carry_out(&self, sweep: Sweep) -> Result<(Summary, Option<Abort>), Abort> {
        let mut jobs = vec![self.job()?];
        let trials = sweep.plan(&mut jobs[0], &|line| say(line))?;
        let runs = trials.runs();
        for _ in 1..self.jobs.most(self.flags.processes().len()).min(runs) {
            jobs.push(self.job()?);
        }
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
        let bar = ProgressBar::new(runs as u64).with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(500));
        let (summary, abort) = trials.try_all(&mut jobs, |progress| show(&bar, progress));
        bar.finish_and_clear();
        print(&match self.json {
            true => format!("{}\n", summary.json()),
            false => format!("{summary}\n"),
        });
        Ok((summary, abort))
    }
}

fn show(bar: &ProgressBar, progress: Progress<'_>) {
    let line = match progress {
        Progress::Started(case) => return bar.set_message(case.to_string()),
        Progress::Again(count) => {
            bar.inc_length(count as u64);
            let failures = counted(count as u64, "failure");
            format!("The program also varies without a fault: trying {failures} again")
        }
        Progress::Pairs(count) => {
            bar.inc_length(count as u64);
            format!(
                "Now with a second fault: trying {}",
                counted(count as u64, "pair")
            )
        }
        Progress::Ended(result, runs) => {
            bar.inc(1);
            if !bar.is_hidden() && result.failure.is_none() {
                return;
            }
            format!("[{}/{runs}] {result}", result.number)
        }
    };
    bar.suspend(|| say(line));
}
