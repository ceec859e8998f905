//! The topic configs that have an effect.

use super::broker::warnings_of;
use super::layers::{Source, number};
use super::table::{Definition, TOPIC, items};
use super::{BrokerConfig, Settings};
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::records::codec::Compression;

/// What [`BrokerConfig::resolve_topic`] reads.
pub(super) const EFFECTIVE: [&str; 11] = [
    "cleanup.policy",
    "compression.type",
    "max.message.bytes",
    "message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms",
    "message.timestamp.type",
    "min.insync.replicas",
    "retention.bytes",
    "retention.ms",
    "segment.bytes",
    "unclean.leader.election.enable",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TopicConfig {
    /// What is set on the topic itself.
    pub overrides: Settings,
    pub min_insync_replicas: usize,
    pub unclean_leader_election: bool,
    pub max_message_bytes: usize,
    pub segment_bytes: usize,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub compact: bool,
    pub delete: bool,
    /// `None` keeps the producer's codec.
    pub compression: Option<Compression>,
    /// `None` unless the topic or the broker sets a limit: Kafka's default of a week does not count.
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
}

impl TopicConfig {
    /// Which of its own settings will not do what they do in Kafka.
    pub(crate) fn warnings(&self) -> Vec<String> {
        warnings_of(&self.overrides, |name| EFFECTIVE.contains(&name))
    }
}

impl BrokerConfig {
    /// Checks what is set on a topic, and takes the rest from the broker's configs.
    pub(crate) fn topic(&self, overrides: Settings) -> Result<TopicConfig, Refusal> {
        self.check_topic(&overrides)?;

        Ok(self.resolve_topic(overrides))
    }

    pub(crate) fn check_topic(&self, overrides: &Settings) -> Result<(), Refusal> {
        for (name, value) in overrides {
            TOPIC.find(name)?.check(value)?;
        }
        let value = |name| self.topic_value(TOPIC.get(name)?, overrides);
        let fault = if overrides.keys().any(|name| name.contains("compaction.lag"))
            && number(value("min.compaction.lag.ms")) > number(value("max.compaction.lag.ms"))
        {
            "min.compaction.lag.ms must not exceed max.compaction.lag.ms"
        } else if value("remote.storage.enable").is_some_and(|(value, _)| value == "true") {
            "remote.storage.enable needs tiered storage, which this cluster does not have"
        } else {
            return Ok(());
        };
        Err(ErrorCode::InvalidConfig.because(fault))
    }

    /// For overrides that have passed their check.
    pub(crate) fn resolve_topic(&self, overrides: Settings) -> TopicConfig {
        let value = |name| self.topic_value(TOPIC.get(name)?, &overrides);
        let word = |name| value(name).map(|(word, _)| word).unwrap_or_default();
        let limit = |name| {
            let (limit, _) = value(name).filter(|(_, source)| *source != Source::Default)?;
            limit.parse::<i64>().ok().filter(|limit| *limit >= 0)
        };
        let policy = word("cleanup.policy");
        TopicConfig {
            min_insync_replicas: number(value("min.insync.replicas")) as usize,
            unclean_leader_election: word("unclean.leader.election.enable") == "true",
            max_message_bytes: number(value("max.message.bytes")) as usize,
            segment_bytes: number(value("segment.bytes")) as usize,
            log_append_time: word("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: number(value("message.timestamp.before.max.ms")),
            timestamp_after_max_ms: number(value("message.timestamp.after.max.ms")),
            compact: items(&policy).any(|item| item == "compact"),
            delete: items(&policy).any(|item| item == "delete"),
            compression: match word("compression.type").as_str() {
                "uncompressed" => Some(Compression::None),
                "gzip" => Some(Compression::Gzip),
                "snappy" => Some(Compression::Snappy),
                "lz4" => Some(Compression::Lz4),
                "zstd" => Some(Compression::Zstd),
                _ => None,
            },
            retention_ms: limit("retention.ms"),
            retention_bytes: limit("retention.bytes").map(i64::unsigned_abs),
            overrides,
        }
    }

    pub(super) fn topic_value(
        &self,
        definition: Definition,
        overrides: &Settings,
    ) -> Option<(String, Source)> {
        match (overrides.get(definition.name), definition.broker_synonym()) {
            (Some(value), _) => Some((definition.check(value).ok()?, Source::Topic)),
            (None, Some(synonym)) => self.layers.resolve(synonym),
            (None, None) => Some((definition.default?.to_owned(), Source::Default)),
        }
    }
}
