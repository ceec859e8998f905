//! The errors of Confluent's API.

use serde_json::json;

#[derive(Clone, Copy, Debug)]
pub(super) enum RegistryCode {
    BadRequest = 400,
    NoSuchRoute = 404,
    Incompatible = 409,
    /// klamm's own: what it cannot do, or has no room for.
    Unprocessable = 422,
    SubjectNotFound = 40401,
    VersionNotFound = 40402,
    SchemaNotFound = 40403,
    SubjectSoftDeleted = 40404,
    SubjectNotSoftDeleted = 40405,
    VersionSoftDeleted = 40406,
    VersionNotSoftDeleted = 40407,
    LevelNotConfigured = 40408,
    InvalidSchema = 42201,
    InvalidVersion = 42202,
    InvalidLevel = 42203,
    NotPermitted = 42205,
    ReferenceExists = 42206,
    InvalidSubject = 42208,
}

#[derive(Debug)]
pub(super) struct RegistryError {
    code: RegistryCode,
    pub message: String,
}

/// Why one schema is not known to read what another has written.
pub(super) enum Mismatch {
    Incompatible(String),
    Unchecked(&'static str),
}

impl RegistryCode {
    pub(super) fn because(self, message: impl Into<String>) -> RegistryError {
        RegistryError {
            code: self,
            message: message.into(),
        }
    }
}

impl RegistryError {
    /// A code begins with its status.
    pub(super) fn reply(self) -> (u16, String) {
        let code = self.code as u16;
        let status = if code < 1000 { code } else { code / 100 };
        (
            status,
            json!({ "error_code": code, "message": self.message }).to_string(),
        )
    }
}
