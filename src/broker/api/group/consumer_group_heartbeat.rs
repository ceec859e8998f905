//! ConsumerGroupHeartbeat v0-1. Regular expressions are resolved, and targets computed, within the request.

use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use uuid::Uuid;

use super::{client, close_if_too_long, identity};
use crate::broker::api::wire::needs;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, message, text,
};
use crate::broker::group::Heartbeat;

impl Handler for ConsumerGroupHeartbeatRequest {
    type Response = ConsumerGroupHeartbeatResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let broker = call.broker;
        let brings_own_id = call.version >= 1;
        let names = self.subscribed_topic_names.as_ref();
        let owned = self.topic_partitions.as_ref().map(|topics| {
            topics.iter().flat_map(|topic| {
                let id = topic.topic_id.as_u128();
                topic.partitions.iter().map(move |index| (id, *index))
            })
        });
        let beat = Heartbeat {
            who: identity(&self.member_id, &self.instance_id),
            epoch: self.member_epoch,
            client: client(call),
            rack_id: self.rack_id.as_deref(),
            rebalance_timeout_ms: Some(self.rebalance_timeout_ms).filter(|ms| *ms != -1),
            topic_names: names.map(|names| names.iter().map(|name| name.as_str().into()).collect()),
            regex: self.subscribed_topic_regex.as_deref(),
            assignor: self.server_assignor.as_deref(),
            owned: owned.map(Iterator::collect),
        };
        let kept = [group, beat.who.member_id].into_iter().chain(beat.regex);
        if let Some(close) = close_if_too_long(kept) {
            return close;
        }
        call.access.require(
            engine,
            needs::SUBSCRIPTION,
            beat.topic_names.iter().flatten(),
        );
        let result = call.before(None, None).and_then(|()| {
            engine.check_consumer_protocol()?;
            beat.validate(group, brings_own_id)?;
            engine.consumer_heartbeat(broker, group, beat, call.access.requester())
        });
        let result = call.after(None, None, result);
        let response = ConsumerGroupHeartbeatResponse::default()
            .with_error_code(code(&result))
            .with_error_message(message(&result));
        let Ok(reply) = result else {
            return Outcome::Reply(response);
        };
        call.tells_of_a_rebalance = reply.has_moved && self.member_epoch > 0;
        let assignment = reply.assignment.map(|partitions| {
            let topics = by_topic(partitions).map(|(id, partitions)| {
                TopicPartitions::default()
                    .with_topic_id(Uuid::from_u128(id))
                    .with_partitions(partitions)
            });
            Assignment::default().with_topic_partitions(topics.collect())
        });
        let response = response
            .with_member_id(Some(text(&reply.member_id)))
            .with_member_epoch(reply.epoch)
            .with_heartbeat_interval_ms(reply.interval_ms);
        Outcome::Reply(response.with_assignment(assignment))
    }
}
