//! The topic configs that have an effect.

use super::Settings;
use super::broker::BrokerConfig;
use super::layers::{ConfigReader, Source};
use super::table::{TOPIC, items};
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::records::codec::Compression;

pub(super) const RETENTION_CHECK: &str = "log.retention.check.interval.ms";

#[derive(Clone, Debug, PartialEq)]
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
    /// The broker's `log.retention.check.interval.ms`.
    pub retention_check_ms: i64,
    /// These two are likewise `None` unless they are set.
    pub segment_ms: Option<i64>,
    pub max_compaction_lag_ms: Option<i64>,
    pub min_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub delete_retention_ms: i64,
}

impl TopicConfig {
    /// A config that this reads counts as having an effect, so it must read the same ones whatever their values.
    pub(super) fn resolve(read: &mut ConfigReader) -> Self {
        let policy = read.text("cleanup.policy");
        Self {
            overrides: read.overrides.cloned().unwrap_or_default(),
            min_insync_replicas: read.number("min.insync.replicas") as usize,
            unclean_leader_election: read.flag("unclean.leader.election.enable"),
            max_message_bytes: read.number("max.message.bytes") as usize,
            segment_bytes: read.number("segment.bytes") as usize,
            log_append_time: read.text("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: read.number("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: read.number("message.timestamp.after.max.ms"),
            compact: items(&policy).any(|item| item == "compact"),
            delete: items(&policy).any(|item| item == "delete"),
            compression: match read.text("compression.type").as_str() {
                "uncompressed" => Some(Compression::None),
                "gzip" => Some(Compression::Gzip),
                "snappy" => Some(Compression::Snappy),
                "lz4" => Some(Compression::Lz4),
                "zstd" => Some(Compression::Zstd),
                _ => None,
            },
            retention_ms: limit(read, "retention.ms"),
            retention_bytes: limit(read, "retention.bytes").map(i64::unsigned_abs),
            retention_check_ms: read.layers.reader(None).number(RETENTION_CHECK),
            segment_ms: limit(read, "segment.ms"),
            max_compaction_lag_ms: limit(read, "max.compaction.lag.ms"),
            min_compaction_lag_ms: read.number("min.compaction.lag.ms"),
            min_cleanable_dirty_ratio: read
                .text("min.cleanable.dirty.ratio")
                .parse()
                .unwrap_or(1.0),
            delete_retention_ms: read.number("delete.retention.ms"),
        }
    }

    /// The time that one segment spans. `None` if the cleaner does not run by itself.
    pub(crate) fn roll_ms(&self) -> Option<i64> {
        let limits = [self.segment_ms, self.max_compaction_lag_ms];
        limits.into_iter().flatten().min().filter(|_| self.compact)
    }
}

fn limit(read: &mut ConfigReader, name: &'static str) -> Option<i64> {
    let (limit, source) = read.value(name)?;
    let limit = limit.parse().ok()?;
    (source != Source::Default && limit >= 0).then_some(limit)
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
        let mut read = self.layers.reader(Some(overrides));
        let reason = if overrides.keys().any(|name| name.contains("compaction.lag"))
            && read.number("min.compaction.lag.ms") > read.number("max.compaction.lag.ms")
        {
            "min.compaction.lag.ms must not exceed max.compaction.lag.ms"
        } else if read.flag("remote.storage.enable") {
            "remote.storage.enable needs tiered storage, which this cluster does not have"
        } else {
            return Ok(());
        };
        Err(ErrorCode::InvalidConfig.because(reason))
    }

    /// For overrides that have passed their check.
    pub(crate) fn resolve_topic(&self, overrides: Settings) -> TopicConfig {
        TopicConfig::resolve(&mut self.layers.reader(Some(&overrides)))
    }
}
