//! What names an operation, which a broker cannot know by itself.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasherDefault, DefaultHasher, Hasher};
use std::str::FromStr;

use crate::model::error::Error;
use crate::model::records::parts::json_at;
use crate::model::records::record::RawRecord;
use crate::model::wording::{excerpt, quoted};

/// What makes two records of a topic the same operation. A record that lacks it is an operation of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Identity {
    /// The key, value and headers. A sweep leaves out the parts that vary between its clean runs.
    /// From a report, a fresh id or tracing header in each attempt hides duplicates.
    #[default]
    Record,
    /// The key.
    Key,
    /// The value.
    Value,
    /// The value of the last header with this name.
    Header(String),
    /// The field of a JSON value at this path, such as `order.id` or `items.0`.
    Json(String),
}

impl Identity {
    pub(crate) fn of<'a>(&self, record: &RawRecord<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Record => Some(record.content),
            Self::Key => record.key,
            Self::Value => record.value,
            Self::Json(path) => json_at(record.value?, path),
            Self::Header(wanted) => {
                let named = record
                    .headers()
                    .filter(|(name, _)| *name == wanted.as_bytes());
                named.last()?.1
            }
        }
    }

    /// A record without the identity is known by all of its content.
    pub(super) fn or_whole<'a>(&self, record: &RawRecord<'a>) -> &'a [u8] {
        self.of(record).unwrap_or(record.content)
    }

    /// What a person would know the record by.
    pub(super) fn quote(&self, record: &RawRecord<'_>) -> String {
        let named = self.of(record).filter(|_| *self != Self::Record);
        quote(named.or(record.value))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record => f.write_str("record"),
            Self::Key => f.write_str("key"),
            Self::Value => f.write_str("value"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Json(path) => write!(f, "json:{path}"),
        }
    }
}

impl FromStr for Identity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (kind, name) = text
            .split_once(':')
            .map_or((text, None), |(kind, name)| (kind, Some(name)));
        match (kind.trim().to_ascii_lowercase().as_str(), name) {
            ("record", None) => Ok(Self::Record),
            ("key", None) => Ok(Self::Key),
            ("value", None) => Ok(Self::Value),
            ("header", Some(name)) if !name.is_empty() => Ok(Self::Header(name.into())),
            ("json", Some(path)) if !path.split('.').any(str::is_empty) => {
                Ok(Self::Json(path.into()))
            }
            _ => Err(Error::invalid(format!(
                "unknown identity {text:?}; it is record, key, value, header:NAME or json:PATH, such as json:order.id"
            ))),
        }
    }
}

fn quote(field: Option<&[u8]>) -> String {
    field.map_or("null".into(), |bytes| quoted(&excerpt(bytes, 80)))
}

pub(super) type Fingerprint = (u64, u64);
pub(super) type Fingerprints<T> = HashMap<Fingerprint, T, BuildHasherDefault<Unhashed>>;

/// 128 bits, so that no two different records of a log that fits in memory share one by chance.
pub(super) fn fingerprint(bytes: &[u8]) -> Fingerprint {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    let first = hasher.finish();
    hasher.write_u8(0);
    (first, hasher.finish())
}

/// A fingerprint is a hash already.
#[derive(Default)]
pub(crate) struct Unhashed(u64);

impl Hasher for Unhashed {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a fingerprint is made of u64");
    }

    fn write_u64(&mut self, half: u64) {
        self.0 = half;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
