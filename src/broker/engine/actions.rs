//! Carries out actions. One that is refused has changed nothing.

use super::{Engine, Layout, Shutdown};
use crate::broker::outbox::Outbox;
use crate::broker::partition::Partition;
use crate::model::error::Error;
use crate::model::fault::{Action, Verb};
use crate::model::kafka::{CoordinatorType, TopicPartition, coordinator_partition};

impl Engine {
    /// The server carries out those that concern requests or the input.
    pub(crate) fn act(&mut self, action: &Action) -> Result<(), Error> {
        if let Some(id) = action.broker {
            self.brokers.find(id)?;
        }
        let broker = || action.needs("broker", action.broker);
        let transactional_id = action.transactional_id.as_deref();
        match action.verb {
            Verb::CreateTopic => self.create_topic_for(action)?,
            Verb::StopBroker => self.stop_broker(broker()?, Shutdown::of(action)),
            Verb::StartBroker => self.start_broker(broker()?),
            Verb::PauseFollower => self.pause_followers(action, true)?,
            Verb::ResumeFollower => self.pause_followers(action, false)?,
            Verb::StepFollower => {
                let broker = broker()?;
                self.act_on_partition(action, |partition, out| {
                    partition.step_follower(broker, out)
                })?;
            }
            Verb::SetIsr => {
                let isr = action.needs("isr", action.isr.as_deref())?;
                self.act_on_partition(action, |partition, out| partition.set_isr(isr, out))?;
            }
            Verb::ElectLeader => {
                let elect = |partition: &mut Partition, out: &mut Outbox| {
                    let same = partition
                        .running_leader()
                        .filter(|_| action.same == Some(true));
                    partition.elect_leader(
                        action.broker.or(same),
                        action.unclean == Some(true),
                        out,
                    )
                };
                match action.all {
                    Some(true) => self.act_on_partitions(action, elect)?,
                    _ => self.act_on_partition(action, elect)?,
                }
            }
            Verb::RemoveLeader => self.act_on_partitions(action, Partition::remove_leader)?,
            Verb::RestoreLeaders => self.restore_leaders(),
            Verb::ForgetProducers => self.act_on_partition(action, |partition, out| {
                partition.expire_producers(i64::MAX, out);
                Ok(())
            })?,
            Verb::Compact => self.compact(action)?,
            Verb::MoveCoordinator => self.move_coordinator(action)?,
            Verb::HoldMarkers => self.markers.hold(transactional_id, true),
            Verb::ReleaseMarkers => self.markers.hold(transactional_id, false),
            Verb::ExpireTransaction => {
                self.expire_transaction(action.needs("transactional_id", transactional_id)?)?;
            }
            Verb::ExpireMembers => {
                let group = action.needs("group", action.group.as_deref())?;
                let client_id = action.client_id.as_deref();
                let process = action
                    .process
                    .as_ref()
                    .map(|_| self.processes.find(action))
                    .transpose()?;
                self.groups
                    .expire_members(group, client_id, process, &mut self.out)?;
                self.hurry_locks(|own, _, is_member| **own == *group && !is_member);
            }
            Verb::Rebalance => {
                let group = action.needs("group", action.group.as_deref())?;
                self.groups.rebalance(group, &mut self.out)?;
            }
            Verb::StartClient => self.start_processes()?,
            Verb::CrashClient | Verb::StopClient | Verb::FreezeClient | Verb::ThawClient => {
                self.strike_process(action)?
            }
            Verb::Heal => self.heal(),
            Verb::Release
            | Verb::WriteInput
            | Verb::WriteBadRecord
            | Verb::AddPartition
            | Verb::StopDependency
            | Verb::StartDependency => {}
        }
        Ok(())
    }

    fn act_on_partition(
        &mut self,
        action: &Action,
        act: impl FnOnce(&mut Partition, &mut Outbox) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let topic = action.needs("topic", action.topic.as_deref())?;
        let partition = self.topics.find_partition(topic, action.partition)?;
        let id = partition.id.clone();
        self.change_partition(&id, act).expect("it was just found")
    }

    /// On all that its `topic` and `partition` select. It is refused only if each of them refuses.
    fn act_on_partitions(
        &mut self,
        action: &Action,
        act: impl Fn(&mut Partition, &mut Outbox) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let topic = action.topic.as_deref();
        topic.map(|name| self.topics.find(name)).transpose()?;
        let mut ids = self.topics.partition_ids(topic);
        ids.retain(|id| action.partition.is_none_or(|it| it == id.partition));
        let results = ids
            .iter()
            .map(|id| self.change_partition(id, &act).expect("it was just listed"));
        let none = || Err(Error::not_found("there is no such partition"));
        results.reduce(Result::or).unwrap_or_else(none)
    }

    pub(super) fn restore_leaders(&mut self) {
        self.change_partitions(None, Partition::restore_leader);
    }

    /// With as many replicas as the others have.
    pub(crate) fn add_partition(&mut self, topic: &str) -> Result<TopicPartition, Error> {
        let own = self.topics.find(topic)?;
        let layout = Layout::Spread {
            partitions: Some(1),
            replicas: Some(own.partitions[0].replicas().len() as i32),
        };
        let (name, count) = (own.name.clone(), own.partitions.len());
        let added = self
            .assign(layout, count)
            .and_then(|it| self.add_partitions(topic, it));
        added.map_err(|why| Error::invalid(format!("cannot add a partition to {topic}: {why}")))?;
        Ok(TopicPartition::new(name, count as i32))
    }

    fn create_topic_for(&mut self, action: &Action) -> Result<(), Error> {
        let layout = Layout::of(action)?;
        let topic = action.needs("topic", action.topic.as_deref())?;
        let created = self.create_topic(topic, layout, action.config.clone().unwrap_or_default());
        created.map_err(|why| Error::invalid(format!("cannot create the topic {topic:?}: {why}")))
    }

    /// Without a broker, as in a rule's `then`, it means every follower.
    fn pause_followers(&mut self, action: &Action, paused: bool) -> Result<(), Error> {
        if action.partition.is_some() {
            return self.act_on_partition(action, |partition, _| {
                if let Some(broker) = action.broker {
                    partition.replica_index(broker)?;
                }
                partition.pause_followers(action.broker, paused);
                Ok(())
            });
        }
        if let Some(topic) = &action.topic {
            self.topics.find(topic)?;
        } else if let Some(broker) = action.broker {
            self.brokers.known_mut(broker).paused = paused;
        }
        self.change_partitions(action.topic.as_deref(), |partition, _| {
            partition.pause_followers(action.broker, paused)
        });
        Ok(())
    }

    /// Without a partition, it means all of the topic's.
    fn compact(&mut self, action: &Action) -> Result<(), Error> {
        let name = action.needs("topic", action.topic.as_deref())?;
        let topic = self.topics.find(name)?;
        if !topic.config.compact {
            let reason = format!(
                "cannot compact the topic {name:?}: its cleanup.policy does not include compact"
            );
            return Err(Error::invalid(reason));
        }
        let mut ids = self.topics.partition_ids(Some(name));
        if action.partition.is_some() {
            let only = self.topics.find_partition(name, action.partition)?;
            ids = vec![only.id.clone()];
        }
        for id in ids {
            let [_, room] = self.total_and_free_memory();
            self.change_partition(&id, |partition, out| partition.compact(room, out))
                .expect("it was just found");
        }
        Ok(())
    }

    fn move_coordinator(&mut self, action: &Action) -> Result<(), Error> {
        let (kind, id) = match (&action.transactional_id, &action.group) {
            (Some(id), None) => (CoordinatorType::Transaction, id),
            (None, Some(id)) => (CoordinatorType::Group, id),
            _ => {
                let reason = "move-coordinator needs either transactional_id or group";
                return Err(Error::invalid(reason));
            }
        };
        let current = self.brokers.coordinator(kind, id).broker;
        let Some(broker) = action.broker.or(self.brokers.next_running(current)) else {
            let reason = "no other broker is running to take the coordinator";
            return Err(Error::invalid(reason));
        };
        if !self.brokers.is_running(broker) {
            let reason = format!("broker {broker} cannot take the coordinator: it is stopped");
            return Err(Error::invalid(reason));
        }
        self.assign_coordinator(kind, coordinator_partition(id), broker);
        Ok(())
    }
}
