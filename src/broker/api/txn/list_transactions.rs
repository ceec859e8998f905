//! ListTransactions v0-2. Each broker lists the transactional ids that it coordinates.

use std::collections::BTreeSet;

use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, text};
use crate::model::acl::ResourceType;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal, whole_name_regex};

/// All that Kafka knows, some of which last too briefly to be listed.
const STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

impl Handler for ListTransactionsRequest {
    type Response = ListTransactionsResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let mut result = call.attempt(|| list(&self, engine, broker));
        if let Ok(listed) = &mut result {
            let shows = |id: &str| call.access.shows(engine, ResourceType::TransactionalId, id);
            listed
                .transaction_states
                .retain(|it| shows(&it.transactional_id));
        }
        let code = code(&result);
        Outcome::Reply(result.unwrap_or_default().with_error_code(code))
    }
}

fn list(
    request: &ListTransactionsRequest,
    engine: &Engine,
    broker: BrokerId,
) -> Result<ListTransactionsResponse, Refusal> {
    let pattern = request.transactional_id_pattern.as_deref();
    let pattern = pattern.filter(|pattern| !pattern.is_empty());
    let pattern = pattern.map(whole_name_regex).transpose();
    let pattern =
        pattern.map_err(|error| ErrorCode::InvalidRegularExpression.because(error.to_string()))?;
    let states = BTreeSet::from_iter(request.state_filters.iter().map(|state| state.as_str()));
    let producer_ids = BTreeSet::from_iter(request.producer_id_filters.iter().map(|id| id.0));
    let listed = engine.transactions().iter().filter_map(|transaction| {
        let state = format!("{:?}", transaction.state);
        // Kafka takes an id that has begun no transaction to have begun one at time -1.
        let started = transaction.started.map_or(-1, |started| started.timestamp);
        let id = &transaction.id;
        let wanted = engine.check_txn_coordinator(broker, id).is_ok()
            && (states.is_empty() || states.contains(state.as_str()))
            && (producer_ids.is_empty() || producer_ids.contains(&transaction.producer.id))
            && engine.timestamp().saturating_sub(started) > request.duration_filter
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(id));
        wanted.then(|| {
            TransactionState::default()
                .with_transactional_id(text(id))
                .with_producer_id(transaction.producer.id.into())
                .with_transaction_state(state.into())
        })
    });
    let unknown = states.iter().filter(|state| !STATES.contains(state));
    Ok(ListTransactionsResponse::default()
        .with_unknown_state_filters(unknown.map(|state| text(state)).collect())
        .with_transaction_states(listed.collect()))
}
