//! DescribeConfigs v1-4, without Kafka's documentation texts. A resource that is named twice is answered once.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::{ConfigOwner, GROUP, Resource};
use crate::broker::api::topics::LOG_DIR;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, text,
};
use crate::model::acl::Operation;
use crate::model::config::{Entry, Settings, Type};
use crate::model::kafka::{BrokerId, ErrorCode, ListenerId, Refusal};
use crate::model::limits::CONFIGURED_ENTITIES;
use crate::model::security::SecurityProtocol;

fn resource(given: &DescribeConfigsResource) -> Resource<'_> {
    Resource::new(given.resource_type, &given.resource_name)
}

impl Handler for DescribeConfigsRequest {
    type Response = DescribeConfigsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        for given in &self.resources {
            resource(given).describe(summary);
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        // One resource of an unknown type spoils the whole request.
        let mut resources = self.resources.iter().map(resource);
        let admitted = resources.try_for_each(Resource::check_kind);
        let admitted = admitted.and_then(|()| check_group_count(&self.resources));
        let broker = call.broker;
        let listener = (call.listener, call.protocol);
        let mut seen = BTreeSet::new();
        let once = self
            .resources
            .iter()
            .filter(|given| seen.insert(resource(given)));
        let results = once.map(|given| {
            let result =
                resource(given).attempt(Operation::DescribeConfigs, engine, call, |engine| {
                    admitted.clone()?;
                    entries(engine, resource(given).owner(broker)?, listener)
                });
            let answer = DescribeConfigsResult::default()
                .with_resource_type(given.resource_type)
                .with_resource_name(given.resource_name.clone())
                .with_error_code(code(&result))
                .with_error_message(Some(message(&result).unwrap_or_default()));
            let keys = given.configuration_keys.iter().flatten();
            let keys = BTreeSet::from_iter(keys.map(|key| key.as_str()));
            let entries = result.into_iter().flatten();
            let wanted = entries.filter(|entry| keys.is_empty() || keys.contains(entry.name));
            let configs = wanted.map(|entry| on_wire(entry, self.include_synonyms));
            call.count(answer.with_configs(configs.collect()))
        });
        Outcome::Reply(DescribeConfigsResponse::default().with_results(results.collect()))
    }
}

/// Any name has a group's configs, so nothing else bounds the reply.
fn check_group_count(resources: &[DescribeConfigsResource]) -> Result<(), Refusal> {
    let groups = resources.iter().filter(|it| it.resource_type == GROUP);
    if groups.count() > CONFIGURED_ENTITIES {
        let reason = format!("one request can describe at most {CONFIGURED_ENTITIES} groups");
        return Err(ErrorCode::PolicyViolation.because(reason));
    }
    Ok(())
}

fn entries(
    engine: &Engine,
    owner: ConfigOwner,
    listener: (ListenerId, SecurityProtocol),
) -> Result<Vec<Entry>, Refusal> {
    let config = engine.config();
    Ok(match owner {
        ConfigOwner::Topic(name) => {
            let topic = engine.topics().get(name);
            let topic = topic.ok_or(ErrorCode::UnknownTopicOrPartition)?;
            config.describe_topic(&topic.config.overrides)
        }
        ConfigOwner::Broker(Some(id)) => config.describe_broker(id, identity(engine, id, listener)),
        ConfigOwner::Broker(None) => config.describe_cluster(),
        ConfigOwner::Group(id) => {
            let group = engine.groups().configs().get(id).unwrap_or(&config.group);
            config.describe_group(&group.overrides)
        }
        ConfigOwner::Loggers => Vec::new(),
    })
}

/// What a real broker's properties file would have to say.
fn identity(
    engine: &Engine,
    broker: BrokerId,
    (listener, protocol): (ListenerId, SecurityProtocol),
) -> Settings {
    let own = engine.brokers().get(broker);
    let listener = own.map_or(String::new(), |it| {
        format!("{protocol}://{}", it.addresses[listener])
    });
    let rack = own.and_then(|it| Some(("broker.rack", it.rack.as_deref()?.to_owned())));
    let settings = [
        ("advertised.listeners", listener.clone()),
        ("broker.id", broker.to_string()),
        ("listeners", listener),
        ("log.dirs", LOG_DIR.into()),
        ("node.id", broker.to_string()),
        ("process.roles", "broker".into()),
    ];
    let settings = settings.into_iter().chain(rack);
    settings
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn on_wire(entry: Entry, include_synonyms: bool) -> DescribeConfigsResourceResult {
    let synonyms = entry.synonyms.into_iter().filter(|_| include_synonyms);
    let synonyms = synonyms.map(|synonym| {
        DescribeConfigsSynonym::default()
            .with_name(text(synonym.name))
            .with_value(synonym.value.map(Into::into))
            .with_source(synonym.source as i8)
    });
    DescribeConfigsResourceResult::default()
        .with_name(text(entry.name))
        .with_value(entry.value.map(Into::into))
        .with_read_only(entry.read_only)
        .with_config_source(entry.source as i8)
        .with_is_sensitive(entry.kind == Type::Password)
        .with_synonyms(synonyms.collect())
        .with_config_type(entry.kind as i8)
        .with_documentation(None)
}
