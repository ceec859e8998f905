//! Metadata. Unlike Kafka, it describes a topic in the very reply that creates it.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use uuid::Uuid;

use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, text, topic_name};
use crate::broker::engine::{Engine, Layout, Topics};
use crate::broker::partition::Partition;
use crate::model::kafka::{CLUSTER_ID, ErrorCode, Name, Refusal};
use crate::model::request::RequestSummary;

/// Every operation that applies, as a bit set: there are no ACLs.
const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub(super) const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

/// Each topic once: by name, or by an id that is unknown.
fn requested(request: &MetadataRequest, engine: &Engine) -> BTreeSet<Result<Name, Uuid>> {
    let topics = request.topics.iter().flatten();
    let name = |name: Option<&str>, id: Uuid| {
        topic_name(engine, !id.is_nil(), name.unwrap_or_default(), id).ok_or(id)
    };
    topics
        .map(|topic| name(topic.name.as_deref().map(|name| &**name), topic.topic_id))
        .collect()
}

impl Handler for MetadataRequest {
    type Response = MetadataResponse;
    const QUIET: bool = true;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        summary.partitions = requested(self, engine)
            .into_iter()
            .flatten()
            .map(|topic| (topic, None))
            .collect();
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let version = call.version;
        let asked = self.topics.as_deref().unwrap_or_default();
        // Versions 10 and 11 have a field for a topic's id, but may not use it.
        if version < 12
            && asked
                .iter()
                .any(|topic| topic.name.is_none() || !topic.topic_id.is_nil())
        {
            let refused = asked.iter().map(|topic| {
                MetadataResponseTopic::default()
                    .with_error_code(ErrorCode::InvalidRequest.code())
                    .with_name(Some(topic.name.clone().unwrap_or_default()))
                    .with_topic_id(topic.topic_id)
            });
            return Outcome::Reply(MetadataResponse::default().with_topics(refused.collect()));
        }
        let all = self
            .topics
            .as_ref()
            .is_none_or(|topics| topics.is_empty() && version == 0);
        let topics = if all {
            engine
                .topics
                .iter()
                .map(|topic| Ok(topic.name.clone()))
                .collect()
        } else {
            requested(&self, engine)
        };
        let mut response = MetadataResponse::default()
            .with_cluster_id(Some(text(CLUSTER_ID)))
            .with_controller_id(engine.brokers.controller().into());
        for topic in topics {
            let mut described = MetadataResponseTopic::default();
            match topic {
                Err(id) => {
                    (described.error_code, described.topic_id, described.name) =
                        (ErrorCode::UnknownTopicId.code(), id, None);
                }
                Ok(name) => {
                    let create = self.allow_auto_topic_creation && engine.config.auto_create_topics;
                    let result =
                        call.attempt_topic(&name, || find_or_create(engine, &name, create));
                    (described.error_code, described.name) = (code(&result), Some(text(&name)));
                    if let (Ok(()), Some(topic)) = (result, engine.topics.get(&name)) {
                        described.topic_id = Uuid::from_u128(topic.id);
                        described.partitions = topic
                            .partitions
                            .iter()
                            .map(|partition| describe(partition, engine, version))
                            .collect();
                    }
                    if self.include_topic_authorized_operations {
                        described.topic_authorized_operations = TOPIC_OPERATIONS;
                    }
                }
            }
            response.topics.push(described);
        }
        for broker in engine.brokers.listed() {
            let (host, port) = (
                text(&broker.addresses[call.listener].host),
                broker.addresses[call.listener].port.into(),
            );
            response.brokers.push(
                MetadataResponseBroker::default()
                    .with_node_id(broker.id.into())
                    .with_host(host)
                    .with_port(port),
            );
        }
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations = CLUSTER_OPERATIONS;
        }
        Outcome::Reply(response)
    }
}

fn find_or_create(engine: &mut Engine, name: &str, create: bool) -> Result<(), Refusal> {
    if engine.topics.get(name).is_some() {
        return Ok(());
    }
    Topics::check_name(name)?;
    let layout = Layout::Spread {
        partitions: None,
        replicas: None,
    };
    match create.then(|| engine.create_topic(name, layout, BTreeMap::new())) {
        Some(Ok(())) => return Ok(()),
        Some(Err(refusal)) => engine.out.warn(format_args!(
            "cannot create the topic {name} for a client that asked about it: {refusal}"
        )),
        None => {}
    }
    Err(ErrorCode::UnknownTopicOrPartition.into())
}

fn describe(partition: &Partition, engine: &Engine, version: i16) -> MetadataResponsePartition {
    let listed = |id: &BrokerId| engine.brokers.get(id.0).is_some_and(|broker| broker.listed);
    let mut replicas: Vec<BrokerId> = partition
        .replicas()
        .iter()
        .map(|replica| replica.broker.into())
        .collect();
    let offline: Vec<BrokerId> = replicas.iter().copied().filter(|id| !listed(id)).collect();
    // Version 0 has no list of offline replicas, so it leaves them out and says that it did.
    replicas.retain(|id| version > 0 || listed(id));
    let error = match partition.leader() {
        None => ErrorCode::LeaderNotAvailable.code(),
        Some(_) if version == 0 && !offline.is_empty() => ErrorCode::ReplicaNotAvailable.code(),
        Some(_) => 0,
    };
    MetadataResponsePartition::default()
        .with_error_code(error)
        .with_partition_index(partition.id.partition)
        .with_leader_id(partition.leader().unwrap_or(-1).into())
        .with_leader_epoch(partition.leader_epoch())
        .with_replica_nodes(replicas)
        .with_isr_nodes(partition.isr().map(BrokerId).collect())
        .with_offline_replicas(offline)
}
