//! The runs with faults, until all are made or a limit is reached.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::context::SweepContext;
use super::course::{Course, Obstacle};
use super::dispatch::{Dispatch, Room};
use super::host::Program;
use super::host::lookout::SILENCE;
use super::inquiry::TRIES;
use super::plan::selection::{Shard, most_telling_first, sample};
use super::plan::{Case, placing};
use super::summary::outcome::{CaseResult, Failure};
use super::summary::{Stop, Summary, overview};
use super::worklist::Worklist;
use crate::model::error::Error;
use crate::model::input::MOST_LAPS;
use crate::model::quoting::quote;
use crate::model::wording::counted;
use crate::shell::cluster::{sibling, write_file};
use crate::sweep::plan::census::Census;

/// Fewer cases are not worth the long clean run that laps need.
const WORTH_LAPS: usize = 8;

pub(super) struct Limits {
    pub max_runs: Option<usize>,
    pub shard: Option<Shard>,
    pub fail_fast: bool,
    pub has_budget: bool,
    pub seed: u64,
    /// The one case that is run, in place of the plan.
    pub only: Option<Case>,
}

impl Limits {
    fn may_stop_early(&self) -> bool {
        self.fail_fast || self.has_budget
    }
}

/// The news of the runs with faults.
pub(crate) enum Progress<'a> {
    Started(&'a Case),
    /// With the number of cases.
    Ended(&'a CaseResult, usize),
    /// So many pairs of faults come next.
    Pairs(usize),
    /// How the oldest run stands.
    Waiting(&'a str),
}

impl Progress<'_> {
    /// For people.
    pub(crate) fn line(&self) -> Option<String> {
        Some(match *self {
            Self::Started(_) => return None,
            Self::Ended(result, runs) => format!("[{}/{runs}] {result}", result.number),
            Self::Waiting(line) => line.into(),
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
    /// With those that a shard or a sample leaves out.
    planned: usize,
    points: u64,
    notes: Vec<String>,
    results: BTreeMap<usize, CaseResult>,
    worklist: Worklist,
    /// Whether a failure has come again with no other run beside it. `None` until that has been tried.
    fails_alone: Option<bool>,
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
            planned,
            points,
            notes,
            results: BTreeMap::new(),
            worklist: Worklist::default(),
            fails_alone: None,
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
        self.worklist.cases.extend(cases);
    }

    /// Lets a run of services take a lap for each of many faults, or notes why it cannot.
    /// A clean lap may take as long as the `patience`.
    pub(super) fn plan_laps(&mut self, clean: Census, patience: Duration) -> Result<(), Error> {
        let repeats = self.context.setup.supply.repeats(&self.context.setup.input);
        let fresh = (1..).zip(placing::fresh(&self.worklist.cases, &clean, repeats));
        self.worklist.fresh = fresh
            .filter_map(|(number, is_fresh)| is_fresh.then_some(number))
            .collect();
        let (setup, warm) = (&self.context.setup, self.runs() - self.worklist.fresh.len());
        let named = self.limits.only.as_ref().and_then(Case::last_lap);
        if named.is_none() && (!setup.feeds_services() || warm < WORTH_LAPS) {
            return Ok(());
        }
        let wanted = named.map_or(warm.isqrt() + 1, |lap| lap.saturating_add(2));
        let course = match self.context.pairing {
            Some(_) => Err("--depth 2 follows the recovery from each".into()),
            None => Course::new(setup, clean, repeats, wanted, patience),
        };
        match (course, named) {
            (Ok(course), _) if named < Some(course.length()) => self.context.course = Some(course),
            (Ok(course), _) => {
                return Err(Error::invalid(format!(
                    "--only names a lap, and this input has only {}",
                    course.length()
                )));
            }
            (Err(why), Some(_)) => {
                return Err(Error::invalid(format!(
                    "--only names a lap, but no run has laps: {why}"
                )));
            }
            (Err(why), None) => self.notes.push(format!(
                "Each fault had a run of its own, which is slow: {why}."
            )),
        }
        Ok(())
    }

    pub(crate) fn runs(&self) -> usize {
        self.worklist.cases.len()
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
        room: &dyn Room,
        tell: impl Fn(Progress<'_>) + Sync,
    ) -> (Summary, Option<P::Abort>) {
        let lookout = self.context.setup.lookout.clone();
        let say = |line: &str| tell(Progress::Waiting(line));
        let outcome = lookout.telling(Duration::MAX, SILENCE, &say, || {
            self.settle(programs, room, &tell)?;
            let singles = self.runs();
            if self.plan_pairs() && self.limit_reached().is_none() {
                tell(Progress::Pairs(self.runs() - singles));
                self.settle(programs, room, &tell)?;
            }
            self.try_alone(programs)
        });
        if outcome.is_err() {
            self.stop = Some(Stop::Interrupted);
        } else if self.results.len() < self.runs() {
            self.stop = self.limit_reached();
        }
        let trace = self.context.setup.cluster.trace.clone();
        let mut summary = self.summary();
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

    /// Where runs went side by side, one may have been to blame for another's failure. So one must come again alone.
    fn try_alone<P: Program>(&mut self, programs: &mut [P]) -> Result<(), P::Abort> {
        let (context, is_alone) = (&self.context, programs.len().min(self.runs()) == 1);
        let mut failed = Vec::from_iter(self.results.values_mut().filter(|it| it.is_conviction()));
        let is_settled = self
            .fails_alone
            .is_some_and(|it| it || self.limits.fail_fast);
        if is_alone || failed.is_empty() || is_settled {
            return Ok(());
        }
        let has_hung = |it: &CaseResult| it.failure.as_ref().is_some_and(Failure::has_hung);
        failed.sort_by_key(|it| (!it.caveat().is_empty(), has_hung(it), it.took));
        // No neighbour starves a run for as long as the default time-out.
        let mut has_failed = has_hung(failed[0]) && context.setup.timeout.is_none();
        for place in (0..failed.len()).cycle().take(2 * TRIES as usize) {
            if has_failed {
                break;
            }
            has_failed = match context.repeat(&mut programs[0], &failed[place].case) {
                Ok(attempt) => !attempt.verdict.offences.is_empty(),
                Err(_) if context.setup.lookout.is_overdue() && self.fails_alone.is_some() => {
                    return Ok(());
                }
                Err(_) if context.setup.lookout.is_overdue() => {
                    failed
                        .iter_mut()
                        .flat_map(|it| &mut it.failure)
                        .for_each(Failure::leave_unconfirmed);
                    return Ok(());
                }
                Err(abort) => return Err(abort),
            };
            if let Some(failure) = failed[place]
                .failure
                .as_mut()
                .filter(|_| context.tally().repeats_alone)
            {
                failure.tries += 1;
                failure.failed += u32::from(has_failed);
            }
        }
        self.fails_alone = Some(has_failed);
        Ok(())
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
        if self.limits.fail_fast && self.is_convicted() {
            return Some(Stop::FirstFailure);
        }
        self.context
            .setup
            .lookout
            .is_overdue()
            .then_some(Stop::Budget)
    }

    /// Tries the cases that have no result yet.
    fn settle<P: Program>(
        &mut self,
        programs: &mut [P],
        room: &dyn Room,
        tell: &impl Fn(Progress<'_>),
    ) -> Result<(), P::Abort> {
        let (stops_early, runs) = (self.limits.may_stop_early(), self.runs());
        let is_shared = programs.len().min(runs) > 1;
        while self.results.len() < runs && self.limit_reached().is_none() {
            let mut waiting =
                Vec::from_iter((1..=runs).filter(|it| !self.results.contains_key(it)));
            // The quick ones fill the time in which the slow ones wait.
            waiting.sort_by_key(|number| {
                is_shared && !stops_early && !self.worklist.case(*number).is_slow()
            });
            (self.worklist.waiting, self.worklist.keeps_order) = (waiting, stops_early);
            self.worklist.begun.clear();
            // At a limit, there would be no time left for that.
            let repeats_alone = is_shared && stops_early && self.fails_alone.is_none();
            self.context.tally().repeats_alone = repeats_alone;
            let pauses = self.limits.fail_fast || repeats_alone;
            let dispatch = Dispatch {
                context: &self.context,
                worklist: &mut self.worklist,
                room,
                started: &|case| tell(Progress::Started(case)),
                ended: &mut |result| {
                    tell(Progress::Ended(&result, runs));
                    let goes_on = !(pauses && result.is_conviction());
                    self.results.insert(result.number, result);
                    goes_on
                },
            };
            dispatch.try_each(programs)?;
            // A run without faults may since have failed in the same way.
            let failures = self
                .results
                .values_mut()
                .filter_map(|it| it.failure.as_mut());
            failures.for_each(|failure| self.context.tally().review(failure));
            if repeats_alone {
                self.try_alone(programs)?;
            }
        }
        Ok(())
    }

    /// What held the laps back, if more would have saved runs.
    fn note_on_laps(&self) -> Option<String> {
        let course = self
            .context
            .course
            .as_ref()
            .filter(|_| self.limits.only.is_none())?;
        let words =
            |(laps, it): (usize, Obstacle)| (laps, self.context.setup.secrets.mask(&it.why));
        match course.obstacle().map(words) {
            Some((laps, why)) => Some(format!(
                "No run had more than {}, since lap {} of a run without faults could not be judged: {}",
                counted(laps.max(1) as u64, "fault"),
                laps + 1,
                if why.ends_with('?') { why } else { why + "." }
            )),
            None => (!course.repeats && course.length() < MOST_LAPS).then(|| {
                format!(
                    "The input has room for {} faults in one run. {}, for a faster sweep.",
                    course.length(),
                    Course::advice(&self.context.setup)
                )
            }),
        }
    }

    fn summary(self) -> Summary {
        let (tally, setup) = (self.context.tally(), &self.context.setup);
        let mut notes = [&setup.terms.notes[..], &self.notes].concat();
        let obstacle = self.context.course.as_ref().and_then(Course::obstacle);
        let mut obstacles = obstacle.iter().map(|it| &it.1).chain(&tally.late_output);
        let failure = obstacles.find_map(|it| Some(format!("{}. {}", it.why, it.remedy?)));
        notes.extend(self.note_on_laps());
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
        let cut = self
            .worklist
            .begun
            .iter()
            .filter(|_| self.stop == Some(Stop::Budget));
        Summary {
            form: setup.form,
            terms: setup.terms.clone(),
            results: self.results.into_values().collect(),
            planned: self.planned,
            points: self.points,
            packed_into: (self.worklist.laps > 0).then_some(self.worklist.runs),
            cut: cut
                .map(|number| self.worklist.case(*number).to_string())
                .collect(),
            suspect: setup.lookout.suspect().map(|it| setup.secrets.mask(&it)),
            fails_only_together: self.fails_alone == Some(false),
            stop: self.stop,
            failure_in_a_longer_run: failure.map(|it| setup.secrets.mask(&it)),
            own_cause: tally.own_cause.clone(),
            notes,
            ..Summary::default()
        }
    }
}
