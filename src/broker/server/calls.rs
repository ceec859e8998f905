//! The calls that processes make through a proxy: the rules that fire on them, and their steps in the trace.
//! Their bytes never come here.

use std::collections::{BTreeMap, BTreeSet};

use super::{Output, Server};
use crate::model::call::{CALL_API, CallOutcome, Callee};
use crate::model::error::Error;
use crate::model::fault::{Action, Effect, Rule, Verb};
use crate::model::kafka::{Name, ProcessId};
use crate::model::process::Condition;
use crate::model::request::{Cue, RequestSummary, Session};
use crate::model::wording::joined;
use crate::observe::trace::{Cause, EventKind};

#[derive(Default)]
pub(super) struct Dependencies {
    /// By variable: whether it takes connections.
    is_up: BTreeMap<Name, bool>,
    /// The calls that a fault keeps back for a time.
    pub delayed: BTreeSet<u64>,
}

impl Dependencies {
    pub(super) fn check(&self, proxy: Option<&str>) -> Result<(), Error> {
        let problem = match proxy {
            _ if self.is_up.is_empty() => {
                "calls and dependencies need --proxy, which `klamm run` and `klamm sweep` take"
                    .into()
            }
            Some(proxy) if !self.is_up.contains_key(proxy) => format!(
                "proxy= names no --proxy; give {}",
                joined(self.is_up.keys(), " or ")
            ),
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }
}

/// A call in progress, and what the rules that fired on it ask of the proxy.
pub(crate) struct Ticket {
    summary: RequestSummary,
    fired: Vec<Rule>,
    pub effect: Effect,
    /// Whether a connection that gets no reply stays open.
    pub hangs: bool,
    pub wait_ms: u32,
}

impl Ticket {
    /// Whether its rules' actions and waits come before it would arrive, and not before its reply.
    pub(crate) fn is_intercepted(&self) -> bool {
        matches!(
            self.effect,
            Effect::DropRequest | Effect::DelayRequest | Effect::Error
        )
    }
}

impl Server {
    pub(crate) fn add_dependency(&mut self, proxy: Name) {
        self.dependencies.is_up.insert(proxy, true);
    }

    pub(super) fn act_on_dependencies(&mut self, action: &Action) -> Result<(), Error> {
        self.dependencies.check(action.proxy.as_deref())?;
        self.set_dependencies(
            action.proxy.as_deref(),
            action.verb == Verb::StartDependency,
        );
        Ok(())
    }

    /// That one, or all.
    pub(super) fn set_dependencies(&mut self, wanted: Option<&str>, running: bool) {
        for (proxy, is_up) in &mut self.dependencies.is_up {
            if wanted.is_none_or(|it| *it == **proxy)
                && std::mem::replace(is_up, running) != running
            {
                let proxy = proxy.clone();
                self.outputs.push(Output::Dependency { proxy, running });
            }
        }
    }

    pub(crate) fn condition(&self, process: ProcessId) -> Condition {
        self.engine.processes().condition(process)
    }

    pub(crate) fn begin_call(&mut self, process: ProcessId, callee: Callee) -> Ticket {
        self.last_request += 1;
        let mut summary = RequestSummary::new(
            CALL_API,
            Session {
                process,
                ..Session::new(-1)
            },
        );
        (summary.number, summary.cue) = (self.last_request, Some(Cue::Call));
        summary.callee = Some(callee.clone());
        let fired = match self.condition(process) {
            Condition::Crashed => Vec::new(),
            _ => self.fire(&summary),
        };
        let decider = fired.iter().find(|rule| rule.fault.effect.decides());
        let ticket = Ticket {
            effect: decider.map_or(Effect::Observe, |rule| rule.fault.effect),
            hangs: decider.is_some_and(|rule| rule.fault.hang == Some(true)),
            wait_ms: fired.iter().filter_map(|it| it.fault.ms).max().unwrap_or(0),
            summary,
            fired,
        };
        self.on_behalf_of(&ticket);
        for rule in &ticket.fired {
            self.out().record(EventKind::CallFault {
                fault: rule.id,
                effect: rule.fault.effect.name().into(),
                proxy: callee.proxy.clone(),
                call: callee.name.clone(),
            });
        }
        if ticket.is_intercepted() {
            self.strike_call(&ticket);
        }
        self.settle();
        ticket
    }

    /// The dependency has begun to answer.
    pub(crate) fn answer_call(&mut self, ticket: &Ticket) {
        if !ticket.is_intercepted() && !ticket.fired.is_empty() && self.faults.armed {
            self.on_behalf_of(ticket);
            self.strike_call(ticket);
            self.settle();
        }
    }

    /// Its wait is over. Gives whether it goes on, which it does not once the cluster has healed.
    pub(crate) fn resume_call(&mut self, ticket: &Ticket) -> bool {
        self.dependencies.delayed.remove(&ticket.summary.number)
    }

    pub(crate) fn end_call(&mut self, ticket: &Ticket, outcome: CallOutcome) {
        self.resume_call(ticket);
        self.on_behalf_of(ticket);
        if let Some(Callee { proxy, name: call }) = ticket.summary.callee.clone() {
            self.out().record(EventKind::Call {
                proxy,
                call,
                outcome,
            });
        }
        self.settle();
    }

    fn strike_call(&mut self, ticket: &Ticket) {
        let delayed = &mut self.dependencies.delayed;
        delayed.extend((ticket.wait_ms > 0).then_some(ticket.summary.number));
        self.run_actions(&ticket.fired, &ticket.summary);
    }

    fn on_behalf_of(&mut self, ticket: &Ticket) {
        self.out().trace.cause = Some(Cause {
            request: ticket.summary.number,
            client_id: None,
            process: self.trace().process_name(ticket.summary.session.process),
        });
    }
}
