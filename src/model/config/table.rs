//! The definitions of Kafka 4.3.1's configs, and the check of one value against its definition.
//!
//! `broker.txt`, `topic.txt` and `group.txt` hold one config a line, sorted by name, with `-` or
//! nothing for a column that does not apply:
//!
//! 1. the name;
//! 2. the type;
//! 3. the default;
//! 4. the valid values: words or ranges between `|`, after `~` if in any letter case, and with
//!    `*` for any ending;
//! 5. for a broker config, where it can change at run time; for the others, the broker config
//!    that gives its default;
//! 6. `internal` if it is described only when set.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::spelling;

pub(super) const BROKER: Table = Table {
    what: "broker config",
    text: include_str!("broker.txt"),
};
pub(super) const TOPIC: Table = Table {
    what: "topic config",
    text: include_str!("topic.txt"),
};
pub(super) const GROUP: Table = Table {
    what: "group config",
    text: include_str!("group.txt"),
};

/// The longest string that every version of the protocol can carry.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

#[derive(Clone, Copy)]
pub(super) struct Table {
    what: &'static str,
    text: &'static str,
}

impl Table {
    pub(super) fn all(self) -> impl Iterator<Item = Definition> {
        self.text.lines().map(Definition::parse)
    }

    /// Bisects the text itself, so that starting a cluster builds no index.
    pub(super) fn get(self, name: &str) -> Option<Definition> {
        let mut lines = self.text;
        while !lines.is_empty() {
            let start = lines[..lines.len() / 2].rfind('\n').map_or(0, |at| at + 1);
            let (line, later) = lines[start..].split_once('\n')?;
            lines = match name.cmp(line.split_once(' ')?.0) {
                Ordering::Less => &lines[..start],
                Ordering::Equal => return Some(Definition::parse(line)),
                Ordering::Greater => later,
            };
        }
        None
    }

    pub(super) fn find(self, name: &str) -> Result<Definition, Refusal> {
        self.get(name).ok_or_else(|| {
            let error = spelling::unknown(self.what, name, self.all().map(|known| known.name));
            ErrorCode::InvalidConfig.because(error.to_string())
        })
    }
}

/// A config's type, numbered as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Definition {
    pub name: &'static str,
    pub kind: Type,
    pub default: Option<&'static str>,
    valid: Option<&'static str>,
    relation: Option<&'static str>,
    pub internal: bool,
}

impl Definition {
    fn parse(line: &'static str) -> Self {
        let mut columns = line.trim_end().split(' ');
        let mut next = || columns.next().filter(|column| *column != "-");
        Self {
            name: next().unwrap_or_default(),
            kind: match next() {
                Some("boolean") => Type::Boolean,
                Some("int") => Type::Int,
                Some("short") => Type::Short,
                Some("long") => Type::Long,
                Some("double") => Type::Double,
                Some("list") => Type::List,
                Some("class") => Type::Class,
                Some("password") => Type::Password,
                _ => Type::String,
            },
            default: next().map(|default| default.trim_matches('"')),
            valid: next(),
            relation: next(),
            internal: next().is_some(),
        }
    }

    pub(super) fn is_dynamic(&self) -> bool {
        self.relation.is_some()
    }

    pub(super) fn is_per_broker(&self) -> bool {
        self.relation == Some("per-broker")
    }

    /// The broker config that gives this topic or group config its default.
    pub(super) fn broker_synonym(&self) -> Option<&'static str> {
        self.relation
    }

    /// The value as Kafka would print it, if Kafka would accept it.
    pub(super) fn check(&self, value: &str) -> Result<String, Refusal> {
        let name = self.name;
        if value.len() > MAX_VALUE_BYTES {
            let reason = format!("the value of {name} is longer than {MAX_VALUE_BYTES} bytes");
            return Err(ErrorCode::InvalidConfig.because(reason));
        }
        let canonical = self.canonical(trim(value));
        canonical.filter(|value| self.allows(value)).ok_or_else(|| {
            let expected = self.expected();
            let reason = format!("invalid value {value:?} for {name}: expected {expected}");
            ErrorCode::InvalidConfig.because(reason)
        })
    }

    fn canonical(&self, value: &str) -> Option<String> {
        Some(match self.kind {
            Type::Boolean => value.to_ascii_lowercase().parse::<bool>().ok()?.to_string(),
            Type::Short => value.parse::<i16>().ok()?.to_string(),
            Type::Int => value.parse::<i32>().ok()?.to_string(),
            Type::Long => value.parse::<i64>().ok()?.to_string(),
            Type::Double => java_double(value.parse().ok().filter(|x: &f64| x.is_finite())?),
            Type::List => {
                let mut seen = BTreeSet::new();
                let distinct: Vec<_> = items(value).filter(|item| seen.insert(*item)).collect();
                if seen.contains("") && self.valid != Some("replicas") {
                    return None;
                }
                distinct.join(",")
            }
            Type::String | Type::Class | Type::Password => value.to_owned(),
        })
    }

    fn allows(&self, value: &str) -> bool {
        match self.valid {
            None => true,
            Some("replicas") => value == "*" || items(value).all(is_throttled_replica),
            Some(valid) if self.kind == Type::List => items(value).all(|item| is_in(valid, item)),
            Some(valid) => is_in(valid, value),
        }
    }

    fn expected(&self) -> String {
        let kind = match self.kind {
            Type::Boolean => "true or false",
            Type::Short => "a 16-bit integer",
            Type::Int => "a 32-bit integer",
            Type::Long => "a 64-bit integer",
            Type::Double => "a number",
            Type::List => "a list",
            Type::String | Type::Class | Type::Password => "a word",
        };
        match self.valid {
            None => kind.to_owned(),
            Some("replicas") => "* or a list of PARTITION:BROKER".to_owned(),
            Some(valid) => match valid.strip_suffix("..") {
                Some(least) => format!("{kind} of at least {least}"),
                None => {
                    let valid = valid.trim_start_matches('~').replace('|', ", ");
                    format!("{kind} from {}", valid.replace("..", " to "))
                }
            },
        }
    }
}

/// Java's `trim`, which takes control characters too.
fn trim(value: &str) -> &str {
    value.trim_matches(|c| c <= ' ')
}

pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    let empty = trim(list).is_empty();
    list.split(',').map(trim).filter(move |_| !empty)
}

fn is_in(valid: &str, value: &str) -> bool {
    if let Some(words) = valid.strip_prefix('~') {
        return words.split('|').any(|it| it.eq_ignore_ascii_case(value));
    }
    let number = |text: &str| text.parse::<f64>().ok();
    let allows = |choice: &str| match choice.split_once("..") {
        Some((least, "")) => number(value) >= number(least),
        Some((least, most)) => (number(least)..=number(most)).contains(&number(value)),
        None => match choice.strip_suffix('*') {
            Some(start) => value.starts_with(start),
            None => choice == value,
        },
    };
    valid.split('|').any(allows)
}

fn is_throttled_replica(item: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_digit());
    let pair = item.split_once(':');
    item.is_empty() || pair.is_some_and(|(left, right)| is_number(left) && is_number(right))
}

fn java_double(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') {
        text
    } else {
        text.replace('E', ".0E")
    }
}

/// Whether Kafka hides the value of this broker config.
pub(crate) fn is_secret(config: &str) -> bool {
    BROKER
        .get(config)
        .is_some_and(|it| it.kind == Type::Password)
}
