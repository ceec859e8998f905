//! Warnings that a client can cause at will, rationed so that they cannot flood the log.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;

use crate::kafka::Time;
use crate::limits::{WARNING_BURST, WARNING_CHARS, WARNING_INTERVAL_MS};

/// Each place in the code has a ration of its own, so that a flood of one kind hides no other.
#[derive(Default)]
pub(crate) struct Warnings(BTreeMap<&'static Location<'static>, Ration>);

#[derive(Default)]
struct Ration {
    /// When the lines so far will have been paid for, at one an interval.
    paid_at: i64,
    left_out: u64,
}

impl Warnings {
    #[track_caller]
    pub(crate) fn warn(&mut self, now: Time, warning: fmt::Arguments<'_>) {
        let ration = self.0.entry(Location::caller()).or_default();
        let paid_at = ration.paid_at.max(now.0) + WARNING_INTERVAL_MS;
        if paid_at - now.0 > WARNING_BURST * WARNING_INTERVAL_MS {
            ration.left_out += 1;
            return;
        }
        ration.paid_at = paid_at;
        let line: String = warning.to_string().chars().take(WARNING_CHARS).collect();
        match std::mem::take(&mut ration.left_out) {
            0 => tracing::warn!("{line}"),
            count => tracing::warn!("{line} ({count} more like it were left out)"),
        }
    }
}
