use super::*;
use crate::model::records::record::content;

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
