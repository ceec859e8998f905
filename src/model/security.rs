//! What a listener asks of its clients, and who may log in.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::error::Error;
use super::spelling;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SecurityProtocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl fmt::Display for SecurityProtocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.has_sasl, self.has_tls) {
            (false, false) => "PLAINTEXT",
            (false, true) => "SSL",
            (true, false) => "SASL_PLAINTEXT",
            (true, true) => "SASL_SSL",
        })
    }
}

impl FromStr for SecurityProtocol {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let all = [(false, false), (false, true), (true, false), (true, true)];
        let all = all.map(|(has_sasl, has_tls)| Self { has_tls, has_sasl });
        spelling::choose("protocol", text, &all).map_err(|_| {
            Error::invalid("the protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
        })
    }
}

/// In PEM form.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TlsFiles {
    pub cert_and_key: Option<(PathBuf, PathBuf)>,
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone)]
pub(crate) struct User {
    pub name: String,
    pub password: String,
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("User");
        shown.field("name", &self.name).finish_non_exhaustive()
    }
}
