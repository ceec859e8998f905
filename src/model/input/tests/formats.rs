use super::*;
use crate::model::limits::INPUT_RECORDS;

fn keyless(values: &[&str]) -> Vec<Vec<u8>> {
    values
        .iter()
        .map(|it| content(None, Some(it.as_bytes()), &[]))
        .collect()
}

fn lines_of(file: &str, text: &str) -> Vec<usize> {
    let input = Input::read("orders", file, text.as_bytes()).unwrap();
    input.records.iter().map(|it| it.line).collect()
}

#[test]
fn an_array_gives_a_record_for_each_element_however_it_is_laid_out() {
    let events = keyless(&[
        r#"{"id":1,"note":"a \" , b\\"}"#,
        r#"{"id":2.50,"tags":[1,2]}"#,
    ]);
    let pretty = "[\r\n  {\r\n    \"id\": 1,\r\n    \"note\": \"a \\\" , b\\\\\"\r\n  },\r\n  \
        {\"id\": 2.50, \"tags\": [1, 2]}\r\n]\r\n";
    for file in ["a.json", "a.jsonl", "/dev/stdin"] {
        assert_eq!(contents(file, pretty), events);
        assert_eq!(contents(file, pretty.replace("\r\n", "")), events);
    }
    assert_eq!(lines_of("a.json", pretty), [2, 6]);
    assert_eq!(contents("a.json", r#"["a b", 7]"#), keyless(&["a b", "7"]));
    assert_eq!(contents("a.txt", "[1, 2]"), keyless(&["[1, 2]"]));
    assert_eq!(refusal("a.json", "[]"), "the file has no records");
    assert!(
        refusal("a.json", "[\n{\"id\":1}\n{\"id\":2}]").starts_with("line 3: expected `,` or `]`")
    );
}

#[test]
fn an_event_is_its_own_value_and_only_a_plain_record_is_opened() {
    let events = [
        r#"{"id": 1, "key": "a"}"#,
        r#"{"topic":"t","partition":0,"offset":1,"key":"k","payload":2,"error":"late"}"#,
        "3",
    ];
    assert_eq!(contents("a.jsonl", events.join("\n")), keyless(&events));
    assert_eq!(
        contents("a.json", "{\n \"id\": 1\n}\n{\n \"id\": 2\n}"),
        keyless(&[r#"{"id":1}"#, r#"{"id":2}"#])
    );
    let readings = [
        r#"{"sensor":"a","value":21.5}"#,
        r#"{"value":3,"timestamp":4}"#,
    ];
    assert_eq!(contents("a.json", readings.join("\n")), keyless(&readings));
    assert!(refusal("a.jsonl", readings[0]).starts_with("line 1: unknown field `sensor`"));
    let record = r#"{"key":"k","value":"v"}"#;
    for text in [
        record.into(),
        format!("[{record}]"),
        format!(r#"{{"records":[{record}],"next":null}}"#),
    ] {
        assert_eq!(
            contents("a.json", text),
            [content(Some(b"k"), Some(b"v"), &[])]
        );
    }
    assert_eq!(contents("a.txt", record), keyless(&[record]));
    let mixed = refusal("a.jsonl", format!("{}\n\n{record}", events[0]));
    assert!(
        mixed.starts_with(
            "line 3: this is a record with a value field, but line 1 has a bare event"
        )
    );
}

#[test]
fn a_dump_from_kcat_keeps_all_of_each_record_under_any_name() {
    let line =
        |topic: &str, rest: &str| format!(r#"{{"topic":"{topic}","offset":9,"broker":1,{rest}}}"#);
    let full =
        r#""partition":1,"ts":17,"headers":["a","b","c",null],"key":"k","payload":"{\"n\":1}""#;
    let tombstone = r#""partition":0,"tstype":"unknown","ts":-1,"key":null,"payload":null"#;
    let dump = [line("t", full), line("t", tombstone)].join("\n");
    let headers = [("a".into(), Some(b"b".into())), ("c".into(), None)];
    for file in ["a.jsonl", "a.json", "a.dump"] {
        assert_eq!(
            contents(file, &dump),
            [
                content(Some(b"k"), Some(br#"{"n":1}"#), &headers),
                content(None, None, &[])
            ]
        );
        let input = Input::read("orders", file, dump.as_bytes()).unwrap();
        let places = Vec::from_iter(input.records.iter().map(|it| (it.partition, it.timestamp)));
        assert_eq!(places, [(Some(1), Some(17)), (Some(0), None)]);
    }
    for (last, why) in [
        (
            line("u", tombstone),
            "this was dumped from another topic than line 1",
        ),
        (
            line("t", &format!(r#"{tombstone},"payload_error":"bad magic""#)),
            "kcat could not read this record: bad magic",
        ),
    ] {
        assert_eq!(
            refusal("a.json", format!("{dump}\n{last}")),
            format!("line 3: {why}")
        );
    }
}

#[test]
fn a_row_becomes_an_object_of_texts() {
    let rows = keyless(&[
        r#"{"id":"007","note":"a, \"b\";\nc"}"#,
        r#"{"id":"8","note":""}"#,
    ]);
    for text in [
        "id,note\n007,\"a, \"\"b\"\";\nc\"\n8,",
        "\u{feff}\r\nid; note;\r\n007;\"a, \"\"b\"\";\r\nc\";\r\n;;\r\n8;;\r\n\r\n",
        "\"id\"\t\"note\"\n007\t\"a, \"\"b\"\";\nc\"\n8\t\n",
    ] {
        assert_eq!(contents("a.csv", text), rows, "{text:?}");
    }
    assert_eq!(
        contents("a.csv", "id, n\na, b"),
        keyless(&[r#"{"id":"a","n":"b"}"#])
    );
    assert_eq!(lines_of("a.csv", "id\n\n\"a\nb\"\n\nc"), [3, 6]);
    for (text, why) in [
        ("a,12\nb,13", "line 1: column 2, \"12\", looks like data"),
        (
            "Orders,,\nid,n,m\na,1,2",
            "line 2: it has 3 cells, but the first row names 1 column",
        ),
        ("id,,n\na,b,c", "line 1: column 2, \"\", has no name"),
        (
            "id,id\na,b",
            "line 1: column 2, \"id\", has the name of another",
        ),
        ("id,n\n\na", "line 3: it has 1 cell, but"),
        (
            "id,n\na,\"b\nc,d",
            "line 2: a quotation mark is never closed",
        ),
        ("id,n", "the file has no records"),
    ] {
        assert!(
            refusal("a.csv", text).starts_with(why),
            "{}",
            refusal("a.csv", text)
        );
    }
}

#[test]
fn a_separator_splits_a_plain_line_at_its_first_place() {
    let options = FileOptions {
        key_separator: Some(":".into()),
        encoder: None,
    };
    let read = |text: &str| InputFile::read("orders", "a.txt", text.as_bytes(), options.clone());
    let supply = Supply {
        files: vec![read("k{{n}}:a:b\r\n:").unwrap()],
        rounds: Some(2),
    };
    let records = supply.once().unwrap().inputs[0].records.clone();
    assert_eq!(*records[1].content, content(Some(b""), Some(b""), &[]));
    assert_eq!(*records[2].content, content(Some(b"k2"), Some(b"a:b"), &[]));
    assert_eq!(
        read("a:b\n\nc").err().unwrap(),
        "line 3: it has no key, since it lacks \":\""
    );
}

#[test]
fn every_format_has_rounds() {
    let read =
        |file, text: &str| InputFile::read("orders", file, text.as_bytes(), FileOptions::default());
    for (file, text) in [
        ("a.json", "[\n{\"id\": \"a{{n}}\"}\n]"),
        ("a.jsonl", r#"{"id":"a{{n}}"}"#),
        ("a.csv", "id\na{{n}}"),
        (
            "a.json",
            r#"{"topic":"t","partition":0,"offset":{{n}},"key":null,"payload":"{\"id\":\"a{{n}}\"}"}"#,
        ),
    ] {
        let supply = Supply {
            files: vec![read(file, text).unwrap()],
            rounds: Some(2),
        };
        assert_eq!(
            values(&supply.once().unwrap()),
            [r#"{"id":"a1"}"#, r#"{"id":"a2"}"#]
        );
    }
    assert!(
        read("a.csv", "a{{n}},b\nc{{n}},d")
            .err()
            .unwrap()
            .contains("must name the columns")
    );
}

#[test]
fn too_many_records_are_refused() {
    let lines = "a\n".repeat(INPUT_RECORDS + 1);
    assert_eq!(
        refusal("a.txt", lines),
        "the file makes more than 2 million records"
    );
    let rounds = supply(&[("orders", "a\nb\n{{n}}")], Some(1_000_000)).once();
    assert_eq!(
        rounds.err().unwrap().to_string(),
        "--rounds makes more than 2 million records"
    );
}

#[test]
fn a_dump_is_never_taken_for_lines_or_events() {
    let record = [content(Some(b"k"), Some(b"v"), &[])];
    let place = r#""topic": "t", "partition": 0, "offset": 0, "key": "k""#;
    let pretty = format!("{{\n{place},\n\"payload\": \"v\"\n}}\n");
    assert_eq!(contents("a.dump", &pretty), record);
    assert!(refusal("a.dump", format!("% Reached end\n{pretty}")).starts_with("line 1: "));
    assert_eq!(
        contents("a.json", format!(r#"{{{place}, "value": "v"}}"#)),
        record
    );
    let wider = format!(r#"[{{{place}, "value": "v", "timestampType": 0}}]"#);
    assert!(refusal("a.json", wider).contains("unknown field `timestampType`"));
    assert!(
        refusal("a.jsonl", r#"{"topic": "news", "value": 3}"#).contains("unknown field `topic`")
    );
}
