//! OffsetForLeaderEpoch, by which a consumer learns that the log was truncated under it.

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderTopic;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, partitions_of,
};
use crate::model::kafka::TopicPartition;

fn named(topic: &OffsetForLeaderTopic) -> impl Iterator<Item = TopicPartition> {
    let indexes = topic.partitions.iter().map(|asked| &asked.partition);
    partitions_of(topic.topic.as_str(), indexes)
}

impl Handler for OffsetForLeaderEpochRequest {
    type Response = OffsetForLeaderEpochResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(self.topics.iter().flat_map(named));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let broker = call.broker;
        let topics = self.topics.iter().map(|topic| {
            let answers = named(topic).zip(&topic.partitions).map(|(id, asked)| {
                let result = call.attempt_partition(&id, || {
                    let partition = engine.topics().partition(&id)?;
                    partition.end_of_epoch(broker, asked.current_leader_epoch, asked.leader_epoch)
                });
                let answer = EpochEndOffset::default()
                    .with_partition(id.partition)
                    .with_error_code(code(&result));
                let (epoch, end_offset) = result.ok().flatten().unwrap_or((-1, -1));
                answer.with_leader_epoch(epoch).with_end_offset(end_offset)
            });
            OffsetForLeaderTopicResult::default()
                .with_topic(topic.topic.clone())
                .with_partitions(answers.collect())
        });
        Outcome::Reply(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
    }
}
