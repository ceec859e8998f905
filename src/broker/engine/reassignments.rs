//! What clients ask of the controller to move leaders and replicas.

use super::Engine;
use super::layout::invalid_assignment;
use crate::broker::partition::{ElectionType, Partition};
use crate::model::kafka::{BrokerId, ErrorCode, Refusal, TopicPartition};

impl Engine {
    pub(crate) fn hold_election(
        &mut self,
        id: &TopicPartition,
        election: ElectionType,
    ) -> Result<(), Refusal> {
        self.change_partition(id, |partition, out| partition.hold_election(election, out))?
    }

    pub(crate) fn reassign(
        &mut self,
        id: &TopicPartition,
        target: &[BrokerId],
        may_change_factor: bool,
    ) -> Result<(), Refusal> {
        let factor = self.topics.partition(id)?.staying().count();
        if target.is_empty() {
            return Err(invalid_assignment("it names no broker"));
        }
        self.check_brokers(target)?;
        let wanted = target.len();
        if wanted != factor && !may_change_factor {
            let reason = format!("the replication factor would change from {factor} to {wanted}");
            return Err(ErrorCode::InvalidReplicationFactor.because(reason));
        }
        let brokers = target.iter().filter_map(|id| self.brokers.get(*id));
        let target = Vec::from_iter(brokers.map(|it| (it.id, it.running, it.paused)));
        self.change_partition(id, |partition, out| partition.reassign(&target, out))
    }

    pub(crate) fn cancel_reassignment(&mut self, id: &TopicPartition) -> Result<(), Refusal> {
        self.change_partition(id, Partition::cancel_reassignment)?
    }
}
