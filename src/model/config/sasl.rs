//! The broker configs of a login.

use super::layers::ConfigReader;
use super::table::items;

pub(crate) const SASL_MECHANISMS: &str = "sasl.enabled.mechanisms";

#[derive(Clone, Debug)]
pub(crate) struct SaslConfig {
    pub mechanisms: Vec<String>,
    /// The longest that a login lasts, if there is a limit.
    pub max_reauth_ms: Option<i64>,
    pub failure_delay_ms: i64,
}

impl SaslConfig {
    pub(super) fn resolve(read: &mut ConfigReader) -> Self {
        let mechanisms = read.text(SASL_MECHANISMS);
        Self {
            mechanisms: items(&mechanisms).map(str::to_owned).collect(),
            max_reauth_ms: Some(read.number("connections.max.reauth.ms")).filter(|ms| *ms > 0),
            failure_delay_ms: read.number("connection.failed.authentication.delay.ms"),
        }
    }
}
