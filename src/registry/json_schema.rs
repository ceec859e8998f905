//! JSON Schema, whose records are JSON already.

use boon::{CompileError, Compiler, Draft, SchemaIndex, SchemeUrlLoader, ValidationError};
use serde_json::Value;

use crate::model::input::Encoder;
use crate::model::records::parts::hash;
use crate::model::schemas::DecodedField;
use crate::model::wording::joined;

const LOCATION: &str = "file:///schema.json";
/// How far the type of a column is looked for.
const LINKS: usize = 4;

pub(super) struct JsonSchema {
    pub fingerprint: u64,
    title: Option<String>,
}

fn document(text: &str) -> Result<Value, String> {
    let json: Value =
        serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    Some(json)
        .filter(|it| it.is_object() || it.is_boolean())
        .ok_or("a JSON Schema is an object".into())
}

impl JsonSchema {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let json = document(text)?;
        Ok(Self {
            fingerprint: hash(json.to_string()),
            title: json["title"].as_str().map(Into::into),
        })
    }

    pub(super) fn decode(&self, body: &[u8]) -> Option<DecodedField> {
        let json: &serde_json::value::RawValue = serde_json::from_slice(body).ok()?;
        Some(DecodedField::Json(json.get().into(), self.title.clone()))
    }
}

pub(super) struct JsonValidator {
    json: Value,
    compiled: boon::Schemas,
    root: SchemaIndex,
}

impl JsonValidator {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let (json, mut compiled, mut compiler) =
            (document(text)?, boon::Schemas::new(), Compiler::new());
        // As in Confluent's registry.
        compiler.set_default_draft(Draft::V7);
        // A consumer could not follow a $ref to another file.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler
            .add_resource(LOCATION, json.clone())
            .map_err(explained)?;
        let root = compiler
            .compile(LOCATION, &mut compiled)
            .map_err(explained)?;
        Ok(Self {
            json,
            compiled,
            root,
        })
    }

    /// Whether this part of the schema lets a value be a string.
    fn admits_text(&self, part: &Value, depth: usize) -> bool {
        let admits = |it: &Value| depth > LINKS || self.admits_text(it, depth + 1);
        let link = part["$ref"]
            .as_str()
            .and_then(|it| self.json.pointer(it.strip_prefix('#')?));
        let types = &part["type"];
        let is_listed = types
            .as_array()
            .is_some_and(|all| all.contains(&"string".into()));
        let mut choices = ["anyOf", "oneOf"]
            .iter()
            .filter_map(|it| part[it].as_array());
        (types.is_null() || types == "string" || is_listed)
            && link
                .into_iter()
                .chain(part["allOf"].as_array().into_iter().flatten())
                .all(admits)
            && choices.all(|all| all.iter().any(admits))
    }
}

fn explained(error: CompileError) -> String {
    match error {
        CompileError::LoadUrlError { url, .. } | CompileError::UnsupportedUrlScheme { url } => {
            format!(
                "it refers to {}, but must stand alone",
                url.trim_start_matches("file:///")
            )
        }
        _ => joined(format!("{error:#}").split_whitespace(), " "),
    }
}

fn first_cause(error: &ValidationError<'_, '_>) -> String {
    match (
        error.causes.first(),
        error.instance_location.to_string().replace('/', "."),
    ) {
        (Some(cause), _) => first_cause(cause),
        (None, path) if path.is_empty() => error.kind.to_string(),
        (None, path) => format!("field {}: {}", &path[1..], error.kind),
    }
}

impl Encoder for JsonValidator {
    fn encode(&self, json: &[u8]) -> Result<Vec<u8>, String> {
        let value = serde_json::from_slice(json).map_err(|_| "it is not JSON")?;
        self.compiled
            .validate(&value, self.root)
            .map_err(|error| first_cause(&error))?;
        Ok(json.into())
    }

    fn takes_text(&self, field: &str) -> bool {
        self.admits_text(&self.json["properties"][field], 0)
    }
}
