//! CreatePartitions v0-3.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{PARTITIONS_PER_REQUEST, broker_ids, check_timeout, named_twice};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, repeated, text,
};
use crate::broker::engine::{Layout, ReplicaAssignment};
use crate::model::kafka::{ErrorCode, Refusal};

impl Handler for CreatePartitionsRequest {
    type Response = CreatePartitionsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for topic in &self.topics {
            summary.add_topic(&topic.name);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let twice = repeated(self.topics.iter().map(|topic| topic.name.as_str()));
        twice.iter().for_each(|name| call.access.waive(name));
        let refused = twice.iter().map(|name| (*name, Err(named_twice())));
        let topics = self.topics.iter();
        let once = topics.filter(|topic| !twice.contains(topic.name.as_str()));
        let work = once.map(|topic| (topic.name.as_str(), Ok(topic)));
        let mut allowance = PARTITIONS_PER_REQUEST;
        let results = refused.chain(work).map(|(name, topic)| {
            let result = call.attempt_topic(name, || {
                check_timeout(self.timeout_ms)?;
                let assignment = plan(engine, topic?, allowance)?;
                allowance -= assignment.len() as i64;
                if !self.validate_only {
                    engine.add_partitions(name, assignment)?;
                }
                Ok(())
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
) -> Result<ReplicaAssignment, Refusal> {
    let existing = engine.topics().get(&topic.name);
    let existing = existing.ok_or(ErrorCode::UnknownTopicOrPartition)?;
    let count = existing.partitions.len();
    let replicas = existing.partitions[0].replicas().len();
    let wanted = topic.count;
    let added = i64::from(wanted) - count as i64;
    if added <= 0 {
        let reason = format!("the topic has {count} partitions, and {wanted} is no more");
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
            let assignment = given.iter().map(|one| broker_ids(&one.broker_ids));
            Layout::Assigned(assignment.collect())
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
