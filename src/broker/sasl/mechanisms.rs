//! The mechanisms that klamm has.

use super::dialog::Dialog;
use super::oauthbearer::OAuthBearer;
use super::plain::Plain;
use crate::model::config::SaslConfig;

pub(crate) struct Mechanism {
    pub name: &'static str,
    pub(super) begin: fn() -> Box<dyn Dialog>,
}

pub(crate) const MECHANISMS: &[Mechanism] = &[
    Mechanism {
        name: "PLAIN",
        begin: || Box::new(Plain),
    },
    #[cfg(feature = "security")]
    Mechanism {
        name: "SCRAM-SHA-256",
        begin: super::scram::with_sha_256,
    },
    #[cfg(feature = "security")]
    Mechanism {
        name: "SCRAM-SHA-512",
        begin: super::scram::with_sha_512,
    },
    Mechanism {
        name: "OAUTHBEARER",
        begin: || Box::<OAuthBearer>::default(),
    },
];

pub(crate) fn enabled(config: &SaslConfig) -> impl Iterator<Item = &'static Mechanism> {
    MECHANISMS
        .iter()
        .filter(|own| config.mechanisms.iter().any(|name| name == own.name))
}
