//! An operator who moves replicas and leaders at random, and never reads a reply.

use fastrand::Rng;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest};
use klamm::State;
use klamm::internals::Core;

use crate::support::wire::{self, text};
use crate::world::Setup;

/// Without a target, it cancels.
pub fn reassignment(
    topic: &str,
    partition: i32,
    target: Option<&[i32]>,
) -> AlterPartitionReassignmentsRequest {
    let partition = ReassignablePartition::default()
        .with_partition_index(partition)
        .with_replicas(target.map(|ids| ids.iter().copied().map(BrokerId).collect()));
    let topic = ReassignableTopic::default()
        .with_name(text(topic))
        .with_partitions(vec![partition]);
    AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
}

pub fn step(core: &mut Core, state: &State, setup: Setup, rng: &mut Rng) {
    let Some(connection) = core.connect(rng.i32(1..=setup.brokers)) else {
        return;
    };
    let frame = if rng.u8(..4) == 0 {
        let request = ElectLeadersRequest::default()
            .with_election_type((setup.unclean && rng.bool()).into())
            .with_topic_partitions(None);
        wire::encode(&request, 2, 0, "admin")
    } else {
        let partition = &state.partitions[rng.usize(..state.partitions.len())];
        let mut brokers = Vec::from_iter(1..=setup.brokers);
        rng.shuffle(&mut brokers);
        brokers.truncate(rng.usize(1..=brokers.len()));
        let target = (rng.u8(..3) > 0).then_some(&brokers[..]);
        let request = reassignment(&partition.topic, partition.partition, target);
        wire::encode(&request, 1, 0, "admin")
    };
    core.request(connection, frame);
}
