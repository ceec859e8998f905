//! One run of a program on a fresh cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::services::Services;
use super::services::conduct::Conduct;
use super::services::habit::Habits;
use super::services::trouble::Trouble;
use super::services::work::Work;
use crate::model::input::Input;
use crate::model::process::Process;

use super::activity::{Activity, Waiting};
use super::form::Form;
use super::judge::{Flag, Judge};
use super::plan::census::Census;
use super::traffic::Traffic;
use crate::model::error::Error;
use crate::model::fault::{Action, Rule};
use crate::model::kafka::Name;
use crate::model::request::RequestSummary;
use crate::model::state::TransactionState;
use crate::observe::page::Page;
use crate::observe::report::Report;
use crate::observe::trace::{EventKind, ORPHAN_WAITED_FOR};
use crate::shell::cluster::{Builder, Cluster};

/// The name of each run without a fault.
pub(crate) const CLEAN_RUN: &str = "clean run";

/// A clean run has no time-out, so it says how it stands once it is overdue, and then ever more seldom.
#[derive(Clone, Copy)]
pub(crate) struct Reminder<'a> {
    pub after: Duration,
    pub say: &'a (dyn Fn(&str) + Sync),
}

/// What is tested. Each job of a sweep has one of its own.
pub(crate) trait Program: Send {
    /// Why a run has no verdict. It ends the sweep.
    type Abort: From<Error> + Send;

    /// Runs once: its set-up, [`Host::begin`], its work, [`Host::end`], and its check unless it has given up.
    fn run(&mut self, host: &Host<'_>) -> Result<Endings, Self::Abort>;

    /// Whether the machine can take another run, beside so many.
    fn has_room(&self, _running: usize) -> bool {
        true
    }

    /// What a person would call it.
    fn name(&self) -> String;

    /// How a person repeats the run of this name, which `flags` describe as those of `klamm run` would.
    fn repeat_line(&self, run: &str, flags: &[Flag]) -> String;
}

/// How a command or a check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Passed,
    /// `how` goes on from "the command", as in "exited with status 1". `output` is the end of what it wrote.
    Failed {
        how: String,
        output: String,
    },
    TimedOut,
}

/// What a program tells of its own run.
pub(crate) struct Endings {
    pub command: Ending,
    /// A check that is not made has passed.
    pub check: Ending,
    /// The end of what was captured, indented.
    pub output: String,
}

/// How to make a run.
#[derive(Clone)]
pub(crate) struct Setup {
    pub form: Form,
    /// The run's, for people.
    pub name: String,
    pub cluster: Builder,
    pub timeout: Option<Duration>,
    pub inputs: Vec<Input>,
    /// `None` if the program is one command, which ends by itself.
    pub services: Option<Services>,
    /// Whether the transactions of killed processes are timed out before the run is judged.
    pub expire_orphans: bool,
    /// The ids of the rules that the sweep added. If one never fires, that is no finding.
    pub own_rules: Vec<u64>,
    /// The ids of the rules under which the command may give up.
    pub excusing_rules: Vec<u64>,
    pub takes_census: bool,
}

impl Setup {
    pub(crate) fn new(form: Form, cluster: Builder) -> Self {
        Self {
            form,
            name: CLEAN_RUN.into(),
            cluster,
            timeout: None,
            inputs: Vec::new(),
            services: None,
            expire_orphans: false,
            own_rules: Vec::new(),
            excusing_rules: Vec::new(),
            takes_census: false,
        }
    }

    /// From now on, the services are waited for as a clean run has shown them to work.
    pub(super) fn learn(&mut self, clean: &Run, judge: Judge) {
        if let Some(services) = &mut self.services {
            services.habits = Some(clean.habits.clone());
            services.judge = judge;
            services.lingers = false;
        }
    }

    pub(super) fn faultless(&self) -> Self {
        let mut setup = self.clone();
        setup.name = CLEAN_RUN.into();
        setup.cluster.faults.clear();
        setup.own_rules.clear();
        setup.excusing_rules.clear();
        setup.takes_census = false;
        setup
    }

    /// Without a trace file, and without warnings, which would repeat those of the first run.
    pub(super) fn silent(&self) -> Self {
        let mut setup = self.clone();
        setup.cluster.trace = None;
        setup.cluster.logs_warnings = false;
        setup
    }
}

#[derive(Default)]
struct Notes {
    begun: Option<Instant>,
    activity: Activity,
    census: Census,
    traffic: Traffic,
    gave_up: bool,
    orphans: Vec<TransactionState>,
    waiting: Option<Waiting>,
    trouble: Option<Trouble>,
    caveats: Vec<String>,
    /// For how long the services had been idle when their work was taken to be done.
    idle: Duration,
}

impl Notes {
    fn elapsed_ms(&self) -> u32 {
        self.begun
            .map_or(0, |begun| begun.elapsed().as_millis() as u32)
    }
}

/// What a program is given for one run.
pub(crate) struct Host<'a> {
    pub cluster: &'a Cluster,
    pub timeout: Option<Duration>,
    setup: &'a Setup,
    notes: Arc<Mutex<Notes>>,
    conduct: Option<Arc<Mutex<Conduct>>>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host<'_> {
    fn watch_requests(&self) -> Result<(), Error> {
        let (notes, conduct) = (self.notes.clone(), self.conduct.clone());
        let takes_census = self.setup.takes_census;
        let witness = move |request: &RequestSummary| {
            if let Some(conduct) = &conduct {
                lock(conduct).note(request);
            }
            let mut notes = lock(&notes);
            if !request.is_delivery {
                notes.activity.note(request);
            }
            if takes_census {
                let ms = notes.elapsed_ms();
                notes.census.note(request, ms);
                notes.traffic.note(request);
            }
        };
        self.cluster.arm_faults(false)?;
        self.cluster.make_optional(&self.setup.own_rules)?;
        self.cluster
            .watch_requests(Box::new(witness), takes_census || self.conduct.is_some())
    }

    pub(crate) fn run_name(&self) -> &str {
        &self.setup.name
    }

    /// From here on, faults strike and requests count.
    pub(crate) fn begin(&self) -> Result<(), Error> {
        match self.setup.services {
            Some(_) => self.cluster.prepare_inputs(&self.setup.inputs)?,
            None => self.cluster.write_inputs(&self.setup.inputs)?,
        }
        lock(&self.notes).begun = Some(Instant::now());
        self.cluster.arm_faults(true)
    }

    /// `None` if there are no services.
    pub(crate) fn work(&self) -> Option<Work<'_>> {
        let services = self.setup.services.as_ref()?;
        Some(Work::new(
            self.cluster,
            services,
            self.conduct.as_ref()?,
            &self.setup.inputs,
        ))
    }

    /// This comes before the services are told to stop. No fault strikes them while they do.
    pub(crate) fn end_work(&self, work: Work<'_>) -> Result<(), Error> {
        self.cluster.arm_faults(false)?;
        let (idle, caveats) = (work.idle(), work.caveats()?);
        let mut notes = lock(&self.notes);
        notes.census.end_ms = notes.elapsed_ms().saturating_sub(idle.as_millis() as u32);
        notes.idle = idle;
        notes.caveats = caveats;
        notes.trouble = work.trouble;
        Ok(())
    }

    /// The processes of the program. Each one's place is its id.
    pub(crate) fn processes(&self) -> &[Process] {
        &self.setup.cluster.processes
    }

    /// Its time is up. This comes before it is told to stop, which changes what it asks for.
    pub(crate) fn timed_out(&self) {
        // A cluster that has failed is reported when the run ends.
        if let Ok(page) = self.cluster.page() {
            let mut notes = lock(&self.notes);
            let waiting = notes.activity.waiting(&page, self.setup.form);
            // A check that runs out of time as well adds nothing.
            notes.waiting.get_or_insert(waiting);
        }
    }

    /// What it was waiting for when its time was up.
    pub(crate) fn last_words(&self) -> String {
        let waiting = &lock(&self.notes).waiting;
        waiting
            .as_ref()
            .map(|it| it.words.clone())
            .unwrap_or_default()
    }

    /// Disarms the faults, and heals the cluster.
    pub(crate) fn end(&self, command: &Ending) -> Result<(), Error> {
        let ms = lock(&self.notes).elapsed_ms();
        let orphans = self.cluster.orphans()?;
        self.cluster.end_program()?;
        for orphan in orphans.iter().filter(|_| self.setup.expire_orphans) {
            let id = &orphan.transactional_id;
            // It may have timed out by itself meanwhile.
            let _ = self
                .cluster
                .act(Action::expire_transaction().transactional_id(id));
        }
        let excuses =
            |rule: &Rule| rule.has_struck() && self.setup.excusing_rules.contains(&rule.id);
        let excused = self.cluster.rules()?.iter().any(excuses);
        let mut notes = lock(&self.notes);
        notes.orphans = orphans;
        notes.gave_up = excused && matches!(command, Ending::Failed { .. });
        if self.conduct.is_none() {
            notes.census.end_ms = ms;
        }
        Ok(())
    }

    /// Whether the command has failed aloud under a fault that allows it. Its work is then not checked.
    pub(crate) fn has_given_up(&self) -> bool {
        lock(&self.notes).gave_up
    }

    fn reminder(&self, after: Duration) -> Option<String> {
        let page = self.cluster.page().ok()?;
        let notes = lock(&self.notes);
        let which = if self.setup.takes_census {
            "clean run"
        } else {
            "run"
        };
        let news = format!("The {which} has not ended after {} s.", after.as_secs());
        if notes.begun.is_none() {
            return Some(format!("{news} Its set-up is still running."));
        }
        if let Some(conduct) = &self.conduct {
            return Some(format!("{news} {}", lock(conduct).outstanding));
        }
        let sent = match notes.activity.tally() {
            none if none.is_empty() => none,
            tally => format!(" Its requests so far: {tally}."),
        };
        let advice = match self.setup.form {
            Form::Command => {
                " A sweep waits for its command to end. Give one that never does as --service CMD."
            }
            Form::Test => "",
        };
        let waiting = notes.activity.waiting(&page, self.setup.form);
        Some(format!("{news}{sent} {}{advice}", waiting.words))
    }
}

pub(crate) struct Run {
    pub(super) form: Form,
    /// The cluster as the run left it.
    pub(super) page: Page,
    pub(super) report: Report,
    pub(super) endings: Endings,
    pub(super) took: Duration,
    pub(super) census: Census,
    pub(super) traffic: Traffic,
    pub gave_up: bool,
    /// Whether no fault has made any difference to it.
    pub(super) is_faultless: bool,
    pub(super) software: BTreeMap<Option<Name>, String>,
    /// The transactions that killed processes left open, and that nobody took over.
    pub(super) orphans: Vec<TransactionState>,
    /// If it ran out of time.
    pub(super) waiting: Option<Waiting>,
    /// If its services have failed it.
    pub(super) trouble: Option<Trouble>,
    pub(super) habits: Habits,
    /// Whether a service began to consume after its input had begun.
    pub(super) was_fed_early: bool,
    /// What was only guessed about the end of their work.
    pub caveats: Vec<String>,
    /// The topics that hold nothing but the input of services.
    pub(super) input_topics: BTreeSet<Name>,
    /// Whether a `.jsonl` trace of the whole run was written.
    pub(super) streamed: Result<bool, Error>,
}

impl Run {
    pub(crate) fn execute<P: Program>(
        program: &mut P,
        setup: &Setup,
        reminder: Option<Reminder<'_>>,
    ) -> Result<Self, P::Abort> {
        let cluster = setup.cluster.clone().start()?;
        let conduct = |services| Arc::new(Conduct::new(&setup.cluster.processes, services).into());
        let host = Host {
            cluster: &cluster,
            timeout: setup.timeout,
            setup,
            notes: Arc::default(),
            conduct: setup.services.as_ref().map(conduct),
        };
        host.watch_requests()?;
        let started = Instant::now();
        let endings = match reminder {
            Some(reminder) => reminding(&host, reminder, || program.run(&host)),
            None => program.run(&host),
        };
        let took = started.elapsed();
        let Host { notes, conduct, .. } = host;
        let mut cluster = cluster.into_healthy()?;
        let endings = endings?;
        let page = cluster.page()?;
        let idle_hits: u64 = cluster
            .rules()?
            .iter()
            .filter(|it| !it.has_struck())
            .map(|it| it.hits)
            .sum();
        let streamed = cluster.close_trace();
        drop(cluster);
        let mut notes = std::mem::take(&mut *lock(&notes));
        notes.census.note_replicas(&page.partitions);
        notes.census.note_processes(&setup.cluster.processes);
        let conduct = conduct.as_deref().map(lock);
        let habits = conduct
            .as_ref()
            .map(|it| it.habits.clone())
            .unwrap_or_default();
        let mut input_topics = BTreeSet::from_iter(setup.inputs.iter().map(|it| it.topic.clone()));
        input_topics.retain(|topic| !habits.values().any(|habit| habit.written.contains(topic)));
        input_topics.retain(|_| setup.services.is_some());
        let report = page.snapshot.report(&setup.cluster.identity);
        Ok(Self {
            form: setup.form,
            is_faultless: report.counts.faults_fired == idle_hits,
            report,
            page,
            endings,
            took: took.saturating_sub(notes.idle),
            trouble: notes.trouble,
            habits,
            was_fed_early: conduct.is_some_and(|it| it.late_group.is_some()),
            caveats: notes.caveats,
            input_topics,
            census: notes.census,
            traffic: notes.traffic,
            gave_up: notes.gave_up,
            software: notes.activity.software,
            orphans: notes.orphans,
            waiting: notes.waiting,
            streamed,
        })
    }

    pub(super) fn ended_well(&self) -> bool {
        self.endings.command == Ending::Passed
            && self.endings.check == Ending::Passed
            && self.trouble.is_none()
    }

    pub(super) fn waited_for_an_orphan(&self) -> bool {
        self.page.trace.recent.iter().any(|event| {
            matches!(&event.kind, EventKind::Transaction { reason, .. } if reason.starts_with(ORPHAN_WAITED_FOR))
        })
    }

    /// The program may have removed the rule.
    pub(super) fn was_struck_by(&self, id: u64) -> bool {
        let mut rules = self.page.snapshot.rules.iter();
        rules.any(|rule| rule.id == id && rule.has_struck())
    }
}

fn reminding<T>(host: &Host<'_>, reminder: Reminder<'_>, work: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut waited = Duration::ZERO;
            let mut due = reminder.after;
            while ended.recv_timeout(due - waited) == Err(RecvTimeoutError::Timeout) {
                host.reminder(due).inspect(|line| (reminder.say)(line));
                waited = due;
                due *= 6;
            }
        });
        let _running = running;
        work()
    })
}
