//! ConsumerGroupHeartbeat v0-1. Regular expressions are resolved, and targets computed, within the request.

use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use uuid::Uuid;

use super::{close_if_too_long, identity};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, message, text};
use crate::broker::api::wire::rows::by_topic;
use crate::broker::engine::Engine;
use crate::broker::group::{Heartbeat, TopicView};
use crate::model::request::RequestSummary;

impl Handler for ConsumerGroupHeartbeatRequest {
    type Response = ConsumerGroupHeartbeatResponse;
    const QUIET: bool = true;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.groups.push(self.group_id.as_str().into());
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (group, broker, version) = (self.group_id.as_str(), call.broker, call.version);
        let names = self.subscribed_topic_names.as_ref();
        let owned = self.topic_partitions.as_ref().map(|topics| {
            let topics = topics.iter();
            topics.flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|index| (topic.topic_id.as_u128(), *index))
            })
        });
        let beat = Heartbeat {
            who: identity(&self.member_id, &self.instance_id),
            epoch: self.member_epoch,
            client_id: call.client_id.clone().unwrap_or_default(),
            rack_id: self.rack_id.as_deref(),
            rebalance_timeout_ms: Some(self.rebalance_timeout_ms).filter(|ms| *ms != -1),
            topic_names: names.map(|names| names.iter().map(|name| name.as_str().into()).collect()),
            regex: self.subscribed_topic_regex.as_deref(),
            assignor: self.server_assignor.as_deref(),
            owned: owned.map(Iterator::collect),
        };
        if let Some(close) =
            close_if_too_long([group, beat.who.member_id].into_iter().chain(beat.regex))
        {
            return close;
        }
        let result = call.attempt(|| {
            beat.validate(group, version >= 1)?;
            let here = engine.brokers.check_group_coordinator(broker, group);
            here.map_err(|refusal| refusal.error)?;
            let topics = engine.topics.iter().map(|topic| TopicView {
                name: topic.name.clone(),
                id: topic.id,
                partitions: topic.partitions.len() as i32,
            });
            let (config, out) = (&engine.config.group, &mut engine.out);
            engine.groups.consumer_heartbeat(
                group,
                beat,
                engine.topics.version,
                topics,
                config,
                out,
            )
        });
        let response = ConsumerGroupHeartbeatResponse::default()
            .with_error_code(code(&result))
            .with_error_message(message(&result));
        let Ok(reply) = result else {
            return Outcome::Reply(response);
        };
        let assignment = reply.assignment.map(|partitions| {
            let topics = by_topic(partitions).into_iter().map(|(id, partitions)| {
                TopicPartitions::default()
                    .with_topic_id(Uuid::from_u128(id))
                    .with_partitions(partitions)
            });
            Assignment::default().with_topic_partitions(topics.collect())
        });
        Outcome::Reply(
            response
                .with_member_id(Some(text(&reply.member_id)))
                .with_member_epoch(reply.epoch)
                .with_heartbeat_interval_ms(reply.interval_ms)
                .with_assignment(assignment),
        )
    }
}
