//! Programs that never end by themselves: when they get their input, and when their work is done.

mod account;
pub(super) mod conduct;
mod deaths;
mod feed;
pub(super) mod habit;
mod obstacles;
pub(super) mod trouble;
pub(crate) mod work;

use std::time::Duration;

use self::habit::Habits;
use super::judge::Judge;

/// With default settings, a consumer may recover only after two sessions of 45 s: its own, and that of the member
/// which it was before.
pub(super) const STALL: Duration = Duration::from_secs(120);

/// What decides that the work of a run's services is done.
#[derive(Clone)]
pub(crate) struct Services {
    /// Whether `--until` tells.
    has_until: bool,
    /// How long they may make no progress.
    stall: Option<Duration>,
    /// So many deaths in a row are one too many.
    fatal_deaths: u32,
    /// What it expects is waited for, and what it ignores is no sign of work.
    pub(super) judge: Judge,
    /// From a clean run. `None` until there has been one.
    pub(super) habits: Option<Habits>,
    /// Whether to wait longer than usual, so that later runs know of output that comes late.
    pub(super) lingers: bool,
}

impl Services {
    /// With a time-out, that alone limits how long the work may take.
    pub(crate) fn new(judge: Judge, has_until: bool, has_timeout: bool, restarts: u32) -> Self {
        Self {
            has_until,
            stall: (!has_timeout).then_some(STALL),
            fatal_deaths: restarts.saturating_add(1).max(5),
            judge,
            habits: None,
            lingers: false,
        }
    }

    /// Whether a run would go otherwise without what a clean run has shown.
    pub(super) fn rests_on_habits(&self) -> bool {
        self.habits
            .iter()
            .flat_map(Habits::values)
            .any(|it| it.groups > 1 || it.lateness.is_some())
    }
}
