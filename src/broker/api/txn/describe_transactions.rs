//! DescribeTransactions v0. An id that is named twice is answered once.

use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text};
use crate::broker::api::wire::rows::{by_topic, distinct};
use crate::broker::engine::Engine;
use crate::broker::txn::Transaction;
use crate::model::kafka::ErrorCode;
use crate::model::request::RequestSummary;

impl Handler for DescribeTransactionsRequest {
    type Response = DescribeTransactionsResponse;
    const QUIET: bool = true;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary
            .transactional_ids
            .extend(self.transactional_ids.iter().map(|id| id.as_str().into()));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let states = distinct(&self.transactional_ids).map(|id| {
            let result = call.attempt(|| {
                engine.brokers.check_transaction_coordinator(broker, id)?;
                Ok(describe(
                    engine
                        .transactions
                        .get(id)
                        .ok_or(ErrorCode::TransactionalIdNotFound)?,
                ))
            });
            let code = code(&result);
            result
                .unwrap_or_default()
                .with_transactional_id(id.clone())
                .with_error_code(code)
        });
        Outcome::Reply(
            DescribeTransactionsResponse::default().with_transaction_states(states.collect()),
        )
    }
}

fn describe(transaction: &Transaction) -> TransactionState {
    let topics = by_topic(
        transaction
            .partitions
            .iter()
            .map(|id| (&*id.topic, id.partition)),
    );
    let topics = topics.into_iter().map(|(name, indexes)| {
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
