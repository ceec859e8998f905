//! The work of one run's services, step by step to its end.

use std::collections::BTreeSet;
use std::time::Duration;

use super::deaths::Deaths;
use super::habits::Habits;
use super::pending::{Milestone, Pending};
use super::requests::{Life, RequestLog};
use super::{Feeding, PATIENCE, PROGRESS_TIMEOUT, Services};
use crate::model::kafka::{Name, ProcessId};
use crate::model::process::{Condition, Process, Standing};
use crate::model::request::RequestSummary;
use crate::sweep::run::recording::Recording;

/// A process that dies so often in a row fails the run, unless `--restarts` allows more.
const FATAL_DEATHS: u32 = 5;

/// What is to be done next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum NextStep {
    Wait,
    /// Write the next instalment of these inputs.
    Feed(Vec<usize>),
    Thaw(ProcessId),
    /// Restart each instance of this process's service.
    Redeploy(ProcessId),
    /// End this process's dynamic memberships, and its locks.
    EndSessions(ProcessId),
    /// Run `--until`.
    Ask,
    /// Read the outputs, and tell what they lack.
    Look,
    Done,
    /// Nothing has come further for too long.
    Stalled,
}

/// How the outputs stood.
pub(in crate::sweep) struct Look {
    /// When they began to be read.
    pub time: Duration,
    /// How many lines each `--output` printed.
    pub lines: Vec<usize>,
    /// What they lack, in sentences.
    pub debts: Option<String>,
    /// How many writes are stored that their producers may take for failed, and send again.
    pub unacknowledged: u64,
    /// Whether anything may lie in the run's folder.
    pub has_files: bool,
}

pub(crate) struct Work {
    pub(super) services: Services,
    pub(super) feeding: Feeding,
    pub(super) requests: RequestLog,
    /// The services that were restarted so that they notice a new partition.
    pub(super) redeployed: BTreeSet<usize>,
    pub(super) pending: Vec<Pending>,
    pub(super) look: Option<Look>,
    /// When `--until` succeeded, unless a process has been struck since.
    pub(super) until_passed: Option<Duration>,
    /// Whether a process has died or was frozen.
    pub(super) has_lost_a_process: bool,
    /// Whether the run has failed, and only waits to see whether what it lacks was stuck.
    pub(super) has_failed: bool,
    /// Those of earlier laps, which have been waited for.
    pub(super) unacknowledged: u64,
    deaths: Vec<Deaths>,
    /// Of the services' processes.
    starts: usize,
    strikes: u64,
}

impl Work {
    pub(in crate::sweep) fn new(
        services: Services,
        processes: &[Process],
        feeding: Feeding,
    ) -> Self {
        Self {
            requests: RequestLog::new(processes, &services),
            services,
            feeding,
            redeployed: BTreeSet::new(),
            pending: Vec::new(),
            look: None,
            until_passed: None,
            has_lost_a_process: false,
            has_failed: false,
            unacknowledged: 0,
            deaths: vec![Deaths::default(); processes.len()],
            starts: 0,
            strikes: 0,
        }
    }

    /// All that follows happens at this time.
    pub(in crate::sweep) fn at(&mut self, now: Duration) -> &mut Self {
        self.requests.now = now.max(self.requests.now);
        self
    }

    /// For how long nothing has happened.
    pub(in crate::sweep) fn quiet(&self) -> Duration {
        self.requests.now - self.requests.changed
    }

    /// Whether the run is slow in the way of one that is going to fail.
    pub(in crate::sweep) fn looks_bad(&self, now: Duration) -> bool {
        let idle = now.saturating_sub(self.requests.progressed);
        let owes = self.look.as_ref().is_some_and(|it| it.debts.is_some());
        self.has_failed
            || idle >= PROGRESS_TIMEOUT / 2
            || owes && self.has_tried() && idle >= PATIENCE
    }

    /// Whether each commit that is still due has been sent. One that has failed need not be sent again.
    pub(super) fn has_tried(&self) -> bool {
        self.pending.iter().all(|it| it.deadline.is_some())
    }

    pub(super) fn has_passed(&self, milestone: Milestone) -> bool {
        self.pending.iter().all(|it| it.milestone > milestone)
    }

    pub(super) fn unread_input<'a>(&self, standing: &'a Standing) -> Option<&'a Name> {
        let habits = self.requests.habits.each.values();
        let mut topics = standing.feeds.iter().map(|feed| &feed.input.topic);
        topics.find(|topic| !habits.clone().any(|it| it.fetched.contains(*topic)))
    }

    /// Those that no process has written to or read from.
    pub(super) fn unused_topics<'a>(&self, standing: &'a Standing) -> BTreeSet<&'a Name> {
        let mut unused = BTreeSet::from_iter(standing.ends.keys().map(|id| &id.topic));
        for habit in self.requests.habits.each.values() {
            unused
                .retain(|topic| !habit.written.contains(*topic) && !habit.fetched.contains(*topic));
        }
        unused
    }

    /// Whether there is a sign that the services store work.
    pub(super) fn may_store(&self) -> bool {
        let habits = &self.requests.habits;
        // What is printed has got there somehow.
        let has_an_unseen_store = self.services.has_printed_output && habits.calls.is_empty();
        let has_files = self.look.as_ref().is_some_and(|it| it.has_files);
        has_files || habits.is_late || habits.may_store_by_a_call() || has_an_unseen_store
    }

    pub(in crate::sweep) fn note(&mut self, request: &RequestSummary) {
        self.requests.note(request);
    }

    /// This comes before the process is started.
    pub(crate) fn note_start(&mut self, process: ProcessId) {
        self.requests.note_change();
        self.requests.lives[process].started = Some(self.requests.now);
        self.starts += usize::from(self.requests.processes[process].instance.is_some());
    }

    /// The set-up is over, input is written, a process is thawed, or COMMAND has ended.
    pub(in crate::sweep) fn note_progress(&mut self) {
        self.requests.note_progress();
    }

    /// How often the rules have fired that do so a number of times. Each brings the end of its fault nearer.
    pub(in crate::sweep) fn note_strikes(&mut self, strikes: u64) {
        if std::mem::replace(&mut self.strikes, strikes) < strikes {
            self.note_progress();
        }
    }

    /// The cluster has dropped a process. It `is_lost` unless it is COMMAND, and has ended for good.
    pub(crate) fn note_death(&mut self, process: ProcessId, is_lost: bool) {
        self.requests.lives[process] = Life::default();
        self.has_lost_a_process |= is_lost;
        self.until_passed = None;
        if !is_lost {
            self.note_progress();
        }
    }

    pub(crate) fn note_until_passed(&mut self) {
        self.until_passed = Some(self.requests.now);
    }

    pub(in crate::sweep) fn note_look(&mut self, look: Look) {
        // Only a change in number is work: a line may show the time at which it was printed.
        let last = self
            .look
            .as_ref()
            .filter(|it| it.time >= self.requests.changed);
        if last.is_some_and(|last| last.lines != look.lines) {
            self.requests.note_output();
            self.note_progress();
        }
        self.look = Some(look);
    }

    /// A service's process has died by itself. Gives how long to wait before it is started again or, if that is not
    /// worth it, how often it has died.
    pub(in crate::sweep) fn count_death(
        &mut self,
        process: ProcessId,
        standing: &Standing,
    ) -> Result<Duration, String> {
        self.requests.observe(standing);
        let deaths = &mut self.deaths[process];
        if !standing.is_disturbed && !standing.conditions.iter().any(|it| it.is_frozen()) {
            deaths.count(self.requests.progressed, self.requests.now);
        }
        let fatal = self.services.restarts.saturating_add(1).max(FATAL_DEATHS);
        deaths.excess(fatal).map_or(Ok(deaths.backoff()), Err)
    }

    /// All the processes have been stopped, and the services are going to be started once more.
    pub(in crate::sweep) fn resume(&mut self, has_failed: bool) {
        self.has_failed = has_failed;
        (0..self.deaths.len()).for_each(|process| self.note_death(process, true));
        self.deaths.fill(Deaths::default());
        self.look = None;
        self.note_progress();
    }

    /// Whether the services stand as they do at the end of a clean run, so that a further lap would be like a first.
    pub(in crate::sweep) fn is_intact(&self, standing: &Standing) -> bool {
        let is_in_place = |(id, life): (ProcessId, &Life)| {
            let is_a_member = |name| {
                let group = standing.groups.get(name);
                group.is_some_and(|it| it.members.iter().any(|(process, _)| *process == id))
            };
            let habit = self.requests.habit_of(id);
            let mut joined = life.duties.iter().filter(|(_, duty)| duty.has_joined);
            standing.conditions[id] == Condition::Running
                && life.groups() >= habit.groups
                && (life.is_consuming() || !habit.consumes())
                && joined.all(|(name, _)| is_a_member(name))
        };
        self.pending.is_empty()
            && !standing.input_changes.any()
            && self.requests.service_lives().all(is_in_place)
    }

    /// What the last lap's fault has done is no habit, and does not count against this one.
    pub(in crate::sweep) fn begin_lap(&mut self) {
        self.requests.habits = self.services.habits.clone().unwrap_or_default();
        self.unacknowledged = self.look.take().map_or(0, |look| look.unacknowledged);
        self.has_lost_a_process = false;
        self.deaths.fill(Deaths::default());
        self.note_progress();
    }

    /// What a later run should know, and whether it would have fed a group that this one did not wait for.
    pub(in crate::sweep) fn habits(&self) -> (Habits, bool) {
        let requests = &self.requests;
        (requests.habits.clone(), requests.late_group.is_some())
    }

    /// Adds what only the supervision knows. `stopped` is the first event after the services were told to stop.
    pub(in crate::sweep) fn complete(&self, run: &mut Recording, stopped: Option<u64>) {
        let instances = self.requests.processes.iter().filter_map(|it| it.instance);
        run.instances = instances.clone().filter(|it| it.0 == 0).count() as u32;
        run.restarts = self.starts.saturating_sub(instances.count()) as u32;
        run.may_store = self.may_store();
        run.has_absentee = self.requests.has_absentee();
        let inputs = run.logs.iter().flat_map(|log| &log.inputs);
        let fed = inputs.filter(|it| it.is_input()).map(|it| it.seq()).min();
        let habits = &self.requests.habits;
        // What it writes at its stop may be work that it had held back, unless it had committed everything.
        let stopped = stopped.filter(|_| habits.commits_tell() && !habits.is_late);
        let is_a_consumers = |topic: &Name| {
            let mut writers = habits.each.iter().filter(|it| it.1.written.contains(topic));
            writers.all(|(service, habit)| service.is_some() && habit.consumes())
        };
        let mut seen = self.look.iter().flat_map(|look| &look.lines);
        for log in &mut run.logs {
            if log.is_printed {
                log.at_stop = seen
                    .next()
                    .map_or(0, |it| log.records.len().saturating_sub(*it));
            } else if is_a_consumers(&log.name) {
                log.working = fed.map(|fed| fed..stopped.unwrap_or(u64::MAX));
            }
        }
    }
}
