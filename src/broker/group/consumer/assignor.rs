//! The server-side assignors, which set each member's target.

use std::collections::{BTreeMap, BTreeSet};

use super::{Member, TopicIdPartition, TopicView};
use crate::model::kafka::{ErrorCode, Name, Refusal};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Assignor {
    /// Evens out the members' counts, and moves as few partitions as it can.
    Uniform,
    /// Gives each member a run of each topic, so that topics of one size are shared out alike.
    Range,
}

impl Assignor {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    pub(super) fn named(name: &str) -> Result<Self, Refusal> {
        let found = [Self::Uniform, Self::Range]
            .into_iter()
            .find(|own| own.name() == name);
        found.ok_or_else(|| {
            ErrorCode::UnsupportedAssignor.because(format!(
                "ServerAssignor {name} is not supported. Supported assignors: uniform, range."
            ))
        })
    }

    pub(super) fn assign(
        self,
        members: &mut BTreeMap<Name, Member>,
        topics: &BTreeMap<u128, TopicView>,
    ) {
        let mut members = Vec::from_iter(members.values_mut());
        match self {
            Self::Uniform => uniform(&mut members, topics),
            Self::Range => range(&mut members, topics),
        }
    }
}

fn range(members: &mut [&mut Member], topics: &BTreeMap<u128, TopicView>) {
    // Static members come first, in an order that their restarts do not change.
    members.sort_by_key(|member| (member.instance_id.is_none(), member.instance_id.clone()));
    members.iter_mut().for_each(|member| member.target.clear());
    for topic in topics.values() {
        let mut partitions = 0..topic.partitions;
        let readers = members
            .iter_mut()
            .filter(|own| own.topics.contains(&topic.id));
        let readers = Vec::from_iter(readers);
        for (left, member) in (1..=readers.len()).rev().zip(readers) {
            let share = partitions.len().div_ceil(left);
            let run = partitions.by_ref().take(share);
            member.target.extend(run.map(|index| (topic.id, index)));
        }
    }
}

fn uniform(members: &mut [&mut Member], topics: &BTreeMap<u128, TopicView>) {
    let mut placed = BTreeSet::<TopicIdPartition>::new();
    for member in members.iter_mut() {
        member
            .target
            .retain(|(topic, _)| member.topics.contains(topic));
        placed.extend(&member.target);
    }
    let all = topics
        .values()
        .flat_map(|topic| (0..topic.partitions).map(|index| (topic.id, index)));
    for partition in all.filter(|partition| !placed.contains(partition)) {
        let readers = members
            .iter_mut()
            .filter(|own| own.topics.contains(&partition.0));
        if let Some(member) = readers.min_by_key(|own| own.target.len()) {
            member.target.insert(partition);
        }
    }
    // Each move narrows a gap of two or more, so this ends.
    while let Some((from, to, partition)) = next_move(members) {
        members[from].target.remove(&partition);
        members[to].target.insert(partition);
    }
}

/// A partition of the fullest member that an emptier one can take, with the places of both.
fn next_move(members: &mut [&mut Member]) -> Option<(usize, usize, TopicIdPartition)> {
    members.sort_by_key(|member| member.target.len());
    members.iter().enumerate().rev().find_map(|(from, giver)| {
        let takers = members
            .iter()
            .take_while(|own| own.target.len() + 2 <= giver.target.len());
        takers.enumerate().find_map(|(to, taker)| {
            let last_of = |&topic| {
                giver
                    .target
                    .range((topic, 0)..=(topic, i32::MAX))
                    .next_back()
            };
            Some((from, to, *taker.topics.iter().find_map(last_of)?))
        })
    })
}
