//! The configs of a single group.

use super::Settings;
use super::alter::{Change, apply};
use super::broker::{BrokerConfig, GroupConfig};
use super::table::{BROKER, GROUP};
use crate::model::kafka::{ErrorCode, Refusal};

/// The group configs that have an effect, and the broker configs that bound them.
pub(super) const EFFECTIVE: [&str; 24] = [
    "consumer.heartbeat.interval.ms",
    "consumer.session.timeout.ms",
    "group.consumer.max.heartbeat.interval.ms",
    "group.consumer.max.session.timeout.ms",
    "group.consumer.min.heartbeat.interval.ms",
    "group.consumer.min.session.timeout.ms",
    "share.auto.offset.reset",
    "share.isolation.level",
    "share.renew.acknowledge.enable",
    "share.session.timeout.ms",
    "group.share.min.session.timeout.ms",
    "group.share.max.session.timeout.ms",
    "share.heartbeat.interval.ms",
    "group.share.min.heartbeat.interval.ms",
    "group.share.max.heartbeat.interval.ms",
    "share.record.lock.duration.ms",
    "group.share.min.record.lock.duration.ms",
    "group.share.max.record.lock.duration.ms",
    "share.delivery.count.limit",
    "group.share.min.delivery.count.limit",
    "group.share.max.delivery.count.limit",
    "share.partition.max.record.locks",
    "group.share.min.partition.max.record.locks",
    "group.share.max.partition.max.record.locks",
];

impl BrokerConfig {
    /// The config of a group that has the overrides `base` with these changes.
    pub(crate) fn group_with(
        &self,
        base: Settings,
        changes: &[(&str, Change)],
    ) -> Result<GroupConfig, Refusal> {
        let overrides = apply(GROUP, base, changes)?;
        let mut share = self.group.share.clone();
        for (name, value) in &overrides {
            let value = GROUP.find(name)?.check(value)?;
            if let Ok(number) = value.parse() {
                self.check_bounds(name, number)?;
            }
            share.set(name, &value)?;
        }
        let number = |name: &str| {
            let value = GROUP
                .get(name)
                .and_then(|it| self.layers.overridden_value(it, &overrides));
            let number = value.and_then(|(value, _)| value.parse::<i64>().ok());
            number.expect("a numeric config has a default, and takes only numbers")
        };
        for protocol in ["consumer", "share", "streams"] {
            let interval = format!("{protocol}.heartbeat.interval.ms");
            let timeout = format!("{protocol}.session.timeout.ms");
            if number(&interval) >= number(&timeout) {
                let reason = format!("{interval} must be below {timeout}");
                return Err(ErrorCode::InvalidConfig.because(reason));
            }
        }
        Ok(GroupConfig {
            consumer_session_timeout_ms: number("consumer.session.timeout.ms"),
            consumer_heartbeat_interval_ms: number("consumer.heartbeat.interval.ms"),
            overrides,
            share,
            ..self.group.clone()
        })
    }

    /// The bounds of `PROTOCOL.REST` are the broker's `group.PROTOCOL.min.REST` and `group.PROTOCOL.max.REST`.
    fn check_bounds(&self, name: &str, number: i64) -> Result<(), Refusal> {
        let (protocol, rest) = name.split_once('.').unwrap_or_default();
        let rest = rest.trim_start_matches("num.");
        let bound = |side: &str| {
            let name = BROKER.get(&format!("group.{protocol}.{side}.{rest}"))?.name;
            let (value, _) = self.layers.broker_value(name)?;
            Some((name, value.parse::<i64>().ok()?))
        };
        let reason = match (bound("min"), bound("max")) {
            (Some((bound, least)), _) if number < least => {
                format!("{name} must be at least the broker's {bound}, which is {least}")
            }
            (_, Some((bound, most))) if number > most => {
                format!("{name} must be at most the broker's {bound}, which is {most}")
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::InvalidConfig.because(reason))
    }
}
