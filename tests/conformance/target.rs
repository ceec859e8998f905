//! The two clusters that a case can run against, and all that the harness does differently for them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;
use std::{env, fs, thread};

use kafka_protocol::messages::ApiKey;

use crate::script::{Case, Step, Variant};
use crate::session::Session;
use crate::support::client::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broker {
    Kafka,
    Klamm,
}

enum Handle {
    /// The folder that tests/kafka/broker keeps.
    Kafka(PathBuf),
    Klamm(klamm::Cluster),
}

pub struct Target {
    handle: Handle,
    /// In the order of the brokers' ids.
    pub addresses: Vec<String>,
    /// A case that suspends a broker or changes a broker's configs runs alone.
    turn: RwLock<()>,
    /// Kafka verifies concurrent writes in one request to the coordinator, and the first one's
    /// version decides for all whether they may get TRANSACTION_ABORTABLE. So old versions go alone.
    verification: RwLock<()>,
}

/// The answers to a case's steps. A step that fails or panics has its reason as the last answer.
pub fn run(broker: Broker, case: &Case, variant: &Variant) -> Vec<String> {
    let setting = |key, default| {
        variant
            .get(key)
            .map_or(default, |value| value.parse().unwrap())
    };
    let (brokers, version) = (setting("brokers", 1), setting("tv", 2));
    // On klamm such a case moves a coordinator, whose raised epoch would show in the markers of later cases.
    let stops_a_broker = case.steps.iter().any(|step| step.contains("+whole"));
    let target = match broker {
        Broker::Klamm if stops_a_broker => Arc::new(Target::start(broker, brokers, version)),
        _ => Target::shared(broker, brokers, version),
    };
    let alone = case
        .steps
        .iter()
        .any(|step| step.starts_with("pause") || step.contains("type=4"));
    let _turn = lock(&target.turn, alone);
    let mut session = Session::new(&target, variant);
    let mut answers = Vec::new();
    for step in &case.steps {
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| session.run(step))) {
            Ok(answer) => answers.push(answer),
            Err(panic) => {
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                let reason = formatted
                    .or(panic.downcast_ref::<&str>().copied())
                    .unwrap_or("");
                answers.push(format!("{BROKEN} {reason}"));
                if let (Some(follower), Broker::Kafka) = (session.paused, broker) {
                    target.signal("-CONT", follower);
                }
                break;
            }
        }
    }
    answers.resize(case.steps.len(), BROKEN.to_owned());
    answers
}

pub const BROKEN: &str = "BROKEN";

fn lock(turn: &RwLock<()>, alone: bool) -> impl Sized {
    (alone.then(|| turn.write()), (!alone).then(|| turn.read()))
}

impl Target {
    fn shared(broker: Broker, brokers: u8, version: u8) -> Arc<Self> {
        type Shape = (Broker, u8, u8);
        static TARGETS: Mutex<BTreeMap<Shape, Arc<Target>>> = Mutex::new(BTreeMap::new());
        let mut targets = TARGETS.lock().unwrap();
        let start = || Arc::new(Self::start(broker, brokers, version));
        targets
            .entry((broker, brokers, version))
            .or_insert_with(start)
            .clone()
    }

    fn start(broker: Broker, brokers: u8, version: u8) -> Self {
        let (bootstrap, handle) = if broker == Broker::Kafka {
            let root = env::var("REAL_KAFKA")
                .expect("tests/conformance/run starts Kafka and sets REAL_KAFKA");
            let folder = PathBuf::from(root).join(format!("{brokers}-{version}"));
            (
                fs::read_to_string(folder.join("bootstrap")).unwrap(),
                Handle::Kafka(folder),
            )
        } else {
            let settings = include_str!("settings.properties")
                .lines()
                .filter_map(|line| line.split_once('='));
            let builder = klamm::Cluster::builder()
                .brokers(brokers.into())
                .set("transaction.version", version);
            let cluster = settings
                .fold(builder, |builder, (key, value)| builder.set(key, value))
                .start()
                .unwrap();
            (cluster.bootstrap().to_owned(), Handle::Klamm(cluster))
        };
        let addresses = bootstrap.trim().split(',').map(String::from).collect();
        let target = Self {
            handle,
            addresses,
            turn: RwLock::default(),
            verification: RwLock::default(),
        };
        target.warm_up();
        target
    }

    /// Gets the coordinators going, and uses up producer id 0, which also stands in errors.
    fn warm_up(&self) {
        let variant = Variant::new();
        let mut session = Session::new(self, &variant);
        if let Handle::Kafka(_) = self.handle {
            // On broker 1, which only one case pauses.
            for (topic, partitions) in [("__consumer_offsets", 50), ("__transaction_state", 1)] {
                let replicas = vec!["1"; partitions].join(",");
                session.run(&format!(
                    "topic !{topic} replicas={replicas} cleanup.policy=compact"
                ));
            }
        }
        session.ask("list-groups until=!Coordinator");
        session.ask("init p until=!Coordinator");
        for broker in 1..=self.addresses.len() {
            session.ask(&format!(
                "init q id=null broker={broker} until=!Coordinator"
            ));
        }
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
    /// klamm gets one only while a request on another connection may still be on its way.
    pub fn wait_to_retry(&self, waited: Duration, racing: bool) -> bool {
        let real = matches!(self.handle, Handle::Kafka(_));
        if real {
            thread::sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(200)));
        }
        (real || racing) && waited < PATIENCE
    }

    /// Waits for what Kafka finishes after it has replied. klamm gets no such grace.
    pub fn settle(&self, session: &mut Session, step: &Step) {
        if !matches!(self.handle, Handle::Kafka(_)) || session.paused.is_some() {
            return;
        }
        match step.verb.as_str() {
            "init" | "commit" | "abort" | "resume" | "expire-transaction" => {
                let concerned = |name: &String| step.verb == "resume" || *name == step.words[0];
                for (_, producer) in session
                    .producers
                    .clone()
                    .into_iter()
                    .filter(|(name, _)| concerned(name))
                {
                    if let Some(id) = producer.transactional_id.filter(|id| !id.is_empty()) {
                        session.ask(&format!("describe-transactions !{id} until=!Prepare"));
                    }
                }
            }
            "topic"
            | "create-topics"
            | "create-partitions"
            | "delete-topics"
            | "alter-configs"
            | "incremental-alter-configs"
            | "elect"
            | "shrink-isr" => self.await_metadata(session),
            _ => {}
        }
    }

    /// A broker shows a metadata change just before it acts on it, so once it shows the next
    /// change it has acted on all before. A group's config serves as that next change.
    fn await_metadata(&self, session: &mut Session) {
        static CHANGES: AtomicU32 = AtomicU32::new(0);
        const KEY: &str = "consumer.session.timeout.ms";
        for _ in 0..2 {
            let value = 46_000 + CHANGES.fetch_add(1, Ordering::Relaxed) % 10_000;
            session.ask(&format!(
                "incremental-alter-configs barrier type=32 {KEY}={value}"
            ));
            for broker in 1..=self.addresses.len() {
                session.ask(&format!(
                    "describe-configs barrier type=32 keys={KEY} broker={broker} until={value}"
                ));
            }
        }
    }

    /// Runs a step that is no request, if this is one. klamm is told; Kafka is made to, or waited for.
    pub fn act(&self, session: &mut Session, step: &Step) -> bool {
        let verb = step.verb.as_str();
        let word = step.words.first().map_or("", String::as_str);
        let (name, index) = word.split_once('/').unwrap_or((word, ""));
        let name = format!("{}{name}", session.prefix);
        let partition = format!("topic={name} partition={index}");
        let argument = |key| {
            step.get(key)
                .unwrap_or_else(|| panic!("`{verb}` takes {key}="))
        };
        let (action, on_kafka) = match verb {
            // With `+whole`, the broker answers nothing; otherwise a case asks it nothing.
            "pause" if step.get("whole").is_some() => {
                // Kafka's coordinators are all on broker 1, and klamm's are spread.
                if let Handle::Klamm(cluster) = &self.handle {
                    let producers = session.producers.values();
                    for id in producers.filter_map(|producer| producer.transactional_id.as_ref()) {
                        let words = format!("move-coordinator transactional_id={id} broker=1");
                        cluster.act(words.parse().unwrap()).unwrap();
                    }
                }
                (format!("stop-broker broker={word} failover=false"), vec![])
            }
            "resume" if step.get("whole").is_some() => {
                (format!("start-broker broker={word}"), vec![])
            }
            "pause" => (format!("pause-follower broker={word}"), vec![]),
            "resume" => (format!("resume-follower broker={word}"), vec![]),
            "shrink-isr" => (
                format!("set-isr {partition} isr=1"),
                vec![format!("metadata !{name} until=isr_nodes=[1]")],
            ),
            "elect" => {
                let leader = argument("replicas").split(':').next().unwrap();
                // With a follower paused, the new leader's high watermark stays behind.
                let probe = match (step.get("from"), session.paused) {
                    // For a new leader that is paused itself, and cannot be asked.
                    (Some(old), _) => format!("list-offsets {word} broker={old} until=NotLeader"),
                    (_, Some(_)) => {
                        format!("offset-for-leader-epoch {word} broker={leader} until=!Not")
                    }
                    _ => format!("list-offsets {word} broker={leader} until=!Not"),
                };
                let steps = vec![
                    format!("reassign {word} replicas={}", argument("replicas")),
                    format!("elect-preferred {word}"),
                    probe,
                ];
                (format!("elect-leader {partition} broker={leader}"), steps)
            }
            "forget-producer" => (
                format!("forget-producers {partition}"),
                vec![format!(
                    "describe-producers {word} until=!producer_id={}",
                    argument("of")
                )],
            ),
            "expire-transaction" => (
                format!("expire-transaction transactional_id={name}"),
                vec![format!("describe-transactions {word} until=!Ongoing")],
            ),
            "expire-member" => (
                format!("expire-members group={name} client_id={}", argument("as")),
                vec![format!(
                    "describe-groups {word} 'until=!client_id={} '",
                    argument("as")
                )],
            ),
            _ => return false,
        };
        if verb == "pause" || verb == "resume" {
            session.paused = (verb == "pause").then(|| word.parse().unwrap());
        }
        match &self.handle {
            Handle::Klamm(cluster) => cluster.act(action.parse().unwrap()).unwrap(),
            Handle::Kafka(_) if verb == "pause" => self.signal("-STOP", word.parse().unwrap()),
            Handle::Kafka(_) if verb == "resume" => self.signal("-CONT", word.parse().unwrap()),
            Handle::Kafka(_) => on_kafka.iter().for_each(|line| drop(session.ask(line))),
        }
        self.settle(session, step);
        true
    }

    fn signal(&self, signal: &str, broker: usize) {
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
