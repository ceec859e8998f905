use std::path::Path;

use super::*;
use crate::model::input::{Encoder, FileOptions, InputFile, Supply};
use crate::model::records::parts::{Split, walk};
use crate::model::records::record::{RawRecord, content};

const SHOP: &str = r#"syntax = "proto3"; package shop; import "common/item.proto";
    message Ping {}
    message Order { string order_id = 1; int64 cents = 2; repeated Item items = 3; bool paid = 4; }"#;
const ITEM: &str = r#"syntax = "proto3"; package shop; message Item { int32 count = 1; }"#;

fn load(file: &str, text: &str) -> Result<(Arc<dyn Encoder>, Schemas), String> {
    let read = |path: &Path| match path.to_str().unwrap() {
        "protos/common/item.proto" => Ok(ITEM.into()),
        own if file.starts_with(own) => Ok(text.into()),
        _ => Err(String::new()),
    };
    let mut registry = Registry::default();
    Ok((registry.load("orders", file, &read)?, registry.into()))
}

fn field(kind: Value) -> (Arc<dyn Encoder>, Schemas) {
    load(
        "a.avsc",
        &record("A", json!([{"name": "f", "type": kind}])).to_string(),
    )
    .unwrap()
}

#[test]
fn each_avro_type_has_the_bytes_of_the_specification() {
    let logical = |kind: &str, name: &str| json!({"type": kind, "logicalType": name, "precision": 6, "scale": 2});
    let node = record(
        "Node",
        json!([{"name": "next", "type": ["null", "Node"], "default": null}]),
    );
    for (kind, given, bytes, shown) in [
        (json!("long"), "-64", &b"\x7f"[..], "-64"),
        (json!("boolean"), "true", b"\x01", "true"),
        (json!("float"), "1", b"\0\0\x80\x3f", "1.0"),
        (json!("double"), "-2.5", b"\0\0\0\0\0\0\x04\xc0", "-2.5"),
        (json!("string"), r#""ä""#, b"\x04\xc3\xa4", r#""ä""#),
        (json!("bytes"), r#""ä""#, b"\x02\xe4", r#""ä""#),
        (
            json!({"type": "enum", "name": "E", "symbols": ["A", "B"]}),
            r#""B""#,
            b"\x02",
            r#""B""#,
        ),
        (
            json!({"type": "array", "items": "int"}),
            "[3,27]",
            b"\x04\x06\x36\0",
            "[3,27]",
        ),
        (json!({"type": "map", "values": "int"}), "{}", b"\0", "{}"),
        (json!(["null", "string"]), r#""a""#, b"\x02\x02a", r#""a""#),
        (
            json!(["null", "string"]),
            r#"{"string":"a"}"#,
            b"\x02\x02a",
            r#""a""#,
        ),
        (
            json!(["int", "long"]),
            "2147483648",
            b"\x02\x80\x80\x80\x80\x10",
            r#"{"long":2147483648}"#,
        ),
        (
            logical("bytes", "decimal"),
            "1.28",
            b"\x04\0\x80",
            r#""1.28""#,
        ),
        (
            logical("bytes", "decimal"),
            r#""-0.5""#,
            b"\x02\xce",
            r#""-0.50""#,
        ),
        (logical("int", "date"), r#""1970-01-03""#, b"\x04", "2"),
        (
            logical("long", "timestamp-millis"),
            r#""1970-01-01T00:00:00.05Z""#,
            b"\x64",
            "50",
        ),
        (
            logical("long", "timestamp-millis"),
            r#""1970-01-01T02:00:00.050123+02:00""#,
            b"\x64",
            "50",
        ),
        (
            logical("long", "timestamp-millis"),
            r#""1969-12-31 23:59:59.95+00""#,
            b"\x63",
            "-50",
        ),
        (
            logical("long", "timestamp-millis"),
            r#""1970-01-01T00:00:00.05""#,
            b"\x64",
            "50",
        ),
        (
            json!({"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 18}),
            "1.000000000000000001",
            b"\x10\x0d\xe0\xb6\xb3\xa7\x64\0\x01",
            r#""1.000000000000000001""#,
        ),
        (
            record(
                "Price",
                json!([{"name": "d", "type": logical("bytes", "decimal"), "default": "\0"}]),
            ),
            "{}",
            b"\x02\0",
            r#"{"d":"0.00"}"#,
        ),
        (
            node,
            r#"{"next":{}}"#,
            b"\x02\0",
            r#"{"next":{"next":null}}"#,
        ),
    ] {
        let (encoder, schemas) = field(kind);
        let encoded = encoder
            .encode(format!(r#"{{"f":{given}}}"#).as_bytes())
            .unwrap();
        assert_eq!(encoded, [b"\0\0\0\0\x01", bytes].concat(), "{given}");
        assert_eq!(
            schemas.json(&encoded).unwrap(),
            format!(r#"{{"f":{shown}}}"#)
        );
    }
}

#[test]
fn what_does_not_fit_is_refused_by_its_field() {
    let items = json!({"type": "array", "items": ["null", record("Item", json!([{"name": "n", "type": "int"}]))]});
    let avro = field(items).0;
    let cents =
        field(json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2})).0;
    let protobuf = load("protos/shop/a.proto#Order", SHOP).unwrap().0;
    let json = r#"{"properties": {"a": {"items": {"type": "integer"}}}, "required": ["a"]}"#;
    let json = load("a.json", json).unwrap().0;
    for (encoder, given, why) in [
        (
            &avro,
            r#"{"f":[null,{"n":"7"}]}"#,
            r#"field f.1.n: expected int, not "7""#,
        ),
        (
            &avro,
            r#"{"f":[{"n":2147483648}]}"#,
            "field f.0.n: expected int",
        ),
        (&avro, r#"{"f":[{}]}"#, "field f.0.n: it is missing"),
        (&avro, r#"{"f":[],"g":1}"#, "field g: A has no such field"),
        (&avro, "apples", "it is not JSON"),
        (&cents, r#"{"f":1.234}"#, "field f: expected a decimal"),
        (&cents, r#"{"f":123}"#, "field f: expected a decimal"),
        (
            &protobuf,
            r#"{"items":[{"count":"x"}]}"#,
            "field items[0].count: ",
        ),
        (&protobuf, r#"{"id":1}"#, "'id'"),
        (&json, r#"{"a":[1,"x"]}"#, "field a.1: "),
        (&json, "{}", "'a'"),
    ] {
        let refusal = encoder.encode(given.as_bytes()).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
    for (file, text, why) in [
        ("a.proto", SHOP, "it imports common/item.proto, which"),
        ("a.proto", "import \"a.proto\";", "its imports go round"),
        ("a.proto", "\nmessage {", "line 2:"),
        (
            "a.json",
            r#"{"$ref": "item.json"}"#,
            "it refers to item.json",
        ),
        ("a.yaml", "type: object", "name the file"),
    ] {
        let refusal = load(file, text).err().unwrap();
        assert!(refusal.starts_with(why), "{refusal}");
    }
}

#[test]
fn each_round_of_a_table_is_typed_and_encoded_by_its_schema() {
    let fields = json!([{"name": "order_id", "type": "string"}, {"name": "cents", "type": "long"},
        {"name": "paid", "type": "boolean", "default": false}]);
    let properties = json!({"properties": {"order_id": {"type": "string"},
        "cents": {"allOf": [{"$ref": "#/$defs/n"}]},
        "paid": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}}, "$defs": {"n": {"type": "integer"}}});
    for (file, text, head) in [
        (
            "a.avsc",
            record("Order", fields).to_string(),
            &b"\0\0\0\0\x01\x06002"[..],
        ),
        (
            "protos/a.proto#shop.Order",
            SHOP.into(),
            b"\0\0\0\0\x02\x02\x02\x0a\x03002",
        ),
        ("a.json", properties.to_string(), b"\0\0\0\0\x01{"),
    ] {
        let (encoder, schemas) = load(file, &text).unwrap();
        let options = FileOptions {
            key_separator: None,
            encoder: Some(encoder),
        };
        let rows = b"order_id,cents,paid\nx,0,\n00{{n}},{{n}}5,TRUE";
        let files = vec![InputFile::read("orders", "a.csv", rows, options).unwrap()];
        let input = Supply {
            files,
            rounds: Some(2),
        }
        .once()
        .unwrap()
        .inputs
        .remove(0);
        let value = RawRecord::of(&input.records[3].content).value.unwrap();
        assert!(value.starts_with(head), "{value:?}");
        let json: Value = serde_json::from_str(&schemas.json(value).unwrap()).unwrap();
        assert_eq!(
            json!([json["order_id"], json["cents"], json["paid"]]),
            json!(["002", 25, true])
        );
    }
}

#[test]
fn a_record_is_judged_by_its_fields_and_its_type_and_never_by_its_id() {
    let event = |name| avro(record(name, json!([{"name": "id", "type": "string"}])));
    let judged = |names: [&'static str; 2], value: &[u8]| {
        let schemas = empty();
        for name in names {
            register(&schemas, name, &event(name));
        }
        let original = content(Some(b"k"), Some(value), &[("h".into(), None)]);
        schemas.content(&RawRecord::of(&original))
    };
    let paid = content(
        Some(b"k"),
        Some(br#"{"id":"a","@type":"shop.Paid"}"#),
        &[("h".into(), None)],
    );
    assert_eq!(
        judged(["Paid", "Sent"], b"\0\0\0\0\x01\x02a").unwrap(),
        paid
    );
    assert_eq!(
        judged(["Sent", "Paid"], b"\0\0\0\0\x02\x02a").unwrap(),
        paid
    );
    assert_ne!(
        judged(["Paid", "Sent"], b"\0\0\0\0\x02\x02a").unwrap(),
        paid
    );
    let unreadable = judged(["Paid", "Sent"], b"\0\0\0\0\x01\x02a and more").unwrap();
    assert_eq!(
        judged(["Sent", "Paid"], b"\0\0\0\0\x02\x02a and more").unwrap(),
        unreadable
    );
    assert_eq!(judged(["Paid", "Sent"], b"\0\0\0\0\x03\x02a"), None);
}

#[test]
fn the_judge_sees_what_lies_within_a_field_of_bytes() {
    let schemas = empty();
    register(&schemas, "a", &proto("message A { bytes data = 1; }"));
    register(
        &schemas,
        "b",
        &avro(record("B", json!([{"name": "data", "type": "bytes"}]))),
    );
    register(
        &schemas,
        "c",
        &avro(record("C", json!([{"name": "n", "type": "int"}]))),
    );
    for (inner, path, part) in [
        ("{\"n\":\"ä\"}".as_bytes(), "json:data.n", "ä".as_bytes()),
        (b"\0\0\0\0\x03\x80\x01", "json:data.n", b"64"),
        (b"\x08\x96\x01", "json:data", b"\x08\x96\x01"),
    ] {
        let size = inner.len() as u8;
        for head in [
            &[0, 0, 0, 0, 1, 0, 0x0a, size][..],
            &[0, 0, 0, 0, 2, 2 * size],
        ] {
            let original = content(None, Some(&[head, inner].concat()), &[]);
            let mut parts = Vec::new();
            schemas.read(&RawRecord::of(&original), |record| {
                walk(record, &|_| Split::Whole, &mut |path, bytes| {
                    parts.push((path.to_string(), bytes.to_vec()))
                });
            });
            assert_eq!(parts[0], (path.into(), part.into()), "{head:?}");
        }
    }
}

#[test]
fn a_protobuf_message_reads_the_same_whatever_the_order_of_its_map() {
    let schemas = empty();
    let fields = "map<string, int32> m = 1; google.protobuf.Timestamp at = 2; int64 zero = 3;";
    let text = format!(
        "import \"google/protobuf/timestamp.proto\"; message A {{ message B {{ {fields} }} }}"
    );
    assert_eq!(register(&schemas, "a", &proto(&text)), 1);
    let [a, b] = [b"\x0a\x03\x0a\x01a", b"\x0a\x03\x0a\x01b"];
    let read =
        |parts: [&[u8]; 3]| schemas.json(&[b"\0\0\0\0\x01\x04\0\0", &parts.concat()[..]].concat());
    for parts in [
        [a, b, &b"\x12\x02\x08\x01"[..]],
        [b"\x12\x02\x08\x01", b, a],
    ] {
        assert_eq!(
            read(parts).unwrap(),
            r#"{"at":"1970-01-01T00:00:01Z","m":{"a":0,"b":0},"zero":0}"#
        );
    }
    // JSON would not show this unknown field.
    assert_eq!(read([a, b, b"\x20\x01"]), None);
}

#[test]
fn no_record_and_no_schema_exhausts_the_stack_or_the_memory() {
    let huge = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f";
    let within = |tag: &[u8], inner: Vec<u8>| {
        let mut outer = tag.to_vec();
        crate::model::varint::write(&mut outer, inner.len() as u64);
        [outer, inner].concat()
    };
    let nested = |tag: &[u8], depth| (0..depth).fold(Vec::new(), |inner, _| within(tag, inner));
    let any =
        proto("import \"google/protobuf/any.proto\"; message A { google.protobuf.Any a = 2; }");
    let endless = record("A", json!([{"name": "a", "type": "A", "default": {}}]));
    for (schema, body) in [
        (
            avro(json!({"type": "array", "items": "null"})),
            huge.to_vec(),
        ),
        (avro("string".into()), huge.to_vec()),
        (avro(endless.clone()), vec![]),
        (
            avro(record("A", json!([{"name": "a", "type": ["null", "A"]}]))),
            vec![2; 100_000],
        ),
        (
            proto("message A { A a = 1; }"),
            [vec![0], nested(b"\x0a", 3000)].concat(),
        ),
        (proto("message A {}"), huge.to_vec()),
        (
            any,
            [
                vec![0],
                within(b"\x12", nested(b"\x0a\x14/google.protobuf.Any\x12", 3000)),
            ]
            .concat(),
        ),
        (
            proto("import \"google/type/money.proto\"; message A { google.type.Money a = 1; }"),
            vec![0],
        ),
        (
            proto(&format!(
                "option (x) = {}{};",
                "{a ".repeat(50_000),
                "}".repeat(50_000)
            )),
            vec![0],
        ),
    ] {
        let schemas = empty();
        assert_eq!(register(&schemas, "a", &schema), 1);
        assert_eq!(schemas.json(&[b"\0\0\0\0\x01", &body[..]].concat()), None);
    }
    let encoder = load("a.avsc", &endless.to_string()).unwrap().0;
    assert!(
        encoder
            .encode(b"{}")
            .unwrap_err()
            .ends_with("nested too deeply")
    );
}
