//! IncrementalAlterConfigs v0-1.

use kafka_protocol::messages::incremental_alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::configs::{Alteration, Resource};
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

impl Handler for IncrementalAlterConfigsRequest {
    type Response = IncrementalAlterConfigsResponse;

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
            incremental: true,
            validate_only: self.validate_only,
        };
        let responses = self.resources.iter().map(|given| {
            let configs = given.configs.iter().map(|config| {
                (
                    &*config.name,
                    config.config_operation,
                    config.value.as_deref(),
                )
            });
            let result = alteration.apply(engine, call, resource(given), configs);
            AlterConfigsResourceResponse::default()
                .with_resource_type(given.resource_type)
                .with_resource_name(given.resource_name.clone())
                .with_error_code(code(&result))
                .with_error_message(message(&result))
        });
        Outcome::Reply(
            IncrementalAlterConfigsResponse::default().with_responses(responses.collect()),
        )
    }
}
