//! Subjects, their versions, and the ids of their schemas.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::refusal::RegistryCode::{self, *};
use super::refusal::{Mismatch, RegistryError};
use super::schema::{Imports, ParsedSchema, SchemaSource};
use crate::model::limits::{SCHEMA_BYTES, SCHEMA_REFERENCES, SCHEMA_VERSIONS};

const LEVELS: [&str; 7] = [
    "NONE",
    "BACKWARD",
    "BACKWARD_TRANSITIVE",
    "FORWARD",
    "FORWARD_TRANSITIVE",
    "FULL",
    "FULL_TRANSITIVE",
];
const LONGEST_SUBJECT: usize = 1000;
/// As the number of a version.
pub(super) const LATEST: i32 = -1;

#[derive(Clone, Copy)]
pub(super) struct SubjectVersion {
    pub number: i32,
    pub id: u32,
    is_deleted: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Registry {
    /// By id, from 1. None is ever removed, since a log may hold its records.
    schemas: Vec<Arc<ParsedSchema>>,
    bytes: usize,
    subjects: BTreeMap<String, Vec<SubjectVersion>>,
    /// The compatibility level of a subject, or of all others.
    pub(super) levels: BTreeMap<Option<String>, &'static str>,
}

fn check_subject(subject: &str) -> Result<(), RegistryError> {
    if subject.is_empty() || subject.len() > LONGEST_SUBJECT || subject.contains(char::is_control) {
        return Err(InvalidSubject.because(format!(
            "a subject has 1 to {LONGEST_SUBJECT} bytes of text"
        )));
    }
    Ok(())
}

fn full() -> RegistryError {
    let most = SCHEMA_BYTES >> 20;
    Unprocessable.because(format!(
        "klamm keeps at most {SCHEMA_VERSIONS} versions, and {most} MiB of schemas"
    ))
}

impl Registry {
    pub(super) fn schema(&self, id: u32) -> Option<&Arc<ParsedSchema>> {
        self.schemas.get(id.checked_sub(1)? as usize)
    }

    pub(super) fn schema_of(&self, version: SubjectVersion) -> &Arc<ParsedSchema> {
        &self.schemas[version.id as usize - 1]
    }

    /// By subject, and then by number.
    pub(super) fn all(&self, with_deleted: bool) -> impl Iterator<Item = (&str, SubjectVersion)> {
        let each = self
            .subjects
            .iter()
            .flat_map(|(name, all)| all.iter().map(move |it| (name.as_str(), *it)));
        each.filter(move |(_, it)| with_deleted || !it.is_deleted)
    }

    /// Never none.
    pub(super) fn versions(
        &self,
        subject: &str,
        with_deleted: bool,
    ) -> Result<Vec<SubjectVersion>, RegistryError> {
        let all = self.subjects.get(subject).into_iter().flatten().copied();
        let found = Some(Vec::from_iter(
            all.filter(|it| with_deleted || !it.is_deleted),
        ));
        found
            .filter(|it| !it.is_empty())
            .ok_or_else(|| SubjectNotFound.because(format!("there is no subject {subject}")))
    }

    pub(super) fn version(
        &self,
        subject: &str,
        number: i32,
        with_deleted: bool,
    ) -> Result<SubjectVersion, RegistryError> {
        let mut all = self.versions(subject, with_deleted)?.into_iter();
        all.rfind(|it| number == LATEST || it.number == number)
            .ok_or_else(|| VersionNotFound.because(format!("{subject} has no version {number}")))
    }

    pub(super) fn parse(&self, mut source: SchemaSource) -> Result<ParsedSchema, RegistryError> {
        let invalid = |why| InvalidSchema.because(format!("invalid schema: {why:.1000}"));
        let mut imports = Imports::new();
        for reference in source.references.iter_mut().flatten() {
            let version = self.version(&reference.subject, reference.version, false);
            let version = version.map_err(|it| invalid(it.message))?;
            reference.version = version.number;
            let own = (reference.name.clone(), self.schema_of(version).clone());
            for import in own.1.imports.iter().chain([&own]) {
                if imports.iter().all(|(name, _)| *name != import.0) {
                    imports.push(import.clone());
                }
            }
            let bytes = imports
                .iter()
                .map(|(name, it)| name.len() + it.source.schema.len());
            if imports.len() > SCHEMA_REFERENCES || bytes.sum::<usize>() > SCHEMA_BYTES / 8 {
                let most = SCHEMA_BYTES >> 23;
                return Err(invalid(format!(
                    "it refers to more than {SCHEMA_REFERENCES} others, or {most} MiB"
                )));
            }
        }
        ParsedSchema::new(source, imports).map_err(invalid)
    }

    pub(super) fn look_up(
        &self,
        subject: &str,
        schema: &ParsedSchema,
        with_deleted: bool,
    ) -> Result<SubjectVersion, RegistryError> {
        let mut all = self.versions(subject, with_deleted)?.into_iter();
        all.rfind(|it| self.schema_of(*it).fingerprint == schema.fingerprint)
            .ok_or_else(|| SchemaNotFound.because(format!("{subject} does not have this schema")))
    }

    pub(super) fn register(
        &mut self,
        subject: &str,
        source: SchemaSource,
    ) -> Result<SubjectVersion, RegistryError> {
        check_subject(subject)?;
        let schema = self.parse(source)?;
        if let Ok(known) = self.look_up(subject, &schema, false) {
            return Ok(known);
        }
        if let Some(why) = self.conflict(subject, &schema, None)? {
            return Err(Incompatible.because(format!("the schema is incompatible with {why}")));
        }
        let known = self
            .schemas
            .iter()
            .position(|it| it.fingerprint == schema.fingerprint);
        let size = schema.size();
        if self.all(true).count().max(self.schemas.len()) >= SCHEMA_VERSIONS
            || self.bytes + size > SCHEMA_BYTES
        {
            return Err(full());
        }
        let id = known.unwrap_or(self.schemas.len()) as u32 + 1;
        self.schemas.extend(known.is_none().then(|| schema.into()));
        self.bytes += size;
        let versions = self.subjects.entry(subject.into()).or_default();
        let number = versions.last().map_or(1, |it| it.number + 1);
        let version = SubjectVersion {
            number,
            id,
            is_deleted: false,
        };
        versions.push(version);
        Ok(version)
    }

    pub(super) fn level(&self, subject: Option<&str>) -> &'static str {
        let own = self.levels.get(&subject.map(Into::into));
        own.or(self.levels.get(&None)).unwrap_or(&"BACKWARD")
    }

    pub(super) fn set_level(
        &mut self,
        subject: Option<&str>,
        level: &str,
    ) -> Result<(), RegistryError> {
        subject.map_or(Ok(()), check_subject)?;
        let level = LEVELS.into_iter().find(|it| it.eq_ignore_ascii_case(level));
        let level = level
            .ok_or_else(|| InvalidLevel.because(format!("the levels are {}", LEVELS.join(", "))))?;
        if self.levels.len() >= SCHEMA_VERSIONS {
            return Err(full());
        }
        self.levels.insert(subject.map(Into::into), level);
        Ok(())
    }

    /// Why the schema breaks the subject's level: with `only` that version, or else with those that the level names.
    pub(super) fn conflict(
        &self,
        subject: &str,
        schema: &ParsedSchema,
        only: Option<SubjectVersion>,
    ) -> Result<Option<String>, RegistryError> {
        let level = self.level(Some(subject));
        let all = only.map_or_else(
            || self.versions(subject, false).unwrap_or_default(),
            |it| vec![it],
        );
        let count = if level.ends_with("TRANSITIVE") {
            all.len()
        } else {
            1
        };
        for version in all.into_iter().rev().take(count) {
            let (old, number) = (&**self.schema_of(version), version.number);
            let checked = match level.trim_end_matches("_TRANSITIVE") {
                "NONE" => Ok(()),
                "BACKWARD" => schema.can_read(old),
                "FORWARD" => old.can_read(schema),
                _ => schema.can_read(old).and_then(|()| old.can_read(schema)),
            };
            match checked {
                Ok(()) => {}
                Err(Mismatch::Incompatible(why)) => {
                    return Ok(Some(format!(
                        "version {number} of {subject}, under {level}: {why:.1000}"
                    )));
                }
                Err(Mismatch::Unchecked(what)) => {
                    return Err(Unprocessable.because(format!(
                        "the schema differs from version {number} of {subject}, and klamm cannot check whether \
                         {what} is compatible. To do without the check, PUT {{\"compatibility\":\"NONE\"}} to /config"
                    )));
                }
            }
        }
        Ok(None)
    }

    /// The ids of the schemas that name this version.
    pub(super) fn referrers(&self, subject: &str, number: i32) -> BTreeSet<u32> {
        let refers = |version: &SubjectVersion| {
            let mut references = self.schema_of(*version).source.references.iter().flatten();
            references.any(|it| it.subject == subject && it.version == number)
        };
        let versions = self.all(false).map(|(_, it)| it);
        versions.filter(refers).map(|it| it.id).collect()
    }

    /// One version, or all. They are first hidden, and only then can be removed for good. Gives their numbers.
    pub(super) fn delete(
        &mut self,
        subject: &str,
        only: Option<i32>,
        is_permanent: bool,
    ) -> Result<Vec<i32>, RegistryError> {
        let mut chosen = match only {
            Some(number) => {
                vec![self.version(subject, number, is_permanent || number != LATEST)?]
            }
            None => self.versions(subject, true)?,
        };
        let code =
            |of_version, of_subject| -> RegistryCode { only.map_or(of_subject, |_| of_version) };
        let is_visible = chosen.iter().any(|it| !it.is_deleted);
        if is_permanent && is_visible {
            return Err(code(VersionNotSoftDeleted, SubjectNotSoftDeleted)
                .because("first delete it without permanent"));
        }
        if !is_permanent && !is_visible {
            return Err(code(VersionSoftDeleted, SubjectSoftDeleted)
                .because("it is deleted: give permanent=true"));
        }
        chosen.retain(|it| it.is_deleted == is_permanent);
        let numbers = Vec::from_iter(chosen.iter().map(|it| it.number));
        if let Some(number) = numbers
            .iter()
            .find(|it| !self.referrers(subject, **it).is_empty())
        {
            return Err(ReferenceExists.because(format!(
                "another schema refers to version {number} of {subject}"
            )));
        }
        let mut versions = self.subjects.remove(subject).unwrap_or_default();
        versions.retain(|it| !is_permanent || !numbers.contains(&it.number));
        versions
            .iter_mut()
            .for_each(|it| it.is_deleted |= numbers.contains(&it.number));
        if versions.iter().all(|it| it.is_deleted) {
            self.levels.remove(&Some(subject.into()));
        }
        self.subjects
            .extend((!versions.is_empty()).then(|| (subject.into(), versions)));
        Ok(numbers)
    }
}
