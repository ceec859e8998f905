//! The topics: looking them up, creating, growing and deleting them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Engine;
use crate::broker::outbox::Watch;
use crate::broker::partition::Partition;
use crate::model::config::{BrokerConfig, TopicConfig};
use crate::model::kafka::{
    BrokerId, ErrorCode, METADATA_TOPIC, Name, OFFSETS_TOPIC, Refusal, TRANSACTION_STATE_TOPIC,
    TopicPartition,
};
use crate::model::limits;
use crate::observe::trace::EventKind;

pub(crate) struct Topic {
    pub name: Name,
    pub id: u128,
    pub config: Arc<TopicConfig>,
    pub partitions: Vec<Partition>,
}

pub(crate) struct Topics {
    by_name: BTreeMap<Name, Topic>,
    names: BTreeMap<u128, Name>,
    by_metric_name: BTreeMap<String, Name>,
    partition_count: usize,
    ids: fastrand::Rng,
    /// Rises whenever a topic is created, deleted or grown.
    pub version: u64,
}

/// Where new partitions go.
pub(crate) enum Layout {
    /// `None` takes the broker's default.
    Spread {
        partitions: Option<i32>,
        replicas: Option<i32>,
    },
    /// The brokers of each partition; the first leads.
    Assigned(Vec<Vec<BrokerId>>),
}

fn unknown() -> Refusal {
    ErrorCode::UnknownTopicOrPartition.into()
}

/// Kafka's metrics cannot tell '.' from '_', so topics that differ only in those collide.
fn metric_name(topic: &str) -> String {
    topic.replace('.', "_")
}

impl Topics {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            by_name: BTreeMap::new(),
            names: BTreeMap::new(),
            by_metric_name: BTreeMap::new(),
            partition_count: 0,
            ids: fastrand::Rng::with_seed(!seed),
            version: 0,
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.by_name.values()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Topic> {
        self.by_name.get(name)
    }

    pub(crate) fn by_id(&self, id: u128) -> Option<&Topic> {
        self.get(self.names.get(&id)?)
    }

    /// Shares a known topic's name instead of allocating another.
    pub(crate) fn name(&self, name: &str) -> Name {
        self.get(name)
            .map_or_else(|| name.into(), |topic| topic.name.clone())
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.iter().flat_map(|topic| &topic.partitions)
    }

    pub(crate) fn contains(&self, id: &TopicPartition) -> bool {
        self.partition(id).is_ok()
    }

    pub(crate) fn partition(&self, id: &TopicPartition) -> Result<&Partition, Refusal> {
        self.get(&id.topic)
            .and_then(|topic| topic.partitions.get(id.partition as usize))
            .ok_or_else(unknown)
    }

    pub(super) fn partition_mut(&mut self, id: &TopicPartition) -> Result<&mut Partition, Refusal> {
        self.by_name
            .get_mut(&*id.topic)
            .and_then(|topic| topic.partitions.get_mut(id.partition as usize))
            .ok_or_else(unknown)
    }

    pub(crate) fn check_name(name: &str) -> Result<(), Refusal> {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
        if !(1..=249).contains(&name.len())
            || matches!(name, "." | "..")
            || !name.bytes().all(legal)
        {
            return Err(ErrorCode::InvalidTopicException
                .because("a topic's name is 1 to 249 ASCII letters, digits, '.', '_' and '-'"));
        }
        Ok(())
    }

    pub(crate) fn new_id(&mut self) -> u128 {
        // The top bit is clear so that the id's base64 never starts with '-', which tools take for a flag.
        self.ids.u128(2..1 << 127)
    }

    pub(crate) fn check_free(&self, name: &str) -> Result<(), Refusal> {
        Self::check_name(name)?;
        if name == METADATA_TOPIC {
            return Err(ErrorCode::InvalidRequest.because(format!("{name} is Kafka's own topic")));
        }
        if matches!(name, OFFSETS_TOPIC | TRANSACTION_STATE_TOPIC) {
            return Err(ErrorCode::InvalidTopicException.because(format!(
                "{name} is Kafka's own topic, and klamm keeps none of those"
            )));
        }
        if self.get(name).is_some() {
            return Err(
                ErrorCode::TopicAlreadyExists.because(format!("Topic '{name}' already exists."))
            );
        }
        match self.by_metric_name.get(&metric_name(name)) {
            Some(other) => Err(ErrorCode::InvalidTopicException.because(format!(
                "Topic '{name}' collides with existing topic: {other}"
            ))),
            None => Ok(()),
        }
    }
}

impl Engine {
    /// Checks a layout, and gives the brokers of each partition from `first` on.
    pub(crate) fn assign(
        &self,
        layout: Layout,
        first: usize,
    ) -> Result<Vec<Vec<BrokerId>>, Refusal> {
        let check_room = |count: usize| {
            if count == 0 {
                Err(ErrorCode::InvalidPartitions.because("a topic needs at least one partition"))
            } else if count > limits::PARTITIONS - self.topics.partition_count {
                Err(ErrorCode::PolicyViolation.because(format!(
                    "klamm holds at most {} partitions over all topics",
                    limits::PARTITIONS
                )))
            } else {
                Ok(())
            }
        };
        match layout {
            Layout::Spread {
                partitions,
                replicas,
            } => {
                let (replicas, brokers) = (
                    replicas.unwrap_or(self.config.default_replication_factor),
                    self.brokers.iter().len(),
                );
                if !(1..=brokers as i32).contains(&replicas) {
                    let reason = format!(
                        "the replication factor is {replicas}; it must be from 1 to the number of brokers, {brokers}"
                    );
                    return Err(ErrorCode::InvalidReplicationFactor.because(reason));
                }
                if !self.brokers.iter().any(|broker| broker.running) {
                    return Err(ErrorCode::InvalidReplicationFactor.because("no broker is running"));
                }
                let count = partitions.unwrap_or(self.config.num_partitions).max(0) as usize;
                check_room(count)?;
                let spread = |partition: usize| {
                    let mut ring: Vec<BrokerId> =
                        self.brokers.iter().map(|broker| broker.id).collect();
                    ring.rotate_left(partition % brokers);
                    ring.sort_by_key(|id| !self.brokers.is_running(*id));
                    ring[..replicas as usize].to_vec()
                };
                Ok((first..first + count).map(spread).collect())
            }
            Layout::Assigned(assignment) => {
                check_room(assignment.len())?;
                for replicas in &assignment {
                    let problem = if let Some(error) =
                        replicas.iter().find_map(|id| self.brokers.find(*id).err())
                    {
                        error.to_string()
                    } else if replicas.iter().collect::<BTreeSet<_>>().len() < replicas.len() {
                        "it names a broker twice".into()
                    } else if !replicas.iter().any(|id| self.brokers.is_running(*id)) {
                        "it names no running broker".into()
                    } else if replicas.len() != assignment[0].len() {
                        "its partitions differ in their number of replicas".into()
                    } else {
                        continue;
                    };
                    return Err(ErrorCode::InvalidReplicaAssignment
                        .because(format!("the assignment is invalid: {problem}")));
                }
                Ok(assignment)
            }
        }
    }

    pub(crate) fn create_topic(
        &mut self,
        name: &str,
        layout: Layout,
        overrides: BTreeMap<String, String>,
    ) -> Result<(), Refusal> {
        self.topics.check_free(name)?;
        let config = self.config.topic(overrides)?;
        self.out.warnings.once(config.warnings());
        let assignment = self.assign(layout, 0)?;
        let (name, id) = (Name::from(name), self.topics.new_id());
        self.topics.names.insert(id, name.clone());
        self.topics
            .by_metric_name
            .insert(metric_name(&name), name.clone());
        self.topics.by_name.insert(
            name.clone(),
            Topic {
                name: name.clone(),
                id,
                config: Arc::new(config),
                partitions: Vec::new(),
            },
        );
        self.add_partitions(&name, assignment)
    }

    /// Takes an assignment from [`Engine::assign`].
    pub(crate) fn add_partitions(
        &mut self,
        name: &str,
        assignment: Vec<Vec<BrokerId>>,
    ) -> Result<(), Refusal> {
        let topic = self.topics.by_name.get_mut(name).ok_or_else(unknown)?;
        self.topics.partition_count += assignment.len();
        self.topics.version += 1;
        for replicas in assignment {
            let id = TopicPartition::new(topic.name.clone(), topic.partitions.len() as i32);
            let brokers = replicas.iter().filter_map(|id| self.brokers.get(*id));
            let replicas = brokers.map(|broker| (broker.id, broker.running, broker.paused));
            topic.partitions.push(Partition::new(
                id,
                topic.config.clone(),
                replicas,
                &mut self.out,
            ));
        }
        Ok(())
    }

    pub(crate) fn reconfigure_topic(
        &mut self,
        name: &str,
        config: TopicConfig,
    ) -> Result<(), Refusal> {
        self.out.warnings.once(config.warnings());
        let config = Arc::new(config);
        self.topics
            .by_name
            .get_mut(name)
            .ok_or_else(unknown)?
            .config = config.clone();
        self.change_partitions(Some(name), |partition, out| {
            partition.reconfigure(config.clone(), out)
        });
        Ok(())
    }

    /// Puts new broker configs in force, also for the topics that inherit from them.
    pub(crate) fn reconfigure(&mut self, config: BrokerConfig) {
        self.out.warnings.once(config.warnings());
        self.config = config;
        let changed = self.topics.iter().filter_map(|topic| {
            let config = self.config.resolve_topic(topic.config.overrides.clone());
            (config != *topic.config).then(|| (topic.name.clone(), config))
        });
        for (name, config) in Vec::from_iter(changed) {
            self.reconfigure_topic(&name, config)
                .expect("it was just listed");
        }
    }

    pub(crate) fn delete_topic(&mut self, name: &str) -> Result<(), Refusal> {
        let topic = self.topics.by_name.remove(name).ok_or_else(unknown)?;
        self.topics.names.remove(&topic.id);
        self.topics.by_metric_name.remove(&metric_name(name));
        self.topics.partition_count -= topic.partitions.len();
        self.topics.version += 1;
        self.groups.topic_deleted(name);
        for partition in topic.partitions {
            self.memory -= partition.log().memory();
            self.partition_deadlines.set(&partition.id, None);
            self.out
                .record_on(&partition.id, EventKind::DeletePartition {});
            self.out.wake(Watch::Partition(partition.id));
        }
        Ok(())
    }
}
