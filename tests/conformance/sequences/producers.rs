//! Four producers on three partitions: they write, retry, skip sequences, use stale epochs and fence each other.

use fastrand::Rng;

use super::{PARTITIONS, pick};

/// `z` is another instance of `p`, so that they fence each other; `i` is only idempotent.
const PRODUCERS: [(&str, &str); 4] = [("p", "p"), ("q", "q"), ("z", "p"), ("i", "null")];

/// Each one's name, transactional id and versions.
pub struct Producers([(&'static str, &'static str, &'static str); 4]);

impl Producers {
    /// Follows the step that creates the topic.
    pub fn start(rng: &mut Rng, version: &str, steps: &mut Vec<String>) -> Self {
        // A client speaks the second transaction protocol only where the cluster has it.
        let apis = &["oldest", "v1", "newest", "newest"][..if version == "2" { 4 } else { 2 }];
        let producers = PRODUCERS.map(|(name, id)| (name, id, pick(rng, apis)));
        steps.extend(producers.map(|(name, id, api)| format!("init {name} id={id} api={api}")));
        steps.swap(1, rng.usize(1..5));
        Self(producers)
    }

    pub fn act(&self, rng: &mut Rng, steps: &mut Vec<String>) {
        let (name, id, api) = pick(rng, &self.0);
        let partition = pick(rng, &PARTITIONS);
        let epoch = pick(
            rng,
            &[
                &[""; 14][..],
                &[" epoch=own-1", " epoch=own-1", " epoch=own+1"],
            ]
            .concat(),
        );
        let produce = format!(
            "produce {partition} by={name} count={} api={api}",
            rng.u8(1..4)
        );
        let add = format!("add {name} {partition} api={api}{epoch}");
        let transactional = id != "null";
        match rng.u8(..100) {
            0..24 if transactional && api != "newest" => steps.extend([add, produce]),
            0..34 => steps.push(format!("{produce}{epoch}")),
            34..44 => steps.push(format!(
                "{produce} retry={}",
                pick(rng, &[1, 1, 1, 2, 5, 6])
            )),
            44..50 => steps.push(format!(
                "{produce} seq={}{epoch}",
                pick(rng, &["own+1", "own+7", "own-1", "0"])
            )),
            50..52 => steps.push(format!("{produce} txn=false")),
            52..56 if transactional => steps.push(add),
            56..66 if transactional => steps.push(format!("commit {name} api={api}{epoch}")),
            66..74 if transactional => steps.push(format!("abort {name} api={api}{epoch}")),
            74..78 if transactional => {
                if api != "newest" && rng.u8(..4) > 0 {
                    steps.push(format!("add-offsets {name} g api={api}{epoch}"));
                }
                steps.push(format!(
                    "txn-offset-commit g {partition} by={name} offset={} api={api}{epoch}",
                    steps.len()
                ));
            }
            78..86 => {
                // The first try only aborts an open transaction, so clients try again.
                let init = format!(
                    "init {name} id={id} api={api}{}",
                    pick(rng, &[String::new(), format!(" +resume{epoch}")].each_ref())
                );
                steps.extend(vec![init; rng.usize(1..3)]);
            }
            86..90 => steps.push(format!("produce {partition}")),
            90..92 => steps.push(format!("offset-fetch g {partition} stable={}", rng.bool())),
            92..94 => steps.push(format!("list-offsets {partition} committed={}", rng.bool())),
            _ => steps.push(format!(
                "fetch {partition} offset={} committed={} api={api}",
                rng.u8(..8),
                rng.bool()
            )),
        }
    }
}
