//! DescribeTransactions v0. An id that is named twice is answered once.

use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, distinct, text,
};
use crate::broker::txn::Transaction;
use crate::model::acl::ResourceType;
use crate::model::kafka::ErrorCode;

impl Handler for DescribeTransactionsRequest {
    type Response = DescribeTransactionsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for id in &self.transactional_ids {
            summary.add_transactional_id(id);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let states = distinct(&self.transactional_ids).map(|id| {
            let mut result = call.attempt_on(ResourceType::TransactionalId, id, || {
                engine.check_txn_coordinator(broker, id)?;
                let found = engine.transactions().get(id);
                Ok(describe(
                    found.ok_or(ErrorCode::TransactionalIdNotFound)?,
                    engine,
                ))
            });
            if let Ok(TransactionState { topics, .. }) = &mut result {
                topics.retain(|it| call.access.shows(engine, ResourceType::Topic, &it.topic));
            }
            let code = code(&result);
            call.count(result.unwrap_or_default())
                .with_transactional_id(id.clone())
                .with_error_code(code)
        });
        let response = DescribeTransactionsResponse::default();
        Outcome::Reply(response.with_transaction_states(states.collect()))
    }
}

fn describe(transaction: &Transaction, engine: &Engine) -> TransactionState {
    let partitions = transaction.partitions.iter();
    let partitions = partitions.filter(|id| engine.awaits_marker(&transaction.id, id));
    let topics = by_topic(partitions.map(|id| (&*id.topic, id.partition)));
    let topics = topics.map(|(name, indexes)| {
        TopicData::default()
            .with_topic(text(name))
            .with_partitions(indexes)
    });
    TransactionState::default()
        .with_transaction_state(format!("{:?}", transaction.state).into())
        .with_transaction_timeout_ms(transaction.timeout_ms)
        .with_transaction_start_time_ms(transaction.started.map_or(-1, |started| started.timestamp))
        .with_producer_id(transaction.producer.id.into())
        .with_producer_epoch(transaction.producer.epoch)
        .with_topics(topics.collect())
}
