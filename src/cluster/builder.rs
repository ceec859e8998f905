//! The settings of a cluster, and its start.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::SystemTime;

use super::Cluster;
use super::trace_file::TraceFile;
use crate::config::BrokerConfig;
use crate::engine::{Address, Engine};
use crate::fault::{Action, Fault};
use crate::kafka::Time;
use crate::net::{Hub, Port};
use crate::server::{Client, Server};
use crate::{Error, ErrorKind, control, limits};

/// The settings of a [`Cluster`]. Each is the command line's flag of the same name, except that the ports default to free ones.
///
/// ```
/// let cluster = klamm::Cluster::builder().brokers(5).topic("orders", 2).set("min.insync.replicas", 2).start()?;
/// assert_eq!(cluster.state().partitions.len(), 2);
/// # Ok::<(), klamm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is started"]
pub struct Builder {
    brokers: i32,
    port: u16,
    control_port: u16,
    host: IpAddr,
    advertise: Option<(String, Option<u16>)>,
    settings: Vec<(String, String)>,
    faults: Vec<Fault>,
    seed: u64,
    max_memory: usize,
    payloads: bool,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) topics: Vec<Action>,
    pub(crate) client: Client,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            brokers: 3,
            port: 0,
            control_port: 0,
            host: Ipv4Addr::LOCALHOST.into(),
            advertise: None,
            settings: Vec::new(),
            faults: Vec::new(),
            seed: 0,
            max_memory: 2 << 30,
            payloads: false,
            trace: None,
            topics: Vec::new(),
            client: Client::Unsupervised,
        }
    }

    /// How many brokers there are; 3 by default. Their ids count from 1.
    pub fn brokers(self, brokers: i32) -> Self {
        Self { brokers, ..self }
    }

    /// The first broker's port; the others follow it.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// The port of the control API and the timeline.
    pub fn control_port(self, control_port: u16) -> Self {
        Self {
            control_port,
            ..self
        }
    }

    /// The address to listen on; 127.0.0.1 by default.
    pub fn host(self, host: impl Into<IpAddr>) -> Self {
        Self {
            host: host.into(),
            ..self
        }
    }

    /// The host, and optionally the first port, that clients are told to use, where they differ from those listened on.
    pub fn advertise(self, host: impl Into<String>, first_port: Option<u16>) -> Self {
        Self {
            advertise: Some((host.into(), first_port)),
            ..self
        }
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

    /// The bytes that all logs together may take before Produce is refused; 2 GiB by default.
    pub fn max_memory(self, max_memory: usize) -> Self {
        Self { max_memory, ..self }
    }

    /// Saves the trace. A `.jsonl` file gets every event as it happens; a `.html` file gets the timeline when the cluster stops.
    pub fn trace(self, path: impl Into<PathBuf>) -> Self {
        Self {
            trace: Some(path.into()),
            ..self
        }
    }

    /// Lets keys, values and headers into the trace, the report and the timeline; off by default.
    pub fn payloads(self, payloads: bool) -> Self {
        Self { payloads, ..self }
    }

    /// Starts the cluster on a thread of its own. Every port accepts connections when this returns.
    pub fn start(self) -> Result<Cluster, Error> {
        let io = |error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot start the cluster's thread: {error}"),
            )
        };
        let (started, result) = std::sync::mpsc::channel();
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        // The runtime lives and dies on that thread, because the caller's may belong to another runtime.
        let thread = std::thread::Builder::new()
            .name("klamm".into())
            .spawn(move || {
                match tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    // These render large answers, and each takes its memory.
                    .max_blocking_threads(2)
                    .build()
                {
                    Ok(runtime) => runtime.block_on(async {
                        drop(started.send(self.serve()));
                        drop(stopped.await);
                    }),
                    Err(error) => drop(started.send(Err(io(error)))),
                }
            });
        let thread = thread.map_err(io)?;
        let mut cluster = result.recv().unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::Failed,
                "klamm panicked while it was starting",
            ))
        })?;
        cluster.thread = Some((stop, thread));
        Ok(cluster)
    }

    fn serve(self) -> Result<Cluster, Error> {
        let config = self.config()?;
        let nth_port = |first: u16, index: i32, flag: &str| {
            let last = || {
                Error::invalid(format!(
                    "{flag} {first} leaves no room for {} brokers below port 65536",
                    self.brokers
                ))
            };
            if first == 0 {
                Ok(0)
            } else {
                first.checked_add(index as u16).ok_or_else(last)
            }
        };
        let local_host = if self.host.is_unspecified() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            self.host
        };
        self.warnings()
            .for_each(|warning| tracing::warn!("{warning}"));
        nth_port(self.port, self.brokers - 1, "--port")?;
        let (host, first_port) = self
            .advertise
            .clone()
            .unwrap_or((local_host.to_string(), None));
        if !(1..=253).contains(&host.len()) {
            return Err(Error::invalid("--advertise needs a host name or address"));
        }
        let (mut ports, mut addresses) = (Vec::new(), Vec::new());
        for index in 0..self.brokers {
            let port = Port::open(self.host, nth_port(self.port, index, "--port")?, "--port")?;
            let advertised = first_port
                .filter(|first| *first != 0)
                .map_or(Ok(port.number()), |first| {
                    nth_port(first, index, "--advertise")
                })?;
            addresses.push(Address {
                host: host.as_str().into(),
                port: advertised,
            });
            ports.push(port);
        }
        ports.insert(
            0,
            Port::open(self.host, self.control_port, "--control-port")?,
        );
        let bootstrap = addresses
            .iter()
            .map(Address::to_string)
            .collect::<Vec<_>>()
            .join(",");
        let control = format!(
            "http://{}",
            SocketAddr::from((local_host, ports[0].number()))
        );

        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis() as i64;
        let on_loopback = self.host.is_loopback();
        let path = self.trace.clone();
        let mut server = self.server(config, addresses, Time(now))?;
        // Last, so that a start that fails leaves an earlier trace alone.
        let trace_file = path
            .map(|path| TraceFile::create(path, &mut server))
            .transpose()?;
        let hub = Hub::start(server, ports, &tokio::runtime::Handle::current());
        tokio::spawn(control::serve(hub.clone(), on_loopback));
        Ok(Cluster {
            hub,
            bootstrap,
            control,
            trace_file,
            thread: None,
        })
    }

    fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let unreachable = self.host.is_unspecified() && self.advertise.is_none();
        let warnings = [
            (
                unreachable,
                "clients will be told to use 127.0.0.1, which other machines cannot reach: give --advertise HOST",
            ),
            (
                !self.host.is_loopback(),
                "with this --host the control API is open to the network, without any authentication",
            ),
        ];
        warnings
            .into_iter()
            .filter_map(|(applies, warning)| applies.then_some(warning))
    }

    pub(crate) fn config(&self) -> Result<BrokerConfig, Error> {
        if !(1..=limits::BROKERS).contains(&self.brokers) {
            return Err(Error::invalid(format!(
                "--brokers is {}; it must be from 1 to {}",
                self.brokers,
                limits::BROKERS
            )));
        }
        BrokerConfig::new(self.brokers, &self.settings)
    }

    pub(crate) fn server(
        self,
        config: BrokerConfig,
        addresses: Vec<Address>,
        now: Time,
    ) -> Result<Server, Error> {
        let mut server = Server::new(
            Engine::new(config, addresses, self.seed, self.max_memory, now),
            self.seed,
            self.client,
        );
        server.engine.out.trace.payloads = self.payloads;
        self.topics.iter().try_for_each(|topic| server.act(topic))?;
        self.faults
            .into_iter()
            .try_for_each(|fault| server.add_fault(fault).map(drop))?;
        Ok(server)
    }

    #[cfg(feature = "__internals")]
    pub(crate) fn broker_count(&self) -> i32 {
        self.brokers
    }
}

#[test]
fn listening_beyond_loopback_is_warned_about() {
    let warnings = |builder: Builder| builder.warnings().collect::<Vec<_>>().join("; ");
    let everywhere = Builder::new().host(Ipv4Addr::UNSPECIFIED);
    assert_eq!(warnings(Builder::new()), "");
    assert!(warnings(everywhere.clone()).contains("--advertise"));
    let advertised = warnings(everywhere.advertise("kafka", None));
    assert!(advertised.contains("open to the network") && !advertised.contains("--advertise"));
}
