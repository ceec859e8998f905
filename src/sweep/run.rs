//! One run of a program on a fresh cluster.

use std::collections::BTreeMap;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::activity::{Activity, Waiting};
use super::census::Census;
use super::judge::Flag;
use crate::model::error::Error;
use crate::model::fault::Action;
use crate::model::kafka::Name;
use crate::model::state::TransactionState;
use crate::observe::page::Page;
use crate::observe::report::Report;
use crate::observe::trace::{EventKind, ORPHAN_WAITED_FOR};
use crate::shell::cluster::{Builder, Cluster};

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

    /// Runs once: its set-up, [`Host::begin`], its work, [`Host::end`], and its check.
    fn run(&mut self, host: &Host<'_>) -> Result<Endings, Self::Abort>;

    /// What a person would call it.
    fn name(&self) -> String;

    /// How a person repeats a run, which `flags` describe as those of `klamm run` would.
    fn repeat_line(&self, flags: &[Flag]) -> String;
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
    pub cluster: Builder,
    pub timeout: Option<Duration>,
    /// Whether the transactions of killed processes are timed out before the run is judged.
    pub expire_orphans: bool,
    /// The id of a rule that the sweep added. If it never fires, that is no finding.
    pub own_rule: Option<u64>,
}

impl Setup {
    pub(super) fn faultless(&self) -> Self {
        let mut setup = self.clone();
        setup.cluster.faults.clear();
        setup.own_rule = None;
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
    begun: bool,
    activity: Activity,
    /// Only for a clean run.
    census: Option<Census>,
    orphans: Vec<TransactionState>,
    waiting: Option<Waiting>,
}

/// What a program is given for one run.
pub(crate) struct Host<'a> {
    pub cluster: &'a Cluster,
    pub timeout: Option<Duration>,
    expire_orphans: bool,
    notes: Arc<Mutex<Notes>>,
}

fn lock(notes: &Mutex<Notes>) -> MutexGuard<'_, Notes> {
    notes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host<'_> {
    /// From here on, faults strike and requests count.
    pub(crate) fn begin(&self) -> Result<(), Error> {
        lock(&self.notes).begun = true;
        self.cluster.arm_faults(true)
    }

    /// Its time is up. This comes before it is told to stop, which changes what it asks for.
    pub(crate) fn timed_out(&self) {
        // A cluster that has failed is reported when the run ends.
        if let Ok(page) = self.cluster.page() {
            let mut notes = lock(&self.notes);
            let waiting = notes.activity.waiting(&page);
            // A check that runs out of time as well adds nothing.
            notes.waiting.get_or_insert(waiting);
        }
    }

    /// Disarms the faults, and heals the cluster.
    pub(crate) fn end(&self) -> Result<(), Error> {
        let orphans = self.cluster.orphans()?;
        self.cluster.heal()?;
        for orphan in orphans.iter().filter(|_| self.expire_orphans) {
            let id = &orphan.transactional_id;
            // It may have timed out by itself meanwhile.
            let _ = self
                .cluster
                .act(Action::expire_transaction().transactional_id(id));
        }
        lock(&self.notes).orphans = orphans;
        Ok(())
    }

    fn reminder(&self, after: Duration) -> Option<String> {
        let page = self.cluster.page().ok()?;
        let notes = lock(&self.notes);
        let news = format!("The clean run has not ended after {} s.", after.as_secs());
        if !notes.begun {
            return Some(format!("{news} Its set-up is still running."));
        }
        let sent = match notes.activity.tally() {
            none if none.is_empty() => none,
            tally => format!(" Its requests so far: {tally}."),
        };
        Some(format!(
            "{news}{sent} {} A sweep waits for its command to end. There is no --service yet for one that never \
             does: make it exit once its input is done.",
            notes.activity.waiting(&page).words
        ))
    }
}

pub(crate) struct Run {
    /// The cluster as the run left it.
    pub(super) page: Page,
    pub(super) report: Report,
    pub(super) endings: Endings,
    pub(super) took: Duration,
    pub(super) census: Census,
    pub(super) software: BTreeMap<Option<Name>, String>,
    /// The transactions that killed processes left open, and that nobody took over.
    pub(super) orphans: Vec<TransactionState>,
    /// If it ran out of time.
    pub(super) waiting: Option<Waiting>,
    /// Whether a `.jsonl` trace of the whole run was written.
    pub(super) streamed: Result<bool, Error>,
}

impl Run {
    /// With a reminder, it is a clean run, whose points are counted.
    pub(crate) fn execute<P: Program>(
        program: &mut P,
        setup: &Setup,
        reminder: Option<Reminder<'_>>,
    ) -> Result<Self, P::Abort> {
        let mut builder = setup.cluster.clone();
        builder.supervised = true;
        let cluster = builder.start()?;
        let notes = Arc::new(Mutex::new(Notes {
            census: reminder.map(|_| Census::default()),
            ..Notes::default()
        }));
        let host = Host {
            cluster: &cluster,
            timeout: setup.timeout,
            expire_orphans: setup.expire_orphans,
            notes: notes.clone(),
        };
        let witnessed = notes.clone();
        cluster.arm_faults(false)?;
        cluster.watch_requests(Box::new(move |request| {
            let mut notes = lock(&witnessed);
            notes.activity.note(request);
            notes.census.iter_mut().for_each(|it| it.note(request));
        }))?;
        let started = Instant::now();
        let endings = match reminder {
            Some(reminder) => reminding(&host, reminder, || program.run(&host)),
            None => program.run(&host),
        };
        let took = started.elapsed();
        let mut cluster = cluster.into_healthy()?;
        let endings = endings?;
        let mut page = cluster.page()?;
        page.snapshot
            .rules
            .retain(|it| it.hits > 0 || Some(it.id) != setup.own_rule);
        let streamed = cluster.close_trace();
        drop(cluster);
        let notes = std::mem::take(&mut *lock(&notes));
        Ok(Self {
            report: page.snapshot.report(&setup.cluster.identity),
            page,
            endings,
            took,
            census: notes.census.unwrap_or_default(),
            software: notes.activity.software,
            orphans: notes.orphans,
            waiting: notes.waiting,
            streamed,
        })
    }

    pub(super) fn ended_well(&self) -> bool {
        self.endings.command == Ending::Passed && self.endings.check == Ending::Passed
    }

    pub(super) fn waited_for_an_orphan(&self) -> bool {
        self.page.events.iter().any(|event| {
            matches!(&event.kind, EventKind::Transaction { reason, .. } if reason.starts_with(ORPHAN_WAITED_FOR))
        })
    }

    /// How often the rule with this id fired. The program may have removed it.
    pub(super) fn hits(&self, id: usize) -> u64 {
        let mut rules = self.page.snapshot.rules.iter();
        rules
            .find(|rule| rule.id == id as u64)
            .map_or(0, |rule| rule.hits)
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
