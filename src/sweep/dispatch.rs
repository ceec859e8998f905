//! Starts runs on the jobs, and hands each its next lap, as the machine has room.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use super::context::SweepContext;
use super::course::{Course, Outlook};
use super::host::Program;
use super::inquiry::Bulletin;
use super::plan::Case;
use super::run::Form;
use super::summary::outcome::CaseResult;
use super::worklist::{Errand, Worklist};

/// How often it is asked whether the machine has room. A run that has just begun shows in its load by then.
const PACE: Duration = Duration::from_millis(10);
/// The same for a lap.
const LAP_PACE: Duration = Duration::from_millis(40);
/// The runs in progress are counted on to take more cases if one has done so within this time.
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

pub(super) struct Dispatch<'a> {
    pub context: &'a SweepContext,
    pub worklist: &'a mut Worklist,
    pub room: &'a dyn Room,
    pub started: &'a dyn Fn(&Case),
    /// Gives whether to go on.
    pub ended: &'a mut dyn FnMut(CaseResult) -> bool,
}

/// How the jobs stand.
struct Floor {
    running: usize,
    wants_survey: bool,
    is_surveying: bool,
    /// The runs that wait for a lap, each with its index. A drop lets them end.
    ready: VecDeque<(usize, Sender<Errand>)>,
    /// When one was last given a lap.
    last_lap: Instant,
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

impl Floor {
    fn with_faults(&self) -> usize {
        self.running - usize::from(self.is_surveying)
    }
}

impl Dispatch<'_> {
    fn has_a_core(&self, floor: &Floor) -> bool {
        self.room.has_a_core(floor.running - floor.ready.len())
    }

    /// Gives whether a run was ready for one. It then comes before any new run.
    fn give_a_lap(&mut self, course: &Course, floor: &mut Floor) -> bool {
        let is_due = |(index, _): &(usize, _)| !matches!(course.outlook(*index), Outlook::Awaited);
        let Some(place) = floor.ready.iter().position(is_due) else {
            return false;
        };
        if floor.last_lap.elapsed() >= LAP_PACE
            && self.has_a_core(floor)
            && let Some((index, reply)) = floor.ready.remove(place)
            && let Some(errand) = self
                .worklist
                .next_errand(course, index, floor.with_faults())
        {
            (self.started)(&errand.case);
            floor.last_lap = Instant::now();
            // Its run waits for this.
            let _ = reply.send(errand);
        }
        true
    }

    /// That of a new run, if the machine has room for one.
    fn next_task(&mut self, floor: &mut Floor) -> Option<Task> {
        if floor.running > 0 && !(self.has_a_core(floor) && self.room.has_memory(floor.running)) {
            return None;
        }
        if std::mem::take(&mut floor.wants_survey) {
            floor.is_surveying = true;
            return Some(Task::Survey);
        }
        let takers = if floor.last_lap.elapsed() < LATELY {
            floor.with_faults()
        } else {
            0
        };
        let errand = self
            .worklist
            .first_errand(self.context.course.as_ref(), takers)?;
        (self.started)(&errand.case);
        Some(Task::Run(errand))
    }

    /// Gives whether to go on.
    fn hear(&mut self, bulletin: Bulletin, floor: &mut Floor) -> bool {
        match bulletin {
            Bulletin::Tried(result) => {
                self.worklist.begun.remove(&result.number);
                return (self.ended)(*result);
            }
            Bulletin::Missed(number) => self.worklist.take_back(number),
            Bulletin::Doubted(number) => self.worklist.distrust(number),
            Bulletin::Ready(index, reply) => floor.ready.push_back((index, reply)),
        }
        true
    }

    /// Each run has a program and a thread of its own. If it is told not to go on, or the budget runs out, the cases
    /// in progress are left as begun.
    pub(super) fn try_each<P: Program>(mut self, programs: &mut [P]) -> Result<(), P::Abort> {
        let context = self.context;
        let (lookout, course) = (&context.setup.lookout, context.course.as_ref());
        let (mut idle, mut goes_on, mut abort) = (Vec::from_iter(programs), true, None);
        std::thread::scope(|scope| {
            // In here, so that a panic lets the waiting runs go before it waits for them.
            let (sender, messages) = channel();
            let mut floor = Floor {
                running: 0,
                wants_survey: course.is_some_and(Course::is_awaited),
                is_surveying: false,
                ready: VecDeque::new(),
                last_lap: Instant::now(),
            };
            loop {
                let is_done = floor.with_faults() == 0 && self.worklist.is_empty();
                goes_on &= abort.is_none() && !lookout.is_overdue() && !is_done;
                if !goes_on && floor.running == 0 {
                    break;
                }
                // A test lives in its own process, and is left to end.
                lookout.halt(!goes_on && context.setup.form == Form::Command);
                if !goes_on || self.worklist.is_empty() {
                    floor.ready.clear();
                } else if !course.is_some_and(|it| self.give_a_lap(it, &mut floor))
                    && !idle.is_empty()
                    && let Some(task) = self.next_task(&mut floor)
                    && let Some(program) = idle.pop()
                {
                    floor.running += 1;
                    let sender = sender.clone();
                    scope.spawn(move || work(context, program, task, &sender));
                }
                match messages.recv_timeout(PACE) {
                    Ok(Message::Bulletin(bulletin)) => goes_on &= self.hear(bulletin, &mut floor),
                    Ok(Message::Ended(program, was_survey, outcome)) => {
                        idle.push(program);
                        floor.running -= 1;
                        floor.is_surveying &= !was_survey;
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

/// Nobody listens after a panic.
fn work<'p, P: Program>(
    context: &SweepContext,
    program: &'p mut P,
    task: Task,
    sender: &Sender<Message<'p, P>>,
) {
    let is_survey = matches!(task, Task::Survey);
    let tell = |bulletin| _ = sender.send(Message::Bulletin(bulletin));
    let outcome = catch_unwind(AssertUnwindSafe(|| match (task, &context.course) {
        (Task::Run(errand), _) => context.make(program, errand, &tell),
        (Task::Survey, course) => course
            .as_ref()
            .map_or(Ok(()), |it| it.survey(program, &context.setup)),
    }));
    let _ = sender.send(Message::Ended(program, is_survey, outcome));
}
