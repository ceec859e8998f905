//! The cluster without sockets or a clock, for klamm's own simulation, fuzzers and benchmarks. Not a stable interface.

use bytes::Bytes;

use crate::engine::{Address, Standing};
use crate::kafka::Time;
use crate::server::{Delivery, Output, Server};
use crate::{Action, Builder, Error, Event, Fault, Identity, Record, Report, State};

/// What a connection gets.
#[derive(Debug)]
pub enum Received {
    /// A whole frame with its length prefix, in pieces.
    Reply(Vec<Bytes>),
    /// A Produce with acks=0 has ended.
    NoReply,
    /// The connection stays open and silent.
    Hang,
    /// The connection is closed.
    Close,
}

/// A cluster that moves only when it is called.
pub struct Core(Server);

impl Core {
    /// Takes all of the builder's settings but its addresses.
    pub fn new(builder: Builder, now_ms: i64) -> Result<Self, Error> {
        let config = builder.config()?;
        let addresses = (0..builder.broker_count())
            .map(|index| Address {
                host: "127.0.0.1".into(),
                port: 9092 + index as u16,
            })
            .collect();
        builder.server(config, addresses, Time(now_ms)).map(Self)
    }

    /// Moves the time on.
    pub fn advance(&mut self, now_ms: i64) {
        self.0.advance(Time(now_ms));
    }

    /// `None` if the broker is stopped.
    pub fn connect(&mut self, broker: i32) -> Option<u64> {
        self.0.connect(broker)
    }

    /// The client closes a connection.
    pub fn disconnect(&mut self, connection: u64) {
        self.0.disconnect(connection);
    }

    /// One frame without its length prefix. A connection must have no other in progress.
    pub fn request(&mut self, connection: u64, frame: Bytes) {
        self.0.request(connection, frame);
    }

    /// What the connections have got since the last call.
    pub fn received(&mut self) -> impl Iterator<Item = (u64, Received)> {
        self.0.outputs.drain(..).filter_map(|output| match output {
            Output::Connection(id, Delivery::Reply(frame)) => {
                Some((id, Received::Reply(frame.into_pieces().collect())))
            }
            Output::Connection(id, Delivery::NoReply) => Some((id, Received::NoReply)),
            Output::Connection(id, Delivery::Hang) => Some((id, Received::Hang)),
            Output::Connection(id, Delivery::Close) => Some((id, Received::Close)),
            Output::Broker { .. } => None,
        })
    }

    /// As on [`Cluster`](crate::Cluster).
    pub fn add_fault(&mut self, fault: Fault) -> Result<u64, Error> {
        Ok(self.0.add_fault(fault)?.id)
    }

    /// As on [`Cluster`](crate::Cluster).
    pub fn remove_fault(&mut self, id: u64) -> Result<(), Error> {
        self.0.remove_fault(id).map(drop)
    }

    /// As on [`Cluster`](crate::Cluster).
    pub fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.0.act(action)
    }

    /// Starts the brokers, resumes the followers, releases the markers and discards the held requests.
    pub fn heal(&mut self) {
        self.0.heal();
    }

    /// As on [`Cluster`](crate::Cluster).
    pub fn state(&self) -> State {
        self.0.engine.state()
    }

    /// As on [`Cluster`](crate::Cluster).
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<Record>, Error> {
        Ok(self
            .0
            .engine
            .standings(topic, Some(partition), 0, usize::MAX)?
            .iter()
            .flat_map(Standing::records)
            .collect())
    }

    /// As on [`Cluster`](crate::Cluster).
    pub fn report(&self) -> Report {
        self.0.snapshot().report(&Identity::Record)
    }

    /// The events after the one numbered `seq`.
    pub fn trace(&self, seq: u64) -> impl Iterator<Item = &Event> {
        self.0.engine.out.trace.since(seq)
    }
}

/// Reads the body of `POST /v1/faults`.
pub fn fault_from_json(body: &[u8]) -> Option<Fault> {
    Fault::from_json(&serde_json::from_slice(body).ok()?).ok()
}

/// Reads the body of `POST /v1/actions`.
pub fn action_from_json(body: &[u8]) -> Option<Action> {
    Action::from_json(&serde_json::from_slice(body).ok()?).ok()
}

/// Makes a running cluster's core panic, as a bug would.
pub fn break_core(cluster: &crate::Cluster) {
    drop(cluster.hub.step(|_| panic!("broken on purpose")));
}
