//! Programs that never end by themselves: when they get their input, and when their work is done.

mod deaths;
mod feeding;
pub(in crate::sweep) mod finish;
pub(in crate::sweep) mod habits;
mod pending;
mod requests;
#[cfg(test)]
mod tests;
pub(crate) mod words;
pub(crate) mod work;

use std::time::Duration;

use self::habits::Habits;

/// Nothing has happened for this long when the work is done.
const SETTLE_TIME: Duration = Duration::from_millis(500);
/// The same for the first clean run, which has to guess. It sees a job that runs every five seconds.
const FIRST_SETTLE_TIME: Duration = Duration::from_secs(6);
/// How long after the last sign of work something is waited for that need not come.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a process is given to begin, where it is not certain that it ever will.
const START_TIME: Duration = Duration::from_secs(20);
/// Long enough for the slowest common timer: Kafka Streams commits every 30 s.
const SLOW_TIMER: Duration = Duration::from_secs(35);
/// With default settings, a consumer may recover only after two sessions of 45 s: its own, and that of the member
/// which it was before.
pub(in crate::sweep) const PROGRESS_TIMEOUT: Duration = Duration::from_secs(120);

/// The longest that services which seem done are waited for.
pub(in crate::sweep) const LONG_PATIENCE: Duration = PROGRESS_TIMEOUT.saturating_sub(SLOW_TIMER);

/// How long services are waited for while their outputs lack something.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Patience {
    /// A hang has been waited out already, and only its cause is sought.
    Brief,
    /// Another run has had the long wait, and still lacked records.
    Spent,
    /// Long if there is a sign that they store work.
    #[default]
    Usual,
    /// Only a restart has shown that they do.
    Long,
    /// For this much quiet even if nothing lacks, to see what mere time brings.
    Lingering(Duration),
}

/// How a run's input comes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Feeding {
    /// For services in instalments, and for a command all before its start.
    #[default]
    AsUsual,
    AtOnce,
    /// With time to commit between its parts.
    Slowly,
}

impl Feeding {
    /// The most in which services get one topic's input.
    pub(in crate::sweep) fn instalments(self) -> usize {
        if self == Self::AtOnce { 1 } else { 3 }
    }
}

/// What decides that the work of a run's services is done.
#[derive(Clone, Default)]
pub(crate) struct Services {
    /// Whether `--until` tells.
    pub has_until: bool,
    /// With `--timeout`, that alone limits how long the work may take.
    pub has_timeout: bool,
    pub has_check: bool,
    /// Whether any output is an `--output`, whose changes show only when it is run.
    pub has_printed_output: bool,
    /// How often in a row a process may die, if that is more than usual.
    pub restarts: u32,
    /// The topics whose traffic is no sign of work.
    pub ignore: Vec<String>,
    /// Whether it is known of any output what it must hold.
    pub knows_debts: bool,
    /// Whether this is the first clean run, which waits longer so that later ones know of what comes late.
    pub is_first: bool,
    pub patience: Patience,
    /// What the first clean run has shown.
    pub(in crate::sweep) habits: Option<Habits>,
}

impl Services {
    /// Whether another run could wait longer than one that ended after so much `quiet`, and has reason to.
    pub(in crate::sweep) fn were_hurried(&self, quiet: Duration) -> bool {
        !self.has_until && self.patience == Patience::Usual && quiet < LONG_PATIENCE
    }
}
