//! SyncGroup v0-5.

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{identity, reply_when_ready};
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code, text};
use crate::broker::group::{Sync, SyncReply};
use crate::model::kafka::{ErrorCode, Refusal};

impl Handler for SyncGroupRequest {
    type Response = SyncGroupResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let assignments = self.assignments.iter();
        let assignments = assignments.map(|own| (&*own.member_id, &*own.assignment));
        let sync = Sync {
            who: identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id,
            protocol_type: self.protocol_type.as_deref(),
            protocol: self.protocol_name.as_deref(),
            assignments: assignments.collect(),
        };
        let promise = call.before(None, None).and_then(|()| {
            if call.version >= 5 && (sync.protocol_type.is_none() || sync.protocol.is_none()) {
                return Err(ErrorCode::InconsistentGroupProtocol.into());
            }
            engine.sync_group(call.broker, group, &sync)
        });
        match promise {
            Ok(promise) => reply_when_ready(group, promise, call, respond),
            Err(refusal) => Outcome::Reply(respond(Err(refusal), call)),
        }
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
