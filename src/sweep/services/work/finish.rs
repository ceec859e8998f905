//! When the work is done.

use std::time::Duration;

use super::{Course, Work};
use crate::model::error::Error;
use crate::model::fault::Rule;
use crate::model::input::Input;
use crate::model::process::{Condition, Standing, service_name};
use crate::observe::finding::FindingKind;
use crate::sweep::services::conduct::Conduct;
use crate::sweep::services::obstacles::{GRACE, Milestone};

/// Nothing has happened for this long when the work is done.
const QUIET: Duration = Duration::from_millis(500);
/// Long enough to see a job that runs every five seconds.
const LINGERING_QUIET: Duration = Duration::from_secs(6);
/// More than twice the usual interval of automatic commits.
const WITHOUT_COMMITS: Duration = Duration::from_secs(12);
/// How long missing output is waited for where a service may retry from a store of its own.
const SOURCE_GRACE: Duration = Duration::from_secs(30);

impl Work<'_> {
    fn is_struck(&self) -> Result<bool, Error> {
        Ok(self.has_lost_a_process || self.cluster.rules()?.iter().any(Rule::has_struck))
    }

    pub(super) fn course(&mut self, standing: &Standing) -> Result<Course, Error> {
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

    pub(super) fn unread_input(&self, conduct: &Conduct) -> Option<&Input> {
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
}
