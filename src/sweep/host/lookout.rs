//! The runs in progress: how the oldest stands, and whether they are to end now.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::{Observations, Say, lock};
use crate::model::error::Error;
use crate::model::wording::escape;
use crate::shell::cluster::Cluster;
use crate::sweep::run::Form;
use crate::sweep::run::services::words;

/// A sweep says how it stands at least every 15 s.
pub(in crate::sweep) const SILENCE: Duration = Duration::from_secs(14);
const TICK: Duration = Duration::from_millis(250);
/// So long before the budget ends, each tick notes how the runs stand. After that, they are being killed.
const LAST_MOMENTS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Lookout {
    /// That of `--budget`.
    deadline: Option<Instant>,
    is_halted: AtomicBool,
    runs: Mutex<Vec<Weak<Probe>>>,
    suspect: Mutex<Option<String>>,
}

/// A run, or its latest lap.
pub(super) struct Outing {
    /// What people call it.
    pub name: String,
    pub since: Instant,
    pub suspect_after: Option<Duration>,
}

/// A way into one run, from another thread.
pub(super) struct Probe {
    pub cluster: Cluster,
    pub observations: Arc<Mutex<Observations>>,
    pub started: Instant,
}

impl Lookout {
    pub(in crate::sweep) fn new(budget: Option<Duration>) -> Self {
        Self {
            deadline: budget.map(|budget| Instant::now() + budget),
            ..Self::default()
        }
    }

    pub(super) fn time_left(&self) -> Duration {
        let left = self
            .deadline
            .map(|it| it.saturating_duration_since(Instant::now()));
        left.unwrap_or(Duration::MAX)
    }

    pub(in crate::sweep) fn is_overdue(&self) -> bool {
        self.time_left().is_zero()
    }

    /// While it is set, the runs of commands end at once, with an error.
    pub(in crate::sweep) fn halt(&self, is_halted: bool) {
        self.is_halted.store(is_halted, Ordering::Relaxed);
    }

    pub(in crate::sweep) fn is_halted(&self) -> bool {
        self.is_halted.load(Ordering::Relaxed) || self.is_overdue()
    }

    /// Only that of a clean run is shown. Any other run just counts as not made.
    pub(super) fn go_on(&self) -> Result<(), Error> {
        match self.is_halted() {
            true => Err(Error::invalid(
                "nothing was tested: the clean runs took all of --budget",
            )),
            false => Ok(()),
        }
    }

    /// Until the probe is dropped.
    pub(super) fn follow(&self, probe: &Arc<Probe>) {
        let mut runs = lock(&self.runs);
        runs.retain(|it| it.strong_count() > 0);
        runs.push(Arc::downgrade(probe));
    }

    /// How a run stood that looked like failing when the budget ended. Such runs are the slow ones, so a budget
    /// would leave just those out.
    pub(in crate::sweep) fn suspect(&self) -> Option<String> {
        lock(&self.suspect).clone().filter(|_| self.is_overdue())
    }

    fn note_suspect(&self) {
        if self.time_left() < LAST_MOMENTS {
            let oldest = self.oldest(Probe::is_suspect);
            let words = oldest.and_then(|(age, probe)| probe.standing(age));
            if !self.is_overdue() {
                *lock(&self.suspect) = words;
            }
        }
    }

    /// With its age. A run of several laps is as old as its latest.
    fn oldest(&self, is_wanted: impl Fn(&Probe) -> bool) -> Option<(Duration, Arc<Probe>)> {
        let runs = Vec::from_iter(lock(&self.runs).iter().filter_map(Weak::upgrade));
        let aged = runs
            .into_iter()
            .filter(|it| is_wanted(it))
            .filter_map(|probe| {
                let since = lock(&probe.observations).outing.as_ref()?.since;
                Some((since.elapsed(), probe))
            });
        aged.max_by_key(|(age, _)| *age)
    }

    /// Says how the oldest run stands: when one is first `overdue`, and after each `silence`.
    pub(crate) fn telling<T>(
        &self,
        overdue: Duration,
        silence: Duration,
        say: Say<'_>,
        work: impl FnOnce() -> T,
    ) -> T {
        let (running, ended) = channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let (mut said, mut overdue) = (Instant::now(), overdue);
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    self.note_suspect();
                    let due = self
                        .oldest(|_| true)
                        .filter(|(age, _)| *age >= overdue || said.elapsed() >= silence);
                    if let Some(line) = due.and_then(|(age, probe)| probe.standing(age)) {
                        say(&escape(&line));
                        (said, overdue) = (Instant::now(), Duration::MAX);
                    }
                }
            });
            let _running = running;
            work()
        })
    }
}

impl Probe {
    fn is_suspect(&self) -> bool {
        let seen = lock(&self.observations);
        let Some(Outing {
            since,
            suspect_after: Some(limit),
            ..
        }) = &seen.outing
        else {
            return false;
        };
        let mut work = seen.work.iter();
        since.elapsed() >= *limit || work.any(|it| it.looks_bad(self.started.elapsed()))
    }

    fn standing(&self, age: Duration) -> Option<String> {
        let (page, standing) = (self.cluster.page().ok()?, self.cluster.standing().ok()?);
        let seen = lock(&self.observations);
        let name = &seen.outing.as_ref()?.name;
        let requests = || seen.recorder.standing(&page, self.started.elapsed());
        let news = match (&seen.work, seen.recorder.spells.last()) {
            (_, None) => "Its set-up is still running.".into(),
            (_, Some(spell)) if spell.end < u64::MAX => {
                "Its outputs are being read, or its check is running.".into()
            }
            (Some(work), _) => words::outstanding(work, &standing),
            (None, _) if seen.recorder.form == Form::Command && seen.is_unlimited => {
                requests()
                    + " A sweep waits for its command to end. Give one that never does as --service CMD."
            }
            (None, _) => requests(),
        };
        Some(format!(
            "The {name} has not ended after {} s. {news}",
            age.as_secs()
        ))
    }
}
