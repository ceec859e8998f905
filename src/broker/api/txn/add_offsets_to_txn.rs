//! AddOffsetsToTxn: adds the partition of the offsets topic that the group belongs to.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::coordinate;
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code};
use crate::broker::engine::Engine;
use crate::model::kafka::{OFFSETS_TOPIC, Producer, TopicPartition, coordinator_partition};
use crate::model::request::RequestSummary;

impl Handler for AddOffsetsToTxnRequest {
    type Response = AddOffsetsToTxnResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary
            .transactional_ids
            .push(self.transactional_id.as_str().into());
        summary.groups.push(self.group_id.as_str().into());
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (version, broker, id) = (call.version, call.broker, &self.transactional_id);
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let partition = TopicPartition::new(OFFSETS_TOPIC, coordinator_partition(&self.group_id));
        let result = call.attempt(|| {
            coordinate(engine, broker, id, version >= 2, |engine| {
                engine
                    .transactions
                    .add(id, producer, [partition], &engine.config, &mut engine.out)
            })
        });
        Outcome::Reply(AddOffsetsToTxnResponse::default().with_error_code(code(&result)))
    }
}
