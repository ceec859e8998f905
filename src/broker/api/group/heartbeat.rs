//! Heartbeat v0-4.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::{check_group, identity};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code};
use crate::broker::engine::Engine;
use crate::model::request::RequestSummary;

impl Handler for HeartbeatRequest {
    type Response = HeartbeatResponse;
    const QUIET: bool = true;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.groups.push(self.group_id.as_str().into());
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (group, generation) = (self.group_id.as_str(), self.generation_id);
        let who = identity(&self.member_id, &self.group_instance_id);
        let checked = check_group(engine, call, group);
        let result = call.attempt(|| {
            checked?;
            let (config, out) = (&engine.config.group, &mut engine.out);
            Ok(engine
                .groups
                .classic_heartbeat(group, who, generation, config, out)?)
        });
        Outcome::Reply(HeartbeatResponse::default().with_error_code(code(&result)))
    }
}
