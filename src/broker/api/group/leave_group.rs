//! LeaveGroup v0-5.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::identity;
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code, text};
use crate::model::kafka::Refusal;

impl Handler for LeaveGroupRequest {
    type Response = LeaveGroupResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_group(&self.group_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let single = call.version < 3;
        let members = self.members.iter();
        let members = members.map(|member| identity(&member.member_id, &member.group_instance_id));
        let mut members = Vec::from_iter(members);
        members.extend(single.then(|| identity(&self.member_id, &None)));
        let broker = call.broker;
        let result = call.attempt(|| {
            let mut results = engine.leave_group(broker, &self.group_id, &members)?;
            // An old reply has no list of members, so the one member's error is the reply's.
            results.pop_if(|_| single).transpose()?;
            Ok(results)
        });
        let response = LeaveGroupResponse::default().with_error_code(code(&result));
        let results = members.iter().zip(result.unwrap_or_default());
        let answers = results.map(|(who, result)| {
            let result = call.after(None, None, result.map_err(Refusal::from));
            MemberResponse::default()
                .with_member_id(text(who.member_id))
                .with_group_instance_id(who.instance_id.map(text))
                .with_error_code(code(&result))
        });
        Outcome::Reply(response.with_members(answers.collect()))
    }
}
