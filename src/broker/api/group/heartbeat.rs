//! Heartbeat v0-4.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::identity;
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code};
use crate::model::kafka::ErrorCode;

impl Handler for HeartbeatRequest {
    type Response = HeartbeatResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let group = self.group_id.as_str();
        let generation = self.generation_id;
        let who = identity(&self.member_id, &self.group_instance_id);
        let result = call.attempt(|| engine.classic_heartbeat(broker, group, who, generation));
        call.tells_of_a_rebalance = call.error == Some(ErrorCode::RebalanceInProgress);
        Outcome::Reply(HeartbeatResponse::default().with_error_code(code(&result)))
    }
}
