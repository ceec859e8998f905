//! DescribeGroups v0-6, for classic groups. A group that is named twice is answered once.

use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::CLIENT_HOST;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, distinct, message, text,
};
use crate::broker::group::Classic;
use crate::model::acl::ResourceType;
use crate::model::kafka::ErrorCode;

impl Handler for DescribeGroupsRequest {
    type Response = DescribeGroupsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for group in &self.groups {
            summary.add_group(group);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let version = call.version;
        let asked = self.include_authorized_operations;
        let groups = distinct(&self.groups).map(|id| {
            let operations = call
                .access
                .operations(engine, asked, (ResourceType::Group, id));
            let result = call.attempt_on(ResourceType::Group, id, || {
                engine.check_group_coordinator(broker, id)?;
                match engine.groups().classic(id) {
                    Err(_) if version < 6 => Ok(dead()),
                    found => found.map(describe),
                }
            });
            let code = code(&result);
            let message = message(&result);
            let described = match result {
                Ok(described) => described.with_authorized_operations(operations),
                Err(refusal) if refusal.error == ErrorCode::GroupIdNotFound => {
                    dead().with_error_message(message.filter(|_| version >= 6))
                }
                Err(_) => DescribedGroup::default(),
            };
            call.count(described)
                .with_group_id(text(id))
                .with_error_code(code)
        });
        Outcome::Reply(DescribeGroupsResponse::default().with_groups(groups.collect()))
    }
}

fn dead() -> DescribedGroup {
    DescribedGroup::default().with_group_state(text("Dead"))
}

fn describe(group: &Classic) -> DescribedGroup {
    let protocol = group.stable_protocol();
    let members = group.members.iter().map(|(id, member)| {
        let metadata = protocol.map(|protocol| member.metadata(protocol));
        DescribedGroupMember::default()
            .with_member_id(text(id))
            .with_group_instance_id(member.instance_id.as_deref().map(text))
            .with_client_id(text(&member.client.id))
            .with_client_host(text(CLIENT_HOST))
            .with_member_metadata(metadata.unwrap_or_default())
            .with_member_assignment(member.assignment.clone())
    });
    DescribedGroup::default()
        .with_group_state(text(group.state()))
        .with_protocol_type(text(&group.protocol_type))
        .with_protocol_data(text(protocol.unwrap_or_default()))
        .with_members(members.collect())
}
