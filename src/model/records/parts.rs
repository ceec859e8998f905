//! The parts of a record: its key, value and headers, their fields, their words and their bytes.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::fields::fields;
use super::record::RawRecord;
use crate::model::wording::excerpt;

/// JSON below this depth is one part.
const DEPTH: u8 = 32;

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What a part is called within the one that holds it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Label<'a> {
    Record,
    Key,
    Value,
    Header(&'a [u8]),
    Field(&'a [u8]),
    Item(usize),
    /// Its index, and how many words there are. Texts of other lengths have other things in that place.
    Word(usize, usize),
    /// A field of Protobuf or MessagePack.
    Binary(u64),
    Byte(usize),
}

/// Where a part is in its record.
pub(crate) struct PartPath<'a> {
    /// The same in every record.
    pub id: u64,
    pub label: Label<'a>,
    pub parent: Option<&'a PartPath<'a>>,
    depth: u8,
}

impl<'a> PartPath<'a> {
    pub(crate) fn child(&'a self, label: Label<'a>) -> Self {
        Self {
            id: hash((self.id, label)),
            label,
            parent: Some(self),
            depth: self.depth + 1,
        }
    }

    /// Its own first, and those of the parts round it.
    pub(crate) fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        std::iter::successors(Some(self), |path| path.parent).map(|path| path.label)
    }
}

/// As `--identity` would name it, where it can.
impl fmt::Display for PartPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(parent) = self.parent else {
            return f.write_str("record");
        };
        let member = match self.label {
            Label::Record | Label::Value => return f.write_str("value"),
            Label::Key => return f.write_str("key"),
            Label::Header(name) => return write!(f, "header:{}", excerpt(name, 40)),
            Label::Word(0, 1) => return parent.fmt(f),
            Label::Word(index, _) => return write!(f, "word {} of {parent}", index + 1),
            Label::Binary(_) => return write!(f, "a field of {parent}"),
            Label::Byte(_) => return write!(f, "some bytes of {parent}"),
            Label::Field(name) => excerpt(name, 40),
            Label::Item(index) => index.to_string(),
        };
        match parent.label {
            Label::Value => write!(f, "json:{member}"),
            _ => write!(f, "{parent}.{member}"),
        }
    }
}

/// What to do with a part. JSON that is not skipped is always read by field, since their order is often chance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Split {
    Whole,
    Words,
    Fields,
    Bytes,
    Skip,
}

/// Calls `visit` with each part that `split` leaves whole.
pub(crate) fn walk(
    record: &RawRecord<'_>,
    split: &impl Fn(&PartPath<'_>) -> Split,
    visit: &mut impl FnMut(&PartPath<'_>, &[u8]),
) {
    let root = PartPath {
        id: 0,
        label: Label::Record,
        parent: None,
        depth: 0,
    };
    let headers = record.headers();
    let headers = headers.map(|(name, value)| (Label::Header(name), value.or(Some(b""))));
    let body = [(Label::Key, record.key), (Label::Value, record.value)];
    for (label, bytes) in body.into_iter().chain(headers) {
        bytes.inspect(|bytes| descend(&root.child(label), bytes, split, visit));
    }
}

fn descend(
    path: &PartPath<'_>,
    bytes: &[u8],
    split: &impl Fn(&PartPath<'_>) -> Split,
    visit: &mut impl FnMut(&PartPath<'_>, &[u8]),
) {
    let how = split(path);
    if how == Split::Skip {
        return;
    }
    let members = members(bytes).filter(|all| path.depth < DEPTH && !is_vector(all));
    if let Some(members) = members {
        for (index, (name, raw)) in members.into_iter().enumerate() {
            let name = name.map(unquoted);
            let label = name.as_deref().map_or(Label::Item(index), Label::Field);
            descend(&path.child(label), &unquoted(raw), split, visit);
        }
        return;
    }
    if how == Split::Fields && path.depth < DEPTH {
        for (number, field) in fields(bytes).unwrap_or_default() {
            descend(&path.child(Label::Binary(number)), field, split, visit);
        }
        return;
    }
    let mut atom = |label, bytes: &[u8]| {
        let path = path.child(label);
        if split(&path) != Split::Skip {
            visit(&path, bytes);
        }
    };
    match how {
        Split::Words => numbered_words(bytes).for_each(|(label, word)| atom(label, word)),
        Split::Bytes => (0..bytes.len()).for_each(|at| atom(Label::Byte(at), &bytes[at..=at])),
        _ => visit(path, bytes),
    }
}

/// A time or an id, such as `2027-01-01T10:00:00.5+01:00`, stays one word.
pub(crate) fn numbered_words(text: &[u8]) -> impl Iterator<Item = (Label<'static>, &[u8])> {
    let divides = |byte: &u8| {
        matches!(
            byte,
            0..=b' ' | b',' | b';' | b'|' | b'=' | b'&' | b'"' | b'\''
        ) || matches!(byte, b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>')
    };
    let words = text.split(divides).filter(|word| !word.is_empty());
    let count = words.clone().count();
    let label = move |(index, word)| (Label::Word(index, count), word);
    words.enumerate().map(label)
}

pub(crate) fn is_text(bytes: &[u8]) -> bool {
    let is_control = |byte: &u8| *byte < b' ' && !byte.is_ascii_whitespace();
    !bytes.iter().any(is_control) && str::from_utf8(bytes).is_ok()
}

/// The bytes that a string of JSON stands for, with one character for each.
pub(crate) fn latin1(text: &str) -> Option<Vec<u8>> {
    text.chars().map(|it| it.try_into().ok()).collect()
}

/// The JSON at a path such as `order.id` or `items.0`, as it is written. `None` for null.
pub(crate) fn json_at<'a>(mut json: &'a [u8], path: &str) -> Option<&'a [u8]> {
    for wanted in path.split('.') {
        let is_wanted = |(index, (name, _)): &(usize, JsonMember<'_>)| match name {
            Some(name) => *unquoted(name) == *wanted.as_bytes(),
            None => wanted.parse() == Ok(*index),
        };
        let mut members = members(json)?.into_iter().enumerate();
        json = members.find(is_wanted)?.1.1.get().as_bytes();
    }
    Some(json).filter(|json| *json != b"null")
}

/// A field with its name, or an item.
type JsonMember<'a> = (Option<&'a RawValue>, &'a RawValue);

fn members(bytes: &[u8]) -> Option<Vec<JsonMember<'_>>> {
    let json = match bytes {
        // Behind the id of a schema in a registry.
        [0, _, _, _, _, json @ ..] => json,
        _ => bytes.trim_ascii_start(),
    };
    json.first().filter(|first| b"{[".contains(first))?;
    let mut reader = serde_json::Deserializer::from_str(str::from_utf8(json).ok()?);
    let members = reader.deserialize_any(JsonMembers).ok()?;
    reader.end().ok().and(Some(members))
}

/// A list of numbers is one thing, as a date that is written `[2027,1,1,10,30]` is.
fn is_vector(members: &[JsonMember<'_>]) -> bool {
    let is_number = |raw: &RawValue| raw.get().ends_with(|c: char| c.is_ascii_digit());
    members
        .iter()
        .all(|(name, raw)| name.is_none() && is_number(raw))
}

fn unquoted(raw: &RawValue) -> Cow<'_, [u8]> {
    match raw.get().as_bytes() {
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => text.into(),
        all @ [b'"', ..] => {
            let Ok(text) = serde_json::from_slice::<String>(all) else {
                return all.into();
            };
            let binary = Some(&*text)
                .filter(|it| !is_text(it.as_bytes()))
                .and_then(latin1);
            binary.unwrap_or_else(|| text.into_bytes()).into()
        }
        other => other.into(),
    }
}

struct JsonMembers;

impl<'a> Visitor<'a> for JsonMembers {
    type Value = Vec<JsonMember<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let fields = std::iter::from_fn(|| map.next_entry().transpose());
        fields
            .map(|field| field.map(|(name, value)| (Some(name), value)))
            .collect()
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items.map(|item| item.map(|value| (None, value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_through_objects_and_arrays() {
        let json = br#" {"order": {"id": 7, "items": ["a", "b"], "gone": null}, "\u00e4": 1}"#;
        for (path, found) in [
            ("order.id", Some("7")),
            ("order.items.1", Some("\"b\"")),
            ("ä", Some("1")),
            ("order.gone", None),
            ("order.id.x", None),
            ("id", None),
        ] {
            assert_eq!(json_at(json, path), found.map(str::as_bytes), "{path}");
        }
        assert_eq!(json_at(b"\0\0\0\0\x01{\"a\":2}", "a"), Some(&b"2"[..]));
        assert_eq!(json_at(b"{\"a\":2} and more", "a"), None);
    }
}
