//! DescribeQuorum v0-2. Every broker is a voter, as in Kafka's combined mode, and the controller leads.

use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{DescribeQuorumRequest, DescribeQuorumResponse};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, message, text};
use crate::model::kafka::{ErrorCode, METADATA_TOPIC};

impl Handler for DescribeQuorumRequest {
    type Response = DescribeQuorumResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let result = call.attempt(|| Ok(()));
        let mut response = DescribeQuorumResponse::default()
            .with_error_code(code(&result))
            .with_error_message(message(&result));
        if result.is_err() {
            return Outcome::Reply(response);
        }
        let is_valid = matches!(&self.topics[..], [topic] if topic.topic_name.as_str() == METADATA_TOPIC
            && matches!(&topic.partitions[..], [only] if only.partition_index == 0));
        for topic in self.topics {
            let partitions = topic.partitions.iter().map(|asked| match is_valid {
                true => quorum(engine),
                false => PartitionData::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(ErrorCode::UnknownTopicOrPartition.code()),
            });
            let described = TopicData::default().with_partitions(partitions.collect());
            response
                .topics
                .push(described.with_topic_name(topic.topic_name));
        }
        if is_valid && call.version >= 2 {
            response.nodes = Vec::from_iter(engine.brokers().iter().map(|broker| {
                let (host, port, _) = call.address_of(broker);
                let listener = Listener::default().with_name(text("CONTROLLER"));
                Node::default()
                    .with_node_id(broker.id.into())
                    .with_listeners(vec![listener.with_host(host).with_port(port as u16)])
            }));
        }
        Outcome::Reply(response)
    }
}

/// There is no metadata log, so the changes to the topics stand for its records, and no voter lags.
fn quorum(engine: &Engine) -> PartitionData {
    let end = engine.topics().version as i64;
    let voters = engine.brokers().iter().map(|broker| {
        ReplicaState::default()
            .with_replica_id(broker.id.into())
            .with_log_end_offset(end)
    });
    PartitionData::default()
        .with_leader_id(engine.brokers().controller().into())
        .with_leader_epoch(1)
        .with_high_watermark(end)
        .with_current_voters(voters.collect())
}
