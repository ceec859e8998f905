//! CreateTopics v2-7. A topic is ready, on every broker, when the reply is sent.

use std::collections::BTreeMap;

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use uuid::Uuid;

use super::{PARTITIONS_PER_REQUEST, broker_ids, check_timeout, named_twice};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, repeated, text,
};
use crate::broker::engine::Layout;
use crate::model::acl::{Operation, ResourceType};
use crate::model::config::Settings;
use crate::model::kafka::{ErrorCode, Refusal};

impl Handler for CreateTopicsRequest {
    type Response = CreateTopicsResponse;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for topic in &self.topics {
            summary.add_topic(&topic.name);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let twice = repeated(self.topics.iter().map(|topic| topic.name.as_str()));
        twice.iter().for_each(|name| call.access.waive(name));
        let refused = twice.iter().map(|name| (*name, Err(named_twice())));
        let topics = self.topics.iter();
        let once = topics.filter(|topic| !twice.contains(topic.name.as_str()));
        let admitted = check_timeout(self.timeout_ms).and(check_total(engine, once.clone()));
        let version = call.version;
        let work = once.map(|topic| (topic.name.as_str(), Ok(topic)));
        let results = work.chain(refused).map(|(name, topic)| {
            let resource = (ResourceType::Topic, name);
            let shows_configs = (call.access).allows(engine, Operation::DescribeConfigs, resource);
            let result = call.attempt_topic(name, || {
                admitted.clone()?;
                create(engine, topic?, self.validate_only, version, shows_configs)
            });
            let code = code(&result);
            let message = message(&result);
            call.count(result.unwrap_or_default())
                .with_name(text(name))
                .with_error_code(code)
                .with_error_message(message)
        });
        Outcome::Reply(CreateTopicsResponse::default().with_topics(results.collect()))
    }
}

fn check_total<'a>(
    engine: &Engine,
    topics: impl Iterator<Item = &'a CreatableTopic>,
) -> Result<(), Refusal> {
    let count = |topic: &CreatableTopic| match (topic.assignments.len(), topic.num_partitions) {
        (0, -1) => engine.config().num_partitions.into(),
        // A topic that will be refused counts too, which bounds the work.
        (0, count) => count.max(1).into(),
        (assigned, _) => assigned as i64,
    };
    if topics.map(count).sum::<i64>() > PARTITIONS_PER_REQUEST {
        let reason = format!("one request can create at most {PARTITIONS_PER_REQUEST} partitions");
        return Err(ErrorCode::PolicyViolation.because(reason));
    }
    Ok(())
}

fn create(
    engine: &mut Engine,
    topic: &CreatableTopic,
    validate_only: bool,
    version: i16,
    shows_configs: bool,
) -> Result<CreatableTopicResult, Refusal> {
    let name = topic.name.as_str();
    // In Kafka's order, which decides the error of a topic with several faults.
    engine.topics().check_free(name)?;
    let overrides = overrides(topic)?;
    engine.config().check_topic(&overrides)?;
    let assignment = engine.assign(layout(topic)?, 0)?;

    let mut result = CreatableTopicResult::default();
    if version >= 5 && !shows_configs {
        result.topic_config_error_code = ErrorCode::TopicAuthorizationFailed.code();
    } else if version >= 5 {
        let entries = engine.config().describe_topic(&overrides);
        let configs = entries.into_iter().map(|entry| {
            CreatableTopicConfigs::default()
                .with_name(text(entry.name))
                .with_value(entry.value.map(Into::into))
                .with_config_source(entry.source as i8)
        });
        result.configs = Some(configs.collect());
        result.num_partitions = assignment.len() as i32;
        result.replication_factor = assignment[0].len() as i16;
    }
    if !validate_only {
        engine.create_topic(name, Layout::Assigned(assignment), overrides)?;
    }
    // Kafka makes up an id even for a topic that it only validates.
    let id = engine.topics().get(name).map(|topic| topic.id);
    let id = id.unwrap_or_else(|| engine.new_topic_id());
    Ok(result.with_topic_id(Uuid::from_u128(id)))
}

fn overrides(topic: &CreatableTopic) -> Result<Settings, Refusal> {
    let pairs = topic.configs.iter().map(|config| match &config.value {
        Some(value) => Ok((config.name.to_string(), value.to_string())),
        None => Err(ErrorCode::InvalidConfig.because(format!("{} has no value", config.name))),
    });
    pairs.collect()
}

fn layout(topic: &CreatableTopic) -> Result<Layout, Refusal> {
    let given = |number: i32| (number != -1).then_some(number);
    let partitions = given(topic.num_partitions);
    let replicas = given(topic.replication_factor.into());
    if topic.assignments.is_empty() {
        return Ok(Layout::Spread {
            partitions,
            replicas,
        });
    }
    if partitions.or(replicas).is_some() {
        let reason =
            "with an assignment, the number of partitions and the replication factor must be -1";
        return Err(ErrorCode::InvalidRequest.because(reason));
    }
    let rows = topic.assignments.iter();
    let rows = rows.map(|one| (one.partition_index, broker_ids(&one.broker_ids)));
    let by_index = BTreeMap::from_iter(rows);
    let expected = 0..topic.assignments.len() as i32;
    if !by_index.keys().copied().eq(expected) {
        let reason = "the assignment must name each partition once, counting from 0";
        return Err(ErrorCode::InvalidReplicaAssignment.because(reason));
    }
    Ok(Layout::Assigned(by_index.into_values().collect()))
}
