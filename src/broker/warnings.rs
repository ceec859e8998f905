//! Warnings on their way to the shell. Clients can cause them at will, so none may repeat without bound.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::panic::Location;

use crate::model::limits::{WARNING_BURST, WARNING_CHARS, WARNING_INTERVAL_MS, WARNING_KINDS};
use crate::model::time::Time;

#[derive(Default)]
pub(crate) struct Warnings {
    pub unsent: Vec<String>,
    /// By place in the code and by wording, so that a flood of one kind hides no other.
    rations: BTreeMap<(&'static Location<'static>, String), Ration>,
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
        let line: String = warning.to_string().chars().take(WARNING_CHARS).collect();
        let mut kind = (Location::caller(), wording(&line));
        if self.rations.len() >= WARNING_KINDS && !self.rations.contains_key(&kind) {
            kind.1.clear();
        }
        let ration = self.rations.entry(kind).or_default();
        let paid_at = ration.paid_at.max(now.0) + WARNING_INTERVAL_MS;
        if paid_at - now.0 > WARNING_BURST * WARNING_INTERVAL_MS {
            ration.left_out += 1;
            return;
        }
        ration.paid_at = paid_at;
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

/// The plain words of a line: not what it quotes, nor numbers or names such as those of APIs.
fn wording(line: &str) -> String {
    let unquoted = line.split('"').step_by(2);
    let words = unquoted.flat_map(str::split_whitespace);
    words
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
        .collect()
}

#[test]
fn a_flood_hides_no_other_reason_and_endless_reasons_are_rationed_too() {
    let mut warnings = Warnings::default();
    let mut said = |line: String| {
        warnings.rationed(Time(0), format_args!("{line}"));
        warnings.unsent.pop().is_some()
    };
    let flood =
        (0..100).filter(|n| said(format!("broker {n}: the password of \"user {n}\" is wrong")));
    assert_eq!(flood.count(), 20);
    assert!(said("broker 1: its token has expired".into()));
    let reasons = (0..400).filter(|n| said("a".repeat(*n + 1)));
    assert_eq!(reasons.count(), WARNING_KINDS - 2 + 20);
}
