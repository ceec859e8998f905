//! What each route of Confluent's API does.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::refusal::RegistryCode::*;
use super::refusal::RegistryError;
use super::schema::{Language, SchemaSource};
use super::store::{LATEST, Registry, SubjectVersion};
use crate::model::schemas::RegistryCall;

/// Those that klamm does not know are ignored, since clients send ever more.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn is_on(&self, name: &str) -> bool {
        self.text(name).eq_ignore_ascii_case("true")
    }

    fn page<T: Into<Value>>(&self, all: impl IntoIterator<Item = T>) -> Value {
        let later = all
            .into_iter()
            .skip(self.text("offset").parse().unwrap_or(0));
        later
            .take(self.text("limit").parse().unwrap_or(usize::MAX))
            .collect()
    }
}

fn number(text: &str) -> Result<i32, RegistryError> {
    match text.parse() {
        Ok(number @ (LATEST | 1..)) => Ok(number),
        _ if text == "latest" => Ok(LATEST),
        _ => Err(InvalidVersion.because("a version is a number from 1, or latest")),
    }
}

fn object(body: &[u8]) -> Result<Map<String, Value>, RegistryError> {
    serde_json::from_slice(body)
        .map_err(|error| BadRequest.because(format!("the body is no JSON object: {error}")))
}

fn source(body: &[u8]) -> Result<SchemaSource, RegistryError> {
    let object = object(body)?;
    if object.get("id").and_then(Value::as_i64) > Some(0) {
        return Err(NotPermitted.because("klamm chooses the ids: it has no IMPORT mode"));
    }
    serde_json::from_value(object.into()).map_err(|error| InvalidSchema.because(error.to_string()))
}

/// Those that have this id. There is one at least.
fn holders<'a>(
    registry: &'a Registry,
    id: &str,
    with_deleted: bool,
) -> Result<Vec<(&'a str, SubjectVersion)>, RegistryError> {
    let own = Vec::from_iter(
        registry
            .all(with_deleted)
            .filter(|(_, it)| id.parse() == Ok(it.id)),
    );
    Some(own)
        .filter(|it| !it.is_empty())
        .ok_or_else(|| SchemaNotFound.because(format!("there is no schema {id}")))
}

fn schema_json(registry: &Registry, version: SubjectVersion, query: &Parameters) -> Value {
    let schema = registry.schema_of(version);
    let mut json = json!(schema.source);
    if let (Language::Protobuf(protobuf), "serialized") = (&schema.language, query.text("format")) {
        json["schema"] = protobuf.serialized.as_str().into();
    }
    json
}

fn version_json(
    registry: &Registry,
    subject: &str,
    version: SubjectVersion,
    query: &Parameters,
) -> Value {
    let mut json = schema_json(registry, version, query);
    json["subject"] = subject.into();
    json["version"] = version.number.into();
    json["id"] = version.id.into();
    json
}

pub(super) fn answer(
    registry: &mut Registry,
    call: &RegistryCall<'_>,
) -> Result<String, RegistryError> {
    let RegistryCall { method, body, .. } = *call;
    let parts = call.path.split('/').filter(|it| !it.is_empty());
    let parts = Vec::from_iter(parts.map(|it| percent_decode_str(it).decode_utf8_lossy()));
    let path = Vec::from_iter(parts.iter().map(|it| &**it));
    let query = &Parameters(
        form_urlencoded::parse(call.query.as_bytes())
            .into_owned()
            .collect(),
    );
    let deleted = query.is_on("deleted");
    let has_prefix = |(subject, _): &(&str, _)| {
        subject.starts_with(query.text("subjectPrefix").trim_start_matches(":*:"))
    };
    let bare = |json: Value| Ok(json["schema"].as_str().unwrap_or_default().into());
    let by_id = |id| {
        Ok(schema_json(
            registry,
            holders(registry, id, true)?[0].1,
            query,
        ))
    };
    let json = match (method, &path[..]) {
        ("GET", ["schemas", "types"]) => json!(["AVRO", "JSON", "PROTOBUF"]),
        ("GET", ["contexts"]) => json!(["."]),
        ("GET", ["mode"] | ["mode", _]) => json!({ "mode": "READWRITE" }),
        ("GET", ["schemas"]) => {
            let is_wanted = |(subject, version): &(&str, SubjectVersion)| {
                let is_latest = || {
                    registry
                        .version(subject, LATEST, deleted)
                        .is_ok_and(|it| it.number == version.number)
                };
                !query.is_on("latestOnly") || is_latest()
            };
            let all = registry.all(deleted).filter(has_prefix).filter(is_wanted);
            query.page(all.map(|(subject, it)| version_json(registry, subject, it, query)))
        }
        ("GET", ["schemas", "ids", id]) => by_id(id)?,
        ("GET", ["schemas", "ids", id, "schema"]) => return bare(by_id(id)?),
        ("GET", ["schemas", "ids", id, "subjects"]) => query.page(BTreeSet::from_iter(
            holders(registry, id, deleted)?.iter().map(|it| it.0),
        )),
        ("GET", ["schemas", "ids", id, "versions"]) => {
            let all = holders(registry, id, deleted)?.into_iter();
            query.page(all.map(|(subject, it)| json!({ "subject": subject, "version": it.number })))
        }
        ("GET", ["subjects"]) => query.page(BTreeSet::from_iter(
            registry.all(deleted).filter(has_prefix).map(|it| it.0),
        )),
        ("GET", ["subjects", subject, "versions"]) => query.page(
            registry
                .versions(subject, deleted)?
                .iter()
                .map(|it| it.number),
        ),
        ("GET", ["subjects", subject, "versions", version, rest @ ..]) => {
            let version = registry.version(subject, number(version)?, deleted)?;
            match rest {
                [] => version_json(registry, subject, version, query),
                ["schema"] => return bare(schema_json(registry, version, query)),
                ["referencedby"] => query.page(registry.referrers(subject, version.number)),
                _ => return Err(no_route(call)),
            }
        }
        ("POST", ["subjects", subject, "versions"]) => {
            json!({ "id": registry.register(subject, source(body)?)?.id })
        }
        ("POST", ["subjects", subject]) => {
            registry.versions(subject, deleted)?;
            let version = registry.look_up(subject, &registry.parse(source(body)?)?, deleted)?;
            version_json(registry, subject, version, query)
        }
        ("DELETE", ["subjects", subject]) => registry
            .delete(subject, None, query.is_on("permanent"))?
            .into(),
        ("DELETE", ["subjects", subject, "versions", version]) => {
            registry.delete(subject, Some(number(version)?), query.is_on("permanent"))?[0].into()
        }
        ("POST", ["compatibility", "subjects", subject, "versions", only @ ..])
            if only.len() < 2 =>
        {
            let only = only
                .first()
                .map(|it| registry.version(subject, number(it)?, false))
                .transpose()?;
            let conflict = registry.conflict(subject, &registry.parse(source(body)?)?, only)?;
            let mut json = json!({ "is_compatible": conflict.is_none() });
            if query.is_on("verbose") {
                json["messages"] = Value::from_iter(conflict);
            }
            json
        }
        (_, ["config", subject @ ..]) if subject.len() < 2 => {
            config(registry, subject.first().copied(), call, query)?
        }
        _ => return Err(no_route(call)),
    };
    Ok(json.to_string())
}

fn no_route(call: &RegistryCall<'_>) -> RegistryError {
    NoSuchRoute.because(format!(
        "klamm's Schema Registry has no {} {}",
        call.method, call.path
    ))
}

fn config(
    registry: &mut Registry,
    subject: Option<&str>,
    call: &RegistryCall<'_>,
    query: &Parameters,
) -> Result<Value, RegistryError> {
    let key = subject.map(String::from);
    let is_unset = subject.is_some() && !registry.levels.contains_key(&key);
    let level = json!({ "compatibilityLevel": registry.level(subject) });
    match call.method {
        "GET" if is_unset && !query.is_on("defaultToGlobal") => {
            Err(LevelNotConfigured.because("the subject has no compatibility level of its own"))
        }
        "GET" => Ok(level),
        "DELETE" if is_unset => {
            Err(SubjectNotFound.because("the subject has no compatibility level of its own"))
        }
        "DELETE" => {
            registry.levels.remove(&key);
            Ok(level)
        }
        "PUT" => {
            let mut given = object(call.body)?;
            given.retain(|_, value| !value.is_null());
            // Schemas are always compared in a normal form.
            if let Some(name) = given
                .keys()
                .find(|it| !["compatibility", "normalize"].contains(&it.as_str()))
            {
                return Err(
                    Unprocessable.because(format!("klamm does not have the config {name:.100}"))
                );
            }
            if let Some(level) = given.get("compatibility") {
                registry.set_level(subject, level.as_str().unwrap_or_default())?;
            }
            Ok(given.into())
        }
        _ => Err(no_route(call)),
    }
}
