//! CreatePartitions v0-3.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{PARTITIONS_PER_REQUEST, broker_ids, check_timeout, named_twice, repeated};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, message, text};
use crate::broker::engine::{Engine, Layout};
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};
use crate::model::request::RequestSummary;

impl Handler for CreatePartitionsRequest {
    type Response = CreatePartitionsResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.partitions.extend(
            self.topics
                .iter()
                .map(|topic| (topic.name.as_str().into(), None)),
        );
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let repeated = repeated(self.topics.iter().map(|topic| topic.name.as_str()));
        let topics = self
            .topics
            .iter()
            .filter(|topic| !repeated.contains(topic.name.as_str()));
        let refused = repeated.iter().map(|name| (*name, None));
        let mut allowance = PARTITIONS_PER_REQUEST;
        let results = refused
            .chain(topics.map(|topic| (topic.name.as_str(), Some(topic))))
            .map(|(name, topic)| {
                let result = call.attempt_topic(name, || {
                    check_timeout(self.timeout_ms)?;
                    let assignment = plan(engine, topic.ok_or_else(named_twice)?, allowance)?;
                    allowance -= assignment.len() as i64;
                    if self.validate_only {
                        Ok(())
                    } else {
                        engine.add_partitions(name, assignment)
                    }
                });
                CreatePartitionsTopicResult::default()
                    .with_name(text(name))
                    .with_error_code(code(&result))
                    .with_error_message(message(&result))
            });
        Outcome::Reply(CreatePartitionsResponse::default().with_results(results.collect()))
    }
}

/// The brokers of each new partition.
fn plan(
    engine: &Engine,
    topic: &CreatePartitionsTopic,
    allowance: i64,
) -> Result<Vec<Vec<BrokerId>>, Refusal> {
    let existing = &engine
        .topics
        .get(&topic.name)
        .ok_or(ErrorCode::UnknownTopicOrPartition)?
        .partitions;
    let (count, replicas) = (existing.len(), existing[0].replicas().len());
    let added = i64::from(topic.count) - count as i64;
    if added <= 0 {
        let reason = format!(
            "the topic has {count} partitions, and {} is no more",
            topic.count
        );
        return Err(ErrorCode::InvalidPartitions.because(reason));
    }
    let layout = match &topic.assignments {
        None => Layout::Spread {
            partitions: Some(added as i32),
            replicas: Some(replicas as i32),
        },
        Some(given)
            if given.len() as i64 == added
                && given.iter().all(|one| one.broker_ids.len() == replicas) =>
        {
            Layout::Assigned(
                given
                    .iter()
                    .map(|one| broker_ids(&one.broker_ids))
                    .collect(),
            )
        }
        Some(_) => {
            let reason =
                format!("the assignment must give {added} new partitions {replicas} replicas each");
            return Err(ErrorCode::InvalidReplicaAssignment.because(reason));
        }
    };
    if added > allowance {
        let reason = format!("one request can add at most {PARTITIONS_PER_REQUEST} partitions");
        return Err(ErrorCode::UnknownServerError.because(reason));
    }
    engine.assign(layout, count)
}
