//! Tells a client that has come to the wrong broker where the leader is, as Produce and the fetches do.

use crate::broker::engine::{Broker, Engine};
use crate::model::kafka::ErrorCode::{FencedLeaderEpoch, NotLeaderOrFollower};
use crate::model::kafka::{BrokerId, LeaderEpoch, Refusal, TopicPartition};

pub(crate) struct Redirects<'a> {
    engine: &'a Engine,
    /// Whether the reply's version has the fields.
    supported: bool,
    /// Each leader that was named, once, for the reply's node endpoints.
    pub leaders: Vec<&'a Broker>,
}

impl<'a> Redirects<'a> {
    pub(crate) fn new(engine: &'a Engine, supported: bool) -> Self {
        Self {
            engine,
            supported,
            leaders: Vec::new(),
        }
    }

    /// The leader, or -1, and its epoch, for the errors that send a client elsewhere.
    pub(crate) fn current_leader<T>(
        &mut self,
        id: &TopicPartition,
        result: &Result<T, Refusal>,
    ) -> Option<(BrokerId, LeaderEpoch)> {
        let error = result.as_ref().err()?.error;
        if !self.supported || !matches!(error, NotLeaderOrFollower | FencedLeaderEpoch) {
            return None;
        }
        let partition = self.engine.topics().partition(id).ok()?;
        let Some(leader) = partition
            .leader()
            .and_then(|id| self.engine.brokers().get(id))
        else {
            return Some((-1, partition.leader_epoch()));
        };
        if self.leaders.iter().all(|known| known.id != leader.id) {
            self.leaders.push(leader);
        }
        Some((leader.id, partition.leader_epoch()))
    }
}
