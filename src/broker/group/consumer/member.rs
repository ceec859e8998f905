//! One member of a consumer group, and its steps from what it holds to its target.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;

use super::{Assignor, TopicIdPartition, TopicView};
use crate::broker::group::{Client, Protocol};
use crate::model::kafka::{ErrorCode, Name, Refusal, TopicPartition, whole_name_regex};

#[derive(Default)]
pub(crate) struct ConsumerMember {
    pub epoch: i32,
    pub instance_id: Option<Name>,
    pub rack_id: Option<Name>,
    pub client: Client,
    pub topic_names: BTreeSet<Name>,
    pub pattern: Pattern,
    pub target: BTreeSet<TopicIdPartition>,
    /// Set if it speaks the classic protocol.
    pub classic: Option<ClassicMetadata>,
    pub(super) previous_epoch: i32,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) assignor: Option<Assignor>,
    /// The existing topics that its names and pattern come to.
    pub(super) topics: BTreeSet<u128>,
    pub(super) assigned: BTreeMap<TopicIdPartition, Holding>,
    /// Taken from it, but nobody else's until it says that it has let go.
    pub(super) revoking: BTreeMap<TopicIdPartition, Holding>,
    /// Some of its target is still another member's.
    pub(super) waiting: bool,
}

pub(crate) struct ClassicMetadata {
    pub(super) session_timeout_ms: i32,
    /// Never empty. The member is told that the group has chosen the first.
    pub(super) protocols: Vec<Protocol>,
}

pub(super) struct Holding {
    pub topic: Name,
    /// The member epoch at which it got the partition.
    pub since: i32,
}

/// A regular expression that a topic's whole name must match. The empty one matches nothing.
#[derive(Default)]
pub(crate) struct Pattern {
    pub source: String,
    regex: Option<Regex>,
}

impl Pattern {
    pub(super) fn new(source: &str) -> Result<Self, Refusal> {
        let regex = whole_name_regex(source).map_err(|error| {
            ErrorCode::InvalidRegularExpression.because(format!(
                "SubscribedTopicRegex `{source}` is not a valid regular expression: {error}."
            ))
        })?;
        Ok(Self {
            source: source.into(),
            regex: Some(regex),
        })
    }
}

/// What a heartbeat says that the member owns. Saying nothing means that nothing has changed.
pub(super) type Owned<'a> = Option<&'a BTreeSet<TopicIdPartition>>;

impl ConsumerMember {
    pub(super) fn resolve(&mut self, topics: &[TopicView]) {
        let regex = self.pattern.regex.as_ref();
        let matches = |name: &Name| regex.is_some_and(|regex| regex.is_match(name));
        let is_wanted = |it: &&TopicView| {
            self.topic_names.contains(&it.name) || !it.is_hidden && matches(&it.name)
        };
        let wanted = topics.iter().filter(is_wanted);
        self.topics = wanted.map(|topic| topic.id).collect();
    }

    pub(crate) fn held(&self) -> BTreeSet<TopicIdPartition> {
        let held = self.assigned.keys().chain(self.revoking.keys());
        held.copied().collect()
    }

    pub(in crate::broker::group) fn held_by_name(&self) -> Vec<TopicPartition> {
        let held = self.assigned.iter().chain(&self.revoking);
        held.map(|((_, index), holding)| TopicPartition::new(holding.topic.clone(), *index))
            .collect()
    }

    pub(super) fn held_since(&self, partition: TopicIdPartition) -> Option<i32> {
        let holding = self.assigned.get(&partition);
        Some(holding.or_else(|| self.revoking.get(&partition))?.since)
    }

    pub(super) fn is_reconciled(&self, assignment_epoch: i32) -> bool {
        self.epoch == assignment_epoch && self.revoking.is_empty() && !self.waiting
    }

    /// For a request with another epoch than its own.
    pub(super) fn epoch_error(&self) -> ErrorCode {
        match self.classic {
            Some(_) => ErrorCode::IllegalGeneration,
            None => ErrorCode::StaleMemberEpoch,
        }
    }

    pub(super) fn check_epoch(&self, epoch: i32, owned: Owned) -> Result<(), Refusal> {
        // It may have missed the reply that raised its epoch.
        let is_assigned = |partition| self.assigned.contains_key(partition);
        let missed_one_reply = epoch < self.epoch
            && epoch == self.previous_epoch
            && owned.is_some_and(|owned| owned.iter().all(is_assigned));
        if epoch == self.epoch || missed_one_reply {
            return Ok(());
        }
        let ahead = epoch > self.epoch;
        let how = if ahead { "greater" } else { "smaller" };
        Err(ErrorCode::FencedMemberEpoch.because(format!(
            "The consumer group member has a {how} member epoch ({epoch}) than the one known by the \
             group coordinator ({}). The member must abandon all its partitions and rejoin.",
            self.epoch
        )))
    }

    /// A static member that means to come back keeps its partitions, whatever epoch it returns to.
    pub(super) fn leave_static(&mut self, epoch: i32) {
        self.epoch = epoch;
        self.revoking.clear();
        self.assigned.values_mut().for_each(|held| held.since = 0);
    }

    /// Takes one step: first it gives up what is no longer its own, and only then gains what is free.
    pub(super) fn reconcile(
        &mut self,
        assignment_epoch: i32,
        owned: Owned,
        topics: &BTreeMap<u128, TopicView>,
        is_free: impl Fn(TopicIdPartition) -> bool,
    ) {
        let still_owns = |revoking: &BTreeMap<TopicIdPartition, Holding>| {
            let mut revoking = revoking.keys();
            revoking.any(|partition| owned.is_none_or(|owned| owned.contains(partition)))
        };
        // Until it has let go of the last lot, only dropping a subscription takes more from it.
        let overdue = still_owns(&self.revoking);
        let assigned = std::mem::take(&mut self.assigned).into_iter();
        let (kept, lost) = assigned.partition(|(partition, _)| match overdue {
            true => self.topics.contains(&partition.0),
            false => self.target.contains(partition),
        });
        self.assigned = kept;
        if overdue {
            self.revoking.extend::<BTreeMap<_, _>>(lost);
            return;
        }
        self.revoking = lost;
        self.previous_epoch = self.epoch;
        if still_owns(&self.revoking) {
            return;
        }
        self.revoking.clear();
        self.epoch = assignment_epoch;
        for &partition in &self.target {
            if !self.assigned.contains_key(&partition)
                && is_free(partition)
                && let Some(topic) = topics.get(&partition.0)
            {
                let holding = Holding {
                    topic: topic.name.clone(),
                    since: assignment_epoch,
                };
                self.assigned.insert(partition, holding);
            }
        }
        self.waiting = self.assigned.len() < self.target.len();
    }
}
