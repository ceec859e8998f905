//! The runs with faults, and the checks that a failure must survive before it is believed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::judge::{Flag, Judge};
use super::plan::Case;
use super::run::{Program, Run, Setup};
use super::standard::Standard;
use super::summary::{CaseResult, Failure, Summary};
use super::verdict::Verdict;
use crate::model::fault::Fault;
use crate::model::wording::counted;
use crate::observe::finding::FindingKind;

/// So many failures of one cause are each set against a fresh clean run.
const FRESH_CLEAN_RUNS: u32 = 3;
/// A failure that does not come again at once is tried this often in all.
const TRIES: u32 = 5;
/// How often a case is taken up, if the standard goes on changing under its failure.
const ROUNDS: usize = 3;

pub(super) struct Plan {
    pub cases: Vec<Case>,
    /// How many there were before sampling.
    pub planned: usize,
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
}

/// A sweep that has made its clean runs, and knows what to try.
pub(crate) struct Trials {
    plan: Plan,
    setup: Setup,
    knowledge: Mutex<Knowledge>,
}

/// It grows with every run in which no fault fired.
struct Knowledge {
    standard: Standard,
    /// Rises whenever the standard becomes looser.
    version: u32,
    /// The titles of the offences that such runs have had.
    own_offences: BTreeSet<String>,
    /// By the title of the offence that they were made for.
    fresh_clean_runs: BTreeMap<String, u32>,
    /// The ids of the user's rules that have fired.
    fired: BTreeSet<usize>,
    /// In how many runs each topic had a dirty read that is not denied.
    dirty_reads: BTreeMap<String, u64>,
    /// In how many runs a consumer waited behind an orphan.
    stalls: u64,
}

impl Knowledge {
    fn learn(&mut self, run: &Run) {
        // One that ended early says nothing of what a whole run leaves behind.
        if run.ended_well() {
            let terms = |standard: &Standard| {
                let (learnt, notes) = standard.learnt();
                (learnt.flags(), notes)
            };
            let before = terms(&self.standard);
            self.standard.learn(run);
            self.version += u32::from(terms(&self.standard) != before);
        }
        let offences = run.verdict(&self.standard.judge()).offences;
        self.own_offences
            .extend(offences.into_iter().map(|it| it.title));
    }

    /// Whether runs without faults have failed in each way that this one did.
    fn is_own(&self, failure: &Failure) -> bool {
        let mut offences = failure.offences.iter();
        offences.all(|it| self.own_offences.contains(&it.title))
    }

    fn note(&mut self, run: &Run, judge: &Judge, rules: usize) {
        self.fired
            .extend((1..=rules).filter(|id| run.hits(*id) > 0));
        self.stalls += u64::from(run.waited_for_an_orphan());
        let kind = FindingKind::DirtyRead;
        let findings = run.report.findings.iter();
        let shown = findings.filter(|it| it.kind == kind && !judge.deny.contains(&kind));
        let topics = shown
            .filter_map(|it| it.topic.as_ref())
            .filter(|it| !judge.ignores(it));
        for topic in BTreeSet::from_iter(topics.map(|it| judge.names.name_for(it))) {
            *self.dirty_reads.entry(topic.into()).or_default() += 1;
        }
    }
}

impl Trials {
    pub(super) fn new(plan: Plan, setup: Setup, standard: Standard) -> Self {
        let knowledge = Mutex::new(Knowledge {
            standard,
            version: 0,
            own_offences: BTreeSet::new(),
            fresh_clean_runs: BTreeMap::new(),
            fired: BTreeSet::new(),
            dirty_reads: BTreeMap::new(),
            stalls: 0,
        });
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
        for _ in 0..ROUNDS {
            for result in self.try_each(programs, &numbers, &tell) {
                match result {
                    Ok(result) => _ = results.insert(result.number, result),
                    Err(reason) => _ = abort.get_or_insert(reason),
                }
            }
            // What failed under a stricter standard may be nothing but the program's own variety.
            let version = self.knowledge().version;
            let is_stale = |result: &&CaseResult| {
                result
                    .failure
                    .as_ref()
                    .is_some_and(|it| it.version != version)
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
        let run = Run::execute(program, &setup, None)?;
        let judge = self.knowledge().standard.judge();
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
        } else if self.wants_clean_run(&gravest.title) {
            let clean = Run::execute(program, &setup.faultless(), None)?;
            self.knowledge().learn(&clean);
        }
        let knowledge = self.knowledge();
        let version = knowledge.version;
        let judge = knowledge.standard.judge();
        let learnt = knowledge.standard.learnt().0;
        drop(knowledge);
        let verdict = run.verdict(&judge);
        if verdict.offences.is_empty() {
            result.excused = Some(first_sight.cause());
            return Ok(result);
        }
        let mut failure = Failure {
            line: program.repeat_line(&self.flags(&fault, &run, &verdict, &judge, &learnt)),
            faults: setup.cluster.faults.iter().map(Fault::to_string).collect(),
            trace: self.setup.cluster.trace.as_deref().map(|path| {
                let path = numbered(path, number);
                run.save_trace(&path, program.name(), &judge, &verdict)
                    .map(|()| path)
            }),
            offences: verdict.offences,
            output: run.endings.output,
            is_own: faultless,
            version,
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

    fn wants_clean_run(&self, title: &str) -> bool {
        let mut knowledge = self.knowledge();
        let made = knowledge.fresh_clean_runs.entry(title.into()).or_default();
        *made += 1;
        *made <= FRESH_CLEAN_RUNS
    }

    /// Those with which `klamm run` fails as this run did.
    fn flags(
        &self,
        fault: &Fault,
        run: &Run,
        verdict: &Verdict,
        judge: &Judge,
        learnt: &Judge,
    ) -> Vec<Flag> {
        let mut flags = vec![("--fault", Some(fault.to_string()))];
        flags.extend_from_slice(&self.plan.flags);
        let mut by_number = judge.clone();
        by_number.compare.clear();
        if run.verdict(&by_number).cause() == verdict.cause() {
            flags.extend(learnt.flags());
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
        notes.extend(knowledge.standard.learnt().1);
        for (topic, &runs) in &knowledge.dirty_reads {
            notes.push(format!(
                "In {}, a read_uncommitted consumer was given aborted records of {topic} (dirty-read). \
                 Set isolation.level=read_committed, and add dirty-read to --deny.",
                counted(runs, "run")
            ));
        }
        if knowledge.stalls > 0 {
            notes.push(format!(
                "In {}, a consumer waited behind the transaction of a killed process, which klamm then timed out. \
                 On Kafka it would stall until transaction.timeout.ms.",
                counted(knowledge.stalls, "run")
            ));
        }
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
