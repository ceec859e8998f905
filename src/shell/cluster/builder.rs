//! The settings of a cluster, and its start.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use super::Cluster;
use super::listener::Listener;
use super::trace_file::TraceFile;
use crate::broker::engine::Engine;
use crate::broker::server::Server;
use crate::model::config::{BrokerConfig, Timing};
use crate::model::error::{Error, ErrorKind};
use crate::model::fault::{Action, Fault};
use crate::model::kafka::Address;
use crate::model::limits::BROKERS;
use crate::model::process::Process;
use crate::model::time::Moment;
use crate::model::wording::joined;
use crate::observe::report::Identity;
use crate::shell::control;
use crate::shell::net::{self, Clock, Endpoint, Hub, Port};

/// The settings of a [`Cluster`].
/// Each is the command line's flag of the same name, except that the ports default to free ones.
///
/// ```
/// let cluster = klamm::Cluster::builder().brokers(5).topic("orders", 2).set("min.insync.replicas", 2).start()?;
/// assert_eq!(cluster.state().partitions.len(), 2);
/// # Ok::<(), klamm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is started"]
pub struct Builder {
    pub(crate) brokers: i32,
    /// The first is the one that the public methods set. The control API shares its host.
    pub(crate) listeners: Vec<Listener>,
    control_port: u16,
    pub(crate) settings: Vec<(String, String)>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) seed: u64,
    pub(crate) timing: Timing,
    max_memory: usize,
    payloads: bool,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) topics: Vec<Action>,
    /// Those of the program under test, if one is supervised. Each has the listener at its place.
    pub(crate) processes: Vec<Process>,
    pub(crate) logs_warnings: bool,
    /// The one that reports will most likely be asked for.
    pub(crate) identity: Identity,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            brokers: 3,
            listeners: vec![Listener::LOOPBACK],
            control_port: 0,
            settings: Vec::new(),
            faults: Vec::new(),
            seed: 0,
            timing: Timing::Prompt,
            max_memory: 2 << 30,
            payloads: false,
            trace: None,
            topics: Vec::new(),
            processes: Vec::new(),
            logs_warnings: true,
            identity: Identity::Record,
        }
    }

    /// How many brokers there are; 3 by default. Their ids count from 1.
    pub fn brokers(self, brokers: i32) -> Self {
        Self { brokers, ..self }
    }

    /// The first broker's port; the others follow it.
    pub fn port(mut self, port: u16) -> Self {
        self.listeners[0].port = port;
        self
    }

    /// The port of the control API and the timeline.
    pub fn control_port(mut self, control_port: u16) -> Self {
        self.control_port = control_port;
        self
    }

    /// The address to listen on; 127.0.0.1 by default.
    pub fn host(mut self, host: impl Into<IpAddr>) -> Self {
        self.listeners[0].host = host.into();
        self
    }

    /// The host, and optionally the first port, that clients are told to use, where they differ from those listened on.
    pub fn advertise(mut self, host: impl Into<String>, first_port: Option<u16>) -> Self {
        self.listeners[0].advertise = Some((host.into(), first_port));
        self
    }

    /// Creates a topic with the default replication factor. For more control use [`Action::create_topic`].
    pub fn topic(mut self, name: impl Into<String>, partitions: i32) -> Self {
        self.topics
            .push(Action::create_topic().topic(name).partitions(partitions));
        self
    }

    /// Sets a broker config, or the feature `transaction.version`.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Adds a fault rule. Rules get the ids 1, 2, … in the order that they are added.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Seeds every choice that the cluster makes; 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Whether the cluster does at once what Kafka does after a delay; by default it does.
    pub fn timing(self, timing: Timing) -> Self {
        Self { timing, ..self }
    }

    /// The bytes that all logs together may take before Produce is refused; 2 GiB by default.
    pub fn max_memory(self, max_memory: usize) -> Self {
        Self { max_memory, ..self }
    }

    /// Saves the trace. A `.jsonl` file gets every event as it happens.
    /// A `.html` file gets the timeline when the cluster stops.
    pub fn trace(mut self, path: impl Into<PathBuf>) -> Self {
        self.trace = Some(path.into());
        self
    }

    /// Lets keys, values and headers into the trace, the report and the timeline; off by default.
    pub fn payloads(self, payloads: bool) -> Self {
        Self { payloads, ..self }
    }

    /// Starts the cluster on a thread of its own. Every port accepts connections when this returns.
    pub fn start(self) -> Result<Cluster, Error> {
        let io = |error| Error::io(format!("cannot start the cluster's thread: {error}"));
        let (started, result) = std::sync::mpsc::channel();
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        // The runtime lives and dies on that thread, because the caller's may belong to another runtime.
        let run = move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            // The blocking threads render large answers, and each takes its memory.
            match runtime.enable_all().max_blocking_threads(2).build() {
                Ok(runtime) => runtime.block_on(async {
                    drop(started.send(self.serve()));
                    drop(stopped.await);
                }),
                Err(error) => drop(started.send(Err(io(error)))),
            }
        };
        let thread = std::thread::Builder::new().name("klamm".into());
        let thread = thread.spawn(run).map_err(io)?;
        let panicked = |_| Error::new(ErrorKind::Failed, "klamm panicked while it was starting");
        let mut cluster = result.recv().map_err(panicked)??;
        cluster.thread = Some((stop, thread));
        Ok(cluster)
    }

    fn serve(self) -> Result<Cluster, Error> {
        let config = self.config()?;
        let mut ports = BTreeMap::new();
        let mut addresses = Vec::new();
        for (id, listener) in self.listeners.iter().enumerate() {
            for warning in listener
                .warnings()
                .filter(|_| self.logs_warnings && id == 0)
            {
                tracing::warn!("{warning}");
            }
            let (opened, advertised) = listener.open(self.brokers as u16)?;
            ports.extend((1..).map(|broker| Endpoint::Broker(broker, id)).zip(opened));
            addresses.push(advertised);
        }
        let first = &self.listeners[0];
        let control_port = Port::open(first.host, self.control_port, "--control-port")?;
        let control = SocketAddr::from((first.local_host(), control_port.number()));
        ports.insert(Endpoint::Control, control_port);
        let clock = Clock::start();
        let mut server = self.server(config, &addresses, clock.now())?;
        // Last, so that a start that fails leaves an earlier trace alone.
        let trace_file = self.trace.map(|path| TraceFile::create(path, &mut server));
        let trace_file = trace_file.transpose()?;
        let hub = Hub::new(server, ports, clock, self.logs_warnings);
        // So that the warnings about these settings are out before the caller goes on.
        hub.step(|_| ())?;
        net::serve(&hub);
        tokio::spawn(control::serve(hub.clone(), first.host.is_loopback()));
        Ok(Cluster {
            hub,
            bootstraps: addresses.iter().map(|all| joined(all, ",")).collect(),
            control: format!("http://{control}"),
            trace_file,
            thread: None,
        })
    }

    pub(crate) fn config(&self) -> Result<BrokerConfig, Error> {
        let brokers = self.brokers;
        if !(1..=BROKERS).contains(&brokers) {
            let message = format!("--brokers is {brokers}; it must be from 1 to {BROKERS}");
            return Err(Error::invalid(message));
        }
        BrokerConfig::new(brokers, self.timing, &self.settings)
    }

    pub(crate) fn server(
        &self,
        config: BrokerConfig,
        addresses: &[Vec<Address>],
        now: Moment,
    ) -> Result<Server, Error> {
        let engine = Engine::new(
            config,
            addresses,
            &self.processes,
            self.seed,
            self.max_memory,
            now,
        );
        let mut server = Server::new(engine, self.seed, self.payloads, self.identity.clone());
        self.topics.iter().try_for_each(|topic| server.act(topic))?;
        for fault in &self.faults {
            server.add_fault(fault.clone())?;
        }
        Ok(server)
    }
}
