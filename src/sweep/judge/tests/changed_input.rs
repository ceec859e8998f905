use super::stories::fetch;
use super::*;
use crate::sweep::run::Ending;

/// The last order has gone to a new partition.
fn moved(records: &[&str], is_read: bool) -> Recording {
    let (mut run, added) = (out(records), TopicPartition::new("orders", 1));
    let last = run.logs[0].inputs.last_mut().unwrap();
    (last.partition, last.offset) = (added.clone(), 0);
    run.input_changes.added_partitions.insert(added);
    let mut read = fetch(0, 1);
    read["partitions"][0]["partition"] = 1.into();
    happened(
        &mut run,
        [(1, fetch(0, 2))]
            .into_iter()
            .chain(is_read.then_some((2, read))),
    );
    run
}

fn with_a_bad_record(mut run: Recording) -> Recording {
    let bad = stored("orders", 9, b"rotten");
    run.input_changes
        .bad_records
        .insert((bad.partition.clone(), 9));
    run.logs[0].inputs.push(bad);
    run
}

#[test]
fn a_record_may_tell_where_its_input_lay_but_must_be_there() {
    let clean = || {
        out([
            "k => apples at 0/0",
            "k => pears at 0/1",
            "k => plums at 0/2",
        ])
    };
    let terms = terms("", &[clean(), clean()]);
    let run = moved(
        &[
            "k => plums at 1/0",
            "k => apples at 0/0",
            "k => pears at 0/1",
        ],
        true,
    );
    assert_eq!(verdict(&terms, &run), "");
    let strict = super::terms("deny changed", &[clean(), clean()]);
    assert_eq!(verdict(&strict, &run), "changed in out?");
    let unmoved = [
        "k => plums at 1/0",
        "k => apples at 7/7",
        "k => pears at 0/1",
    ];
    assert_eq!(verdict(&terms, &moved(&unmoved, true)), "changed in out?");
    for is_read in [true, false] {
        let run = moved(&["k => apples at 0/0", "k => pears at 0/1"], is_read);
        assert_eq!(verdict(&terms, &run), "missing in out");
        assert_says(&terms, &run, &["the input at orders/1 offset 0"]);
    }
}

#[test]
fn records_that_name_no_input_and_differ_have_no_verdict_unless_the_new_partition_was_skipped() {
    let clean = || out(["row 0/0", "row 0/1", "row 0/2"]);
    let terms = terms("", &[clean(), clean()]);
    let run = moved(&["row 0/0", "row 0/1", "row 1/0"], true);
    assert_eq!(verdict(&terms, &run), "missing in out; extra in out?");
    assert_says(&terms, &run, &["--try=-topics"]);
    assert_eq!(
        verdict(&terms, &moved(&["row 0/0", "row 0/1", "row 1/0"], false)),
        "missing in out; extra in out"
    );
}

#[test]
fn anything_may_come_of_a_bad_record_and_everything_is_owed_for_the_others() {
    let terms = terms("", &[out(ORDERS), out(ORDERS)]);
    let judged = |run| verdict(&terms, &with_a_bad_record(run));
    assert_eq!(judged(out(["apples", "nothing", "pears", "plums"])), "");
    assert_eq!(
        judged(out(["apples", "nothing", "plums"])),
        "missing in out"
    );
    assert_eq!(
        judged(out(["apples", "apples", "pears", "plums"])),
        "duplicate in out"
    );
    assert_eq!(
        judged(out(["apples", "rotten", "rotten", "pears", "plums"])),
        ""
    );
    let mut shifted = out(["apples", "pears at offset 2", "plums"]);
    shifted.logs[0].inputs[1].offset += 1;
    assert_eq!(judged(shifted), "");
    let dead =
        |kept: &[&str], dead: &[&str]| run_on(ORDERS, [topic("out", kept), topic("dead", dead)]);
    assert_eq!(judged(dead(&ORDERS, &["?"])), "");
    assert_eq!(
        judged(dead(&ORDERS[..2], &["?", "plums"])),
        "diverted in out"
    );
}

#[test]
fn a_sum_that_a_bad_record_may_have_changed_has_no_verdict() {
    let total = |text| run_on(ORDERS, [rows(text)]);
    let terms = terms("", &[total("total 3"), total("total 3")]);
    assert_eq!(
        verdict(&terms, &with_a_bad_record(total("total 4"))),
        "missing in rows?"
    );
}

#[test]
fn a_failed_check_has_no_verdict_if_something_may_have_come_of_a_bad_record() {
    let terms = terms("", &[out(ORDERS), out(ORDERS)]);
    let judged = |records: &[&str]| {
        let mut run = with_a_bad_record(out(records));
        run.endings.check = Ending::TimedOut;
        verdict(&terms, &run).ends_with('?')
    };
    assert!(judged(&["apples", "nothing", "pears", "plums"]) && !judged(&ORDERS));
}
