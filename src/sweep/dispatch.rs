//! Shares cases out among the jobs: one to begin each run, and one more for each lap that a run can take.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use super::context::SweepContext;
use super::course::{Course, Lap, Outlook};
use super::host::Program;
use super::inquiry::{Bulletin, Errand};
use super::plan::Case;
use super::run::Form;
use super::summary::outcome::CaseResult;

/// How often it is asked whether the machine has room. A run that has just begun shows in its load by then.
const PACE: Duration = Duration::from_millis(10);
/// The same for a lap.
const LAP_PACE: Duration = Duration::from_millis(40);
/// No run is started for cases that those in progress will take within so many laps, if one has lately taken any.
const LAPS_AHEAD: usize = 2;
const LATELY: Duration = Duration::from_secs(3);

/// What the machine has room for.
pub(crate) trait Room {
    /// Beside so many runs that are at work.
    fn has_a_core(&self, working: usize) -> bool;

    /// For one more run, beside so many.
    fn has_memory(&self, running: usize) -> bool;
}

/// Where the number of jobs is the only limit.
pub(crate) struct Unmeasured;

impl Room for Unmeasured {
    fn has_a_core(&self, _: usize) -> bool {
        true
    }

    fn has_memory(&self, _: usize) -> bool {
        true
    }
}

/// The cases that are still to be tried, by their numbers from 1.
#[derive(Default)]
pub(super) struct Worklist {
    pub waiting: VecDeque<usize>,
    /// Those that begin a run.
    pub fresh: BTreeSet<usize>,
    /// Those that have a run to themselves.
    pub apart: BTreeSet<usize>,
    /// Whether the fresh ones wait for their turn.
    pub keeps_order: bool,
    /// Those that were given out, and have no result yet.
    pub begun: BTreeSet<usize>,
    /// How many runs were begun, and how many later laps.
    pub runs: usize,
    pub laps: usize,
}

pub(super) struct Dispatch<'a> {
    pub context: &'a SweepContext,
    pub cases: &'a [Case],
    pub worklist: &'a mut Worklist,
    pub room: &'a dyn Room,
    pub started: &'a dyn Fn(&Case),
    /// Gives whether to go on.
    pub ended: &'a mut dyn FnMut(CaseResult) -> bool,
}

enum Task {
    Survey,
    Run(Errand),
}

enum Message<'p, P: Program> {
    Bulletin(Bulletin),
    /// With whether it was the survey.
    Ended(&'p mut P, bool, std::thread::Result<Result<(), P::Abort>>),
}

impl Dispatch<'_> {
    fn give(&mut self, place: usize, placed: Option<(Case, Arc<Lap>)>) -> Option<Errand> {
        let number = self.worklist.waiting.remove(place)?;
        let case = self.cases[number - 1].clone();
        self.worklist.begun.insert(number);
        (self.started)(&case);
        Some(Errand {
            number,
            case,
            placed,
        })
    }

    /// The errand of a new run, beside so many that take laps.
    fn first_errand(&mut self, running: usize) -> Option<Errand> {
        let Some(course) = &self.context.course else {
            return self.give(0, None);
        };
        let Worklist {
            waiting,
            fresh,
            apart,
            keeps_order,
            ..
        } = &*self.worklist;
        let has_laps = !matches!(course.outlook(1), Outlook::Never);
        let urgent = waiting.iter().position(|it| fresh.contains(it));
        if urgent.is_none() && has_laps && waiting.len() <= running * LAPS_AHEAD {
            return None;
        }
        let place = urgent.filter(|_| !keeps_order).unwrap_or(0);
        let number = waiting.get(place)?;
        let case = &self.cases[number - 1];
        let placed = match course.outlook(0) {
            // It has named its laps itself.
            _ if case.last_lap().is_some()
                && matches!(course.outlook(course.length() - 1), Outlook::Awaited) =>
            {
                return None;
            }
            _ if case.last_lap().is_some() => None,
            _ if !has_laps || apart.contains(number) && !course.repeats => None,
            Outlook::Known(lap) if course.repeats => Some((case.in_lap(0), lap)),
            Outlook::Known(lap) => course.place(case, &lap).map(|it| (it, lap)),
            Outlook::Awaited => return None,
            Outlook::Never => None,
        };
        self.give(place, placed)
    }

    /// One that lasts would end the run. It is kept for the last lap, or until the other runs can do the rest.
    fn next_errand(&mut self, course: &Course, index: usize, running: usize) -> Option<Errand> {
        let lap = course.lap(index)?;
        let is_last =
            index + 1 == course.length() || self.worklist.waiting.len() <= 2 * LAPS_AHEAD * running;
        let Worklist {
            waiting,
            fresh,
            keeps_order,
            ..
        } = &*self.worklist;
        let warm = waiting
            .iter()
            .enumerate()
            .filter(|(_, it)| !fresh.contains(it));
        let mut warm = Vec::from_iter(warm.map(|(place, number)| (place, &self.cases[number - 1])));
        warm.sort_by_key(|(_, case)| !keeps_order && case.lasts() != is_last);
        let (place, placed) = warm
            .iter()
            .find_map(|(place, case)| Some((*place, course.place(case, &lap)?)))?;
        self.worklist.laps += 1;
        self.give(place, Some((placed, lap)))
    }

    /// Gives whether to go on.
    fn hear(
        &mut self,
        bulletin: Bulletin,
        ready: &mut VecDeque<(usize, Sender<Option<Errand>>)>,
    ) -> bool {
        let worklist = &mut *self.worklist;
        match bulletin {
            Bulletin::Tried(result) => {
                worklist.begun.remove(&result.number);
                return (self.ended)(*result);
            }
            Bulletin::Missed(number) => {
                worklist.begun.remove(&number);
                worklist.waiting.push_back(number);
                worklist.fresh.insert(number);
                worklist.apart.insert(number);
            }
            // In a lap, its like would fail too, and then need a run of their own all the same.
            Bulletin::Doubted(number) => {
                let is_like = |it: &&usize| self.cases[**it - 1].is_like(&self.cases[number - 1]);
                let alike = worklist.waiting.iter().filter(is_like);
                worklist.fresh.extend(alike.clone());
                worklist.apart.extend(alike);
            }
            Bulletin::Ready(index, reply) => ready.push_back((index, reply)),
        }
        true
    }

    /// Each run has a program and a thread of its own. If it is told not to go on, or the budget runs out, the cases
    /// in progress are left as begun.
    pub(super) fn try_each<P: Program>(mut self, programs: &mut [P]) -> Result<(), P::Abort> {
        let (context, jobs) = (self.context, programs.len());
        let (lookout, course) = (&context.setup.lookout, context.course.as_ref());
        let mut idle = Vec::from_iter(programs);
        let mut wants_survey =
            course.is_some_and(|it| matches!(it.outlook(it.length() - 1), Outlook::Awaited));
        let (mut is_surveying, mut goes_on, mut abort) = (false, true, None);
        let (sender, messages) = channel();
        std::thread::scope(|scope| {
            // Its drop lets the runs that wait here go, also in a panic.
            let (messages, mut ready) = (messages, VecDeque::<(usize, Sender<_>)>::new());
            let mut last_lap = Instant::now();
            loop {
                let running = jobs - idle.len();
                let with_faults = running - usize::from(is_surveying);
                let is_done = with_faults == 0 && self.worklist.waiting.is_empty();
                goes_on &= abort.is_none() && !lookout.is_overdue() && !is_done;
                if !goes_on && running == 0 {
                    break;
                }
                // A test lives in its own process, and is left to end.
                lookout.halt(!goes_on && context.setup.form == Form::Command);
                ready.retain(|_| goes_on);
                let has_a_core = || self.room.has_a_core(running - ready.len());
                let is_due = |(index, _): &(usize, _)| {
                    course.is_none_or(|it| !matches!(it.outlook(*index), Outlook::Awaited))
                };
                if let (Some(course), Some(place)) = (course, ready.iter().position(is_due)) {
                    if self.worklist.waiting.is_empty()
                        || last_lap.elapsed() >= LAP_PACE && has_a_core()
                    {
                        let (index, reply) = ready.remove(place).expect("it was found there");
                        let errand = self.next_errand(course, index, with_faults);
                        last_lap = errand.as_ref().map_or(last_lap, |_| Instant::now());
                        let _ = reply.send(errand);
                    }
                } else if self.worklist.waiting.is_empty() {
                    ready.clear();
                } else if goes_on
                    && !idle.is_empty()
                    && (running == 0 || has_a_core() && self.room.has_memory(running))
                {
                    let job = match std::mem::take(&mut wants_survey) {
                        true => Some(Task::Survey),
                        false => self
                            .first_errand(if last_lap.elapsed() < LATELY {
                                with_faults
                            } else {
                                0
                            })
                            .map(Task::Run),
                    };
                    if let Some(job) = job {
                        let (program, sender) = (idle.pop().expect("one is idle"), sender.clone());
                        let is_survey = matches!(job, Task::Survey);
                        is_surveying |= is_survey;
                        self.worklist.runs += usize::from(!is_survey);
                        scope.spawn(move || {
                            let tell = |bulletin| _ = sender.send(Message::Bulletin(bulletin));
                            let outcome = catch_unwind(AssertUnwindSafe(|| match job {
                                Task::Survey => {
                                    course.map_or(Ok(()), |it| it.survey(program, &context.setup))
                                }
                                Task::Run(errand) => context.make(program, errand, &tell),
                            }));
                            let _ = sender.send(Message::<P>::Ended(program, is_survey, outcome));
                        });
                    }
                }
                match messages.recv_timeout(PACE) {
                    Ok(Message::Bulletin(bulletin)) => goes_on &= self.hear(bulletin, &mut ready),
                    Ok(Message::Ended(program, was_survey, outcome)) => {
                        idle.push(program);
                        is_surveying &= !was_survey;
                        let outcome = outcome.unwrap_or_else(|panic| resume_unwind(panic));
                        abort = abort
                            .take()
                            .or(outcome.err().filter(|_| !lookout.is_halted()));
                    }
                    Err(_) => {}
                }
            }
        });
        lookout.halt(false);
        abort.map_or(Ok(()), Err)
    }
}
