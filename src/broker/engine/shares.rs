//! What clients ask of share groups: their members are the coordinator's, and their records the leaders'.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;

use super::Engine;
use crate::broker::group::{HeartbeatReply, ShareHeartbeat, TopicIdPartition};
use crate::broker::outbox::Watch;
use crate::broker::partition::{Asker, Partition, Read, Reading};
use crate::broker::share::{
    Acknowledgement, Acquired, CLOSE, Claim, LockHolder, OPEN, SessionKey, SharePartition,
    ShareSessions, ShareTurn, Shares,
};
use crate::model::config::ShareStart;
use crate::model::kafka::{
    BrokerId, ErrorCode, Isolation, Name, Offset, ProcessId, Refusal, TopicPartition,
};
use crate::model::time::Time;
use crate::observe::trace::Unlocking;

impl Engine {
    pub(crate) fn shares(&self) -> &Shares {
        &self.shares
    }

    pub(crate) fn share_sessions(&mut self) -> &mut ShareSessions {
        &mut self.shares.sessions
    }

    /// A leader that has lost the partition has also lost its locks, which shows here.
    fn change_share<T>(
        &mut self,
        group: &Name,
        id: &TopicPartition,
        change: impl FnOnce(&mut SharePartition, &Partition, &mut ShareTurn) -> T,
    ) -> Option<T> {
        let partition = self.topics.partition(id).ok()?;
        let leader = partition
            .running_leader()
            .map(|it| (it, partition.leader_epoch()));
        let (config, out) = (&self.groups.config(group).share, &mut self.out);
        self.shares.update(group, id, |share| {
            if share.leader.is_some() && share.leader != leader {
                share.unload();
            }
            change(
                share,
                partition,
                &mut ShareTurn {
                    group,
                    id,
                    config,
                    out,
                },
            )
        })
    }

    pub(crate) fn share_heartbeat(
        &mut self,
        broker: BrokerId,
        group: &Name,
        beat: ShareHeartbeat,
    ) -> Result<HeartbeatReply, Refusal> {
        self.check_group_coordinator(broker, group)?;
        let topics = (self.topics.version, self.topics.views());
        let has_state = |id: &_| self.shares.get(group, id).is_some();
        let reply = self
            .groups
            .share_heartbeat(group, beat, topics, has_state, &mut self.out)?;
        for id in &self.groups.share(group)?.uninitialized {
            if reply.epoch > 0 && self.topics.contains(id) {
                self.shares.add(group, id)?;
            }
        }
        Ok(reply)
    }

    /// Takes the epoch of a ShareFetch.
    pub(crate) fn enter_share_session(
        &mut self,
        key: &SessionKey,
        epoch: i32,
        connection: u64,
        named: impl Iterator<Item = TopicIdPartition>,
        forgotten: &BTreeSet<TopicIdPartition>,
    ) -> Result<(), Refusal> {
        let sessions = &mut self.shares.sessions;
        match epoch {
            OPEN => {
                sessions.open(key, connection, self.config.group.share.max_sessions)?;
                sessions.change(key, named, &BTreeSet::new())
            }
            CLOSE => sessions.advance(key, epoch),
            _ => sessions
                .advance(key, epoch)
                .and_then(|()| sessions.change(key, named, forgotten)),
        }
    }

    pub(crate) fn close_share_session(&mut self, key: &SessionKey) {
        for (topic, index) in self.shares.sessions.close(key) {
            if let Some(topic) = self.topics.by_id(topic) {
                let id = TopicPartition::new(topic.name.clone(), index);
                self.change_share(&key.group, &id, |share, partition, turn| {
                    let is_here = partition.leader() == Some(key.broker);
                    let is_own = |holder: &LockHolder, _| is_here && holder.member == key.member;
                    share.unlock(is_own, Unlocking::SessionClosed, turn)
                });
            }
        }
    }

    /// A connection has closed. With a group's last session, a broker forgets all that it has not stored.
    pub(crate) fn disconnect_shares(&mut self, connection: u64) {
        let Some((key, is_open)) = self.shares.sessions.disconnect(connection) else {
            return;
        };
        if is_open {
            self.close_share_session(&key);
        }
        if !self.shares.sessions.has_any(key.broker, &key.group) {
            let own = self.shares.of(&key.group);
            let own =
                own.filter(|(_, it)| it.leader.is_some_and(|(broker, _)| broker == key.broker));
            for id in Vec::from_iter(own.map(|(id, _)| id.clone())) {
                self.shares.update(&key.group, &id, SharePartition::unload);
            }
        }
    }

    /// What a member could get now, without its batches. `None` while too many records are in flight.
    pub(crate) fn read_share(
        &mut self,
        key: &SessionKey,
        id: &TopicPartition,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Option<Read>, Refusal> {
        self.topics.partition(id)?.check_leader(key.broker)?;
        let (has_input, rations) = (self.has_input, self.rations_fetches);
        let read = self.change_share(&key.group, id, |share, partition, turn| {
            if share.leader.is_none() {
                let timestamp = match turn.config.start {
                    Some(ShareStart::Back(ms)) => turn.out.timestamp.saturating_sub(ms).max(0),
                    Some(ShareStart::Earliest) => -2,
                    // A group's config is no part of a program, and input is there to be read.
                    None if has_input => -2,
                    Some(ShareStart::Latest) | None => -1,
                };
                let asker = Asker::Consumer(Isolation::ReadUncommitted);
                let start = match share.start() {
                    Some(start) => start,
                    None => {
                        (partition.list_offset(key.broker, -1, asker, timestamp)?)
                            .ok_or(ErrorCode::OffsetNotAvailable)?
                            .0
                    }
                };
                share.load(key.broker, partition.leader_epoch(), start);
            }
            if !share.can_acquire(turn.config) {
                return Ok(None);
            }
            let offset = share.next_offset();
            let read = partition.read(Reading {
                broker: key.broker,
                follower_may_answer: false,
                isolation: turn.config.isolation,
                offset,
                current_leader_epoch: -1,
                last_fetched_epoch: -1,
                max_bytes,
                at_least_one,
            });
            match read {
                Ok(mut read) if rations => {
                    read.ration(offset);
                    Ok(Some(read))
                }
                Err(refusal) if refusal.error == ErrorCode::OffsetOutOfRange => {
                    share.skip_to(partition.log().start_offset());
                    Ok(Some(Read {
                        complete: true,
                        ..Read::default()
                    }))
                }
                read => read.map(Some),
            }
        });
        // So Kafka passes on its share coordinator's refusal.
        read.unwrap_or_else(|| {
            Err(ErrorCode::UnknownServerError.because("the group has no state for the partition"))
        })
    }

    /// Locks records below `end`, which [`Engine::read_share`] has given. With them come the batches that hold them.
    pub(crate) fn acquire(
        &mut self,
        group: &Name,
        id: &TopicPartition,
        claim: &Claim,
        end: Offset,
    ) -> (Vec<Acquired>, Bytes) {
        let result = self.change_share(group, id, |share, partition, turn| {
            let acquired = share.acquire(claim, partition.log(), end, turn);
            let (first, last) = acquired.first().zip(acquired.last())?;
            let batches = partition.log().batches_from(first.offsets.start);
            let batches = batches.take_while(|it| it.base_offset() < last.offsets.end);
            let records = Vec::from_iter(batches.map(|it| it.bytes())).concat();
            Some((acquired, records.into()))
        });
        result.flatten().unwrap_or_default()
    }

    /// Tells the trace if a group is given records of a transaction that is open or aborted.
    pub(crate) fn note_share_read(
        &mut self,
        group: &str,
        id: &TopicPartition,
        offsets: Range<Offset>,
    ) {
        let is_dirty = self
            .topics
            .partition(id)
            .is_ok_and(|it| it.has_uncommitted(&offsets));
        if is_dirty && self.groups.config(group).share.isolation == Isolation::ReadUncommitted {
            self.record_uncommitted_read(id, offsets.start, offsets.end);
        }
    }

    /// An error has taken their place in the reply.
    pub(crate) fn retract(&mut self, group: &Name, id: &TopicPartition, acquired: &[Acquired]) {
        self.change_share(group, id, |share, _, turn| {
            acquired
                .iter()
                .for_each(|it| share.retract(it.offsets.clone()));
            turn.out.wake(Watch::Partition(id.clone()));
        });
    }

    pub(crate) fn acknowledge(
        &mut self,
        key: &SessionKey,
        id: &TopicPartition,
        acknowledgements: &[Acknowledgement],
    ) -> Result<(), Refusal> {
        let result = self.change_share(&key.group, id, |share, _, turn| {
            share.leader.filter(|(broker, _)| *broker == key.broker)?;
            Some(share.acknowledge(&key.member, acknowledgements, turn))
        });
        result
            .flatten()
            .unwrap_or(Err(ErrorCode::UnknownTopicOrPartition.into()))
    }

    fn time_out(
        &mut self,
        group: &Name,
        id: &TopicPartition,
        chosen: impl Fn(&LockHolder, Time) -> bool,
    ) {
        self.change_share(group, id, |share, _, turn| {
            share.unlock(chosen, Unlocking::TimedOut, turn)
        });
    }

    pub(super) fn expire_locks(&mut self) {
        let now = self.out.now;
        while let Some((group, id)) = self.shares.pop_due(now) {
            self.time_out(&group, &id, |_, until| until <= now);
        }
    }

    /// A lock is shorter than a session, so it has timed out by when its holder's session does.
    /// `chosen` is told the group, the holder's process, and whether the holder is still a member.
    pub(super) fn hurry_locks(&mut self, chosen: impl Fn(&Name, ProcessId, bool) -> bool) {
        let mut held = Vec::new();
        for group in self.shares.groups() {
            let members = self.groups.share(group).map(|it| &it.members);
            let is_member = |id| members.as_ref().is_ok_and(|all| all.contains_key(id));
            for (id, share) in self.shares.of(group) {
                let holders = share.locks().map(|(holder, _)| holder);
                let holders = holders.filter(|it| chosen(group, it.process, is_member(&it.member)));
                held.extend(holders.map(|it| (group.clone(), id.clone(), it.member.clone())));
            }
        }
        for (group, id, member) in BTreeSet::from_iter(held) {
            self.time_out(&group, &id, |holder, _| holder.member == member);
        }
    }

    /// For an operator who changes a group's offsets.
    pub(crate) fn check_idle_share_group(
        &mut self,
        broker: BrokerId,
        group: &str,
        creates: bool,
    ) -> Result<(), Refusal> {
        self.check_group(broker, group)?;
        if creates {
            self.groups.create_share(group, &mut self.out);
        }
        match self.groups.share(group)?.members.is_empty() {
            true => Ok(()),
            false => Err(ErrorCode::NonEmptyGroup.into()),
        }
    }

    pub(crate) fn set_share_offset(
        &mut self,
        group: &Name,
        id: &TopicPartition,
        start: Offset,
    ) -> Result<(), Refusal> {
        self.shares.add(group, &self.topics.partition(id)?.id)?;
        self.shares
            .update(group, id, |it| *it = SharePartition::starting_at(start));
        Ok(())
    }

    pub(crate) fn delete_share_offsets(
        &mut self,
        group: &Name,
        topic: &str,
    ) -> Result<(), Refusal> {
        match self.shares.remove(group, Some(topic)) {
            true => Ok(()),
            false => Err(ErrorCode::UnknownTopicOrPartition
                .because("the group has no offsets for the topic")),
        }
    }
}
