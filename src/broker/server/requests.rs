//! A request's way from its arrival to its reply, and what each fault does to it on the way.

use super::exchange::{ConnectionId, Exchange};
use super::parked::{Holder, Stage};
use super::{Delivery, Output, Server};
use crate::broker::api::{Access, Call, Encoded, Frame, Job, Outcome, Request, Wait};
use crate::broker::engine::Shutdown;
use crate::broker::faults::Injection;
use crate::model::fault::{Action, Effect, Rule};
use crate::model::limits::{HELD_BYTES, HELD_REQUESTS, READY_REPLY_BYTES, SMALL_REPLY_BYTES};
use crate::model::process::Condition;
use crate::model::request::RequestSummary;
use crate::observe::trace::EventKind;

impl Server {
    pub(super) fn arrive(&mut self, connection: ConnectionId, number: u64, mut request: Request) {
        request.summary.number = number;
        let job = request.job;
        let mut exchange = Exchange {
            number,
            size: request.size,
            fired: self.fire(&request.summary),
            connection,
            process: self.trace().process_name(request.summary.session.process),
            call: Call::new(request.summary.version, &request.summary.session),
            summary: request.summary,
        };
        exchange.call.injection = exchange
            .decider()
            .and_then(|rule| Injection::of(rule, &exchange.summary));
        exchange.call.throttle_ms = exchange.throttle_ms();
        self.out().trace.cause = exchange.cause();

        self.record_first_fetches(&exchange.summary);
        self.record_faults(&exchange.fired, &exchange.summary);
        match exchange.effect() {
            Effect::DropRequest | Effect::HoldRequest => {
                self.hold(&exchange, job);
                self.run_actions(&exchange.fired, &exchange.summary);
                self.end_after_wait(exchange, Outcome::NoReply);
            }
            Effect::DelayRequest => {
                self.run_actions(&exchange.fired, &exchange.summary);
                self.delay(exchange, job);
            }
            // Its wait comes first, or the followers would have time to copy.
            Effect::CrashBroker if exchange.wait_before_applying_ms() > 0 => {
                self.delay(exchange, job)
            }
            _ => self.apply(exchange, job),
        }
    }

    pub(super) fn fire(&mut self, request: &RequestSummary) -> Vec<Rule> {
        if self
            .engine
            .processes()
            .is_bystander(request.session.process)
        {
            return Vec::new();
        }
        let mut fired = self.faults.fire(request);
        if !fired.iter().any(|rule| rule.fault.effect.decides()) {
            fired.extend(self.still_hanging(request));
        }
        fired
    }

    pub(super) fn record_faults(&mut self, fired: &[Rule], request: &RequestSummary) {
        for Rule { id, fault, .. } in fired {
            self.out().record(EventKind::Fault {
                fault: *id,
                effect: fault.effect.name().into(),
                api: request.api,
                broker: request.session.broker,
            });
        }
    }

    /// Whether a fault may keep this request back. If not, the request is lost.
    fn has_room_for(&mut self, exchange: &Exchange) -> bool {
        let room = self.parked.can_hold(exchange.size);
        if !room {
            self.warn(format_args!(
                "dropping a request instead of holding it: \
                 klamm holds at most {HELD_REQUESTS} requests or {HELD_BYTES} bytes"
            ));
        }
        room
    }

    fn delay(&mut self, exchange: Exchange, job: Box<dyn Job>) {
        if self.has_room_for(&exchange) {
            let due = self.out().now.after(exchange.wait_before_applying_ms());
            self.parked.park(exchange, Stage::Delayed(job), Some(due));
        } else {
            self.close(exchange.connection);
        }
    }

    /// Keeps the job if a rule holds it. What happens at its release is a request of its own, which nobody listens to.
    fn hold(&mut self, exchange: &Exchange, job: Box<dyn Job>) {
        if let Some(rule) = exchange.decider()
            && rule.fault.effect == Effect::HoldRequest
            && self.has_room_for(exchange)
        {
            self.last_request += 1;
            let held = exchange.detached(self.last_request);
            self.parked
                .park(held, Stage::Held(job, Holder::Rule(rule.id)), None);
        }
    }

    /// Goes on with a request whose deadline has come, or that is released.
    pub(super) fn resume(&mut self, mut exchange: Exchange, stage: Stage) {
        self.out().trace.cause = exchange.cause();
        let running = self.engine.brokers().is_running(exchange.call.broker);
        match stage {
            Stage::Delayed(job) | Stage::Held(job, _) if running => self.apply(exchange, job),
            Stage::Delayed(_) | Stage::Held(..) => self.end(exchange, Outcome::NoReply),
            Stage::Waiting(mut wait) => {
                let outcome = match (wait.poll)(&mut self.engine, &mut exchange.call) {
                    Some(reply) => Outcome::Reply(reply),
                    // Only a request that was cut short has no answer at its deadline.
                    None => {
                        Outcome::Close("too many requests wait for clients that have gone".into())
                    }
                };
                self.finish(exchange, outcome, Some(wait));
            }
            Stage::Ending(outcome) => self.end(exchange, outcome),
        }
    }

    pub(super) fn poll(&mut self, request: u64) {
        let Some((exchange, Stage::Waiting(wait))) = self.parked.get_mut(request) else {
            return;
        };
        let trace = &mut self.engine.outbox_mut().trace;
        let cause = std::mem::replace(&mut trace.cause, exchange.cause());
        if let Some(reply) = (wait.poll)(&mut self.engine, &mut exchange.call)
            && let Some((exchange, Stage::Waiting(wait))) = self.parked.take(request)
        {
            self.finish(exchange, Outcome::Reply(reply), Some(wait));
        }
        self.out().trace.cause = cause;
    }

    fn apply(&mut self, mut exchange: Exchange, job: Box<dyn Job>) {
        let sender = exchange.call.process;
        // As if it had been frozen just before it sent this. One that a rule has held was sent long before.
        if self.engine.processes().condition(sender).is_frozen() && !exchange.is_detached() {
            return match self.has_room_for(&exchange) {
                true => self
                    .parked
                    .park(exchange, Stage::Held(job, Holder::Freeze(sender)), None),
                false => self.close(exchange.connection),
            };
        }
        let unmuted = self
            .connections
            .get(&exchange.connection)
            .map(|it| it.muted_until);
        let unmuted = unmuted.filter(|due| *due > self.engine.now());
        if let Some(due) = unmuted.or_else(|| self.engine.awaited_markers(&exchange.summary))
            && self.parked.can_hold(exchange.size)
        {
            return self.parked.park(exchange, Stage::Delayed(job), Some(due));
        }
        exchange.call.access = Access::of(&exchange.summary, &mut self.engine);
        if exchange.effect() == Effect::CrashBroker {
            return self.apply_and_crash(exchange, job);
        }
        let may_be_repeated = exchange.summary.api.is_fetch() && self.faults.may_spoil_deliveries();
        exchange.call.may_be_repeated = may_be_repeated;
        match job.handle(&mut self.engine, &mut exchange.call) {
            Outcome::Wait(wait) => {
                let (number, deadline) = (exchange.number, wait.deadline);
                self.parked.park(exchange, Stage::Waiting(wait), deadline);
                if may_be_repeated {
                    self.poll(number);
                }
            }
            outcome => self.finish(exchange, outcome, None),
        }
    }

    fn apply_and_crash(&mut self, mut exchange: Exchange, job: Box<dyn Job>) {
        let broker = exchange.call.broker;
        let down_ms = exchange.decider().and_then(|rule| rule.fault.down_ms);
        let handle = |engine: &mut _| job.handle(engine, &mut exchange.call);
        let outcome = self.engine.without_replication(handle);
        let stop = Action::stop_broker().broker(broker);
        self.out().record(EventKind::action(&stop, None));
        self.engine.stop_broker(broker, Shutdown::crash(down_ms));
        self.run_actions(&exchange.fired, &exchange.summary);
        // The broker's connections close only after this, so the reply gets out.
        let answered = exchange.summary.is_answered_before_replication();
        self.end(exchange, if answered { outcome } else { Outcome::NoReply });
    }

    /// Roughly what a connection's request in progress takes.
    pub(crate) fn request_memory(&self, connection: ConnectionId) -> usize {
        let request = self.connections.get(&connection).and_then(|it| it.request);
        request.map_or(0, |request| self.parked.memory_of(request))
    }

    /// A connection bounds a reply only once it has it, and one change can complete the requests of them all.
    fn has_room_for_reply(&self, frame: &Frame) -> bool {
        let ready = self.outputs.iter().map(|output| match output {
            Output::Connection(_, Delivery::Reply(frame)) => frame.memory(),
            _ => 0,
        });
        frame.memory() <= SMALL_REPLY_BYTES
            || ready.sum::<usize>() + self.parked.ending_memory() < READY_REPLY_BYTES
    }

    /// The reply is ready, perhaps after a `wait`.
    fn finish(
        &mut self,
        mut exchange: Exchange,
        mut outcome: Outcome<Encoded>,
        wait: Option<Wait<Encoded>>,
    ) {
        if matches!(&outcome, Outcome::Reply(Ok(frame)) if !self.has_room_for_reply(frame)) {
            let reason = format!("other replies that are ready take {READY_REPLY_BYTES} bytes");
            outcome = Outcome::Close(reason);
        }
        if !exchange.is_intercepted() {
            self.run_actions(&exchange.fired, &exchange.summary);
        }
        if let Some(reply) = self.fire_on_reply(&mut exchange, wait) {
            outcome = Outcome::Reply(reply);
        }
        self.follow_process(&exchange);
        self.end_after_wait(exchange, outcome);
    }

    fn end_after_wait(&mut self, exchange: Exchange, outcome: Outcome<Encoded>) {
        // An action may have stopped this very broker.
        self.follow_brokers();
        match exchange.wait_before_ending_ms() {
            0 => self.end(exchange, outcome),
            ms => {
                let due = Some(self.out().now.after(ms));
                self.parked.park(exchange, Stage::Ending(outcome), due);
            }
        }
    }

    fn end(&mut self, exchange: Exchange, outcome: Outcome<Encoded>) {
        let is_crashed =
            self.engine.processes().condition(exchange.call.process) == Condition::Crashed;
        let delivery = match outcome {
            _ if is_crashed || exchange.is_unanswered() && exchange.hangs() => Delivery::Hang,
            _ if exchange.is_unanswered() => Delivery::Close,
            Outcome::Reply(Ok(frame)) => Delivery::Reply(frame),
            Outcome::NoReply if exchange.effect() != Effect::CrashBroker => Delivery::NoReply,
            Outcome::Reply(Err(reason)) | Outcome::Close(reason) => {
                self.warn(format_args!(
                    "broker {}: closing a connection after {}: {reason}",
                    exchange.call.broker, exchange.summary.api
                ));
                Delivery::Close
            }
            Outcome::NoReply | Outcome::Wait(_) => Delivery::Close,
        };
        let connection = exchange.connection;
        let own = self.connections.get_mut(&connection);
        let open = own.is_some();
        let is_heard = own.as_ref().is_some_and(|it| !it.has_hung_up);
        if let Some(own) = own {
            own.muted_until = self.engine.now().after(exchange.call.throttle_ms);
        }
        let is_last =
            matches!(delivery, Delivery::Reply(_)) && self.engine.logins().has_failed(connection);
        if let Some(event) = exchange.into_event(is_heard && matches!(delivery, Delivery::Reply(_)))
        {
            self.out().record(event);
        }
        match delivery {
            Delivery::Close => self.close(connection),
            delivery if open => self.outputs.push(Output::Connection(connection, delivery)),
            _ => {}
        }
        if is_last {
            self.close(connection);
        }
    }
}
