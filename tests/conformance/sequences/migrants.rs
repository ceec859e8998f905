//! One classic member and two consumers in the group `g`, which goes back and forth between the protocols.
//!
//! Kafka has no choice by hash order or by a random id: it uses the range assignor, and the classic member's place
//! follows from the instance ids.

use fastrand::Rng;

use super::members::act_in_consumer_group;
use super::{PARTITIONS, pick};

pub fn steps(rng: &mut Rng) -> Vec<String> {
    // The classic member may share an instance id with a consumer.
    let [a, x, y] = pick(
        rng,
        &[
            ["", "i", "j"],
            ["i", "", ""],
            ["i", "i", ""],
            ["j", "i", "j"],
        ],
    )
    .map(|id| match id {
        "" => String::new(),
        id => format!(" instance={id}"),
    });
    let members = [("a", a), ("x", x), ("y", y)];
    let mut steps = ["topic t partitions=3", "topic u", "init p"]
        .map(String::from)
        .to_vec();
    for _ in 0..rng.usize(40..80) {
        let (name, instance) = &members[pick(rng, &[0, 0, 0, 0, 1, 1, 2])];
        let who = format!("g as={name}{instance}");
        let stale = pick(
            rng,
            &["", "", "", "", "", " generation=own-1", " generation=own+1"],
        );
        let offset = format!("{} offset={}", pick(rng, &PARTITIONS), steps.len());
        match rng.u8(..100) {
            0..75 if *name == "a" => act_as_classic_member(rng, &who, stale, &mut steps),
            0..15 => steps.push(format!("leave {who}")),
            15..75 => act_in_consumer_group(rng, &who, !instance.is_empty(), stale, &mut steps),
            75..83 => steps.push(format!("offset-commit {who} {offset}{stale}")),
            83..88 => steps.push(format!("txn-offset-commit {who} {offset}{stale} by=p")),
            _ => steps.extend(["describe-groups g", "consumer-describe g"].map(String::from)),
        }
    }
    steps.extend(["commit p", "offset-fetch g", "delete-topics t u"].map(String::from));
    steps
}

fn act_as_classic_member(rng: &mut Rng, who: &str, stale: &str, steps: &mut Vec<String>) {
    let owns = pick(rng, &["", " +owns_all"]);
    let topics = pick(rng, &["t", "t", "t", "u"]);
    // A static member that has restarted has no id.
    let restarts = who.contains("instance") && rng.u8(..4) == 0;
    let id = if restarts { " member=" } else { "" };
    let join = format!("join {who} +as_client type=consumer embedded=1 topics={topics}{owns}{id}");
    let sync = format!("sync {who} t/0 t/1 t/2 type=consumer{stale}");
    // It first forgets an id that is unknown, since Kafka drops an empty consumer group that such a join meets.
    let check = format!("heartbeat {who} +as_client");
    match rng.u8(..100) {
        0..25 => steps.extend([check, join.clone(), join, sync]),
        25..45 if who.contains("instance") => steps.extend([check, join]),
        // In one step, or else the id that it never used would hold up the next rebalance.
        25..45 => steps.extend([check, format!("{join} v=3")]),
        45..60 => steps.push(sync),
        60..66 => steps.push(format!("leave {who}")),
        _ => steps.push(format!("heartbeat {who}{stale}")),
    }
}
