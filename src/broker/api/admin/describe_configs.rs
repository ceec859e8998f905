//! DescribeConfigs v1-4, without Kafka's documentation texts. A resource that is named twice is answered once.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::configs::{Owner, Resource};
use super::describe_log_dirs::LOG_DIR;
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, message, text};
use crate::broker::engine::Engine;
use crate::model::config::{Entry, Settings, Type};
use crate::model::kafka::{BrokerId, ErrorCode, ListenerId, Refusal};
use crate::model::request::RequestSummary;

fn resource(given: &DescribeConfigsResource) -> Resource<'_> {
    Resource {
        kind: given.resource_type,
        name: &given.resource_name,
    }
}

impl Handler for DescribeConfigsRequest {
    type Response = DescribeConfigsResponse;
    const QUIET: bool = true;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary.partitions.extend(
            self.resources
                .iter()
                .map(resource)
                .filter_map(Resource::selectable),
        );
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        // One resource of an unknown type spoils the whole request.
        let admitted = self
            .resources
            .iter()
            .map(resource)
            .try_for_each(Resource::check_kind);
        let Call {
            broker, listener, ..
        } = *call;
        let mut seen = BTreeSet::new();
        let results = self
            .resources
            .iter()
            .filter(|given| seen.insert(resource(given)))
            .map(|given| {
                let result = resource(given).attempt(call, || {
                    admitted.clone()?;
                    entries(engine, resource(given).owner(broker)?, listener)
                });
                let answer = DescribeConfigsResult::default()
                    .with_resource_type(given.resource_type)
                    .with_resource_name(given.resource_name.clone())
                    .with_error_code(code(&result))
                    .with_error_message(Some(message(&result).unwrap_or_default()));
                let keys = BTreeSet::from_iter(
                    given
                        .configuration_keys
                        .iter()
                        .flatten()
                        .map(|key| key.as_str()),
                );
                let wanted = result
                    .into_iter()
                    .flatten()
                    .filter(|entry| keys.is_empty() || keys.contains(entry.name));
                answer.with_configs(
                    wanted
                        .map(|entry| on_wire(entry, self.include_synonyms))
                        .collect(),
                )
            });
        Outcome::Reply(DescribeConfigsResponse::default().with_results(results.collect()))
    }
}

fn entries(engine: &Engine, owner: Owner, listener: ListenerId) -> Result<Vec<Entry>, Refusal> {
    Ok(match owner {
        Owner::Topic(name) => {
            let topic = engine
                .topics
                .get(name)
                .ok_or(ErrorCode::UnknownTopicOrPartition)?;
            engine.config.describe_topic(&topic.config.overrides)
        }
        Owner::Broker(Some(broker)) => engine
            .config
            .describe_broker(broker, identity(engine, broker, listener)),
        Owner::Broker(None) => engine.config.describe_cluster(),
        Owner::Loggers => Vec::new(),
    })
}

/// What a real broker's properties file would have to say.
fn identity(engine: &Engine, broker: BrokerId, listener: ListenerId) -> Settings {
    let listener = engine
        .brokers
        .get(broker)
        .map(|broker| format!("PLAINTEXT://{}", broker.addresses[listener]))
        .unwrap_or_default();
    let settings = [
        ("advertised.listeners", listener.clone()),
        ("broker.id", broker.to_string()),
        ("listeners", listener),
        ("log.dirs", LOG_DIR.into()),
        ("node.id", broker.to_string()),
        ("process.roles", "broker".into()),
    ];
    settings
        .map(|(name, value)| (name.to_owned(), value))
        .into()
}

fn on_wire(entry: Entry, include_synonyms: bool) -> DescribeConfigsResourceResult {
    let synonyms = entry
        .synonyms
        .into_iter()
        .filter(|_| include_synonyms)
        .map(|synonym| {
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
