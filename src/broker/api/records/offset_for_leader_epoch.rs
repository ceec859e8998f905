//! OffsetForLeaderEpoch, by which a consumer learns that the log was truncated under it.

use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code};
use crate::broker::engine::Engine;
use crate::model::kafka::TopicPartition;
use crate::model::request::RequestSummary;

impl Handler for OffsetForLeaderEpochRequest {
    type Response = OffsetForLeaderEpochResponse;
    const QUIET: bool = true;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        for topic in &self.topics {
            summary.add(
                engine.topics.name(&topic.topic),
                topic.partitions.iter().map(|partition| partition.partition),
            );
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (mut response, broker) = (OffsetForLeaderEpochResponse::default(), call.broker);
        for topic in self.topics {
            let name = engine.topics.name(&topic.topic);
            let answers = topic.partitions.iter().map(|asked| {
                let id = TopicPartition::new(name.clone(), asked.partition);
                let result = call.attempt_partition(&id, || {
                    engine.topics.partition(&id)?.end_of_epoch(
                        broker,
                        asked.current_leader_epoch,
                        asked.leader_epoch,
                    )
                });
                let answer = EpochEndOffset::default()
                    .with_partition(id.partition)
                    .with_error_code(code(&result));
                let (epoch, end_offset) = result.ok().flatten().unwrap_or((-1, -1));
                answer.with_leader_epoch(epoch).with_end_offset(end_offset)
            });
            response.topics.push(
                OffsetForLeaderTopicResult::default()
                    .with_partitions(answers.collect())
                    .with_topic(topic.topic),
            );
        }
        Outcome::Reply(response)
    }
}
