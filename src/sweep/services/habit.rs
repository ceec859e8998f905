//! What a service is known to do, from any of its processes and from the clean run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::kafka::Name;
use crate::model::process::service_name;
use crate::model::wording::{duration, listed};

/// The shortest silence that is taken for the end of the work.
const SILENCE: Duration = Duration::from_secs(3);

/// By service. COMMAND's is under `None`.
pub(in crate::sweep) type Habits = BTreeMap<Option<usize>, Habit>;

#[derive(Clone, Default)]
pub(in crate::sweep) struct Habit {
    pub(super) fetched: BTreeSet<Name>,
    /// The topics from which it was given records.
    pub(super) given: BTreeSet<Name>,
    pub written: BTreeSet<Name>,
    /// The most that one process has joined.
    pub(super) groups: usize,
    pub(super) commits: bool,
    pub(super) fetches_offsets: bool,
    /// The longest time from the start of a process to its first write.
    pub(super) first_write: Duration,
    /// The longest time between two writes of a process.
    pub(super) longest_pause: Duration,
    /// The longest quiet that it has ended with a write, when all seemed done.
    pub(super) lateness: Option<Duration>,
}

impl Habit {
    /// To read back its own output, as a store does its changelog, is not to consume.
    pub(super) fn consumes(&self) -> bool {
        self.groups > 0 || !self.fetched.is_subset(&self.written)
    }

    /// Its work comes from outside Kafka, as an outbox relay's does.
    pub(super) fn is_source(&self) -> bool {
        !self.consumes() && !self.written.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.consumes() && self.written.is_empty()
    }

    /// Whether it has had records, and Kafka is not told how far it has come with them.
    pub(super) fn is_unaccountable(&self) -> bool {
        !self.commits && !self.given.is_subset(&self.written)
    }

    /// After how much quiet it has no more to write, where its commits do not tell.
    pub(super) fn silence(&self) -> Option<Duration> {
        let pause = if self.is_source() {
            self.longest_pause
        } else {
            self.lateness?
        };
        Some(SILENCE.max(2 * pause))
    }

    /// What is only guessed about its work, where there is no `--until`.
    pub(super) fn caveat(&self, service: usize) -> Option<String> {
        let name = service_name(service);
        if self.is_idle() {
            return Some(format!(
                "{name} has neither read nor written a record. If it should, does it connect to \
                 $KAFKA_BOOTSTRAP_SERVERS, and do its topics exist when it starts?"
            ));
        }
        if self.consumes() && self.given.is_empty() {
            let topics = listed(self.fetched.iter(), self.fetched.len());
            return Some(format!(
                "{name} was given no record. It reads {}.",
                if topics.is_empty() {
                    "nothing"
                } else {
                    &topics
                }
            ));
        }
        let silence = duration(self.silence()?.as_millis() as i64);
        let why = if self.is_source() {
            "consumes nothing"
        } else {
            "writes after it has committed"
        };
        Some(format!(
            "{name} {why}, so its work is taken to be done after {silence} of quiet. --until would tell exactly."
        ))
    }
}
