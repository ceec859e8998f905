//! ShareGroupDescribe v1. A group that is named twice is answered once.

use kafka_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ShareGroupDescribeRequest, ShareGroupDescribeResponse};
use uuid::Uuid;

use crate::broker::api::group::{CLIENT_HOST, check_assigned};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, distinct, message, text,
};
use crate::broker::group::ShareGroup;
use crate::model::acl::ResourceType::Group;

impl Handler for ShareGroupDescribeRequest {
    type Response = ShareGroupDescribeResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        self.group_ids
            .iter()
            .for_each(|group| summary.add_group(group));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (broker, asked) = (call.broker, self.include_authorized_operations);
        let groups = distinct(&self.group_ids).map(|id| {
            let operations = call.access.operations(engine, asked, (Group, id));
            let result = call.attempt_on(Group, id, || {
                engine.check_group(broker, id)?;
                let described = describe(engine.groups().share(id)?, engine);
                Ok(described.with_authorized_operations(operations))
            });
            let result = result.and_then(|group| {
                let topics = group
                    .members
                    .iter()
                    .flat_map(|it| &it.assignment.topic_partitions);
                check_assigned(topics.map(|it| it.topic_name.as_str()), engine, call)?;
                Ok(group)
            });
            let (code, message) = (code(&result), message(&result));
            call.count(result.unwrap_or_default())
                .with_group_id(text(id))
                .with_error_code(code)
                .with_error_message(message)
        });
        Outcome::Reply(ShareGroupDescribeResponse::default().with_groups(groups.collect()))
    }
}

fn describe(group: &ShareGroup, engine: &Engine) -> DescribedGroup {
    let members = group.members.iter().map(|(id, member)| {
        let topics = by_topic(member.assigned.keys().copied()).filter_map(|(id, partitions)| {
            let topic = TopicPartitions::default()
                .with_topic_id(Uuid::from_u128(id))
                .with_topic_name(text(&engine.topics().by_id(id)?.name));
            Some(topic.with_partitions(partitions))
        });
        Member::default()
            .with_member_id(text(id))
            .with_rack_id(member.rack_id.as_deref().map(text))
            .with_member_epoch(member.epoch)
            .with_client_id(text(&member.client.id))
            .with_client_host(text(CLIENT_HOST))
            .with_subscribed_topic_names(member.topic_names.iter().map(|name| text(name)).collect())
            .with_assignment(Assignment::default().with_topic_partitions(topics.collect()))
    });
    DescribedGroup::default()
        .with_group_state(text(group.state()))
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(text("simple"))
        .with_members(members.collect())
}
