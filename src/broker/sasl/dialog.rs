//! What every mechanism implements.

use super::users::Users;
use crate::model::kafka::Name;

/// The broker's side of one login.
pub(super) trait Dialog: Send {
    fn answer(&mut self, token: &[u8], realm: &mut Realm<'_>) -> Result<Turn, FailedLogin>;
}

pub(super) struct Realm<'a> {
    pub users: &'a mut Users,
    pub nonces: &'a mut fastrand::Rng,
    /// The wall clock.
    pub timestamp: i64,
}

pub(super) enum Turn {
    Challenge(Vec<u8>),
    /// A challenge that says why the login is going to fail.
    Objection {
        token: Vec<u8>,
        why: String,
    },
    Success {
        token: Vec<u8>,
        user: Name,
        /// The timestamp at which the credential runs out.
        expires: Option<i64>,
    },
}

#[derive(Default)]
pub(super) struct FailedLogin {
    /// For the log, unless an objection has said it. It quotes no token, since that may hold a password.
    pub why: Option<String>,
    /// For the client, where Kafka has words of its own for the case.
    pub told: Option<String>,
}

impl FailedLogin {
    pub(super) fn because(why: impl Into<String>) -> Self {
        Self {
            why: Some(why.into()),
            told: None,
        }
    }

    pub(super) fn malformed() -> Self {
        Self::because("its message is malformed")
    }

    pub(super) fn impersonation() -> Self {
        Self::because("its authorization id is not its user")
            .telling("Authentication failed: Client requested an authorization id that is different from username")
    }

    pub(super) fn telling(self, told: impl Into<String>) -> Self {
        Self {
            told: Some(told.into()),
            ..self
        }
    }
}

/// Splits off the header of RFC 5801, without channel binding. Gives the authorization id, perhaps empty, and the rest.
pub(super) fn split_gs2_header(token: &[u8]) -> Option<(&str, &str)> {
    let (identity, rest) = str::from_utf8(token)
        .ok()?
        .strip_prefix("n,")?
        .split_once(',')?;
    match identity {
        "" => Some(("", rest)),
        _ => Some((identity.strip_prefix("a=")?, rest)),
    }
}
