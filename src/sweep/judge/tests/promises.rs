use super::*;
use crate::observe::finding::{Finding, FindingKind};
use crate::sweep::judge::debts::debts;
use crate::sweep::judge::judging::{Restart, restart};
use crate::sweep::run::recording::LastChance;
use crate::sweep::run::{Ending, Form};

fn twice(run: impl Fn() -> Recording) -> [Recording; 2] {
    [run(), run()]
}

fn compacted(records: &[&str]) -> Recording {
    run_on(
        ORDERS,
        [RecordedLog {
            is_compacted: true,
            ..topic("out", records)
        }],
    )
}

#[test]
fn the_older_flags_are_other_words_for_the_same_terms() {
    let clean = twice(|| out(["k => apples", "k => pears"]));
    let runs = [
        out(["k => apples", "k => pears", "k => apples"]),
        out(["k => apples", "k => pears", "k => figs"]),
        out(["k => pears", "k => apples"]),
        out(["k => apples"]),
    ];
    for (flags, failing) in [
        ("", "duplicate extra reordered missing"),
        ("deny dirty-read", "duplicate extra reordered missing"),
        ("expect out:2", "duplicate extra reordered missing"),
        ("expect out:1", "duplicate extra reordered"),
        ("promise exactly-once,unordered", "duplicate extra missing"),
        ("deny duplicate", "duplicate extra missing"),
        ("allow duplicate:o*:1", "extra reordered missing"),
        ("promise at-least-once", "reordered missing"),
        (
            "promise at-least-once; promise out=exactly-once",
            "duplicate extra reordered missing",
        ),
        ("promise o*=at-least-once,unordered", "missing"),
        ("deny lost", "missing"),
    ] {
        let verdicts = runs.iter().map(|run| verdict(&terms(flags, &clean), run));
        let kinds =
            Vec::from_iter(verdicts.filter_map(|it| Some(it.strip_suffix(" in out")?.to_owned())));
        assert_eq!(kinds.join(" "), failing, "{flags}");
    }
}

#[test]
fn a_share_group_has_no_order_unless_one_is_promised() {
    let swapped = |flags, shared: &str| {
        let run = |records| {
            let mut run = out(records);
            run.reads.shared.insert(shared.into());
            run
        };
        let terms = terms(flags, &twice(|| run(["k => apples", "k => pears"])));
        verdict(&terms, &run(["k => pears", "k => apples"]))
    };
    assert_eq!(swapped("", "orders"), "");
    assert_eq!(swapped("", "others"), "reordered in out");
    assert_eq!(
        swapped("promise exactly-once,ordered", "orders"),
        "reordered in out"
    );
}

#[test]
fn a_share_group_that_is_drawn_anew_and_has_no_config_gives_no_terms() {
    let run = |group: &str| {
        let mut run = out(ORDERS);
        run.reads.assumed.insert(group.into());
        run
    };
    assert_unsettled("", &[run("mailer-7"), run("mailer-9")], "begins at the end");
    terms("", &[run("mailer"), run("mailer")]);
}

#[test]
fn an_output_keeps_its_order_on_the_way_to_a_share_group() {
    let run = |records| {
        let mut run = out(records);
        run.reads.fetched.insert("orders".into());
        run.reads.shared.insert("out".into());
        run
    };
    let terms = terms("", &twice(|| run(["k => apples", "k => pears"])));
    let swapped = run(["k => pears", "k => apples"]);
    assert_eq!(verdict(&terms, &swapped), "reordered in out");
}

#[test]
fn an_output_that_either_kind_of_group_may_feed_needs_a_word_on_its_order() {
    let run = |fetched: &str, records| {
        let mut run = out(records);
        run.reads.shared.insert("orders".into());
        run.reads.fetched.insert(fetched.into());
        run
    };
    let (traced, untraced) = (["k => apples", "k => pears"], ["k => 1", "k => 2"]);
    for records in [traced, untraced] {
        let clean = twice(|| run("orders", records));
        let swapped = run("orders", [records[1], records[0]]);
        let judged = |flags| verdict(&terms(flags, &clean), &swapped);
        assert_eq!(judged(""), "reordered in out?");
        assert_eq!(verdict(&terms("", &clean), &clean[0]), "");
        assert_eq!(judged("promise exactly-once,ordered"), "reordered in out");
        assert_eq!(judged("promise exactly-once,unordered"), "");
        // Only a later stage reads in the ordinary way.
        assert_eq!(
            verdict(&terms("", &twice(|| run("out", records))), &swapped),
            ""
        );
    }
    assert!(!terms("", &twice(|| run("prices", traced))).outputs[0].is_ordered());
}

#[test]
fn untraced_records_that_change_places_are_in_doubt_if_two_inputs_have_their_key() {
    let run = |records| {
        let mut payments = topic("payments", ["k => paid"]);
        payments.inputs = std::mem::take(&mut payments.records);
        let mut run = run_on(
            ["k => apples", "k => pears"],
            [topic("out", records), payments],
        );
        run.reads.given.insert(TopicPartition::new("payments", 0));
        run
    };
    let clean = twice(|| run(["k => 1", "k => 2"]));
    let swapped = run(["k => 2", "k => 1"]);
    let judged = |flags| verdict(&terms(flags, &clean), &swapped);
    assert_eq!(judged(""), "reordered in out?");
    assert_says(
        &terms("", &clean),
        &swapped,
        &["add ,ordered or ,unordered"],
    );
    assert_eq!(judged("promise exactly-once,ordered"), "reordered in out");
    assert_eq!(judged("promise exactly-once,unordered"), "");
}

#[test]
fn order_is_judged_where_there_is_a_key_or_a_promise_of_it() {
    let swapped = |flags, make: &dyn Fn(&str, &str) -> RecordedLog| {
        let run = |a, b| run_on(["k => apples", "k => pears"], [make(a, b)]);
        verdict(
            &terms(flags, &twice(|| run("apples", "pears"))),
            &run("pears", "apples"),
        )
    };
    let lines = |a: &str, b: &str| rows(&format!("{a}\n{b}"));
    assert_eq!(swapped("", &|a, b| topic("out", [a, b])), "");
    assert_eq!(
        swapped("", &|a, b| topic(
            "out",
            [a, b].map(|it| format!("{it} => x"))
        )),
        ""
    );
    assert_eq!(swapped("", &lines), "");
    assert_eq!(
        swapped("promise rows=exactly-once,ordered", &lines),
        "reordered in rows"
    );
    let clock = std::cell::Cell::new(0);
    let stamped = |a: &str, b: &str| {
        topic(
            "out",
            [a, b].map(|it| format!("k => {it} {}", fresh_id(clock.replace(clock.get() + 1)))),
        )
    };
    assert_eq!(swapped("", &stamped), "reordered in out");
}

#[test]
fn a_key_that_moves_to_another_partition_has_lost_its_order() {
    let mut moved = out(["k => apples", "k => pears"]);
    let terms = terms("", &twice(|| out(["k => apples", "k => pears"])));
    moved.logs[1].records[1].partition.partition = 1;
    assert_says(
        &terms,
        &moved,
        &["every clean run has them in one partition"],
    );
}

#[test]
fn clean_runs_that_break_the_promise_give_no_terms_and_the_flag_that_would() {
    let swapped = [out(["k => a", "k => b"]), out(["k => b", "k => a"])];
    assert_unsettled("", &swapped, "--promise 'out=exactly-once,unordered'");
    terms("promise out=exactly-once,unordered", &swapped);
    for doubled in [
        twice(|| out(["apples", "apples"])),
        [out(["apples"]), out(["apples", "apples"])],
    ] {
        assert_unsettled("", &doubled, "--allow 'duplicate:out:1'");
        let terms = terms("allow duplicate:out:1", &doubled);
        assert_eq!(verdict(&terms, &out(["apples"; 3])), "duplicate in out");
    }
    assert_unsettled("", &[out(["apples"]), out(["pears"])], "--ignore 'out'");
    assert_unsettled(
        "promise at-least-once",
        &[out(ORDERS), out(["apples", "apples", "pears"])],
        "--ignore 'out'",
    );
    assert_unsettled("ignore out", &twice(|| out(ORDERS)), "--output NAME=CMD");
    assert_unsettled(
        "",
        &twice(|| run_on(ORDERS, [rows("")])),
        "--output rows prints nothing",
    );
}

#[test]
fn an_output_that_varies_is_left_out_only_if_it_is_read_back_and_another_is_judged() {
    let run = |pings: usize, is_read: bool, others: &[&str]| {
        let mut run = run_on(
            ORDERS,
            [topic("pings", vec!["ping"; pings]), topic("out", others)],
        );
        run.reads
            .given
            .extend(is_read.then(|| TopicPartition::new("pings", 0)));
        run
    };
    assert_unsettled(
        "",
        &[1, 2].map(|it| run(it, false, &ORDERS)),
        "--ignore 'pings'",
    );
    assert_unsettled("", &[1, 2].map(|it| run(it, true, &[])), "--ignore 'pings'");
    assert!(
        terms("", &[1, 2].map(|it| run(it, true, &ORDERS))).notes[0]
            .starts_with("pings is left out")
    );
}

#[test]
fn a_compacted_output_is_judged_by_the_last_value_of_each_key() {
    let run = |balances: &[u8], at| {
        let records = Vec::from_iter(
            balances
                .iter()
                .map(|it| format!(r#"a => {{"balance":{it},"at":{at}}}"#)),
        );
        compacted(&Vec::from_iter(records.iter().map(String::as_str)))
    };
    let terms = terms("", &[run(&[1, 2, 1, 3], 1), run(&[1, 2, 1, 3], 2)]);
    assert_eq!(verdict(&terms, &run(&[2, 3, 3], 3)), "");
    assert_says(
        &terms,
        &run(&[1, 2, 3, 1], 3),
        &["lacks the last value", r#"It ends with "a" = {"balance":1"#],
    );
    assert_unsettled(
        "",
        &[compacted(&["a => 17"]), compacted(&["a => 42"])],
        "does not end with the same value",
    );
}

#[test]
fn an_output_is_merged_if_its_keys_end_the_same_and_nothing_shows_a_loss() {
    for between in [&["a => 1", "a => 2", "a => 3"][..], &["a => 2", "a => 3"]] {
        let clean = [out(between), out(["a => 1", "a => 3"])];
        for flags in ["", "promise exactly-once"] {
            let terms = terms(flags, &clean);
            assert_eq!(
                [
                    verdict(&terms, &out(["a => 3"])),
                    verdict(&terms, &out(["a => 3", "a => 4"]))
                ],
                ["", "missing in out"]
            );
        }
        assert_unsettled("promise out=exactly-once", &clean, "out=last-value");
    }
    let traced = [out(["a => apples", "a => plums"]), out(["a => plums"])];
    assert_unsettled("", &traced, "--promise 'out=last-value'");
    assert_eq!(
        verdict(
            &terms("promise out=last-value", &traced),
            &out(["a => pears"])
        ),
        "missing in out"
    );
}

#[test]
fn at_least_once_lets_a_sum_overshoot_only_after_a_replay() {
    let sums = |sums: &[i32], replays: bool| {
        let mut run = out(sums.iter().map(|it| format!("a => {it}")));
        happened(
            &mut run,
            (1..=1 + u64::from(replays)).map(|seq| (seq, stories::fetch(0, 3))),
        );
        run
    };
    for (clean, found, replays, expected) in [
        (&[10, 30, 60][..], &[10, 30, 50, 80][..], true, ""),
        (&[10, 30, 60], &[10, 30, 50, 80], false, "missing in out"),
        (&[10, 30, 60], &[10, 40], true, "missing in out"),
        (&[90, 70, 40], &[90, 60], true, "missing in out"),
        (&[90, 70, 40], &[90, 70, 50, 20], true, ""),
        (&[10, 50, 20], &[10, 50, 90, 60], true, "changed in out?"),
    ] {
        let terms = terms("promise at-least-once", &twice(|| sums(clean, false)));
        assert_eq!(
            verdict(&terms, &sums(found, replays)),
            expected,
            "{found:?}"
        );
    }
}

#[test]
fn a_sum_in_a_line_that_differs_after_a_replay_has_no_verdict_under_at_least_once() {
    let sums = |text: &str, deliveries: u64| {
        let mut run = run_on(ORDERS, [rows(text)]);
        happened(
            &mut run,
            (1..=deliveries).map(|seq| (seq, stories::fetch(0, 3))),
        );
        run
    };
    let terms = terms(
        "promise at-least-once",
        &twice(|| sums("ann|170\nbob|250", 1)),
    );
    for (found, deliveries, expected) in [
        ("ann|270\nbob|250", 2, "changed in rows?"),
        ("ann|270\nbob|250", 1, "missing in rows"),
        ("bob|500", 2, "missing in rows"),
    ] {
        assert_eq!(
            verdict(&terms, &sums(found, deliveries)),
            expected,
            "{found}"
        );
    }
}

#[test]
fn what_a_service_writes_before_its_input_may_come_once_for_each_start() {
    let run = |records: &[&str], restarts| {
        let mut run = out(records);
        run.logs[1].working = Some(101..u64::MAX);
        Recording {
            instances: 1,
            restarts,
            ..run
        }
    };
    let terms = terms("", &twice(|| run(&["started", "apples"], 0)));
    for (records, restarts, found) in [
        (["started", "started", "apples"], 1, ""),
        (["started", "resumed", "apples"], 1, ""),
        (["started", "started", "apples"], 0, "duplicate in out"),
        (["started", "apples", "apples"], 1, "duplicate in out"),
    ] {
        assert_eq!(
            verdict(&terms, &run(&records, restarts)),
            found,
            "{records:?}"
        );
    }
}

#[test]
fn a_record_in_a_topic_that_is_otherwise_empty_and_that_nobody_reads_is_diverted() {
    let run = |dead: &str| {
        run_on(
            ORDERS,
            [topic("out", ["apples", "plums"]), topic("dlq", [dead])],
        )
    };
    let (clean, pears) = (twice(|| out(ORDERS)), r#"{"error":"no","order":"pears"}"#);
    assert_eq!(verdict(&terms("", &clean), &run(pears)), "");
    assert_eq!(
        verdict(&terms("deny diverted", &clean), &run(pears)),
        "diverted in out"
    );
    assert_eq!(verdict(&terms("", &clean), &run("plums")), "missing in out");
    let mut retried = run(pears);
    retried.reads.given.insert(TopicPartition::new("dlq", 0));
    assert_eq!(verdict(&terms("", &clean), &retried), "missing in out");
}

fn ended(records: &[&str], committed: i64, gave_up: bool) -> Recording {
    let mut run = Recording {
        gave_up,
        ..out(records)
    };
    run.reads
        .committed
        .values_mut()
        .for_each(|it| *it = committed);
    if gave_up {
        run.endings.command = Ending::Failed {
            how: "exited".into(),
            output: String::new(),
        };
    }
    run
}

#[test]
fn committed_work_that_comes_back_with_an_instance_has_no_verdict() {
    for (flags, committed, found) in [
        ("", 3, "stuck in out?"),
        ("deny stuck", 3, "stuck in out"),
        ("", 1, "stuck in out"),
    ] {
        let mut run = ended(&["apples"], committed, false);
        run.has_absentee = true;
        run.last_chance = Some(LastChance {
            logs: out(ORDERS).logs,
            ended_well: true,
        });
        assert_eq!(verdict(&terms(flags, &twice(|| out(ORDERS))), &run), found);
    }
}

#[test]
fn what_a_restart_brings_was_stuck_and_what_it_does_not_is_missing_even_after_giving_up() {
    let terms = terms("", &twice(|| out(ORDERS)));
    for (gave_up, later, ended_well, found) in [
        (
            false,
            &["apples", "apples", "pears", "plums"][..],
            true,
            "stuck in out",
        ),
        (
            false,
            &["apples", "plums"],
            true,
            "missing in out; stuck in out",
        ),
        (true, &["apples", "apples", "pears", "plums"], true, ""),
        (true, &["apples", "plums"], true, "missing in out"),
        (
            true,
            &["apples"],
            false,
            "the command could not be started again?",
        ),
    ] {
        let mut run = ended(&["apples"], 0, gave_up);
        assert_eq!(
            debts(&terms, &run, false).unwrap(),
            "out lacks 2 of its 3 records."
        );
        assert_eq!(restart(&terms, &run), Some(Restart::Owing));
        run.last_chance = Some(LastChance {
            logs: out(later).logs,
            ended_well,
        });
        assert_eq!(verdict(&terms, &run), found);
    }
}

#[test]
fn input_that_only_this_run_leaves_uncommitted_earns_a_restart() {
    let lagging = || ended(&ORDERS, 2, false);
    assert_eq!(
        restart(&terms("", &twice(|| out(ORDERS))), &lagging()),
        Some(Restart::Uncommitted)
    );
    assert_eq!(
        restart(&terms("", &twice(|| out(ORDERS))), &out(ORDERS)),
        None
    );
    assert_eq!(restart(&terms("", &twice(lagging)), &lagging()), None);
}

#[test]
fn a_test_is_not_started_again_so_its_offsets_say_what_a_restart_would_do() {
    let clean = twice(|| out(ORDERS));
    let test = |records, committed, gave_up| Recording {
        form: Form::Test,
        ..ended(records, committed, gave_up)
    };
    assert_eq!(verdict(&terms("", &clean), &test(&["apples"], 1, true)), "");
    assert_eq!(
        verdict(&terms("", &clean), &test(&["apples"], 2, true)),
        "missing in out"
    );
    assert_eq!(
        verdict(&terms("", &clean), &test(&ORDERS, 2, false)),
        "input is left uncommitted?"
    );
    assert_eq!(
        verdict(
            &terms("promise at-least-once", &clean),
            &test(&ORDERS, 2, false)
        ),
        ""
    );
}

#[test]
fn an_output_that_cannot_be_read_or_has_been_deleted_passes_nothing() {
    let failed = RecordedLog::printed(&Printed {
        name: "rows".into(),
        text: Err("exited with status 1".into()),
    });
    let table = terms("", &twice(|| run_on(ORDERS, [rows("apples")])));
    assert_eq!(
        verdict(&table, &run_on(ORDERS, [failed])),
        "--output rows failed?"
    );
    let purged = || {
        run_on(
            ORDERS,
            [RecordedLog {
                deleted: 1,
                ..topic("out", ["pears", "plums"])
            }],
        )
    };
    assert_eq!(
        verdict(&terms("", &twice(|| out(ORDERS))), &purged()),
        "missing in out?"
    );
    assert_unsettled("", &twice(purged), "Keep them longer");
}

#[test]
fn denying_a_kind_outside_the_default_adds_to_it() {
    let found = |kind| {
        let mut finding = Finding::new(kind, 1, String::new());
        finding.topic = Some("out".into());
        Recording {
            findings: vec![finding],
            ..out(ORDERS)
        }
    };
    let verdicts = |flags| {
        [FindingKind::Lost, FindingKind::DirtyRead]
            .map(|it| verdict(&terms(flags, &twice(|| out(ORDERS))), &found(it)))
    };
    assert_eq!(verdicts(""), ["lost in out", ""]);
    assert_eq!(
        verdicts("deny dirty-read"),
        ["lost in out", "dirty-read in out"]
    );
}

#[test]
fn a_record_that_only_names_the_input_or_is_in_another_output_may_be_no_dead_letter() {
    let inputs = ["ord-1", "ord-2", "ord-3"].map(|id| format!(r#"{{"id":"{id}","item":"pen"}}"#));
    let run = |invoices: &[&str], others: &[&str]| {
        let invoices = invoices.iter().map(|id| format!("invoice for {id}"));
        run_on(&inputs, [topic("out", invoices), topic("other", others)])
    };
    let [first, _, third] = [0, 1, 2].map(|at| &*inputs[at]);
    let both = ["ord-1", "ord-2"];
    for (clean, found) in [
        (
            twice(|| run(&both, &[])),
            run(&["ord-2"], &["could not bill ord-1"]),
        ),
        (
            twice(|| run(&both, &[third])),
            run(&["ord-2"], &[first, third]),
        ),
    ] {
        let verdicts = ["", "; allow diverted:out:9", "; deny diverted"].map(|flag| {
            verdict(
                &terms(&format!("promise at-least-once{flag}"), &clean),
                &found,
            )
        });
        assert_eq!(verdicts, ["diverted in out?", "", "diverted in out"]);
    }
}

#[test]
fn a_merged_count_that_a_zombie_sets_back_breaks_at_least_once() {
    let terms = terms(
        "promise at-least-once",
        &[out(["a => 1", "a => 2", "a => 3"]), out(["a => 3"])],
    );
    assert_eq!(verdict(&terms, &out(["a => 1", "a => 3", "a => 1"])), "");
    let offences = judge(&terms, &out(["a => 1", "a => 2", "a => 1", "a => 2"])).offences;
    assert_eq!(offences[0].quote.as_deref(), Some(r#"Missing: "a" = "3"."#));
}
