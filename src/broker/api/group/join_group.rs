//! JoinGroup v0-9. A join that repeats a parked one gets the same answer, where Kafka never answers the first.

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::{client, close_if_too_long, identity, reply_when_ready};
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code, text};
use crate::broker::group::{Join, JoinReply, Protocol};
use crate::model::kafka::{ErrorCode, Refusal};

impl Handler for JoinGroupRequest {
    type Response = JoinGroupResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let who = identity(&self.member_id, &self.group_instance_id);
        let names = self.protocols.iter().map(|protocol| protocol.name.as_str());
        let kept = [group, who.member_id, &self.protocol_type].into_iter();
        if let Some(close) = close_if_too_long(kept.chain(who.instance_id).chain(names)) {
            return close;
        }
        let protocols = self.protocols.iter().map(|protocol| Protocol {
            name: protocol.name.as_str().into(),
            metadata: Bytes::copy_from_slice(&protocol.metadata),
        });
        let join = Join {
            who,
            client: client(call),
            session_timeout_ms: self.session_timeout_ms,
            rebalance_timeout_ms: match call.version {
                0 => self.session_timeout_ms,
                _ => self.rebalance_timeout_ms,
            },
            protocol_type: &self.protocol_type,
            protocols: protocols.collect(),
            two_steps: call.version >= 4,
            can_skip_assignment: call.version >= 9,
        };
        let admitted = call.before(None, None);
        let reply = match admitted.and_then(|()| engine.join_group(call.broker, group, join)) {
            Ok(promise) => return reply_when_ready(group, promise, call, respond),
            Err(refusal) => match refusal.error {
                // Only these two refusals echo the member id.
                ErrorCode::InvalidGroupId | ErrorCode::InvalidSessionTimeout => {
                    Ok(JoinReply::refused(who.member_id, refusal.error))
                }
                _ => Err(refusal),
            },
        };
        Outcome::Reply(respond(reply, call))
    }
}

fn respond(reply: Result<JoinReply, Refusal>, call: &mut Call) -> JoinGroupResponse {
    let member_id = reply.as_ref().map_or("", |reply| &reply.member_id);
    let response = JoinGroupResponse::default().with_member_id(text(member_id));
    let result = call.after(None, None, reply.and_then(|reply| Ok(reply.result?)));
    let Ok(joined) = result else {
        return response
            .with_error_code(code(&result))
            .with_protocol_name((call.version < 7).then(|| text("")));
    };
    let members = joined.members.into_iter();
    let members = members.map(|(id, instance_id, metadata)| {
        JoinGroupResponseMember::default()
            .with_member_id(text(&id))
            .with_group_instance_id(instance_id.as_deref().map(text))
            .with_metadata(metadata)
    });
    response
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(text(&joined.protocol_type)))
        .with_protocol_name(Some(text(&joined.protocol)))
        .with_leader(text(&joined.leader))
        .with_skip_assignment(joined.skip_assignment && call.version >= 9)
        .with_members(members.collect())
}
