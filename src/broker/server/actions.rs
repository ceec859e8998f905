//! Actions, whether a test or a rule asks for them, and whether now or later.

use std::collections::BTreeMap;

use super::exchange::Exchange;
use super::parked::Holder;
use super::{Output, Server};
use crate::broker::engine::Engine;
use crate::broker::faults;
use crate::model::error::Error;
use crate::model::fault::{Action, Effect, Rule, Verb};
use crate::model::kafka::{Api, ProcessId};
use crate::model::limits::WAITING_ACTIONS;
use crate::model::request::RequestSummary;
use crate::model::time::Time;
use crate::observe::trace::EventKind;

/// The actions that wait for their `after_ms`, each with its rule if it has one.
#[derive(Default)]
pub(super) struct Agenda {
    /// Those that fall due together keep the order in which they came.
    waiting: BTreeMap<(Time, u64), (Action, Option<u64>)>,
    added: u64,
}

impl Agenda {
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.waiting.keys().next().map(|(due, _)| *due)
    }

    fn add(&mut self, due: Time, action: Action, rule: Option<u64>) -> Result<(), Error> {
        if self.waiting.len() >= WAITING_ACTIONS {
            let message = format!("at most {WAITING_ACTIONS} actions can wait for their after_ms");
            return Err(Error::invalid(message));
        }
        self.added += 1;
        self.waiting.insert((due, self.added), (action, rule));
        Ok(())
    }

    fn pop_due(&mut self, now: Time) -> Option<(Action, Option<u64>)> {
        let first = self.waiting.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }
}

fn kills(engine: &Engine, action: &Action, process: ProcessId) -> bool {
    action.verb == Verb::CrashClient
        && engine
            .processes()
            .find(action)
            .is_ok_and(|id| id == process)
}

impl Server {
    pub(crate) fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.engine.processes().check(action)?;
        action.check(None)?;
        let result = self.perform(action, None);
        for warning in action.warnings().iter().filter(|_| result.is_ok()) {
            self.warn(format_args!("{warning}"));
        }
        self.settle();
        result
    }

    /// Those of the rules that have fired on a request.
    pub(super) fn run_actions(&mut self, fired: &[Rule], request: &RequestSummary) {
        for rule in fired {
            let sender = self.engine.processes().name(request.session.process);
            let complete = |action| faults::complete(action, rule, request, sender);
            for action in Vec::from_iter(rule.fault.actions().iter().flat_map(complete)) {
                self.perform_unattended(&action, Some(rule.id));
            }
        }
    }

    /// Carries out the first action on the agenda, if its time has come.
    pub(super) fn perform_due(&mut self) {
        if let Some((action, rule)) = self.agenda.pop_due(self.engine.now()) {
            self.perform_unattended(&action, rule);
            self.settle();
        }
    }

    /// The rule that hangs this request's like, while its process waits to be killed.
    /// Otherwise a retry could get through first, and the kill would find nothing at stake.
    pub(super) fn still_hanging(&self, request: &RequestSummary) -> Option<Rule> {
        let waiting = self.agenda.waiting.values();
        let mut own =
            waiting.filter(|(action, _)| kills(&self.engine, action, request.session.process));
        own.find_map(|(_, rule)| self.faults.hang_again((*rule)?, request))
    }

    /// Carries out what waits for a process to commit, or to be at work again.
    pub(super) fn follow_process(&mut self, exchange: &Exchange) {
        let process = exchange.call.process;
        match exchange.summary.api {
            _ if exchange.summary.commits() && exchange.call.error.is_none() => {
                let mut due = Vec::new();
                self.agenda.waiting.retain(|_, waiting| {
                    let is_due = waiting.0.at_commit == Some(true)
                        && kills(&self.engine, &waiting.0, process);
                    due.extend(is_due.then(|| waiting.clone()));
                    !is_due
                });
                for (action, rule) in due {
                    self.perform_unattended(&action, rule);
                }
            }
            api if api.is_fetch() || api.is_heartbeat() || api == Api::Produce => {
                if let Some(stop) = self.engine.next_in_rollout(process) {
                    self.perform_unattended(&stop, None);
                }
            }
            _ => {}
        }
    }

    /// Nobody waits for the result, so a refusal goes to the log and the trace.
    fn perform_unattended(&mut self, action: &Action, rule: Option<u64>) {
        if let Err(error) = self.perform(action, rule) {
            let source = rule
                .map(|id| format!("fault rule {id}: "))
                .unwrap_or_default();
            self.warn(format_args!("{source}`{action}` was refused: {error}"));
            let refused = Some(error.to_string());
            self.out().record(EventKind::action(action, refused));
        }
    }

    fn perform(&mut self, action: &Action, rule: Option<u64>) -> Result<(), Error> {
        if let Some(ms) = action.after_ms.filter(|ms| *ms > 0) {
            if let Some(broker) = action.broker {
                self.engine.brokers().find(broker)?;
            }
            if action.verb.strikes_a_process() {
                self.engine.processes().find(action)?;
            }
            let mut later = action.clone();
            later.after_ms = None;
            return self.agenda.add(self.engine.now().after(ms), later, rule);
        }
        // Announced first, so that it precedes its effects in the trace.
        self.out().record(EventKind::action(action, None));
        let announced = self.trace().last_seq();
        let result = match action.verb {
            Verb::Release => self.release(action),
            Verb::Heal => {
                self.faults.retire();
                self.discard_what_waits();
                self.engine.act(action)
            }
            Verb::WriteInput | Verb::WriteBadRecord | Verb::AddPartition => {
                self.act_on_input(action)
            }
            verb if verb.strikes_a_dependency() => self.act_on_dependencies(action),
            verb if verb.needs_supervision() => self.strike_process(action),
            _ => self.engine.act(action),
        };
        // Some of the input may have been written before the rest was refused.
        if result.is_err() && self.trace().last_seq() == announced {
            self.out().trace.retract();
        }
        result?;
        rule.inspect(|id| self.faults.note_acted(*id));
        Ok(())
    }

    /// The requests that faults keep back, and the actions that have yet to run.
    pub(super) fn discard_what_waits(&mut self) {
        for discarded in self.parked.disarm() {
            self.close(discarded.connection);
        }
        self.close_all(|open| open.has_hung_up);
        self.agenda.waiting.clear();
        self.dependencies.delayed.clear();
        self.set_dependencies(None, true);
    }

    fn release(&mut self, action: &Action) -> Result<(), Error> {
        let id = action.needs("fault", action.fault)?;
        let effect = self.faults.get(id)?.fault.effect;
        if effect != Effect::HoldRequest {
            let message = format!("rule {id} is {effect}, and only hold-request holds requests");
            return Err(Error::invalid(message));
        }
        self.let_go(Holder::Rule(id));
        Ok(())
    }

    fn strike_process(&mut self, action: &Action) -> Result<(), Error> {
        self.engine.act(action)?;
        self.outputs.push(Output::ProcessStruck);
        if matches!(action.verb, Verb::ThawClient | Verb::StopClient) {
            self.let_go(Holder::Freeze(self.engine.processes().find(action)?));
        }
        Ok(())
    }

    fn let_go(&mut self, holder: Holder) {
        let cause = self.out().trace.cause.take();
        for (exchange, stage) in self.parked.take_held(holder) {
            self.resume(exchange, stage);
            self.engine.deliver_markers();
        }
        self.out().trace.cause = cause;
    }
}
