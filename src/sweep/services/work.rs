//! The work of one run's services, step by step to its end.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Services;
use super::account;
use super::conduct::{BREATH, Conduct, Life};
use super::deaths::Deaths;
use super::feed::Feed;
use super::obstacles::{GRACE, Milestone, Obstacle, START, Survey};
use super::trouble::{self, Suspect, Trouble};
use crate::model::error::Error;
use crate::model::fault::{Action, Rule};
use crate::model::input::Input;
use crate::model::kafka::{ListenerId, Name};
use crate::model::process::{Condition, Standing, service_name};
use crate::model::wording::{duration, joined};
use crate::observe::finding::FindingKind;
use crate::shell::cluster::Cluster;

/// Nothing has happened for this long when the work is done.
const QUIET: Duration = Duration::from_millis(500);
/// Long enough to see a job that runs every five seconds.
const LINGERING_QUIET: Duration = Duration::from_secs(6);

/// After so much quiet, the next instalment or the thaw does not wait for commits.
const LULL: Duration = Duration::from_secs(2);
/// After so long without progress, they wait for nothing.
const STANDSTILL: Duration = Duration::from_secs(15);
/// More than twice the usual interval of automatic commits.
const WITHOUT_COMMITS: Duration = Duration::from_secs(12);
/// How long missing output is waited for where a service may retry from a store of its own.
const SOURCE_GRACE: Duration = Duration::from_secs(30);

/// Gives the end of what a process has written. For `None`, that of `--until`.
pub(crate) type Outputs<'a> = &'a dyn Fn(Option<ListenerId>) -> String;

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
    pub(crate) fn note_start(&mut self, process: ListenerId) {
        let mut conduct = self.conduct();
        conduct.changed = Instant::now();
        conduct.lives[process].started = Some(conduct.changed);
    }

    /// The process is gone, and the cluster has dropped it.
    pub(crate) fn note_end(&mut self, process: ListenerId) {
        self.conduct().lives[process] = Life::default();
    }

    /// The same, where it is going to be started again.
    pub(crate) fn note_death(&mut self, process: ListenerId) {
        self.note_end(process);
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
        process: ListenerId,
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
            words += &format!(" --until said {:?}.", said.trim());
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
        suspects: &[ListenerId],
        outputs: Outputs<'_>,
    ) -> Result<Trouble, Error> {
        let standing = self.cluster.standing()?;
        let page = self.cluster.page()?;
        let conduct = self.conduct();
        let lags = account::lags(&conduct, &standing);
        let suspect = |id: &ListenerId| Suspect::new(&conduct, &page, *id, outputs(Some(*id)));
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

    /// Whether the services have done what they will with the input so far.
    fn wants_more(&self) -> bool {
        let idle = self.idle();
        self.obstacles.is_empty() && idle >= BREATH
            || self.has_passed(Milestone::Fetched) && idle >= LULL
            || self.conduct().progressed.elapsed() >= STANDSTILL
    }

    /// A consumer that begins at the end of the log must not miss the first records.
    fn wants_first(&self, feed: &Feed<'_>, standing: &Standing) -> bool {
        let idle = self.idle();
        let (read, partitions) = feed.audience(&self.conduct(), standing);
        let has_audience = read == partitions || read > 0 && idle >= LULL;
        let is_overdue = self.conduct().progressed.elapsed() >= START;
        has_audience && (self.has_passed(Milestone::Fetched) || is_overdue)
            || self.has_passed(Milestone::Settled) && idle >= START
    }

    /// Gives whether it has done either.
    fn feed_or_thaw(&mut self, standing: &Standing) -> Result<bool, Error> {
        let zombie = standing
            .conditions
            .iter()
            .position(|it| *it == Condition::Zombie);
        let is_alone = |id| self.conduct().siblings(id).next().is_none();
        let wants_more = self.wants_more() || zombie.is_some_and(is_alone) && self.idle() >= LULL;
        // A zombie is left something to do when it wakes.
        let kept = usize::from(zombie.is_some());
        let is_due = |feed: &Feed<'_>| match feed.has_begun() {
            true => wants_more && feed.instalments_left() > kept,
            false => self.wants_first(feed, standing),
        };
        let due = Vec::from_iter(self.feeds.iter().map(is_due));
        let mut has_written = false;
        for (feed, _) in self.feeds.iter_mut().zip(due).filter(|(_, is_due)| *is_due) {
            has_written |= feed.write(self.cluster)?;
        }
        self.conduct().has_input |= has_written;
        Ok(has_written
            || zombie
                .filter(|_| wants_more)
                .is_some_and(|id| self.thaw(id)))
    }

    /// A rule may have killed it meanwhile.
    fn thaw(&self, process: ListenerId) -> bool {
        let name = self.conduct().processes[process].name.clone();
        self.cluster
            .act(Action::thaw_client().process(name))
            .is_ok()
    }

    fn is_struck(&self) -> Result<bool, Error> {
        Ok(self.has_lost_a_process || self.cluster.rules()?.iter().any(Rule::has_struck))
    }

    fn course(&mut self, standing: &Standing) -> Result<Course, Error> {
        let is_fed = self.feeds.iter().all(|feed| feed.instalments_left() == 0);
        if self.conduct().has_running_command() || !self.has_passed(Milestone::Settled) {
            return Ok(Course::Going);
        }
        self.require_commits()?;
        let idle = self.idle();
        let is_calm = if self.services.has_until {
            self.obstacles.is_empty() || !self.is_struck()?
        } else {
            self.obstacles.is_empty() && self.unread_input(&self.conduct()).is_none()
        };
        if let Some(frozen) = standing
            .conditions
            .iter()
            .position(|it| *it == Condition::Frozen)
        {
            // Nothing else is going to thaw it.
            if is_fed && self.obstacles.is_empty() && idle >= QUIET {
                self.thaw(frozen);
            }
            return Ok(Course::Going);
        }
        let is_done = match self.until_passed {
            _ if !is_fed || standing.conditions.contains(&Condition::Zombie) => false,
            // After a fault, work may still be repeated that `--until` has seen done.
            Some(passed) => {
                is_calm && idle.max(passed.elapsed()) >= QUIET
                    || idle.min(passed.elapsed()) >= GRACE
            }
            None if self.services.has_until => return Ok(Course::Asking),
            None if self.services.lingers => is_calm && idle >= LINGERING_QUIET,
            None => is_calm && idle >= QUIET && !self.awaits_output()?,
        };
        Ok(if is_done { Course::Done } else { Course::Going })
    }

    /// Refuses to guess how far a service has come that keeps its offsets elsewhere.
    fn require_commits(&self) -> Result<(), Error> {
        if self.services.has_until
            || !self.has_passed(Milestone::Fetched)
            || self.idle() < WITHOUT_COMMITS
        {
            return Ok(());
        }
        // One that asks for its offsets may only be slow to commit them.
        let conduct = self.conduct();
        let mut habits = conduct
            .habits
            .iter()
            .filter(|(_, it)| it.is_unaccountable() && !it.fetches_offsets);
        let service = habits.find_map(|(service, _)| *service);
        drop(conduct);
        match service {
            Some(service) if !self.is_struck()? => Err(Error::invalid(format!(
                "--until is needed: {} reads records and commits no offsets, so klamm cannot tell when its work is \
                 done. Give a command that succeeds then, such as one that counts rows",
                service_name(service)
            ))),
            _ => Ok(()),
        }
    }

    fn unread_input(&self, conduct: &Conduct) -> Option<&Input> {
        let is_read = |input: &Input| {
            conduct
                .habits
                .values()
                .any(|it| it.fetched.contains(&input.topic))
        };
        self.feeds
            .iter()
            .map(|feed| feed.input)
            .find(|input| !is_read(input))
    }

    /// Whether a write may still come: a topic has less than is expected, or a failed write may be sent again.
    fn awaits_output(&mut self) -> Result<bool, Error> {
        let judge = &self.services.judge;
        let conduct = self.conduct();
        let changed = conduct.changed;
        let has_source = conduct
            .habits
            .iter()
            .any(|(service, it)| service.is_some() && it.is_source());
        drop(conduct);
        let patience = if has_source { SOURCE_GRACE } else { GRACE };
        if judge.expect.is_empty() && !self.is_struck()? {
            return Ok(false);
        }
        if self
            .awaited_output
            .is_none_or(|(as_of, _)| as_of != changed)
        {
            let report = self.cluster.page()?.snapshot.report(&judge.identity);
            let is_short = judge.expect.iter().any(|(name, count)| {
                let chosen = |topic: &str| judge.counts(name, topic);
                report.shortfall(name, chosen, *count).is_some()
            });
            let is_in_doubt = report
                .findings
                .iter()
                .any(|it| it.kind == FindingKind::Unacknowledged);
            let patience = match (is_short, is_in_doubt) {
                (true, _) => patience,
                (_, true) => GRACE,
                _ => Duration::ZERO,
            };
            self.awaited_output = Some((changed, patience));
        }
        Ok(self
            .awaited_output
            .is_some_and(|(_, patience)| changed.elapsed() < patience))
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
