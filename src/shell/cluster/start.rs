//! From the settings to a running cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use super::Cluster;
use super::builder::Builder;
use super::listener::Listener;
use super::trace_file::TraceFile;
use crate::broker::engine::{Engine, Site};
use crate::broker::sasl;
use crate::broker::server::Server;
use crate::model::config::{BrokerConfig, RACK_AWARE_SELECTOR, REPLICA_SELECTOR, SASL_MECHANISMS};
use crate::model::error::{Error, ErrorKind};
use crate::model::kafka::{Address, BrokerId, Name};
use crate::model::limits::BROKERS;
use crate::model::request::Session;
use crate::model::time::Moment;
use crate::model::wording::joined;
use crate::shell::control::{self, HostNames};
use crate::shell::net::{self, Clock, Endpoint, Hub, Port};
#[cfg(feature = "security")]
use crate::shell::tls::Tls;

/// The parser of a deeply nested schema needs more than is usual. Only what is used takes memory.
const STACK_BYTES: usize = 16 << 20;

/// The brokers' ports.
#[derive(Default)]
struct Opened {
    ports: BTreeMap<Endpoint, Port>,
    /// How a connection to each begins.
    sessions: Vec<Session>,
    /// Each broker's, for each listener of each process.
    addresses: Vec<Vec<Address>>,
}

impl Builder {
    /// Starts the cluster on a thread of its own. Every port accepts connections when this returns.
    pub fn start(self) -> Result<Cluster, Error> {
        let io = |error| Error::io(format!("cannot start the cluster's thread: {error}"));
        let (started, result) = std::sync::mpsc::channel();
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        // The runtime lives and dies on that thread, because the caller's may belong to another runtime.
        let run = move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            // The blocking threads render large answers, and each takes its memory.
            runtime
                .max_blocking_threads(2)
                .thread_stack_size(STACK_BYTES);
            match runtime.enable_all().build() {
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
        let listeners = self.listeners()?;
        if self.logs_warnings {
            for warning in self.warnings(&listeners, &config) {
                tracing::warn!("{warning}");
            }
        }
        #[cfg(feature = "security")]
        let tls = self.load_tls(&listeners)?;
        let Opened {
            mut ports,
            sessions,
            addresses,
        } = self.open(&listeners, config.first_broker)?;
        let first = &self.first_listener;
        let control_port = Port::open(first.host, self.control_port, "--control-port")?;
        let control = SocketAddr::from((first.local_host(), control_port.number()));
        ports.insert(Endpoint::Control, control_port);
        let clock = Clock::start();
        let mut server = self.server(config, &addresses, clock.now())?;
        // Last, so that a start that fails leaves an earlier trace alone.
        let trace_file = self.trace.map(|path| TraceFile::create(path, &mut server));
        let trace_file = trace_file.transpose()?;
        let hub = Hub::new(server, ports, clock, self.logs_warnings, self.calm_wait);
        // So that the warnings about these settings are out before the caller goes on.
        hub.step(|_| ())?;
        let names = listeners.iter().flat_map(Listener::hosts);
        let names = HostNames(names.chain(self.allowed_hosts).collect());
        tokio::spawn(control::serve(hub.clone(), names));
        let named = |own: &[Vec<Address>]| {
            let pairs = listeners.iter().zip(own);
            pairs
                .map(|(listener, all)| (listener.name.clone(), joined(all, ",")))
                .collect()
        };
        let cluster = Cluster {
            hub,
            bootstraps: addresses.chunks(listeners.len()).map(named).collect(),
            control: format!("http://{control}"),
            #[cfg(feature = "security")]
            ca_pem: tls.as_ref().and_then(|tls| tls.ca.clone()),
            #[cfg(not(feature = "security"))]
            ca_pem: None,
            trace_file,
            thread: None,
        };
        net::serve(
            &cluster.hub,
            sessions,
            #[cfg(feature = "security")]
            tls,
        );
        Ok(cluster)
    }

    fn listeners(&self) -> Result<Vec<Listener>, Error> {
        let mut listeners = vec![self.first_listener.clone()];
        let mut names = BTreeSet::new();
        for words in &self.further_listeners {
            let named = |error| Error::invalid(format!("--listener {words:.100?}: {error}"));
            let listener = self.first_listener.sibling(words).map_err(named)?;
            // As in the name of its variable.
            if !names.insert(listener.name.to_ascii_uppercase().replace('-', "_")) {
                return Err(named(Error::invalid("another listener has this name")));
            }
            listeners.push(listener);
        }
        let mut protocols = listeners.iter().map(|it| it.protocol);
        match protocols.find(|it| it.has_tls || it.has_sasl) {
            Some(protocol) if !cfg!(feature = "security") => Err(Error::invalid(format!(
                "{protocol} needs klamm's cargo feature \"security\""
            ))),
            _ => Ok(listeners),
        }
    }

    #[cfg(feature = "security")]
    fn load_tls(&self, listeners: &[Listener]) -> Result<Option<Tls>, Error> {
        let loopback = ["localhost", "127.0.0.1", "::1"].map(String::from);
        let secure = listeners.iter().filter(|it| it.protocol.has_tls);
        let mut hosts = BTreeSet::from_iter(secure.flat_map(Listener::hosts));
        if hosts.is_empty() {
            return Ok(None);
        }
        hosts.extend(loopback);
        Tls::new(&self.tls_files, hosts.into_iter().collect()).map(Some)
    }

    fn open(&self, listeners: &[Listener], first: BrokerId) -> Result<Opened, Error> {
        let mut opened = Opened::default();
        for process in 0..self.listener_copies {
            for listener in listeners {
                let (ports, addresses) = match process {
                    0 => listener.open(self.brokers as u16)?,
                    _ => listener.on_free_ports().open(self.brokers as u16)?,
                };
                let id = opened.addresses.len();
                opened.addresses.push(addresses);
                for (broker, port) in (first..).zip(ports) {
                    opened.ports.insert(Endpoint::Broker(broker, id), port);
                    opened.sessions.push(Session {
                        listener: id,
                        protocol: listener.protocol,
                        process,
                        ..Session::new(broker)
                    });
                }
            }
        }
        Ok(opened)
    }

    pub(crate) fn config(&self) -> Result<BrokerConfig, Error> {
        let brokers = self.brokers;
        if !(1..=BROKERS).contains(&brokers) {
            let message = format!("--brokers is {brokers}; it must be from 1 to {BROKERS}");
            return Err(Error::invalid(message));
        }
        self.check_users()?;
        self.check_racks()?;
        let has_sasl = self.listeners()?.iter().any(|it| it.protocol.has_sasl);
        let mechanisms = joined(sasl::MECHANISMS.iter().map(|it| it.name), ",");
        let implied = [
            has_sasl.then(|| (SASL_MECHANISMS.into(), mechanisms.clone())),
            (!self.racks.is_empty()).then(|| (REPLICA_SELECTOR.into(), RACK_AWARE_SELECTOR.into())),
        ];
        let settings = Vec::from_iter(implied.into_iter().flatten().chain(self.settings.clone()));
        let config = BrokerConfig::new(brokers, self.timing, &settings)?;
        if has_sasl && sasl::enabled(&config.sasl).next().is_none() {
            return Err(Error::invalid(format!(
                "{SASL_MECHANISMS} must name one of {mechanisms}"
            )));
        }
        Ok(config)
    }

    pub(crate) fn server(
        &self,
        config: BrokerConfig,
        addresses: &[Vec<Address>],
        now: Moment,
    ) -> Result<Server, Error> {
        let mut racks = Vec::from_iter(self.racks.iter().map(|rack| Name::from(rack.as_str())));
        if racks.is_empty() && !config.rack.is_empty() {
            racks.push(config.rack.as_str().into());
        }
        let site = Site {
            addresses,
            racks: &racks,
            processes: &self.processes,
            users: &self.users,
        };
        let engine = Engine::new(config, &site, self.seed, self.max_memory, now);
        let mut server = Server::new(engine, self.seed, self.payloads, self.identity.clone());
        server.use_schemas(self.registry.fork());
        self.proxies
            .iter()
            .for_each(|it| server.add_dependency(it.as_str().into()));
        self.topics.iter().try_for_each(|topic| server.act(topic))?;
        for fault in &self.faults {
            server.add_fault(fault.clone())?;
        }
        Ok(server)
    }
}
