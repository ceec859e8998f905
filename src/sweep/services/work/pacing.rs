//! When the next input is written, and when a zombie is thawed.

use std::time::Duration;

use super::Work;
use crate::model::error::Error;
use crate::model::process::{Condition, Standing};
use crate::sweep::services::conduct::BREATH;
use crate::sweep::services::feed::Feed;
use crate::sweep::services::obstacles::{Milestone, START};

/// After so much quiet, the next instalment or the thaw does not wait for commits.
const LULL: Duration = Duration::from_secs(2);
/// After so long without progress, they wait for nothing.
const STANDSTILL: Duration = Duration::from_secs(15);

impl Work<'_> {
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
    pub(super) fn feed_or_thaw(&mut self, standing: &Standing) -> Result<bool, Error> {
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
        Ok(has_written
            || zombie
                .filter(|_| wants_more)
                .is_some_and(|id| self.thaw(id)))
    }
}
