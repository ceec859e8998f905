//! ConsumerGroupDescribe v0-1. A group that is named twice is answered once.

use std::collections::BTreeSet;

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};
use uuid::Uuid;

use super::{CLIENT_HOST, check_assigned};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, distinct, message, text,
};
use crate::broker::group::{Consumer, TopicIdPartition};
use crate::model::acl::ResourceType;
use crate::model::kafka::Refusal;

impl Handler for ConsumerGroupDescribeRequest {
    type Response = ConsumerGroupDescribeResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for group in &self.group_ids {
            summary.add_group(group);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let asked = self.include_authorized_operations;
        let groups = distinct(&self.group_ids).map(|id| {
            let operations = call
                .access
                .operations(engine, asked, (ResourceType::Group, id));
            let result = call.attempt_on(ResourceType::Group, id, || {
                engine.check_consumer_protocol()?;
                engine.check_group(broker, id)?;
                let described = describe(engine.groups().consumer(id)?, engine);
                Ok(described.with_authorized_operations(operations))
            });
            let result = result.and_then(|it| check_topics(&it, engine, call).map(|()| it));
            let code = code(&result);
            let message = message(&result);
            call.count(result.unwrap_or_default())
                .with_group_id(text(id))
                .with_error_code(code)
                .with_error_message(message)
        });
        Outcome::Reply(ConsumerGroupDescribeResponse::default().with_groups(groups.collect()))
    }
}

fn check_topics(
    group: &DescribedGroup,
    engine: &mut Engine,
    call: &mut Call,
) -> Result<(), Refusal> {
    let assignments = group
        .members
        .iter()
        .flat_map(|it| [&it.assignment, &it.target_assignment]);
    let topics = assignments.flat_map(|it| &it.topic_partitions);
    check_assigned(topics.map(|it| it.topic_name.as_str()), engine, call)
}

fn describe(group: &Consumer, engine: &Engine) -> DescribedGroup {
    let members = group.members.iter().map(|(id, member)| {
        Member::default()
            .with_member_id(text(id))
            .with_instance_id(member.instance_id.as_deref().map(text))
            .with_rack_id(member.rack_id.as_deref().map(text))
            .with_member_epoch(member.epoch)
            .with_client_id(text(&member.client.id))
            .with_client_host(text(CLIENT_HOST))
            .with_subscribed_topic_names(member.topic_names.iter().map(|name| text(name)).collect())
            .with_subscribed_topic_regex(Some(text(&member.pattern.source)))
            .with_assignment(assignment(&member.held(), engine))
            .with_target_assignment(assignment(&member.target, engine))
            .with_member_type(member.classic.is_none().into())
    });
    DescribedGroup::default()
        .with_group_state(text(group.state()))
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(text(group.assignor().name()))
        .with_members(members.collect())
}

/// Leaves out the topics that have been deleted.
fn assignment(partitions: &BTreeSet<TopicIdPartition>, engine: &Engine) -> Assignment {
    let topics = by_topic(partitions.iter().copied()).filter_map(|(id, partitions)| {
        let topic = TopicPartitions::default()
            .with_topic_id(Uuid::from_u128(id))
            .with_topic_name(text(&engine.topics().by_id(id)?.name));
        Some(topic.with_partitions(partitions))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
