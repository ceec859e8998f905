//! ElectLeaders v0-2.

use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::{NO_TOPIC, check_timeout};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, partitions_of, text,
};
use crate::broker::partition::ElectionType;
use crate::model::kafka::{ErrorCode, Name, Refusal};

impl Handler for ElectLeadersRequest {
    type Response = ElectLeadersResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for topic in self.topic_partitions.iter().flatten() {
            summary.add_partitions(partitions_of(topic.topic.as_str(), &topic.partitions));
        }
        summary.asks_for_more = self.topic_partitions.is_none();
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut response = ElectLeadersResponse::default();
        if self.topic_partitions.as_ref().is_some_and(Vec::is_empty)
            && call.access.check_request().is_ok()
        {
            return Outcome::Reply(response);
        }
        let election = call.before(NO_TOPIC, None).and(election_type(&self));
        let topics = match (self.topic_partitions, &election) {
            (Some(topics), _) => {
                let topics = topics.into_iter();
                topics
                    .map(|it| (it.topic.as_str().into(), it.partitions))
                    .collect()
            }
            (None, Ok(election)) => all_in_need(engine, *election),
            (None, Err(_)) => Vec::new(),
        };
        for (name, indexes) in topics {
            let results = partitions_of(name.clone(), &indexes).map(|id| {
                let elect = || engine.hold_election(&id, election.clone()?);
                let result = call.attempt_partition(&id, elect);
                PartitionResult::default()
                    .with_partition_id(id.partition)
                    .with_error_code(code(&result))
                    .with_error_message(message(&result))
            });
            let results = ReplicaElectionResult::default()
                .with_topic(text(&name))
                .with_partition_result(results.collect());
            response.replica_election_results.push(results);
        }
        let whole = call.after(NO_TOPIC, None, election);
        if call.version >= 1 {
            response.error_code = code(&whole);
        }
        Outcome::Reply(response)
    }
}

fn election_type(request: &ElectLeadersRequest) -> Result<ElectionType, Refusal> {
    check_timeout(request.timeout_ms)?;
    match request.election_type {
        0 => Ok(ElectionType::Preferred),
        1 => Ok(ElectionType::Unclean),
        other => Err(ErrorCode::InvalidRequest.because(format!("Unknown election type {other}"))),
    }
}

/// Every topic, with those of its partitions that need the election.
fn all_in_need(engine: &Engine, election: ElectionType) -> Vec<(Name, Vec<i32>)> {
    let topics = engine.topics().iter().map(|topic| {
        let in_need = topic
            .partitions
            .iter()
            .filter(|it| it.needs_election(election));
        (
            topic.name.clone(),
            in_need.map(|it| it.id.partition).collect(),
        )
    });
    topics.collect()
}
