//! One run of a case: its connections, and what its producers and members have been told.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::protocol::{Request, StrBytes};
use uuid::Uuid;

use crate::render::{NO_UUID, Renderer};
use crate::script::{Step, Variant, expand};
use crate::support::batch::Batch;
use crate::support::client::Client;
use crate::support::wire::{self, text};
use crate::target::Target;
use crate::tree::Node;
use crate::verbs::{self, shares};

/// How long before a run its time `T` lies, which tells its timestamps from the broker's.
pub const AGE_MS: i64 = 600_000;
const CORRELATION_ID: i32 = 7;

#[derive(Clone)]
pub struct Producer {
    pub transactional_id: Option<String>,
    pub id: i64,
    pub epoch: i16,
    /// The batches that each partition has accepted.
    pub accepted: BTreeMap<String, Vec<Batch>>,
}

#[derive(Clone, Default)]
pub struct Member {
    pub id: String,
    pub generation: i32,
    /// What the consumer protocol last assigned to it: topic ids, each with its partitions.
    pub assignment: Vec<(Uuid, Vec<i32>)>,
    /// What its last sync brought.
    pub synced: Bytes,
}

/// A request that is ready to send.
pub struct Call {
    /// With its length prefix.
    pub bytes: Vec<u8>,
    /// None if no response is due.
    pub decode: Option<Box<dyn Fn(Bytes) -> Node + Send>>,
    /// The key type and key, if a coordinator serves the request.
    pub coordinator: Option<(i8, String)>,
    /// The API and version, if the broker will check the request with a transaction coordinator.
    pub transactional: Option<(i16, i16)>,
    /// The producer, partition and batch of each write.
    pub writes: Vec<(String, String, Batch)>,
}

impl Call {
    pub fn new<R: Request<Response: std::fmt::Debug>>(
        step: &Step,
        version: i16,
        request: R,
    ) -> Self {
        let client_id = step.get("as").unwrap_or("case");
        let mut frame = wire::encode(&request, version, CORRELATION_ID, client_id).to_vec();
        frame.resize(frame.len() + step.or("padding", 0), 0);
        let decode = move |frame| {
            let (correlation_id, response) = wire::decode::<R>(frame, version);
            assert_eq!(correlation_id, CORRELATION_ID);
            Node::of(&response)
        };
        let bytes = [&(frame.len() as i32).to_be_bytes(), &frame[..]].concat();
        Self {
            transactional: step.get("by").map(|_| (R::KEY, version)),
            ..Self::raw(bytes, decode)
        }
    }

    pub fn raw(bytes: Vec<u8>, decode: impl Fn(Bytes) -> Node + Send + 'static) -> Self {
        Self {
            bytes,
            decode: Some(Box::new(decode)),
            coordinator: None,
            transactional: None,
            writes: Vec::new(),
        }
    }

    pub fn to(self, key_type: i8, key: Option<&str>) -> Self {
        Self {
            coordinator: key.map(|key| (key_type, key.to_owned())),
            ..self
        }
    }
}

pub struct Session<'a> {
    pub target: &'a Target,
    /// Starts every name, so that runs can share a cluster.
    pub prefix: String,
    pub time: i64,
    pub producers: BTreeMap<String, Producer>,
    pub members: BTreeMap<String, Member>,
    pub shares: shares::ShareSessions,
    /// Numbers the values of records.
    pub written: u32,
    variant: &'a Variant,
    topic_ids: BTreeMap<String, Uuid>,
    /// What stands in answers for the ids and ports that a broker chose.
    aliases: BTreeMap<String, String>,
    /// By broker, member and user.
    connections: BTreeMap<(usize, String, Option<String>), Client>,
    /// Requests sent with `later=NAME`.
    pending: BTreeMap<String, (Step, Call, Client)>,
}

pub fn is_prefixed(name: &str) -> bool {
    name.len() >= 10 && name.starts_with('k') && u32::from_str_radix(&name[1..9], 16).is_ok()
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

impl<'a> Session<'a> {
    pub fn new(target: &'a Target, variant: &'a Variant) -> Self {
        static RUNS: LazyLock<AtomicU32> =
            LazyLock::new(|| AtomicU32::new((now_ms() as u32).wrapping_mul(16)));
        let ports = target.addresses.iter().zip(1..).map(|(address, id)| {
            (
                format!("port {}", address.rsplit(':').next().unwrap()),
                format!("port-of-{id}"),
            )
        });
        Self {
            target,
            prefix: format!("k{:08x}-", RUNS.fetch_add(1, Ordering::Relaxed)),
            time: now_ms() - AGE_MS,
            producers: BTreeMap::new(),
            members: BTreeMap::new(),
            shares: BTreeMap::new(),
            written: 0,
            variant,
            topic_ids: BTreeMap::new(),
            aliases: ports.collect(),
            connections: BTreeMap::new(),
            pending: BTreeMap::new(),
        }
    }

    /// Runs a step of a case, and waits for what it set going.
    pub fn run(&mut self, line: &str) -> String {
        let (target, step) = (self.target, Step::parse(line, self.variant));
        if target.act(self, &step) {
            return "done".to_owned();
        }
        let answer = self.ask_as(line, self.variant);
        target.settle(self, &step);
        target.settle_shares(self, &step, &answer);
        answer
    }

    /// After a broker has gone. The requests that wait keep their connections, and so do share sessions elsewhere.
    pub fn reconnect(&mut self) {
        let stopped = self.target.absences().stopped.clone();
        self.connections.retain(|(broker, member, _), _| {
            !stopped.contains(broker) && self.shares.contains_key(&(*broker, member.clone()))
        });
    }

    pub fn disconnect(&mut self, member: &str) {
        self.connections.retain(|(_, name, _), _| name != member);
        self.pending
            .retain(|_, (step, ..)| step.get("as") != Some(member));
    }

    /// Runs a step of the harness's own, at the newest version.
    pub fn ask(&mut self, line: &str) -> String {
        self.ask_as(line, &Variant::new())
    }

    fn ask_as(&mut self, line: &str, variant: &Variant) -> String {
        let started = Instant::now();
        loop {
            let step = Step::parse(line, variant);
            let takes_time = step.get("await").is_some();
            let until = step.get("until").or(step.get("await")).map(String::from);
            let answer = self.attempt(step);
            let reached = until.is_none_or(|wanted| match wanted.strip_prefix('!') {
                Some(unwanted) => !answer.contains(unwanted),
                None => answer.contains(&wanted),
            });
            if reached {
                return answer;
            }
            let racing = takes_time || !self.pending.is_empty();
            assert!(
                self.target.wait_to_retry(started.elapsed(), racing),
                "still {answer}"
            );
        }
    }

    fn attempt(&mut self, step: Step) -> String {
        if step.verb == "answer" {
            let (step, call, mut client) = self
                .pending
                .remove(&step.words[0])
                .expect("a step with `later`");
            let answer = self.read(&step, &call, &mut client);
            // A share session would end with its connection.
            if step.verb == "share-fetch" && answer.is_ok() {
                let key = self.connection(&step, &call);
                self.connections.insert(key, client);
            }
            return answer.unwrap_or_else(lost);
        }
        if step.verb == "collect" {
            return self.collect();
        }
        if let Some(name) = step.get("give_up") {
            self.pending.remove(name);
        }
        let call = verbs::build(self, &step);
        let key = self.connection(&step, &call);
        let Some(mut client) = self
            .connections
            .remove(&key)
            .or_else(|| Some(self.target.log_in(key.2.as_ref()?)))
            .or_else(|| self.connect(key.0))
        else {
            return "refused".to_owned();
        };
        if let Some(copies) = step.get("hang_up_after") {
            let requests = call.bytes.repeat(copies.parse().unwrap());
            client.stream.write_all(&requests).unwrap();
            return "sent".to_owned();
        }
        let _turn = call
            .transactional
            .map(|(api, version)| self.target.turn_to_verify(api, version));
        // `repeat=N` sends the request N times, and shows the last answer.
        for earlier in vec![&call.bytes[..]; step.or("repeat", 1) - 1].chunks(500) {
            client.stream.write_all(&earlier.concat()).unwrap();
            earlier
                .iter()
                .for_each(|_| drop(client.receive_frame().unwrap()));
        }
        let sent = client.stream.write_all(&call.bytes);
        if let Some(name) = step.get("later").map(String::from) {
            self.pending.insert(name, (step, call, client));
            if self.target.can_fail {
                // A round trip behind it, so that it has arrived before any failure.
                self.connect(key.0);
            }
            return "sent".to_owned();
        }
        let answer = sent.and_then(|()| self.read(&step, &call, &mut client));
        if answer.is_ok() {
            self.connections.insert(key, client);
        }
        answer.unwrap_or_else(lost)
    }

    fn connection(&mut self, step: &Step, call: &Call) -> (usize, String, Option<String>) {
        (
            self.route(step, call),
            step.get("as").unwrap_or_default().to_owned(),
            step.get("user").map(String::from),
        )
    }

    fn connect(&self, broker: usize) -> Option<Client> {
        let mut client = Client::connect(&self.target.addresses[broker - 1]).ok()?;
        if self.target.can_fail {
            // Once it is accepted, its next request cannot be overtaken by a later one on another connection.
            client.call(0, &ApiVersionsRequest::default()).ok()?;
        }
        Some(client)
    }

    /// The answers that have come to requests of groups that were sent with `later`.
    fn collect(&mut self) -> String {
        if self.pending.is_empty() {
            return "none".to_owned();
        }
        // The coordinator answers in order, and some answers wait for a write of its own.
        for _ in 0..3 {
            self.ask("offset-commit barrier t/0");
        }
        let has_come = |client: &Client| {
            client.stream.set_nonblocking(true).unwrap();
            let peeked = client.stream.peek(&mut [0]);
            client.stream.set_nonblocking(false).unwrap();
            !peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        };
        let names = Vec::from_iter(self.pending.keys().cloned());
        let answers = names
            .into_iter()
            .map(|name| match has_come(&self.pending[&name].2) {
                true => format!("{name}: {}", self.ask(&format!("answer {name}"))),
                false => format!("{name} waits"),
            });
        Vec::from_iter(answers).join("; ")
    }

    fn read(&mut self, step: &Step, call: &Call, client: &mut Client) -> io::Result<String> {
        let Some(decode) = &call.decode else {
            return Ok("sent".to_owned());
        };
        let response = decode(client.receive_frame()?);
        self.learn_ids(step, &response);
        self.learn(step, call, &response);
        let answer = Renderer::new(self, step).line(&response);
        step.assert_all_read();
        Ok(answer)
    }

    /// The coordinator or else the first broker that is there, unless `broker` gives an id, `other` than the
    /// coordinator, or the `leader` of the first partition.
    fn route(&mut self, step: &Step, call: &Call) -> usize {
        let brokers = self.target.addresses.len();
        let wanted = step.get("broker");
        let partition = step.words.first().and_then(|word| word.split_once('/'));
        let usual = match (&call.coordinator, partition) {
            (Some((key_type, key)), _) if brokers > 1 => {
                let answer = self.ask(&format!("find-coordinator !{key} type={key_type}"));
                (1..=brokers).find(|id| answer.contains(&format!("node_id={id}")))
            }
            (None, Some((topic, index))) if wanted == Some("leader") => {
                let answer = self.ask(&format!("metadata {topic}"));
                (1..=brokers).find(|id| answer.contains(&format!("{{{index} leader_id={id}")))
            }
            _ => None,
        };
        let usual = usual
            .or(self.target.present().first().copied())
            .unwrap_or(1);
        match wanted {
            Some("other") => usual % 2 + 1,
            Some("leader") => usual,
            _ => step.or("broker", usual),
        }
    }

    /// Takes from a response what a client would.
    fn learn(&mut self, step: &Step, call: &Call, response: &Node) {
        let number = |name| {
            response
                .find(name)
                .and_then(|value| value.parse::<i64>().ok())
        };
        let succeeded = number("error_code") == Some(0);
        match step.verb.as_str() {
            "init" | "commit" | "abort" if succeeded && number("producer_id") >= Some(0) => {
                let producer = self.producers.get_mut(&step.words[0]).unwrap();
                producer.id = number("producer_id").unwrap();
                producer.epoch = number("producer_epoch").unwrap() as i16;
                let id = producer.id;
                self.bind(format!("producer_id {id}"), &step.words[0]);
            }
            "produce" if succeeded => {
                for (producer, partition, batch) in call.writes.clone() {
                    self.producers
                        .get_mut(&producer)
                        .unwrap()
                        .accepted
                        .entry(partition)
                        .or_default()
                        .push(batch);
                }
            }
            "heartbeat" if step.flag("as_client") && number("error_code") == Some(25) => {
                self.members.remove(step.get("as").expect("as=MEMBER"));
            }
            "sync" if succeeded => {
                let member = step.get("as").and_then(|name| self.members.get_mut(name));
                if let (Some(member), Node::Struct(fields)) = (member, response) {
                    for (_, value) in fields {
                        if let Node::Bytes(assignment) = value {
                            member.synced = assignment.clone().into();
                        }
                    }
                }
            }
            "share-fetch" | "share-ack" => shares::learn(&mut self.shares, step, response),
            "join" | "consumer-heartbeat" | "share-heartbeat" => {
                // With `+as_client`, it forgets an id that it is told is unknown.
                let forgets = step.flag("as_client");
                let name = step.get("as").expect("as=MEMBER");
                let id = response
                    .find("member_id")
                    .filter(|id| !["", "None"].contains(id));
                if let Some(id) = id.filter(|_| succeeded || number("error_code") == Some(79)) {
                    let generation =
                        number("generation_id").or(number("member_epoch")).unwrap() as i32;
                    let member = self.members.entry(name.to_owned()).or_default();
                    member.id = id.to_owned();
                    member.generation = generation;
                    if let Some(topics) = response.list("topic_partitions") {
                        member.assignment = topics.iter().map(assigned).collect();
                    }
                    // A consumer group's ids have no part that tells whose they are.
                    if step.verb != "join" || id.len() < 36 {
                        self.bind(id.to_owned(), name);
                    }
                } else if forgets && number("error_code") == Some(25) {
                    self.members.remove(name);
                }
            }
            _ => {}
        }
    }

    fn learn_ids(&mut self, step: &Step, node: &Node) {
        match node {
            Node::List(items) => items.iter().for_each(|item| self.learn_ids(step, item)),
            Node::Struct(fields)
                if ["create-topics", "topic", "metadata"].contains(&step.verb.as_str()) =>
            {
                let name = node
                    .find("name")
                    .and_then(|name| name.strip_prefix(&self.prefix));
                match (name, fields.iter().find(|(key, _)| key == "topic_id")) {
                    (Some(name), Some((_, Node::Atom(id)))) if id != NO_UUID => {
                        self.topic_ids.insert(name.to_owned(), id.parse().unwrap());
                        self.bind(id.clone(), name);
                    }
                    _ => fields
                        .iter()
                        .for_each(|(_, value)| self.learn_ids(step, value)),
                }
            }
            _ => {}
        }
    }

    /// A second id under one name, such as that of a recreated topic, shows as `name'`.
    fn bind(&mut self, id: String, name: &str) {
        let mut alias = name.to_owned();
        while self.aliases.values().any(|taken| *taken == alias) {
            alias.push('\'');
        }
        self.aliases.entry(id).or_insert(alias);
    }

    pub fn alias(&self, value: &str) -> String {
        if let Some(alias) = self.aliases.get(value) {
            return alias.clone();
        }
        // A classic member's id is its client's or instance's, then a UUID.
        match value.split_at_checked(value.len().saturating_sub(36)) {
            Some((start, uuid)) if uuid.len() == 36 && uuid.parse::<Uuid>().is_ok() => {
                format!("{start}*")
            }
            _ => value
                .trim_start_matches("port ")
                .trim_start_matches("producer_id ")
                .to_owned(),
        }
    }

    /// A topic's, group's or transaction's name in this run. `!name` is taken as it stands.
    pub fn full_name(&self, word: &str) -> Option<String> {
        match word.strip_prefix('!') {
            Some(literal) => expand(literal),
            None => expand(word).map(|name| format!("{}{name}", self.prefix)),
        }
    }

    pub fn name<T: From<StrBytes>>(&self, word: &str) -> T {
        text(&self.full_name(word).expect("a name that is not null"))
    }

    /// A topic that was never created gets an id that no broker knows.
    pub fn topic_id(&mut self, topic: &str) -> Uuid {
        let invented = Uuid::from_u64_pair(0x1234, crc32c::crc32c(topic.as_bytes()).into());
        let id = *self.topic_ids.entry(topic.to_owned()).or_insert(invented);
        self.bind(id.to_string(), topic);
        id
    }

    /// A producer as it would send now, but for the step's `id`, `pid` (whose to use) and `epoch`.
    /// One that never ran `init` has an id that no broker issued.
    pub fn producer(&mut self, name: &str, step: &Step) -> Producer {
        if !self.producers.contains_key(name) {
            let id =
                (1 << 40) + i64::from(crc32c::crc32c(self.full_name(name).unwrap().as_bytes()));
            let transactional_id = self.full_name(step.get("id").unwrap_or(name));
            let producer = Producer {
                transactional_id,
                id,
                epoch: 0,
                accepted: BTreeMap::new(),
            };
            self.producers.insert(name.to_owned(), producer);
            if step.verb != "init" {
                self.bind(format!("producer_id {id}"), name);
            }
        }
        let mut producer = self.producers[name].clone();
        if let Some(id) = step.get("id") {
            producer.transactional_id = self.full_name(id);
        }
        if let Some(other) = step.get("pid") {
            producer.id = other.parse().unwrap_or_else(|_| self.producers[other].id);
        }
        producer.epoch = relative(step.get("epoch"), producer.epoch.into()) as i16;
        producer
    }
}

fn assigned(topic: &Node) -> (Uuid, Vec<i32>) {
    let indexes = topic.list("partitions").unwrap().iter();
    let indexes = indexes.map(|index| index.scalar().unwrap().parse().unwrap());
    (
        topic.find("topic_id").unwrap().parse().unwrap(),
        indexes.collect(),
    )
}

/// A number, or `own-1` or `own+2`, counted from what the client holds.
pub fn relative(argument: Option<&str>, own: i32) -> i32 {
    let Some(argument) = argument else { return own };
    match argument.strip_prefix("own") {
        Some(change) => own.wrapping_add(change.parse().expect("own+N or own-N")),
        None => argument.parse().expect("a number"),
    }
}

fn lost(error: io::Error) -> String {
    assert!(
        !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut),
        "no response"
    );
    "closed".to_owned()
}
