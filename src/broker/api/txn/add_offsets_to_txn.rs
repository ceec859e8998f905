//! AddOffsetsToTxn: adds the partition of the offsets topic that the group belongs to.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::caller;
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code};
use crate::model::kafka::Producer;

impl Handler for AddOffsetsToTxnRequest {
    type Response = AddOffsetsToTxnResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_transactional_id(&self.transactional_id);
        summary.add_group(&self.group_id);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let caller = caller(call, &self.transactional_id, producer);
        let result = call.attempt(|| engine.add_offsets_to_transaction(caller, &self.group_id));
        Outcome::Reply(AddOffsetsToTxnResponse::default().with_error_code(code(&result)))
    }
}
