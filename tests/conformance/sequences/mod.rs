//! Random cases, from a seed.

mod members;
mod migrants;
mod producers;
mod sharers;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::members::Members;
use self::producers::Producers;
use crate::script::Case;

const PARTITIONS: [&str; 3] = ["t/0", "t/1", "t/2"];
/// So many seeds in a row have the same failures, and so run on Kafka together.
const SHARING: u64 = 20;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn case(kind: &str, seed: u64, axes: &[(&str, &str)], steps: Vec<String>) -> Case {
    let axis = |(key, value): &(&str, &str)| (key.to_string(), vec![value.to_string()]);
    Case {
        name: format!("random {kind} {seed}"),
        axes: axes.iter().map(axis).collect(),
        steps,
    }
}

/// What the producers have left in these partitions.
fn look_at(partitions: &str) -> [String; 3] {
    [
        format!("fetch {partitions} +committed"),
        format!("fetch {partitions}"),
        format!("describe-producers {partitions}"),
    ]
}

fn look_at_coordinators() -> [String; 2] {
    [
        format!("offset-fetch g {} +stable", PARTITIONS.join(" ")),
        // Which partition holds the group's offsets depends on the run's prefix.
        "describe-transactions p q hide=partitions".to_owned(),
    ]
}

/// Failures in a row that leave a broker running.
fn failures(rng: &mut Rng, count: usize) -> Vec<String> {
    let mut running = vec![1, 2, 3];
    let mut stopped = Vec::new();
    let mut coordinator = Some(1);
    let failure = |_| {
        rng.shuffle(&mut running);
        rng.shuffle(&mut stopped);
        let others = running
            .iter()
            .find(|id| coordinator.is_some_and(|own| own != **id));
        if let Some(&broker) = others.filter(|_| stopped.is_empty() && rng.u8(..4) == 0) {
            coordinator = Some(broker);
            format!("move-coordinators {broker}")
        } else if rng.usize(..2) < stopped.len() {
            running.extend(stopped.pop());
            format!("restart {}", running.last().unwrap())
        } else {
            stopped.extend(running.pop());
            let broker = *stopped.last().unwrap();
            coordinator.take_if(|own| *own == broker);
            format!("{} {broker}", pick(rng, &["kill", "shut-down"]))
        }
    };
    (0..count).map(failure).collect()
}

/// On one broker.
pub fn producers(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let version = pick(rng, &["1", "2", "2"]);
    let mut steps = vec!["topic t partitions=3".to_owned()];
    let producers = Producers::start(rng, version, &mut steps);
    for _ in 0..rng.usize(20..50) {
        producers.act(rng, &mut steps);
    }
    steps.extend(look_at(&PARTITIONS.join(" ")));
    steps.extend(look_at_coordinators());
    steps.push("delete-topics t".to_owned());
    case("producers", seed, &[("tv", version)], steps)
}

/// The same producers on three brokers that fail.
pub fn failovers(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let version = if seed / SHARING % 4 == 3 { "1" } else { "2" };
    let factor = pick(rng, &[1, 2, 2, 3, 3]);
    let replicas = PARTITIONS.map(|_| {
        let mut brokers = ["1", "2", "3"];
        rng.shuffle(&mut brokers);
        brokers[..factor].join(":")
    });
    let min_isr = rng.u8(1..3);
    let mut steps = vec![format!(
        "topic t replicas={} min.insync.replicas={min_isr} unclean.leader.election.enable={}",
        replicas.join(","),
        rng.u8(..4) == 0
    )];
    let producers = Producers::start(rng, version, &mut steps);
    let mut stopped = BTreeSet::new();
    let mut has_leaders = true;
    for failure in failures(&mut Rng::with_seed(seed / SHARING), 6)
        .into_iter()
        .map(Some)
        .chain([None])
    {
        let mut round = Vec::new();
        for _ in 0..rng.usize(6..16) {
            producers.act(rng, &mut round);
        }
        // Kafka drops a marker if its partition has no leader, or loses it while the marker waits for replicas.
        let is_safe = stopped.is_empty() || factor == 3 || has_leaders && min_isr == 1;
        round.retain(|step| {
            is_safe
                || !["commit", "abort", "init"]
                    .iter()
                    .any(|verb| step.starts_with(verb))
        });
        steps.extend(round);
        match failure.as_ref().and_then(|line| line.split_once(' ')) {
            Some(("restart", broker)) => stopped.remove(broker),
            Some(("kill" | "shut-down", broker)) => stopped.insert(broker.to_owned()),
            _ => false,
        };
        let has_replica = |brokers: &String| brokers.split(':').any(|id| !stopped.contains(id));
        has_leaders = stopped.is_empty() || has_leaders && replicas.iter().all(has_replica);
        if rng.u8(..3) == 0 {
            let election = pick(rng, &["elect-preferred", "elect-unclean"]);
            steps.push(format!("{election} {}", pick(rng, &PARTITIONS)));
        }
        steps.extend(failure);
        steps.push("metadata t".to_owned());
    }
    steps.extend(PARTITIONS.into_iter().flat_map(look_at));
    steps.extend(look_at_coordinators());
    let axes = [
        ("tv", version),
        ("cluster", "failing"),
        ("broker", "leader"),
    ];
    case("failovers", seed, &axes, steps)
}

/// Members of both protocols in one group, on one broker.
pub fn migrations(seed: u64) -> Case {
    let steps = migrants::steps(&mut Rng::with_seed(seed));
    case("migrations", seed, &[("tv", "2")], steps)
}

/// Members of a share group, on one broker.
pub fn shares(seed: u64) -> Case {
    let steps = sharers::steps(&mut Rng::with_seed(seed));
    case("shares", seed, &[("tv", "2")], steps)
}

/// Members of both protocols, on three brokers that fail.
pub fn groups(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let mut steps = vec![
        "topic t replicas=1:2:3,2:3:1,3:1:2".to_owned(),
        "topic u replicas=1:2:3".to_owned(),
    ];
    let members = Members::start(rng, &mut steps);
    for failure in failures(&mut Rng::with_seed(!(seed / SHARING)), 3)
        .into_iter()
        .map(Some)
        .chain([None])
    {
        for _ in 0..rng.usize(12..30) {
            members.act(rng, &mut steps);
        }
        steps.extend(failure);
        steps.extend(["collect", "describe-groups c", "consumer-describe k"].map(String::from));
    }
    steps.extend(["offset-fetch c +stable", "offset-fetch k +stable"].map(String::from));
    case("groups", seed, &[("cluster", "failing")], steps)
}
