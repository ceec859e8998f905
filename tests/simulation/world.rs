//! One run: a cluster drawn from the seed, its clients, and the clock.

use bytes::Bytes;
use fastrand::Rng;
use klamm::internals::{Core, Received};
use klamm::{Action, Cluster, Event, FindingKind, Timing};

use crate::admin;
use crate::chaos::Chaos;
use crate::checker::Checker;
use crate::clients::{Client, Role};

pub const TRANSACTION_TIMEOUT_MS: i32 = 5000;
/// From this seed on, replicas take turns to lead, and seldom copy from each other.
pub const FIRST_DIVERGING_SEED: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub seed: u64,
    pub brokers: i32,
    pub replicas: i32,
    pub min_isr: i32,
    pub v2: bool,
    pub verification: bool,
    /// Each of these weakens a guarantee, so most runs go without.
    pub unclean: bool,
    pub forgets: bool,
    pub deletes: bool,
    pub reassigns: bool,
    pub diverges: bool,
}

pub struct World {
    pub checker: Checker,
    pub replies: Vec<Bytes>,
    /// How much of the trace a failure prints.
    pub shown_events: usize,
    setup: Setup,
    core: Core,
    chaos: Chaos,
    clients: Vec<Client>,
    rng: Rng,
    now: i64,
}

pub fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let diverges = seed >= FIRST_DIVERGING_SEED;
        let replicas = pick(&mut rng, &[1, 2, 2, 3, 3, 3, 4, 5]);
        let most_min_isr = if diverges { 1 } else { replicas / 2 + 1 };
        let setup = Setup {
            seed,
            brokers: rng.i32(replicas..=5),
            replicas,
            min_isr: rng.i32(1..=most_min_isr),
            v2: rng.u8(..3) > 0,
            verification: rng.u8(..5) > 0,
            unclean: rng.u8(..4) == 0 || diverges,
            forgets: rng.u8(..5) == 0,
            deletes: rng.bool(),
            reassigns: seed.is_multiple_of(3),
            diverges,
        };
        let builder = Cluster::builder()
            .seed(seed)
            .brokers(setup.brokers)
            .set("default.replication.factor", replicas)
            .set("min.insync.replicas", setup.min_isr)
            .set("transaction.version", if setup.v2 { 2 } else { 1 })
            .set(
                "transaction.partition.verification.enable",
                setup.verification,
            )
            .set(
                "unclean.leader.election.enable",
                setup.unclean && rng.bool(),
            )
            .set("replica.lag.time.max.ms", pick(&mut rng, &[300, 3000]))
            .set(
                "leader.imbalance.check.interval.seconds",
                pick(&mut rng, &[2, 300]),
            )
            .set("transaction.state.log.min.isr", pick(&mut rng, &[1, 1, 2]))
            .timing(pick(
                &mut rng,
                &[Timing::Prompt, Timing::Prompt, Timing::Kafka],
            ))
            .topic("t0", 2);
        // Two clients share an id, and so keep fencing each other.
        let v2 = [setup.v2, setup.v2 && rng.bool()];
        let transactional = |id: usize| Role::Transactional { id, v2: v2[id] };
        let roles = [
            Role::Plain,
            Role::Idempotent,
            Role::Idempotent,
            transactional(0),
            transactional(1),
            transactional(1),
            Role::Consumer,
            Role::Member,
        ];
        let roles = roles
            .into_iter()
            .chain(setup.deletes.then_some(Role::Deleter));
        let now = 1_700_000_000_000;
        let core = Core::new(builder, now).unwrap();
        Self {
            checker: Checker::new(setup, &core),
            replies: Vec::new(),
            shown_events: 60,
            setup,
            core,
            chaos: Chaos::new(setup, rng.fork()),
            clients: (0..)
                .zip(roles)
                .map(|(index, role)| Client::new(index, role, rng.fork()))
                .collect(),
            rng,
            now,
        }
    }

    pub fn run(&mut self, steps: u64) {
        for _ in 0..steps {
            self.step();
            self.observe();
        }
        self.chaos.remove_rules(&mut self.core);
        // One time-out can lead to another.
        for _ in 0..3 {
            self.core.heal();
            self.observe();
            self.wait(2 * i64::from(TRANSACTION_TIMEOUT_MS));
            self.observe();
        }
        for client in &self.clients {
            assert!(!client.is_owed_a_reply(), "{:?} got no answer", client.role);
        }
        self.checker.check_at_rest();
        self.check_report();
    }

    /// The checker has found no guarantee broken, so neither may the report; and it must see the logs as they are.
    fn check_report(&self) {
        let report = self.core.report();
        let places = |kind| {
            let findings = report
                .findings
                .iter()
                .filter(move |finding| finding.kind == kind);
            findings.map(|finding| (finding.topic.as_deref(), finding.partition))
        };
        assert_eq!(places(FindingKind::BrokenInvariant).count(), 0, "{report}");
        for state in self.core.state().partitions {
            let place = (Some(state.topic.as_str()), Some(state.partition));
            let open = places(FindingKind::OpenTransaction).filter(|other| *other == place);
            assert_eq!(open.count(), state.open_transactions.len(), "{report}");
        }
        for lost in report
            .findings
            .iter()
            .filter(|finding| finding.kind == FindingKind::Lost)
        {
            // These clients go on after a refusal, and a partition that does not know them takes any sequence.
            let excused = ["acks=1", "late abort", "a producer that it does not know"]
                .iter()
                .any(|cause| lost.explanation.contains(cause));
            // They also repeat an aborted batch in their next transaction, which under V1 has the same epoch.
            let reused =
                !self.setup.v2 && lost.explanation.contains("as was its commit, but never");
            assert!(self.setup.unclean || excused || reused, "{lost}");
        }
    }

    pub fn trace(&self) -> Vec<Event> {
        self.core.trace(0).collect()
    }

    fn step(&mut self) {
        match self.rng.u8(..100) {
            ..6 if self.setup.reassigns => {
                admin::step(
                    &mut self.core,
                    &self.checker.state,
                    self.setup,
                    &mut self.rng,
                );
            }
            ..70 => {
                let client = self.rng.usize(..self.clients.len());
                self.clients[client].step(&mut self.core, &mut self.checker, self.now);
            }
            70..80 => {
                let most = pick(&mut self.rng, &[10, 100, 1000]);
                let ms = self.rng.i64(0..most);
                self.wait(ms);
            }
            80..84 => self.chaos.change_rules(&mut self.core, &self.checker.state),
            84.. if self.setup.diverges && self.rng.u8(..5) > 0 => {
                for action in self.chaos.turn(&self.checker.state) {
                    self.act(&action);
                    self.observe();
                }
            }
            84..98 => {
                let action = self.chaos.action(&self.checker.state);
                self.act(&action);
            }
            _ => self.core.heal(),
        }
    }

    fn wait(&mut self, ms: i64) {
        self.now += ms;
        self.core.advance(self.now);
    }

    fn act(&mut self, action: &Action) {
        if self.core.act(action).is_err() {
            let (before, after) = (&self.checker.state, self.core.state());
            let unchanged = before.partitions == after.partitions
                && before.transactions == after.transactions
                && before.brokers == after.brokers
                && self.core.trace(self.checker.seq).next().is_none();
            assert!(unchanged, "`{action}` was refused, yet changed something");
        }
    }

    fn observe(&mut self) {
        self.checker.check(&self.core);
        for (connection, received) in self.core.received().collect::<Vec<_>>() {
            if let Received::Reply(pieces) = &received {
                self.replies.extend(pieces.iter().cloned());
            }
            for client in &mut self.clients {
                client.receive(connection, &received, &mut self.checker);
            }
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let trace = self.trace();
            for event in &trace[trace.len().saturating_sub(self.shown_events)..] {
                eprintln!("{}", serde_json::to_string(event).unwrap());
            }
            eprintln!("seed {} failed: {:?}", self.setup.seed, self.setup);
        }
    }
}
