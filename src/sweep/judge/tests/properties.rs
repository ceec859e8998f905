use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::sweep::judge::demands::Promise;

/// Some are inputs, some are not, and some share a key.
const RECORDS: [&str; 7] = [
    "apples",
    "pears",
    "plums",
    "tick",
    "tock",
    "k => apples",
    "k => 1",
];

/// A list of records, and how the second clean run differs from it.
fn clean_runs() -> impl Strategy<Value = [Vec<&'static str>; 2]> {
    let records = prop::collection::vec(select(&RECORDS[..]), 1..6);
    (records, 0..6, any::<Index>(), select(&RECORDS[..])).prop_map(|(first, how, at, other)| {
        let (mut second, at) = (first.clone(), at.index(first.len()));
        match how {
            0 => second.insert(at, other),
            1 => second[at] = other,
            2 => second.rotate_left(at),
            _ => {}
        }
        [first, second]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_record_less_never_passes_nor_one_more_under_exactly_once(
        clean in clean_runs(),
        encoding in 0..=ENCODINGS.len(),
        flags in select(&["", "promise at-least-once", "promise unordered", "deny lost", "identity value"][..]),
        struck in any::<Index>(),
    ) {
        let encode = |record: &str, at| match (ENCODINGS.get(encoding), record.split_once(" => ")) {
            (None, _) => record.into(),
            (Some(encode), Some((key, value))) => [key.as_bytes(), b" => ", &encode(value, at)].concat(),
            (Some(encode), None) => encode(record, at),
        };
        let run = |records: &[&str], time: u64| out((1000 * time..).zip(records).map(|(at, it)| encode(it, at)));
        // To have no terms is no pass.
        let Ok(terms) = learn(flags, &[run(&clean[0], 1), run(&clean[1], 2)]) else { return Ok(()) };
        let (passing, promise) = (&clean[0], terms.outputs[0].promise);
        prop_assert_eq!(verdict(&terms, &run(passing, 3)), "");
        let struck = match terms.outputs[0].holdings.is_table {
            true => passing[passing.len() - 1],
            false => *struck.get(passing),
        };
        let mut fewer = passing.clone();
        match promise {
            Promise::ExactlyOnce => _ = fewer.remove(passing.iter().position(|it| *it == struck).unwrap()),
            // A copy that is left would be the record.
            _ => fewer.retain(|it| it.rsplit(" => ").next() != struck.rsplit(" => ").next()),
        }
        prop_assert_ne!(verdict(&terms, &run(&fewer, 4)), "");
        if promise == Promise::ExactlyOnce {
            prop_assert_ne!(verdict(&terms, &run(&[&passing[..], &[struck]].concat(), 5)), "");
        }
    }
}
