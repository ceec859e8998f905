//! What a state machine is handed with each input: the time, and a place for its effects.

use crate::kafka::{Name, Time, TopicPartition};
use crate::trace::{EventKind, Trace};
use crate::warnings::Warnings;

/// Something that a parked reply can wait on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Watch {
    Partition(TopicPartition),
    Group(Name),
}

pub(crate) struct Outbox {
    pub now: Time,
    pub trace: Trace,
    /// What has changed since the parked replies were last polled.
    pub woken: Vec<Watch>,
    pub warnings: Warnings,
}

impl Outbox {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            now,
            trace: Trace::default(),
            woken: Vec::new(),
            warnings: Warnings::default(),
        }
    }

    pub(crate) fn record(&mut self, kind: EventKind) {
        self.trace.push(self.now, None, kind);
    }

    pub(crate) fn record_on(&mut self, partition: &TopicPartition, kind: EventKind) {
        self.trace.push(self.now, Some(partition), kind);
    }

    /// For whatever a client can cause again and again.
    #[track_caller]
    pub(crate) fn warn(&mut self, warning: std::fmt::Arguments<'_>) {
        self.warnings.warn(self.now, warning);
    }

    pub(crate) fn wake(&mut self, watch: Watch) {
        if self.woken.last() != Some(&watch) {
            self.woken.push(watch);
        }
    }
}
