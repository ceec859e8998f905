//! The broker configs that have an effect.

use super::layers::{Layers, synonyms};
use super::table::{BROKER, TOPIC, items};
use super::{Settings, topic};
use crate::model::error::Error;
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::spelling;

/// A feature, not a config, but set in the same way.
const TRANSACTION_VERSION: &str = "transaction.version";

/// What [`BrokerConfig::resolve`] reads. The defaults for topic configs come on top.
const EFFECTIVE: [&str; 22] = [
    "auto.create.topics.enable",
    "connections.max.idle.ms",
    "default.replication.factor",
    "delete.topic.enable",
    "fetch.max.bytes",
    "group.consumer.heartbeat.interval.ms",
    "group.consumer.max.size",
    "group.consumer.session.timeout.ms",
    "group.initial.rebalance.delay.ms",
    "group.max.session.timeout.ms",
    "group.max.size",
    "group.min.session.timeout.ms",
    "max.connections",
    "num.partitions",
    "offset.metadata.max.bytes",
    "offsets.retention.minutes",
    "producer.id.expiration.ms",
    "replica.lag.time.max.ms",
    "socket.request.max.bytes",
    "transaction.max.timeout.ms",
    "transaction.partition.verification.enable",
    "transactional.id.expiration.ms",
];

/// One for the whole cluster.
#[derive(Clone, Debug)]
pub(crate) struct BrokerConfig {
    pub num_partitions: i32,
    pub default_replication_factor: i32,
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub replica_lag_time_max_ms: i64,
    pub producer_id_expiration_ms: i64,
    pub transaction_partition_verification: bool,
    pub transaction_max_timeout_ms: i64,
    pub transactional_id_expiration_ms: i64,
    /// The level of the feature, from 0 to 2.
    pub transaction_version: i16,
    pub socket_request_max_bytes: usize,
    pub fetch_max_bytes: usize,
    pub connections_max_idle_ms: i64,
    pub max_connections: usize,
    pub group: GroupConfig,
    pub(super) layers: Layers,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GroupConfig {
    pub initial_rebalance_delay_ms: i64,
    pub min_session_timeout_ms: i64,
    pub max_session_timeout_ms: i64,
    pub max_size: i64,
    pub consumer_session_timeout_ms: i64,
    pub consumer_heartbeat_interval_ms: i64,
    pub consumer_max_size: i64,
    pub offset_metadata_max_bytes: i64,
    pub offsets_retention_ms: i64,
}

#[cfg(test)]
impl Default for GroupConfig {
    fn default() -> Self {
        Self::resolve(&departures(1))
    }
}

impl GroupConfig {
    fn resolve(layers: &Layers) -> Self {
        Self {
            initial_rebalance_delay_ms: layers.number("group.initial.rebalance.delay.ms"),
            min_session_timeout_ms: layers.number("group.min.session.timeout.ms"),
            max_session_timeout_ms: layers.number("group.max.session.timeout.ms"),
            max_size: layers.number("group.max.size"),
            consumer_session_timeout_ms: layers.number("group.consumer.session.timeout.ms"),
            consumer_heartbeat_interval_ms: layers.number("group.consumer.heartbeat.interval.ms"),
            consumer_max_size: layers.number("group.consumer.max.size"),
            offset_metadata_max_bytes: layers.number("offset.metadata.max.bytes"),
            offsets_retention_ms: layers.number("offsets.retention.minutes") * 60_000,
        }
    }
}

/// The defaults that are not Kafka's. Clients see them as if a properties file had set them.
fn departures(brokers: i32) -> Layers {
    let fixed = [
        ("default.replication.factor", brokers.min(3)),
        ("group.consumer.heartbeat.interval.ms", 100),
        ("group.initial.rebalance.delay.ms", 0),
        ("max.connections", 10_000),
    ];
    Layers {
        fixed: (fixed.map(|(name, value)| (name.to_owned(), value.to_string()))).into(),
        ..Layers::default()
    }
}

impl BrokerConfig {
    /// Of two settings with one name, the later wins.
    pub(crate) fn new(brokers: i32, settings: &[(String, String)]) -> Result<Self, Error> {
        let invalid = |refusal: Refusal| Error::invalid(refusal.to_string());
        let mut transaction_version = 2;
        let mut given = Settings::new();
        for (name, value) in settings {
            if name == TRANSACTION_VERSION {
                let level = value.trim().parse().ok();
                transaction_version = level.filter(|n| (0..=2).contains(n)).ok_or_else(|| {
                    Error::invalid(format!(
                        "invalid value {value:?} for {name}: expected 0, 1 or 2"
                    ))
                })?;
            } else {
                let definition = BROKER.get(name).ok_or_else(|| unknown(name))?;
                definition.check(value).map_err(invalid)?;
                given.insert(name.clone(), value.clone());
            }
        }
        let mut layers = departures(brokers);
        layers.fixed.extend(given.clone());
        // A new Kafka cluster makes this one a dynamic default, for its eligible leader replicas.
        let min_isr = layers.number(MIN_ISR).to_string();
        layers.cluster.insert(MIN_ISR.to_owned(), min_isr);
        if !given.is_empty() {
            check_together(&layers).map_err(invalid)?;
        }
        Ok(Self::resolve(layers, transaction_version))
    }

    pub(super) fn resolve(layers: Layers, transaction_version: i16) -> Self {
        // The table gives these their type and least value, so the casts lose nothing.
        Self {
            num_partitions: layers.number("num.partitions") as i32,
            default_replication_factor: layers.number("default.replication.factor") as i32,
            auto_create_topics: layers.flag("auto.create.topics.enable"),
            delete_topic_enable: layers.flag("delete.topic.enable"),
            replica_lag_time_max_ms: layers.number("replica.lag.time.max.ms"),
            producer_id_expiration_ms: layers.number("producer.id.expiration.ms"),
            transaction_partition_verification: layers
                .flag("transaction.partition.verification.enable"),
            transaction_max_timeout_ms: layers.number("transaction.max.timeout.ms"),
            transactional_id_expiration_ms: layers.number("transactional.id.expiration.ms"),
            transaction_version,
            socket_request_max_bytes: layers.number("socket.request.max.bytes") as usize,
            fetch_max_bytes: layers.number("fetch.max.bytes") as usize,
            connections_max_idle_ms: layers.number("connections.max.idle.ms"),
            max_connections: layers.number("max.connections") as usize,
            group: GroupConfig::resolve(&layers),
            layers,
        }
    }

    /// Which of its settings will not do what they do in Kafka.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = warnings_of(&self.layers.fixed, has_effect);
        warnings.extend(warnings_of(&self.layers.cluster, has_effect));
        for settings in self.layers.per_broker.values() {
            warnings.extend(warnings_of(settings, has_effect));
            let shared =
                |name| format!("{name} is set for one broker, but in klamm it takes effect on all");
            warnings.extend(settings.keys().filter(|name| has_effect(name)).map(shared));
        }
        warnings
    }
}

pub(super) fn warnings_of(settings: &Settings, has_effect: fn(&str) -> bool) -> Vec<String> {
    let warning = |(name, value): (&String, &String)| {
        if !has_effect(name) {
            return Some(format!("{name} is stored, but has no effect in klamm"));
        }
        let compacts = name.ends_with("cleanup.policy") && items(value).any(|it| it == "compact");
        compacts.then(|| {
            format!("{name}=compact is accepted, but klamm does not compact: every record stays")
        })
    };
    settings.iter().filter_map(warning).collect()
}

pub(super) const MIN_ISR: &str = "min.insync.replicas";

pub(super) fn has_effect(name: &str) -> bool {
    let mut topic_defaults = (topic::EFFECTIVE.into_iter())
        .filter_map(|name| TOPIC.get(name)?.broker_synonym())
        .flat_map(synonyms);
    EFFECTIVE.contains(&name) || topic_defaults.any(|(synonym, _)| synonym.name == name)
}

fn unknown(name: &str) -> Error {
    match TOPIC.get(name).map(|topic| topic.broker_synonym()) {
        Some(Some(synonym)) => Error::invalid(format!(
            "{name:?} is a topic config; did you mean {synonym:?}, which sets it for every topic?"
        )),
        Some(None) => Error::invalid(format!("{name:?} is a topic config: set it on a topic")),
        None => {
            let known = BROKER.all().map(|known| known.name);
            spelling::unknown("broker config", name, known.chain([TRANSACTION_VERSION]))
        }
    }
}

/// The checks that a config's own definition cannot express.
pub(super) fn check_together(layers: &Layers) -> Result<(), Refusal> {
    let group = GroupConfig::resolve(layers);
    let fault = if group.min_session_timeout_ms > group.max_session_timeout_ms {
        "group.min.session.timeout.ms must not exceed group.max.session.timeout.ms"
    } else if group.consumer_heartbeat_interval_ms >= group.consumer_session_timeout_ms {
        "group.consumer.heartbeat.interval.ms must be below group.consumer.session.timeout.ms"
    } else if layers.number("log.retention.ms") == 0 {
        "log.retention.ms, .minutes or .hours must be at least 1, or -1 for no limit"
    } else if layers.number("replica.lag.time.max.ms") < 0 {
        "replica.lag.time.max.ms must not be negative"
    } else {
        return Ok(());
    };
    Err(ErrorCode::InvalidConfig.because(fault))
}
