//! SyncGroup v0-5.

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{check_group, identity, when_kept};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::engine::Engine;
use crate::broker::group::{Sync, SyncReply};
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::request::RequestSummary;

impl Handler for SyncGroupRequest {
    type Response = SyncGroupResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.groups.push(self.group_id.as_str().into());
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let checked = call.before(None, None).and_then(|()| {
            if call.version >= 5 && (self.protocol_type.is_none() || self.protocol_name.is_none()) {
                return Err(ErrorCode::InconsistentGroupProtocol.into());
            }
            check_group(engine, call, group)
        });
        if let Err(refusal) = checked {
            return Outcome::Reply(respond(Err(refusal), call));
        }
        let assignments = self
            .assignments
            .iter()
            .map(|own| (&*own.member_id, &*own.assignment));
        let sync = Sync {
            who: identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id,
            protocol_type: self.protocol_type.as_deref(),
            protocol: self.protocol_name.as_deref(),
            assignments: assignments.collect(),
        };
        let promise = engine
            .groups
            .sync(group, &sync, &engine.config.group, &mut engine.out);
        when_kept(group, promise, call, respond)
    }
}

fn respond(reply: Result<SyncReply, Refusal>, call: &mut Call) -> SyncGroupResponse {
    let result = call.after(None, None, reply.and_then(|reply| Ok(reply?)));
    let response = SyncGroupResponse::default().with_error_code(code(&result));
    let Ok(synced) = result else {
        return response;
    };
    response
        .with_protocol_type(Some(text(&synced.protocol_type)))
        .with_protocol_name(Some(text(&synced.protocol)))
        .with_assignment(synced.assignment)
}
