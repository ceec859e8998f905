//! `klamm sweep`.

mod line;
mod plan;
mod summary;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use self::plan::{Case, Census, Target};
use self::summary::{Failure, Outcome, Summary};
use super::client::print;
use super::flags::ClusterFlags;
use super::judge::{self, Judge, Offence};
use super::say;
use super::supervise::{Ending, Mode, Supervisor};
use super::trial::{Abort, Trial, die_of};
use crate::fault::Witness;
use crate::report::counted;
use crate::server::Client;
use crate::{Builder, Error};

/// Set after the clean run, whose warnings every other run would repeat.
static HUSHED: AtomicBool = AtomicBool::new(false);

pub(super) fn is_worth_logging(event: &tracing::Metadata<'_>) -> bool {
    !HUSHED.load(Relaxed) || *event.level() == tracing::Level::ERROR
}

#[derive(Args)]
pub(super) struct Sweep {
    /// Also kill COMMAND just before and just after each point, and start it again
    #[arg(long)]
    crash: bool,
    /// How late the slow reply to each commit is; make it longer than COMMAND waits for one
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = judge::duration)]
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
    judge: Judge,
}

pub(super) fn sweep(mut sweep: Sweep) -> Result<ExitCode, Error> {
    match sweep.carry_out() {
        Ok(status) => Ok(status.into()),
        Err(Abort::Error(error)) => Err(error),
        Err(Abort::NotStarted(what, error)) => Err(Error::invalid(format!("{what}: {error}"))),
        Err(Abort::Interrupted(signal)) => Ok(die_of(signal)),
    }
}

/// Flags for `klamm run` that the sweep has worked out.
type Derived = Vec<(&'static str, String)>;

impl Sweep {
    fn carry_out(&mut self) -> Result<u8, Abort> {
        if self.jobs.get() > 1 && self.cluster.has_fixed_ports() {
            return Err(Error::invalid(
                "runs cannot share ports: leave out --jobs, or --port and --control-port",
            )
            .into());
        }
        let mut supervisors = vec![Supervisor::new(Mode::Captured)?];
        let started = Instant::now();
        let (targets, derived) = self.survey(&mut supervisors[0])?;
        let took = started.elapsed();
        // Clients wait up to a minute before they retry, so a fault may cost that much.
        let patience = Duration::from_secs(90 + (5 * took + self.stall).as_secs());
        let defaulted = self.judge.timeout.is_none().then_some(patience);
        self.judge.timeout.get_or_insert(patience);
        let mut cases = plan::cases(&targets, self.stall.as_millis() as u32, self.crash);
        let all = cases.len();
        plan::sample(
            &mut cases,
            self.max_runs.map_or(all, NonZeroUsize::get),
            self.cluster.seed,
        );
        say(format_args!(
            "The clean run took {:.1} s and changed state at {}: trying {}{}",
            took.as_secs_f64(),
            counted(targets.iter().map(|(_, count)| count).sum(), "point"),
            if cases.len() < all {
                format!("{} of ", cases.len())
            } else {
                String::new()
            },
            counted(all as u64, "fault"),
        ));
        HUSHED.store(true, Relaxed);
        while supervisors.len() < self.jobs.get().min(cases.len()) {
            supervisors.push(Supervisor::new(Mode::Captured)?);
        }
        let (summary, abort) = self.try_all(supervisors, &cases, &derived, defaulted);
        let text = if self.json {
            summary.json().to_string()
        } else {
            summary.to_string()
        };
        print(&(text + "\n"));
        abort.map_or(Ok(()), Err)?;
        if summary.not_reached() == cases.len() {
            return Err(Error::invalid(if cases.is_empty() {
                "nothing was tested: the command produced and committed nothing. Does it connect to $KAFKA_BOOTSTRAP_SERVERS?"
            } else {
                "nothing was tested: no run reached its fault. Does the command use the same topics and ids each time?"
            })
            .into());
        }
        Ok(if summary.failures().next().is_some() {
            3
        } else {
            0
        })
    }

    /// The clean run.
    fn survey(
        &mut self,
        supervisor: &mut Supervisor,
    ) -> Result<(Vec<(Target, u64)>, Derived), Abort> {
        let mut faultless = self.cluster.clone();
        if !std::mem::take(&mut faultless.faults).is_empty() {
            // A mistaken rule is refused now, rather than after a long run.
            self.builder().start()?;
        }
        let census = Arc::new(Mutex::new(Census::default()));
        let witness: Witness = Box::new({
            let census = census.clone();
            move |request| {
                census
                    .lock()
                    .expect("counting does not panic")
                    .note(request)
            }
        });
        let mut clean = self.hold(supervisor, faultless.builder(0), Some(witness))?;
        clean.cluster.finish_trace(&self.judge.identity)?;
        let derived = self.judge.calibrate(&clean.report);
        let offences = self.judge.verdict(&clean);
        if !offences.is_empty() {
            say(format_args!(
                "{}{}",
                clean.output,
                clean.report.to_string().trim_end()
            ));
            return Err(Error::invalid(format!(
                "the run without faults failed: {}",
                judge::list(&offences)
            ))
            .into());
        }
        for (_, allowance) in derived.iter().filter(|(flag, _)| *flag == "--allow") {
            say(format_args!(
                "The clean run has findings of its own, so every run gets --allow {allowance}"
            ));
        }
        let targets = census.lock().expect("counting does not panic").targets();
        Ok((targets, derived))
    }

    /// A run's trace is saved only once it has failed.
    fn builder(&self) -> Builder {
        let mut builder = self.cluster.builder(0);
        (builder.trace, builder.client) = (None, Client::Running);
        builder
    }

    fn hold(
        &self,
        supervisor: &mut Supervisor,
        builder: Builder,
        witness: Option<Witness>,
    ) -> Result<Trial, Abort> {
        let trial = Trial::hold(supervisor, builder, &self.judge, witness);
        supervisor
            .interrupted
            .map_or(trial, |signal| Err(Abort::Interrupted(signal)))
    }

    /// If it is cut short, the summary holds the runs that had ended.
    fn try_all<'a>(
        &self,
        supervisors: Vec<Supervisor>,
        cases: &[Case<'a>],
        derived: &Derived,
        default_timeout: Option<Duration>,
    ) -> (Summary<'a>, Option<Abort>) {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
        let bar =
            ProgressBar::new(cases.len() as u64).with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(500));
        let (next, (sender, results)) = (AtomicUsize::new(0), std::sync::mpsc::channel());
        let (mut outcomes, mut abort) = (Vec::new(), None);
        std::thread::scope(|scope| {
            for mut supervisor in supervisors {
                let (sender, next, bar) = (sender.clone(), &next, &bar);
                scope.spawn(move || {
                    loop {
                        let index = next.fetch_add(1, Relaxed);
                        let Some(case) = cases.get(index) else { break };
                        bar.set_message(case.to_string());
                        let result = self.try_one(
                            &mut supervisor,
                            *case,
                            index + 1,
                            derived,
                            default_timeout,
                        );
                        if result.is_err() {
                            next.store(cases.len(), Relaxed);
                        }
                        drop(sender.send(result.map(|outcome| (index, outcome))));
                    }
                });
            }
            drop(sender);
            for result in results {
                match result {
                    Ok((index, outcome)) => {
                        bar.inc(1);
                        if bar.is_hidden() || outcome.failure.is_some() {
                            bar.suspend(|| {
                                say(format_args!("[{}/{}] {outcome}", index + 1, cases.len()))
                            });
                        }
                        outcomes.push((index, outcome));
                    }
                    Err(error) => drop(abort.get_or_insert(error)),
                }
            }
        });
        bar.finish_and_clear();
        outcomes.sort_by_key(|(index, _)| *index);
        (
            Summary(outcomes.into_iter().map(|(_, outcome)| outcome).collect()),
            abort,
        )
    }

    fn try_one<'a>(
        &self,
        supervisor: &mut Supervisor,
        case: Case<'a>,
        number: usize,
        derived: &Derived,
        default_timeout: Option<Duration>,
    ) -> Result<Outcome<'a>, Abort> {
        let fault = case.fault();
        let builder = self.builder().fault(fault.clone());
        let trial = self.hold(supervisor, builder.clone(), None)?;
        // COMMAND may have removed the rule.
        let reached = trial
            .cluster
            .hits(self.cluster.faults.len() as u64 + 1)
            .is_ok_and(|hits| hits > 0);
        let offences = self.judge.verdict(&trial);
        if offences.is_empty() {
            return Ok(Outcome {
                case,
                reached,
                failure: None,
            });
        }
        let trace = self
            .cluster
            .trace
            .as_deref()
            .map(|path| numbered(path, number));
        trace
            .iter()
            .try_for_each(|path| trial.cluster.save_trace_with(path, &self.judge.identity))?;
        let Trial {
            cluster, output, ..
        } = trial;
        drop(cluster);
        let flaky = self
            .judge
            .verdict(&self.hold(supervisor, builder, None)?)
            .is_empty();

        let timed_out = |offence: &Offence| {
            matches!(
                offence,
                Offence::Command(Ending::TimedOut) | Offence::Check(Ending::TimedOut)
            )
        };
        let timeout = default_timeout.filter(|_| offences.iter().any(timed_out));
        let timeout = timeout.map(|timeout| ("--timeout", format!("{}s", timeout.as_secs())));
        let line = line::run_line(
            [&("--fault", fault.to_string())]
                .into_iter()
                .chain(derived)
                .chain(&timeout),
        );
        let faults = self
            .cluster
            .faults
            .iter()
            .chain([&fault])
            .map(ToString::to_string)
            .collect();
        let failure = Some(Failure {
            offences,
            faults,
            line,
            flaky,
            trace,
            output,
        });
        Ok(Outcome {
            case,
            reached,
            failure,
        })
    }
}

/// `sweep.html` becomes `sweep-7.html`.
fn numbered(path: &Path, number: usize) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}."));
    name.push(path.extension().unwrap_or_default());
    path.with_file_name(name)
}
