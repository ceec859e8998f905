//! `--schema`: registers a file, and encodes input with it.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::avro::AvroSchema;
use super::json_schema::JsonValidator;
use super::protobuf::{self, ProtobufEncoder};
use super::schema::{Language, SchemaReference, SchemaSource};
use super::store::Registry;
use crate::model::input::Encoder;
use crate::model::limits::SCHEMA_REFERENCES;

/// Gives the text of a file.
type ReadText<'a> = &'a dyn Fn(&Path) -> Result<String, String>;

/// Puts the id before each value.
struct FramedEncoder {
    id: u32,
    body: Box<dyn Encoder>,
}

impl Encoder for FramedEncoder {
    fn encode(&self, json: &[u8]) -> Result<Vec<u8>, String> {
        let body = self
            .body
            .encode(json)
            .map_err(|why| format!("it does not fit its schema: {why}"))?;
        Ok([&[0], &self.id.to_be_bytes()[..], &body].concat())
    }

    fn takes_text(&self, field: &str) -> bool {
        self.body.takes_text(field)
    }
}

impl Registry {
    /// A `.proto` file may be followed by `#` and the message to take, in place of its first.
    pub(crate) fn load(
        &mut self,
        topic: &str,
        file: &str,
        read: ReadText<'_>,
    ) -> Result<Arc<dyn Encoder>, String> {
        let named = file
            .rsplit_once('#')
            .filter(|(file, _)| file.ends_with(".proto"));
        let path = Path::new(named.map_or(file, |it| it.0));
        let has_extension = |wanted| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case(wanted))
        };
        let text = read(path)?.trim_end().to_owned();
        let is_record = serde_json::from_str::<Value>(&text).is_ok_and(|it| it["type"] == "record");
        let source = |language: &str| SchemaSource {
            schema: text.clone(),
            schema_type: Some(language.into()),
            ..SchemaSource::default()
        };
        let (source, body): (_, Box<dyn Encoder>) = if has_extension("proto") {
            let source = self.with_imports(text, path, read, 0)?;
            let schema = self.parse(source.clone()).map_err(|it| it.message)?;
            let Language::Protobuf(protobuf) = &schema.language else {
                unreachable!("its source says so");
            };
            (
                source,
                Box::new(ProtobufEncoder::new(protobuf, named.map(|it| it.1))?),
            )
        } else if has_extension("avsc") || is_record {
            (source("AVRO"), Box::new(AvroSchema::parse(&text, &[])?))
        } else if has_extension("json") || has_extension("schema") || has_extension("jsonschema") {
            (source("JSON"), Box::new(JsonValidator::new(&text)?))
        } else {
            return Err("name the file .avsc, .proto or .json, as its language is".into());
        };
        let id = self
            .register(&format!("{topic}-value"), source)
            .map_err(|it| it.message)?
            .id;
        Ok(Arc::new(FramedEncoder { id, body }))
    }

    /// Registers what a `.proto` file imports, each under its path, as serializers do.
    fn with_imports(
        &mut self,
        text: String,
        path: &Path,
        read: ReadText<'_>,
        depth: usize,
    ) -> Result<SchemaSource, String> {
        let mut references = Vec::new();
        for name in protobuf::imports(&text)? {
            if depth > SCHEMA_REFERENCES {
                return Err("its imports go round in a circle".into());
            }
            let mut found = path
                .ancestors()
                .skip(1)
                .flat_map(|folder| read(&folder.join(&name)));
            let missing = || format!("it imports {name}, which is in no folder on the way to it");
            let imported = found.next().ok_or_else(missing)?;
            let known = self.version(&name, 1, false).ok();
            let version = match known.filter(|it| self.schema_of(*it).source.schema == imported) {
                Some(known) => known,
                None => {
                    let source = self.with_imports(imported, path, read, depth + 1)?;
                    self.register(&name, source)
                        .map_err(|it| format!("{name}: {}", it.message))?
                }
            };
            references.push(SchemaReference {
                subject: name.clone(),
                name,
                version: version.number,
            });
        }
        Ok(SchemaSource {
            schema: text,
            schema_type: Some("PROTOBUF".into()),
            references: Some(references),
            ..SchemaSource::default()
        })
    }
}
