//! Draws fault rules and actions, as WORDS. Many of the actions do not fit the state, and must be refused.

use fastrand::Rng;
use klamm::internals::Core;
use klamm::{Action, State};

use crate::world::{Setup, pick};

pub const EFFECTS: &str = "drop-request drop-response hold-request delay-request delay-response error error-after-apply crash-broker observe";
/// All but those that strike a supervised process. Those that stand twice come up twice as often.
pub const ACTIONS: &str = "create-topic stop-broker start-broker start-broker pause-follower pause-follower resume-follower \
    step-follower step-follower set-isr elect-leader elect-leader elect-leader move-coordinator hold-markers release-markers release \
    expire-transaction expire-members rebalance forget-producers remove-leader restore-leaders restore-leaders";

const MAX_RULES: usize = 4;

pub struct Chaos {
    setup: Setup,
    rng: Rng,
    /// Each id, with whether it holds requests.
    rules: Vec<(u64, bool)>,
}

impl Chaos {
    pub fn new(setup: Setup, rng: Rng) -> Self {
        Self {
            setup,
            rng,
            rules: Vec::new(),
        }
    }

    fn one_of(&mut self, words: &'static str) -> &'static str {
        pick(&mut self.rng, &words.split_whitespace().collect::<Vec<_>>())
    }

    fn sometimes(&mut self, words: String) -> String {
        if self.rng.u8(..3) == 0 {
            words
        } else {
            String::new()
        }
    }

    pub fn remove_rules(&mut self, core: &mut Core) {
        for (id, _) in self.rules.drain(..) {
            core.remove_fault(id).unwrap();
        }
    }

    pub fn change_rules(&mut self, core: &mut Core, state: &State) {
        if self.rules.len() == MAX_RULES {
            core.remove_fault(self.rules.remove(0).0).unwrap();
        }
        let effect = self.one_of(EFFECTS);
        let ms = pick(&mut self.rng, &[1, 50, 800]);
        let own = match effect {
            "error" | "error-after-apply" => format!(
                "error={}",
                self.one_of("REQUEST_TIMED_OUT NOT_COORDINATOR NOT_LEADER_OR_FOLLOWER")
            ),
            "delay-request" | "delay-response" => format!("ms={ms}"),
            "crash-broker" => format!("down_ms={ms} {}", self.sometimes(format!("ms={ms}"))),
            "observe" => String::new(),
            _ => format!(
                "hang={} {}",
                self.rng.bool(),
                self.sometimes(format!("ms={ms}"))
            ),
        };
        let selector = match effect {
            "error" | "error-after-apply" => self.one_of("skip=0 topic=t0 partition=1"),
            _ => self.one_of("skip=1 api=Produce api=Produce api=EndTxn api=InitProducerId api=Fetch transactional_id=x0 broker=1"),
        };
        let schedule = self.one_of("times=1 times=3 probability=0.5");
        let then = match self.rng.u8(..6) {
            // These take their fields from the request.
            0 => format!(
                "then={}",
                self.one_of("stop-broker pause-follower hold-markers move-coordinator")
            ),
            2 if effect == "hold-request" => "then=release".into(),
            1 if selector == "api=Produce" => "then=elect-leader".into(),
            _ => String::new(),
        };
        let mut fault: klamm::Fault = format!("{effect} {own} {selector} {schedule} {then}")
            .parse()
            .unwrap();
        while self.rng.u8(..4) == 0 {
            fault = fault.then(self.action(state));
        }
        self.rules
            .push((core.add_fault(fault).unwrap(), effect == "hold-request"));
    }

    /// Any replica takes over a partition, and most of the others keep the logs that they have.
    pub fn turn(&mut self, state: &State) -> Vec<Action> {
        let partition = pick(&mut self.rng, &state.partitions);
        let successor = pick(&mut self.rng, &partition.replicas).broker;
        let mut actions = Vec::new();
        for replica in &partition.replicas {
            let verb = if self.rng.u8(..10) == 0 {
                "resume"
            } else {
                "pause"
            };
            actions.push(format!("{verb}-follower broker={}", replica.broker));
        }
        actions.push(format!("elect-leader broker={successor} unclean=true"));
        actions.push(format!("set-isr isr={successor}"));
        let place = format!(
            "topic={} partition={}",
            partition.topic, partition.partition
        );
        let parse = |action| format!("{action} {place}").parse().unwrap();
        actions.into_iter().map(parse).collect()
    }

    pub fn action(&mut self, state: &State) -> Action {
        let partition = &state.partitions[self.rng.usize(..state.partitions.len())];
        let place = format!(
            "topic={} partition={}",
            partition.topic, partition.partition
        );
        let replica = partition.replicas[self.rng.usize(..partition.replicas.len())].broker;
        let id = format!("transactional_id=x{}", self.rng.u8(..2));
        let verb = self.one_of(ACTIONS);
        let fields = match verb {
            "create-topic" => "topic=t1".into(),
            "stop-broker" => {
                let failover =
                    self.one_of("failover=true failover=true failover=false failover_ms=400");
                format!("broker={replica} {failover} unclean={}", self.rng.bool())
            }
            "start-broker" => {
                let stopped = state.brokers.iter().find(|broker| !broker.running);
                format!("broker={}", stopped.map_or(replica, |broker| broker.id))
            }
            "pause-follower" | "resume-follower" => {
                format!("broker={replica} {}", self.sometimes(place))
            }
            "step-follower" => {
                let paused = partition
                    .replicas
                    .iter()
                    .find(|replica| replica.paused && self.rng.bool());
                format!(
                    "{place} broker={}",
                    paused.map_or(replica, |paused| paused.broker)
                )
            }
            "set-isr" => {
                let brokers = partition.replicas.iter().map(|replica| replica.broker);
                let isr = brokers.filter(|broker| {
                    *broker == replica || Some(*broker) == partition.leader || self.rng.bool()
                });
                format!(
                    "{place} isr={}",
                    isr.map(|broker| broker.to_string())
                        .collect::<Vec<_>>()
                        .join(",")
                )
            }
            "elect-leader" => format!(
                "{place} broker={replica} unclean={}",
                self.setup.unclean && self.rng.bool()
            ),
            "move-coordinator" if self.rng.bool() => format!("group=g{}", self.rng.u8(3..6)),
            "move-coordinator" | "hold-markers" | "expire-transaction" => id,
            "release-markers" => self.sometimes(id),
            "release" => {
                let holder = self.rules.iter().find(|(_, holds)| *holds);
                format!("fault={}", holder.map_or(1, |(id, _)| *id))
            }
            "expire-members" | "rebalance" => "group=members".into(),
            "remove-leader" => place,
            "restore-leaders" => String::new(),
            "forget-producers" if self.setup.forgets => place,
            _ => return self.action(state),
        };
        format!("{verb} {fields}").parse().unwrap()
    }
}
