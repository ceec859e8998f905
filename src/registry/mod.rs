//! A Schema Registry in memory, and the three languages of its schemas.

mod avro;
mod files;
mod json_schema;
mod protobuf;
mod refusal;
mod routes;
mod schema;
mod store;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

pub(crate) use self::store::Registry;
use crate::model::records::parts::{is_text, latin1};
use crate::model::schemas::{DecodedField, RegistryCall, SchemaStore, Schemas};

/// How deep the values within a record may lie.
const DEPTH: usize = 100;

/// How long the JSON of a record may be. Nulls and defaults take no bytes, so a few could stand for any amount.
fn json_room(body: &[u8]) -> usize {
    body.len().saturating_mul(128).clamp(16 << 10, 64 << 20)
}

/// A field of bytes as a string: its text, or else a character for each byte.
fn shown(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if is_text(bytes) => text.into(),
        _ => bytes.iter().map(|it| char::from(*it)).collect(),
    }
}

/// Visits each string within the value.
fn each_string(json: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match json {
        Value::String(_) => visit(json),
        Value::Array(items) => items.iter_mut().for_each(|it| each_string(it, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|it| each_string(it, visit)),
        _ => {}
    }
}

struct SharedRegistry(Mutex<Registry>);

impl From<Registry> for Schemas {
    fn from(registry: Registry) -> Self {
        Self(Some(Arc::new(SharedRegistry(registry.into()))))
    }
}

impl SharedRegistry {
    fn lock(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same JSON, with each record decoded that lies in one of its fields, as in an envelope.
    fn opened(&self, json: &str, mut room: usize) -> Option<String> {
        let mut json =
            serde_json::from_str(Some(json).filter(|it| it.contains("\"\\u0000"))?).ok()?;
        each_string(&mut json, &mut |field| {
            let bytes = field.as_str().filter(|_| room > 0).and_then(latin1);
            if let Some(DecodedField::Json(inner, _)) = bytes.and_then(|it| self.decode_once(&it))
                && let Ok(value) = serde_json::from_str(&inner)
            {
                (*field, room) = (value, room.saturating_sub(inner.len()));
            }
        });
        Some(json.to_string())
    }

    fn decode_once(&self, bytes: &[u8]) -> Option<DecodedField> {
        let ([0, id @ ..], body) = bytes.split_first_chunk::<5>()? else {
            return None;
        };
        let schema = self.lock().schema(u32::from_be_bytes(*id))?.clone();
        // A schema that no compiler would make can break what a library takes for granted.
        let decoded = catch_unwind(AssertUnwindSafe(|| schema.decode(body)));
        let opaque =
            || DecodedField::Opaque([&[0], &schema.fingerprint.to_be_bytes()[..4], body].concat());
        Some(decoded.ok().flatten().unwrap_or_else(opaque))
    }
}

impl SchemaStore for SharedRegistry {
    fn decode(&self, bytes: &[u8]) -> Option<DecodedField> {
        Some(match self.decode_once(bytes)? {
            DecodedField::Json(json, name) => {
                DecodedField::Json(self.opened(&json, json_room(bytes)).unwrap_or(json), name)
            }
            opaque => opaque,
        })
    }

    fn answer(&self, call: &RegistryCall<'_>) -> (u16, String) {
        match routes::answer(&mut self.lock(), call) {
            Ok(body) => (200, body),
            Err(refusal) => refusal.reply(),
        }
    }

    fn fork(&self) -> Schemas {
        self.lock().clone().into()
    }
}
