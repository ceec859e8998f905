//! ListPartitionReassignments v0. A partition that is named twice is listed once.

use std::collections::BTreeSet;

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::wire_ids;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, message, partitions_of, text,
};
use crate::model::kafka::TopicPartition;

fn named(request: &ListPartitionReassignmentsRequest) -> impl Iterator<Item = TopicPartition> {
    let topics = request.topics.iter().flatten();
    topics.flat_map(|topic| partitions_of(topic.name.as_str(), &topic.partition_indexes))
}

impl Handler for ListPartitionReassignmentsRequest {
    type Response = ListPartitionReassignmentsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(named(self));
        summary.asks_for_more = self.topics.is_none();
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let result = call.attempt(|| Ok(()));
        let response = ListPartitionReassignmentsResponse::default()
            .with_error_code(code(&result))
            .with_error_message(message(&result));
        let named = BTreeSet::from_iter(named(&self));
        let moving = engine
            .topics()
            .partitions()
            .filter(|it| it.is_reassigning());
        let wanted = moving.filter(|it| self.topics.is_none() || named.contains(&it.id));
        let rows = wanted.map(|partition| {
            let row = OngoingPartitionReassignment::default()
                .with_partition_index(partition.id.partition)
                .with_replicas(wire_ids(partition.brokers()))
                .with_adding_replicas(wire_ids(partition.adding()))
                .with_removing_replicas(wire_ids(partition.removing()));
            (&*partition.id.topic, row)
        });
        // Kafka's refusal names the partitions that were asked about.
        let bare = |index| OngoingPartitionReassignment::default().with_partition_index(index);
        let rows: Vec<_> = match result {
            Ok(()) => rows.collect(),
            Err(_) => named
                .iter()
                .map(|id| (&*id.topic, bare(id.partition)))
                .collect(),
        };
        let topics = by_topic(rows).map(|(name, rows)| {
            OngoingTopicReassignment::default()
                .with_name(text(name))
                .with_partitions(rows)
        });
        Outcome::Reply(response.with_topics(topics.collect()))
    }
}
