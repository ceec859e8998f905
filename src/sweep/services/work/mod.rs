//! The work of one run's services, step by step to its end.

mod finish;
mod pacing;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Services;
use super::account;
use super::conduct::{Conduct, Life};
use super::deaths::Deaths;
use super::feed::Feed;
use super::obstacles::{Milestone, Obstacle, Survey};
use super::trouble::{self, Suspect, Trouble};
use crate::model::error::Error;
use crate::model::fault::Action;
use crate::model::input::Input;
use crate::model::kafka::{Name, ProcessId};
use crate::model::process::service_name;
use crate::model::wording::{duration, joined, quoted};
use crate::shell::cluster::Cluster;

/// Gives the end of what a process has written. For `None`, that of `--until`.
pub(crate) type Outputs<'a> = &'a dyn Fn(Option<ProcessId>) -> String;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Course {
    Going,
    /// It is going, and `--until` should be run.
    Asking,
    Done,
    /// Nothing has come further for too long.
    Stalled,
}

pub(crate) struct Work<'a> {
    cluster: &'a Cluster,
    services: &'a Services,
    /// The cluster locks this while it holds its own lock, so no call to the cluster may hold this one.
    conduct: &'a Mutex<Conduct>,
    feeds: Vec<Feed<'a>>,
    deaths: Vec<Deaths>,
    /// When `--until` succeeded, unless a process has been struck since.
    until_passed: Option<Instant>,
    /// Whether a process has died or was frozen.
    has_lost_a_process: bool,
    /// A change, and how long after it more output is waited for.
    awaited_output: Option<(Instant, Duration)>,
    obstacles: Vec<Obstacle>,
    pub(in crate::sweep) trouble: Option<Trouble>,
}

impl<'a> Work<'a> {
    pub(in crate::sweep) fn new(
        cluster: &'a Cluster,
        services: &'a Services,
        conduct: &'a Mutex<Conduct>,
        inputs: &'a [Input],
    ) -> Self {
        let mut work = Self {
            cluster,
            services,
            conduct,
            feeds: inputs.iter().map(Feed::new).collect(),
            deaths: Vec::new(),
            until_passed: None,
            has_lost_a_process: false,
            awaited_output: None,
            obstacles: Vec::new(),
            trouble: None,
        };
        work.conduct().note_progress();
        work.deaths = vec![Deaths::default(); work.conduct().lives.len()];
        work
    }

    fn conduct(&self) -> MutexGuard<'a, Conduct> {
        self.conduct.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For how long nothing has happened.
    pub(in crate::sweep) fn idle(&self) -> Duration {
        self.conduct().changed.elapsed()
    }

    /// This comes before the process is started.
    pub(crate) fn note_start(&mut self, process: ProcessId) {
        let mut conduct = self.conduct();
        conduct.changed = Instant::now();
        conduct.lives[process].started = Some(conduct.changed);
    }

    /// COMMAND has ended for good, and the cluster has dropped it.
    pub(crate) fn note_end(&mut self, process: ProcessId) {
        let mut conduct = self.conduct();
        conduct.lives[process] = Life::default();
        conduct.note_progress();
    }

    /// The cluster has dropped a process that is going to be started again.
    pub(crate) fn note_death(&mut self, process: ProcessId) {
        self.conduct().lives[process] = Life::default();
        self.has_lost_a_process = true;
        self.until_passed = None;
    }

    pub(crate) fn note_until_passed(&mut self) {
        self.until_passed = Some(Instant::now());
    }

    /// A service's process has died by itself. Gives how long to wait before it is started again, or `None` if the
    /// run has failed. `how` goes on from "it".
    pub(crate) fn count_death(
        &mut self,
        process: ProcessId,
        how: &str,
        outputs: Outputs<'_>,
    ) -> Result<Option<Duration>, Error> {
        let standing = self.cluster.standing()?;
        self.conduct().observe(&standing);
        let progressed = self.conduct().progressed;
        let has_excuse =
            standing.is_disturbed || standing.conditions.iter().any(|it| it.is_frozen());
        let deaths = &mut self.deaths[process];
        if !has_excuse {
            deaths.count(progressed);
        }
        let Some(count) = deaths.excess(self.services.fatal_deaths) else {
            return Ok(Some(deaths.backoff()));
        };
        let own = self.conduct().processes[process].clone();
        let title = format!(
            "{} dies again and again",
            own.service().map(service_name).unwrap_or_default()
        );
        let words = format!("{} has died {count}. The last time, it {how}.", own.name);
        self.trouble = Some(self.describe(title, words, &[process], outputs)?);
        Ok(None)
    }

    /// The work has stalled, or its time is up. This comes before the processes are told to stop.
    pub(crate) fn give_up(&mut self, outputs: Outputs<'_>) -> Result<(), Error> {
        let conduct = self.conduct();
        let stuck = duration(conduct.progressed.elapsed().as_millis() as i64);
        let mut words = format!(
            "The services last made progress {stuck} earlier. {}",
            conduct.outstanding
        );
        let suspects = trouble::suspects(&conduct, &self.obstacles);
        drop(conduct);
        if let Some(said) = outputs(None).lines().rfind(|line| !line.trim().is_empty()) {
            words += &format!(" --until said {}.", quoted(said.trim()));
        }
        let title = "the services did not finish their work".into();
        let trouble = self.describe(title, words, &suspects, outputs)?;
        self.trouble = Some(Trouble {
            is_stall: true,
            ..trouble
        });
        Ok(())
    }

    fn describe(
        &self,
        title: String,
        words: String,
        suspects: &[ProcessId],
        outputs: Outputs<'_>,
    ) -> Result<Trouble, Error> {
        let standing = self.cluster.standing()?;
        let page = self.cluster.page()?;
        let conduct = self.conduct();
        let lags = account::lags(&conduct, &standing);
        let suspect = |id: &ProcessId| Suspect::new(&conduct, &page, *id, outputs(Some(*id)));
        Ok(Trouble {
            title,
            is_stall: false,
            words: joined([words].into_iter().chain(lags), " "),
            suspects: suspects.iter().map(suspect).collect(),
        })
    }

    /// Writes input and thaws processes when their time has come. It is to be called often.
    pub(crate) fn advance(&mut self) -> Result<Course, Error> {
        let standing = self.cluster.standing()?;
        // The first input may come out at any later topic, and find a consumer there that begins at its end.
        let is_first = !self.feeds.iter().any(Feed::has_begun);
        let is_awaited = |topic: &Name| {
            self.feeds
                .iter()
                .any(|it| is_first || !it.has_begun() && it.input.topic == *topic)
        };
        let mut conduct = self.conduct();
        conduct.observe(&standing);
        // Before the input, this survey takes it into account.
        conduct.late_group.take_if(|_| is_first);
        self.obstacles = Survey::obstacles(self.services, &conduct, &standing, &is_awaited);
        conduct.seems_done = self.obstacles.is_empty();
        drop(conduct);
        if standing.conditions.iter().any(|it| it.is_frozen()) {
            self.has_lost_a_process = true;
            self.until_passed = None;
        }
        if self.feed_or_thaw(&standing)? {
            self.conduct().note_progress();
            return Ok(Course::Going);
        }
        let course = self.course(&standing)?;
        let mut conduct = self.conduct();
        let unread = self.unread_input(&conduct).map(|input| &input.topic);
        conduct.outstanding = account::outstanding(
            &conduct,
            &standing,
            &self.obstacles,
            unread,
            course == Course::Asking,
        );
        let is_stalled = self
            .services
            .stall
            .is_some_and(|limit| conduct.progressed.elapsed() >= limit);
        let may_stall = course != Course::Done && !conduct.has_running_command();
        Ok(if is_stalled && may_stall {
            Course::Stalled
        } else {
            course
        })
    }

    fn has_passed(&self, milestone: Milestone) -> bool {
        self.obstacles.iter().all(|it| it.milestone > milestone)
    }

    /// A rule may have killed it meanwhile.
    fn thaw(&self, process: ProcessId) -> bool {
        let name = self.conduct().processes[process].name.clone();
        self.cluster
            .act(Action::thaw_client().process(name))
            .is_ok()
    }

    /// What the end of the work has left open.
    pub(in crate::sweep) fn caveats(&self) -> Result<Vec<String>, Error> {
        let standing = self.cluster.standing()?;
        let is_guessed = !self.services.has_until && self.trouble.is_none();
        Ok(if is_guessed {
            account::caveats(&self.conduct(), &standing)
        } else {
            Vec::new()
        })
    }
}
