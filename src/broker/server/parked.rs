//! Requests in progress that wait for a time, a change or a release.

use std::collections::{BTreeMap, BTreeSet};

use super::exchange::Exchange;
use crate::broker::api::{Encoded, Job, Outcome, Wait};
use crate::broker::deadlines::Deadlines;
use crate::broker::outbox::Watch;
use crate::model::kafka::ProcessId;
use crate::model::limits;
use crate::model::time::Time;

/// What it takes to watch something that no other request watches, roughly.
const WATCH_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Rule(u64),
    /// That of the process which sent it.
    Freeze(ProcessId),
}

pub(super) enum Stage {
    /// Not yet applied, until its deadline.
    Delayed(Box<dyn Job>),
    /// Not yet applied, until it is let go.
    Held(Box<dyn Job>, Holder),
    Waiting(Wait<Encoded>),
    /// Done, and kept from the client until its deadline.
    Ending(Outcome<Encoded>),
}

impl Stage {
    /// Roughly what a request takes at this stage.
    pub(super) fn memory(&self, exchange: &Exchange) -> usize {
        match self {
            Self::Delayed(_) | Self::Held(..) => exchange.size,
            Self::Waiting(wait) => exchange.memory() + wait.memory + wait.watch.len() * WATCH_BYTES,
            Self::Ending(Outcome::Reply(Ok(frame))) => exchange.memory() + frame.memory(),
            Self::Ending(_) => exchange.memory(),
        }
    }
}

#[derive(Default)]
pub(super) struct Parked {
    requests: BTreeMap<u64, (Exchange, Stage)>,
    watchers: BTreeMap<Watch, BTreeSet<u64>>,
    deadlines: Deadlines<u64>,
    /// The requests that are not yet applied, and so keep their frames.
    unapplied: usize,
    unapplied_bytes: usize,
    /// Of the requests that are done, and keep their replies.
    ending_memory: usize,
    /// The requests that wait on for a client that has gone, each with its memory.
    abandoned: BTreeMap<u64, usize>,
    abandoned_memory: usize,
}

impl Parked {
    pub(super) fn park(&mut self, exchange: Exchange, stage: Stage, deadline: Option<Time>) {
        if let Stage::Waiting(wait) = &stage {
            for watch in &wait.watch {
                let watchers = self.watchers.entry(watch.clone()).or_default();
                watchers.insert(exchange.number);
            }
        }
        if let Stage::Delayed(_) | Stage::Held(..) = stage {
            self.unapplied += 1;
            self.unapplied_bytes += exchange.size;
        }
        if let Stage::Ending(_) = stage {
            self.ending_memory += stage.memory(&exchange);
        }
        self.deadlines.set(&exchange.number, deadline);
        self.requests.insert(exchange.number, (exchange, stage));
    }

    pub(super) fn get_mut(&mut self, request: u64) -> Option<&mut (Exchange, Stage)> {
        self.requests.get_mut(&request)
    }

    /// 0 for a request that is not parked.
    pub(super) fn memory_of(&self, request: u64) -> usize {
        let parked = self.requests.get(&request);
        parked.map_or(0, |(exchange, stage)| stage.memory(exchange))
    }

    pub(super) fn ending_memory(&self) -> usize {
        self.ending_memory
    }

    pub(super) fn take(&mut self, request: u64) -> Option<(Exchange, Stage)> {
        let parked = self.requests.remove(&request)?;
        self.deadlines.set(&request, None);
        self.abandoned_memory -= self.abandoned.remove(&request).unwrap_or(0);
        if let (exchange, stage @ Stage::Ending(_)) = &parked {
            self.ending_memory -= stage.memory(exchange);
        }
        if let (exchange, Stage::Delayed(_) | Stage::Held(..)) = &parked {
            self.unapplied -= 1;
            self.unapplied_bytes -= exchange.size;
        }
        if let (_, Stage::Waiting(wait)) = &parked {
            for watch in &wait.watch {
                if let Some(watchers) = self.watchers.get_mut(watch)
                    && watchers.remove(&request)
                    && watchers.is_empty()
                {
                    self.watchers.remove(watch);
                }
            }
        }
        Some(parked)
    }

    /// The request's client has gone.
    pub(super) fn abandon(&mut self, request: u64, now: Time) {
        match self.requests.get(&request) {
            Some((exchange, _)) if exchange.summary.quiet && exchange.fired.is_empty() => {
                self.take(request);
            }
            // A reply that only waits for its time has nothing left to wait for.
            Some((_, Stage::Ending(_))) => self.deadlines.set(&request, Some(now)),
            // It goes on, so that the trace tells how it ended, but no connection bounds such requests.
            Some((exchange, stage @ Stage::Waiting(_))) => {
                let memory = stage.memory(exchange);
                if self.abandoned_memory + memory > limits::ABANDONED_BYTES {
                    return self.deadlines.set(&request, Some(now));
                }
                self.abandoned.insert(request, memory);
                self.abandoned_memory += memory;
            }
            _ => {}
        }
    }

    /// Takes out the requests that faults keep from being applied, and drops the actions that others have yet to run.
    pub(super) fn disarm(&mut self) -> Vec<Exchange> {
        let mut unapplied = Vec::new();
        for (request, (exchange, stage)) in &mut self.requests {
            match stage {
                Stage::Delayed(_) | Stage::Held(..) => unapplied.push(*request),
                Stage::Waiting(_) => exchange.drop_actions(),
                Stage::Ending(_) => {}
            }
        }
        let taken = unapplied
            .into_iter()
            .filter_map(|request| self.take(request));
        taken.map(|(exchange, _)| exchange).collect()
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.deadlines.earliest()
    }

    pub(super) fn take_due(&mut self, now: Time) -> Option<(Exchange, Stage)> {
        let request = self.deadlines.pop_due(now)?;
        self.take(request)
    }

    /// Whether a fault keeps back a request or a reply for a time, other than a poll's.
    pub(super) fn has_delays(&self) -> bool {
        self.requests.values().any(|(exchange, stage)| {
            !exchange.summary.quiet && matches!(stage, Stage::Delayed(_) | Stage::Ending(_))
        })
    }

    pub(super) fn can_hold(&self, size: usize) -> bool {
        self.unapplied < limits::HELD_REQUESTS && self.unapplied_bytes + size <= limits::HELD_BYTES
    }

    /// In order of arrival.
    pub(super) fn take_held(&mut self, by: Holder) -> Vec<(Exchange, Stage)> {
        let is_held = |stage: &Stage| matches!(stage, Stage::Held(_, holder) if *holder == by);
        let held = self.requests.iter().filter(|(_, (_, it))| is_held(it));
        let held: Vec<u64> = held.map(|(request, _)| *request).collect();
        held.into_iter().filter_map(|id| self.take(id)).collect()
    }

    /// The requests that watch any of `changes`, in order of arrival.
    pub(super) fn woken(&self, changes: impl Iterator<Item = Watch>) -> Vec<u64> {
        let watchers = changes.filter_map(|watch| self.watchers.get(&watch));
        let mut woken: Vec<u64> = watchers.flatten().copied().collect();
        woken.sort_unstable();
        woken.dedup();
        woken
    }
}
