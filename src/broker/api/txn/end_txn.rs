//! EndTxn. The reply is ready once the decision is stored; the markers follow.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::coordinate;
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code};
use crate::broker::engine::Engine;
use crate::model::kafka::Producer;
use crate::model::request::RequestSummary;

impl Handler for EndTxnRequest {
    type Response = EndTxnResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary
            .transactional_ids
            .push(self.transactional_id.as_str().into());
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (version, broker, id) = (call.version, call.broker, &self.transactional_id);
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let result = call.attempt(|| {
            coordinate(engine, broker, id, version >= 2, |engine| {
                engine.transactions.end(
                    id,
                    producer,
                    self.committed,
                    version >= 5,
                    &engine.config,
                    &mut engine.out,
                )
            })
        });
        let response = EndTxnResponse::default().with_error_code(code(&result));
        let next = result.unwrap_or(Producer::NONE);
        Outcome::Reply(
            response
                .with_producer_id(next.id.into())
                .with_producer_epoch(next.epoch),
        )
    }
}
