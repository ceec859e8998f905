//! What the rest of klamm needs of a Schema Registry, which only the command has.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use super::records::record::{self, RawRecord};

/// A key or a value that begins with the id of a known schema.
pub(crate) enum DecodedField {
    /// With the name of its type, if that has one.
    Json(String, Option<String>),
    /// It cannot be read. These are its bytes, with a hash of the schema for the id.
    Opaque(Vec<u8>),
}

/// A call of the registry's HTTP API.
pub(crate) struct RegistryCall<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
}

pub(crate) trait SchemaStore: Send + Sync + RefUnwindSafe {
    fn decode(&self, bytes: &[u8]) -> Option<DecodedField>;

    /// Gives the status and the body.
    fn answer(&self, call: &RegistryCall<'_>) -> (u16, String);

    /// A copy that changes by itself, for a new cluster.
    fn fork(&self) -> Schemas;
}

/// A cluster's registry, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Schemas(pub Option<Arc<dyn SchemaStore>>);

impl fmt::Debug for Schemas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.is_some().fmt(f)
    }
}

impl Schemas {
    pub(crate) fn fork(&self) -> Self {
        self.0.as_ref().map(|it| it.fork()).unwrap_or_default()
    }

    /// A key or a value as people are shown it, if a schema can read it.
    pub(crate) fn json(&self, bytes: &[u8]) -> Option<String> {
        match self.0.as_ref()?.decode(bytes)? {
            DecodedField::Json(json, _) => Some(json),
            DecodedField::Opaque(_) => None,
        }
    }

    /// A record's content as it is judged, if that differs: it has fields, and no id that another run might not give.
    pub(crate) fn content(&self, record: &RawRecord<'_>) -> Option<Vec<u8>> {
        let store = self.0.as_ref()?;
        let [key, value] = [record.key, record.value].map(|it| store.decode(it?).map(comparable));
        (key.is_some() || value.is_some()).then(|| {
            record::with_body(
                record,
                key.as_deref().or(record.key),
                value.as_deref().or(record.value),
            )
        })
    }

    /// Calls `read` with the record as it is judged.
    pub(crate) fn read<T>(
        &self,
        record: &RawRecord<'_>,
        read: impl FnOnce(&RawRecord<'_>) -> T,
    ) -> T {
        match self.content(record) {
            Some(content) => read(&RawRecord::of(&content)),
            None => read(record),
        }
    }
}

/// Events of two types may have the same fields, so the type becomes one more.
fn comparable(decoded: DecodedField) -> Vec<u8> {
    match decoded {
        DecodedField::Json(json, Some(name)) if json.starts_with('{') => {
            let fields = json[..json.len() - 1].trim_end();
            let comma = if fields == "{" { "" } else { "," };
            format!(
                "{fields}{comma}\"@type\":{}}}",
                serde_json::Value::from(name)
            )
            .into()
        }
        DecodedField::Json(json, _) => json.into(),
        DecodedField::Opaque(bytes) => bytes,
    }
}
