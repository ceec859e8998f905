//! What the requests about configs share.

use std::collections::BTreeSet;

use super::repeated;
use crate::broker::api::wire::handler::Call;
use crate::broker::engine::{Engine, Topics};
use crate::model::config::{Change, Settings, changed_overrides};
use crate::model::kafka::{BrokerId, ErrorCode, Name, Refusal};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;

/// Something that has configs, as a request names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Resource<'a> {
    pub kind: i8,
    pub name: &'a str,
}

pub(super) enum Owner<'a> {
    Topic(&'a str),
    /// `None` is the default for all brokers.
    Broker(Option<BrokerId>),
    Loggers,
}

impl<'a> Resource<'a> {
    pub(super) fn check_kind(self) -> Result<(), Refusal> {
        match self.kind {
            TOPIC | BROKER | BROKER_LOGGER | CLIENT_METRICS | GROUP => Ok(()),
            kind => Err(ErrorCode::InvalidRequest.because(format!("unknown resource type {kind}"))),
        }
    }

    /// A broker answers only for itself.
    pub(super) fn owner(self, broker: BrokerId) -> Result<Owner<'a>, Refusal> {
        self.check_kind()?;
        let Self { kind, name } = self;
        let reason = match kind {
            TOPIC => return Topics::check_name(name).map(|()| Owner::Topic(name)),
            CLIENT_METRICS | GROUP => "klamm keeps no configs for groups or client metrics".into(),
            BROKER if name.is_empty() => return Ok(Owner::Broker(None)),
            _ if name != broker.to_string() => format!("this is broker {broker}, not {name:?}"),
            BROKER => return Ok(Owner::Broker(Some(broker))),
            _ => return Ok(Owner::Loggers),
        };
        Err(ErrorCode::InvalidRequest.because(reason))
    }

    /// As fault selectors see it.
    pub(super) fn selectable(self) -> Option<(Name, Option<i32>)> {
        (self.kind == TOPIC).then(|| (self.name.into(), None))
    }

    pub(super) fn attempt<T>(
        self,
        call: &mut Call,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        // A rule that selects a topic spares the other resources, as no topic has the empty name.
        call.attempt_topic(if self.kind == TOPIC { self.name } else { "" }, work)
    }
}

/// One AlterConfigs or IncrementalAlterConfigs request.
pub(super) struct Alteration<'a> {
    pub repeated: BTreeSet<Resource<'a>>,
    /// Otherwise, what the request leaves out returns to its default.
    pub incremental: bool,
    pub validate_only: bool,
}

impl Alteration<'_> {
    /// Each config comes with its operation and its value.
    pub(super) fn apply<'a>(
        &self,
        engine: &mut Engine,
        call: &mut Call,
        resource: Resource,
        configs: impl Iterator<Item = (&'a str, i8, Option<&'a str>)>,
    ) -> Result<(), Refusal> {
        let broker = call.broker;
        resource.attempt(call, || {
            let invalid = |reason: &str| Err(ErrorCode::InvalidRequest.because(reason));
            if self.repeated.contains(&resource) {
                return invalid("the resource is named twice");
            }
            let changes = configs.map(change).collect::<Result<Vec<_>, _>>()?;
            if !repeated(changes.iter().map(|(name, _)| *name)).is_empty() {
                return invalid("a config is named twice");
            }
            if resource.kind == TOPIC && resource.name.is_empty() {
                return invalid("topics have no default resource; set the broker's config instead");
            }
            match resource.owner(broker)? {
                Owner::Topic(name) => self.alter_topic(engine, name, &changes),
                Owner::Broker(broker) => self.alter_broker(engine, broker, &changes),
                Owner::Loggers if !self.incremental => {
                    invalid("loggers need IncrementalAlterConfigs")
                }
                Owner::Loggers if changes.is_empty() => Ok(()),
                Owner::Loggers => {
                    Err(ErrorCode::InvalidConfig.because("klamm has none of Kafka's loggers"))
                }
            }
        })
    }

    fn alter_topic(
        &self,
        engine: &mut Engine,
        name: &str,
        changes: &[(&str, Change)],
    ) -> Result<(), Refusal> {
        let topic = engine.topics.get(name);
        let old = topic
            .filter(|_| self.incremental)
            .map(|topic| topic.config.overrides.clone());
        let overrides = changed_overrides(old.unwrap_or_default(), changes)?;
        engine.config.check_topic(&overrides)?;
        topic.ok_or_else(|| {
            ErrorCode::UnknownTopicOrPartition.because(format!("there is no topic {name}"))
        })?;
        if self.validate_only {
            return Ok(());
        }
        let config = engine.config.topic(overrides)?;
        engine.reconfigure_topic(name, config)
    }

    fn alter_broker(
        &self,
        engine: &mut Engine,
        broker: Option<BrokerId>,
        changes: &[(&str, Change)],
    ) -> Result<(), Refusal> {
        let old = if self.incremental {
            engine.config.dynamic(broker)
        } else {
            Settings::new()
        };
        let config = engine.config.with_dynamic(broker, old, changes)?;
        if !self.validate_only {
            engine.reconfigure(config);
        }
        Ok(())
    }
}

pub(super) const SET: i8 = 0;

fn change<'a>(
    (name, operation, value): (&'a str, i8, Option<&'a str>),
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
