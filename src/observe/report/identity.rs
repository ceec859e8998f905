//! What names an operation, which a broker cannot know by itself.

use std::fmt;
use std::str::FromStr;

use crate::model::error::Error;
use crate::model::records::record::RawRecord;

/// What makes two records of a topic the same operation. A record that lacks it is an operation of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Identity {
    /// The key, value and headers. A fresh id or tracing header in each attempt hides duplicates from this.
    #[default]
    Record,
    /// The key.
    Key,
    /// The value.
    Value,
    /// The value of the last header with this name.
    Header(String),
}

impl Identity {
    pub(super) fn of<'a>(&self, record: &RawRecord<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Record => Some(record.content),
            Self::Key => record.key,
            Self::Value => record.value,
            Self::Header(wanted) => {
                let named = record
                    .headers()
                    .filter(|(name, _)| *name == wanted.as_bytes());
                named.last()?.1
            }
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record => f.write_str("record"),
            Self::Key => f.write_str("key"),
            Self::Value => f.write_str("value"),
            Self::Header(name) => write!(f, "header:{name}"),
        }
    }
}

impl FromStr for Identity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match (text, text.strip_prefix("header:")) {
            ("record", _) => Ok(Self::Record),
            ("key", _) => Ok(Self::Key),
            ("value", _) => Ok(Self::Value),
            (_, Some(name)) if !name.is_empty() => Ok(Self::Header(name.into())),
            _ => Err(Error::invalid(format!(
                "unknown identity {text:?}; it is record, key, value or header:NAME"
            ))),
        }
    }
}
