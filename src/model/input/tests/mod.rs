mod formats;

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
        ("apples", "expected value at column 1"),
        (
            r#"["a","b"]"#,
            "this is a bare event, but line 1 has a record",
        ),
        (r#"{"value":"a""#, "the JSON that begins here never ends"),
        (
            r#"{"id":1}"#,
            "this is a bare event, but line 1 has a record",
        ),
        (r#"{"value":1,"kye":1}"#, "unknown field `kye`"),
        (r#"[{"value":1}]"#, "an array of objects must be all"),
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
fn a_bad_record_lacks_each_field_in_turn_and_shares_only_what_all_records_do_and_their_choices() {
    let line = |n: u8| {
        let (id, kind) = (
            uuid::Uuid::from_u128(u128::MAX / 7 / u128::from(n)),
            ["sale", "refund"][usize::from(n % 2)],
        );
        let value = serde_json::json!({"id": id.to_string(), "event_type": kind, "shop": "main", "sensor": n / 2,
            "data": {"mail": format!("carol{n}@example.com"), "price": f64::from(n) + 0.5,
                "at": "2027-02-28T10:00:00Z"}});
        serde_json::json!({"key": id.to_string(), "value": value}).to_string()
    };
    let lines = Vec::from_iter((1..5).map(line)).join("\n");
    let input = Input::read("orders", "in.jsonl", lines.as_bytes()).unwrap();
    let bad = input.spoil(&input.records[1], Flaw::MissingField);
    let raws = Vec::from_iter(bad.iter().map(|it| RawRecord::of(&it.content)));
    let values = raws
        .iter()
        .map(|it| serde_json::from_slice(it.value.unwrap()).unwrap());
    let values: Vec<serde_json::Value> = values.collect();
    let all = |place| Vec::from_iter(values.iter().filter_map(|it| it.pointer(place)));
    assert_eq!(
        [values.len(), all("/id").len(), all("/data/price").len()],
        [8, 7, 6]
    );
    for (place, kept) in [("/event_type", "sale"), ("/shop", "main")] {
        assert!(all(place).iter().all(|it| *it == kept));
    }
    for place in ["/id", "/sensor", "/data/mail", "/data/price"] {
        let texts =
            std::collections::BTreeSet::from_iter(all(place).iter().map(ToString::to_string));
        assert!(
            texts.len() == all(place).len() && !texts.iter().any(|it| lines.contains(&it[..5])),
            "{texts:?}"
        );
    }
    for (raw, value) in raws.iter().zip(&values) {
        let key = str::from_utf8(raw.key.unwrap()).unwrap();
        assert!(key.parse::<uuid::Uuid>().is_ok() && value.get("id").is_none_or(|id| id == key));
    }
    let tombstone = &input.spoil(&input.records[0], Flaw::Tombstone)[0];
    assert_eq!(RawRecord::of(&tombstone.content).value, None);
}

#[test]
fn no_key_is_split_between_partitions_nor_parted_from_its_like_in_another_input() {
    let feed = |topic, keys: &[&str], written| {
        let lines = Vec::from_iter(
            keys.iter()
                .map(|key| format!(r#"{{"key":"{key}","value":1}}"#)),
        );
        let input = Input::read(topic, "in.jsonl", lines.join("\n").as_bytes()).unwrap();
        let mut feed = Feed::new(&input, 2);
        feed.written = written;
        feed
    };
    let all = [
        feed("orders", &["a", "b", "b", "a", "c", "d"], 1),
        feed("payments", &["e", "e", "d", "e"], 1),
        feed("prices", &["x"], 0),
    ];
    for (may_grow, grown, moved) in [
        (true, &[0, 1][..], [false, true, true]),
        (false, &[0], [false, true, false]),
    ] {
        let growth = Growth::of(0, &all, |_| may_grow);
        let left = all[0].input.records[3..].iter();
        assert_eq!(growth.grown, grown);
        assert_eq!(Vec::from_iter(left.map(|it| growth.moves(it))), moved);
    }
}

fn supply(files: &[(&str, &str)], rounds: Option<u32>) -> Supply {
    let read = |(topic, text): &(&str, &str)| {
        InputFile::read(topic, "in.txt", text.as_bytes(), FileOptions::default()).unwrap()
    };
    Supply {
        files: files.iter().map(read).collect(),
        rounds,
    }
}

fn values(portion: &Portion) -> Vec<String> {
    let records = portion.inputs.iter().flat_map(|it| it.records.iter());
    records
        .map(|it| String::from_utf8_lossy(RawRecord::of(&it.content).value.unwrap()).into())
        .collect()
}

#[test]
fn a_file_with_the_mark_is_repeated_and_any_other_is_used_once() {
    let files = [
        ("orders", "a{{n}}\nb{{n}}-{{n}}"),
        ("orders", "once"),
        ("shops", "x"),
    ];
    assert_eq!(
        values(&supply(&files, None).once().unwrap()),
        ["a1", "b1-1", "once", "x"]
    );
    let fixed = supply(&files, Some(2)).enough().unwrap();
    assert_eq!(values(&fixed), ["a1", "b1-1", "once", "a2", "b2-2", "x"]);

    let free = supply(&files, None);
    let whole = free.enough().unwrap();
    let laps = free.laps(&whole, 3).unwrap();
    assert_eq!(Vec::from_iter(laps.iter().map(|it| it.rounds)), [6, 12, 18]);
    assert_eq!(values(&laps[0]), values(&whole));
    assert_eq!((values(&laps[1]).len(), &*values(&laps[1])[0]), (12, "a7"));
    assert_eq!(supply(&files[1..], Some(9)).once().unwrap().rounds, 1);
    let refusal = supply(&files, Some(u32::MAX)).once().err().unwrap();
    assert_eq!(
        refusal.to_string(),
        "--rounds makes more than 64 MiB of input"
    );
}

#[test]
fn a_file_that_is_not_repeated_is_cut_into_laps_and_a_short_one_beside_it_comes_first() {
    for (records, laps) in [(23, 1), (24, 2), (100, 8), (10_000, MOST_LAPS)] {
        let text = String::from_iter((0..records).map(|it| format!("{it}\n")));
        let supply = supply(&[("orders", &text), ("shops", "x\ny")], None);
        let whole = supply.enough().unwrap();
        let parts = supply.laps(&whole, 2).unwrap();
        assert_eq!((parts.len(), parts[0].inputs[1].records.len()), (laps, 2));
        let mut all = Vec::from_iter(parts.iter().flat_map(values));
        all.sort_by_key(|it| it.parse::<u32>().is_err());
        assert_eq!(all, values(&whole));
    }
}
