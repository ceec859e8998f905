//! AlterPartitionReassignments v0-1. Unless a replica is stopped or paused, the move is over by the time of the reply.

use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::{NO_TOPIC, broker_ids, check_timeout};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, partitions_of, repeated,
};
use crate::model::kafka::{ErrorCode, TopicPartition};

fn named(request: &AlterPartitionReassignmentsRequest) -> impl Iterator<Item = TopicPartition> {
    request.topics.iter().flat_map(|topic| {
        let indexes = topic.partitions.iter().map(|it| &it.partition_index);
        partitions_of(topic.name.as_str(), indexes)
    })
}

impl Handler for AlterPartitionReassignmentsRequest {
    type Response = AlterPartitionReassignmentsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(named(self));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut response = AlterPartitionReassignmentsResponse::default();
        if self.topics.is_empty() && call.access.check_request().is_ok() {
            return Outcome::Reply(response);
        }
        let admitted = call
            .before(NO_TOPIC, None)
            .and(check_timeout(self.timeout_ms));
        let may_change_factor = self.allow_replication_factor_change;
        let twice = repeated(named(&self));
        for topic in self.topics {
            let name = engine.topics().name(&topic.name);
            let results = topic.partitions.iter().map(|given| {
                let id = TopicPartition::new(name.clone(), given.partition_index);
                let result = call.attempt_partition(&id, || {
                    admitted.clone()?;
                    match &given.replicas {
                        _ if twice.contains(&id) => {
                            Err(ErrorCode::InvalidRequest.because("the partition is named twice"))
                        }
                        Some(target) => {
                            engine.reassign(&id, &broker_ids(target), may_change_factor)
                        }
                        None => engine.cancel_reassignment(&id),
                    }
                });
                ReassignablePartitionResponse::default()
                    .with_partition_index(id.partition)
                    .with_error_code(code(&result))
                    .with_error_message(message(&result))
            });
            let results = ReassignableTopicResponse::default().with_partitions(results.collect());
            response.responses.push(results.with_name(topic.name));
        }
        let whole = call.after(NO_TOPIC, None, admitted);
        if whole.is_ok() {
            response.allow_replication_factor_change = may_change_factor;
        }
        response.error_code = code(&whole);
        response.error_message = message(&whole);
        Outcome::Reply(response)
    }
}
