//! The whole cluster without its sockets: frames and the time go in, frames come out. The same inputs give the same outputs.

mod exchange;
mod parked;

use std::collections::BTreeMap;

use bytes::Bytes;

use self::parked::Parked;
use crate::api::Frame;
use crate::engine::Engine;
use crate::fault::{Action, Effect, Fault, Faults, Rule, Verb};
use crate::kafka::{BrokerId, Name, Time};
use crate::report::{Ledger, Page, Snapshot};
use crate::trace::Event;
use crate::{Error, api};

pub(crate) type ConnectionId = u64;
type Tap = Box<dyn Fn(&Event) + Send>;

/// How a request ends. A connection's next request is taken only after a `Reply` or a `NoReply`.
pub(crate) enum Delivery {
    Reply(Frame),
    NoReply,
    /// Stay open, and never answer again.
    Hang,
    /// May also come while no request is in progress.
    Close,
}

pub(crate) enum Output {
    Connection(ConnectionId, Delivery),
    Broker { id: BrokerId, running: bool },
}

struct Connection {
    broker: BrokerId,
    /// That of its last request, to share with the next.
    client_id: Option<Name>,
    /// Its request in progress, if that is parked.
    request: Option<u64>,
}

/// The command that `run` or `sweep` looks after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    Unsupervised,
    Running,
    /// `crash-client` has struck: nothing is read or answered until [`Server::client_gone`].
    Doomed,
}

pub(crate) struct Server {
    pub engine: Engine,
    pub faults: Faults,
    /// Is shown every event, for a trace file.
    pub tap: Option<Tap>,
    pub client: Client,
    pub outputs: Vec<Output>,
    /// Rises with every input that may have changed the state.
    pub changes: u64,
    ledger: Ledger,
    connections: BTreeMap<ConnectionId, Connection>,
    last_connection: ConnectionId,
    last_request: u64,
    parked: Parked,
}

impl Server {
    pub(crate) fn new(engine: Engine, seed: u64, client: Client) -> Self {
        Self {
            engine,
            faults: Faults::new(seed),
            ledger: Ledger::default(),
            tap: None,
            client,
            outputs: Vec::new(),
            changes: 0,
            connections: BTreeMap::new(),
            last_connection: 0,
            last_request: 0,
            parked: Parked::default(),
        }
    }

    pub(crate) fn next_deadline(&self) -> Time {
        self.parked
            .next_deadline()
            .into_iter()
            .fold(self.engine.next_deadline(), Time::min)
    }

    /// Those after the one numbered `seq` that the trace still holds.
    pub(crate) fn events(&self, seq: u64) -> Vec<Event> {
        self.engine.out.trace.since(seq).cloned().collect()
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.engine, self.ledger.clone(), self.faults.rules())
    }

    pub(crate) fn page(&self) -> Page {
        Page {
            snapshot: self.snapshot(),
            events: self.events(0),
            partitions: self.engine.state().partitions,
        }
    }

    /// Moves the time on, and does all that falls due.
    pub(crate) fn advance(&mut self, now: Time) {
        self.engine.out.now = now.max(self.engine.out.now);
        while self.next_deadline() <= now {
            self.engine.expire();
            self.settle();
            if let Some((exchange, stage)) = self.parked.take_due(now) {
                self.resume(exchange, stage);
                self.settle();
            }
        }
    }

    /// `None` if the broker is stopped, or has no room for another.
    pub(crate) fn connect(&mut self, broker: BrokerId) -> Option<ConnectionId> {
        let max = self.engine.config.max_connections;
        if self.connections.len() >= max {
            self.engine.out.warn(format_args!(
                "broker {broker}: refusing a connection: the cluster already has max.connections ({max})"
            ));
            return None;
        }
        self.engine.brokers.is_running(broker).then(|| {
            self.last_connection += 1;
            self.connections.insert(
                self.last_connection,
                Connection {
                    broker,
                    client_id: None,
                    request: None,
                },
            );
            self.last_connection
        })
    }

    /// Of those that are open. Ids rise with time, from 1.
    #[cfg(feature = "cli")]
    pub(crate) fn newest_connection(&self) -> ConnectionId {
        self.connections.keys().next_back().copied().unwrap_or(0)
    }

    /// A disconnect undoes nothing: a write that is in progress goes on, and only an idle poll is dropped.
    pub(crate) fn disconnect(&mut self, id: ConnectionId) {
        if let Some(Connection {
            request: Some(request),
            ..
        }) = self.connections.remove(&id)
        {
            self.parked.abandon(request, self.engine.out.now);
        }
    }

    fn close(&mut self, id: ConnectionId) {
        if self.connections.contains_key(&id) {
            self.disconnect(id);
            self.outputs.push(Output::Connection(id, Delivery::Close));
        }
    }

    fn close_all(&mut self, broker: Option<BrokerId>) {
        let doomed = self
            .connections
            .iter()
            .filter(|(_, connection)| broker.is_none_or(|broker| broker == connection.broker));
        for id in doomed.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.close(id);
        }
    }

    /// Takes one frame, without its length prefix.
    pub(crate) fn request(&mut self, id: ConnectionId, frame: Bytes) {
        let Some(connection) = self
            .connections
            .get_mut(&id)
            .filter(|_| self.client != Client::Doomed)
        else {
            return;
        };
        match api::decode(
            frame,
            connection.broker,
            &mut connection.client_id,
            &self.engine,
        ) {
            Ok(request) => {
                self.last_request += 1;
                connection.request = Some(self.last_request);
                self.arrive(id, self.last_request, request);
                self.settle();
            }
            Err(reason) => {
                self.engine.out.warn(format_args!(
                    "broker {}: closing a connection: {reason}",
                    connection.broker
                ));
                self.close(id);
            }
        }
    }

    /// Takes the first of the outputs, if it is for this connection.
    pub(crate) fn take_delivery(&mut self, id: ConnectionId) -> Option<Delivery> {
        self.outputs
            .first()
            .filter(|output| matches!(output, Output::Connection(to, _) if *to == id))?;
        match self.outputs.remove(0) {
            Output::Connection(_, delivery) => Some(delivery),
            Output::Broker { .. } => None,
        }
    }

    pub(crate) fn add_fault(&mut self, fault: Fault) -> Result<Rule, Error> {
        let brokers = fault
            .actions()
            .iter()
            .flat_map(|action| action.broker.iter().chain(action.isr.iter().flatten()));
        for broker in brokers.chain(&fault.broker) {
            self.engine.brokers.find(*broker)?;
        }
        fault
            .actions()
            .iter()
            .try_for_each(|action| self.check_supervised(action))?;
        let rule = self.faults.add(fault)?;
        if let Some(why) = rule.fault.futility() {
            let id = rule.id;
            self.engine
                .out
                .warn(format_args!("fault rule {id} can never fire: {why}"));
        }
        Ok(rule)
    }

    /// The requests that the rule holds are discarded with it.
    pub(crate) fn remove_fault(&mut self, id: u64) -> Result<Rule, Error> {
        self.parked.take_held(id);
        self.faults.remove(id)
    }

    fn check_supervised(&self, action: &Action) -> Result<(), Error> {
        if action.verb == Verb::CrashClient && self.client == Client::Unsupervised {
            return Err(Error::invalid(
                "crash-client works only under `klamm run` and `klamm sweep`",
            ));
        }
        Ok(())
    }

    pub(crate) fn act(&mut self, action: &Action) -> Result<(), Error> {
        action.check(None)?;
        let result = self.perform(action);
        self.settle();
        result
    }

    fn perform(&mut self, action: &Action) -> Result<(), Error> {
        self.check_supervised(action)?;
        let released = match action.verb {
            Verb::Release => {
                let rule = self.faults.get(action.needs("fault", action.fault)?)?;
                if rule.fault.effect != Effect::HoldRequest {
                    return Err(Error::invalid(format!(
                        "rule {} is {}, and only hold-request holds requests",
                        rule.id, rule.fault.effect
                    )));
                }
                self.parked.take_held(rule.id)
            }
            _ => Vec::new(),
        };
        // Announced first, so that it precedes its effects in the trace.
        self.engine.out.record(action.event(None));
        self.engine
            .act(action)
            .inspect_err(|_| self.engine.out.trace.retract())?;
        if action.verb == Verb::CrashClient {
            self.client = Client::Doomed;
        }
        let cause = self.engine.out.trace.cause.take();
        for (exchange, stage) in released {
            self.resume(exchange, stage);
            self.engine.deliver_markers();
        }
        self.engine.out.trace.cause = cause;
        Ok(())
    }

    /// The supervised command is dead: its connections and its group memberships go with it.
    pub(crate) fn client_gone(&mut self) {
        self.close_all(None);
        self.engine
            .groups
            .expire_all_members(&self.engine.config.group, &mut self.engine.out);
        self.client = Client::Running;
        self.settle();
    }

    /// Undoes what faults and actions have broken, and discards the requests that they hold or delay.
    pub(crate) fn heal(&mut self) {
        for discarded in self.parked.disarm() {
            self.close(discarded.connection);
        }
        self.engine.heal();
        self.settle();
    }

    fn follow_brokers(&mut self) {
        for (id, running) in std::mem::take(&mut self.engine.brokers.transitions) {
            if !running {
                self.close_all(Some(id));
            }
            self.outputs.push(Output::Broker { id, running });
        }
    }

    /// Follows up every effect of the last input, until nothing more can move.
    fn settle(&mut self) {
        self.changes += 1;
        loop {
            self.follow_brokers();
            self.engine.deliver_markers();
            let all = std::mem::take(&mut self.engine.brokers.coordinator_moved);
            let woken = self.parked.woken(self.engine.out.woken.drain(..), all);
            if woken.is_empty() {
                break;
            }
            for request in woken {
                self.poll(request);
            }
        }
        self.engine.out.trace.cause = None;
        for event in self.engine.out.trace.since(self.ledger.last_seq()) {
            self.ledger.read(event);
            if let Some(tap) = &self.tap {
                tap(event);
            }
        }
        self.engine.out.trace.trim();
    }
}
