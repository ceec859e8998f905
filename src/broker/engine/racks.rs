//! Which replica a consumer should read from.

use super::Engine;
use crate::model::kafka::{BrokerId, Offset, TopicPartition};

impl Engine {
    /// The follower to which `broker`, if it leads, sends a consumer in `rack` that is at `offset`.
    pub(crate) fn preferred_read_replica(
        &self,
        id: &TopicPartition,
        broker: BrokerId,
        rack: &str,
        offset: Offset,
    ) -> Option<BrokerId> {
        let is_near = |id| {
            self.brokers
                .get(id)
                .is_some_and(|it| it.rack.as_deref() == Some(rack))
        };
        if rack.is_empty() || !self.config.selects_by_rack || is_near(broker) {
            return None;
        }
        let partition = self.topics.partition(id).ok()?;
        if partition.leader() != Some(broker) || offset < partition.log().start_offset() {
            return None;
        }
        let near = partition
            .replicas()
            .iter()
            .filter(|it| it.in_sync && is_near(it.broker));
        let ends = near.filter_map(|it| Some((it.known_to_leader?, it.broker)));
        let (end, follower) = ends.max()?;
        (end >= offset).then_some(follower)
    }
}
