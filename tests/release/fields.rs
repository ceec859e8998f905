//! The JSON that klamm gives has every line of `fields.txt`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use klamm::{Cluster, Event, Report, State};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::desk::Desk;
use crate::http::{get, json_lines, trace};
use crate::story::Story;

/// Programs compare these strings, so their values are pinned, and not only their type.
const NAMES: [&str; 9] = [
    "action", "api", "effect", "error", "event", "kind", "protocol", "state", "status",
];

const EVENTS: [&str; 20] = [
    "append",
    "duplicate",
    "reject",
    "marker",
    "follower-append",
    "follower-progress",
    "isr",
    "high-watermark",
    "leader",
    "truncate",
    "delete-records",
    "forget-producers",
    "delete-partition",
    "transaction",
    "repeated-end",
    "group",
    "offset-commit",
    "fault",
    "action",
    "response",
];

/// The paths in some samples of one answer, with the types seen at each.
pub struct Shape {
    root: &'static str,
    /// A path, its parent's path, and a type or a name.
    seen: BTreeSet<(String, String, String)>,
    /// A field that was met less often than its parent is optional.
    visits: BTreeMap<String, usize>,
}

impl Shape {
    pub fn new(root: &'static str) -> Self {
        Self {
            root,
            seen: BTreeSet::new(),
            visits: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, sample: &Value) {
        self.visit(self.root, sample);
    }

    fn visit(&mut self, path: &str, value: &Value) {
        // Each kind of event or finding has fields of its own.
        let path = match value["event"].as_str().or(value["kind"].as_str()) {
            Some(kind) => format!("{path}({kind})"),
            None => path.to_owned(),
        };
        *self.visits.entry(path.clone()).or_default() += 1;
        for (name, field) in value.as_object().into_iter().flatten() {
            let own = format!("{path}.{name}");
            let form = match field {
                Value::String(_) if NAMES.contains(&name.as_str()) => field.to_string(),
                _ => type_of(field).to_owned(),
            };
            self.visit(&own, field);
            self.seen.insert((own, path.clone(), form));
        }
        for item in value.as_array().into_iter().flatten() {
            let own = format!("{path}[]");
            self.visit(&own, item);
            if !item.is_object() {
                self.seen.insert((own.clone(), own, type_of(item).into()));
            }
        }
    }

    fn lines(&self) -> BTreeSet<String> {
        let line = |(path, parent, form): &(String, String, String)| {
            let optional = self.visits[path] < self.visits[parent];
            format!("{path}{}: {form}", if optional { "?" } else { "" })
        };
        self.seen.iter().map(line).collect()
    }

    /// For the next release to add to `fields.txt`.
    fn save(&self, lines: &BTreeSet<String>) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fields");
        std::fs::create_dir_all(&folder).unwrap();
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        // Renamed into place, because several tests check the same answer.
        let file = tempfile::NamedTempFile::new_in(&folder).unwrap();
        std::fs::write(&file, text).unwrap();
        file.persist(folder.join(self.root)).unwrap();
    }

    #[track_caller]
    pub fn assert_as_released(&self) {
        let current = self.lines();
        self.save(&current);
        let released: Vec<&str> = include_str!("fields.txt")
            .lines()
            .filter(|line| line.split(['.', '(']).next() == Some(self.root))
            .collect();
        assert!(!released.is_empty(), "fields.txt has no {}", self.root);
        // A field that could be absent may now always be there.
        let kept =
            |line: &str| current.contains(line) || current.contains(&line.replace("?:", ":"));
        let gone: Vec<&str> = released.into_iter().filter(|line| !kept(line)).collect();
        assert!(gone.is_empty(), "gone or changed:\n{}", gone.join("\n"));
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Takes the samples at each moment of the story.
#[track_caller]
fn check(root: &'static str, samples: impl Fn(&Cluster) -> Vec<Value>) {
    let mut shape = Shape::new(root);
    Story::new().tell(|cluster| samples(cluster).iter().for_each(|sample| shape.add(sample)));
    shape.assert_as_released();
}

#[test]
fn the_story_has_every_kind_of_event() {
    let story = Story::new();
    story.tell(|_| ());
    let events = trace(&story.cluster, "");
    for kind in EVENTS {
        let appears = events.iter().any(|event| event["event"] == kind);
        assert!(appears, "no {kind} event");
    }
}

#[test]
fn state() {
    let desk = Desk::new();
    check("state", |cluster| vec![get(cluster, "/v1/state")]);
    check("state", |cluster| vec![desk.ask(cluster, "state")]);
}

#[test]
fn records() {
    check("records", |cluster| {
        let page = |query| get(cluster, &format!("/v1/records?topic=orders{query}"));
        vec![page(""), page("&limit=1")]
    });
}

#[test]
fn log() {
    let desk = Desk::new();
    check("log", |cluster| vec![desk.ask(cluster, "log orders")]);
}

#[test]
fn report() {
    let desk = Desk::new();
    check("report", |cluster| {
        let report = |query| get(cluster, &format!("/v1/report{query}"));
        vec![report(""), report("?identity=key")]
    });
    check("report", |cluster| {
        let report = |flags| desk.ask(cluster, &format!("report {flags}"));
        vec![report(""), report("--identity key")]
    });
}

#[test]
fn events() {
    let desk = Desk::new();
    check("event", |cluster| trace(cluster, ""));
    check("event", |cluster| {
        json_lines(&desk.expect_at(cluster, 0, "trace --json"))
    });
    check("event", |cluster| {
        cluster.save_trace(desk.path("saved.jsonl")).unwrap();
        json_lines(&desk.read("saved.jsonl"))
    });
}

#[test]
fn the_rust_types_read_and_write_the_same_json() {
    #[track_caller]
    fn round_trip<T: Serialize + DeserializeOwned>(json: Value) -> Value {
        let read: T = serde_json::from_value(json).unwrap();
        serde_json::to_value(read).unwrap()
    }
    check("state", |cluster| {
        vec![round_trip::<State>(get(cluster, "/v1/state"))]
    });
    check("report", |cluster| {
        let report = |query| round_trip::<Report>(get(cluster, &format!("/v1/report{query}")));
        vec![report(""), report("?identity=key")]
    });
    check("event", |cluster| {
        let events = trace(cluster, "").into_iter();
        events.map(round_trip::<Event>).collect()
    });
}
