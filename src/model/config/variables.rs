//! Finds the configs in a real broker's set-up: the `KAFKA_*` variables of its image, and its properties.

use super::broker::{ID_CONFIGS, TRANSACTION_VERSION};
use super::layers::synonyms;
use super::table::BROKER;
use super::warnings::EFFECTIVE;

/// Bitnami's images have the first, and Apache's and Confluent's the second.
const PREFIXES: [&str; 2] = ["KAFKA_CFG_", "KAFKA_"];

/// The broker config that a variable stands for, if any.
pub(crate) fn config_of_variable(variable: &str) -> Option<&'static str> {
    let rest = PREFIXES.iter().find_map(|it| variable.strip_prefix(it))?;
    Some(
        BROKER
            .get(&rest.to_ascii_lowercase().replace('_', "."))?
            .name,
    )
}

pub(crate) fn has_effect(config: &str) -> bool {
    EFFECTIVE.contains(config) || ID_CONFIGS.contains(&config) || config == TRANSACTION_VERSION
}

/// Whether they set the same thing.
pub(crate) fn are_synonyms(one: &str, other: &str) -> bool {
    let family = BROKER
        .get(one)
        .map(|it| synonyms(it.name))
        .unwrap_or_default();
    family.iter().any(|(it, _)| it.name == other)
        || [one, other].iter().all(|it| ID_CONFIGS.contains(it))
}
