//! `--input`.

use serde_json::{Value, json};

use crate::desk::{Desk, SMALL};

/// Each record's partition, key and value.
fn rows(log: &str) -> Vec<Value> {
    let records = serde_json::from_str::<Value>(log).unwrap()["records"].take();
    let row = |it: &Value| json!([it["partition"], it["key"], it["value"]]);
    records.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn the_input_follows_the_set_up_and_no_fault_strikes_it() {
    let desk = Desk::new();
    desk.write("one.txt", "\u{feff}äpfel\r\n\r\n梨");
    desk.write("two.jsonl", r#"{"key":"k","value":null,"partition":0}"#);
    let (log, report) = desk.expect(
        2,
        "klamm run --before 'klamm do create-topic topic=in partitions=2 >&2' --input in=one.txt --input in=two.jsonl \
         --fault 'drop-request times=always' -- klamm log in --json",
    );
    assert_eq!(
        rows(&log),
        [
            json!([0, null, "äpfel"]),
            json!([0, "k", null]),
            json!([1, null, "梨"])
        ]
    );
    assert!(report.contains("no --fault has struck"), "{report}");
}

#[test]
fn serve_is_ready_once_its_input_is_written() {
    let desk = Desk::new();
    desk.write("in.txt", "x\nx\n");
    let (out, _) = desk.expect(
        0,
        r#"mkfifo ready; klamm serve --port 0 --input in=in.txt >ready & read -r line <ready
           line=${line#*'"control":"'}; export KLAMM_CONTROL=${line%'"}'}
           klamm log in --json >log; klamm report; kill $!; wait"#,
    );
    assert_eq!(
        rows(&desk.read("log")),
        [json!([0, null, "x"]), json!([0, null, "x"])]
    );
    assert!(out.starts_with("No findings."), "{out}");
}

#[test]
fn a_bad_line_is_refused_before_the_program_starts() {
    let desk = Desk::new();
    desk.write("flawed.jsonl", "{\"value\":\"a\"}\n\n{\"value\":}\n");
    desk.write(
        "elsewhere.jsonl",
        "{\"value\":\"a\"}\n{\"value\":\"a\",\"partition\":1}\n",
    );
    desk.write("large.txt", format!("a\n{}\n", "b".repeat(2 << 20)));
    for (flags, why) in [
        (
            "--before 'echo started' --input a=flawed.jsonl",
            "line 3: expected value",
        ),
        ("--input a=elsewhere.jsonl", "elsewhere.jsonl, line 2: "),
        ("--input a=large.txt", "large.txt, line 2: "),
        ("--input a=absent.txt", "cannot read absent.txt"),
        ("--input large.txt", "give TOPIC=FILE"),
        ("--input 'a b=elsewhere.jsonl'", "a b"),
    ] {
        for program in ["-- echo started", "--service 'echo started'"] {
            let (out, err) = desk.expect(2, &format!("klamm run {SMALL} {flags} {program}"));
            assert!(out.is_empty() && err.contains(why), "{flags}: {out}{err}");
        }
    }
}

#[test]
fn a_bad_record_lies_between_good_ones_and_a_new_partition_gets_what_is_left() {
    let desk = Desk::new();
    desk.write("in.txt", "x\ny\nz\n");
    let values = |then| {
        let line = format!(
            "klamm run --input in=in.txt --fault 'observe input=true then={then}' -- klamm log in --json"
        );
        Value::from(rows(&desk.expect(0, &line).0))
    };
    assert_eq!(
        values("write-bad-record then.flaw=tombstone"),
        json!([
            [0, null, "x"],
            [0, null, null],
            [0, null, "y"],
            [0, null, "z"]
        ])
    );
    assert_eq!(
        values("add-partition"),
        json!([[1, null, "x"], [1, null, "y"], [1, null, "z"]])
    );
}

#[test]
fn a_file_with_the_mark_is_written_once_for_each_round() {
    let desk = Desk::new();
    desk.write("in.jsonl", r#"{"key":"k{{n}}","value":{"id":{{n}}}}"#);
    let line = "--input in=in.jsonl --check 'echo $KLAMM_ROUNDS >rounds' -- klamm log in --json";
    let (log, _) = desk.expect(0, &format!("klamm run --rounds 2 {line}"));
    assert_eq!(
        rows(&log),
        [
            json!([0, "k1", r#"{"id":1}"#]),
            json!([0, "k2", r#"{"id":2}"#])
        ]
    );
    assert_eq!(desk.read("rounds"), "2\n");
    let (log, _) = desk.expect(0, &format!("klamm run {line}"));
    assert_eq!((rows(&log).len(), &*desk.read("rounds")), (1, "1\n"));
    desk.expect(2, &format!("klamm run --rounds 0 {line}"));
}
