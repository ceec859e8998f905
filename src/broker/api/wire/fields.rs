//! The fields that most requests and replies have.

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::broker::engine::Engine;
use crate::model::kafka::{Name, Refusal};

/// The `error_code` field for a result.
pub(crate) fn code<T>(result: &Result<T, Refusal>) -> i16 {
    match result {
        Ok(_) => 0,
        Err(refusal) => refusal.error.code(),
    }
}

/// The `error_message` field for a result.
pub(crate) fn message<T>(result: &Result<T, Refusal>) -> Option<StrBytes> {
    let reason = result.as_ref().err()?.reason.as_deref()?;
    // A reason may quote the client, and the field holds 32 KiB at most.
    Some(String::from_iter(reason.chars().take(1000)).into())
}

/// A string field, or any of the wire's wrappers around one.
pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// The topic that a request gives by name or, from some version on, by id. `None` for an unknown id.
pub(crate) fn topic_name(engine: &Engine, by_id: bool, name: &str, id: Uuid) -> Option<Name> {
    if by_id {
        Some(engine.topics().by_id(id.as_u128())?.name.clone())
    } else {
        Some(engine.topics().name(name))
    }
}
