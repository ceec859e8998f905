use super::*;

#[test]
fn a_stamped_record_is_known_again_in_every_encoding() {
    for encoding in ENCODINGS {
        let clean = [1, 2].map(|time| stamped(encoding, &ORDERS, time));
        let (exact, at_least) = (terms("", &clean), terms("promise at-least-once", &clean));
        let name = String::from_utf8_lossy(&encoding("apples", 0)).into_owned();
        assert_eq!(exact.outputs[0].traced(), 3, "{name}");
        for (orders, exactly, once) in [
            (&["plums", "apples", "pears"][..], "", ""),
            (
                &["apples", "apples", "pears", "plums"],
                "duplicate in out",
                "",
            ),
            (&["apples", "plums"], "missing in out", "missing in out"),
            (
                &["apples", "apples", "plums"],
                "duplicate in out; missing in out",
                "missing in out",
            ),
        ] {
            let run = stamped(encoding, orders, 900);
            assert_eq!(
                [verdict(&exact, &run), verdict(&at_least, &run)],
                [exactly, once],
                "{name}"
            );
        }
        let short = stamped(encoding, &["apples", "plums"], 900);
        assert_says(
            &exact,
            &short,
            &["the input at orders/0 offset 1", "The input is \"pears\""],
        );
    }
}

#[test]
fn the_terms_name_what_is_left_out() {
    let record = |at| {
        format!(r#"{at} => {{"order":{{"item":"apples","note":"sold at {at}"}},"at":{at}}} @ {at}"#)
    };
    let terms = terms("", &[1, 2].map(|at| out([record(at)])));
    let left_out = Vec::from_iter(terms.outputs[0].left_out());
    assert_eq!(
        left_out,
        [
            "header:trace",
            "json:at",
            "key",
            "word 3 of json:order.note"
        ]
    );
}

#[test]
fn the_order_of_json_fields_means_nothing() {
    let terms = terms("", &[(); 2].map(|()| out([r#"{"a":1,"b":2}"#])));
    assert_eq!(verdict(&terms, &out([r#"{"b": 2, "a": 1}"#])), "");
}

#[test]
fn a_number_is_traced_where_it_is_an_id_and_not_where_it_is_a_count() {
    let inputs = [1, 2, 3, 4].map(|id| format!(r#"{{"id":{id},"quantity":{}}}"#, 1 + id % 2));
    let traced = |records: &[&str]| {
        terms(
            "",
            &[(); 2].map(|()| run_on(&inputs, [topic("out", records)])),
        )
        .outputs[0]
            .traced()
    };
    assert_eq!(traced(&["1 ok", "2 ok", "3 ok", "4 ok"]), 4);
    assert_eq!(traced(&[r#"{"order_id":2}"#, r#"{"order_id":4}"#]), 2);
    assert_eq!(traced(&["a => 1", "a => 2", "b => 1", "b => 2"]), 0);
}

#[test]
fn a_word_of_the_template_traces_nothing() {
    let run = |at: u64| {
        run_on(
            ["paid order", "open order"],
            [topic("out", [0, 1].map(|it| format!("paid {}", at + it)))],
        )
    };
    assert_eq!(terms("", &[run(10), run(20)]).outputs[0].traced(), 0);
}

#[test]
fn bytes_of_one_length_are_known_by_those_that_tell_them_apart() {
    let packed = |ids: &[u8], time: u64| {
        out(ids
            .iter()
            .map(|id| [&[0, 0, 0, *id][..], &millis(time).to_be_bytes()].concat()))
    };
    let terms = terms(
        "promise at-least-once",
        &[packed(&[1, 2, 3], 1), packed(&[1, 2, 3], 2)],
    );
    assert_eq!(verdict(&terms, &packed(&[1, 2, 2, 3], 900_000)), "");
    assert_eq!(
        verdict(&terms, &packed(&[1, 2, 2], 900_000)),
        "missing in out"
    );
}

#[test]
fn records_that_nothing_tells_apart_are_counted_which_serves_only_exactly_once() {
    let run = |count: u64, time: u64| out((time..time + count).map(fresh_id));
    let clean = [run(3, 0), run(3, 10)];
    let terms = terms("", &clean);
    let verdicts = [2, 3, 4].map(|count| verdict(&terms, &run(count, 20)));
    assert_eq!(verdicts, ["missing in out", "", "duplicate in out"]);
    for flags in [
        "promise at-least-once",
        "deny lost",
        "allow duplicate:out:1",
        "promise ordered",
    ] {
        assert_unsettled(flags, &clean, "nothing tells apart");
    }
}

#[test]
fn an_id_that_is_fresh_in_each_run_and_kept_by_each_retry_can_be_the_identity() {
    let run = |ids: &[u64]| out(ids.iter().map(|id| format!("tick @ {id}")));
    let clean = [run(&[1, 2]), run(&[3, 4])];
    assert_eq!(
        verdict(&terms("identity header:trace", &clean), &run(&[5, 5, 6])),
        "duplicate in out"
    );
    let terms = terms("identity out=header:trace; promise at-least-once", &clean);
    assert_eq!(
        [
            verdict(&terms, &run(&[5, 5, 6])),
            verdict(&terms, &run(&[5, 5]))
        ],
        ["", "missing in out"]
    );
}

#[test]
fn a_serial_number_is_left_out_once_it_has_gone_to_another_row() {
    let table = |text| run_on(ORDERS, [rows(text)]);
    let terms = terms(
        "",
        &[
            table("1|apples\n2|pears\n"),
            table("1|pears\r\n\r\n2|apples"),
        ],
    );
    assert_eq!(verdict(&terms, &table("7|apples\n9|pears")), "");
    assert_says(
        &terms,
        &table("1|apples\n2|apples\n3|pears"),
        &["Lines 1 and 2 of rows"],
    );
}

#[test]
fn a_changed_record_has_no_verdict_until_a_flag_says_whether_it_matters() {
    let run = |attempts: &[u8]| {
        out(attempts
            .iter()
            .map(|it| format!(r#"{{"order":"apples","attempt":{it}}}"#)))
    };
    let clean = [run(&[1]), run(&[1])];
    for (flags, found) in [
        ("", "changed in out?"),
        ("promise at-least-once", "changed in out?"),
        ("deny changed", "changed in out"),
        ("identity json:order", ""),
        ("allow changed:out:1", ""),
    ] {
        assert_eq!(verdict(&terms(flags, &clean), &run(&[2])), found, "{flags}");
    }
    assert_says(
        &terms("", &clean),
        &run(&[2]),
        &[
            "--deny changed",
            r#""attempt":2}, and the clean runs have {"#,
        ],
    );
    assert_eq!(
        verdict(&terms("", &clean), &run(&[1, 2])),
        "duplicate in out"
    );
}

#[test]
fn a_record_that_is_not_traced_has_changed_only_if_just_its_headers_have() {
    let terms = terms("", &[(); 2].map(|()| out(["10 @ 1"])));
    assert_eq!(verdict(&terms, &out(["10 @ 2"])), "changed in out?");
    assert_eq!(
        verdict(&terms, &out(["20 @ 1"])),
        "missing in out; extra in out"
    );
}

#[test]
fn inputs_that_the_set_up_stamps_are_traced_in_each_run_afresh() {
    let run = |time: u64, handled: &[u64]| {
        let invoices = handled
            .iter()
            .map(|it| format!("invoice {}", fresh_id(time + it)));
        run_on(
            [0, 1].map(|it| fresh_id(time + it)),
            [topic("out", invoices)],
        )
    };
    let terms = terms(
        "promise at-least-once",
        &[run(10, &[0, 1]), run(20, &[0, 1])],
    );
    assert_eq!(
        [
            verdict(&terms, &run(30, &[0, 0, 1])),
            verdict(&terms, &run(30, &[0, 0]))
        ],
        ["", "missing in out"]
    );
}

#[test]
fn an_identity_or_a_promise_that_fits_nothing_is_refused() {
    let clean = [out(ORDERS), out(ORDERS)];
    assert_unsettled(
        "identity json:order",
        &clean,
        "no record in out has the identity json:order",
    );
    assert_unsettled(
        "promise otu=at-least-once",
        &clean,
        "--promise names otu, which is no output",
    );
    let namesakes = [(); 2].map(|()| run_on(ORDERS, [topic("rows", ORDERS), rows("apples")]));
    assert_unsettled("", &namesakes, "give --output another name");
}

#[test]
fn a_topic_with_a_new_name_each_time_is_one_output_and_only_its_last_life_counts() {
    let run = |topics: &[(&str, &[&str])]| {
        run_on(ORDERS, topics.iter().map(|(name, it)| topic(name, *it)))
    };
    let terms = terms(
        "",
        &[run(&[("t-1", &["a", "b"])]), run(&[("t-2", &["a", "b"])])],
    );
    assert_eq!(
        verdict(&terms, &run(&[("t-3", &["a"]), ("t-4", &["a", "b"])])),
        ""
    );
    assert_eq!(
        verdict(&terms, &run(&[("t-3", &["a"]), ("t-3", &["b"])])),
        "missing in t-*"
    );
}

#[test]
fn a_wrong_amount_is_seen_in_the_binary_encodings_that_need_no_schema() {
    for encode in [protobuf, message_pack] {
        let run =
            |total, time: u64| out((time..).zip(ORDERS).map(|(at, it)| encode(it, total, at)));
        assert_eq!(
            verdict(&terms("", &[run(7, 10), run(7, 20)]), &run(0, 9000)),
            "changed in out?"
        );
    }
    let opaque = [1, 2].map(|time| stamped(ENCODINGS[10], &ORDERS, time));
    assert_unsettled("deny changed", &opaque, "--deny changed can find nothing");
}

#[test]
fn records_for_one_input_that_differ_only_in_a_fresh_id_do_not_serve_at_least_once() {
    let run = |time, deliveries: u64| {
        let mut run = stamped(ENCODINGS[0], &["apples", "apples"], time);
        happened(
            &mut run,
            (1..=deliveries).map(|seq| (seq, stories::fetch(0, 3))),
        );
        run
    };
    assert_unsettled(
        "promise at-least-once",
        &[run(1, 1), run(2, 1)],
        "several records for one input",
    );
    terms("promise at-least-once", &[run(1, 2), run(2, 2)]);
}
