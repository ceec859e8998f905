//! Reads the `KAFKA_*` variables with which Kafka's container images are configured.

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
    EFFECTIVE.contains(config)
}
