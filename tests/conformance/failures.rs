//! The steps that strike a whole cluster: a broker or the coordinators go, or come back.

use klamm::Action;

use crate::script::Step;
use crate::session::Session;
use crate::target::{Handle, INTERNAL_TOPICS, Target, run_script};

const VERBS: [&str; 7] = [
    "kill",
    "notice",
    "shut-down",
    "restart",
    "move-coordinators",
    "pause",
    "resume",
];

pub fn is_failure(line: &str) -> bool {
    VERBS.contains(&line.split(' ').next().unwrap())
}

impl Target {
    pub fn strike(&self, session: &mut Session, step: &Step) {
        let broker: usize = step.words[0].parse().expect("a broker");
        self.await_followers();
        match step.verb.as_str() {
            "move-coordinators" => self.move_coordinators(session, broker),
            "pause" | "resume" => drop(self.act(session, step)),
            verb => self.stop_or_start(verb, broker, step.flag("unnoticed")),
        }
        session.reconnect();
        self.await_recovery(session);
    }

    fn stop_or_start(&self, verb: &str, broker: usize, is_unnoticed: bool) {
        match &self.handle {
            // Its session with the controller runs out by itself.
            Handle::Kafka(_) if verb == "notice" => {}
            Handle::Kafka(folder) => {
                run_script(
                    "tests/kafka/broker",
                    &[verb, folder.to_str().unwrap(), &broker.to_string()],
                );
            }
            Handle::Klamm(cluster) => {
                let action = match verb {
                    "restart" => Action::start_broker(),
                    "kill" => Action::stop_broker().unclean(true).failover(!is_unnoticed),
                    _ => Action::stop_broker(),
                };
                cluster.act(action.broker(broker as i32)).unwrap();
            }
        }
        let mut absences = self.absences();
        absences.unnoticed = is_unnoticed.then_some(broker);
        match verb {
            "restart" => absences.stopped.remove(&broker),
            _ => absences.stopped.insert(broker),
        };
    }

    /// All of them, since Kafka has one of each kind here. The next broker round the ring would follow.
    pub fn move_coordinators(&self, session: &mut Session, broker: usize) {
        let Handle::Klamm(cluster) = &self.handle else {
            let replicas = [0, 1, 2].map(|step| ((broker + step - 1) % 3 + 1).to_string());
            for topic in INTERNAL_TOPICS {
                session.ask(&format!(
                    "reassign !{topic}/0 replicas={}",
                    replicas.join(":")
                ));
                session.ask(&format!("elect-leaders !{topic}/0"));
            }
            return self.await_recovery(session);
        };
        // Fifty letters in a row hash to the fifty partitions.
        for id in ('0'..).take(50) {
            let action = Action::move_coordinator().broker(broker as i32);
            cluster.act(action.clone().group(id)).unwrap();
            cluster.act(action.transactional_id(id)).unwrap();
        }
    }
}
