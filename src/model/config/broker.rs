//! The broker configs that have an effect.

use super::Settings;
use super::authorizer::AuthorizerConfig;
use super::layers::{ConfigReader, Layers};
use super::sasl::SaslConfig;
use super::share::ShareConfig;
use super::table::{BROKER, TOPIC};
use crate::model::error::Error;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};
use crate::model::spelling;

/// A feature, not a config, but set in the same way.
pub(super) const TRANSACTION_VERSION: &str = "transaction.version";
/// Either gives the first broker its id.
pub(super) const ID_CONFIGS: [&str; 2] = ["broker.id", "node.id"];
pub(super) const MIN_ISR: &str = "min.insync.replicas";
pub(crate) const REPLICA_SELECTOR: &str = "replica.selector.class";
pub(crate) const RACK_AWARE_SELECTOR: &str =
    "org.apache.kafka.common.replica.RackAwareReplicaSelector";

/// When a cluster does the things that Kafka does after a delay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timing {
    /// At once, so that a test need not wait or poll.
    #[default]
    Prompt,
    /// Later, as Kafka does: markers follow the reply to EndTxn, and groups take Kafka's time to form.
    Kafka,
}

/// One for the whole cluster.
#[derive(Clone, Debug)]
pub(crate) struct BrokerConfig {
    /// The ids of the others follow it.
    pub first_broker: BrokerId,
    pub num_partitions: i32,
    pub default_replication_factor: i32,
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub replica_lag_time_max_ms: i64,
    /// How often leadership returns to the preferred replicas, if it does.
    pub imbalance_check_ms: Option<i64>,
    /// The fewest brokers with which each kind of coordinator can store a change.
    pub offsets_min_isr: usize,
    pub transaction_min_isr: usize,
    pub producer_id_expiration_ms: i64,
    pub transaction_partition_verification: bool,
    pub transaction_max_timeout_ms: i64,
    pub transactional_id_expiration_ms: i64,
    /// The level of the feature, from 0 to 2.
    pub transaction_version: i16,
    pub timing: Timing,
    pub socket_request_max_bytes: usize,
    pub fetch_max_bytes: usize,
    pub max_request_partition_size_limit: usize,
    pub connections_max_idle_ms: i64,
    pub max_connections: usize,
    /// The rack of a broker that has none of its own, or empty.
    pub rack: String,
    /// Whether a leader sends consumers to a follower in their own rack.
    pub selects_by_rack: bool,
    pub sasl: SaslConfig,
    pub authorizer: Option<AuthorizerConfig>,
    pub group: GroupConfig,
    pub(super) layers: Layers,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GroupConfig {
    /// What is set on one group itself.
    pub overrides: Settings,
    pub initial_rebalance_delay_ms: i64,
    pub min_session_timeout_ms: i64,
    pub max_session_timeout_ms: i64,
    pub max_size: i64,
    pub consumer_session_timeout_ms: i64,
    pub consumer_heartbeat_interval_ms: i64,
    pub consumer_max_size: i64,
    pub has_consumer_protocol: bool,
    /// Whether a group with members may change to the consumer protocol, and from it.
    pub may_upgrade: bool,
    pub may_downgrade: bool,
    pub offset_metadata_max_bytes: i64,
    pub offsets_retention_ms: i64,
    pub share: ShareConfig,
}

#[cfg(test)]
impl Default for GroupConfig {
    fn default() -> Self {
        Self::resolve(&mut klamm_defaults(1, Timing::Prompt).reader(None))
    }
}

impl GroupConfig {
    fn resolve(read: &mut ConfigReader) -> Self {
        let policy = read.text("group.consumer.migration.policy").to_lowercase();
        Self {
            has_consumer_protocol: lists_protocol(read, "consumer"),
            may_upgrade: matches!(policy.trim(), "bidirectional" | "upgrade"),
            may_downgrade: matches!(policy.trim(), "bidirectional" | "downgrade"),
            overrides: Settings::new(),
            initial_rebalance_delay_ms: read.number("group.initial.rebalance.delay.ms"),
            min_session_timeout_ms: read.number("group.min.session.timeout.ms"),
            max_session_timeout_ms: read.number("group.max.session.timeout.ms"),
            max_size: read.number("group.max.size"),
            consumer_session_timeout_ms: read.number("group.consumer.session.timeout.ms"),
            consumer_heartbeat_interval_ms: read.number("group.consumer.heartbeat.interval.ms"),
            consumer_max_size: read.number("group.consumer.max.size"),
            offset_metadata_max_bytes: read.number("offset.metadata.max.bytes"),
            offsets_retention_ms: read.number("offsets.retention.minutes") * 60_000,
            share: ShareConfig::resolve(read),
        }
    }
}

fn lists_protocol(read: &mut ConfigReader, protocol: &str) -> bool {
    let listed = read.text("group.coordinator.rebalance.protocols");
    listed.split(',').any(|it| it.trim() == protocol)
}

/// The defaults that are not Kafka's. Clients see them as if a properties file had set them.
pub(super) fn klamm_defaults(brokers: i32, timing: Timing) -> Layers {
    let mut fixed = vec![
        ("default.replication.factor", brokers.min(3)),
        ("max.connections", 10_000),
        ("transaction.state.log.min.isr", 1),
    ];
    if timing == Timing::Prompt {
        // librdkafka asks where to begin 100 ms after an assignment. If a rebalance meets that request, it later
        // rewinds the partition. So the next heartbeat comes well after.
        fixed.push(("group.consumer.heartbeat.interval.ms", 300));
        fixed.push(("group.share.heartbeat.interval.ms", 100));
        fixed.push(("group.initial.rebalance.delay.ms", 0));
    }
    let setting = |(name, value): (&str, i32)| (name.to_owned(), value.to_string());
    Layers {
        fixed: fixed.into_iter().map(setting).collect(),
        ..Layers::default()
    }
}

impl BrokerConfig {
    /// Of two settings with one name, the later wins.
    pub(crate) fn new(
        brokers: i32,
        timing: Timing,
        settings: &[(String, String)],
    ) -> Result<Self, Error> {
        let invalid = |refusal: Refusal| Error::invalid(refusal.to_string());
        let mut transaction_version = 2;
        let mut layers = klamm_defaults(brokers, timing);
        for (name, value) in settings {
            Self::check(name, value)?;
            if name == TRANSACTION_VERSION {
                transaction_version = value.trim().parse().unwrap_or(transaction_version);
            } else if !ID_CONFIGS.contains(&name.as_str()) {
                layers.fixed.insert(name.clone(), value.clone());
            }
        }
        let first = first_broker(settings);
        if first.checked_add(brokers).is_none() {
            return Err(Error::invalid(format!(
                "node.id {first} leaves no room for the ids of {brokers} brokers"
            )));
        }
        if first != 1 {
            layers.fixed.insert("node.id".into(), first.to_string());
        }
        // A new Kafka cluster makes this one a dynamic default, for its eligible leader replicas.
        let min_isr = layers.reader(None).text(MIN_ISR);
        let defaults = Settings::from([(MIN_ISR.to_owned(), min_isr)]);
        layers.dynamic.insert(None, defaults);
        if !settings.is_empty() {
            check_together(&layers).map_err(invalid)?;
        }
        Ok(Self::resolve(
            &mut layers.reader(None),
            transaction_version,
            timing,
        ))
    }

    pub(crate) fn check(name: &str, value: &str) -> Result<(), Error> {
        if name != TRANSACTION_VERSION {
            let checked = BROKER.get(name).ok_or_else(|| unknown(name))?.check(value);
            checked.map_err(|refusal| Error::invalid(refusal.to_string()))?;
        } else if !matches!(value.trim().parse(), Ok(0..=2_i16)) {
            let problem = format!("invalid value {value:?} for {name}: expected 0, 1 or 2");
            return Err(Error::invalid(problem));
        }
        Ok(())
    }

    /// A config that this reads counts as having an effect, so it must read the same ones whatever their values.
    pub(super) fn resolve(
        read: &mut ConfigReader,
        transaction_version: i16,
        timing: Timing,
    ) -> Self {
        let imbalance_check_ms = read
            .number("leader.imbalance.check.interval.seconds")
            .saturating_mul(1000);
        // The table gives these their type and least value, so the casts lose nothing.
        Self {
            first_broker: read.text("node.id").parse().unwrap_or(1),
            num_partitions: read.number("num.partitions") as i32,
            default_replication_factor: read.number("default.replication.factor") as i32,
            auto_create_topics: read.flag("auto.create.topics.enable"),
            delete_topic_enable: read.flag("delete.topic.enable"),
            replica_lag_time_max_ms: read.number("replica.lag.time.max.ms"),
            imbalance_check_ms: read
                .flag("auto.leader.rebalance.enable")
                .then_some(imbalance_check_ms),
            offsets_min_isr: read.number(MIN_ISR) as usize,
            transaction_min_isr: read.number("transaction.state.log.min.isr") as usize,
            producer_id_expiration_ms: read.number("producer.id.expiration.ms"),
            transaction_partition_verification: read
                .flag("transaction.partition.verification.enable"),
            transaction_max_timeout_ms: read.number("transaction.max.timeout.ms"),
            transactional_id_expiration_ms: read.number("transactional.id.expiration.ms"),
            transaction_version,
            timing,
            socket_request_max_bytes: read.number("socket.request.max.bytes") as usize,
            fetch_max_bytes: read.number("fetch.max.bytes") as usize,
            max_request_partition_size_limit: read.number("max.request.partition.size.limit")
                as usize,
            connections_max_idle_ms: read.number("connections.max.idle.ms"),
            max_connections: read.number("max.connections") as usize,
            rack: read.text("broker.rack"),
            selects_by_rack: read.text(REPLICA_SELECTOR) == RACK_AWARE_SELECTOR,
            sasl: SaslConfig::resolve(read),
            authorizer: AuthorizerConfig::resolve(read),
            group: GroupConfig::resolve(read),
            layers: read.layers.clone(),
        }
    }
}

/// A `broker.id` of -1 asks for any.
pub(crate) fn first_broker(settings: &[(String, String)]) -> BrokerId {
    let given = settings
        .iter()
        .filter(|(name, _)| ID_CONFIGS.contains(&name.as_str()));
    let mut ids = given.filter_map(|(_, id)| id.trim().parse().ok());
    ids.rfind(|id| *id >= 0).unwrap_or(1)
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
    let mut read = layers.reader(None);
    let group = GroupConfig::resolve(&mut read);
    let super_users = AuthorizerConfig::resolve(&mut read).map(|it| it.super_users);
    let reason = if group.min_session_timeout_ms > group.max_session_timeout_ms {
        "group.min.session.timeout.ms must not exceed group.max.session.timeout.ms"
    } else if group.consumer_heartbeat_interval_ms >= group.consumer_session_timeout_ms {
        "group.consumer.heartbeat.interval.ms must be below group.consumer.session.timeout.ms"
    } else if !lists_protocol(&mut read, "classic") {
        "group.coordinator.rebalance.protocols must list classic"
    } else if read.number("log.retention.ms") == 0 {
        "log.retention.ms, .minutes or .hours must be at least 1, or -1 for no limit"
    } else if read.number("replica.lag.time.max.ms") < 0 {
        "replica.lag.time.max.ms must not be negative"
    } else if super_users.iter().flatten().any(|it| !it.contains(':')) {
        "super.users takes principals between semicolons, such as User:alice;User:bob"
    } else {
        return Ok(());
    };
    Err(ErrorCode::InvalidConfig.because(reason))
}
