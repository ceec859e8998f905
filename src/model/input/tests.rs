use super::*;
use crate::model::records::record::{RawRecord, content};

fn contents(file: &str, bytes: impl AsRef<[u8]>) -> Vec<Vec<u8>> {
    let input = Input::read("orders", file, bytes.as_ref()).unwrap();
    input.records.iter().map(|it| it.content.to_vec()).collect()
}

fn refusal(file: &str, bytes: impl AsRef<[u8]>) -> String {
    Input::read("orders", file, bytes.as_ref()).unwrap_err()
}

#[test]
fn a_file_has_the_same_records_however_it_was_saved() {
    let values = ["äpfel ", "梨\u{2028}🍐"].map(|it| content(None, Some(it.as_bytes()), &[]));
    let wide = |unit: fn(u16) -> [u8; 2]| {
        Vec::from_iter(
            "\u{feff}äpfel \r\n梨\u{2028}🍐\r\n"
                .encode_utf16()
                .flat_map(unit),
        )
    };
    for saved in [
        "äpfel \n梨\u{2028}🍐\n".into(),
        "äpfel \n梨\u{2028}🍐".into(),
        "\u{feff}äpfel \r\n梨\u{2028}🍐\r\n".into(),
        "äpfel \r梨\u{2028}🍐\r".into(),
        "\n \t\r\näpfel \n\n\u{feff}梨\u{2028}🍐\n\n".into(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
    ] {
        assert_eq!(contents("orders.txt", &saved), values, "{saved:?}");
    }
}

#[test]
fn an_object_gives_its_fields() {
    let lines = r#"{"key":"a\n","value_base64":"/w==","headers":[{"key":"h","value":null}],"offset":7,"visible":true}
        {"key":null,"value":null,"status":"marker","commits":true}
        {"value":"gone","status":"aborted"}
        {"key":12,"value":{"z": 1.10,"a":[]}}
        {"key":"","value":null}"#;
    assert_eq!(
        contents("ORDERS.JSONL", lines),
        [
            content(Some(b"a\n"), Some(&[0xff]), &[("h".into(), None)]),
            content(Some(b"12"), Some(br#"{"z": 1.10,"a":[]}"#), &[]),
            content(Some(b""), None, &[]),
        ]
    );
}

#[test]
fn a_bad_line_is_refused_by_its_number() {
    for (line, why) in [
        ("apples", "it is not a JSON object"),
        (r#"["a","b"]"#, "it is not a JSON object"),
        (
            r#"{"value":"a""#,
            "EOF while parsing an object at column 12",
        ),
        (r#"{"id":1}"#, "unknown field `id`"),
        (r#"{"key":"a"}"#, "it has no value"),
        (r#"{"value":"a","value":"b"}"#, "duplicate field `value`"),
        (r#"{"value":"a","value_base64":"YQ=="}"#, "it has both"),
        (r#"{"value_base64":"?"}"#, "value_base64: "),
        (r#"{"value":"\ud800"}"#, "value has a \\u escape"),
        (r#"{"value":"a"}{"value":"b"}"#, "trailing characters"),
    ] {
        let refusal = refusal("orders.jsonl", format!("{{\"value\":\"a\"}}\r\n\r\n{line}"));
        assert!(refusal.starts_with(&format!("line 3: {why}")), "{refusal}");
    }
    for flawed in [&b"a\r\n\xe4pfel"[..], b"a\n\0b\0", b"\xff\xfea\0\n\0\0\xd8"] {
        assert!(refusal("orders.txt", flawed).starts_with("line 2 is not text in UTF-8"));
    }
    assert_eq!(
        refusal("orders.txt", "\u{feff}\r\n"),
        "the file has no records"
    );
}

#[test]
fn a_bad_record_repeats_no_id_and_lacks_each_field_in_turn() {
    let line = |n| {
        format!(
            r#"{{"key":"order-0000000{n}","value":{{"id":"o-{n}","type":"sale","cents":{n}}}}}"#
        )
    };
    let lines = Vec::from_iter((1..4).map(line)).join("\n");
    let input = Input::read("orders", "in.jsonl", lines.as_bytes()).unwrap();
    let text = |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap().to_vec()).unwrap();
    let bad = input.spoil(&input.records[1], Flaw::MissingField);
    let bad = Vec::from_iter(bad.iter().map(|it| RawRecord::of(&it.content)));
    let values = Vec::from_iter(bad.iter().map(|it| text(it.value)));
    let absent = |field| values.iter().filter(|it| !it.contains(field)).count();
    assert_eq!(
        (
            values.len(),
            ["\"id\"", "\"sale\"", "\"cents\""].map(absent)
        ),
        (3, [1; 3])
    );
    assert!(
        values
            .iter()
            .all(|it| !it.contains("\"o-2\"") && !it.contains(":2,")),
        "{values:?}"
    );
    let keys = std::collections::BTreeSet::from_iter(bad.iter().map(|it| text(it.key)));
    assert!(
        keys.len() == 3 && keys.iter().all(|it| it.len() == 14 && !lines.contains(it)),
        "{keys:?}"
    );
    let tombstone = &input.spoil(&input.records[0], Flaw::Tombstone)[0];
    assert_eq!(RawRecord::of(&tombstone.content).value, None);
}

#[test]
fn no_key_is_split_between_an_old_and_a_new_partition() {
    let lines = ["a", "b", "a", "c"].map(|key| format!(r#"{{"key":"{key}","value":1}}"#));
    let input = Input::read("orders", "in.jsonl", lines.join("\n").as_bytes()).unwrap();
    let mut feed = Feed::new(&input, 2);
    feed.written = 1;
    let movable =
        |may_be_joined| Vec::from_iter(input.records[2..].iter().map(feed.movable(may_be_joined)));
    assert_eq!(
        (movable(false), movable(true)),
        (vec![false, true], vec![false, false])
    );
}
