//! The topics: looking them up, creating, growing and deleting them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Engine, Layout, ReplicaAssignment};
use crate::broker::outbox::Watch;
use crate::broker::partition::Partition;
use crate::model::config::{BrokerConfig, Settings, TopicConfig};
use crate::model::error::Error;
use crate::model::kafka::{
    ErrorCode, METADATA_TOPIC, Name, OFFSETS_TOPIC, Refusal, TOPIC_NAMES, TRANSACTION_STATE_TOPIC,
    TopicPartition, is_topic_name,
};
use crate::model::limits::PARTITIONS;
use crate::model::spelling;
use crate::observe::trace::{EventKind, Evidence};

pub(crate) struct Topic {
    pub name: Name,
    pub id: u128,
    pub config: Arc<TopicConfig>,
    pub partitions: Vec<Partition>,
    /// Whether a Metadata request made it.
    pub is_auto_created: bool,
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

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Topic> + Clone {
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

    /// Those of one topic, or of all.
    pub(super) fn partition_ids(&self, topic: Option<&str>) -> Vec<TopicPartition> {
        let id = |partition: &Partition| partition.id.clone();
        match topic.map(|name| self.get(name)) {
            Some(Some(topic)) => topic.partitions.iter().map(id).collect(),
            Some(None) => Vec::new(),
            None => self.partitions().map(id).collect(),
        }
    }

    pub(crate) fn contains(&self, id: &TopicPartition) -> bool {
        self.partition(id).is_ok()
    }

    pub(crate) fn partition(&self, id: &TopicPartition) -> Result<&Partition, Refusal> {
        let topic = self.get(&id.topic).ok_or_else(unknown)?;
        let partition = topic.partitions.get(id.partition as usize);
        partition.ok_or_else(unknown)
    }

    /// Only for [`Engine::change_partition`].
    pub(super) fn partition_mut(&mut self, id: &TopicPartition) -> Result<&mut Partition, Refusal> {
        let topic = self.by_name.get_mut(&*id.topic).ok_or_else(unknown)?;
        let partition = topic.partitions.get_mut(id.partition as usize);
        partition.ok_or_else(unknown)
    }

    /// Finds a topic that a person has named.
    pub(super) fn find(&self, name: &str) -> Result<&Topic, Error> {
        self.get(name).ok_or_else(|| {
            let unknown = spelling::unknown("topic", name, self.by_name.keys());
            Error::not_found(unknown.to_string())
        })
    }

    /// Finds a partition that a person has named. The number may be left out where there is only one.
    pub(crate) fn find_partition(
        &self,
        topic: &str,
        index: Option<i32>,
    ) -> Result<&Partition, Error> {
        let partitions = &self.find(topic)?.partitions;
        let range = format!("{topic} has the partitions 0 to {}", partitions.len() - 1);
        if index.is_none() && partitions.len() > 1 {
            return Err(Error::invalid(format!("say which partition: {range}")));
        }
        let index = index.unwrap_or(0);
        let missing = || Error::not_found(format!("there is no partition {index}: {range}"));
        partitions.get(index as usize).ok_or_else(missing)
    }

    pub(crate) fn check_name(name: &str) -> Result<(), Refusal> {
        if !is_topic_name(name) {
            return Err(ErrorCode::InvalidTopicException.because(TOPIC_NAMES));
        }
        Ok(())
    }

    pub(crate) fn check_free(&self, name: &str) -> Result<(), Refusal> {
        Self::check_name(name)?;
        if name == METADATA_TOPIC {
            return Err(ErrorCode::InvalidRequest.because(format!("{name} is Kafka's own topic")));
        }
        if matches!(name, OFFSETS_TOPIC | TRANSACTION_STATE_TOPIC) {
            let reason = format!("{name} is Kafka's own topic, and klamm keeps none of those");
            return Err(ErrorCode::InvalidTopicException.because(reason));
        }
        if self.get(name).is_some() {
            let reason = format!("Topic '{name}' already exists.");
            return Err(ErrorCode::TopicAlreadyExists.because(reason));
        }
        if let Some(other) = self.by_metric_name.get(&metric_name(name)) {
            let reason = format!("Topic '{name}' collides with existing topic: {other}");
            return Err(ErrorCode::InvalidTopicException.because(reason));
        }
        Ok(())
    }

    pub(super) fn check_room(&self, partitions: usize) -> Result<(), Refusal> {
        if partitions == 0 {
            let reason = "a topic needs at least one partition";
            return Err(ErrorCode::InvalidPartitions.because(reason));
        }
        if partitions > PARTITIONS - self.partition_count {
            let reason = format!("klamm holds at most {PARTITIONS} partitions over all topics");
            return Err(ErrorCode::PolicyViolation.because(reason));
        }
        Ok(())
    }
}

impl Engine {
    pub(crate) fn new_topic_id(&mut self) -> u128 {
        // The top bit is clear so that the id's base64 never starts with '-', which tools take for a flag.
        self.topics.ids.u128(2..1 << 127)
    }

    pub(crate) fn create_topic(
        &mut self,
        name: &str,
        layout: Layout,
        overrides: Settings,
    ) -> Result<(), Refusal> {
        self.topics.check_free(name)?;
        let config = self.config.topic(overrides)?;
        self.out.warnings.once(config.warnings());
        let assignment = self.assign(layout, 0)?;
        let topic = Topic {
            name: name.into(),
            id: self.new_topic_id(),
            config: Arc::new(config),
            partitions: Vec::new(),
            is_auto_created: false,
        };
        let topics = &mut self.topics;
        topics.names.insert(topic.id, topic.name.clone());
        topics
            .by_metric_name
            .insert(metric_name(name), topic.name.clone());
        topics.by_name.insert(topic.name.clone(), topic);
        self.add_partitions(name, assignment)
    }

    /// For a client that asks about a topic, and may allow it to be created. As in Kafka, it must then ask again.
    pub(crate) fn find_or_create_topic(
        &mut self,
        name: &str,
        allowed: bool,
    ) -> Result<(), Refusal> {
        if self.topics.get(name).is_some() {
            return Ok(());
        }
        Topics::check_name(name)?;
        if !allowed || !self.config.auto_create_topics {
            return Err(unknown());
        }
        let layout = Layout::Spread {
            partitions: None,
            replicas: None,
        };
        if let Err(refusal) = self.create_topic(name, layout, Settings::new()) {
            self.out.warn(format_args!(
                "cannot create the topic {name} for a client that asked about it: {refusal}"
            ));
        } else if let Some(topic) = self.topics.by_name.get_mut(name) {
            topic.is_auto_created = true;
        }
        Err(unknown())
    }

    /// Takes an assignment from [`Engine::assign`].
    pub(crate) fn add_partitions(
        &mut self,
        name: &str,
        assignment: ReplicaAssignment,
    ) -> Result<(), Refusal> {
        let topic = self.topics.by_name.get_mut(name).ok_or_else(unknown)?;
        self.topics.partition_count += assignment.len();
        self.topics.version += 1;
        for replicas in assignment {
            let id = TopicPartition::new(topic.name.clone(), topic.partitions.len() as i32);
            let brokers = replicas.iter().filter_map(|id| self.brokers.get(*id));
            let replicas = brokers.map(|broker| (broker.id, broker.running, broker.paused));
            let partition = Partition::new(id, topic.config.clone(), replicas, &mut self.out);
            topic.partitions.push(partition);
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
        let topic = self.topics.by_name.get_mut(name).ok_or_else(unknown)?;
        topic.config = config.clone();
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
        for group in Vec::from_iter(self.shares.groups().cloned()) {
            self.shares.remove(&group, Some(name));
        }
        for partition in topic.partitions {
            self.memory -= partition.log().memory();
            self.partition_deadlines.set(&partition.id, None);
            self.out
                .record_on(&partition.id, EventKind::DeletePartition {});
            self.out.trace.attach(Evidence::Log(partition.copy_log()));
            self.out.wake(Watch::Partition(partition.id));
        }
        Ok(())
    }
}
