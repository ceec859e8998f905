//! The cluster without sockets or a clock, for klamm's own simulation, fuzzers and benchmarks. Not a stable interface.

use bytes::Bytes;

use crate::broker::engine::BatchView;
use crate::broker::server::{Delivery, Output, Server};
use crate::model::error::Error;
use crate::model::fault::{Action, Fault};
use crate::model::input::Input;
use crate::model::kafka::Address;
use crate::model::request::Session;
use crate::model::state::{Record, State};
use crate::model::time::{Moment, Time};
use crate::observe::report::{Identity, Report, TopicLog};
use crate::observe::trace::Event;
use crate::shell::cluster::{Builder, Cluster};
use crate::sweep::judge::demands::Demands;
use crate::sweep::judge::judging::judge;
use crate::sweep::judge::terms::Terms;
use crate::sweep::judge::verdict::cause;
use crate::sweep::run::recording::{RecordedLog, Recording};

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
        let address = |index| Address {
            host: "127.0.0.1".into(),
            port: 9092 + index as u16,
        };
        let addresses = [(0..builder.brokers).map(address).collect()];
        let now = Moment {
            time: Time(now_ms),
            timestamp: now_ms,
        };
        builder.server(config, &addresses, now).map(Self)
    }

    /// Moves both clocks on.
    pub fn advance(&mut self, now_ms: i64) {
        self.set_clocks(now_ms, now_ms);
    }

    /// Moves the clock for deadlines on, and sets the wall clock.
    pub fn set_clocks(&mut self, now_ms: i64, timestamp: i64) {
        let time = Time(now_ms);
        self.0.advance(Moment { time, timestamp });
    }

    /// `None` if the broker is stopped.
    pub fn connect(&mut self, broker: i32) -> Option<u64> {
        self.0.connect(Session::new(broker))
    }

    /// The same, on a listener with SASL.
    pub fn connect_with_sasl(&mut self, broker: i32) -> Option<u64> {
        let mut session = Session::new(broker);
        session.protocol.has_sasl = true;
        self.0.connect(session)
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
        self.0.take_outputs().filter_map(|output| match output {
            Output::Connection(id, Delivery::Reply(frame)) => {
                Some((id, Received::Reply(frame.into_pieces().collect())))
            }
            Output::Connection(id, Delivery::NoReply) => Some((id, Received::NoReply)),
            Output::Connection(id, Delivery::Hang) => Some((id, Received::Hang)),
            Output::Connection(id, Delivery::Close) => Some((id, Received::Close)),
            Output::Warning(_)
            | Output::Broker { .. }
            | Output::Dependency { .. }
            | Output::ProcessStruck => None,
        })
    }

    /// As on [`Cluster`].
    pub fn add_fault(&mut self, fault: Fault) -> Result<u64, Error> {
        Ok(self.0.add_fault(fault)?.id)
    }

    /// As on [`Cluster`].
    pub fn remove_fault(&mut self, id: u64) -> Result<(), Error> {
        self.0.remove_fault(id).map(drop)
    }

    /// As on [`Cluster`].
    pub fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.0.act(action)
    }

    /// Starts the brokers, resumes the followers, releases the markers and discards the held requests.
    pub fn heal(&mut self) {
        self.0.end_program();
    }

    /// As on [`Cluster`].
    pub fn state(&self) -> State {
        self.0.state()
    }

    /// As on [`Cluster`].
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<Record>, Error> {
        let batches = self.0.batches(topic, Some(partition), 0, usize::MAX)?;
        Ok(batches.iter().flat_map(BatchView::records).collect())
    }

    /// As on [`Cluster`].
    pub fn report(&self) -> Report {
        self.0.snapshot().report(&Identity::Record)
    }

    /// How many writes that no log holds are still kept one by one.
    pub fn kept_losses(&self) -> usize {
        self.0.snapshot().kept_losses()
    }

    /// Does what `--input TOPIC=FILE` does with a file of these bytes. Gives how many records it read.
    pub fn write_input(&mut self, topic: &str, file: &str, bytes: &[u8]) -> Result<usize, Error> {
        let input = Input::read(topic, file, bytes).map_err(Error::invalid)?;
        let count = input.records.len();
        self.0.load_inputs(&[input], 1)?;
        self.0.feed_all().map(|()| count)
    }

    /// The events after the one numbered `seq`.
    pub fn trace(&self, seq: u64) -> impl Iterator<Item = Event> {
        self.0.trace().since(seq)
    }
}

/// The terms of a sweep whose program reads `orders`, and writes every other topic.
pub struct LearntTerms(Terms);

impl LearntTerms {
    /// From the clusters that the clean runs have left.
    pub fn learn(clean: &[Core]) -> Result<Self, String> {
        let runs = Vec::from_iter(clean.iter().map(recording));
        let terms = Terms::learn(&Demands::default(), &Vec::from_iter(&runs), false);
        terms.map(Self).map_err(|why| why.words)
    }

    /// Why the run that has left this cluster fails. Empty for a pass.
    pub fn judge(&self, run: &Core) -> String {
        cause(&judge(&self.0, &recording(run)).offences)
    }
}

fn recording(core: &Core) -> Recording {
    let snapshot = core.0.snapshot();
    let Report { findings, counts } = snapshot.report(&Identity::Record);
    let mut run = Recording {
        findings,
        counts,
        ..Recording::default()
    };
    for TopicLog { name, records, .. } in snapshot.logs() {
        run.reads
            .given
            .extend(records.first().map(|it| it.partition.clone()));
        run.logs.push(match &*name {
            "orders" => RecordedLog {
                name,
                inputs: records,
                ..RecordedLog::default()
            },
            _ => RecordedLog {
                name,
                records,
                ..RecordedLog::default()
            },
        });
    }
    run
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
pub fn break_core(cluster: &Cluster) {
    let look = || cluster.look(|_| panic!("broken on purpose"));
    // The handle passes the panic on, and the caller wants only its effect.
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(look));
}
