//! DescribeTopicPartitions v0, which gives the topics a page at a time, in the order of their names.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};
use uuid::Uuid;

use super::wire_ids;
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, code, text};
use crate::broker::engine::Topics;
use crate::broker::partition::Partition;
use crate::model::acl::ResourceType;
use crate::model::kafka::ErrorCode;

impl Handler for DescribeTopicPartitionsRequest {
    type Response = DescribeTopicPartitionsResponse;
    const QUIET: bool = true;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        for topic in &self.topics {
            summary.add_topic(&topic.name);
        }
        summary.asks_for_more = self.topics.is_empty() && engine.topics().iter().next().is_some();
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut response = DescribeTopicPartitionsResponse::default();
        let mut names = BTreeSet::from_iter(self.topics.iter().map(|topic| topic.name.as_str()));
        let cursor = self.cursor.as_ref();
        let cursor = cursor.map(|it| (it.topic_name.as_str(), it.partition_index));
        let is_named = |name| names.is_empty() || names.contains(name);
        if cursor.is_some_and(|(name, index)| index < 0 || !is_named(name)) {
            for name in names {
                let result =
                    call.attempt_topic::<()>(name, || Err(ErrorCode::InvalidRequest.into()));
                response
                    .topics
                    .push(topic_named(name).with_error_code(code(&result)));
            }
            return Outcome::Reply(response);
        }
        if names.is_empty() {
            let all = engine.topics().iter().map(|topic| &*topic.name);
            names.extend(all.filter(|name| call.access.shows(engine, ResourceType::Topic, name)));
        }
        let (first_name, first_index) = cursor.unwrap_or_default();
        let limit = self.response_partition_limit.max(1) as usize;
        let mut room = limit.min(engine.config().max_request_partition_size_limit);
        let is_allowed = |name: &&str| call.access.check(ResourceType::Topic, name).is_ok();
        let (allowed, denied): (Vec<_>, Vec<_>) =
            names.range(first_name..).copied().partition(is_allowed);
        for name in allowed {
            if room == 0 {
                response.next_cursor = Some(cursor_at(name, 0));
                break;
            }
            let result = call.attempt_topic(name, || {
                Topics::check_name(name)?;
                let topic = engine.topics().get(name);
                topic.ok_or(ErrorCode::UnknownTopicOrPartition.into())
            });
            let operations = call
                .access
                .operations(engine, true, (ResourceType::Topic, name));
            let mut described = topic_named(name)
                .with_error_code(code(&result))
                .with_topic_authorized_operations(operations);
            if let Ok(topic) = result {
                let first = if name == first_name { first_index } else { 0 };
                let mut partitions = topic.partitions.iter().skip(first as usize);
                let page = partitions.by_ref().take(room);
                described.topic_id = Uuid::from_u128(topic.id);
                described.partitions = page.map(|it| describe_partition(it, engine)).collect();
                room -= described.partitions.len();
                response.next_cursor = partitions.next().map(|it| cursor_at(name, it.id.partition));
            }
            response.topics.push(described);
            if response.next_cursor.is_some() {
                break;
            }
        }
        for name in denied {
            let result = call.attempt_topic(name, || Ok(()));
            response
                .topics
                .push(topic_named(name).with_error_code(code(&result)));
        }
        Outcome::Reply(response)
    }
}

fn topic_named(name: &str) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic::default().with_name(Some(text(name)))
}

fn cursor_at(topic: &str, partition: i32) -> Cursor {
    Cursor::default()
        .with_topic_name(text(topic))
        .with_partition_index(partition)
}

fn describe_partition(
    partition: &Partition,
    engine: &Engine,
) -> DescribeTopicPartitionsResponsePartition {
    let is_offline = |id: &i32| !engine.brokers().is_listed(*id);
    // Kafka keeps only the last leader in this list, and only while there is none.
    let last_known = partition
        .last_leader()
        .filter(|_| partition.leader().is_none());
    DescribeTopicPartitionsResponsePartition::default()
        .with_partition_index(partition.id.partition)
        .with_leader_id(partition.leader().unwrap_or(-1).into())
        .with_leader_epoch(partition.leader_epoch())
        .with_replica_nodes(wire_ids(partition.brokers()))
        .with_isr_nodes(wire_ids(partition.isr()))
        .with_eligible_leader_replicas(Some(wire_ids(partition.eligible())))
        .with_last_known_elr(Some(wire_ids(last_known)))
        .with_offline_replicas(wire_ids(partition.brokers().filter(is_offline)))
}
