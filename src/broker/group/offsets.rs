//! A group's committed offsets, and those that wait for their transaction's marker.

use std::collections::{BTreeMap, BTreeSet};

use super::{GroupCoordinator, MemberIdentity, Membership};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{ErrorCode, Name, Offset, TopicPartition, coordinator_partition};
use crate::model::time::Time;
use crate::observe::trace::EventKind;

/// What a client stores for a partition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Position {
    pub offset: Offset,
    pub leader_epoch: i32,
    pub metadata: Name,
}

pub(crate) struct Commit {
    pub partition: TopicPartition,
    pub topic_id: u128,
    pub position: Position,
}

pub(crate) struct Committer<'a> {
    pub who: MemberIdentity<'a>,
    /// Or the member epoch.
    pub generation: i32,
    /// Set in a transaction.
    pub producer_id: Option<i64>,
    /// The request is new enough for the consumer protocol and its errors.
    pub knows_epochs: bool,
    /// Old clients may choose how long their offsets are kept.
    pub retention_ms: Option<i64>,
}

pub(super) struct StoredOffset {
    pub position: Position,
    /// Of two writes, the later one wins, whichever is committed first.
    order: u64,
    written: Time,
    retention_ms: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Offsets {
    pub(super) committed: BTreeMap<TopicPartition, StoredOffset>,
    /// By producer id.
    pub(super) pending: BTreeMap<i64, BTreeMap<TopicPartition, StoredOffset>>,
    writes: u64,
}

impl StoredOffset {
    /// `by` is `None` at the end of its transaction.
    fn event(&self, group: &Name, by: Option<&Committer>, producer_id: Option<i64>) -> EventKind {
        let member_id = by.map(|by| by.who.member_id);
        EventKind::OffsetCommit {
            group: group.clone(),
            offset: self.position.offset,
            pending: by.is_some_and(|by| by.producer_id.is_some()),
            generation: by.map(|by| by.generation),
            member_id: member_id.filter(|id| !id.is_empty()).map(Name::from),
            producer_id,
        }
    }
}

impl Offsets {
    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&Position> {
        Some(&self.committed.get(partition)?.position)
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.committed.keys()
    }

    pub(crate) fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending.values().any(|own| own.contains_key(partition))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    fn remove(&mut self, doomed: impl Fn(&TopicPartition) -> bool) {
        for offsets in self.pending.values_mut().chain([&mut self.committed]) {
            offsets.retain(|partition, _| !doomed(partition));
        }
        self.pending.retain(|_, offsets| !offsets.is_empty());
    }

    /// Drops the old offsets of topics that no member reads.
    pub(super) fn expire(&mut self, membership: &Membership, retention_ms: i64, now: Time) {
        let is_read = membership.reads();
        let emptied = match membership {
            Membership::Classic(group) => group.emptied,
            _ => None,
        };
        let mut committed = std::mem::take(&mut self.committed);
        committed.retain(|partition, stored| {
            let due = match stored.retention_ms {
                Some(own) => stored.written.after(own),
                None => emptied.unwrap_or(stored.written).after(retention_ms),
            };
            now < due || is_read(&partition.topic) || self.is_pending(partition)
        });
        self.committed = committed;
    }
}

impl Membership {
    /// `None` if the coordinator cannot know.
    pub(super) fn subscriptions(&self) -> Option<BTreeSet<Name>> {
        match self {
            Self::Classic(group) => group.subscriptions(),
            Self::Consumer(group) => Some(group.subscriptions().collect()),
            Self::Share(group) => Some(group.subscriptions()),
        }
    }

    /// Tells whether a topic may be subscribed to.
    fn reads(&self) -> impl Fn(&str) -> bool + use<> {
        let topics = self.subscriptions();
        move |topic| topics.as_ref().is_none_or(|topics| topics.contains(topic))
    }
}

impl GroupCoordinator {
    /// Stores offsets, and answers for each unless all are refused.
    pub(crate) fn commit(
        &mut self,
        id: &str,
        by: &Committer,
        commits: Vec<Commit>,
        can_store: bool,
        out: &mut Outbox,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        let max_bytes = self.defaults.offset_metadata_max_bytes;
        // Kafka counts the metadata in Java's characters. It must also fit the oldest OffsetFetch.
        let fits = |commit: &Commit| {
            let metadata = &commit.position.metadata;
            metadata.encode_utf16().count() as i64 <= max_bytes
                && i16::try_from(metadata.len()).is_ok()
        };
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        if by.generation < 0 {
            self.create_if_absent(id, out.now);
        }
        let results = self.update(id, out, |membership, offsets, cx| {
            let transactional = by.producer_id.is_some();
            match membership {
                Membership::Classic(group) => {
                    group.admit_commit(by.who, by.generation, transactional, cx)?;
                }
                Membership::Consumer(group) => {
                    group.admit_commit(by, commits.iter().filter(|commit| fits(commit)))?;
                }
                Membership::Share(_) => return Err(ErrorCode::GroupIdNotFound),
            }
            if !can_store {
                return Err(ErrorCode::CoordinatorNotAvailable);
            }
            let store = |commit: Commit| {
                if !fits(&commit) {
                    return Err(ErrorCode::OffsetMetadataTooLarge);
                }
                offsets.writes += 1;
                let stored = StoredOffset {
                    position: commit.position,
                    order: offsets.writes,
                    written: cx.out.now,
                    retention_ms: by.retention_ms,
                };
                let event = stored.event(cx.group, Some(by), by.producer_id);
                cx.out.record_on(&commit.partition, event);
                let place = match by.producer_id {
                    Some(producer_id) => offsets.pending.entry(producer_id).or_default(),
                    None => &mut offsets.committed,
                };
                place.insert(commit.partition, stored);
                Ok(())
            };
            Ok(commits.into_iter().map(store).collect())
        });
        let results = match results {
            Some(results) => results?,
            None if by.knows_epochs => return Err(ErrorCode::GroupIdNotFound),
            None => return Err(ErrorCode::IllegalGeneration),
        };
        if let Some(producer_id) = by.producer_id {
            let key = (coordinator_partition(id), producer_id);
            self.transactions.entry(key).or_default().insert(id.into());
        }
        Ok(results)
    }

    /// A transaction's marker has reached this partition of the offsets topic.
    pub(crate) fn complete_transaction(
        &mut self,
        offsets_partition: i32,
        producer_id: i64,
        committed: bool,
        out: &mut Outbox,
    ) {
        let groups = self.transactions.remove(&(offsets_partition, producer_id));
        for id in groups.into_iter().flatten() {
            let Some(offsets) = self.groups.get_mut(&id).map(|group| &mut group.offsets) else {
                continue;
            };
            let pending = offsets.pending.remove(&producer_id).filter(|_| committed);
            for (partition, stored) in pending.into_iter().flatten() {
                let current = offsets.committed.get(&partition);
                if current.is_none_or(|current| current.order < stored.order) {
                    out.record_on(&partition, stored.event(&id, None, Some(producer_id)));
                    offsets.committed.insert(partition, stored);
                }
            }
        }
    }

    /// A group's offsets, if this member may read them. `None` if there is no such group.
    pub(crate) fn offsets(
        &self,
        id: &str,
        member_id: Option<&str>,
        member_epoch: i32,
    ) -> Result<Option<&Offsets>, ErrorCode> {
        let group = self.groups.get(id);
        if let Some(Membership::Consumer(group)) = group.map(|group| &group.membership) {
            group.admit_fetch(member_id, member_epoch)?;
        }
        Ok(group.map(|group| &group.offsets))
    }

    pub(crate) fn check_offset_delete(&self, id: &str) -> Result<(), ErrorCode> {
        match self.groups.get(id).map(|group| &group.membership) {
            Some(Membership::Classic(group)) => group.check_offset_delete(),
            Some(Membership::Consumer(_)) => Ok(()),
            Some(Membership::Share(_)) | None => Err(ErrorCode::GroupIdNotFound),
        }
    }

    /// Deletes those of the offsets that no member reads, and answers for each.
    pub(crate) fn delete_offsets(
        &mut self,
        id: &str,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        let group = self.groups.get_mut(id).ok_or(ErrorCode::GroupIdNotFound)?;
        let is_read = group.membership.reads();
        let mut doomed = BTreeSet::new();
        let results = partitions.iter().map(|partition| {
            if is_read(&partition.topic) {
                return Err(ErrorCode::GroupSubscribedToTopic);
            }
            doomed.insert(partition);
            Ok(())
        });
        let results = results.collect();
        group.offsets.remove(|partition| doomed.contains(partition));
        Ok(results)
    }

    pub(crate) fn topic_deleted(&mut self, topic: &str) {
        for group in self.groups.values_mut() {
            group.offsets.remove(|partition| *partition.topic == *topic);
        }
    }
}
