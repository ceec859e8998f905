//! What fails a run, besides its own command or check.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::names::{TopicNames, matches};
use super::order::Order;
use crate::model::kafka::{TOPIC_NAMES, is_topic_name};
use crate::observe::finding::{Finding, FindingKind};
use crate::observe::report::{Contents, Identity, Report};

/// No setting makes these acceptable.
pub(crate) const ALWAYS_DENIED: [FindingKind; 2] =
    [FindingKind::BrokenInvariant, FindingKind::Missing];

/// An allowance without a limit.
pub(crate) const ANY: u64 = u64::MAX;

/// A flag of `klamm run`, with its value if it takes one.
pub(crate) type Flag = (&'static str, Option<String>);

/// Each topic here may be a glob.
#[derive(Clone, Default)]
pub(crate) struct Judge {
    pub deny: Vec<FindingKind>,
    pub denies_giving_up: bool,
    /// So many of a denied kind are tolerated in each topic.
    pub allow: Vec<(FindingKind, String, u64)>,
    /// The topics must hold so many operations together.
    pub expect: Vec<(String, u64)>,
    pub ignore: Vec<String>,
    pub identity: Identity,
    pub(super) compare: BTreeMap<String, (Measure, Arc<Contents>)>,
    pub(super) order: BTreeMap<String, Arc<Order>>,
    pub(super) names: TopicNames,
    /// That of the clean run which `compare` and `order` come from.
    pub(super) compacted_input: Option<u64>,
}

/// What a topic must have in common with that of a clean run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    /// Each record, as many times.
    Copies,
    Records,
    Number,
    LastValues,
    Keys,
}

impl Judge {
    /// The topics that it names, and that cannot exist.
    pub(crate) fn mistakes(&self) -> impl Iterator<Item = String> {
        let allowed = self.allow.iter().map(|(_, glob, _)| ("--allow", glob));
        let expected = self.expect.iter().map(|(glob, _)| ("--expect", glob));
        let ignored = self.ignore.iter().map(|glob| ("--ignore", glob));
        let named = allowed.chain(expected).chain(ignored);
        named
            .filter(|(_, glob)| !is_topic_name(&glob.replace(['*', '?'], "x")))
            .map(|(flag, glob)| {
                format!("{flag}: no topic can be called {glob:.100?}: {TOPIC_NAMES}")
            })
    }

    pub(super) fn ignores(&self, topic: &str) -> bool {
        self.ignore.iter().any(|glob| matches(glob, topic))
    }

    /// Whether the topic is judged under this name, which is its own or a glob.
    pub(super) fn is_called(&self, name: &str, topic: &str) -> bool {
        self.names.name_for(topic) == name && !self.ignores(topic)
    }

    /// Whether the topic counts towards this glob.
    pub(super) fn counts(&self, glob: &str, topic: &str) -> bool {
        matches(glob, topic) && !self.ignores(topic)
    }

    /// For each denied kind and each topic, the first finding and the count of all.
    pub(super) fn denied<'a>(&self, report: &'a Report) -> Vec<(&'a Finding, u64)> {
        let mut tally = BTreeMap::new();
        for finding @ Finding { kind, topic, .. } in &report.findings {
            let ignored = topic.as_ref().is_some_and(|topic| self.ignores(topic));
            if ALWAYS_DENIED.contains(kind) || self.deny.contains(kind) && !ignored {
                tally.entry((kind, topic)).or_insert((finding, 0)).1 += finding.count;
            }
        }
        tally.into_values().collect()
    }

    /// The closest match counts: a topic's own name, or else the longest glob. Of two alike, the later.
    pub(super) fn allowance(&self, kind: FindingKind, topic: &str) -> Option<u64> {
        let allowances = self.allow.iter();
        let fitting = allowances.filter(|(own, glob, _)| *own == kind && matches(glob, topic));
        let closest = fitting.max_by_key(|(_, glob, _)| (glob == topic, glob.len()));
        closest.map(|(.., count)| *count)
    }

    /// `topic` is what [`TopicNames`] calls it.
    pub(super) fn agrees_with(&self, other: &Self, kind: FindingKind, topic: &str) -> bool {
        let measure = |judge: &Self| judge.compare.get(topic).map(|(measure, _)| *measure);
        match kind {
            FindingKind::Missing => measure(self) == measure(other),
            FindingKind::Reordered => {
                self.order.contains_key(topic) == other.order.contains_key(topic)
            }
            _ => self.allowance(kind, topic) == other.allowance(kind, topic),
        }
    }

    /// This judge, with all that `learnt` adds.
    pub(super) fn and(&self, learnt: &Self) -> Self {
        Self {
            allow: [&self.allow[..], &learnt.allow].concat(),
            expect: [&self.expect[..], &learnt.expect].concat(),
            compare: learnt.compare.clone(),
            order: learnt.order.clone(),
            names: learnt.names.clone(),
            compacted_input: learnt.compacted_input,
            ..self.clone()
        }
    }

    /// The flags that say what it allows and expects.
    pub(super) fn flags(&self) -> Vec<Flag> {
        let mut flags = Vec::new();

        for (kind, topic, count) in &self.allow {
            let count = if *count == ANY {
                "any".into()
            } else {
                count.to_string()
            };
            flags.push(("--allow", Some(format!("{kind}:{topic}:{count}"))));
        }
        for (topic, count) in &self.expect {
            flags.push(("--expect", Some(format!("{topic}:{count}"))));
        }
        flags
    }
}
