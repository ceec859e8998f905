//! EndTxn. The reply is ready once the decision is stored; the markers follow.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::caller;
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code};
use crate::model::kafka::Producer;

impl Handler for EndTxnRequest {
    type Response = EndTxnResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_transactional_id(&self.transactional_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let caller = caller(call, &self.transactional_id, producer);
        let v2 = call.version >= 5;
        let result = call.attempt(|| engine.end_transaction(caller, self.committed, v2));
        let mut response = EndTxnResponse::default().with_error_code(code(&result));
        let producer = result.unwrap_or(Producer::NONE);
        response.producer_id = producer.id.into();
        response.producer_epoch = producer.epoch;
        Outcome::Reply(response)
    }
}
