//! How often a service's process has died by itself, and whether it is worth starting again.

use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);
/// A process that makes some progress in each life may die so many times as often.
const WITH_PROGRESS: u32 = 4;

#[derive(Clone, Default)]
pub(super) struct Deaths {
    in_all: u32,
    /// Without progress between them.
    in_a_row: u32,
    last: Option<Duration>,
}

impl Deaths {
    /// The work last came further at `progressed`.
    pub(super) fn count(&mut self, progressed: Duration, now: Duration) {
        if self.last.replace(now) < Some(progressed) {
            self.in_a_row = 0;
        }
        self.in_a_row += 1;
        self.in_all += 1;
    }

    /// If they are too many: how many, in words.
    pub(super) fn excess(&self, fatal: u32) -> Option<String> {
        if self.in_a_row >= fatal {
            return Some(format!("{fatal} times with no progress in between"));
        }
        (self.in_all >= fatal.saturating_mul(WITH_PROGRESS))
            .then(|| format!("{} times", self.in_all))
    }

    pub(super) fn backoff(&self) -> Duration {
        let factor = 2u32.saturating_pow(self.in_a_row.max(1));
        FIRST_BACKOFF.saturating_mul(factor).min(LONGEST_BACKOFF)
    }
}
