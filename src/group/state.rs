//! What users see of groups. The names and fields are the JSON of the cluster's state.

use serde::{Deserialize, Serialize};

use super::offsets::Stored;
use super::{Group, GroupCoordinator, Membership};
use crate::kafka::{Name, TopicPartition};

/// A consumer group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupState {
    /// The group id.
    pub group: String,
    /// `classic`, or `consumer` for the protocol of KIP-848.
    pub protocol: String,
    /// Kafka's name for its state, such as `Stable`, `PreparingRebalance` or `Reconciling`.
    pub state: String,
    /// The generation of a classic group, or the group epoch.
    pub generation: i32,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// Its members, in the order of their ids.
    pub members: Vec<MemberState>,
    /// Its committed offsets.
    pub offsets: Vec<GroupOffset>,
    /// The offsets that will be committed if their transactions are.
    pub pending_offsets: Vec<GroupOffset>,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemberState {
    /// The member id.
    pub member_id: String,
    /// Its `client.id`.
    pub client_id: String,
    /// Its `group.instance.id`, if it is a static member.
    pub instance_id: Option<String>,
    /// What it was last assigned. Empty for members that are not consumers.
    pub partitions: Vec<AssignedPartition>,
}

/// A partition that a member is assigned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AssignedPartition {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
}

/// A group's offset in one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupOffset {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The next offset that the group will read.
    pub offset: i64,
}

impl GroupCoordinator {
    pub(crate) fn states(&self) -> Vec<GroupState> {
        self.iter().map(group_state).collect()
    }
}

fn group_state(group: &Group) -> GroupState {
    let members = match &group.membership {
        Membership::Classic(group) => Vec::from_iter(group.members.iter().map(|(id, own)| {
            let partitions = group.assigned(own).unwrap_or_default();
            member_state(id, &own.client_id, &own.instance_id, partitions)
        })),
        Membership::Consumer(group) => Vec::from_iter(group.members.iter().map(|(id, own)| {
            member_state(id, &own.client_id, &own.instance_id, own.held_by_name())
        })),
    };
    let offset = |(id, stored): (&TopicPartition, &Stored)| GroupOffset {
        topic: id.topic.to_string(),
        partition: id.partition,
        offset: stored.position.offset,
    };
    GroupState {
        group: group.id.to_string(),
        protocol: group.membership.protocol().into(),
        state: group.membership.state().into(),
        generation: group.membership.generation(),
        coordinator: 0,
        members,
        offsets: group.offsets.committed.iter().map(offset).collect(),
        pending_offsets: group
            .offsets
            .pending
            .values()
            .flatten()
            .map(offset)
            .collect(),
    }
}

fn member_state(
    id: &str,
    client_id: &str,
    instance_id: &Option<Name>,
    mut partitions: Vec<TopicPartition>,
) -> MemberState {
    partitions.sort();
    let partitions = partitions.into_iter().map(|id| AssignedPartition {
        topic: id.topic.to_string(),
        partition: id.partition,
    });
    MemberState {
        member_id: id.into(),
        client_id: client_id.into(),
        instance_id: instance_id.as_deref().map(String::from),
        partitions: partitions.collect(),
    }
}
