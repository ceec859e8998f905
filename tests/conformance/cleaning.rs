//! The steps that run the cleaner, or wait for it.
//!
//! Kafka cleans only closed segments, and only a write closes one. So `roll` and `compact` write a record with the key
//! `z` to both brokers. A case that uses them sets `min.cleanable.dirty.ratio=1`, so Kafka cleans at no other time.

use std::fs;
use std::time::Instant;

use klamm::{Action, EventKind};

use crate::script::Step;
use crate::session::Session;
use crate::target::{Handle, Target};

impl Target {
    pub fn clean(&self, session: &mut Session, step: &Step) {
        let (word, index) = step.words[0].split_once('/').expect("TOPIC/PARTITION");
        let topic = session.full_name(word).unwrap();
        let index = index.parse().unwrap();
        let end = || step.get("to").expect("to=OFFSET").parse().unwrap();
        match (step.verb.as_str(), &self.handle) {
            ("roll", _) => self.roll(session, step, word),
            ("compact", Handle::Klamm(cluster)) => {
                let action = Action::compact().topic(&topic).partition(index);
                cluster.act(action).unwrap();
                assert!(
                    self.has_cleaned(&topic, index, end()),
                    "klamm has not cleaned that far"
                );
                self.roll(session, step, word);
            }
            ("compact", Handle::Kafka(_)) => {
                self.roll(session, step, word);
                self.alter_on_kafka(session, word, "min.cleanable.dirty.ratio=0");
                self.await_cleaner(&topic, index, end());
                self.alter_on_kafka(session, word, "min.cleanable.dirty.ratio=1");
            }
            _ => self.await_cleaner(&topic, index, end()),
        }
        step.assert_all_read();
    }

    /// The record begins a segment. The step may give its `times`, and the producer that it is `by`.
    fn roll(&self, session: &mut Session, step: &Step, topic: &str) {
        let later = format!("T+{}", 1000 * session.written);
        let time = step.get("times").unwrap_or(&later);
        let producer = step.get("by").unwrap_or("_");
        let partition = &step.words[0];
        self.alter_on_kafka(session, topic, "segment.ms=1");
        session.ask(&format!(
            "produce {partition} keys=z times={time} by={producer} broker=leader"
        ));
        self.alter_on_kafka(session, topic, "op=delete segment.ms=null");
    }

    fn alter_on_kafka(&self, session: &mut Session, topic: &str, change: &str) {
        if self.is_real() {
            session.run(&format!(
                "incremental-alter-configs {topic} {change} broker=_"
            ));
        }
    }

    fn await_cleaner(&self, topic: &str, index: i32, end: i64) {
        let started = Instant::now();
        while !self.has_cleaned(topic, index, end) {
            assert!(
                self.wait_to_retry(started.elapsed(), true),
                "the cleaner has not come to {end}"
            );
        }
    }

    /// On Kafka, every running replica must have.
    fn has_cleaned(&self, topic: &str, index: i32, end: i64) -> bool {
        match &self.handle {
            Handle::Klamm(cluster) => cluster.trace(0).iter().any(|event| {
                (event.topic.as_deref(), event.partition) == (Some(topic), Some(index))
                    && matches!(event.kind, EventKind::Compact { end_offset, .. } if end_offset == end)
            }),
            Handle::Kafka(folder) => self.present().iter().all(|broker| {
                let data = folder.join(format!("{broker}.data"));
                let checkpoints = fs::read_to_string(data.join("cleaner-offset-checkpoint"));
                !data.join(format!("{topic}-{index}")).exists()
                    || checkpoints.is_ok_and(|it| it.contains(&format!("{topic} {index} {end}\n")))
            }),
        }
    }
}
