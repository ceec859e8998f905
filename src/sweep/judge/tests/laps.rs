//! The terms of a longer run, from those of a short one.

use super::*;
use crate::sweep::run::Ending;

const LONGER: [&str; 5] = ["apples", "pears", "plums", "figs", "limes"];

fn longer(encoding: Encoding, orders: &[&str], time: u64) -> Recording {
    let records = (1000 * time..).zip(orders);
    run_on(
        LONGER,
        [topic("out", records.map(|(at, order)| encoding(order, at)))],
    )
}

#[test]
fn one_longer_run_is_enough_since_the_short_ones_have_shown_what_varies() {
    // The others are binary, and tell short words apart only by their length.
    for encoding in &ENCODINGS[..10] {
        let short = terms("", &[1, 2].map(|time| stamped(*encoding, &ORDERS, time)));
        let lap = short.of_lap(&longer(*encoding, &LONGER, 3)).unwrap();
        let verdict = |orders: &[&str]| verdict(&lap, &longer(*encoding, orders, 4));
        assert_eq!(verdict(&LONGER), "");
        assert_eq!(verdict(&LONGER[..4]), "missing in out");
        assert_eq!(
            verdict(&[&LONGER[..], &["figs"]].concat()),
            "duplicate in out"
        );
    }
}

#[test]
fn a_run_goes_on_after_a_copy_but_not_after_a_record_that_could_hide_a_loss() {
    let terms = terms("promise at-least-once", &[out(ORDERS), out(ORDERS)]);
    let with = |record| judge(&terms, &out([&ORDERS[..], &[record]].concat()));
    assert!(with("plums").leaves_no_mark());
    assert!(with("total 4").has_passed() && !with("total 4").leaves_no_mark());
}

#[test]
fn a_lap_that_only_writes_the_same_values_again_is_stale() {
    let table = |last: [&str; 2]| out([&["a => 1", "b => 2"][..], &last].concat());
    let first = terms(
        "promise last-value",
        &[out(["a => 1", "b => 2"]), out(["a => 1", "b => 2"])],
    );
    let stale = |last| {
        first
            .of_lap(&table(last))
            .unwrap()
            .stale_output(&first, &first)
            .is_some()
    };
    assert!(!stale(["a => 3", "b => 4"]));
    assert!(stale(["a => 3", "b => 2"]));
}

#[test]
fn a_number_that_is_allowed_for_one_fault_is_not_shared_by_many() {
    let forbids = |flags| {
        terms(flags, &[out(ORDERS), out(ORDERS)])
            .forbids_laps()
            .is_some()
    };
    assert!(forbids("allow duplicate:out:2") && forbids("expect out:2"));
    assert!(!forbids("expect out:3") && !forbids("promise at-least-once"));
}

#[test]
fn a_record_that_is_lacking_is_a_loss_for_certain_only_if_no_other_has_come_in_its_place() {
    let terms = terms("", &[out(&ORDERS[..2]), out(&ORDERS[..2])]);
    let is_certain = |records: &[&str]| terms.is_beyond_doubt(&judge(&terms, &out(records)));
    assert!(is_certain(&["apples"]) && is_certain(&["apples", "pears", "pears"]));
    assert!(!is_certain(&["apples", "plums"]));
}

#[test]
fn a_check_that_fails_is_no_certain_failure_of_a_run_whose_time_ran_out() {
    let (terms, mut run) = (terms("", &[out(ORDERS), out(ORDERS)]), out(ORDERS));
    run.endings.check = Ending::Failed {
        how: "exited with status 1".into(),
        output: String::new(),
    };
    assert!(terms.is_beyond_doubt(&judge(&terms, &run)));
    run.endings.command = Ending::TimedOut;
    assert!(!terms.is_beyond_doubt(&judge(&terms, &run)));
}
