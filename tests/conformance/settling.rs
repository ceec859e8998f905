//! Waits for what Kafka finishes after it has replied. klamm gets no such grace.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{MetadataRequest, MetadataResponse};

use crate::script::Step;
use crate::session::Session;
use crate::support::client::Client;
use crate::target::Target;

/// Several fetches of a follower, and checkpoints of the high watermark. No request shows those.
const REPLICATION: Duration = Duration::from_millis(400);
/// Markers that take longer while a broker is stopped are taken to wait for it.
const MARKERS: Duration = Duration::from_millis(1500);

impl Target {
    pub fn settle(&self, session: &mut Session, step: &Step) {
        let absences = self.absences().clone();
        if !self.is_real() || absences.paused.or(absences.unnoticed).is_some() {
            return;
        }
        match step.verb.as_str() {
            "init" | "commit" | "abort" | "resume" | "expire-transaction" => {
                let concerned = |name: &String| step.verb == "resume" || *name == step.words[0];
                let producers = session.producers.clone().into_iter();
                for (_, producer) in producers.filter(|(name, _)| concerned(name)) {
                    if let Some(id) = producer.transactional_id.filter(|id| !id.is_empty()) {
                        self.await_markers(session, &format!("describe-transactions !{id}"));
                    }
                }
            }
            "topic"
            | "create-topics"
            | "create-partitions"
            | "delete-topics"
            | "alter-configs"
            | "incremental-alter-configs"
            | "alter-quotas"
            | "allow"
            | "deny"
            | "create-acls"
            | "delete-acls"
            | "reassign"
            | "list-reassignments"
            | "elect-leaders"
            | "elect"
            | "shrink-isr" => self.await_metadata(session),
            _ => {}
        }
    }

    pub fn settle_shares(&self, session: &mut Session, step: &Step, answer: &str) {
        match step.verb.as_str() {
            // One that fails or leaves has no interval, and sets nothing going.
            "share-heartbeat" if self.is_real() && !answer.contains("interval_ms=0") => {
                self.await_initialization(session, &step.words[0]);
            }
            "share-fetch" | "share-ack" if step.get("epoch") == Some("-1") => {
                self.await_share_state(session, &step.words[0]);
            }
            _ => {}
        }
    }

    /// Until the group has state for each partition that a member subscribes to.
    fn await_initialization(&self, session: &mut Session, group: &str) {
        let members = session.ask(&format!("share-describe {group}"));
        let lists = members.split("subscribed_topic_names=[").skip(1);
        for topic in lists.flat_map(|rest| rest.split(']').next().unwrap().split(' ')) {
            let count = session
                .ask(&format!("metadata {topic}"))
                .matches("replica_nodes")
                .count();
            let started = Instant::now();
            loop {
                let offsets = session.ask(&format!("share-offsets {group}"));
                let own = offsets.split_once(&format!("topic_name={topic} "));
                let own = own.map_or("", |(_, rest)| rest.split_inclusive("}}").next().unwrap());
                if own.matches('{').count() >= count {
                    break;
                }
                assert!(
                    self.wait_to_retry(started.elapsed(), false),
                    "still {offsets}"
                );
            }
        }
    }

    /// The records of a closed session are free once that is stored. These reads queue behind the write.
    pub fn await_share_state(&self, session: &mut Session, group: &str) {
        for _ in 0..if self.is_real() { 3 } else { 0 } {
            session.ask(&format!("share-offsets {group}"));
        }
    }

    /// Asks until the answer names no transaction that is being completed.
    fn await_markers(&self, session: &mut Session, question: &str) {
        let started = Instant::now();
        let may_wait = !self.absences().stopped.is_empty();
        while session.ask(question).contains("Prepare")
            && !(may_wait && started.elapsed() > MARKERS)
        {
            assert!(
                self.wait_to_retry(started.elapsed(), false),
                "markers are missing"
            );
        }
    }

    /// A broker shows a metadata change just before it acts on it, so once it shows the next
    /// change it has acted on all before. A group's config serves as that next change.
    fn await_metadata(&self, session: &mut Session) {
        static CHANGES: AtomicU32 = AtomicU32::new(0);
        const KEY: &str = "consumer.session.timeout.ms";
        // Listings leave out a name that starts as Kafka's own do.
        let group = format!("!__{}barrier", session.prefix);
        for _ in 0..2 {
            let value = 46_000 + CHANGES.fetch_add(1, Ordering::Relaxed) % 10_000;
            session.ask(&format!(
                "incremental-alter-configs {group} type=32 {KEY}={value}"
            ));
            for broker in self.present() {
                session.ask(&format!(
                    "describe-configs {group} type=32 keys={KEY} broker={broker} until={value}"
                ));
            }
        }
    }

    fn metadata(&self, broker: usize) -> MetadataResponse {
        let mut client = Client::connect(&self.addresses[broker - 1]).unwrap();
        let request = MetadataRequest::default().with_topics(None);
        client.call(12, &request).unwrap()
    }

    /// Whether this broker knows who runs, and sees every running replica of a partition with a leader in sync.
    fn is_calm(&self, broker: usize) -> bool {
        let present = BTreeSet::from_iter(self.present().into_iter().map(|id| id as i32));
        let metadata = self.metadata(broker);
        let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
        BTreeSet::from_iter(metadata.brokers.iter().map(|it| it.node_id.0)) == present
            && partitions.all(|partition| {
                let running = partition
                    .replica_nodes
                    .iter()
                    .filter(|id| present.contains(&id.0));
                partition.leader_id.0 == -1 || running.count() == partition.isr_nodes.len()
            })
    }

    pub fn await_followers(&self) {
        if self.is_real() {
            thread::sleep(REPLICATION);
        }
    }

    pub fn await_replicas(&self, session: &mut Session) {
        let started = Instant::now();
        for _ in 0..2 {
            while !self.present().into_iter().all(|id| self.is_calm(id)) {
                assert!(
                    self.wait_to_retry(started.elapsed(), false),
                    "replicas are out of sync"
                );
            }
            self.await_metadata(session);
        }
        self.await_followers();
    }

    /// Until it has loaded its coordinators, and has a block of producer ids.
    pub fn await_loading(&self, session: &mut Session, broker: usize) {
        for request in ["list-groups", "list-transactions", "init q id=null"] {
            session.ask(&format!("{request} broker={broker} until=!Coordinator"));
        }
    }

    /// After a broker or a coordinator has come or gone.
    pub fn await_recovery(&self, session: &mut Session) {
        let absences = self.absences().clone();
        if !self.is_real()
            || absences.paused.or(absences.unnoticed).is_some()
            || self.present().is_empty()
        {
            return;
        }
        self.await_replicas(session);
        for broker in self.present() {
            self.await_loading(session, broker);
            let question = format!(
                "list-transactions broker={broker} states=PrepareCommit,PrepareAbort +everyones"
            );
            self.await_markers(session, &question);
        }
        self.await_followers();
    }
}
