//! What the partitions' leaders keep for share groups (KIP-932): who holds which record, and the members' sessions.

mod acquire;
mod partition;
mod sessions;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use acquire::{Acquired, Claim};
pub(crate) use partition::{Acknowledgement, LockHolder, RENEW, SharePartition, ShareTurn};
pub(crate) use sessions::{CLOSE, OPEN, SessionKey, ShareSessions};

use crate::broker::deadlines::Deadlines;
use crate::model::kafka::{ErrorCode, Name, Refusal, TopicPartition};
use crate::model::limits::SHARE_PARTITIONS;
use crate::model::time::Time;

#[derive(Default)]
pub(crate) struct Shares {
    /// By group. A partition is here from when a member subscribes to it, or an operator sets its offset.
    groups: BTreeMap<Name, BTreeMap<TopicPartition, SharePartition>>,
    count: usize,
    /// The earliest lock of each.
    deadlines: Deadlines<(Name, TopicPartition)>,
    pub sessions: ShareSessions,
}

impl Shares {
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Name> {
        self.groups.keys()
    }

    pub(crate) fn of(
        &self,
        group: &str,
    ) -> impl Iterator<Item = (&TopicPartition, &SharePartition)> {
        self.groups.get(group).into_iter().flatten()
    }

    pub(crate) fn get(&self, group: &str, id: &TopicPartition) -> Option<&SharePartition> {
        self.groups.get(group)?.get(id)
    }

    pub(crate) fn add(&mut self, group: &Name, id: &TopicPartition) -> Result<(), Refusal> {
        if self.get(group, id).is_some() {
            return Ok(());
        } else if self.count >= SHARE_PARTITIONS {
            return Err(ErrorCode::PolicyViolation.because(format!(
                "klamm holds at most {SHARE_PARTITIONS} partitions over all share groups"
            )));
        }
        self.count += 1;
        let own = self.groups.entry(group.clone()).or_default();
        own.insert(id.clone(), SharePartition::default());
        Ok(())
    }

    /// The one way to change one.
    pub(crate) fn update<T>(
        &mut self,
        group: &Name,
        id: &TopicPartition,
        change: impl FnOnce(&mut SharePartition) -> T,
    ) -> Option<T> {
        let partition = self.groups.get_mut(group)?.get_mut(id)?;
        let result = change(partition);
        let key = (group.clone(), id.clone());
        self.deadlines.set(&key, partition.next_deadline());
        Some(result)
    }

    /// Forgets what a group has done with one topic, or with all. False if there was nothing.
    pub(crate) fn remove(&mut self, group: &Name, topic: Option<&str>) -> bool {
        let before = self.count;
        let Some(own) = self.groups.get_mut(group) else {
            return false;
        };
        let range = |topic| TopicPartition::new(topic, 0)..=TopicPartition::new(topic, i32::MAX);
        let doomed = match topic {
            Some(topic) => own.range(range(topic)),
            None => own.range(..),
        };
        for id in Vec::from_iter(doomed.map(|(id, _)| id.clone())) {
            own.remove(&id);
            self.deadlines.set(&(group.clone(), id), None);
            self.count -= 1;
        }
        if own.is_empty() {
            self.groups.remove(group);
        }
        self.count < before
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.deadlines.earliest()
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<(Name, TopicPartition)> {
        self.deadlines.pop_due(now)
    }
}
