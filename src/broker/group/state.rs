//! What others may know of the groups: copies in the public types, and who is a member of which.

use std::collections::BTreeSet;

use super::offsets::StoredOffset;
use super::{Client, Group, GroupCoordinator, Membership};
use crate::model::kafka::{Name, ProcessId, TopicPartition};
use crate::model::process::GroupStanding;
use crate::model::request::{GroupProtocol, Session};
use crate::model::state::{AssignedPartition, GroupOffset, GroupState, MemberState};

impl GroupCoordinator {
    pub(crate) fn states(&self) -> Vec<GroupState> {
        self.iter().map(group_state).collect()
    }

    /// `None` if no member can have sent this generation.
    pub(crate) fn protocol_of(&self, group: &str, generation: i32) -> Option<GroupProtocol> {
        let group = self.groups.get(group).filter(|_| generation >= 0)?;
        Some(group.protocol())
    }

    /// The group and the process of a member that owns some of the topic.
    pub(crate) fn reader_of(&self, topic: &Name) -> Option<(Name, ProcessId)> {
        self.iter().find_map(|group| {
            let owner = group
                .seats()
                .find(|it| it.partitions.iter().any(|id| id.topic == *topic))?;
            Some((group.id.clone(), owner.client.process))
        })
    }

    /// The groups in which the client of this session owns one of these partitions.
    pub(crate) fn reading(
        &self,
        session: &Session,
        partitions: &BTreeSet<TopicPartition>,
    ) -> impl Iterator<Item = &Group> {
        let client_id = session.client_id.as_deref().unwrap_or_default();
        let reads = move |member: Seat<'_>| {
            *member.client.id == *client_id
                && member.client.process == session.process
                && member.partitions.iter().any(|id| partitions.contains(id))
        };
        let fetches = |group: &&Group| group.protocol() != GroupProtocol::Share;
        self.iter()
            .filter(fetches)
            .filter(move |group| group.seats().any(reads))
    }
}

/// A member under any protocol.
pub(super) struct Seat<'a> {
    pub id: &'a Name,
    pub client: &'a Client,
    instance_id: Option<&'a str>,
    pub partitions: Vec<TopicPartition>,
}

impl Group {
    /// One at a time, since a classic member's few bytes can name many partitions.
    pub(super) fn seats(&self) -> Box<dyn Iterator<Item = Seat<'_>> + '_> {
        match &self.membership {
            Membership::Classic(group) => Box::new(group.members.iter().map(|(id, own)| Seat {
                id,
                client: &own.client,
                instance_id: own.instance_id.as_deref(),
                partitions: group.assigned(own).unwrap_or_default(),
            })),
            Membership::Consumer(group) => Box::new(group.members.iter().map(|(id, own)| Seat {
                id,
                client: &own.client,
                instance_id: own.instance_id.as_deref(),
                partitions: own.held_by_name(),
            })),
            Membership::Share(group) => Box::new(group.members.iter().map(|(id, own)| Seat {
                id,
                client: &own.client,
                instance_id: None,
                partitions: own.partitions().collect(),
            })),
        }
    }

    pub(crate) fn standing(&self) -> GroupStanding {
        let members = self.seats().map(|it| (it.client.process, it.partitions));
        let offsets = self.offsets.committed.iter();
        GroupStanding {
            is_stable: match &self.membership {
                Membership::Share(group) => group.is_settled(),
                other => other.state() == "Stable",
            },
            handed_out: Default::default(),
            is_start_assumed: false,
            holders: Default::default(),
            unlocks: 0,
            generation: self.membership.generation(),
            members: members.collect(),
            subscriptions: self.membership.subscriptions().unwrap_or_default(),
            offsets: offsets
                .map(|(id, it)| (id.clone(), it.position.offset))
                .collect(),
        }
    }

    pub(crate) fn protocol(&self) -> GroupProtocol {
        match self.membership {
            Membership::Classic(_) => GroupProtocol::Classic,
            Membership::Consumer(_) => GroupProtocol::Consumer,
            Membership::Share(_) => GroupProtocol::Share,
        }
    }
}

fn group_state(group: &Group) -> GroupState {
    let offset = |(id, stored): (&TopicPartition, &StoredOffset)| {
        GroupOffset::of(id, stored.position.offset)
    };
    let pending = group.offsets.pending.values().flatten();
    GroupState {
        group: group.id.to_string(),
        protocol: group.membership.protocol().into(),
        state: group.membership.state().into(),
        generation: group.membership.generation(),
        coordinator: 0,
        members: group.seats().map(member_state).collect(),
        offsets: group.offsets.committed.iter().map(offset).collect(),
        pending_offsets: pending.map(offset).collect(),
    }
}

fn member_state(mut member: Seat<'_>) -> MemberState {
    member.partitions.sort();
    let partitions = member.partitions.iter().map(AssignedPartition::of);
    MemberState {
        member_id: member.id.to_string(),
        client_id: member.client.id.to_string(),
        instance_id: member.instance_id.map(String::from),
        partitions: partitions.collect(),
    }
}
