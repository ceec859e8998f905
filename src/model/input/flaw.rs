//! Records that a program cannot use, made after those that it can.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{Input, InputRecord};
use crate::model::records::record::{self, RawRecord};

/// So many fields are left out, each from a record of its own.
const FIELDS: usize = 16;
/// Beyond it, nothing is kept of a text.
const LONGEST_ID: usize = 256;
/// No text, JSON or Protobuf begins so, nor anything from a Schema Registry.
const GARBAGE: &[u8] = b"\xff\xfe{\"bad";
/// A field whose name ends so chooses what is done with a record, and a program would skip one with a new value.
const CHOICES: [&str; 8] = [
    "type", "kind", "status", "state", "event", "action", "op", "currency",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Tombstone,
    EmptyValue,
    GarbageValue,
    MissingField,
}

impl Flaw {
    pub(crate) const ALL: [Self; 4] = [
        Self::Tombstone,
        Self::EmptyValue,
        Self::GarbageValue,
        Self::MissingField,
    ];
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["tombstone", "empty-value", "garbage-value", "missing-field"][*self as usize])
    }
}

fn object(record: &InputRecord) -> Option<Value> {
    let value: Value = serde_json::from_slice(RawRecord::of(&record.content).value?).ok()?;
    value
        .as_object()
        .is_some_and(|it| !it.is_empty())
        .then_some(value)
}

/// A field or an item within a JSON value.
#[derive(Clone, Default)]
struct JsonPlace {
    pointer: String,
    parent: String,
    name: String,
}

/// The outermost first.
fn places(whole: &Value) -> Vec<JsonPlace> {
    let (mut places, mut visited) = (vec![JsonPlace::default()], 0);
    while let Some(JsonPlace {
        pointer: parent, ..
    }) = places.get(visited).cloned()
    {
        let names = match whole.pointer(&parent) {
            Some(Value::Object(fields)) => Vec::from_iter(fields.keys().cloned()),
            Some(Value::Array(items)) => Vec::from_iter((0..items.len()).map(|it| it.to_string())),
            _ => Vec::new(),
        };
        places.extend(names.into_iter().map(|name| JsonPlace {
            pointer: format!("{parent}/{}", name.replace('~', "~0").replace('/', "~1")),
            parent: parent.clone(),
            name,
        }));
        visited += 1;
    }
    places.split_off(1)
}

impl Input {
    /// Whether its values are JSON objects, apart from tombstones.
    pub(crate) fn has_objects(&self) -> bool {
        let mut values = self
            .records
            .iter()
            .filter(|it| RawRecord::of(&it.content).value.is_some())
            .peekable();
        values.peek().is_some() && values.all(|it| object(it).is_some())
    }

    fn holders(&self, bytes: &[u8]) -> impl Iterator<Item = bool> {
        let holds = move |it: &InputRecord| {
            bytes.is_empty() || it.content.windows(bytes.len()).any(|part| part == bytes)
        };
        self.records.iter().map(holds)
    }

    /// Bytes of the same look that no record holds, for the `nth` bad record. A UUID stays one, and so does a date.
    fn disguise(&self, bytes: &[u8], nth: usize) -> Vec<u8> {
        let mut hasher = DefaultHasher::new();
        (bytes, nth).hash(&mut hasher);
        let mut chance = fastrand::Rng::with_seed(hasher.finish());
        if let [b'1' | b'2', b'0' | b'9', _, _, b'-', _, _, b'-', ..] = bytes {
            return [(1904 + 4 * nth).to_string().as_bytes(), &bytes[4..]].concat();
        }
        // An encoded number or string must keep its length and its head.
        if let [head @ .., _, _] = bytes
            && head.iter().any(u8::is_ascii_control)
        {
            return [head, &[chance.u8(b'q'..=b'z'), chance.u8(b'q'..=b'z')]].concat();
        }
        let mut own = Vec::new();
        for piece in bytes.split_inclusive(|it| !it.is_ascii_alphanumeric()) {
            let is_template = own.len() < LONGEST_ID
                && self.records.len() > 1
                && self.holders(piece).all(|it| it);
            own.extend(piece.iter().map(|byte| match byte {
                _ if is_template => *byte,
                b'0'..=b'9' => chance.u8(b'1'..=b'9'),
                b'a'..=b'z' => chance.u8(b'a'..=b'f'),
                b'A'..=b'Z' => chance.u8(b'A'..=b'F'),
                _ => *byte,
            }));
        }
        while own.len() < 6 || self.holders(&own).any(|it| it) {
            own.push(chance.u8(b'0'..=b'9'));
        }
        own
    }

    /// They have a key and ids of their own, so that they neither delete nor repeat anything.
    pub(crate) fn spoil(&self, model: &InputRecord, flaw: Flaw) -> Vec<InputRecord> {
        let values = match flaw {
            Flaw::Tombstone => vec![None],
            Flaw::EmptyValue => vec![Some(Vec::new())],
            Flaw::GarbageValue => vec![Some(GARBAGE.to_vec())],
            Flaw::MissingField => self.without_each_field(model),
        };
        let raw = RawRecord::of(&model.content);
        let spoil = |(nth, value): (usize, Option<Vec<u8>>)| {
            let headers = Vec::from_iter(raw.headers().map(|(name, value)| {
                let name = String::from_utf8_lossy(name).into_owned();
                let is_kept = |it| is_a_choice(&name) || self.holders(it).all(|it| it);
                let own = value.map(|it| {
                    if is_kept(it) {
                        it.to_vec()
                    } else {
                        self.disguise(it, nth)
                    }
                });
                (name, own)
            }));
            let key = raw.key.map(|key| self.disguise(key, nth));
            InputRecord {
                content: record::content(key.as_deref(), value.as_deref(), &headers).into(),
                ..model.clone()
            }
        };
        values.into_iter().enumerate().map(spoil).collect()
    }

    fn without_each_field(&self, model: &InputRecord) -> Vec<Option<Vec<u8>>> {
        let all = Vec::from_iter(self.records.iter().filter_map(object));
        let Some(whole) = object(model).or(all.first().cloned()) else {
            return Vec::new();
        };
        let places = places(&whole);
        let varying = Vec::from_iter(places.iter().filter(|place| {
            let differs = |it: &Value| it.pointer(&place.pointer) != whole.pointer(&place.pointer);
            (all.len() == 1 || all.iter().any(differs)) && !is_a_choice(&place.name)
        }));
        let without = |(nth, absent): (usize, &JsonPlace)| {
            let mut own = whole.clone();
            for place in &varying {
                let value = own.pointer_mut(&place.pointer)?;
                let shift = 9_000_000 + 1000 * nth as i32;
                *value = match (value.as_str(), value.as_i64(), value.as_f64()) {
                    (Some(text), ..) => {
                        String::from_utf8_lossy(&self.disguise(text.as_bytes(), nth)).into()
                    }
                    (_, Some(number), _) => number.wrapping_add(shift.into()).into(),
                    (_, _, Some(number)) => (number + f64::from(shift)).into(),
                    _ => continue,
                };
            }
            own.pointer_mut(&absent.parent)?
                .as_object_mut()?
                .remove(&absent.name);
            Some(Some(own.to_string().into_bytes()))
        };
        let fields = places
            .iter()
            .filter(|it| whole.pointer(&it.parent).is_some_and(Value::is_object));
        fields
            .take(FIELDS)
            .enumerate()
            .filter_map(without)
            .collect()
    }
}

fn is_a_choice(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CHOICES
        .iter()
        .any(|it| name == *it || it.len() > 2 && name.ends_with(it))
}
