//! LeaveGroup v0-5.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::{check_group, identity};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::engine::Engine;
use crate::model::kafka::Refusal;
use crate::model::request::RequestSummary;

impl Handler for LeaveGroupRequest {
    type Response = LeaveGroupResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.groups.push(self.group_id.as_str().into());
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let single = call.version < 3;
        let members = self.members.iter();
        let members = members.map(|member| identity(&member.member_id, &member.group_instance_id));
        let members =
            Vec::from_iter(members.chain(single.then(|| identity(&self.member_id, &None))));
        let checked = check_group(engine, call, group);
        let result = call.attempt(|| {
            checked?;
            let mut results =
                engine
                    .groups
                    .leave(group, &members, &engine.config.group, &mut engine.out);
            // An old reply has no list of members, so the one member's error is the reply's.
            results.pop_if(|_| single).transpose()?;
            Ok(results)
        });
        let response = LeaveGroupResponse::default().with_error_code(code(&result));
        let answers = members
            .iter()
            .zip(result.unwrap_or_default())
            .map(|(who, result)| {
                MemberResponse::default()
                    .with_member_id(text(who.member_id))
                    .with_group_instance_id(who.instance_id.map(text))
                    .with_error_code(code(&call.after(None, None, result.map_err(Refusal::from))))
            });
        Outcome::Reply(response.with_members(answers.collect()))
    }
}
