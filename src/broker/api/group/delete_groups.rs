//! DeleteGroups v0-2.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, distinct, text,
};
use crate::model::acl::ResourceType;

impl Handler for DeleteGroupsRequest {
    type Response = DeleteGroupsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for group in &self.groups_names {
            summary.add_group(group);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let results = distinct(&self.groups_names).map(|id| {
            let result =
                call.attempt_on(ResourceType::Group, id, || engine.delete_group(broker, id));
            DeletableGroupResult::default()
                .with_group_id(text(id))
                .with_error_code(code(&result))
        });
        Outcome::Reply(DeleteGroupsResponse::default().with_results(results.collect()))
    }
}
