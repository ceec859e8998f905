//! Kafka's configs and quotas: their names, defaults and checks, and the values in force.

mod alter;
mod authorizer;
mod broker;
mod describe;
mod group;
mod layers;
mod quotas;
mod sasl;
mod share;
mod table;
#[cfg(test)]
mod tests;
mod topic;
mod variables;
mod warnings;

use std::collections::BTreeMap;

pub(crate) use alter::{Change, changed_overrides};
pub(crate) use authorizer::AuthorizerConfig;
pub use broker::Timing;
pub(crate) use broker::{
    BrokerConfig, GroupConfig, RACK_AWARE_SELECTOR, REPLICA_SELECTOR, first_broker,
};
pub(crate) use describe::Entry;
pub(crate) use quotas::{Entity, EntityFilter, NameFilter, Quotas, changed_quotas};
pub(crate) use sasl::{SASL_MECHANISMS, SaslConfig};
pub(crate) use share::{ShareConfig, ShareStart};
pub(crate) use table::Type;
pub(crate) use table::is_secret;
pub(crate) use topic::TopicConfig;
#[cfg(feature = "cli")]
pub(crate) use variables::{are_synonyms, config_of_variable, has_effect};

/// Values by config name, as they were given.
pub(crate) type Settings = BTreeMap<String, String>;
