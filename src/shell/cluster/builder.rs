//! The settings of a cluster.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::listener::Listener;
use crate::model::config::{Timing, is_secret};
use crate::model::fault::{Action, Fault};
use crate::model::process::Process;
use crate::model::schemas::Schemas;
use crate::model::secrets::Secrets;
use crate::model::security::{TlsFiles, User};
use crate::observe::report::Identity;

/// The settings of a [`Cluster`](super::Cluster).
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
    /// The control API shares its host.
    pub(crate) first_listener: Listener,
    /// As they were written.
    pub(crate) further_listeners: Vec<String>,
    /// For how many processes the listeners are opened, each time on other ports.
    pub(crate) listener_copies: usize,
    pub(crate) tls_files: TlsFiles,
    pub(super) users: Vec<User>,
    pub(super) racks: Vec<String>,
    pub(super) control_port: u16,
    pub(super) allowed_hosts: Vec<String>,
    pub(crate) settings: Vec<(String, String)>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) seed: u64,
    pub(crate) timing: Timing,
    pub(super) max_memory: usize,
    pub(super) payloads: bool,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) topics: Vec<Action>,
    /// Those of the program under test, if one is supervised.
    pub(crate) processes: Vec<Process>,
    /// The variables that hold the addresses of its dependencies.
    pub(crate) proxies: Vec<String>,
    /// Each cluster starts with a copy of it.
    pub(crate) registry: Schemas,
    pub(crate) logs_warnings: bool,
    /// The one that reports will most likely be asked for.
    pub(crate) identity: Identity,
    /// For how long at most the state, the records and the report wait until no fault is running its course.
    pub(crate) calm_wait: Option<Duration>,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            brokers: 3,
            first_listener: Listener::LOOPBACK,
            further_listeners: Vec::new(),
            listener_copies: 1,
            tls_files: TlsFiles::default(),
            users: Vec::new(),
            racks: Vec::new(),
            control_port: 0,
            allowed_hosts: Vec::new(),
            settings: Vec::new(),
            faults: Vec::new(),
            seed: 0,
            timing: Timing::Prompt,
            max_memory: 2 << 30,
            payloads: false,
            trace: None,
            topics: Vec::new(),
            processes: Vec::new(),
            proxies: Vec::new(),
            registry: Schemas::default(),
            logs_warnings: true,
            identity: Identity::Record,
            calm_wait: None,
        }
    }

    pub(crate) fn secrets(&self) -> Secrets {
        let settings = self.settings.iter().filter(|(name, _)| is_secret(name));
        let passwords = self.users.iter().map(|user| &user.password);
        passwords
            .chain(settings.map(|(_, value)| value))
            .cloned()
            .collect()
    }

    /// How many brokers there are; 3 by default. Their ids count from 1, or from the config `node.id`.
    pub fn brokers(self, brokers: i32) -> Self {
        Self { brokers, ..self }
    }

    /// The first broker's port; the others follow it.
    pub fn port(mut self, port: u16) -> Self {
        self.first_listener.port = port;
        self
    }

    /// The port of the control API and the timeline.
    pub fn control_port(mut self, control_port: u16) -> Self {
        self.control_port = control_port;
        self
    }

    /// Lets the control API be called by this name too, besides addresses, `localhost` and what is advertised.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.allowed_hosts.push(name.into());
        self
    }

    /// The address to listen on; 127.0.0.1 by default.
    pub fn host(mut self, host: impl Into<IpAddr>) -> Self {
        self.first_listener.host = host.into();
        self
    }

    /// The host, and optionally the first port, that clients are told to use, where they differ from those listened on.
    pub fn advertise(mut self, host: impl Into<String>, first_port: Option<u16>) -> Self {
        self.first_listener.advertise = Some((host.into(), first_port));
        self
    }

    /// Adds a listener to every broker, such as `"docker protocol=PLAINTEXT host=0.0.0.0 port=19092 advertise=kafka"`.
    /// [`Cluster::listener`](super::Cluster::listener) gives its addresses.
    pub fn listener(mut self, words: impl Into<String>) -> Self {
        self.further_listeners.push(words.into());
        self
    }

    /// Brokers speak TLS, by default under the CA that [`Cluster::ca_pem`](super::Cluster::ca_pem) gives.
    /// It needs the feature `security`.
    pub fn tls(mut self, tls: bool) -> Self {
        self.first_listener.protocol.has_tls = tls;
        self
    }

    /// Brokers speak TLS with your own certificate chain and its key, from PEM files.
    pub fn tls_cert(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls_files.cert_and_key = Some((cert.into(), key.into()));
        self.tls(true)
    }

    /// Brokers speak TLS, and require a client certificate under a CA in this PEM file.
    pub fn tls_client_ca(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls_files.client_ca = Some(path.into());
        self.tls(true)
    }

    /// Adds a user, and makes brokers require SASL. It needs the feature `security`.
    pub fn user(mut self, name: impl Into<String>, password: impl Into<String>) -> Self {
        self.users.push(User {
            name: name.into(),
            password: password.into(),
        });
        self.first_listener.protocol.has_sasl = true;
        self
    }

    /// The brokers take these racks in turn, and send a consumer with `client.rack` to a follower in its rack.
    pub fn racks(mut self, racks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.racks = racks.into_iter().map(Into::into).collect();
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
}
