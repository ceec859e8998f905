//! The flags that describe a cluster.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;

use super::files::FileFlags;
use super::properties::Properties;
use crate::cli::parent;
use crate::model::config::Timing;
use crate::model::error::Error;
use crate::model::fault::{Action, Fault};
use crate::model::input::Supply;
use crate::shell::cluster::listener::{parse_advertised, parse_host};
use crate::shell::cluster::{Builder, Cluster};

#[derive(Args, Clone)]
pub(in crate::cli) struct ClusterFlags {
    /// How many brokers; their ids count from 1, or from node.id
    #[arg(long, value_name = "N", default_value_t = 3)]
    brokers: i32,
    /// The first broker's port; 0 takes free ports, for control too [default: 9092; for run and sweep, 0]
    #[arg(long, value_name = "P")]
    port: Option<u16>,
    /// The port of the control API and the timeline [default: 9191]
    #[arg(long, value_name = "P")]
    control_port: Option<u16>,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1", value_parser = parse_host)]
    host: IpAddr,
    /// What clients are told to connect to, where that differs from --host and --port
    #[arg(long, value_name = "HOST[:FIRST_PORT]", value_parser = parse_advertised)]
    advertise: Option<(String, Option<u16>)>,
    /// Another name by which the control API may be called, such as a compose service's; may be repeated
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', value_parser = host_name, env = "KLAMM_ALLOW_HOST")]
    allow_host: Vec<String>,
    /// Add a listener, such as 'docker protocol=PLAINTEXT host=0.0.0.0 port=19092 advertise=kafka'; may be repeated
    #[arg(long = "listener", value_name = "WORDS")]
    listeners: Vec<String>,
    /// Speak TLS, under a CA that is made at the start: "ca" in the ready line, and $KLAMM_CA for commands
    #[arg(long)]
    tls: bool,
    /// Speak TLS with this certificate chain
    #[arg(long, value_name = "FILE.pem", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE.pem", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Speak TLS, and require a client certificate under this CA
    #[arg(long, value_name = "FILE.pem")]
    tls_client_ca: Option<PathBuf>,
    // It has no parser, whose errors would quote the password.
    /// Require SASL, and let this user log in; may be repeated
    #[arg(long = "user", value_name = "NAME:PASSWORD")]
    users: Vec<String>,
    /// The brokers take these racks in turn, and a consumer with client.rack reads from a replica in its own
    #[arg(long, value_name = "RACK,…", value_delimiter = ',')]
    racks: Vec<String>,
    /// Create a topic; may be repeated
    #[arg(long = "topic", value_name = "NAME[:PARTITIONS[:REPLICAS]]", value_parser = topic)]
    topics: Vec<Action>,
    #[command(flatten)]
    files: FileFlags,
    /// Take broker configs from a server.properties; --set wins over it
    #[arg(long, value_name = "FILE", value_parser = Properties::read)]
    properties: Option<Properties>,
    /// Set a broker config, or transaction.version; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// Add a fault rule, such as 'drop-response api=Produce topic=orders'; may be repeated
    #[arg(long = "fault", value_name = "WORDS")]
    faults: Vec<Fault>,
    /// Seed every choice that the cluster makes
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// With kafka, markers and groups take their time, as in Kafka
    #[arg(long, value_name = "prompt|kafka", default_value = "prompt", value_parser = timing)]
    timing: Timing,
    /// Refuse a Produce that would take the logs beyond this size
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = size)]
    max_memory: usize,
    /// Save every event as JSON Lines, or the timeline page at the end
    #[arg(long, value_name = "FILE.jsonl|FILE.html")]
    trace: Option<PathBuf>,
    /// Show keys, values and headers in the trace, the report and the timeline
    #[arg(long)]
    payloads: bool,
    /// Stop, as on SIGTERM, when the process that started klamm has ended or was killed
    #[arg(long)]
    pub exit_with_parent: bool,
}

impl ClusterFlags {
    pub(in crate::cli) fn has_fixed_ports(&self) -> bool {
        let words = self.listeners.iter().flat_map(|it| it.split_whitespace());
        let listeners = words.filter_map(|word| word.strip_prefix("port=")?.parse().ok());
        self.port.max(self.control_port).max(listeners.max()) > Some(0)
    }

    pub(in crate::cli) fn sets(&self, config: &str) -> bool {
        self.all_settings().iter().any(|(name, _)| name == config)
    }

    fn all_settings(&self) -> Vec<(String, String)> {
        let file = self.properties.as_ref();
        file.map_or(self.settings.clone(), |it| it.under(&self.settings))
    }

    /// Gives the cluster and its input. The parent is watched first, since a file may be a pipe that never ends.
    pub(in crate::cli) fn load(&self, default_port: u16) -> Result<(Builder, Supply), Error> {
        if self.exit_with_parent {
            parent::exit_with_parent()?;
        }
        let mut builder = self.builder(default_port);
        let supply = self.files.load(&mut builder)?;
        let warning = self.properties.iter().flat_map(|it| &it.warning);
        warning.for_each(|it| tracing::warn!("{it}"));
        Ok((builder, supply))
    }

    fn builder(&self, default_port: u16) -> Builder {
        let port = self.port.unwrap_or(default_port);
        let default_control_port = if port == 0 { 0 } else { 9191 };
        let mut builder = Cluster::builder()
            .brokers(self.brokers)
            .control_port(self.control_port.unwrap_or(default_control_port))
            .seed(self.seed)
            .timing(self.timing)
            .payloads(self.payloads)
            .max_memory(self.max_memory)
            .host(self.host)
            .port(port)
            .racks(self.racks.iter().map(|rack| rack.trim()))
            .tls(self.tls);
        if let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) {
            builder = builder.tls_cert(cert, key);
        }
        if let Some(path) = &self.tls_client_ca {
            builder = builder.tls_client_ca(path);
        }
        let names = self.allow_host.iter().cloned().chain(machine_name());
        builder = names.fold(builder, Builder::allow_host);
        for user in &self.users {
            let (name, password) = user.split_once(':').unwrap_or((user, ""));
            builder = builder.user(name, password);
        }
        builder.first_listener.advertise.clone_from(&self.advertise);
        builder.further_listeners.clone_from(&self.listeners);
        builder.topics.clone_from(&self.topics);
        builder.trace.clone_from(&self.trace);
        builder.settings = self.all_settings();
        builder.faults.clone_from(&self.faults);
        builder
    }
}

#[cfg(unix)]
fn machine_name() -> Option<String> {
    Some(rustix::system::uname().nodename().to_str().ok()?.into())
}

#[cfg(not(unix))]
fn machine_name() -> Option<String> {
    std::env::var("COMPUTERNAME").ok()
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    let name = Some(text.trim()).filter(|name| name.chars().all(is_plain));
    name.map(Into::into)
        .ok_or("give a host's name, such as kafka, with no scheme and no wildcard")
}

fn topic(text: &str) -> Result<Action, &'static str> {
    const HELP: &str = "PARTITIONS and REPLICAS are numbers, as in orders:6:3";
    let mut parts = text.splitn(3, ':');
    let mut action = Action::create_topic().topic(parts.next().unwrap_or_default());
    let mut numbers = parts.map(|part| part.parse().map_err(|_| HELP));
    action.partitions = numbers.next().transpose()?;
    action.replicas = numbers.next().transpose()?;
    Ok(action)
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    const HELP: &str = "give KEY=VALUE, such as min.insync.replicas=2";
    let (name, value) = text.split_once('=').ok_or(HELP)?;
    Ok((name.to_owned(), value.to_owned()))
}

fn timing(text: &str) -> Result<Timing, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "prompt" => Ok(Timing::Prompt),
        "kafka" => Ok(Timing::Kafka),
        _ => Err("give prompt or kafka"),
    }
}

fn size(text: &str) -> Result<usize, &'static str> {
    const HELP: &str = "give a number of bytes with an optional unit, such as 500MB or 2GiB";
    let unit_start = text.find(|c: char| c.is_ascii_alphabetic());
    let (number, unit) = text.split_at(unit_start.unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let (prefix, base) = match (unit.strip_suffix("ib"), unit.strip_suffix('b')) {
        (None, Some(prefix)) => (prefix, 1000f64),
        (prefix, _) => (prefix.unwrap_or(&unit), 1024f64),
    };
    let prefixes = ["", "k", "m", "g", "t"];
    let power = prefixes.iter().position(|it| *it == prefix).ok_or(HELP)?;
    match number.trim().parse::<f64>() {
        Ok(number) if number > 0.0 => Ok((number * base.powi(power as i32)) as usize),
        _ => Err(HELP),
    }
}
