//! One request in progress, and what the rules that fired on it ask for.

use std::sync::Arc;

use crate::broker::api::Call;
use crate::model::fault::{Effect, Rule};
use crate::model::kafka::{Api, Name};
use crate::model::request::RequestSummary;
use crate::observe::trace::{Answer, Cause, EventKind};

pub(crate) type ConnectionId = u64;

pub(super) struct Exchange {
    pub number: u64,
    /// Roughly the memory that it takes until it is applied.
    pub size: usize,
    /// The rules that fired on it.
    pub fired: Vec<Rule>,
    pub connection: ConnectionId,
    /// Its sender's, for the trace.
    pub process: Option<Name>,
    pub summary: RequestSummary,
    pub call: Call,
}

impl Exchange {
    /// Roughly what it takes by itself.
    pub(super) fn memory(&self) -> usize {
        let summary = &self.summary;
        let ids = summary.transactional_ids.iter().chain(&summary.groups);
        let names = ids.chain(&summary.session.client_id);
        let names: usize = names.map(|name| 2 * size_of::<Name>() + name.len()).sum();
        let rows = summary.partitions.capacity() + self.call.answers.capacity();
        1024 + names + rows * size_of::<Answer>()
    }

    pub(super) fn decider(&self) -> Option<&Rule> {
        self.fired.iter().find(|rule| rule.fault.effect.decides())
    }

    pub(super) fn effect(&self) -> Effect {
        let decider = self.decider();
        decider.map_or(Effect::Observe, |rule| rule.fault.effect)
    }

    pub(super) fn wait_before_applying_ms(&self) -> u32 {
        self.longest_wait_ms(true)
    }

    pub(super) fn wait_before_ending_ms(&self) -> u32 {
        self.longest_wait_ms(false)
    }

    fn longest_wait_ms(&self, before_applying: bool) -> u32 {
        // Nothing can wait on a broker that has crashed.
        let crashes = self.effect() == Effect::CrashBroker;
        let waits_first = |rule: &Rule| crashes || rule.fault.effect == Effect::DelayRequest;
        let rules = self
            .fired
            .iter()
            .filter(|rule| rule.fault.effect != Effect::Throttle);
        let rules = rules.filter(|rule| waits_first(rule) == before_applying);
        rules.filter_map(|rule| rule.fault.ms).max().unwrap_or(0)
    }

    pub(super) fn throttle_ms(&self) -> i32 {
        let rules = self
            .fired
            .iter()
            .filter(|rule| rule.fault.effect == Effect::Throttle);
        let longest = rules.filter_map(|rule| rule.fault.ms).max();
        longest.map_or(0, |ms| ms.try_into().unwrap_or(i32::MAX))
    }

    pub(super) fn hangs(&self) -> bool {
        self.decider().and_then(|rule| rule.fault.hang) == Some(true)
    }

    /// Whether it is kept from being applied on arrival, which is then when its rules' actions run.
    pub(super) fn is_intercepted(&self) -> bool {
        use Effect::{DelayRequest, DropRequest, HoldRequest};
        matches!(self.effect(), DropRequest | HoldRequest | DelayRequest)
    }

    pub(super) fn is_unanswered(&self) -> bool {
        use Effect::{DropRequest, DropResponse, HoldRequest};
        matches!(self.effect(), DropRequest | DropResponse | HoldRequest)
    }

    pub(super) fn drop_actions(&mut self) {
        for rule in &mut self.fired {
            Arc::make_mut(&mut rule.fault).then = None;
        }
    }

    pub(super) fn cause(&self) -> Option<Cause> {
        Some(Cause {
            request: self.number,
            client_id: self.summary.session.client_id.clone(),
            process: self.process.clone(),
        })
    }

    /// The same request under another number, with no rules and no connection.
    pub(super) fn detached(&self, number: u64) -> Self {
        Self {
            number,
            connection: 0,
            process: self.process.clone(),
            fired: Vec::new(),
            summary: self.summary.clone(),
            call: Call::new(self.call.version, &self.summary.session),
            ..*self
        }
    }

    pub(super) fn is_detached(&self) -> bool {
        self.connection == 0
    }

    /// How it ended, for the trace. `None` for a poll or a lookup that has nothing to tell.
    pub(super) fn into_event(mut self, sent: bool) -> Option<EventKind> {
        let mut partitions = self.call.answers;
        if self.summary.quiet {
            partitions.retain(|answer| answer.error.is_some() || answer.offset.is_some());
            if partitions.is_empty() && self.fired.is_empty() && self.call.error.is_none() {
                return None;
            }
        }
        Some(EventKind::Response {
            api: self.summary.api,
            broker: self.summary.session.broker,
            sent,
            error: self.call.error,
            transactional_id: self.summary.transactional_ids.pop(),
            group: self.summary.groups.pop(),
            partitions,
            connection: (self.summary.api == Api::Fetch).then_some(self.summary.session.connection),
        })
    }
}
