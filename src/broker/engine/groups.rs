//! What clients ask of the group coordinator.

use super::Engine;
use super::topics::Topics;
use crate::broker::group::{
    AwaitedReply, Commit, Committer, Heartbeat, HeartbeatReply, Join, JoinReply, MemberIdentity,
    Position, Sync, SyncReply, TopicView,
};
use crate::model::acl::Requester;
use crate::model::kafka::{
    BrokerId, CoordinatorType, ErrorCode, Refusal, TopicPartition, coordinator_partition,
};

/// One result for each member or partition that was named, unless all are refused.
pub(crate) type EachResult = Result<Vec<Result<(), ErrorCode>>, Refusal>;

impl Topics {
    pub(super) fn views(&self) -> impl Iterator<Item = TopicView> + Clone {
        self.iter().map(|topic| TopicView {
            name: topic.name.clone(),
            id: topic.id,
            partitions: topic.partitions.len() as i32,
            is_hidden: false,
        })
    }
}

impl Engine {
    pub(crate) fn check_consumer_protocol(&self) -> Result<(), Refusal> {
        if !self.config.group.has_consumer_protocol {
            return Err(ErrorCode::UnsupportedVersion
                .because("group.coordinator.rebalance.protocols does not list consumer."));
        }
        Ok(())
    }

    pub(crate) fn check_group_coordinator(
        &self,
        broker: BrokerId,
        id: &str,
    ) -> Result<(), Refusal> {
        if self.brokers.coordinator(CoordinatorType::Group, id).broker != broker {
            return Err(ErrorCode::NotCoordinator.into());
        }
        Ok(())
    }

    /// For the requests that, unlike OffsetCommit and its kin, do not allow the empty group id.
    pub(crate) fn check_group(&self, broker: BrokerId, group: &str) -> Result<(), Refusal> {
        if group.is_empty() {
            return Err(ErrorCode::InvalidGroupId.into());
        }
        self.check_group_coordinator(broker, group)
    }

    pub(crate) fn join_group(
        &mut self,
        broker: BrokerId,
        group: &str,
        join: Join,
    ) -> Result<AwaitedReply<JoinReply>, Refusal> {
        let config = &self.config.group;
        let allowed = config.min_session_timeout_ms..=config.max_session_timeout_ms;
        if !group.is_empty() && !allowed.contains(&join.session_timeout_ms.into()) {
            return Err(ErrorCode::InvalidSessionTimeout.into());
        }
        self.check_group(broker, group)?;
        let (version, topics) = (self.topics.version, self.topics.views());
        Ok(self
            .groups
            .join(group, join, version, topics, &mut self.out))
    }

    pub(crate) fn sync_group(
        &mut self,
        broker: BrokerId,
        group: &str,
        sync: &Sync,
    ) -> Result<AwaitedReply<SyncReply>, Refusal> {
        self.check_group(broker, group)?;
        let exists = |topic| self.topics.by_id(topic).is_some();
        Ok(self.groups.sync(group, sync, exists, &mut self.out))
    }

    pub(crate) fn classic_heartbeat(
        &mut self,
        broker: BrokerId,
        group: &str,
        who: MemberIdentity,
        generation: i32,
    ) -> Result<(), Refusal> {
        self.check_group(broker, group)?;
        self.groups
            .classic_heartbeat(group, who, generation, &mut self.out)
            .map_err(Refusal::from)
    }

    pub(crate) fn consumer_heartbeat(
        &mut self,
        broker: BrokerId,
        group: &str,
        beat: Heartbeat,
        limited: Option<&Requester>,
    ) -> Result<HeartbeatReply, Refusal> {
        self.check_group_coordinator(broker, group)?;
        let (version, topics) = (self.topics.version, self.topics.views());
        let limits = self.authorizer.as_ref().zip(limited);
        let topics = topics.map(|topic| TopicView {
            is_hidden: limits.is_some_and(|(acls, who)| acls.hides_topic(who, &topic.name)),
            ..topic
        });
        self.groups
            .consumer_heartbeat(group, beat, version, topics, &mut self.out)
    }

    pub(crate) fn leave_group(
        &mut self,
        broker: BrokerId,
        group: &str,
        members: &[MemberIdentity],
    ) -> EachResult {
        self.check_group(broker, group)?;
        Ok(self.groups.leave(group, members, &mut self.out))
    }

    pub(crate) fn delete_group(&mut self, broker: BrokerId, group: &str) -> Result<(), Refusal> {
        self.check_group_coordinator(broker, group)?;
        self.groups.delete(group, &mut self.out)?;
        self.shares.remove(&group.into(), None);
        Ok(())
    }

    pub(crate) fn commit_offsets(
        &mut self,
        broker: BrokerId,
        group: &str,
        by: &Committer,
        positions: Vec<(TopicPartition, Position)>,
    ) -> EachResult {
        self.check_group_coordinator(broker, group)?;
        let commit = |(partition, position): (TopicPartition, Position)| {
            let topic = self.topics.get(&partition.topic);
            Commit {
                topic_id: topic.map_or(0, |topic| topic.id),
                partition,
                position,
            }
        };
        let commits = positions.into_iter().map(commit).collect();
        let can_store = self.can_store(CoordinatorType::Group, coordinator_partition(group));
        self.groups
            .commit(group, by, commits, can_store, &mut self.out)
            .map_err(Refusal::from)
    }

    pub(crate) fn check_offset_delete(&self, broker: BrokerId, group: &str) -> Result<(), Refusal> {
        self.check_group(broker, group)?;
        Ok(self.groups.check_offset_delete(group)?)
    }

    pub(crate) fn delete_offsets(
        &mut self,
        broker: BrokerId,
        group: &str,
        partitions: &[TopicPartition],
    ) -> EachResult {
        self.check_offset_delete(broker, group)?;
        Ok(self.groups.delete_offsets(group, partitions)?)
    }
}
