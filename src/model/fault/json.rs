//! Faults and actions as JSON: an object of their fields, with the name under `effect` or `action`.

use std::fmt::Display;

use serde_json::{Map, Value};

use super::action::{Action, Verb};
use super::definition::{Effect, Fault};
use super::fields::{Field, expected};
use crate::model::error::Error;
use crate::model::spelling;
use crate::model::wording::joined;

pub(super) type Object = Map<String, Value>;

impl Fault {
    pub(crate) fn from_json(json: &Value) -> Result<Self, Error> {
        let mut fault = Self::new(read_name(json, "effect", Effect::ALL)?);
        fields_besides(json, "effect").try_for_each(|(field, value)| fault.set(field, value))?;
        Ok(fault)
    }

    pub(crate) fn to_json(&self) -> Object {
        object("effect", self.effect.name(), self.given())
    }
}

impl Action {
    pub(crate) fn from_json(json: &Value) -> Result<Self, Error> {
        let mut action = Self::new(read_name(json, "action", Verb::ALL)?);
        fields_besides(json, "action").try_for_each(|(field, value)| action.set(field, value))?;
        Ok(action)
    }

    pub(crate) fn to_json(&self) -> Object {
        object("action", self.verb.name(), self.given())
    }
}

/// In a rule's `then`, an action is an object or just its name.
impl Field for Action {
    fn read(value: &Value) -> Result<Self, Error> {
        match value.as_str() {
            Some(name) => Ok(Self::new(spelling::choose("action", name, Verb::ALL)?)),
            None => Self::from_json(value),
        }
    }

    fn write(&self) -> Value {
        self.to_json().into()
    }
}

fn read_name<T: Copy + Display>(json: &Value, key: &str, known: &[T]) -> Result<T, Error> {
    if !json.is_object() {
        return Err(expected("a JSON object", json));
    }
    let Some(name) = json[key].as_str() else {
        let problem = format!("{key:?} is missing; it is one of {}", joined(known, ", "));
        return Err(Error::invalid(problem));
    };
    spelling::choose(key, name, known).map_err(|error| mixed_up(name).unwrap_or(error))
}

/// For an effect's name where an action's belongs, or the other way round.
fn mixed_up(name: &str) -> Option<Error> {
    let advice = if Effect::ALL.iter().any(|effect| effect.name() == name) {
        "a fault's effect, not an action: add it as a rule, as with `klamm fault add`"
    } else if Verb::ALL.iter().any(|verb| verb.name() == name) {
        "an action, not a fault's effect: use `klamm do`, or give it to a rule with then="
    } else {
        return None;
    };
    Some(Error::invalid(format!("{name} is {advice}")))
}

pub(super) fn fields_besides<'a>(
    json: &'a Value,
    key: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let fields = json.as_object().into_iter().flatten();
    fields.filter(move |(field, _)| *field != key)
}

fn object(key: &str, name: &str, fields: Vec<(&str, Value)>) -> Object {
    let all = fields.into_iter().chain([(key, name.into())]);
    all.map(|(field, value)| (field.into(), value)).collect()
}
