//! A call: what a process sends to a proxied dependency, until that answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::kafka::{Api, Name};

/// Stands where a call passes for a request. No point has this API.
pub(crate) const CALL_API: Api = Api::ApiVersions;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Callee {
    /// The variable of its `--proxy`.
    pub proxy: Name,
    /// Such as `INSERT invoices` or `POST /charge`. `None` in a protocol that klamm does not read.
    pub name: Option<Name>,
}

impl Callee {
    pub(crate) fn is_http(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.contains(" /"))
    }

    /// By its whole name, or by its first words.
    pub(crate) fn is_called(&self, wanted: &str) -> bool {
        let mut own = self.name.as_deref().unwrap_or_default().split(' ');
        wanted
            .split(' ')
            .all(|word| own.next().is_some_and(|it| it.eq_ignore_ascii_case(word)))
    }

    /// As in `call "COMMIT" to DATABASE_URL`.
    pub(crate) fn words(proxy: &str, name: Option<&str>) -> String {
        let name = name.map(|name| format!(" \"{name}\""));
        format!("call{} to {proxy}", name.unwrap_or_default())
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call {}", self.proxy)?;
        self.name.iter().try_for_each(|name| write!(f, " {name}"))
    }
}

/// How a call to a dependency has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CallOutcome {
    /// The dependency's answer was passed on. klamm does not read it.
    Answered,
    /// It never reached the dependency.
    Lost,
    /// klamm answered with 503, in the dependency's place.
    Refused,
    /// It was passed on, and its connection closed before an answer came.
    Unanswered,
    /// The dependency answered, and the caller did not hear it.
    ReplyLost,
}
