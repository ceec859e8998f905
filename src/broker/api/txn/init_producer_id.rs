//! InitProducerId.

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use crate::broker::api::wire::needs;
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code};
use crate::model::acl::CLUSTER_NAME;
use crate::model::kafka::Producer;

impl Handler for InitProducerIdRequest {
    type Response = InitProducerIdResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        if let Some(id) = &self.transactional_id {
            summary.add_transactional_id(id);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (broker, process) = (call.broker, call.process);
        let id = self.transactional_id.as_ref().map(|id| id.as_str());
        let claimed = Producer::new(self.producer_id.0, self.producer_epoch);
        let timeout_ms = self.transaction_timeout_ms;
        let knows_fenced = call.version >= 4;
        let limits = call.access.requester().zip(engine.authorizer());
        if id.is_none() && limits.is_some_and(|(who, acls)| !acls.allows_some_write(who)) {
            call.access
                .require(engine, needs::IDEMPOTENCE, [CLUSTER_NAME]);
        }
        let result = call.attempt(|| {
            engine.init_producer_id(broker, process, id, claimed, timeout_ms, knows_fenced)
        });
        let mut response = InitProducerIdResponse::default().with_error_code(code(&result));
        let producer = result.unwrap_or(Producer::NONE);
        response.producer_id = producer.id.into();
        response.producer_epoch = producer.epoch;
        Outcome::Reply(response)
    }
}
