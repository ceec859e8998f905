//! Declares each field of a fault or an action once, for all three spellings.
//!
//! Serde's derives do not fit: WORDS gives every value as a string, a refusal names its field and suggests the
//! nearest, and `Fault` and `Action` are not to be publicly `Serialize`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::error::Error;
use crate::model::input::Flaw;
use crate::model::kafka::{Api, ErrorCode};
use crate::model::spelling;
use crate::model::time::Millis;

/// The type of a field. It reads from its JSON type or, since WORDS has no other, from a string.
pub(super) trait Field: Sized {
    fn read(value: &Value) -> Result<Self, Error>;
    fn write(&self) -> Value;
}

pub(super) fn expected(what: &str, value: &Value) -> Error {
    Error::invalid(format!("expected {what}, not {:.100}", value.to_string()))
}

/// A string as it is, and anything else as JSON.
pub(super) fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A type that reads with `FromStr`. `$what` replaces an error text that was not written for klamm's users.
macro_rules! parsed_field {
    ($type:ty $(, $what:literal)?) => {
        impl Field for $type {
            fn read(value: &Value) -> Result<Self, Error> {
                as_text(value).trim().parse()$(.map_err(|_| expected($what, value)))?
            }

            fn write(&self) -> Value {
                json!(self)
            }
        }
    };
}
parsed_field!(i32, "a whole number");
parsed_field!(u64, "a whole number from 0");
parsed_field!(f64, "a number");
parsed_field!(Api);
parsed_field!(ErrorCode);

/// Every field of this type is in milliseconds.
impl Field for u32 {
    fn read(value: &Value) -> Result<Self, Error> {
        let Millis(ms) = as_text(value)
            .parse()
            .map_err(|what| expected(what, value))?;
        Ok(ms)
    }

    fn write(&self) -> Value {
        json!(self)
    }
}

impl Field for bool {
    fn read(value: &Value) -> Result<Self, Error> {
        let truth = spelling::choose("", &as_text(value), &[true, false]);
        truth.map_err(|_| expected("true or false", value))
    }

    fn write(&self) -> Value {
        json!(self)
    }
}

impl Field for Flaw {
    fn read(value: &Value) -> Result<Self, Error> {
        spelling::choose("flaw", &as_text(value), &Self::ALL)
    }

    fn write(&self) -> Value {
        self.to_string().into()
    }
}

impl Field for String {
    fn read(value: &Value) -> Result<Self, Error> {
        let text = value.as_str().ok_or_else(|| expected("a string", value))?;
        Ok(text.to_owned())
    }

    fn write(&self) -> Value {
        self.as_str().into()
    }
}

impl<T: Field> Field for Vec<T> {
    fn read(value: &Value) -> Result<Self, Error> {
        match value {
            Value::Array(items) => items.iter().map(T::read).collect(),
            Value::String(list) => {
                let items = list.split(',').map(str::trim);
                items.map(|item| T::read(&item.into())).collect()
            }
            one => Ok(vec![T::read(one)?]),
        }
    }

    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }
}

impl Field for BTreeMap<String, String> {
    fn read(value: &Value) -> Result<Self, Error> {
        let Value::Object(object) = value else {
            return Err(expected("an object, or config.NAME=VALUE", value));
        };
        let setting = |(name, value): (&String, _)| (name.clone(), as_text(value));
        Ok(object.iter().map(setting).collect())
    }

    fn write(&self) -> Value {
        json!(self)
    }
}

/// Declares the names of the effects or of the actions, each with its constructor and the fields that are its own.
macro_rules! kinds {
    ($owner:ident, $kind:ident {
        $($(#[$doc:meta])* $variant:ident $name:literal $constructor:ident [$($field:ident)*],)*
    }) => {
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

/// Declares a struct of optional fields that can be reached by name. One with `(Argument)` gets a builder method.
macro_rules! fields {
    (
        $(#[$doc:meta])*
        $owner:ident, $head:ident: $kind:ident {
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

            pub(super) fn new($head: $kind) -> Self {
                Self { $head, $($field: None,)* }
            }

            /// A null leaves the field unset.
            pub(super) fn set(&mut self, field: &str, value: &Value) -> Result<(), Error> {
                self.check_field(field)?;
                let named = |error| Error::invalid(format!("{field}: {error}"));
                match field {
                    _ if value.is_null() => {}
                    $(stringify!($field) => self.$field = Some(Field::read(value).map_err(named)?),)*
                    _ => {}
                }
                Ok(())
            }

            /// The fields that are set, in the order of their declaration.
            pub(super) fn given(&self) -> Vec<(&'static str, Value)> {
                let all = [$((stringify!($field), self.$field.as_ref().map(Field::write))),*];
                all.into_iter().filter_map(|(field, value)| Some((field, value?))).collect()
            }

            $(fields!(@builder [$(#[$field_doc])*] $field $($argument)?);)*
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

/// Refuses a field that is not among `taken`. `known` are the fields of the other effects or actions.
pub(super) fn check_field(
    owner: &str,
    field: &str,
    taken: &[&str],
    known: &[&str],
) -> Result<(), Error> {
    let problem = match taken {
        _ if taken.contains(&field) => return Ok(()),

        _ if known.contains(&field) => {
            let taken = taken.join(", ");
            format!("{owner} does not take {field:?}; it takes {taken}")
        }
        _ => return Err(spelling::unknown("field", field, taken)),
    };
    Err(Error::invalid(problem))
}
