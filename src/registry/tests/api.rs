use super::*;

fn order(more: &[Value]) -> Value {
    avro(record(
        "Order",
        [&[json!({"name": "id", "type": "string"})], more]
            .concat()
            .into(),
    ))
}

fn note() -> Value {
    json!({"name": "note", "type": ["null", "string"], "default": null})
}

/// Each line has its answer, or else the code of its error.
#[track_caller]
fn expect(schemas: &Schemas, steps: &[(&str, Value)]) {
    for (line, expected) in steps {
        let (status, answer) = call(schemas, line, &order(&[]));
        match status {
            200 => assert_eq!(&answer, expected, "{line}"),
            _ => assert_eq!(&answer["error_code"], expected, "{line}: {answer}"),
        }
        assert!(status == 200 || expected.to_string().starts_with(&status.to_string()));
    }
}

#[test]
fn an_equal_schema_has_one_id_in_every_subject_and_a_copy_of_the_registry_goes_its_own_way() {
    let schemas = empty();
    let respelt = json!({"name": "shop.Order", "type": "record",
        "fields": [{"type": {"type": "string"}, "name": "id"}]});
    assert_eq!(register(&schemas, "a", &order(&[])), 1);
    assert_eq!(
        register(
            &schemas,
            "a",
            &json!({"schema": format!("{respelt:#}"), "schemaType": "AVRO"})
        ),
        1
    );
    assert_eq!(register(&schemas, "b%2Fc", &order(&[])), 1);
    assert_eq!(register(&schemas.fork(), "copy", &avro("int".into())), 2);
    assert_eq!(register(&schemas, "a", &order(&[note()])), 2);
    let text = &order(&[])["schema"];
    expect(
        &schemas,
        &[
            ("GET /subjects", json!(["a", "b/c"])),
            ("GET /subjects?subjectPrefix=b&limit=-1", json!(["b/c"])),
            ("GET /subjects/a/versions", json!([1, 2])),
            (
                "GET /schemas/ids/1?fetchMaxId=false",
                json!({"schema": text}),
            ),
            ("GET /schemas/ids/1/subjects", json!(["a", "b/c"])),
            (
                "GET /schemas/ids/2/versions",
                json!([{"subject": "a", "version": 2}]),
            ),
            (
                "POST /subjects/a?normalize=False",
                json!({"subject": "a", "version": 1, "id": 1, "schema": text}),
            ),
            (
                "GET /subjects/b%2Fc/versions/latest",
                json!({"subject": "b/c", "version": 1, "id": 1, "schema": text}),
            ),
            ("GET /subjects/x/versions", 40401.into()),
            ("POST /subjects/x", 40401.into()),
            ("GET /subjects/a/versions/3", 40402.into()),
            ("GET /subjects/a/versions/0", 42202.into()),
            ("GET /schemas/ids/3", 40403.into()),
            ("GET /associations/resources/-/a", 404.into()),
        ],
    );
    assert_eq!(
        call(&schemas, "POST /subjects/a", &avro("int".into())).1["error_code"],
        40403
    );
    for flawed in [
        avro("Unknown".into()),
        proto("message {"),
        json!({"schemaType": "JSON", "schema": "{"}),
        json!({}),
    ] {
        assert_eq!(register(&schemas, "x", &flawed), 42201, "{flawed}");
    }
}

#[test]
fn a_version_is_hidden_before_it_is_removed() {
    let schemas = empty();
    assert_eq!(
        [&[][..], &[note()]].map(|more| register(&schemas, "a", &order(more))),
        [1, 2]
    );
    expect(
        &schemas,
        &[
            ("DELETE /subjects/a/versions/1?permanent=true", 40407.into()),
            ("DELETE /subjects/a/versions/1", 1.into()),
            ("DELETE /subjects/a/versions/1", 40406.into()),
            ("POST /subjects/a", 40403.into()),
            ("GET /subjects/a/versions?deleted=true", json!([1, 2])),
            ("DELETE /subjects/a?permanent=true", 40405.into()),
            ("DELETE /subjects/a", json!([2])),
            ("DELETE /subjects/a", 40404.into()),
            ("GET /subjects", json!([])),
            ("GET /schemas/ids/1", order(&[])),
            ("DELETE /subjects/a?permanent=true", json!([1, 2])),
            ("GET /schemas/ids/1", 40403.into()),
        ],
    );
}

#[test]
fn an_avro_schema_is_held_to_the_level_of_its_subject() {
    let required = order(&[json!({"name": "note", "type": "string"})]);
    let defaulted = order(&[json!({"name": "note", "type": "string", "default": ""})]);
    for (level, older, newer, fits) in [
        ("BACKWARD", vec![order(&[])], &required, false),
        (
            "BACKWARD",
            vec![order(&[]), defaulted.clone()],
            &required,
            true,
        ),
        (
            "BACKWARD_TRANSITIVE",
            vec![order(&[]), defaulted.clone()],
            &required,
            false,
        ),
        ("BACKWARD", vec![order(&[note()])], &defaulted, false),
        ("FORWARD", vec![order(&[])], &required, true),
        ("FULL", vec![required.clone()], &order(&[]), false),
        ("FULL", vec![order(&[])], &defaulted, true),
        ("NONE", vec![order(&[])], &proto("message A {}"), true),
    ] {
        let schemas = empty();
        assert_eq!(
            call(&schemas, "PUT /config/a", &json!({"compatibility": level})).0,
            200
        );
        older
            .iter()
            .for_each(|it| assert_ne!(register(&schemas, "a", it), 409));
        let answer = call(&schemas, "POST /compatibility/subjects/a/versions", newer).1;
        assert_eq!(answer, json!({"is_compatible": fits}), "{level} {newer}");
        assert_eq!(
            register(&schemas, "a", newer),
            if fits { older.len() + 1 } else { 409 }
        );
    }
    let schemas = empty();
    assert_eq!(
        call(&schemas, "PUT /config", &json!({"compatibility": "some"})).1["error_code"],
        42203
    );
    expect(
        &schemas,
        &[
            ("GET /config/a", 40408.into()),
            (
                "GET /config/a?defaultToGlobal=true",
                json!({"compatibilityLevel": "BACKWARD"}),
            ),
        ],
    );
}

#[test]
fn a_reference_is_followed_also_by_the_check() {
    let schemas = empty();
    call(
        &schemas,
        "PUT /config/item",
        &json!({"compatibility": "NONE"}),
    );
    for kind in ["int", "string"] {
        register(
            &schemas,
            "item",
            &avro(record("Item", json!([{"name": "n", "type": kind}]))),
        );
    }
    let referring = |version: i32| {
        let mut body = order(&[json!({"name": "item", "type": "Item"})]);
        body["references"] = json!([{"name": "shop.Item", "subject": "item", "version": version}]);
        body
    };
    assert_eq!(
        [1, 2, 3].map(|it| register(&schemas, "a", &referring(it))),
        [3, 409, 42201]
    );
    assert_eq!(
        schemas.json(b"\0\0\0\0\x03\x02a\x0e").unwrap(),
        r#"{"id":"a","item":{"n":7}}"#
    );
    expect(
        &schemas,
        &[
            ("GET /schemas/ids/3", referring(1)),
            ("GET /subjects/item/versions/1/referencedby", json!([3])),
            ("DELETE /subjects/item", 42206.into()),
        ],
    );
}

#[test]
fn a_named_type_may_be_defined_in_another_field_of_a_later_version() {
    let money = json!([
        "null",
        record("Money", json!([{"name": "cents", "type": "long"}]))
    ]);
    let field = |name: &str, kind: &Value| json!({"name": name, "type": kind, "default": null});
    let (older, schemas) = (order(&[field("net", &money)]), empty());
    let newer = order(&[
        field("tax", &money),
        field("net", &json!(["null", "Money"])),
    ]);
    assert_eq!(
        [older, newer].map(|it| register(&schemas, "a", &it)),
        [1, 2]
    );
}

#[test]
fn what_cannot_be_checked_is_never_called_compatible() {
    let json = |schema: Value| json!({"schemaType": "JSON", "schema": schema.to_string()});
    let first = proto("message A { string id = 1; map<string, int32> counts = 2; }");
    for (older, newer, answer) in [
        (
            &first,
            proto("message A { string name = 1; bool paid = 3; } message B {}"),
            2,
        ),
        (&first, proto("message B {}"), 409),
        (&first, proto("message A { int32 id = 1; }"), 422),
        (
            &first,
            proto("message A { map<string, string> counts = 2; }"),
            422,
        ),
        (
            &json(json!({"type": "object"})),
            json(json!({"type": "string"})),
            422,
        ),
    ] {
        let schemas = empty();
        assert_eq!(register(&schemas, "a", older), 1);
        let (status, checked) = call(
            &schemas,
            "POST /compatibility/subjects/a/versions/1",
            &newer,
        );
        assert_eq!(
            (status == 422, checked["is_compatible"] == true),
            (answer == 422, answer == 2)
        );
        assert_eq!(register(&schemas, "a", &newer), answer, "{newer}");
    }
}

#[test]
fn a_proto_file_and_the_text_that_is_printed_from_its_descriptor_are_one_schema() {
    let schemas = empty();
    let written = "message A { map<string, B> by_name = 1; } message B {}";
    let printed = "message A { repeated .shop.A.ByNameEntry by_name = 1; \
        message ByNameEntry { option map_entry = true; string key = 1; .shop.B value = 2; } } message B {}";
    assert_eq!(
        [written, printed].map(|it| register(&schemas, "a", &proto(it))),
        [1, 1]
    );
}

#[test]
fn a_proto_file_and_its_descriptor_are_one_schema() {
    let schemas = empty();
    let text = proto(
        "import \"google/protobuf/timestamp.proto\"; message A { google.protobuf.Timestamp paid_at = 1; }",
    );
    assert_eq!(register(&schemas, "a", &text), 1);
    let serialized = call(
        &schemas,
        "GET /schemas/ids/1?format=serialized",
        &Value::Null,
    )
    .1;
    assert_ne!(serialized, text);
    assert_eq!(register(&schemas, "b", &serialized), 1);
}
