//! AlterConfigs v0-2, which replaces all of a resource's configs.

use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::configs::{Alteration, Resource, SET};
use super::repeated;
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, message};
use crate::broker::engine::Engine;
use crate::model::request::RequestSummary;

fn resource(given: &AlterConfigsResource) -> Resource<'_> {
    Resource {
        kind: given.resource_type,
        name: &given.resource_name,
    }
}

impl Handler for AlterConfigsRequest {
    type Response = AlterConfigsResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.partitions.extend(
            self.resources
                .iter()
                .map(resource)
                .filter_map(Resource::selectable),
        );
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let alteration = Alteration {
            repeated: repeated(self.resources.iter().map(resource)),
            incremental: false,
            validate_only: self.validate_only,
        };
        let responses = self.resources.iter().map(|given| {
            let configs = given
                .configs
                .iter()
                .map(|config| (&*config.name, SET, config.value.as_deref()));
            let result = alteration.apply(engine, call, resource(given), configs);
            AlterConfigsResourceResponse::default()
                .with_resource_type(given.resource_type)
                .with_resource_name(given.resource_name.clone())
                .with_error_code(code(&result))
                .with_error_message(message(&result))
        });
        Outcome::Reply(AlterConfigsResponse::default().with_responses(responses.collect()))
    }
}
