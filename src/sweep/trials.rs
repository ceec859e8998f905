//! Shares the planned runs out among the jobs, until all are made or a limit is reached.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::context::{SweepContext, TRIES};
use super::host::Program;
use super::plan::Case;
use super::plan::selection::{Shard, most_telling_first, sample};
use super::summary::outcome::CaseResult;
use super::summary::{Stop, Summary, overview};
use crate::model::quoting::quote;
use crate::model::wording::counted;
use crate::shell::cluster::{sibling, write_file};

/// How often it is asked whether the machine has room. A run that has just begun shows in its load by then.
const PACE: Duration = Duration::from_millis(10);

pub(super) struct Limits {
    pub max_runs: Option<usize>,
    pub shard: Option<Shard>,
    pub fail_fast: bool,
    pub deadline: Option<Instant>,
    pub seed: u64,
    /// The one case that is run, in place of the plan.
    pub only: Option<Case>,
}

impl Limits {
    fn may_stop_early(&self) -> bool {
        self.fail_fast || self.deadline.is_some()
    }

    fn reached(&self, convicted: bool) -> Option<Stop> {
        if self.fail_fast && convicted {
            return Some(Stop::FirstFailure);
        }
        let overdue = self.deadline.filter(|it| *it <= Instant::now());
        overdue.map(|_| Stop::Budget)
    }
}

/// The news of the runs with faults.
pub(crate) enum Progress<'a> {
    Started(&'a Case),
    /// With the number of cases.
    Ended(&'a CaseResult, usize),
    /// So many pairs of faults come next.
    Pairs(usize),
}

impl Progress<'_> {
    /// For people.
    pub(crate) fn line(&self) -> Option<String> {
        Some(match *self {
            Self::Started(_) => return None,
            Self::Ended(result, runs) => format!("[{}/{runs}] {result}", result.number),
            Self::Pairs(count) => {
                let pairs = counted(count as u64, "pair");
                format!("Now with a second fault: trying {pairs}")
            }
        })
    }
}

/// A sweep that has made its clean runs, and knows what to try.
pub(crate) struct Trials {
    context: SweepContext,
    limits: Limits,
    /// Those that are to be run. Their numbers count from 1.
    cases: Vec<Case>,
    /// With those that a shard or a sample leaves out.
    planned: usize,
    points: u64,
    notes: Vec<String>,
    results: BTreeMap<usize, CaseResult>,
    stop: Option<Stop>,
}

impl Trials {
    pub(super) fn new(
        context: SweepContext,
        limits: Limits,
        mut cases: Vec<Case>,
        points: u64,
        notes: Vec<String>,
    ) -> Self {
        let planned = cases.len();
        let mut stop = None;
        if let Some(shard) = limits.shard {
            shard.keep_own(&mut cases);
            stop = Some(Stop::Shard);
        }
        if let Some(only) = &limits.only {
            cases = vec![only.clone()];
            stop = Some(Stop::Only);
        }
        // Half of a sample is kept for the pairs.
        let share = if context.pairing.is_some() { 2 } else { 1 };
        let size = limits.max_runs.map(|most| most.div_ceil(share));
        let mut trials = Self {
            context,
            limits,
            cases: Vec::new(),
            planned,
            points,
            notes,
            results: BTreeMap::new(),
            stop,
        };
        trials.add(cases, size);
        trials
    }

    /// At most `size` of them.
    fn add(&mut self, mut cases: Vec<Case>, size: Option<usize>) {
        if let Some(size) = size.filter(|size| *size < cases.len()) {
            sample(&mut cases, size, self.limits.seed);
            self.stop = Some(Stop::Sample);
        }
        if self.limits.may_stop_early() {
            most_telling_first(&mut cases);
        }
        self.cases.extend(cases);
    }

    pub(crate) fn runs(&self) -> usize {
        self.cases.len()
    }

    /// As in "5 of 16 faults".
    pub(super) fn extent(&self) -> String {
        let faults = counted(self.planned as u64, "fault");
        match self.runs() {
            some if some < self.planned => format!("{some} of {faults}"),
            _ => faults,
        }
    }

    /// If a program aborts, the summary holds the runs that had ended.
    pub(crate) fn try_all<P: Program>(
        mut self,
        programs: &mut [P],
        tell: impl Fn(Progress<'_>),
    ) -> (Summary, Option<P::Abort>) {
        let mut outcome = self.settle(programs, 1, &tell);
        let singles = self.runs();
        if outcome.is_ok() && self.plan_pairs() && self.limit_reached().is_none() {
            tell(Progress::Pairs(self.runs() - singles));
            outcome = self.settle(programs, singles + 1, &tell);
        }
        let mut fails_only_together = false;
        if outcome.is_ok() && programs.len().min(self.runs()) > 1 && self.is_convicted() {
            outcome = self
                .fails_alone(&mut programs[0])
                .map(|it| fails_only_together = !it);
        }
        if outcome.is_err() {
            self.stop = Some(Stop::Interrupted);
        } else if self.results.len() < self.runs() {
            self.stop = self.limit_reached();
        }
        let trace = self.context.setup.cluster.trace.clone();
        let mut summary = Summary {
            fails_only_together,
            ..self.summary()
        };
        summary.overview = trace
            .filter(|it| it.extension() == Some("html".as_ref()))
            .map(|trace| {
                let (path, page) = (
                    sibling(&trace, "overview"),
                    overview::page(&summary, &programs[0].name(), &trace),
                );
                write_file(&path, page.as_bytes()).map(|()| path)
            });
        (summary, outcome.err())
    }

    /// Whether any failure comes again with no other run beside it, which might have been to blame.
    fn fails_alone<P: Program>(&self, program: &mut P) -> Result<bool, P::Abort> {
        let mut failed = Vec::from_iter(self.results.values().filter(|it| it.is_conviction()));
        failed.sort_by_key(|it| (!it.caveat().is_empty(), it.took));
        for result in failed.iter().cycle().take(2 * TRIES as usize) {
            if self.context.fails(program, &result.case)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether there are any.
    fn plan_pairs(&mut self) -> bool {
        let results = self.results.values_mut();
        let mut pairs =
            Vec::from_iter(results.flat_map(|result| std::mem::take(&mut result.pairs)));
        // A fault that fails at a target by itself would fail there again.
        let failed = self.results.values().filter(|it| it.is_conviction());
        let failed =
            BTreeSet::from_iter(failed.map(|it| (&it.case.last().target, it.case.last().kind)));
        pairs.retain(|pair| !failed.contains(&(&pair.last().target, pair.last().kind)));
        self.planned += pairs.len();
        let singles = self.runs();
        self.add(pairs, self.limits.max_runs.map(|most| most - singles));
        self.runs() > singles
    }

    fn is_convicted(&self) -> bool {
        self.results.values().any(CaseResult::is_conviction)
    }

    fn limit_reached(&self) -> Option<Stop> {
        self.limits.reached(self.is_convicted())
    }

    /// Runs the cases from the number `first` on.
    fn settle<P: Program>(
        &mut self,
        programs: &mut [P],
        first: usize,
        tell: &impl Fn(Progress<'_>),
    ) -> Result<(), P::Abort> {
        let mut queue = VecDeque::from_iter(first..=self.runs());
        if programs.len() > 1 && !self.limits.may_stop_early() {
            // The quick ones fill the time in which the slow ones wait.
            queue
                .make_contiguous()
                .sort_by_key(|number| !self.cases[number - 1].is_slow());
        }
        while !queue.is_empty() && self.limit_reached().is_none() {
            self.try_each(programs, &mut queue, tell)?;
            // A run without faults may since have failed in the same way.
            let failures = self
                .results
                .values_mut()
                .filter_map(|it| it.failure.as_mut());
            failures.for_each(|failure| self.context.tally().review(failure));
        }
        Ok(())
    }

    /// Each run has a program and a thread of its own. At a limit, some may be left in the queue.
    fn try_each<P: Program>(
        &mut self,
        programs: &mut [P],
        queue: &mut VecDeque<usize>,
        tell: &impl Fn(Progress<'_>),
    ) -> Result<(), P::Abort> {
        let mut convicted = self.is_convicted();
        let Self {
            context,
            cases,
            results,
            limits,
            ..
        } = self;
        let jobs = programs.len();
        let mut idle = Vec::from_iter(programs);
        let mut abort = None;

        let (sender, ended) = channel();
        std::thread::scope(|scope| {
            loop {
                let running = jobs - idle.len();
                let stopped = abort.is_some() || limits.reached(convicted).is_some();
                let next = queue.front().copied().filter(|_| !stopped);
                if let Some(number) = next
                    && idle
                        .last()
                        .is_some_and(|it| running == 0 || it.has_room(running))
                    && let Some(program) = idle.pop()
                {
                    queue.pop_front();
                    let context = &*context;
                    let case = &cases[number - 1];
                    let sender = sender.clone();
                    tell(Progress::Started(case));
                    scope.spawn(move || {
                        let result =
                            catch_unwind(AssertUnwindSafe(|| context.make(program, number, case)));
                        sender
                            .send((program, result))
                            .expect("the receiver outlives the jobs");
                    });
                } else if running == 0 {
                    break;
                }
                let Ok((program, result)) = ended.recv_timeout(PACE) else {
                    continue;
                };
                idle.push(program);
                match result.unwrap_or_else(|panic| resume_unwind(panic)) {
                    Ok(result) => {
                        tell(Progress::Ended(&result, cases.len()));
                        convicted |= result.is_conviction();
                        results.insert(result.number, result);
                    }
                    Err(reason) => _ = abort.get_or_insert(reason),
                }
            }
        });
        abort.map_or(Ok(()), Err)
    }

    fn summary(self) -> Summary {
        let (tally, setup) = (self.context.tally(), &self.context.setup);
        let mut notes = [&setup.terms.notes[..], &self.notes].concat();
        notes.extend((tally.orphans > 0).then(|| {
            format!(
                "In {}, a consumer waited behind the transaction of a killed process, which klamm then timed out. \
                 On Kafka it would stall until transaction.timeout.ms, and fail if it waits less long than that.",
                counted(tally.orphans, "run")
            )
        }));
        for (id, fault) in (1..).zip(&setup.cluster.faults) {
            if !tally.fired.contains(&id) && !self.results.is_empty() {
                notes.push(format!(
                    "--fault '{fault}' never fired in any run, so nothing was tested against it."
                ));
            }
        }
        let failures = self
            .results
            .values()
            .filter_map(|it| Some((&it.case, it.failure.as_ref()?)));
        for pattern in self
            .context
            .accepted
            .iter()
            .filter(|_| self.limits.only.is_none())
        {
            let mut failures = failures.clone();
            if !failures
                .any(|(case, it)| it.offences.iter().any(|own| it.matches(case, own, pattern)))
            {
                notes.push(format!(
                    "--accept {} matched no failure. Remove it if that is mended.",
                    quote(pattern)
                ));
            }
        }
        Summary {
            form: setup.form,
            terms: setup.terms.clone(),
            results: self.results.into_values().collect(),
            planned: self.planned,
            points: self.points,
            stop: self.stop,
            own_cause: tally.own_cause.clone(),
            notes,
            ..Summary::default()
        }
    }
}
