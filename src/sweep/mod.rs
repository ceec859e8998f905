//! Runs a program once for each fault that could strike it, and judges each run.

mod census;
pub(crate) mod judge;
mod plan;
pub(crate) mod run;
pub(crate) mod summary;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::census::Census;
use self::judge::{Judge, Offence};
use self::plan::Case;
use self::run::{Program, Run};
use self::summary::{CaseResult, Failure, Summary};
use crate::model::error::Error;
use crate::model::request::RequestSummary;
use crate::model::wording::{counted, joined};
use crate::shell::cluster::Builder;

pub(crate) struct Sweep {
    /// Its faults are added to every run but the clean one. Its trace file is numbered for each failure.
    pub cluster: Builder,
    pub judge: Judge,
    pub timeout: Option<Duration>,
    /// Whether the program is also killed at each point.
    pub crash: bool,
    /// How late a late reply is.
    pub stall: Duration,
    pub max_runs: Option<usize>,
}

/// The news of the runs with faults.
pub(crate) enum Progress<'a> {
    Started(&'a Case),
    Ended(&'a CaseResult),
}

/// A sweep that has made its clean run, and knows what to try.
pub(crate) struct Planned {
    sweep: Sweep,
    learnt: Judge,
    timeout: Duration,
    cases: Vec<Case>,
}

impl Sweep {
    /// Makes the clean run. `say` gets lines for people.
    pub(crate) fn plan<P: Program>(
        mut self,
        program: &mut P,
        say: impl Fn(&str),
    ) -> Result<Planned, P::Abort> {
        let started = Instant::now();
        let (census, clean) = self.clean_run(program)?;
        let learnt = self.judge.learn(&clean.report);
        let offences = self.judge.verdict(&clean.endings, &clean.report);
        if !offences.is_empty() {
            say(format!("{}{}", clean.endings.output, clean.report).trim_end());
            let message = format!("the run without faults failed: {}", joined(offences, "; "));
            return Err(Error::invalid(message).into());
        }
        for (kind, topic, count) in &learnt.allow {
            say(&format!(
                "The clean run has findings of its own, so every run gets --allow {kind}:{topic}:{count}"
            ));
        }
        let took = started.elapsed();
        let targets = census.targets();
        let mut cases = plan::cases(&targets, self.stall.as_millis() as u32, self.crash);
        let mut faults = counted(cases.len() as u64, "fault");
        if let Some(size) = self.max_runs.filter(|size| *size < cases.len()) {
            plan::sample(&mut cases, size, self.cluster.seed);
            faults = format!("{size} of {faults}");
        }
        let points = counted(targets.iter().map(|(_, count)| count).sum(), "point");
        let seconds = took.as_secs_f64();
        say(&format!(
            "The clean run took {seconds:.1} s and changed state at {points}: trying {faults}"
        ));
        // Clients wait up to a minute before they retry, so a fault may cost that much.
        let patience = Duration::from_secs(90 + (5 * took + self.stall).as_secs());
        // Every run would repeat the warnings of the clean one.
        self.cluster.logs_warnings = false;
        Ok(Planned {
            timeout: self.timeout.unwrap_or(patience),
            sweep: self,
            learnt,
            cases,
        })
    }

    fn clean_run<P: Program>(&self, program: &mut P) -> Result<(Census, Run), P::Abort> {
        let mut faultless = self.cluster.clone();
        if !std::mem::take(&mut faultless.faults).is_empty() {
            // A mistaken rule is refused now, rather than after a long run.
            self.untraced().start()?;
        }
        let census = Arc::new(Mutex::new(Census::default()));
        let counting = census.clone();
        let witness = move |request: &RequestSummary| {
            counting
                .lock()
                .expect("counting does not panic")
                .note(request)
        };
        let mut run = Run::execute(
            program,
            faultless,
            &self.judge,
            self.timeout,
            Some(Box::new(witness)),
        )?;
        run.cluster.finish_trace(&self.judge.identity)?;
        let census = std::mem::take(&mut *census.lock().expect("counting does not panic"));
        Ok((census, run))
    }

    /// A run's trace is saved only once it has failed.
    fn untraced(&self) -> Builder {
        let mut builder = self.cluster.clone();
        builder.trace = None;
        builder.supervised = true;
        builder
    }
}

impl Planned {
    pub(crate) fn runs(&self) -> usize {
        self.cases.len()
    }

    /// Each program takes one case after another, on a thread of its own.
    /// If one aborts, the summary holds the runs that had ended.
    pub(crate) fn try_all<P: Program>(
        &self,
        programs: Vec<P>,
        tell: impl Fn(Progress<'_>) + Sync,
    ) -> (Summary, Option<P::Abort>) {
        let next = AtomicUsize::new(0);
        let (sender, receiver) = std::sync::mpsc::channel();
        let work = |mut program: P| loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(case) = self.cases.get(index) else {
                break;
            };
            tell(Progress::Started(case));
            let result = self.try_one(&mut program, case, index + 1);
            match &result {
                Ok(result) => tell(Progress::Ended(result)),
                Err(_) => next.store(self.cases.len(), Relaxed),
            }
            sender.send(result).expect("the receiver outlives the jobs");
        };
        std::thread::scope(|scope| {
            for program in programs {
                scope.spawn(|| work(program));
            }
        });
        let mut results = Vec::new();
        let mut first_abort = None;
        for result in receiver.try_iter() {
            match result {
                Ok(result) => results.push(result),
                Err(abort) => _ = first_abort.get_or_insert(abort),
            }
        }
        results.sort_by_key(|result| result.number);
        (Summary(results), first_abort)
    }

    fn try_one<P: Program>(
        &self,
        program: &mut P,
        case: &Case,
        number: usize,
    ) -> Result<CaseResult, P::Abort> {
        let Sweep { cluster, judge, .. } = &self.sweep;
        let builder = self.sweep.untraced().fault(case.fault());
        let execute = |program: &mut P| {
            Run::execute(program, builder.clone(), judge, Some(self.timeout), None)
        };
        let run = execute(program)?;
        // The program may have removed the rule.
        let hits = run.cluster.hits(builder.faults.len() as u64).unwrap_or(0);
        let mut result = CaseResult {
            number,
            case: case.clone(),
            reached: hits > 0,
            failure: None,
        };
        if run.offences.is_empty() {
            return Ok(result);
        }
        let trace = cluster.trace.as_deref().map(|path| numbered(path, number));
        if let Some(path) = &trace {
            run.cluster.save_trace_with(path, &judge.identity)?;
        }
        drop(run.cluster);
        let timed_out = run.offences.iter().any(Offence::is_timeout);
        let timeout = (timed_out && self.sweep.timeout.is_none()).then_some(self.timeout);
        result.failure = Some(Failure {
            flaky: execute(program)?.offences.is_empty(),
            offences: run.offences,
            faults: builder.faults.iter().map(ToString::to_string).collect(),
            line: program.repeat_line(&case.fault(), &self.learnt, timeout),
            trace,
            output: run.endings.output,
        });
        Ok(result)
    }
}

/// `sweep.html` becomes `sweep-7.html`.
fn numbered(path: &Path, number: usize) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}."));
    name.push(path.extension().unwrap_or_default());
    path.with_file_name(name)
}
