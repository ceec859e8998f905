//! AlterConfigs v0-2, which replaces all of a resource's configs, and IncrementalAlterConfigs v0-1.

use std::collections::BTreeSet;

use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, alter_configs_response, incremental_alter_configs_response,
};

use super::{ConfigOwner, Resource, TOPIC};
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, message, repeated, text,
};
use crate::model::acl::Operation;
use crate::model::config::{Change, Settings, changed_overrides};
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};

const SET: i8 = 0;

/// The two requests have the same rows under different types.
macro_rules! handler {
    ($request:ty, $response:ty, $row:ty, incremental: $incremental:literal, operation: $operation:expr) => {
        impl Handler for $request {
            type Response = $response;

            fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
                for given in &self.resources {
                    Resource::new(given.resource_type, &given.resource_name).describe(summary);
                }
            }

            fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
                let resources = self.resources.iter();
                let resources =
                    resources.map(|given| Resource::new(given.resource_type, &given.resource_name));
                let alteration = Alteration {
                    repeated: repeated(resources.clone()),
                    incremental: $incremental,
                    validate_only: self.validate_only,
                };
                let responses = resources.zip(&self.resources).map(|(resource, given)| {
                    let configs = given.configs.iter();
                    let changes =
                        configs.map(|one| change(&one.name, $operation(one), one.value.as_deref()));
                    let result = alteration.apply(engine, call, resource, changes);
                    <$row>::default()
                        .with_resource_type(resource.kind)
                        .with_resource_name(text(resource.name))
                        .with_error_code(code(&result))
                        .with_error_message(message(&result))
                });
                Outcome::Reply(Self::Response::default().with_responses(responses.collect()))
            }
        }
    };
}

handler!(
    AlterConfigsRequest,
    AlterConfigsResponse,
    alter_configs_response::AlterConfigsResourceResponse,
    incremental: false,
    operation: |_| SET
);

handler!(
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
    incremental_alter_configs_response::AlterConfigsResourceResponse,
    incremental: true,
    operation: |config: &AlterableConfig| config.config_operation
);

/// One AlterConfigs or IncrementalAlterConfigs request.
struct Alteration<'a> {
    repeated: BTreeSet<Resource<'a>>,
    /// Otherwise, what the request leaves out returns to its default.
    incremental: bool,
    validate_only: bool,
}

impl Alteration<'_> {
    fn apply<'a>(
        &self,
        engine: &mut Engine,
        call: &mut Call,
        resource: Resource,
        changes: impl Iterator<Item = Result<(&'a str, Change<'a>), Refusal>>,
    ) -> Result<(), Refusal> {
        let broker = call.broker;
        resource.attempt(Operation::AlterConfigs, engine, call, |engine| {
            let invalid = |reason: &str| Err(ErrorCode::InvalidRequest.because(reason));
            if self.repeated.contains(&resource) {
                return invalid("the resource is named twice");
            }
            let changes = changes.collect::<Result<Vec<_>, _>>()?;
            if !repeated(changes.iter().map(|(name, _)| *name)).is_empty() {
                return invalid("a config is named twice");
            }
            if resource.kind == TOPIC && resource.name.is_empty() {
                return invalid("topics have no default resource; set the broker's config instead");
            }
            match resource.owner(broker)? {
                ConfigOwner::Topic(name) => self.alter_topic(engine, name, &changes),
                ConfigOwner::Broker(broker) => self.alter_broker(engine, broker, &changes),
                ConfigOwner::Group(id) => self.alter_group(engine, id, &changes),
                ConfigOwner::Loggers if !self.incremental => {
                    invalid("loggers need IncrementalAlterConfigs")
                }
                ConfigOwner::Loggers if changes.is_empty() => Ok(()),
                ConfigOwner::Loggers => {
                    Err(ErrorCode::InvalidConfig.because("klamm has none of Kafka's loggers"))
                }
            }
        })
    }

    /// What the changes start from.
    fn kept(&self, old: Option<&Settings>) -> Settings {
        old.filter(|_| self.incremental)
            .cloned()
            .unwrap_or_default()
    }

    fn alter_topic(
        &self,
        engine: &mut Engine,
        name: &str,
        changes: &[(&str, Change)],
    ) -> Result<(), Refusal> {
        let topic = engine.topics().get(name);
        let old = self.kept(topic.map(|topic| &topic.config.overrides));
        let overrides = changed_overrides(old, changes)?;
        engine.config().check_topic(&overrides)?;
        topic.ok_or_else(|| {
            ErrorCode::UnknownTopicOrPartition.because(format!("there is no topic {name}"))
        })?;
        if self.validate_only {
            return Ok(());
        }
        let config = engine.config().topic(overrides)?;
        engine.reconfigure_topic(name, config)
    }

    fn alter_group(
        &self,
        engine: &mut Engine,
        id: &str,
        changes: &[(&str, Change)],
    ) -> Result<(), Refusal> {
        let own = engine.groups().configs().get(id);
        let old = self.kept(own.map(|config| &config.overrides));
        let config = engine.config().group_with(old, changes)?;
        if self.validate_only {
            return Ok(());
        }
        engine.configure_group(id, config)
    }

    fn alter_broker(
        &self,
        engine: &mut Engine,
        broker: Option<BrokerId>,
        changes: &[(&str, Change)],
    ) -> Result<(), Refusal> {
        let old = self.kept(Some(&engine.config().dynamic(broker)));
        let config = engine.config().with_dynamic(broker, old, changes)?;
        if !self.validate_only {
            engine.reconfigure(config);
        }
        Ok(())
    }
}

fn change<'a>(
    name: &'a str,
    operation: i8,
    value: Option<&'a str>,
) -> Result<(&'a str, Change<'a>), Refusal> {
    let change = match (operation, value) {
        (1, _) => Change::Delete,
        (_, None) => return Err(ErrorCode::InvalidRequest.because(format!("{name} has no value"))),
        (SET, Some(value)) => Change::Set(value),
        (2, Some(value)) => Change::Append(value),
        (3, Some(value)) => Change::Subtract(value),
        _ => {
            return Err(ErrorCode::InvalidRequest.because(format!("unknown operation {operation}")));
        }
    };
    Ok((name, change))
}
