//! ShareGroupHeartbeat v1.

use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use uuid::Uuid;

use super::check_member_id;
use crate::broker::api::group::{client, close_if_too_long};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, message, needs, text,
};
use crate::broker::group::ShareHeartbeat;

impl Handler for ShareGroupHeartbeatRequest {
    type Response = ShareGroupHeartbeatResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let names = self.subscribed_topic_names.as_ref();
        let beat = ShareHeartbeat {
            member_id: self.member_id.as_str().into(),
            epoch: self.member_epoch,
            client: client(call),
            rack_id: self.rack_id.as_deref(),
            topic_names: names.map(|names| names.iter().map(|name| name.as_str().into()).collect()),
        };
        if let Some(close) = close_if_too_long([group].into_iter().chain(beat.rack_id)) {
            return close;
        }
        let topics = beat.topic_names.iter().flatten();
        call.access.require(engine, needs::SUBSCRIPTION, topics);
        let broker = call.broker;
        let result = call.attempt(|| {
            check_member_id(&beat.member_id)?;
            beat.validate(group)?;
            engine.share_heartbeat(broker, &group.into(), beat)
        });
        let response = ShareGroupHeartbeatResponse::default()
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
