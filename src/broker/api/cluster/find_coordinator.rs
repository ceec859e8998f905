//! FindCoordinator, for groups and transactional ids.

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, needs,
};
use crate::model::acl::{CLUSTER_NAME, ResourceType};
use crate::model::kafka::{CoordinatorType, ErrorCode};

impl Handler for FindCoordinatorRequest {
    type Response = FindCoordinatorResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        let only = (summary.version < 4).then_some(&self.key);
        for key in self.coordinator_keys.iter().chain(only) {
            match self.key_type {
                0 => summary.add_group(key),
                2 => summary.asks_for_more = true,
                _ => summary.add_transactional_id(key),
            }
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let version = call.version;
        if self.key_type == 2 && version >= 6 {
            call.access
                .require(engine, needs::SHARE_COORDINATOR, [CLUSTER_NAME]);
        }
        let on = match self.key_type {
            0 => ResourceType::Group,
            _ => ResourceType::TransactionalId,
        };
        let mut find = |key: StrBytes| {
            let result = call.attempt_on(on, &key, || {
                let kind = match self.key_type {
                    0 => CoordinatorType::Group,
                    1 => CoordinatorType::Transaction,
                    _ => {
                        return Err(ErrorCode::InvalidRequest
                            .because("klamm coordinates only groups and transactions"));
                    }
                };
                let brokers = engine.brokers();
                let broker = brokers.get(brokers.coordinator(kind, &key).broker);
                let listed = broker.filter(|broker| broker.listed);
                listed.ok_or(ErrorCode::CoordinatorNotAvailable.into())
            });
            let mut found = Coordinator::default()
                .with_key(key)
                .with_error_code(code(&result))
                .with_error_message(message(&result));
            let Ok(broker) = result else {
                return found.with_node_id((-1).into()).with_port(-1);
            };
            (found.host, found.port, _) = call.address_of(broker);
            call.count(found.with_node_id(broker.id.into()))
        };
        let response = FindCoordinatorResponse::default();
        Outcome::Reply(if version >= 4 {
            response.with_coordinators(self.coordinator_keys.into_iter().map(find).collect())
        } else {
            let found = find(self.key);
            response
                .with_error_code(found.error_code)
                .with_error_message(found.error_message)
                .with_node_id(found.node_id)
                .with_host(found.host)
                .with_port(found.port)
        })
    }
}
