//! The steps of a case that are no request.

use klamm::Action;

use crate::script::Step;
use crate::session::Session;
use crate::target::{Handle, Target};

impl Target {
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
        let paused = self.absences().paused;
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
                let probe = match (step.get("from"), paused) {
                    // For a new leader that is paused itself, and cannot be asked.
                    (Some(old), _) => format!("list-offsets {word} broker={old} until=NotLeader"),
                    (_, Some(_)) => {
                        format!("offset-for-leader-epoch {word} broker={leader} until=!Not")
                    }
                    _ => format!("list-offsets {word} broker={leader} until=!Not"),
                };
                let steps = vec![
                    format!("reassign {word} replicas={}", argument("replicas")),
                    format!("elect-leaders {word}"),
                    probe,
                ];
                (format!("elect-leader {partition} broker={leader}"), steps)
            }
            "elect-preferred" | "elect-unclean" => {
                self.hold_election(session, step, &name, index.parse().unwrap());
                return true;
            }
            "roll" | "compact" | "await-cleaner" => {
                self.clean(session, step);
                return true;
            }
            "disconnect" => {
                let member = argument("as");
                session.disconnect(member);
                // No session has this epoch, so the question changes nothing.
                session.ask(&format!(
                    "share-ack {word} as={member} epoch=999999 await=NotFound"
                ));
                self.await_share_state(session, word);
                return true;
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
            self.absences().paused = (verb == "pause").then(|| word.parse().unwrap());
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

    /// Kafka holds these elections only where they are needed, and can be won.
    fn hold_election(&self, session: &mut Session, step: &Step, topic: &str, index: i32) {
        let is_unclean = step.verb == "elect-unclean";
        let Handle::Klamm(cluster) = &self.handle else {
            let kind = u8::from(is_unclean);
            session.ask(&format!("elect-leaders {} type={kind}", step.words[0]));
            return self.await_replicas(session);
        };
        let state = cluster.state();
        let partition = state.partition(topic, index).unwrap();
        let brokers = Vec::from_iter(partition.replicas.iter().map(|it| it.broker));
        let election = Action::elect_leader().topic(topic).partition(index);
        if is_unclean && partition.leader.is_none() {
            if self
                .present()
                .iter()
                .any(|id| brokers.contains(&(*id as i32)))
            {
                cluster.act(election.unclean(true)).unwrap();
            }
        } else if !is_unclean
            && partition.leader != Some(brokers[0])
            && partition.isr.contains(&brokers[0])
        {
            cluster.act(election.broker(brokers[0])).unwrap();
        }
    }
}
