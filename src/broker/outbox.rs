//! What a state machine is handed with each input: the time, and a place for its effects.

use std::fmt;

use super::warnings::Warnings;
use crate::model::kafka::{BrokerId, Name, TopicPartition};
use crate::model::time::{Moment, Time};
use crate::observe::trace::{EventKind, Trace};

/// Something that a parked reply can wait on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Watch {
    Partition(TopicPartition),
    Group(Name),
}

pub(crate) struct Outbox {
    /// For deadlines.
    pub now: Time,
    /// The wall clock, for all that clients and people see.
    pub timestamp: i64,
    pub trace: Trace,
    /// What has changed since the parked replies were last polled.
    pub woken: Vec<Watch>,
    /// For whoever owns the connections.
    pub broker_changes: Vec<(BrokerId, BrokerChange)>,
    pub warnings: Warnings,
}

impl Outbox {
    pub(crate) fn new(now: Moment) -> Self {
        Self {
            now: now.time,
            timestamp: now.timestamp,
            trace: Trace::default(),
            woken: Vec::new(),
            broker_changes: Vec::new(),
            warnings: Warnings::default(),
        }
    }

    pub(crate) fn moment(&self) -> Moment {
        Moment {
            time: self.now,
            timestamp: self.timestamp,
        }
    }

    pub(crate) fn set_clocks(&mut self, now: Moment) {
        self.now = now.time.max(self.now);
        self.timestamp = now.timestamp;
    }

    /// When the wall clock will show `timestamp`, unless it jumps.
    pub(crate) fn time_of(&self, timestamp: i64) -> Time {
        self.now.after(timestamp.saturating_sub(self.timestamp))
    }

    pub(crate) fn record(&mut self, kind: EventKind) {
        self.trace.push(self.timestamp, None, kind);
    }

    pub(crate) fn record_on(&mut self, partition: &TopicPartition, kind: EventKind) {
        self.trace.push(self.timestamp, Some(partition), kind);
    }

    /// For whatever a client can cause again and again.
    #[track_caller]
    pub(crate) fn warn(&mut self, warning: fmt::Arguments<'_>) {
        self.warnings.rationed(self.now, warning);
    }

    pub(crate) fn wake(&mut self, watch: Watch) {
        if self.woken.last() != Some(&watch) {
            self.woken.push(watch);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BrokerChange {
    Started,
    /// It has handed over its leaders and coordinators, and tells the requests that wait for them.
    ShutDown,
    CutOff,
}
