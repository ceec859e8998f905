//! Share sessions: the partitions that a member fetches from one broker, and the epoch of its next request.

use std::collections::{BTreeMap, BTreeSet};

use crate::broker::group::TopicIdPartition;
use crate::model::kafka::{BrokerId, ErrorCode, Name, Refusal};
use crate::model::limits::SHARE_PARTITIONS;

pub(crate) const OPEN: i32 = 0;
pub(crate) const CLOSE: i32 = -1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SessionKey {
    pub broker: BrokerId,
    pub group: Name,
    pub member: Name,
}

struct ShareSession {
    epoch: i32,
    connection: u64,
    /// Each with whether the next reply must mention it, even without records.
    partitions: Vec<(TopicIdPartition, bool)>,
    /// Those that had records in the last reply.
    served: BTreeSet<TopicIdPartition>,
}

#[derive(Default)]
pub(crate) struct ShareSessions {
    sessions: BTreeMap<SessionKey, ShareSession>,
    /// The last that each connection has opened, which ends with it.
    opened: BTreeMap<u64, SessionKey>,
}

impl ShareSessions {
    /// It takes the place of an earlier one, whose locks stay.
    pub(crate) fn open(
        &mut self,
        key: &SessionKey,
        connection: u64,
        most: usize,
    ) -> Result<(), Refusal> {
        self.sessions.remove(key);
        if self
            .sessions
            .keys()
            .filter(|it| it.broker == key.broker)
            .count()
            >= most
        {
            return Err(ErrorCode::ShareSessionLimitReached.into());
        }
        let session = ShareSession {
            epoch: 1,
            connection,
            partitions: Vec::new(),
            served: BTreeSet::new(),
        };
        self.sessions.insert(key.clone(), session);
        self.opened.insert(connection, key.clone());
        Ok(())
    }

    /// Takes a request with any epoch but [`OPEN`].
    pub(crate) fn advance(&mut self, key: &SessionKey, epoch: i32) -> Result<(), Refusal> {
        let session = self
            .sessions
            .get_mut(key)
            .ok_or(ErrorCode::ShareSessionNotFound)?;
        match epoch {
            CLOSE => {}
            _ if epoch == session.epoch => session.epoch = after(epoch),
            _ => return Err(ErrorCode::InvalidShareSessionEpoch.into()),
        }
        Ok(())
    }

    /// Fails if the request with this epoch is no longer the session's latest.
    pub(crate) fn check_latest(&self, key: &SessionKey, epoch: i32) -> Result<(), Refusal> {
        match self
            .sessions
            .get(key)
            .ok_or(ErrorCode::ShareSessionNotFound)?
        {
            session if session.epoch == after(epoch) => Ok(()),
            _ => Err(ErrorCode::InvalidShareSessionEpoch.into()),
        }
    }

    pub(crate) fn change(
        &mut self,
        key: &SessionKey,
        named: impl Iterator<Item = TopicIdPartition>,
        forgotten: &BTreeSet<TopicIdPartition>,
    ) -> Result<(), Refusal> {
        let mut known = BTreeSet::from_iter(self.partitions(key));
        let added = Vec::from_iter(named.filter(|id| known.insert(*id)));
        let all = || {
            self.sessions
                .values()
                .map(|it| it.partitions.len())
                .sum::<usize>()
        };
        if !added.is_empty() && all() + added.len() > SHARE_PARTITIONS {
            return Err(ErrorCode::ShareSessionLimitReached.because(format!(
                "klamm holds at most {SHARE_PARTITIONS} partitions over all share sessions"
            )));
        }
        if let Some(ShareSession { partitions, .. }) = self.sessions.get_mut(key) {
            partitions.extend(added.into_iter().map(|id| (id, true)));
            partitions.retain(|(id, _)| !forgotten.contains(id));
        }
        Ok(())
    }

    pub(crate) fn partitions(
        &self,
        key: &SessionKey,
    ) -> impl Iterator<Item = TopicIdPartition> + use<'_> {
        let own = self.sessions.get(key).into_iter();
        own.flat_map(|it| &it.partitions).map(|(id, _)| *id)
    }

    /// In the order in which the fetch with this epoch reads them.
    pub(crate) fn in_turn(&self, key: &SessionKey, epoch: i32) -> Vec<TopicIdPartition> {
        let mut all = Vec::from_iter(self.partitions(key));
        let turn = epoch.max(0) as usize % all.len().max(1);
        all.rotate_left(turn);
        all.sort_by_key(|id| self.sessions[key].served.contains(id));
        all
    }

    /// Takes whether each partition that was read has failed, and whether it has records.
    /// Gives those that the reply need not mention.
    pub(crate) fn note_reply(
        &mut self,
        key: &SessionKey,
        news: &BTreeMap<TopicIdPartition, (bool, bool)>,
    ) -> BTreeSet<TopicIdPartition> {
        let mut silent = BTreeSet::new();
        if let Some(ShareSession {
            partitions, served, ..
        }) = self.sessions.get_mut(key)
        {
            for (id, is_due) in partitions.iter_mut() {
                if let Some(&(has_failed, has_records)) = news.get(id)
                    && !(std::mem::replace(is_due, has_failed) || has_failed || has_records)
                {
                    silent.insert(*id);
                }
            }
            // The others get the first turn next time.
            *served = news
                .iter()
                .filter(|(_, it)| it.1)
                .map(|(id, _)| *id)
                .collect();
            partitions.sort_by_key(|(id, _)| served.contains(id));
        }
        silent
    }

    /// Gives its partitions.
    pub(crate) fn close(&mut self, key: &SessionKey) -> Vec<TopicIdPartition> {
        let partitions = self.partitions(key).collect();
        self.sessions.remove(key);
        partitions
    }

    /// The session that a connection has opened, and whether it is still that connection's.
    pub(crate) fn disconnect(&mut self, connection: u64) -> Option<(SessionKey, bool)> {
        let key = self.opened.remove(&connection)?;
        let is_own = self
            .sessions
            .get(&key)
            .is_some_and(|it| it.connection == connection);
        Some((key, is_own))
    }

    pub(crate) fn has_any(&self, broker: BrokerId, group: &str) -> bool {
        self.sessions
            .keys()
            .any(|it| it.broker == broker && *it.group == *group)
    }
}

fn after(epoch: i32) -> i32 {
    epoch.checked_add(1).unwrap_or(1)
}
