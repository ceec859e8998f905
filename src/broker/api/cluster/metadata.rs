//! Metadata.

use std::collections::BTreeSet;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use uuid::Uuid;

use crate::broker::api::wire::needs;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, text, topic_name,
};
use crate::broker::partition::Partition;
use crate::model::acl::{CLUSTER, ResourceType};
use crate::model::kafka::{CLUSTER_ID, ErrorCode, Name};

/// Each topic once: by name, or by an id that is unknown.
fn requested(request: &MetadataRequest, engine: &Engine) -> BTreeSet<Result<Name, Uuid>> {
    let topics = request.topics.iter().flatten().map(|topic| {
        let name = topic.name.as_ref().map_or("", |name| name.as_str());
        let id = topic.topic_id;
        topic_name(engine, !id.is_nil(), name, id).ok_or(id)
    });
    topics.collect()
}

fn asks_for_all(request: &MetadataRequest, version: i16) -> bool {
    let topics = request.topics.as_ref();
    topics.is_none_or(|topics| topics.is_empty() && version == 0)
}

impl Handler for MetadataRequest {
    type Response = MetadataResponse;
    const QUIET: bool = true;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        let names = requested(self, engine).into_iter().flatten();
        summary.partitions = names.map(|name| (name, None)).collect();
        summary.asks_for_more =
            asks_for_all(self, summary.version) && engine.topics().iter().next().is_some();
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let version = call.version;
        let asked = self.topics.as_deref().unwrap_or_default();
        // Versions 10 and 11 have a field for a topic's id, but may not use it.
        let by_id = |topic: &MetadataRequestTopic| topic.name.is_none() || !topic.topic_id.is_nil();
        if version < 12 && asked.iter().any(by_id) {
            let refused = asked.iter().map(|topic| {
                MetadataResponseTopic::default()
                    .with_error_code(ErrorCode::InvalidRequest.code())
                    .with_name(Some(topic.name.clone().unwrap_or_default()))
                    .with_topic_id(topic.topic_id)
            });
            return Outcome::Reply(MetadataResponse::default().with_topics(refused.collect()));
        }
        let topics = if asks_for_all(&self, version) {
            let all = engine.topics().iter();
            let all = all.filter(|it| call.access.shows(engine, ResourceType::Topic, &it.name));
            all.map(|topic| Ok(topic.name.clone())).collect()
        } else {
            requested(&self, engine)
        };
        let mut response = MetadataResponse::default()
            .with_cluster_id(Some(text(CLUSTER_ID)))
            .with_controller_id(engine.brokers().controller().into());
        if self.allow_auto_topic_creation && engine.config().auto_create_topics {
            let names = topics.iter().flatten();
            let new = Vec::from_iter(names.filter(|name| engine.topics().get(name).is_none()));
            call.access.require(engine, needs::AUTO_CREATION, new);
        }
        let has_ids = asked.iter().any(by_id);
        for topic in topics {
            response.topics.push(match topic {
                Ok(name) => describe_topic(&self, &name, has_ids, engine, call),
                Err(id) => MetadataResponseTopic::default()
                    .with_error_code(ErrorCode::UnknownTopicId.code())
                    .with_topic_id(id)
                    .with_name(None),
            });
        }
        for broker in engine.brokers().iter().filter(|broker| broker.listed) {
            let mut described = MetadataResponseBroker::default().with_node_id(broker.id.into());
            (described.host, described.port, described.rack) = call.address_of(broker);
            response.brokers.push(described);
        }
        let asked = self.include_cluster_authorized_operations;
        response.cluster_authorized_operations = call.access.operations(engine, asked, CLUSTER);
        Outcome::Reply(response)
    }
}

fn describe_topic(
    request: &MetadataRequest,
    name: &str,
    by_id: bool,
    engine: &mut Engine,
    call: &mut Call,
) -> MetadataResponseTopic {
    let may_create = request.allow_auto_topic_creation;
    let result = call.attempt_topic(name, || engine.find_or_create_topic(name, may_create));
    let mut described = MetadataResponseTopic::default()
        .with_error_code(code(&result))
        .with_name(Some(text(name)));
    if let (Ok(()), Some(topic)) = (result, engine.topics().get(name)) {
        let describe = |partition| describe_partition(partition, engine, call.version);
        described.topic_id = Uuid::from_u128(topic.id);
        described.partitions = topic.partitions.iter().map(describe).collect();
    }
    if call.access.check(ResourceType::Topic, name).is_ok() {
        let asked = request.include_topic_authorized_operations;
        described.topic_authorized_operations =
            call.access
                .operations(engine, asked, (ResourceType::Topic, name));
    } else if let Some(topic) = engine.topics().get(name).filter(|_| by_id) {
        (described.name, described.topic_id) = (None, Uuid::from_u128(topic.id));
    }
    call.count(described)
}

fn describe_partition(
    partition: &Partition,
    engine: &Engine,
    version: i16,
) -> MetadataResponsePartition {
    let listed = |id: &BrokerId| engine.brokers().is_listed(id.0);
    let mut replicas = Vec::from_iter(partition.brokers().map(BrokerId));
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
