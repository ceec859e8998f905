//! DeleteGroups v0-2.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::api::wire::rows::distinct;
use crate::broker::engine::Engine;
use crate::model::request::RequestSummary;

impl Handler for DeleteGroupsRequest {
    type Response = DeleteGroupsResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary
            .groups
            .extend(self.groups_names.iter().map(|id| id.as_str().into()));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let results = distinct(&self.groups_names).map(|id| {
            let result = call.attempt(|| {
                engine.brokers.check_group_coordinator(broker, id)?;
                engine.groups.delete(id, &mut engine.out)
            });
            DeletableGroupResult::default()
                .with_group_id(text(id))
                .with_error_code(code(&result))
        });
        Outcome::Reply(DeleteGroupsResponse::default().with_results(results.collect()))
    }
}
