//! The clusters that a case can run against: real Kafka and klamm, in each shape.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use std::time::Duration;
use std::{env, fs, thread};

use kafka_protocol::messages::ApiKey;
use klamm::Timing;

use crate::script::Variant;
use crate::session::Session;
use crate::support::client::{Client, PATIENCE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broker {
    Kafka,
    Klamm,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub brokers: u8,
    version: u8,
    /// Names the settings of a cluster whose brokers may fail.
    pub failing: Option<String>,
    has_kafkas_timing: bool,
    /// With an authorizer: its `allow.everyone.if.no.acl.found`.
    pub allows_everyone: Option<bool>,
}

impl Shape {
    pub fn of(variant: &Variant) -> Self {
        let number = |key, default| variant.get(key).map_or(default, |it| it.parse().unwrap());
        let failing = variant.get("cluster").cloned();
        Self {
            brokers: number("brokers", if failing.is_some() { 3 } else { 1 }),
            version: number("tv", 2),
            failing,
            has_kafkas_timing: variant.contains_key("timing"),
            allows_everyone: variant.get("authorizer").map(|it| it == "lenient"),
        }
    }

    /// The harness and the brokers themselves do not log in, and may do everything.
    fn authorizer_settings(&self) -> Option<[String; 3]> {
        Some([
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".into(),
            "super.users=User:ANONYMOUS; User:root".into(),
            format!("allow.everyone.if.no.acl.found={}", self.allows_everyone?),
        ])
    }
}

/// Their leaders are Kafka's coordinators.
pub const INTERNAL_TOPICS: [&str; 3] = [
    "__consumer_offsets",
    "__transaction_state",
    "__share_group_state",
];

/// Those of a cluster with an authorizer. Each has its name for a password.
const USERS: [&str; 3] = ["a", "b", "root"];

pub enum Handle {
    /// The folder that tests/kafka/broker keeps.
    Kafka(PathBuf),
    Klamm(klamm::Cluster),
}

/// The brokers that cannot be asked.
#[derive(Clone, Default)]
pub struct Absences {
    pub paused: Option<usize>,
    pub stopped: BTreeSet<usize>,
    /// It is stopped, and Metadata still names it.
    pub unnoticed: Option<usize>,
}

pub struct Target {
    pub handle: Handle,
    pub can_fail: bool,
    /// In the order of the brokers' ids.
    pub addresses: Vec<String>,
    absences: Mutex<Absences>,
    /// A case that suspends a broker or changes a broker's configs runs alone.
    turn: RwLock<()>,
    /// Kafka verifies concurrent writes in one request to the coordinator, and the first one's
    /// version decides for all whether they may get TRANSACTION_ABORTABLE. So old versions go alone.
    verification: RwLock<()>,
}

fn lock(turn: &RwLock<()>, alone: bool) -> impl Sized {
    (alone.then(|| turn.write()), (!alone).then(|| turn.read()))
}

pub fn run_script(script: &str, arguments: &[&str]) {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(script);
    let status = Command::new(path).args(arguments).status().unwrap();
    assert!(status.success(), "{script} {arguments:?} failed");
}

fn start_kafka(shape: &Shape) -> (String, Handle) {
    static STARTS: AtomicU32 = AtomicU32::new(0);
    let root = env::var("REAL_KAFKA").expect("tests/conformance/run sets REAL_KAFKA");
    let mut name = format!("{}-{}", shape.brokers, shape.version);
    if let Some(settings) = &shape.failing {
        name += &format!(
            "-{settings}-{}-{}",
            process::id(),
            STARTS.fetch_add(1, Ordering::Relaxed)
        );
    }
    let mut flags = Vec::new();
    if let Some(settings) = shape.authorizer_settings() {
        name += &format!("--{}", shape.allows_everyone == Some(true));
        let users = USERS.map(|user| format!("user_{user}={user}")).join(" ");
        let login = [
            "sasl.enabled.mechanisms=PLAIN".to_owned(),
            format!(
                "listener.name.sasl.plain.sasl.jaas.config=\
                 org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
            ),
        ];
        flags.extend(["--listener", "SASL:SASL_PLAINTEXT"].map(String::from));
        flags.extend(
            settings
                .into_iter()
                .chain(login)
                .flat_map(|it| ["--set".into(), it]),
        );
    }
    let folder = PathBuf::from(root).join(name);
    if !folder.join("bootstrap").exists() {
        let mut arguments = vec!["start", folder.to_str().unwrap()];
        arguments.extend(flags.iter().map(String::as_str));
        run_script("tests/conformance/run", &arguments);
    }
    let bootstrap = fs::read_to_string(folder.join("bootstrap")).unwrap();
    (bootstrap, Handle::Kafka(folder))
}

fn start_klamm(shape: &Shape) -> (String, Handle) {
    let own = shape.failing.as_ref().map_or(String::new(), |name| {
        let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/clusters");
        fs::read_to_string(folder.join(format!("{name}.properties"))).expect(name)
    });
    let authorizer = shape.authorizer_settings();
    let lines = include_str!("settings.properties")
        .lines()
        .chain(own.lines())
        .chain(authorizer.iter().flatten().map(String::as_str));
    let lines = lines.filter(|line| !line.starts_with('#'));
    let timing = if shape.has_kafkas_timing {
        Timing::Kafka
    } else {
        Timing::Prompt
    };
    let mut builder = klamm::Cluster::builder()
        .brokers(shape.brokers.into())
        .timing(timing)
        // Kafka's is shortened too, and the cases wait for it.
        .set("log.retention.check.interval.ms", 1)
        .set("transaction.version", shape.version);
    if authorizer.is_some() {
        builder = USERS.iter().fold(builder, |it, user| it.user(*user, *user));
        builder = builder.listener("plain protocol=PLAINTEXT");
    }
    let cluster = lines
        .filter_map(|line| line.split_once('='))
        .fold(builder, |builder, (key, value)| builder.set(key, value))
        .start()
        .unwrap();
    let plain = cluster.listener("plain").unwrap_or(cluster.bootstrap());
    (plain.to_owned(), Handle::Klamm(cluster))
}

/// A cluster that has failed is not used again.
impl Drop for Target {
    fn drop(&mut self) {
        if let Handle::Kafka(folder) = &self.handle {
            run_script("tests/kafka/broker", &["stop", folder.to_str().unwrap()]);
        }
    }
}

impl Target {
    pub fn shared(broker: Broker, shape: &Shape) -> Arc<Self> {
        type Slot = Arc<OnceLock<Arc<Target>>>;
        static TARGETS: Mutex<BTreeMap<(Broker, Shape), Slot>> = Mutex::new(BTreeMap::new());
        let mut shape = shape.clone();
        shape.has_kafkas_timing &= broker == Broker::Klamm;
        let key = (broker, shape.clone());
        let slot = TARGETS.lock().unwrap().entry(key).or_default().clone();
        slot.get_or_init(|| Self::start(broker, &shape)).clone()
    }

    pub fn start(broker: Broker, shape: &Shape) -> Arc<Self> {
        let (bootstrap, handle) = match broker {
            Broker::Kafka => start_kafka(shape),
            Broker::Klamm => start_klamm(shape),
        };
        let target = Self {
            handle,
            can_fail: shape.failing.is_some(),
            addresses: bootstrap.trim().split(',').map(String::from).collect(),
            absences: Mutex::default(),
            turn: RwLock::default(),
            verification: RwLock::default(),
        };
        target.warm_up();
        Arc::new(target)
    }

    /// Gets the coordinators going, and uses up producer id 0, which also stands in errors.
    fn warm_up(&self) {
        let variant = Variant::new();
        let mut session = Session::new(self, &variant);
        if self.is_real() {
            // On broker 1, which only one case pauses.
            let [offsets, others] = &match self.can_fail {
                true if self.addresses.len() == 1 => ["1".to_owned(), "1".to_owned()],
                true => ["1:2:3".to_owned(), "1:2:3".to_owned()],
                false => [["1"; 50].join(","), "1".to_owned()],
            };
            for (topic, replicas) in INTERNAL_TOPICS.iter().zip([offsets, others, others]) {
                session.run(&format!(
                    "topic !{topic} replicas={replicas} cleanup.policy=compact"
                ));
            }
        }
        if self.can_fail && !self.is_real() {
            self.move_coordinators(&mut session, 1);
        }
        session.ask("init p until=!Coordinator");
        for broker in 1..=self.addresses.len() {
            self.await_loading(&mut session, broker);
        }
    }

    /// A connection to the one broker of a cluster with an authorizer.
    pub fn log_in(&self, user: &str) -> Client {
        let address = match &self.handle {
            Handle::Kafka(folder) => fs::read_to_string(folder.join("SASL.bootstrap")).unwrap(),
            Handle::Klamm(cluster) => cluster.bootstrap().to_owned(),
        };
        let mut client = Client::connect(address.trim()).unwrap();
        client.log_in(user, user);
        client
    }

    pub fn is_real(&self) -> bool {
        matches!(self.handle, Handle::Kafka(_))
    }

    pub fn absences(&self) -> MutexGuard<'_, Absences> {
        self.absences.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The brokers that answer.
    pub fn present(&self) -> Vec<usize> {
        let absences = self.absences();
        let answers = |id: &usize| absences.paused != Some(*id) && !absences.stopped.contains(id);
        (1..=self.addresses.len()).filter(answers).collect()
    }

    /// To be held while a case runs.
    pub fn turn(&self, alone: bool) -> impl Sized {
        lock(&self.turn, alone)
    }

    /// To be held from sending this request until its response.
    pub fn turn_to_verify(&self, api: i16, version: i16) -> impl Sized {
        let abortable_from = match (&self.handle, ApiKey::try_from(api)) {
            (Handle::Kafka(_), Ok(ApiKey::Produce)) => 11,
            (Handle::Kafka(_), Ok(ApiKey::TxnOffsetCommit)) => 4,
            _ => return None,
        };
        Some(lock(&self.verification, version < abortable_from))
    }

    /// Waits before another try of a step with `until`, and says whether there is to be one.
    /// klamm gets one only while something may still be on its way.
    pub fn wait_to_retry(&self, waited: Duration, racing: bool) -> bool {
        let real = self.is_real();
        if real {
            thread::sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(200)));
        }
        (real || racing) && waited < PATIENCE
    }

    pub fn signal(&self, signal: &str, broker: usize) {
        let Handle::Kafka(folder) = &self.handle else {
            return;
        };
        let pid = fs::read_to_string(folder.join(format!("{broker}.pid"))).unwrap();
        let pid = pid.trim();
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {signal} {pid}")])
                .status()
                .unwrap()
                .success()
        );
        // The signal takes a moment to reach every thread.
        let runs = |task: fs::DirEntry| {
            fs::read_to_string(task.path().join("stat")).is_ok_and(|stat| !stat.contains(") T "))
        };
        while signal == "-STOP"
            && fs::read_dir(format!("/proc/{pid}/task"))
                .unwrap()
                .flatten()
                .any(runs)
        {
            thread::yield_now();
        }
    }
}
