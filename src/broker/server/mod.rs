//! The whole cluster without its sockets: frames and the time go in, frames come out.
//! The same inputs give the same outputs.

mod actions;
mod calls;
mod control;
mod cues;
mod exchange;
mod first_fetches;
mod input;
mod parked;
mod requests;
mod supervision;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;

#[cfg(feature = "cli")]
pub(crate) use calls::Ticket;
pub(crate) use exchange::ConnectionId;

use self::actions::Agenda;
use self::calls::Dependencies;
use self::input::Feeder;
use self::parked::Parked;
use super::api::{self, Frame};
use super::engine::Engine;
use super::faults::Faults;
use super::outbox::{BrokerChange, Outbox};
use crate::model::kafka::{BrokerId, Name, ProcessId, TopicPartition};
use crate::model::process::Condition;
use crate::model::request::Session;
use crate::model::schemas::Schemas;
use crate::model::time::{Moment, Time};
use crate::observe::ledger::Ledger;
use crate::observe::report::{Identity, settle_deleted_topics, settle_lost_writes};
use crate::observe::trace::Event;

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

/// What the shell must do.
pub(crate) enum Output {
    Connection(ConnectionId, Delivery),
    /// Open or close its ports.
    Broker {
        id: BrokerId,
        running: bool,
    },
    /// Open the ports of its proxy, or close them and their connections.
    Dependency {
        proxy: Name,
        running: bool,
    },
    Warning(String),
    /// An action has changed the condition of a process.
    ProcessStruck,
}

struct OpenConnection {
    session: Session,
    /// Its request in progress, if that is parked.
    request: Option<u64>,
    /// Its client has gone, and left requests behind that one.
    has_hung_up: bool,
    /// Until then it is throttled, and its next request waits.
    muted_until: Time,
    /// The partitions that the trace knows it to fetch.
    fetched: BTreeSet<TopicPartition>,
}

pub(crate) struct Server {
    engine: Engine,
    faults: Faults,
    ledger: Ledger,
    /// For the deleted topics that must be judged before anyone asks.
    identity: Identity,
    tap: Option<Tap>,
    outputs: Vec<Output>,
    changes: u64,
    connections: BTreeMap<ConnectionId, OpenConnection>,
    last_connection: ConnectionId,
    last_request: u64,
    parked: Parked,
    agenda: Agenda,
    feeder: Feeder,
    dependencies: Dependencies,
    /// The processes that have closed their last connection themselves.
    signed_off: BTreeSet<ProcessId>,
}

impl Server {
    /// With `payloads`, the trace may show keys, values and headers.
    pub(crate) fn new(mut engine: Engine, seed: u64, payloads: bool, identity: Identity) -> Self {
        engine.outbox_mut().trace.payloads = payloads;
        Self {
            engine,
            faults: Faults::new(seed),
            ledger: Ledger::default(),
            identity,
            tap: None,
            outputs: Vec::new(),
            changes: 0,
            connections: BTreeMap::new(),
            last_connection: 0,
            last_request: 0,
            parked: Parked::default(),
            agenda: Agenda::default(),
            feeder: Feeder::default(),
            dependencies: Dependencies::default(),
            signed_off: BTreeSet::new(),
        }
    }

    /// From now on, records are shown and judged as these read them.
    pub(crate) fn use_schemas(&mut self, schemas: Schemas) {
        self.ledger.schemas = schemas.clone();
        self.out().trace.schemas = schemas;
    }

    pub(crate) fn schemas(&self) -> Schemas {
        self.ledger.schemas.clone()
    }

    fn out(&mut self) -> &mut Outbox {
        self.engine.outbox_mut()
    }

    #[track_caller]
    pub(crate) fn warn(&mut self, warning: fmt::Arguments<'_>) {
        self.out().warn(warning);
    }

    /// When [`Server::advance`] next has work.
    pub(crate) fn next_deadline(&self) -> Time {
        let sweep = self.engine.next_sweep();
        self.next_timer().map_or(sweep, |timer| timer.min(sweep))
    }

    fn next_timer(&self) -> Option<Time> {
        let timers = [
            self.engine.next_deadline(),
            self.parked.next_deadline(),
            self.agenda.next_deadline(),
        ];
        timers.into_iter().flatten().min()
    }

    /// Moves the clocks on. However far they jump, all that falls due is done in order, each thing at its own time.
    pub(crate) fn advance(&mut self, now: Moment) {
        while let Some(due) = self.next_timer().filter(|due| *due <= now.time) {
            let step = self.out().moment().towards(now, due);
            self.out().set_clocks(step);
            self.engine.expire();
            self.settle();
            if let Some((exchange, stage)) = self.parked.take_due(step.time) {
                self.resume(exchange, stage);
                self.settle();
            } else {
                self.perform_due();
            }
        }
        self.out().set_clocks(now);
        // They recur for ever, so one stands for all that a jump has passed.
        if self.engine.next_sweep() <= now.time {
            self.engine.sweep();
            self.settle();
        }
    }

    /// `None` if the broker is stopped, or has no room for another.
    pub(crate) fn connect(&mut self, mut session: Session) -> Option<ConnectionId> {
        let broker = session.broker;
        let max = self.config().max_connections;
        if self.connections.len() >= max {
            self.warn(format_args!(
                "broker {broker}: refusing a connection: the cluster already has max.connections ({max})"
            ));
            return None;
        }
        self.engine.brokers().is_running(broker).then(|| {
            self.last_connection += 1;
            session.connection = self.last_connection;
            self.engine.open_login(&session);
            self.signed_off.remove(&session.process);
            let connection = OpenConnection {
                session,
                request: None,
                has_hung_up: false,
                muted_until: self.engine.now(),
                fetched: BTreeSet::new(),
            };
            self.connections.insert(self.last_connection, connection);
            self.last_connection
        })
    }

    /// Its client has shown a certificate with this subject. As in Kafka, that counts only where there is no login.
    #[cfg(feature = "security")]
    pub(crate) fn identify(&mut self, id: ConnectionId, subject: Name) {
        let session = self.connections.get_mut(&id).map(|it| &mut it.session);
        if let Some(session) = session.filter(|it| !it.protocol.has_sasl) {
            session.user = Some(subject);
        }
    }

    /// Nobody hears the replies to this connection's further requests.
    pub(crate) fn hang_up(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.has_hung_up = true;
        }
    }

    /// The client has closed it.
    pub(crate) fn disconnect(&mut self, id: ConnectionId) {
        let process = self.connections.get(&id).map(|it| it.session.process);
        self.forget_connection(id);
        let is_supervised = |it: &ProcessId| *it < self.conditions().len();
        let last = process
            .filter(is_supervised)
            .filter(|it| self.newest_connection(*it) == 0);
        self.signed_off.extend(last);
        // Its records may have been released.
        if !self.engine.outbox().woken.is_empty() {
            self.settle();
        }
    }

    /// That undoes nothing: a write that is in progress goes on, and only an idle poll is dropped.
    fn forget_connection(&mut self, id: ConnectionId) {
        self.engine.close_login(id);
        self.engine.disconnect_shares(id);
        if let Some(request) = self.connections.remove(&id).and_then(|gone| gone.request) {
            self.parked.abandon(request, self.engine.outbox().now);
        }
    }

    fn close(&mut self, id: ConnectionId) {
        if self.connections.contains_key(&id) {
            self.forget_connection(id);
            self.outputs.push(Output::Connection(id, Delivery::Close));
        }
    }

    fn close_all(&mut self, is_chosen: impl Fn(&OpenConnection) -> bool) {
        let chosen = self.connections.iter().filter(|(_, open)| is_chosen(open));
        for id in Vec::from_iter(chosen.map(|(id, _)| *id)) {
            self.close(id);
        }
    }

    /// Takes one frame, without its length prefix.
    pub(crate) fn request(&mut self, id: ConnectionId, frame: Bytes) {
        let Some(connection) = self.connections.get_mut(&id) else {
            return;
        };
        if self
            .engine
            .processes()
            .condition(connection.session.process)
            == Condition::Crashed
        {
            return;
        }
        match api::decode(frame, &mut connection.session, &self.engine) {
            Ok(request) => {
                self.last_request += 1;
                connection.request = Some(self.last_request);
                self.arrive(id, self.last_request, request);
                self.settle();
            }
            Err(reason) => {
                let broker = connection.session.broker;
                self.warn(format_args!(
                    "broker {broker}: closing a connection: {reason}"
                ));
                self.close(id);
            }
        }
    }

    /// Warnings come first, so that each is out before a client can act on what it explains.
    pub(crate) fn take_outputs(&mut self) -> impl Iterator<Item = Output> {
        let warnings = self.engine.outbox_mut().warnings.unsent.drain(..);
        warnings.map(Output::Warning).chain(self.outputs.drain(..))
    }

    /// Takes the first delivery, if it is for this connection.
    pub(crate) fn take_delivery(&mut self, id: ConnectionId) -> Option<Delivery> {
        let is_own = |output: &&Output| matches!(output, Output::Connection(to, _) if *to == id);
        self.outputs.first().filter(is_own)?;
        match self.outputs.remove(0) {
            Output::Connection(_, delivery) => Some(delivery),
            _ => None,
        }
    }

    fn follow_brokers(&mut self) {
        for (id, change) in std::mem::take(&mut self.out().broker_changes) {
            if change == BrokerChange::ShutDown {
                self.poll_woken();
            }
            let running = change == BrokerChange::Started;
            if !running {
                self.close_all(|open| open.session.broker == id);
            }
            self.outputs.push(Output::Broker { id, running });
        }
    }

    /// True if there were any.
    fn poll_woken(&mut self) -> bool {
        let woken = self.parked.woken(self.engine.outbox_mut().woken.drain(..));
        woken.iter().for_each(|request| self.poll(*request));
        !woken.is_empty()
    }

    /// Follows up every effect of the last input, until nothing more can move.
    fn settle(&mut self) {
        self.changes += 1;
        loop {
            self.follow_brokers();
            self.engine.deliver_markers();
            if !self.poll_woken() {
                break;
            }
        }
        let trace = &mut self.engine.outbox_mut().trace;
        trace.cause = None;
        if let Some(tap) = &self.tap {
            let new = trace.loose_since(self.ledger.last_seq());
            new.iter().for_each(tap);
        }
        self.ledger.catch_up(trace);
        settle_lost_writes(&mut self.ledger);
        settle_deleted_topics(&mut self.ledger, &self.identity, trace.payloads);
        trace.trim();
    }
}
