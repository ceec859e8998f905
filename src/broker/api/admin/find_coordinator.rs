//! FindCoordinator, for groups and transactional ids.

use kafka_protocol::messages::find_coordinator_response::Coordinator as Found;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, message, text};
use crate::broker::engine::Engine;
use crate::model::kafka::{CoordinatorType, ErrorCode};
use crate::model::request::RequestSummary;

impl Handler for FindCoordinatorRequest {
    type Response = FindCoordinatorResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        let keys = self
            .coordinator_keys
            .iter()
            .chain([&self.key])
            .filter(|key| !key.is_empty())
            .map(|key| key.as_str().into());
        if self.key_type == 0 {
            summary.groups.extend(keys)
        } else {
            summary.transactional_ids.extend(keys)
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let version = call.version;
        let mut find = |key: StrBytes| {
            let result = call.attempt(|| {
                let kind = match self.key_type {
                    0 => CoordinatorType::Group,
                    1 => CoordinatorType::Transaction,
                    _ => {
                        return Err(ErrorCode::InvalidRequest
                            .because("klamm coordinates only groups and transactions"));
                    }
                };
                let broker = engine
                    .brokers
                    .get(engine.brokers.coordinator(kind, &key).broker);
                Ok(broker
                    .filter(|broker| broker.listed)
                    .ok_or(ErrorCode::CoordinatorNotAvailable)?)
            });
            let found = Found::default()
                .with_key(key)
                .with_error_code(code(&result))
                .with_error_message(message(&result));
            match result {
                Ok(broker) => found
                    .with_node_id(broker.id.into())
                    .with_host(text(&broker.addresses[call.listener].host))
                    .with_port(broker.addresses[call.listener].port.into()),
                Err(_) => found.with_node_id((-1).into()).with_port(-1),
            }
        };
        let response = FindCoordinatorResponse::default();
        Outcome::Reply(if version >= 4 {
            response.with_coordinators(self.coordinator_keys.into_iter().map(find).collect())
        } else {
            let Found {
                node_id,
                host,
                port,
                error_code,
                error_message,
                ..
            } = find(self.key);
            response
                .with_error_code(error_code)
                .with_error_message(error_message)
                .with_node_id(node_id)
                .with_host(host)
                .with_port(port)
        })
    }
}
