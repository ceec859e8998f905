//! The points at which a clean run changed state.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::model::kafka::{Api, Name};
use crate::model::request::RequestSummary;
use crate::model::table::escape;

/// The requests that one rule counts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub api: Api,
    pub subject: Subject,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Any,
    Partition(Name, i32),
    Transaction(Name),
    Group(Name),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let api = self.api;
        match &self.subject {
            Subject::Any => write!(f, "{api}"),
            Subject::Partition(topic, index) => write!(f, "{api} {}/{index}", escape(topic)),
            Subject::Transaction(id) | Subject::Group(id) => write!(f, "{api} {}", escape(id)),
        }
    }
}

/// Counts the requests of a clean run.
#[derive(Default)]
pub(super) struct Census {
    /// Each target's place in the order of first sight, and its count.
    targets: BTreeMap<Target, (usize, u64)>,
}

impl Census {
    pub(super) fn note(&mut self, request: &RequestSummary) {
        let api = request.api;
        let first = |ids: &[Name], subject: fn(Name) -> Subject| {
            BTreeSet::from([ids.first().cloned().map_or(Subject::Any, subject)])
        };
        let partition = |(topic, index): &(Name, Option<i32>)| {
            Some(Subject::Partition(topic.clone(), (*index)?))
        };
        let subjects = match api {
            Api::Produce => request.partitions.iter().filter_map(partition).collect(),
            Api::OffsetCommit => first(&request.groups, Subject::Group),
            Api::InitProducerId
            | Api::AddPartitionsToTxn
            | Api::AddOffsetsToTxn
            | Api::TxnOffsetCommit
            | Api::EndTxn => first(&request.transactional_ids, Subject::Transaction),
            _ => return,
        };
        for subject in subjects {
            let unseen = (self.targets.len(), 0);
            let target = Target { api, subject };
            self.targets.entry(target).or_insert(unseen).1 += 1;
        }
    }

    /// An id is named only where it tells requests apart, since many programs draw a new one in each run.
    pub(super) fn targets(&self) -> Vec<(Target, u64)> {
        let mut merged = BTreeMap::new();
        for (target, &(place, count)) in &self.targets {
            let api = target.api;
            let subject = Subject::Any;
            let any = Target { api, subject };
            let mut others = self.targets.keys().filter(|other| *other != target);
            // No selector matches only the requests without an id.
            let unnamed = api != Api::Produce
                && (self.targets.contains_key(&any) || others.all(|it| it.api != api));
            let target = if unnamed { any } else { target.clone() };
            merged.entry(target).or_insert((place, 0)).1 += count;
        }
        let mut targets = Vec::from_iter(merged);
        targets.sort_by_key(|(_, (place, _))| *place);
        let counted = |(target, (_, count))| (target, count);
        targets.into_iter().map(counted).collect()
    }
}
