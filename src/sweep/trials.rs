//! The runs with faults, and the checks that a failure must survive before it is believed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::judge::{Flag, Judge};
use super::knowledge::Knowledge;
use super::plan::Case;
use super::run::{Program, Run, Setup};
use super::standard::Standard;
use super::summary::{CaseResult, Failure, Summary};
use super::verdict::{Verdict, cause};
use crate::model::fault::Fault;

/// A failure that does not come again at once is tried this often in all.
const TRIES: u32 = 5;
/// How often a case is taken up, if the standard goes on changing under its failure.
const ROUNDS: usize = 3;

pub(super) struct Plan {
    pub cases: Vec<Case>,
    /// How many there were before sampling.
    pub planned: usize,
    pub points: u64,
    /// What the sweep does unasked, and `klamm run` must be told.
    pub flags: Vec<Flag>,
    pub notes: Vec<String>,
    /// The time-out, unless one is given.
    pub patience: Duration,
    pub stall_ms: u32,
}

/// The news of the runs with faults.
pub(crate) enum Progress<'a> {
    Started(&'a Case),
    Ended(&'a CaseResult),
    /// So many failures are run again, because the standard has become looser.
    Again(usize),
}

/// A sweep that has made its clean runs, and knows what to try.
pub(crate) struct Trials {
    plan: Plan,
    setup: Setup,
    knowledge: Mutex<Knowledge>,
}

impl Trials {
    pub(super) fn new(plan: Plan, setup: Setup, standard: Standard) -> Self {
        let knowledge = Mutex::new(Knowledge::new(standard));
        Self {
            plan,
            setup,
            knowledge,
        }
    }

    pub(crate) fn runs(&self) -> usize {
        self.plan.cases.len()
    }

    fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// If a program aborts, the summary holds the runs that had ended.
    pub(crate) fn try_all<P: Program>(
        &self,
        programs: &mut [P],
        tell: impl Fn(Progress<'_>) + Sync,
    ) -> (Summary, Option<P::Abort>) {
        let mut results = BTreeMap::new();
        let mut abort = None;
        let mut numbers = Vec::from_iter(1..=self.runs());
        for round in 0..ROUNDS {
            if round > 0 {
                tell(Progress::Again(numbers.len()));
            }
            for result in self.try_each(programs, &numbers, &tell) {
                match result {
                    Ok(mut result) => {
                        let earlier = results
                            .remove(&result.number)
                            .and_then(|it: CaseResult| it.failure);
                        if result.failure.is_none() {
                            result.excused =
                                result.excused.or(earlier.map(|it| cause(&it.offences)));
                        }
                        results.insert(result.number, result);
                    }
                    Err(reason) => _ = abort.get_or_insert(reason),
                }
            }
            // What failed under a stricter standard may be nothing but the program's own variety.
            let judge = self.knowledge().judge.clone();
            let is_stale = |result: &&CaseResult| {
                result
                    .failure
                    .as_ref()
                    .is_some_and(|it| it.is_stale(&judge))
            };
            numbers = results
                .values()
                .filter(is_stale)
                .map(|it| it.number)
                .collect();
            if abort.is_some() || numbers.is_empty() {
                break;
            }
        }
        (
            self.summary(results.into_values().collect(), abort.is_some()),
            abort,
        )
    }

    /// Each program takes one case after another, on a thread of its own.
    fn try_each<P: Program>(
        &self,
        programs: &mut [P],
        numbers: &[usize],
        tell: &(impl Fn(Progress<'_>) + Sync),
    ) -> Vec<Result<CaseResult, P::Abort>> {
        let next = AtomicUsize::new(0);
        let (sender, receiver) = std::sync::mpsc::channel();
        let work = |program: &mut P| {
            while let Some(&number) = numbers.get(next.fetch_add(1, Relaxed)) {
                tell(Progress::Started(&self.plan.cases[number - 1]));
                let result = self.try_one(program, number);
                match &result {
                    Ok(result) => tell(Progress::Ended(result)),
                    Err(_) => next.store(numbers.len(), Relaxed),
                }
                sender.send(result).expect("the receiver outlives the jobs");
            }
        };
        std::thread::scope(|scope| {
            for program in programs {
                scope.spawn(|| work(program));
            }
        });
        receiver.try_iter().collect()
    }

    fn try_one<P: Program>(&self, program: &mut P, number: usize) -> Result<CaseResult, P::Abort> {
        let case = self.plan.cases[number - 1].clone();
        let fault = case.fault(self.plan.stall_ms);
        let mut setup = self.setup.silent();
        setup.timeout.get_or_insert(self.plan.patience);
        setup.cluster.faults.push(fault.clone());
        let rules = setup.cluster.faults.len();
        setup.own_rule = Some(rules as u64);
        let run = Run::execute(program, &setup, None)?;
        let judge = self.knowledge().judge.clone();
        self.knowledge().note(&run, &judge, rules - 1);
        let mut result = CaseResult {
            number,
            case,
            reached: run.hits(rules) > 0,
            excused: None,
            failure: None,
        };
        let first_sight = run.verdict(&judge);
        let Some(gravest) = first_sight.offences.first() else {
            return Ok(result);
        };
        let faultless = run.report.counts.faults_fired == 0;
        if faultless {
            self.knowledge().learn(&run);
        } else if self.knowledge().wants_clean_run(&gravest.title) {
            let clean = Run::execute(program, &setup.faultless(), None)?;
            self.knowledge().learn(&clean);
        }
        let judge = self.knowledge().judge.clone();
        let verdict = run.verdict(&judge);
        if verdict.offences.is_empty() {
            result.excused = Some(first_sight.cause());
            return Ok(result);
        }
        let mut failure = Failure {
            line: program.repeat_line(&self.flags(&fault, &run, &verdict, &judge)),
            faults: setup.cluster.faults.iter().map(Fault::to_string).collect(),
            trace: self.setup.cluster.trace.as_deref().map(|path| {
                let path = numbered(path, number);
                run.save_trace(&path, program.name(), &judge, &verdict)
                    .map(|()| path)
            }),
            offences: verdict.offences,
            output: run.endings.output,
            is_own: faultless,
            judge: judge.clone(),
            tries: 1,
            failed: 1,
        };
        failure.is_own |= self.knowledge().is_own(&failure);
        while !failure.is_own
            && failure.tries < TRIES
            && (failure.tries < 2 || failure.is_sporadic())
        {
            let again = Run::execute(program, &setup, None)?.verdict(&judge);
            failure.tries += 1;
            failure.failed += u32::from(!again.offences.is_empty());
        }
        result.failure = Some(failure);
        Ok(result)
    }

    /// Those with which `klamm run` fails as this run did.
    fn flags(&self, fault: &Fault, run: &Run, verdict: &Verdict, judge: &Judge) -> Vec<Flag> {
        let mut flags = vec![("--fault", Some(fault.to_string()))];
        flags.extend_from_slice(&self.plan.flags);
        let mut by_number = judge.clone();
        by_number.compare.clear();
        let gravest = |verdict: &Verdict| verdict.offences.first().map(|it| it.title.clone());
        if gravest(&run.verdict(&by_number)) == gravest(verdict) {
            flags.extend(self.knowledge().standard.learnt().0.flags());
        } else {
            flags.push(("--compare", None));
        }
        if self.setup.timeout.is_none() && verdict.offences.iter().any(|it| it.timed_out) {
            flags.push((
                "--timeout",
                Some(format!("{}s", self.plan.patience.as_secs())),
            ));
        }
        flags
    }

    fn summary(&self, mut results: Vec<CaseResult>, cut_short: bool) -> Summary {
        let knowledge = self.knowledge();
        for failure in results.iter_mut().flat_map(|it| &mut it.failure) {
            failure.is_own |= knowledge.is_own(failure);
        }
        let mut notes = self.plan.notes.clone();
        notes.extend(knowledge.notes());

        for (id, fault) in (1..).zip(&self.setup.cluster.faults) {
            if !knowledge.fired.contains(&id) && !results.is_empty() {
                notes.push(format!(
                    "--fault '{fault}' never fired in any run, so nothing was tested against it."
                ));
            }
        }
        Summary {
            results,
            planned: self.plan.planned,
            points: self.plan.points,
            cut_short,
            notes,
        }
    }
}

/// `sweep.html` becomes `sweep-7.html`.
fn numbered(path: &Path, number: usize) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}."));
    name.push(path.extension().unwrap_or_default());
    path.with_file_name(name)
}
