//! Warnings on their way to the shell. Clients can cause them at will, so none may repeat without bound.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::panic::Location;

use crate::model::limits::{WARNING_BURST, WARNING_CHARS, WARNING_INTERVAL_MS};
use crate::model::time::Time;

#[derive(Default)]
pub(crate) struct Warnings {
    pub unsent: Vec<String>,
    /// Each place in the code has a ration of its own, so that a flood of one kind hides no other.
    rations: BTreeMap<&'static Location<'static>, Ration>,
    said_once: BTreeSet<String>,
}

#[derive(Default)]
struct Ration {
    /// When the lines so far will have been paid for, at one an interval.
    paid_at: i64,
    left_out: u64,
}

impl Warnings {
    #[track_caller]
    pub(crate) fn rationed(&mut self, now: Time, warning: fmt::Arguments<'_>) {
        let ration = self.rations.entry(Location::caller()).or_default();
        let paid_at = ration.paid_at.max(now.0) + WARNING_INTERVAL_MS;
        if paid_at - now.0 > WARNING_BURST * WARNING_INTERVAL_MS {
            ration.left_out += 1;
            return;
        }
        ration.paid_at = paid_at;
        let line: String = warning.to_string().chars().take(WARNING_CHARS).collect();
        self.unsent
            .push(match std::mem::take(&mut ration.left_out) {
                0 => line,
                count => format!("{line} ({count} more like it were left out)"),
            });
    }

    /// For warnings whose texts come from a fixed set.
    pub(crate) fn once(&mut self, warnings: impl IntoIterator<Item = String>) {
        let is_new = |warning: &String| self.said_once.insert(warning.clone());
        self.unsent.extend(warnings.into_iter().filter(is_new));
    }
}
