//! InitProducerId.

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::coordinate;
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code};
use crate::broker::engine::Engine;
use crate::model::kafka::{ErrorCode, Producer};
use crate::model::request::RequestSummary;

impl Handler for InitProducerIdRequest {
    type Response = InitProducerIdResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary
            .transactional_ids
            .extend(self.transactional_id.iter().map(|id| id.as_str().into()));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (version, broker, timeout_ms) =
            (call.version, call.broker, self.transaction_timeout_ms);
        let result = call.attempt(|| {
            let held = match (self.producer_id.0, self.producer_epoch) {
                (-1, -1) => None,
                (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest.into()),
                (id, epoch) => Some(Producer { id, epoch }),
            };
            let Some(id) = &self.transactional_id else {
                return Ok(engine.transactions.new_producer());
            };
            if !id.is_empty()
                && !(1..=engine.config.transaction_max_timeout_ms).contains(&timeout_ms.into())
            {
                return Err(ErrorCode::InvalidTransactionTimeout.into());
            }
            coordinate(engine, broker, id, version >= 4, |engine| {
                engine
                    .transactions
                    .init(id, timeout_ms, held, &engine.config, &mut engine.out)
            })
        });
        let response = InitProducerIdResponse::default().with_error_code(code(&result));
        let producer = result.unwrap_or(Producer::NONE);
        Outcome::Reply(
            response
                .with_producer_id(producer.id.into())
                .with_producer_epoch(producer.epoch),
        )
    }
}
