//! JoinGroup v0-9. A join that repeats a parked one gets the same answer, where Kafka never answers the first.

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::{check_group, close_if_too_long, identity, when_kept};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::engine::Engine;
use crate::broker::group::{Join, JoinReply, Protocol};
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::request::RequestSummary;

impl Handler for JoinGroupRequest {
    type Response = JoinGroupResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.groups.push(self.group_id.as_str().into());
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let who = identity(&self.member_id, &self.group_instance_id);
        let names = self.protocols.iter().map(|protocol| protocol.name.as_str());
        let kept = [group, who.member_id, &self.protocol_type].into_iter();
        if let Some(close) = close_if_too_long(kept.chain(who.instance_id).chain(names)) {
            return close;
        }
        let config = &engine.config.group;
        let allowed = config.min_session_timeout_ms..=config.max_session_timeout_ms;
        let checked = call.before(None, None).and_then(|()| {
            if !group.is_empty() && !allowed.contains(&self.session_timeout_ms.into()) {
                return Err(ErrorCode::InvalidSessionTimeout.into());
            }
            check_group(engine, call, group)
        });
        if let Err(refusal) = checked {
            let reply = match refusal.error {
                ErrorCode::InvalidGroupId | ErrorCode::InvalidSessionTimeout => {
                    Ok(JoinReply::refused(who.member_id, refusal.error))
                }
                _ => Err(refusal),
            };
            return Outcome::Reply(respond(reply, call));
        }

        let protocols = self.protocols.iter().map(|protocol| Protocol {
            name: protocol.name.as_str().into(),
            metadata: Bytes::copy_from_slice(&protocol.metadata),
        });
        let join = Join {
            who,
            client_id: call.client_id.clone().unwrap_or_default(),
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
        let promise = engine.groups.join(group, join, config, &mut engine.out);
        when_kept(group, promise, call, respond)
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
    let members = joined
        .members
        .into_iter()
        .map(|(id, instance_id, metadata)| {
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
