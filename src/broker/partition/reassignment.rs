//! Moves a partition to other brokers: new replicas join, and the old ones go once those are in sync.

use super::{Partition, Replica};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};
use crate::observe::trace::EventKind;

impl Partition {
    pub(crate) fn is_reassigning(&self) -> bool {
        let moves = |replica: &Replica| replica.is_adding || replica.is_removing;
        self.replicas.iter().any(moves)
    }

    pub(crate) fn adding(&self) -> Vec<BrokerId> {
        self.sorted_brokers(|replica| replica.is_adding)
    }

    pub(crate) fn removing(&self) -> Vec<BrokerId> {
        self.sorted_brokers(|replica| replica.is_removing)
    }

    fn sorted_brokers(&self, chosen: fn(&Replica) -> bool) -> Vec<BrokerId> {
        let replicas = self.replicas.iter().filter(|replica| chosen(replica));
        let mut brokers = Vec::from_iter(replicas.map(|replica| replica.broker));
        brokers.sort_unstable();
        brokers
    }

    /// The replicas that stay once a reassignment in progress completes.
    pub(crate) fn staying(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|replica| !replica.is_removing)
    }

    /// `target` is as for [`Partition::new`], and names each broker once.
    pub(crate) fn reassign(&mut self, target: &[(BrokerId, bool, bool)], out: &mut Outbox) {
        let brokers = Vec::from_iter(target.iter().map(|(broker, ..)| *broker));
        if !self.is_reassigning() && self.brokers().eq(brokers.iter().copied()) {
            return;
        }
        // Of a reassignment in progress, Kafka keeps each list for which the new one has no entry.
        if brokers.iter().any(|broker| !self.has_replica_on(*broker)) {
            self.replicas.iter_mut().for_each(|it| it.is_adding = false);
        }
        if self.brokers().any(|broker| !brokers.contains(&broker)) {
            for replica in &mut self.replicas {
                replica.is_removing = !brokers.contains(&replica.broker);
            }
        }
        for &(broker, running, paused) in target {
            if !self.has_replica_on(broker) {
                let replica = Replica::added(broker, running, paused, out.now);
                self.replicas.push(replica);
            }
        }
        self.replicas.sort_by_cached_key(|replica| {
            let place = brokers.iter().position(|broker| *broker == replica.broker);
            (place.unwrap_or(brokers.len()), replica.broker)
        });
        self.record_replicas("a reassignment began", out);
        self.review_reassignment(out);
    }

    pub(crate) fn cancel_reassignment(&mut self, out: &mut Outbox) -> Result<(), Refusal> {
        if !self.is_reassigning() {
            return Err(ErrorCode::NoReassignmentInProgress.into());
        }
        let mut original = self.replicas.iter().filter(|replica| !replica.is_adding);
        if !original.any(|replica| replica.in_sync) && !self.config.unclean_leader_election {
            let reason = "no original replica is in sync, so cancelling needs an unclean election";
            return Err(ErrorCode::InvalidReplicaAssignment.because(reason));
        }
        self.end_reassignment(|it| it.is_adding, "the reassignment was cancelled", out);
        Ok(())
    }

    fn can_complete_reassignment(&self) -> bool {
        if !self.is_reassigning() {
            return false;
        }
        let mut added = self.replicas.iter().filter(|replica| replica.is_adding);
        let shrinks = self.adding().len() < self.removing().len();
        added.all(|replica| replica.in_sync && !replica.is_removing)
            && self.staying().any(|replica| replica.in_sync)
            // Fewer replicas are no reason to end with a smaller ISR than the target allows.
            && (!shrinks || self.staying().all(|replica| replica.in_sync))
    }

    pub(super) fn review_reassignment(&mut self, out: &mut Outbox) {
        if self.can_complete_reassignment() {
            self.end_reassignment(|it| it.is_removing, "the reassignment completed", out);
        }
    }

    fn end_reassignment(&mut self, goes: fn(&Replica) -> bool, reason: &str, out: &mut Outbox) {
        let any_goes = self.replicas.iter().any(goes);
        self.replicas.retain(|replica| !goes(replica));
        for replica in &mut self.replicas {
            replica.is_adding = false;
            replica.is_removing = false;
        }
        self.record_replicas(reason, out);
        if !any_goes {
            return;
        }
        self.last_leader = self.last_leader.filter(|last| self.has_replica_on(*last));
        // The leader epoch rises even if the leader stays.
        let leader = self.leader.and_then(|leader| self.index_of(leader));
        let first_in_sync = self.replicas.iter().position(|replica| replica.in_sync);
        let successor = self.successor(self.config.unclean_leader_election);
        match leader.or(first_in_sync).or(successor) {
            Some(index) => self.make_leader(index, reason, out),
            None => self.lose_leader(reason, out),
        }
        self.isr_changed(reason.into(), out);
    }

    fn record_replicas(&self, reason: &str, out: &mut Outbox) {
        let event = EventKind::Replicas {
            replicas: self.brokers().collect(),
            reason: reason.into(),
        };
        out.record_on(&self.id, event);
    }
}
