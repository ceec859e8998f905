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

pub(crate) use self::store::Registry;
use crate::model::schemas::{DecodedField, RegistryCall, SchemaStore, Schemas};

/// How deep the values within a record may lie.
const DEPTH: usize = 100;

/// How long the JSON of a record may be. Nulls and defaults take no bytes, so a few could stand for any amount.
fn json_room(body: &[u8]) -> usize {
    body.len().saturating_mul(128).clamp(16 << 10, 64 << 20)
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
}

impl SchemaStore for SharedRegistry {
    fn decode(&self, bytes: &[u8]) -> Option<DecodedField> {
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
