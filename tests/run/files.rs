//! `--properties`, `node.id`, `--registry` and `--schema`.

use serde_json::{Value, json};

use crate::desk::{Desk, SMALL};

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "string"},
    {"name": "cents", "type": "long"}]}"#;

#[test]
fn a_properties_file_sets_what_has_a_meaning_and_lists_the_rest_in_one_line() {
    let desk = Desk::new();
    desk.write(
        "server.properties",
        "broker.id=0\nlisteners=PLAINTEXT://:9092\nlog.dirs=/tmp/k\nnum.partitions=5\ndefault.replication.factor=2\n",
    );
    let (out, err) = desk.expect(
        0,
        "klamm run --set num.partitions=2 --properties server.properties --topic a -- \
         sh -c 'klamm do stop-broker broker=0 >&2 && ! klamm do stop-broker broker=3 && klamm state --json'",
    );
    let state: Value = serde_json::from_str(&out).unwrap();
    let all = |list: &Value, field: &str| {
        Value::from_iter(list.as_array().unwrap().iter().map(|it| it[field].clone()))
    };
    assert_eq!(all(&state["brokers"], "id"), json!([0, 1, 2]));
    assert_eq!(all(&state["partitions"], "leader"), json!([1, 1]));
    assert_eq!(
        all(&state["partitions"][0]["replicas"], "broker"),
        json!([0, 1])
    );
    let warnings = Vec::from_iter(err.lines().filter(|it| it.contains("WARN")));
    assert!(
        matches!(warnings[..], [only] if only.ends_with("ignored: listeners, log.dirs")),
        "{err}"
    );
    assert!(err.contains("the ids are 0 to 2"), "{err}");
    desk.expect(2, "klamm run --set node.id=2147483647 -- true");
}

#[test]
fn a_schema_encodes_the_input_and_every_view_decodes_it() {
    let desk = Desk::new();
    desk.write("order.avsc", format!("\u{feff}{ORDER}\r\n"));
    desk.write("in.txt", "k:{\"id\": \"a{{n}}\", \"cents\": 64}");
    let flags =
        "--schema in=order.avsc --input in=in.txt --key-separator : --payloads --trace trace.jsonl";
    let (out, _) = desk.expect(
        0,
        &format!("klamm run {SMALL} {flags} -- sh -c 'klamm log in --json >log; klamm log in'"),
    );
    let decoded = r#"{"id":"a1","cents":64}"#;
    assert!(out.contains(decoded), "{out}");
    assert!(
        desk.read("trace.jsonl")
            .contains(&json!(decoded).to_string())
    );
    let record = &serde_json::from_str::<Value>(&desk.read("log")).unwrap()["records"][0];
    assert_eq!(
        json!([
            record["key"],
            record["value_base64"],
            record["value_decoded"]
        ]),
        json!(["k", "AAAAAAEEYTGAAQ==", decoded])
    );
}

#[test]
fn a_file_that_does_not_fit_is_refused_before_anything_starts() {
    let desk = Desk::new();
    desk.write("order.avsc", ORDER);
    desk.write(
        "in.jsonl",
        "{\"id\":\"a\",\"cents\":1}\n{\"id\":\"b\",\"cents\":1.5}",
    );
    for (flags, why) in [
        (
            "--schema in=order.avsc",
            "in.jsonl, line 2: it does not fit its schema: field cents: expected long, not 1.5",
        ),
        ("--schema in=order.avsc --schema in=order.avsc", "twice"),
        ("--schema in-value=order.avsc", "in-value is a subject"),
        ("--schema in=absent.avsc", "cannot read absent.avsc"),
        ("--key-separator :", "only an --input of plain lines"),
    ] {
        let (out, err) = desk.expect(
            2,
            &format!("klamm run --input in=in.jsonl {flags} --before 'echo started' -- true"),
        );
        assert!(out.is_empty() && err.contains(why), "{flags}: {out}{err}");
    }
}

#[test]
fn only_a_cluster_with_a_registry_names_one() {
    let desk = Desk::new();
    let line = |flags| {
        format!(
            "SCHEMA_REGISTRY_URL=own klamm run {flags} -- sh -c 'echo $SCHEMA_REGISTRY_URL $KLAMM_CONTROL'"
        )
    };
    assert!(desk.expect(0, &line("")).0.starts_with("own http"));
    let (both, _) = desk.expect(0, &line("--registry"));
    assert_eq!(
        both.split_whitespace().next(),
        both.split_whitespace().nth(1)
    );
}
