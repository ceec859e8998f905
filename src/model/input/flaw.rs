//! Records that a program cannot use, made after those that it can.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

use super::{Input, InputRecord};
use crate::model::records::record::{self, RawRecord};

/// So many fields are left out, each from a record of its own.
const FIELDS: usize = 16;
/// No text, JSON or Protobuf begins so, nor anything from a Schema Registry.
const GARBAGE: &[u8] = b"\xff\xfe{\"bad";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Tombstone,
    Empty,
    Garbage,
    MissingField,
}

impl Flaw {
    pub(crate) const ALL: [Self; 4] = [
        Self::Tombstone,
        Self::Empty,
        Self::Garbage,
        Self::MissingField,
    ];
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["tombstone", "empty", "garbage", "missing-field"][*self as usize])
    }
}

fn object(record: &InputRecord) -> Option<Map<String, Value>> {
    serde_json::from_slice(RawRecord::of(&record.content).value?).ok()
}

impl Input {
    /// Bytes of the same look that no record holds, for the `nth` bad record. A UUID stays one.
    fn disguise(&self, bytes: &[u8], nth: usize) -> Vec<u8> {
        let with = |number: usize| {
            let (mut bytes, mark) = (bytes.to_vec(), number.to_string());
            let digits = Vec::from_iter(bytes.iter_mut().filter(|it| it.is_ascii_digit()));
            match digits.len() {
                8.. => digits
                    .into_iter()
                    .rev()
                    .zip(mark.bytes().rev())
                    .for_each(|(old, new)| *old = new),
                _ => bytes.extend(mark.bytes()),
            }
            bytes
        };
        let is_new = |own: &Vec<u8>| {
            let mut parts = self
                .records
                .iter()
                .flat_map(|it| it.content.windows(own.len()));
            parts.all(|part| part != own)
        };
        let mut candidates = (100_000 + nth..).step_by(1009).map(with).take(100);
        candidates.find(is_new).unwrap_or_default()
    }

    pub(crate) fn has_objects(&self) -> bool {
        self.records
            .iter()
            .all(|it| object(it).is_some_and(|it| !it.is_empty()))
    }

    /// They have a key and ids of their own, so that they neither delete nor repeat anything.
    pub(crate) fn spoil(&self, model: &InputRecord, flaw: Flaw) -> Vec<InputRecord> {
        let values = match flaw {
            Flaw::Tombstone => vec![None],
            Flaw::Empty => vec![Some(Vec::new())],
            Flaw::Garbage => vec![Some(GARBAGE.to_vec())],
            Flaw::MissingField => self.without_each_field(model),
        };
        let raw = RawRecord::of(&model.content);
        let spoil = |(nth, value): (usize, Option<Vec<u8>>)| {
            let varies = |name, value| {
                let is_in = |it: &InputRecord| {
                    RawRecord::of(&it.content)
                        .headers()
                        .any(|it| it == (name, value))
                };
                !self.records.iter().all(is_in)
            };
            let headers = Vec::from_iter(raw.headers().map(|(name, value)| {
                let own = value.map(|it| {
                    if varies(name, value) {
                        self.disguise(it, nth)
                    } else {
                        it.to_vec()
                    }
                });
                (String::from_utf8_lossy(name).into_owned(), own)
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
        let Some(whole) = object(model) else {
            return Vec::new();
        };
        let mut holders = BTreeMap::<(String, String), usize>::new();
        for record in self.records.iter().filter_map(object) {
            for (name, value) in record {
                leaves(&mut value.clone(), &mut |leaf| {
                    *holders.entry((name.clone(), leaf.to_string())).or_default() += 1;
                });
            }
        }
        let without = |(nth, absent): (usize, &String)| {
            let mut own = whole.clone();
            own.remove(absent);
            for (name, value) in &mut own {
                // What several records share, such as a type, is no id.
                leaves(value, &mut |leaf| {
                    if holders[&(name.clone(), leaf.to_string())] == 1 {
                        *leaf = match (leaf.as_str(), leaf.as_i64()) {
                            (Some(text), _) => {
                                String::from_utf8_lossy(&self.disguise(text.as_bytes(), nth)).into()
                            }
                            (_, Some(number)) => {
                                number.wrapping_add(9_000_000 + 1000 * nth as i64).into()
                            }
                            _ => return,
                        };
                    }
                });
            }
            Some(Value::from(own).to_string().into_bytes())
        };
        whole.keys().take(FIELDS).enumerate().map(without).collect()
    }
}

fn leaves(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| leaves(it, visit)),
        Value::Array(items) => items.iter_mut().for_each(|it| leaves(it, visit)),
        leaf => visit(leaf),
    }
}
