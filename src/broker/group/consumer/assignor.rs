//! The server-side assignors, which set each member's target.

use std::collections::{BTreeMap, BTreeSet};

use super::member::ConsumerMember;
use super::{TopicIdPartition, TopicView};

/// Gives each member a run of each topic, so that topics of one size are shared out alike.
pub(super) fn range(members: &mut [&mut ConsumerMember], topics: &BTreeMap<u128, TopicView>) {
    // Static members come first, in an order that their restarts do not change.
    members.sort_by_key(|member| (member.instance_id.is_none(), member.instance_id.clone()));
    members.iter_mut().for_each(|member| member.target.clear());
    for topic in topics.values() {
        let mut partitions = 0..topic.partitions;
        let mut readers = Vec::from_iter(members.iter_mut());
        readers.retain(|own| own.topics.contains(&topic.id));
        for (left, member) in (1..=readers.len()).rev().zip(readers) {
            let share = partitions.len().div_ceil(left);
            let run = partitions.by_ref().take(share);
            member.target.extend(run.map(|index| (topic.id, index)));
        }
    }
}

/// Evens out the members' counts, and moves as few partitions as it can.
pub(super) fn uniform(members: &mut [&mut ConsumerMember], topics: &BTreeMap<u128, TopicView>) {
    let mut placed = BTreeSet::<TopicIdPartition>::new();
    for member in members.iter_mut() {
        let subscribed = &member.topics;
        member.target.retain(|(id, _)| subscribed.contains(id));
        placed.extend(&member.target);
    }
    for topic in topics.values() {
        let partitions = (0..topic.partitions).map(|index| (topic.id, index));
        for partition in partitions.filter(|partition| !placed.contains(partition)) {
            let readers = members
                .iter_mut()
                .filter(|own| own.topics.contains(&topic.id));
            if let Some(member) = readers.min_by_key(|own| own.target.len()) {
                member.target.insert(partition);
            }
        }
    }
    // Each move narrows a gap of two or more, so this ends.
    while let Some((from, to, partition)) = next_move(members) {
        members[from].target.remove(&partition);
        members[to].target.insert(partition);
    }
}

/// A partition of the fullest member that an emptier one can take, with the places of both.
fn next_move(members: &mut [&mut ConsumerMember]) -> Option<(usize, usize, TopicIdPartition)> {
    members.sort_by_key(|member| member.target.len());
    members.iter().enumerate().rev().find_map(|(from, giver)| {
        let last_of = |&topic| giver.target.range((topic, 0)..=(topic, i32::MAX)).last();
        let emptier = members.partition_point(|own| own.target.len() + 2 <= giver.target.len());
        let mut takers = members[..emptier].iter().enumerate();
        takers.find_map(|(to, taker)| Some((from, to, *taker.topics.iter().find_map(last_of)?)))
    })
}
