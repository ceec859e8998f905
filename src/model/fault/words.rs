//! Faults and actions as WORDS: the name, then `field=value` pairs. They are read by way of JSON.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::action::Action;
use super::definition::Fault;
use super::fields::{Field, as_text};
use super::json::{Object, fields_besides};
use crate::model::error::Error;
use crate::model::wording::joined;

/// Reads WORDS: the name, then `field=value` pairs.
impl FromStr for Fault {
    type Err = Error;

    fn from_str(words: &str) -> Result<Self, Error> {
        Self::from_json(&to_json("effect", words)?)
    }
}

/// Reads WORDS: the name, then `field=value` pairs.
impl FromStr for Action {
    type Err = Error;

    fn from_str(words: &str) -> Result<Self, Error> {
        Self::from_json(&to_json("action", words)?)
    }
}

/// Prints WORDS.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_words(f, self.effect.name(), &self.given())
    }
}

/// Prints WORDS.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_words(f, self.verb.name(), &self.given())
    }
}

fn to_json(key: &str, words: &str) -> Result<Value, Error> {
    let words = shlex::split(words).ok_or_else(|| Error::invalid("a quote is not closed"))?;
    let mut object = Object::new();
    let mut nested = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let (field, value) = word
            .split_once('=')
            .or((index == 0).then_some((key, word)))
            .ok_or_else(|| Error::invalid(format!("expected field=value, not {word:?}")))?;
        match field.strip_prefix("then.") {
            Some(field) => nested.push((field, value)),
            None => insert(&mut object, field, value)?,
        }
    }
    if !nested.is_empty() {
        let Some(names) = object.get_mut("then") else {
            return Err(Error::invalid("then.FIELD needs then=ACTION"));
        };
        *names = nest_actions(names, &nested)?;
    }
    Ok(object.into())
}

/// `then.FIELD` goes to each action that takes it, and `then.N.FIELD` to the Nth alone.
fn nest_actions(names: &Value, fields: &[(&str, &str)]) -> Result<Value, Error> {
    let actions = Vec::<Action>::read(names)?;
    let mut objects: Vec<Object> = actions.iter().map(Action::to_json).collect();
    for &(field, value) in fields {
        let (head, rest) = field.split_once('.').unzip();
        if let (Some(Ok(number)), Some(field)) = (head.map(str::parse::<usize>), rest) {
            let Some(object) = objects.get_mut(number.wrapping_sub(1)) else {
                return Err(Error::invalid(format!("then has no action {number}")));
            };
            insert(object, field, value)?;
            continue;
        }
        let takes = |action: &Action| action.takes(head.unwrap_or(field));
        // A field that none takes goes to all, so that reading the first refuses it.
        let none_takes = !actions.iter().any(takes);
        for (action, object) in actions.iter().zip(&mut objects) {
            if none_takes || takes(action) {
                insert(object, field, value)?;
            }
        }
    }
    Ok(objects.into())
}

fn insert(object: &mut Object, field: &str, value: &str) -> Result<(), Error> {
    let twice = || Error::invalid(format!("{field:?} is given twice"));
    let earlier = match field.strip_prefix("config.") {
        Some(name) => {
            let config = object.entry("config").or_insert(Object::new().into());
            let config = config.as_object_mut().ok_or_else(twice)?;
            config.insert(name.into(), value.into())
        }
        None => object.insert(field.into(), value.into()),
    };
    earlier.map_or(Ok(()), |_| Err(twice()))
}

fn write_words(f: &mut fmt::Formatter<'_>, name: &str, fields: &[(&str, Value)]) -> fmt::Result {
    f.write_str(name)?;
    for (field, value) in fields {
        write_field(f, field, value)?;
    }
    Ok(())
}

fn write_field(f: &mut fmt::Formatter<'_>, field: &str, value: &Value) -> fmt::Result {
    match value {
        Value::Object(_) => fields_besides(value, "action")
            .try_for_each(|(name, value)| write_field(f, &format!("{field}.{name}"), value)),
        Value::Array(items) => {
            let name = |item: &Value| as_text(item.get("action").unwrap_or(item));
            write!(f, " {field}={}", joined(items.iter().map(name), ","))?;
            for (number, item) in (1..).zip(items).filter(|(_, item)| item.is_object()) {
                match items.len() {
                    1 => write_field(f, field, item)?,
                    _ => write_field(f, &format!("{field}.{number}"), item)?,
                }
            }
            Ok(())
        }
        _ => write!(f, " {}={}", quote(field), quote(&as_text(value))),
    }
}

/// With `"`, so that WORDS still go in one pair of a shell's `'`.
fn quote(text: &str) -> String {
    if text.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\\')) {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        text.to_owned()
    }
}
