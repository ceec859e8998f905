//! One schema, in any of the languages.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::avro::AvroSchema;
use super::json_schema::JsonSchema;
use super::protobuf::ProtobufSchema;
use super::refusal::Mismatch;
use crate::model::records::parts::hash;
use crate::model::schemas::DecodedField;

/// A schema as clients send it, and get it back.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchemaSource {
    pub schema: String,
    /// Avro, unless it says otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub references: Option<Vec<SchemaReference>>,
    /// Only clients act on these two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_set: Option<Value>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct SchemaReference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// All that a schema refers to, also through others, by name. Each comes after those that it needs.
pub(super) type Imports = Vec<(String, Arc<ParsedSchema>)>;

pub(super) enum Language {
    Avro(AvroSchema),
    Protobuf(ProtobufSchema),
    Json(JsonSchema),
}

pub(super) struct ParsedSchema {
    pub source: SchemaSource,
    pub imports: Imports,
    pub language: Language,
    /// The same for equal schemas, however they are written.
    pub fingerprint: u64,
}

impl ParsedSchema {
    pub(super) fn new(mut source: SchemaSource, imports: Imports) -> Result<Self, String> {
        source.schema_type.take_if(|it| it == "AVRO");
        source.references.take_if(|it| it.is_empty());
        let text = &source.schema;
        let texts = Vec::from_iter(
            imports
                .iter()
                .map(|(name, it)| (name.as_str(), it.source.schema.as_str())),
        );
        let language = match source.schema_type.as_deref() {
            None => Language::Avro(AvroSchema::parse(text, &texts)?),
            Some("PROTOBUF") => Language::Protobuf(ProtobufSchema::parse(text, &texts)?),
            Some("JSON") => Language::Json(JsonSchema::parse(text)?),
            Some(other) => {
                return Err(format!(
                    "the schemaType {other:.40} is not AVRO, PROTOBUF or JSON"
                ));
            }
        };
        let own = match &language {
            Language::Avro(avro) => avro.fingerprint,
            Language::Protobuf(protobuf) => protobuf.fingerprint,
            Language::Json(json) => json.fingerprint,
        };
        let mut imported = Vec::from_iter(imports.iter().map(|(name, it)| (name, it.fingerprint)));
        imported.sort();
        let fingerprint = hash((
            &source.schema_type,
            own,
            imported,
            &source.metadata,
            &source.rule_set,
        ));
        Ok(Self {
            source,
            imports,
            language,
            fingerprint,
        })
    }

    /// Of all the text that was parsed for it.
    pub(super) fn size(&self) -> usize {
        let size = |it: &Self| serde_json::to_vec(&it.source).map_or(0, |json| json.len());
        size(self) + self.imports.iter().map(|(_, it)| size(it)).sum::<usize>()
    }

    /// `body` follows the id.
    pub(super) fn decode(&self, body: &[u8]) -> Option<DecodedField> {
        match &self.language {
            Language::Avro(avro) => avro.decode(body),
            Language::Protobuf(protobuf) => protobuf.decode(body),
            Language::Json(json) => json.decode(body),
        }
    }

    pub(super) fn can_read(&self, writer: &Self) -> Result<(), Mismatch> {
        match (&self.language, &writer.language) {
            _ if self.fingerprint == writer.fingerprint => Ok(()),
            (Language::Avro(reader), Language::Avro(writer)) => reader.can_read(writer),
            (Language::Protobuf(reader), Language::Protobuf(writer)) => reader.can_read(writer),
            (Language::Json(_), Language::Json(_)) => {
                Err(Mismatch::Unchecked("a change to a JSON Schema"))
            }
            _ => Err(Mismatch::Incompatible("the schema types differ".into())),
        }
    }
}
