//! The configs of share groups.

use regex_lite::Regex;

use super::layers::ConfigReader;
use crate::model::kafka::{ErrorCode, Isolation, Refusal};

/// Where a group begins in a partition of which it has no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShareStart {
    Earliest,
    Latest,
    /// So many milliseconds.
    Back(i64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShareConfig {
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub lock_ms: i32,
    pub delivery_limit: i16,
    /// How far the records in flight may reach beyond the first that is not done.
    pub max_locks: i64,
    pub max_size: usize,
    /// On one broker.
    pub max_sessions: usize,
    /// `None` unless it is set for the group.
    pub start: Option<ShareStart>,
    pub isolation: Isolation,
    pub may_renew: bool,
}

impl ShareConfig {
    /// The table gives these their type and bounds, so the casts lose nothing.
    pub(super) fn resolve(read: &mut ConfigReader) -> Self {
        Self {
            session_timeout_ms: read.number("group.share.session.timeout.ms") as i32,
            heartbeat_interval_ms: read.number("group.share.heartbeat.interval.ms") as i32,
            lock_ms: read.number("group.share.record.lock.duration.ms") as i32,
            delivery_limit: read.number("group.share.delivery.count.limit") as i16,
            max_locks: read.number("group.share.partition.max.record.locks"),
            max_size: read.number("group.share.max.size") as usize,
            max_sessions: read.number("group.share.max.share.sessions") as usize,
            start: None,
            isolation: Isolation::ReadUncommitted,
            may_renew: true,
        }
    }

    /// Takes one of a group's own configs, which the table has checked.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<(), Refusal> {
        let number = value.parse::<i32>().unwrap_or_default();
        match name {
            "share.session.timeout.ms" => self.session_timeout_ms = number,
            "share.heartbeat.interval.ms" => self.heartbeat_interval_ms = number,
            "share.record.lock.duration.ms" => self.lock_ms = number,
            "share.delivery.count.limit" => self.delivery_limit = number as i16,
            "share.partition.max.record.locks" => self.max_locks = number.into(),
            "share.isolation.level" => {
                self.isolation = Isolation::from_wire((value == "read_committed").into())
            }
            "share.renew.acknowledge.enable" => self.may_renew = value == "true",
            "share.auto.offset.reset" => self.start = Some(start(value)?),
            _ => {}
        }
        Ok(())
    }
}

fn start(value: &str) -> Result<ShareStart, Refusal> {
    let Some(duration) = value.strip_prefix("by_duration:") else {
        return Ok(if value == "earliest" {
            ShareStart::Earliest
        } else {
            ShareStart::Latest
        });
    };
    let form = Regex::new(r"(?i)^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+\.?\d*)S)?)?$");
    let parts = form.expect("the pattern is valid").captures(duration);
    let parts = parts
        .filter(|_| !duration.ends_with(['P', 'T']))
        .ok_or_else(|| {
            ErrorCode::InvalidConfig
                .because("by_duration takes an ISO 8601 duration, such as PT1H30M")
        })?;
    let units = parts
        .iter()
        .skip(1)
        .zip([86_400_000.0, 3_600_000.0, 60_000.0, 1000.0]);
    let ms = units.filter_map(|(part, unit)| Some(part?.as_str().parse::<f64>().ok()? * unit));
    Ok(ShareStart::Back(ms.sum::<f64>() as i64))
}
