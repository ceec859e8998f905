//! What the user asks of a run, in flags.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::error::Error;
use crate::model::glob::matches;
use crate::model::kafka::{TOPIC_NAMES, is_topic_name};
use crate::model::spelling;
use crate::observe::finding::FindingKind::{self, *};
use crate::observe::report::Identity;

/// No setting makes these acceptable.
pub(crate) const ALWAYS_DENIED: [FindingKind; 2] = [BrokenInvariant, Missing];
/// Wherever a run is compared with clean ones, unless `--deny` names one of these or of those.
pub(crate) const DENIED_BY_DEFAULT: [FindingKind; 4] =
    [Duplicate, Lost, OpenTransaction, Reordered];

/// An allowance without a limit.
pub(crate) const ANY: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Promise {
    ExactlyOnce,
    AtLeastOnce,
    LastValue,
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["exactly-once", "at-least-once", "last-value"][*self as usize])
    }
}

/// Each output here is a glob.
#[derive(Clone, Default)]
pub(crate) struct Demands {
    pub deny: Vec<FindingKind>,
    pub denies_giving_up: bool,
    /// So many of a denied kind are tolerated in each output.
    pub allow: Vec<(FindingKind, String, u64)>,
    /// The outputs must hold so many operations together.
    pub expect: Vec<(String, u64)>,
    pub ignore: Vec<String>,
    pub identities: Vec<(String, Identity)>,
    pub promises: Vec<(String, Promise)>,
    /// Whether an output is ordered.
    pub orders: Vec<(String, bool)>,
}

/// Takes `OUTPUT=` from the front of a flag's value. Without it, the rest is for all outputs.
pub(crate) fn split_output(text: &str) -> (&str, &str) {
    match text.split_once('=') {
        Some((output, rest)) if !output.contains(':') => (output.trim(), rest),
        _ => ("*", text),
    }
}

/// Those of `--output`.
pub(crate) fn check_output_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    for name in names {
        if !is_topic_name(name) {
            return Err(Error::invalid(format!(
                "--output cannot be called {name:.100?}. As for a topic, {TOPIC_NAMES}"
            )));
        }
        if !seen.insert(name) {
            return Err(Error::invalid(format!("--output names {name} twice")));
        }
    }
    Ok(())
}

/// An output's own name counts first, and then the longest glob. Of two alike, the later.
fn closest<'a, T>(
    entries: impl Iterator<Item = (&'a String, T)>,
    output: &str,
) -> Option<(&'a String, T)> {
    let fitting = entries.filter(|(glob, _)| matches(glob, output));
    fitting.max_by_key(|(glob, _)| (*glob == output, glob.len()))
}

impl Demands {
    /// As in `receipts=at-least-once,unordered`.
    pub(crate) fn add_promise(&mut self, text: &str) -> Result<(), Error> {
        use Promise::*;
        let (output, words) = split_output(text);
        for word in words.split(',') {
            if let Ok(order) = spelling::choose("", word, &["ordered", "unordered"]) {
                self.orders.push((output.into(), order == "ordered"));
            } else {
                let promise =
                    spelling::choose("promise", word, &[ExactlyOnce, AtLeastOnce, LastValue])?;
                self.promises.push((output.into(), promise));
            }
        }
        Ok(())
    }

    /// For a run of other input.
    pub(crate) fn without_expectations(&self) -> Self {
        Self {
            expect: Vec::new(),
            ..self.clone()
        }
    }

    /// Whether `--deny` only adds to the default.
    pub(crate) fn keeps_default(&self) -> bool {
        let mut default = DENIED_BY_DEFAULT.iter().chain(&ALWAYS_DENIED);
        !default.any(|kind| self.deny.contains(kind))
    }

    /// The outputs that it has a promise or an identity for, each with its flag.
    pub(super) fn named_outputs(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let promised = self.promises.iter().map(|it| &it.0);
        let promised = promised.chain(self.orders.iter().map(|it| &it.0));
        let identified = self.identities.iter().map(|it| ("--identity", &it.0));
        promised.map(|glob| ("--promise", glob)).chain(identified)
    }

    /// The topics that it names, and that cannot exist.
    pub(crate) fn mistakes(&self) -> impl Iterator<Item = String> {
        let allowed = self.allow.iter().map(|(_, glob, _)| ("--allow", glob));
        let expected = self.expect.iter().map(|(glob, _)| ("--expect", glob));
        let ignored = self.ignore.iter().map(|glob| ("--ignore", glob));
        let named = allowed.chain(expected).chain(ignored);
        named
            .chain(self.named_outputs())
            .filter(|(_, glob)| !is_topic_name(&glob.replace(['*', '?'], "x")))
            .map(|(flag, glob)| {
                format!("{flag}: no topic can be called {glob:.100?}: {TOPIC_NAMES}")
            })
    }

    pub(crate) fn ignores(&self, output: &str) -> bool {
        self.ignore.iter().any(|glob| matches(glob, output))
    }

    pub(crate) fn identity(&self, output: &str) -> &Identity {
        let given = closest(self.identities.iter().map(|it| (&it.0, &it.1)), output);
        given.map_or(&Identity::Record, |it| it.1)
    }

    /// `None` leaves it to the output. `exactly-once` for all says no more than the default does.
    pub(super) fn promise(&self, output: &str) -> Option<Promise> {
        match closest(self.promises.iter().map(|it| (&it.0, it.1)), output) {
            Some((glob, promise)) if glob != "*" || promise != Promise::ExactlyOnce => {
                Some(promise)
            }
            _ => (self.allowance(Duplicate, output) == Some(0)).then_some(Promise::ExactlyOnce),
        }
    }

    pub(super) fn is_ordered(&self, output: &str) -> Option<bool> {
        closest(self.orders.iter().map(|it| (&it.0, it.1)), output).map(|it| it.1)
    }

    pub(super) fn allowance(&self, kind: FindingKind, output: &str) -> Option<u64> {
        let own = self.allow.iter().filter(|it| it.0 == kind);
        closest(own.map(|it| (&it.1, it.2)), output).map(|it| it.1)
    }

    /// How many of a kind an output may have. `--allow` comes first, then `--promise`, and then `--deny`.
    pub(super) fn tolerance(&self, kind: FindingKind, output: Option<&str>) -> u64 {
        match output {
            _ if ALWAYS_DENIED.contains(&kind) => 0,
            None if self.deny.contains(&kind) => 0,
            Some(output) if !self.ignores(output) && self.denies(kind, output) => {
                self.allowance(kind, output).unwrap_or(0)
            }
            _ => ANY,
        }
    }

    fn denies(&self, kind: FindingKind, output: &str) -> bool {
        let promise = closest(self.promises.iter().map(|it| (&it.0, it.1)), output).map(|it| it.1);
        let is_named = self.deny.contains(&kind);
        match kind {
            Duplicate => promise.map_or(is_named, |it| it != Promise::AtLeastOnce),
            Extra => is_named || self.tolerance(Duplicate, Some(output)) != ANY,
            Reordered => self
                .is_ordered(output)
                .unwrap_or(is_named || promise.is_some()),
            Lost => is_named || promise.is_some(),
            Stuck => true,
            _ => is_named,
        }
    }
}
