//! Chooses and checks the brokers of new partitions.

use std::collections::BTreeSet;

use super::Engine;
use crate::model::error::Error;
use crate::model::fault::Action;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};
use crate::model::limits::{BROKERS, PARTITIONS};

/// The brokers of each partition; the first leads.
pub(crate) type ReplicaAssignment = Vec<Vec<BrokerId>>;

/// Where new partitions go.
pub(crate) enum Layout {
    /// `None` takes the broker's default.
    Spread {
        partitions: Option<i32>,
        replicas: Option<i32>,
    },
    Assigned(ReplicaAssignment),
}

impl Layout {
    /// What a `create-topic` action asks for.
    pub(super) fn of(action: &Action) -> Result<Self, Error> {
        let Some(brokers) = &action.assignment else {
            return Ok(Self::Spread {
                partitions: action.partitions,
                replicas: action.replicas,
            });
        };
        if action.replicas.is_some() {
            let reason = "create-topic takes replicas or assignment, not both";
            return Err(Error::invalid(reason));
        }
        if brokers.len() > BROKERS as usize {
            let reason = "the assignment names more brokers than there are";
            return Err(Error::invalid(reason));
        }
        let count = action.partitions.unwrap_or(1).max(0) as usize;
        // One past the limit is enough to be refused.
        let assignment = vec![brokers.clone(); count.min(PARTITIONS + 1)];
        Ok(Self::Assigned(assignment))
    }
}

impl Engine {
    /// Checks a layout, and gives the brokers of each partition from `first` on.
    pub(crate) fn assign(
        &self,
        layout: Layout,
        first: usize,
    ) -> Result<ReplicaAssignment, Refusal> {
        match layout {
            Layout::Spread {
                partitions,
                replicas,
            } => {
                let count = partitions.unwrap_or(self.config.num_partitions).max(0) as usize;
                let replicas = replicas.unwrap_or(self.config.default_replication_factor);
                self.check_replication_factor(replicas)?;
                self.topics.check_room(count)?;
                let spread = |partition| self.spread(partition, replicas as usize);
                Ok((first..first + count).map(spread).collect())
            }
            Layout::Assigned(assignment) => {
                self.topics.check_room(assignment.len())?;
                for replicas in &assignment {
                    self.check_replicas(replicas, assignment[0].len())?;
                }
                Ok(assignment)
            }
        }
    }

    fn check_replication_factor(&self, replicas: i32) -> Result<(), Refusal> {
        let brokers = self.brokers.iter().len();
        let reason = if !(1..=brokers as i32).contains(&replicas) {
            format!(
                "the replication factor is {replicas}; \
                 it must be from 1 to the number of brokers, {brokers}"
            )
        } else if !self.brokers.iter().any(|broker| broker.running) {
            "no broker is running".into()
        } else {
            return Ok(());
        };
        Err(ErrorCode::InvalidReplicationFactor.because(reason))
    }

    /// Each partition starts one broker further round the ring. Stopped brokers come last.
    fn spread(&self, partition: usize, replicas: usize) -> Vec<BrokerId> {
        let mut ring = Vec::from_iter(self.brokers.iter().map(|broker| broker.id));
        ring.rotate_left(partition % self.brokers.iter().len());
        ring.sort_by_key(|id| !self.brokers.is_running(*id));
        ring.truncate(replicas);
        ring
    }

    fn check_replicas(&self, replicas: &[BrokerId], factor: usize) -> Result<(), Refusal> {
        self.check_brokers(replicas)?;
        let problem = if !replicas.iter().any(|id| self.brokers.is_running(*id)) {
            "it names no running broker"
        } else if replicas.len() != factor {
            "its partitions differ in their number of replicas"
        } else {
            return Ok(());
        };
        Err(invalid_assignment(problem))
    }

    pub(super) fn check_brokers(&self, replicas: &[BrokerId]) -> Result<(), Refusal> {
        if let Some(unknown) = replicas.iter().find_map(|id| self.brokers.find(*id).err()) {
            return Err(invalid_assignment(&unknown.to_string()));
        }
        if BTreeSet::from_iter(replicas).len() < replicas.len() {
            return Err(invalid_assignment("it names a broker twice"));
        }
        Ok(())
    }
}

pub(super) fn invalid_assignment(problem: &str) -> Refusal {
    ErrorCode::InvalidReplicaAssignment.because(format!("the assignment is invalid: {problem}"))
}
