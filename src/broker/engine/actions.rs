//! Carries out actions. One that is refused has changed nothing.

use super::{Engine, Layout};
use crate::broker::outbox::Outbox;
use crate::broker::partition::Partition;
use crate::model::error::Error;
use crate::model::fault::{Action, Verb};
use crate::model::kafka::{
    BrokerId, CoordinatorType, Refusal, TopicPartition, coordinator_partition,
};
use crate::model::{limits, spelling};
use crate::observe::trace::EventKind;

fn refused(refusal: Refusal) -> Error {
    Error::invalid(refusal.to_string())
}

impl Engine {
    /// `release` and `crash-client` concern requests and connections, so the server does those.
    pub(crate) fn act(&mut self, action: &Action) -> Result<(), Error> {
        let broker = action
            .broker
            .map(|id| self.brokers.find(id).map(|broker| broker.id))
            .transpose()?;
        let needed_broker = || action.needs("broker", broker);
        match action.verb {
            Verb::CreateTopic => return self.create_topic_as(action),
            Verb::StopBroker => {
                self.stop_broker(needed_broker()?, action.failover.unwrap_or(true), None)
            }
            Verb::StartBroker => self.start_broker(needed_broker()?),
            Verb::PauseFollower | Verb::ResumeFollower => {
                return self.pause_followers(action, action.verb == Verb::PauseFollower);
            }
            Verb::StepFollower => {
                let broker = needed_broker()?;
                return self.act_on_partition(action, |partition, out| {
                    partition.step_follower(broker, out)
                });
            }
            Verb::SetIsr => {
                let isr = action.needs("isr", action.isr.as_deref())?;
                return self.act_on_partition(action, |partition, out| partition.set_isr(isr, out));
            }
            Verb::ElectLeader => {
                return self.act_on_partition(action, |partition, out| {
                    partition.elect_leader(broker, action.unclean == Some(true), out)
                });
            }
            Verb::ForgetProducers => {
                return self.act_on_partition(action, |partition, out| {
                    partition.expire_producers(i64::MAX, out);
                    Ok(())
                });
            }
            Verb::MoveCoordinator => return self.move_coordinator(action, broker),
            Verb::HoldMarkers | Verb::ReleaseMarkers => self.markers.hold(
                action.transactional_id.as_deref(),
                action.verb == Verb::HoldMarkers,
            ),
            Verb::ExpireTransaction => {
                let id = action.needs("transactional_id", action.transactional_id.as_deref())?;
                if self.transactions.get(id).is_none() {
                    return Err(spelling::unknown(
                        "transactional id",
                        id,
                        self.transactions.iter().map(|transaction| &transaction.id),
                    ));
                }
                let result = self.transactions.time_out(id, &self.config, &mut self.out);
                return result.map_err(|refusal| {
                    Error::invalid(format!("{id:?} has no transaction to expire: {refusal}"))
                });
            }
            Verb::ExpireMembers => {
                let group = action.needs("group", action.group.as_deref())?;
                return self.groups.expire_members(
                    group,
                    action.client_id.as_deref(),
                    &self.config.group,
                    &mut self.out,
                );
            }
            Verb::Release | Verb::CrashClient => {}
        }
        Ok(())
    }

    /// The end of a `crash-broker` fault's `down_ms`.
    pub(super) fn restart_broker(&mut self, broker: BrokerId) {
        self.out.record(EventKind::action(
            &Action::start_broker().broker(broker),
            None,
        ));
        self.start_broker(broker);
    }

    pub(crate) fn expire_all_members(&mut self) {
        self.groups
            .expire_all_members(&self.config.group, &mut self.out);
    }

    /// Starts the brokers, resumes the followers and releases the markers.
    pub(crate) fn heal(&mut self) {
        self.markers.hold(None, false);
        for broker in self
            .brokers
            .iter()
            .map(|broker| broker.id)
            .collect::<Vec<_>>()
        {
            if !self.brokers.is_running(broker) {
                self.restart_broker(broker);
            }
            self.pause_followers(&Action::resume_follower().broker(broker), false)
                .expect("the broker exists");
        }
    }

    /// Finds a partition that a person has named. The number may be left out where there is only one.
    pub(crate) fn named_partition(
        &self,
        topic: &str,
        partition: Option<i32>,
    ) -> Result<&Partition, Error> {
        let partitions = self.named_partitions(topic)?;
        let range = format!("{topic} has the partitions 0 to {}", partitions.len() - 1);
        match partition {
            None if partitions.len() > 1 => {
                Err(Error::invalid(format!("say which partition: {range}")))
            }
            _ => {
                let index = partition.unwrap_or(0);
                partitions.get(index as usize).ok_or_else(|| {
                    Error::not_found(format!("there is no partition {index}: {range}"))
                })
            }
        }
    }

    fn named_partitions(&self, topic: &str) -> Result<&[Partition], Error> {
        let unknown = || {
            spelling::unknown("topic", topic, self.topics.iter().map(|topic| &topic.name))
                .to_string()
        };
        Ok(&self
            .topics
            .get(topic)
            .ok_or_else(|| Error::not_found(unknown()))?
            .partitions)
    }

    fn partition_of(&self, action: &Action) -> Result<TopicPartition, Error> {
        Ok(self
            .named_partition(
                action.needs("topic", action.topic.as_deref())?,
                action.partition,
            )?
            .id
            .clone())
    }

    fn act_on_partition(
        &mut self,
        action: &Action,
        act: impl FnOnce(&mut Partition, &mut Outbox) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.change_partition(&self.partition_of(action)?, act)
            .map_err(refused)?
    }

    fn create_topic_as(&mut self, action: &Action) -> Result<(), Error> {
        let layout = match &action.assignment {
            Some(_) if action.replicas.is_some() => {
                return Err(Error::invalid(
                    "create-topic takes replicas or assignment, not both",
                ));
            }
            // One past the limit is enough to be refused.
            Some(brokers) if brokers.len() <= limits::BROKERS as usize => Layout::Assigned(vec![
                    brokers.clone();
                    action
                        .partitions
                        .unwrap_or(1)
                        .clamp(0, limits::PARTITIONS as i32 + 1)
                        as usize
                ]),
            Some(_) => {
                return Err(Error::invalid(
                    "the assignment names more brokers than there are",
                ));
            }
            None => Layout::Spread {
                partitions: action.partitions,
                replicas: action.replicas,
            },
        };
        let topic = action.needs("topic", action.topic.as_deref())?;
        let created = self.create_topic(topic, layout, action.config.clone().unwrap_or_default());
        created.map_err(|refusal| {
            Error::invalid(format!("cannot create the topic {topic:?}: {refusal}"))
        })
    }

    /// Without a broker, as in a rule's `then`, it means every follower.
    fn pause_followers(&mut self, action: &Action, paused: bool) -> Result<(), Error> {
        let pause = |partition: &mut Partition, _: &mut Outbox| {
            partition.pause_followers(action.broker, paused)
        };
        if action.partition.is_some() {
            return self.act_on_partition(action, |partition, out| {
                action
                    .broker
                    .map(|broker| partition.replica_index(broker))
                    .transpose()?;
                pause(partition, out);
                Ok(())
            });
        }
        match (&action.topic, action.broker) {
            (Some(topic), _) => drop(self.named_partitions(topic)?),
            (None, Some(broker)) => self.brokers.known_mut(broker).paused = paused,
            (None, None) => {}
        }
        self.change_partitions(action.topic.as_deref(), pause);
        Ok(())
    }

    fn move_coordinator(&mut self, action: &Action, broker: Option<BrokerId>) -> Result<(), Error> {
        let (kind, id) = match (&action.transactional_id, &action.group) {
            (Some(id), None) => (CoordinatorType::Transaction, id),
            (None, Some(id)) => (CoordinatorType::Group, id),
            _ => {
                return Err(Error::invalid(
                    "move-coordinator needs either transactional_id or group",
                ));
            }
        };
        let broker = broker.or_else(|| {
            self.brokers
                .next_running(self.brokers.coordinator(kind, id).broker)
        });
        let broker = broker
            .ok_or_else(|| Error::invalid("no other broker is running to take the coordinator"))?;
        if !self.brokers.is_running(broker) {
            return Err(Error::invalid(format!(
                "broker {broker} cannot take the coordinator: it is stopped"
            )));
        }
        self.brokers
            .move_coordinator(kind, coordinator_partition(id), broker, &mut self.out);
        Ok(())
    }
}
