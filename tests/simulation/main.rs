//! Random clients, faults and actions drive the core without sockets, and a checker with a history of its own judges every step.
//!
//! A failure names its seed: `KLAMM_SEED=N cargo test --test simulation one_seed_in_full -- --ignored --nocapture` prints its trace.

mod admin;
mod chaos;
mod checker;
mod clients;
mod clocks;
mod findings;
mod losses;
mod replicas;
mod stories;
#[path = "../support/mod.rs"]
mod support;
mod timing;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use world::{FIRST_DIVERGING_SEED, World};

const STEPS: u64 = 400;

/// Runs each seed to its end, and checks that together they reached everything worth checking.
fn simulate(seeds: Range<u64>) {
    let mut seen = BTreeMap::<String, u64>::new();
    for seed in seeds {
        let mut world = World::new(seed);
        world.run(STEPS);
        for (what, count) in std::mem::take(&mut world.checker.seen) {
            *seen.entry(what).or_default() += count;
        }
    }
    println!("{seen:#?}");
    let situations = "1-replicas 2-replicas 3-replicas 4-replicas 5-replicas acknowledged consumed duplicate truncate \
        delete-records unclean-election below-min-isr v1-commit v1-abort v2-commit v2-abort committed-offset \
        began completed cancelled ElectLeaders";
    for what in [chaos::EFFECTS, chaos::ACTIONS, situations]
        .iter()
        .flat_map(|names| names.split_whitespace())
    {
        assert!(seen.contains_key(what), "no run reached {what}");
    }
}

#[test]
fn no_history_breaks_a_guarantee() {
    simulate(0..90);
}

#[test]
fn no_history_of_diverging_replicas_breaks_a_guarantee() {
    for seed in (FIRST_DIVERGING_SEED..).take(20) {
        World::new(seed).run(STEPS);
    }
}

#[test]
#[ignore = "takes minutes"]
fn a_million_steps() {
    simulate(1000..1000 + 1_000_000 / STEPS);
}

#[test]
fn one_seed_gives_one_trace() {
    let run = |seed| {
        let mut world = World::new(seed);
        world.run(STEPS);
        (world.trace(), std::mem::take(&mut world.replies))
    };
    for seed in 0..4 {
        assert!(run(seed) == run(seed), "seed {seed} gave two histories");
    }
    assert!(run(0) != run(1));
}

#[test]
#[ignore = "for looking into a failure"]
fn one_seed_in_full() {
    let seed = std::env::var("KLAMM_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut world = World::new(seed);
    world.shown_events = usize::MAX;
    world.run(STEPS);
}
