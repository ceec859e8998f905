//! ListConfigResources v0-1. Version 0 lists only subscriptions to client metrics, of which klamm has none.

use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, KINDS, TOPIC};
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code};
use crate::model::kafka::ErrorCode;

impl Handler for ListConfigResourcesRequest {
    type Response = ListConfigResourcesResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let wanted = match &self.resource_types[..] {
            _ if call.version == 0 => &[CLIENT_METRICS],
            [] => &KINDS[..],
            given => given,
        };
        let are_known = wanted.iter().all(|kind| KINDS.contains(kind));
        let result = call.attempt(|| {
            are_known
                .then_some(())
                .ok_or(ErrorCode::UnsupportedVersion.into())
        });
        let mut response = ListConfigResourcesResponse::default().with_error_code(code(&result));
        if result.is_err() {
            return Outcome::Reply(response);
        }
        for kind in KINDS.into_iter().filter(|kind| wanted.contains(kind)) {
            let resources = names(engine, kind).into_iter().map(|name| {
                ConfigResource::default()
                    .with_resource_type(kind)
                    .with_resource_name(name.into())
            });
            response.config_resources.extend(resources);
        }
        Outcome::Reply(response)
    }
}

fn names(engine: &Engine, kind: i8) -> Vec<String> {
    match kind {
        TOPIC => engine
            .topics()
            .iter()
            .map(|it| it.name.to_string())
            .collect(),
        GROUP => engine
            .groups()
            .configs()
            .keys()
            .map(ToString::to_string)
            .collect(),
        BROKER | BROKER_LOGGER => {
            let registered = engine.brokers().iter();
            registered.map(|broker| broker.id.to_string()).collect()
        }
        _ => Vec::new(),
    }
}
