//! One request from arrival to reply, and what each fault does to it on the way.

use super::parked::Stage;
use super::{Client, ConnectionId, Delivery, Output, Server};
use crate::api::{Call, Encoded, Job, Outcome, Request};
use crate::fault::{Action, Effect, Rule, Summary};
use crate::limits;
use crate::trace::{Cause, EventKind};

pub(super) struct Exchange {
    pub number: u64,
    pub size: usize,
    pub quiet: bool,
    /// The rules that fired on it.
    pub fired: Vec<Rule>,
    pub connection: ConnectionId,
    summary: Summary,
    call: Call,
}

impl Exchange {
    /// Roughly what it takes while it waits.
    pub(super) fn memory(&self) -> usize {
        1024 + 512 * self.summary.partitions.len()
    }

    fn decider(&self) -> Option<&Rule> {
        self.fired
            .iter()
            .find(|rule| rule.fault.effect != Effect::Observe)
    }

    fn effect(&self) -> Effect {
        self.decider()
            .map_or(Effect::Observe, |rule| rule.fault.effect)
    }

    /// The waits before it is applied, and before its reply or close.
    fn waits_ms(&self) -> (u32, u32) {
        let longest = |before: bool| {
            let waits_first = |rule: &&Rule| {
                // Nothing can wait on a broker that has crashed.
                (rule.fault.effect == Effect::DelayRequest || self.effect() == Effect::CrashBroker)
                    == before
            };
            self.fired
                .iter()
                .filter(waits_first)
                .filter_map(|rule| rule.fault.ms)
                .max()
                .unwrap_or(0)
        };
        (longest(true), longest(false))
    }

    fn hangs(&self) -> bool {
        self.decider()
            .is_some_and(|rule| rule.fault.hang == Some(true))
    }

    /// Whether it is kept from being applied on arrival, which is then when its rules' actions run.
    fn is_intercepted(&self) -> bool {
        matches!(
            self.effect(),
            Effect::DropRequest | Effect::HoldRequest | Effect::DelayRequest
        )
    }

    fn cause(&self) -> Option<Cause> {
        Some(Cause {
            request: self.number,
            client_id: self.summary.client_id.clone(),
        })
    }

    /// All but its progress, so that its connection can be dealt with while the request itself is held.
    fn stand_in(&self) -> Self {
        let (summary, fired, call) = (
            self.summary.clone(),
            self.fired.clone(),
            Call::new(self.call.version, &self.summary),
        );
        Self {
            summary,
            fired,
            call,
            ..*self
        }
    }
}

impl Server {
    pub(super) fn arrive(&mut self, connection: ConnectionId, number: u64, request: Request) {
        let Request {
            job,
            summary,
            version,
            size,
            quiet,
        } = request;
        let (fired, call) = (self.faults.fire(&summary), Call::new(version, &summary));
        let mut exchange = Exchange {
            number,
            size,
            quiet,
            fired,
            connection,
            summary,
            call,
        };
        exchange.call.injection = exchange.decider().and_then(Rule::injection);
        self.engine.out.trace.cause = exchange.cause();
        for Rule { id, fault, .. } in &exchange.fired {
            let Summary { api, broker, .. } = exchange.summary;
            self.engine.out.record(EventKind::Fault {
                fault: *id,
                effect: fault.effect.name().into(),
                api,
                broker,
            });
        }
        match exchange.effect() {
            Effect::DropRequest => {
                self.run_actions(&exchange);
                self.end_after_wait(exchange, Outcome::NoReply);
            }
            Effect::HoldRequest => {
                let stand_in = self.hold(exchange, job);
                self.run_actions(&stand_in);
                self.end_after_wait(stand_in, Outcome::NoReply);
            }
            Effect::DelayRequest => {
                self.run_actions(&exchange);
                self.delay(exchange, job);
            }
            // Its wait comes first, or the followers would have time to copy.
            Effect::CrashBroker if exchange.waits_ms().0 > 0 => self.delay(exchange, job),
            _ => self.apply(exchange, job),
        }
    }

    /// Whether a fault may keep this request back. If not, the request is lost.
    fn has_room_for(&mut self, exchange: &Exchange) -> bool {
        let room = self.parked.can_hold(exchange.size);
        if !room {
            let (count, bytes) = (limits::HELD_REQUESTS, limits::HELD_BYTES);
            self.engine.out.warn(format_args!(
                "dropping a request instead of holding it: klamm holds at most {count} requests or {bytes} bytes"
            ));
        }
        room
    }

    fn delay(&mut self, exchange: Exchange, job: Box<dyn Job>) {
        if self.has_room_for(&exchange) {
            let due = self.engine.out.now.after(exchange.waits_ms().0);
            self.parked.park(exchange, Stage::Delayed(job), Some(due));
        } else {
            self.close(exchange.connection);
        }
    }

    /// Gives the exchange that the client is left with.
    fn hold(&mut self, mut exchange: Exchange, job: Box<dyn Job>) -> Exchange {
        let rule = exchange.decider().map(|rule| rule.id);
        let Some(rule) = rule.filter(|_| self.has_room_for(&exchange)) else {
            return exchange;
        };
        let stand_in = exchange.stand_in();
        // What happens at its release is a request of its own, which nobody listens to.
        self.last_request += 1;
        (exchange.number, exchange.connection, exchange.fired) = (self.last_request, 0, Vec::new());
        self.parked.park(exchange, Stage::Held(job, rule), None);
        stand_in
    }

    /// Goes on with a request whose deadline has come, or that is released.
    pub(super) fn resume(&mut self, exchange: Exchange, stage: Stage) {
        self.engine.out.trace.cause = exchange.cause();
        match stage {
            Stage::Delayed(job) | Stage::Held(job, _)
                if self.engine.brokers.is_running(exchange.summary.broker) =>
            {
                self.apply(exchange, job)
            }
            Stage::Delayed(_) | Stage::Held(..) => self.end(exchange, Outcome::NoReply),
            Stage::Waiting(mut wait) => {
                let mut exchange = exchange;
                let reply = (wait.poll)(&mut self.engine, &mut exchange.call);
                // Only a request that was cut short has no answer at its deadline.
                let cut_short =
                    || Outcome::Close("too many requests wait for clients that have gone".into());
                self.finish(exchange, reply.map_or_else(cut_short, Outcome::Reply));
            }
            Stage::Ending(outcome) => self.end(exchange, outcome),
        }
    }

    pub(super) fn poll(&mut self, request: u64) {
        let Some((exchange, Stage::Waiting(wait))) = self.parked.get_mut(request) else {
            return;
        };
        let cause = std::mem::replace(&mut self.engine.out.trace.cause, exchange.cause());
        if let Some(reply) = (wait.poll)(&mut self.engine, &mut exchange.call)
            && let Some((exchange, _)) = self.parked.take(request)
        {
            self.finish(exchange, Outcome::Reply(reply));
        }
        self.engine.out.trace.cause = cause;
    }

    fn apply(&mut self, mut exchange: Exchange, job: Box<dyn Job>) {
        self.engine.crashing = exchange.effect() == Effect::CrashBroker;
        let outcome = job.handle(&mut self.engine, &mut exchange.call);
        if std::mem::take(&mut self.engine.crashing) {
            return self.crash(exchange, outcome);
        }
        match outcome {
            Outcome::Wait(wait) => {
                let deadline = wait.deadline;
                self.parked.park(exchange, Stage::Waiting(wait), deadline);
            }
            outcome => self.finish(exchange, outcome),
        }
    }

    fn crash(&mut self, exchange: Exchange, outcome: Outcome<Encoded>) {
        let broker = exchange.summary.broker;
        self.engine
            .out
            .record(Action::stop_broker().broker(broker).event(None));
        self.engine.stop_broker(
            broker,
            true,
            exchange.decider().and_then(|rule| rule.fault.down_ms),
        );
        self.run_actions(&exchange);
        // The broker's connections close only after this, so the reply gets out.
        let answered = exchange.summary.acks == Some(1);
        self.end(exchange, if answered { outcome } else { Outcome::NoReply });
    }

    /// The reply is ready.
    fn finish(&mut self, exchange: Exchange, outcome: Outcome<Encoded>) {
        if !exchange.is_intercepted() {
            self.run_actions(&exchange);
        }
        self.end_after_wait(exchange, outcome);
    }

    fn run_actions(&mut self, exchange: &Exchange) {
        for rule in &exchange.fired {
            for action in rule
                .fault
                .actions()
                .iter()
                .flat_map(|action| action.complete(rule.id, &rule.fault, &exchange.summary))
            {
                if let Err(error) = self.perform(&action) {
                    self.engine.out.warn(format_args!(
                        "fault rule {}: `{action}` was refused: {error}",
                        rule.id
                    ));
                    self.engine
                        .out
                        .record(action.event(Some(error.to_string())));
                }
            }
        }
    }

    fn end_after_wait(&mut self, exchange: Exchange, outcome: Outcome<Encoded>) {
        // An action may have stopped this very broker.
        self.follow_brokers();
        match exchange.waits_ms().1 {
            ms @ 1.. => {
                self.parked.park(
                    exchange,
                    Stage::Ending(outcome),
                    Some(self.engine.out.now.after(ms)),
                );
            }
            _ => self.end(exchange, outcome),
        }
    }

    fn end(&mut self, exchange: Exchange, outcome: Outcome<Encoded>) {
        let Summary { api, broker, .. } = exchange.summary;
        let withheld = matches!(
            exchange.effect(),
            Effect::DropRequest | Effect::DropResponse | Effect::HoldRequest
        );
        let delivery = match outcome {
            _ if withheld && exchange.hangs() || self.client == Client::Doomed => Delivery::Hang,
            _ if withheld => Delivery::Close,
            Outcome::Reply(Ok(frame)) => Delivery::Reply(frame),
            Outcome::NoReply if exchange.effect() != Effect::CrashBroker => Delivery::NoReply,
            Outcome::Reply(Err(reason)) | Outcome::Close(reason) => {
                self.engine.out.warn(format_args!(
                    "broker {broker}: closing a connection after {api}: {reason}"
                ));
                Delivery::Close
            }
            Outcome::NoReply | Outcome::Wait(_) => Delivery::Close,
        };
        let open = self.connections.contains_key(&exchange.connection);
        let Exchange {
            connection,
            quiet,
            fired,
            mut summary,
            call,
            ..
        } = exchange;
        if !quiet
            || !fired.is_empty()
            || call.error.is_some()
            || call.answers.iter().any(|answer| answer.offset.is_some())
        {
            let mut partitions = call.answers;
            // A poll's idle partitions are noise.
            partitions.retain(|answer| !quiet || answer.error.is_some() || answer.offset.is_some());
            let sent = open && matches!(delivery, Delivery::Reply(_));
            let (transactional_id, group) = (summary.transactional_ids.pop(), summary.groups.pop());
            self.engine.out.record(EventKind::Response {
                api,
                broker,
                sent,
                error: call.error,
                transactional_id,
                group,
                partitions,
            });
        }
        match delivery {
            Delivery::Close => self.close(connection),
            delivery if open => self.outputs.push(Output::Connection(connection, delivery)),
            _ => {}
        }
    }
}
