//! The three spellings of a fault or an action. Each field is declared once; WORDS become JSON, and JSON sets the fields.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

use super::{Effect, Verb};
use crate::model::error::Error;
use crate::model::kafka::{Api, ErrorCode};
use crate::model::spelling;
use crate::model::wording::joined;

pub(super) type Object = Map<String, Value>;

/// The type of a field. It reads from its JSON type or, since WORDS has no other, from a string.
pub(super) trait Field: Sized {
    fn read(value: &Value) -> Result<Self, Error>;
    fn write(&self) -> Value;
}

pub(super) fn expected(what: &str, value: &Value) -> Error {
    Error::invalid(format!(
        "expected {what}, not {}",
        value.to_string().chars().take(100).collect::<String>()
    ))
}

/// A string as it is, and anything else as JSON.
fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

macro_rules! parsed_fields {
    ($($type:ty: $what:literal),*) => {$(
        impl Field for $type {
            fn read(value: &Value) -> Result<Self, Error> {
                as_text(value).parse().map_err(|_| expected($what, value))
            }

            fn write(&self) -> Value {
                (*self).into()
            }
        }
    )*};
}
parsed_fields!(i32: "a whole number", u32: "a whole number from 0 to 4294967295", u64: "a whole number from 0", f64: "a number", bool: "true or false");

macro_rules! named_fields {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn read(value: &Value) -> Result<Self, Error> {
                as_text(value).parse()
            }

            fn write(&self) -> Value {
                self.to_string().into()
            }
        }
    )*};
}
named_fields!(Api, ErrorCode);

impl Field for String {
    fn read(value: &Value) -> Result<Self, Error> {
        value
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| expected("a string", value))
    }

    fn write(&self) -> Value {
        self.as_str().into()
    }
}

impl<T: Field> Field for Vec<T> {
    fn read(value: &Value) -> Result<Self, Error> {
        match value {
            Value::Array(items) => items.iter().map(T::read).collect(),
            Value::String(list) => list
                .split(',')
                .map(|item| T::read(&item.trim().into()))
                .collect(),
            one => Ok(vec![T::read(one)?]),
        }
    }

    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }
}

impl Field for BTreeMap<String, String> {
    fn read(value: &Value) -> Result<Self, Error> {
        let object = value
            .as_object()
            .ok_or_else(|| expected("an object, or config.NAME=VALUE", value))?;
        Ok(object
            .iter()
            .map(|(name, value)| (name.clone(), as_text(value)))
            .collect())
    }

    fn write(&self) -> Value {
        self.iter()
            .map(|(name, value)| (name.clone(), value.write()))
            .collect()
    }
}

/// Declares the names of the effects or of the actions, each with its constructor and the fields that are its own.
macro_rules! kinds {
    ($owner:ident, $kind:ident { $($(#[$doc:meta])* $variant:ident $name:literal $constructor:ident [$($field:ident)*],)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $kind {
            $($variant,)*
        }

        impl $kind {
            pub(super) const ALL: &[Self] = &[$(Self::$variant),*];

            /// A line for each, with the fields of its own.
            pub(crate) const HELP: &str = concat!($("\n  ", $name, $(" ", stringify!($field), "=",)*)*);

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            fn own_fields(self) -> &'static [&'static str] {
                match self {
                    $(Self::$variant => &[$(stringify!($field)),*],)*
                }
            }
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }

        impl $owner {
            $(
                $(#[$doc])*
                pub fn $constructor() -> Self {
                    Self::new($kind::$variant)
                }
            )*
        }
    };
}

/// Declares a struct of optional fields with all three spellings. A field with `(Argument)` gets its builder method here.
macro_rules! fields {
    (
        $(#[$doc:meta])*
        $owner:ident, $head:ident: $kind:ident as $key:literal {
            $($(#[$field_doc:meta])* $field:ident $(($argument:ty))?: $type:ty,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[must_use = "it does nothing until it is given to a cluster"]
        pub struct $owner {
            pub(crate) $head: $kind,
            $(pub(crate) $field: Option<$type>,)*
        }

        impl $owner {
            const FIELDS: &[&str] = &[$(stringify!($field)),*];

            fn new($head: $kind) -> Self {
                Self { $head, $($field: None,)* }
            }

            pub(crate) fn from_json(json: &serde_json::Value) -> Result<Self, Error> {
                let object = json.as_object().ok_or_else(|| fields::expected("a JSON object", json))?;
                let name = object.get($key).and_then(serde_json::Value::as_str);
                let name = name.ok_or_else(|| Error::invalid(format!("{:?} is missing; it is one of {}", $key, $crate::model::wording::joined($kind::ALL, ", "))))?;
                let kind = $crate::model::spelling::choose($key, name, $kind::ALL);
                let mut this = Self::new(kind.map_err(|error| fields::mixed_up(name).unwrap_or(error))?);
                for (field, value) in object.iter().filter(|(field, _)| *field != $key) {
                    this.check_field(field)?;
                    let named = |error: Error| Error::invalid(format!("{field}: {error}"));
                    match field.as_str() {
                        _ if value.is_null() => {}
                        $(stringify!($field) => this.$field = Some(Field::read(value).map_err(named)?),)*
                        _ => {}
                    }
                }
                Ok(this)
            }

            /// The fields that are set, in the order of their declaration.
            fn given(&self) -> Vec<(&'static str, serde_json::Value)> {
                [$((stringify!($field), self.$field.as_ref().map(Field::write))),*].into_iter().filter_map(|(field, value)| Some((field, value?))).collect()
            }

            pub(crate) fn to_json(&self) -> fields::Object {
                self.given().into_iter().chain([($key, self.$head.name().into())]).map(|(field, value)| (field.to_owned(), value)).collect()
            }

            $(fields!(@builder [$(#[$field_doc])*] $field $($argument)?);)*
        }

        /// Reads WORDS: the name, then `field=value` pairs.
        impl std::str::FromStr for $owner {
            type Err = Error;

            fn from_str(words: &str) -> Result<Self, Error> {
                Self::from_json(&fields::words_to_json($key, words)?)
            }
        }

        /// Prints WORDS.
        impl std::fmt::Display for $owner {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.$head.name())?;
                self.given().iter().try_for_each(|(field, value)| fields::write_words(f, field, value))
            }
        }
    };
    (@builder [$(#[$doc:meta])*] $field:ident $argument:ty) => {
        $(#[$doc])*
        pub fn $field(mut self, $field: $argument) -> Self {
            self.$field = Some($field.into());
            self
        }
    };
    (@builder [] $field:ident) => {};
}
pub(super) use {fields, kinds};

/// For an effect's name where an action's belongs, or the other way round.
pub(super) fn mixed_up(name: &str) -> Option<Error> {
    let advice = if Effect::ALL.iter().any(|effect| effect.name() == name) {
        "a fault's effect, not an action: add it as a rule, as with `klamm fault add`"
    } else if Verb::ALL.iter().any(|verb| verb.name() == name) {
        "an action, not a fault's effect: use `klamm do`, or give it to a rule with then="
    } else {
        return None;
    };
    Some(Error::invalid(format!("{name} is {advice}")))
}

/// Refuses a field that is not among `taken`. `known` are the fields of the other effects or actions.
pub(super) fn check_field(
    owner: &str,
    field: &str,
    taken: &[&str],
    known: &[&str],
) -> Result<(), Error> {
    match taken {
        _ if taken.contains(&field) => Ok(()),
        [] => Err(Error::invalid(format!(
            "{owner} takes no fields, so not {field:?}"
        ))),
        _ if known.contains(&field) => Err(Error::invalid(format!(
            "{owner} does not take {field:?}; it takes {}",
            joined(taken, ", ")
        ))),
        _ => Err(spelling::unknown("field", field, taken)),
    }
}

pub(super) fn words_to_json(key: &str, words: &str) -> Result<Value, Error> {
    let words = shlex::split(words).ok_or_else(|| Error::invalid("a quote is not closed"))?;
    let mut object = Object::new();
    let mut nested = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.split_once('=') {
            None if index == 0 => insert(&mut object, key, word)?,
            None => {
                return Err(Error::invalid(format!(
                    "expected field=value, not {word:?}"
                )));
            }
            Some((field, value)) => match field.strip_prefix("then.") {
                Some(field) => nested.push((field, value)),
                None => insert(&mut object, field, value)?,
            },
        }
    }
    if !nested.is_empty() {
        let names = object
            .get("then")
            .and_then(Value::as_str)
            .ok_or_else(|| Error::invalid("then.FIELD needs then=ACTION"))?;
        let actions = nest_actions(names, &nested)?;
        object.insert("then".into(), actions);
    }
    Ok(object.into())
}

/// `then.FIELD` goes to each action that takes it, and `then.N.FIELD` to the Nth alone.
fn nest_actions(names: &str, fields: &[(&str, &str)]) -> Result<Value, Error> {
    let actions = Vec::<super::Action>::read(&names.into())?;
    let mut objects: Vec<Object> = actions.iter().map(super::Action::to_json).collect();
    for (field, value) in fields {
        if let Some((number, field)) = field
            .split_once('.')
            .and_then(|(number, field)| Some((number.parse::<usize>().ok()?, field)))
        {
            let object = objects
                .get_mut(number.wrapping_sub(1))
                .ok_or_else(|| Error::invalid(format!("then has no action {number}")))?;
            insert(object, field, value)?;
            continue;
        }
        let takes = |action: &super::Action| {
            action
                .check_field(field.split('.').next().unwrap_or_default())
                .is_ok()
        };
        let none_takes = !actions.iter().any(takes);
        for (_, object) in actions
            .iter()
            .zip(&mut objects)
            .filter(|(action, _)| none_takes || takes(action))
        {
            insert(object, field, value)?;
        }
    }
    Ok(objects.into())
}

fn insert(object: &mut Object, field: &str, value: &str) -> Result<(), Error> {
    let twice = || Error::invalid(format!("{field:?} is given twice"));
    let (object, name) = match field.strip_prefix("config.") {
        Some(name) => (
            object
                .entry("config")
                .or_insert(Object::new().into())
                .as_object_mut()
                .ok_or_else(twice)?,
            name,
        ),
        None => (object, field),
    };
    object
        .insert(name.into(), value.into())
        .map_or(Ok(()), |_| Err(twice()))
}

pub(super) fn write_words(f: &mut fmt::Formatter<'_>, field: &str, value: &Value) -> fmt::Result {
    match value {
        Value::Object(object) => {
            let mut fields = object.iter().filter(|(name, _)| *name != "action");
            fields.try_for_each(|(name, value)| write_words(f, &format!("{field}.{name}"), value))
        }
        Value::Array(items) => {
            let names: Vec<String> = items
                .iter()
                .map(|item| as_text(item.get("action").unwrap_or(item)))
                .collect();
            write!(f, " {field}={}", names.join(","))?;
            let prefix = |number: usize| {
                if items.len() == 1 {
                    field.to_owned()
                } else {
                    format!("{field}.{number}")
                }
            };
            (1..)
                .zip(items)
                .filter(|(_, item)| item.is_object())
                .try_for_each(|(number, item)| write_words(f, &prefix(number), item))
        }
        _ => write!(f, " {}={}", quote(field), quote(&as_text(value))),
    }
}

fn quote(text: &str) -> String {
    if text.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\\')) {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        text.to_owned()
    }
}
