//! The requests about configs and quotas, and the resources that they name.

mod alter_client_quotas;
mod alter_configs;
mod describe_client_quotas;
mod describe_configs;
mod list_config_resources;

use crate::broker::api::wire::{Call, Engine, RequestSummary, needs};
use crate::broker::engine::Topics;
use crate::model::acl::{CLUSTER_NAME, Operation, ResourceType};
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
const KINDS: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

/// Something that has configs, as a request names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Resource<'a> {
    kind: i8,
    name: &'a str,
}

enum ConfigOwner<'a> {
    Topic(&'a str),
    /// `None` is the default for all brokers.
    Broker(Option<BrokerId>),
    Loggers,
    Group(&'a str),
}

impl<'a> Resource<'a> {
    fn new(kind: i8, name: &'a str) -> Self {
        Self { kind, name }
    }

    fn check_kind(self) -> Result<(), Refusal> {
        match self.kind {
            kind if KINDS.contains(&kind) => Ok(()),
            kind => Err(ErrorCode::InvalidRequest.because(format!("unknown resource type {kind}"))),
        }
    }

    /// A broker answers only for itself.
    fn owner(self, broker: BrokerId) -> Result<ConfigOwner<'a>, Refusal> {
        self.check_kind()?;
        let Self { kind, name } = self;
        let reason = match kind {
            TOPIC => return Topics::check_name(name).map(|()| ConfigOwner::Topic(name)),
            GROUP if name.is_empty() => "a group's name must not be empty".into(),
            GROUP => return Ok(ConfigOwner::Group(name)),
            CLIENT_METRICS => "klamm keeps no configs for client metrics".into(),
            BROKER if name.is_empty() => return Ok(ConfigOwner::Broker(None)),
            _ if name != broker.to_string() => format!("this is broker {broker}, not {name:?}"),
            BROKER => return Ok(ConfigOwner::Broker(Some(broker))),
            _ => return Ok(ConfigOwner::Loggers),
        };
        Err(ErrorCode::InvalidRequest.because(reason))
    }

    /// Fault selectors know only topics.
    fn describe(self, summary: &mut RequestSummary) {
        if self.kind == TOPIC {
            summary.add_topic(self.name);
        } else {
            summary.asks_for_more = true;
        }
    }

    fn attempt<T>(
        self,
        operation: Operation,
        engine: &mut Engine,
        call: &mut Call,
        work: impl FnOnce(&mut Engine) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (on, name) = match self.kind {
            TOPIC => (ResourceType::Topic, self.name),
            GROUP => (ResourceType::Group, self.name),
            _ => (ResourceType::Cluster, CLUSTER_NAME),
        };
        call.access
            .require(engine, needs::configs(operation, on), [name]);
        let allowed = call.access.check(on, name);
        let work = || allowed.and_then(|()| work(engine));
        // A rule that selects a topic spares the other resources, as no topic has the empty name.
        call.attempt_topic(if self.kind == TOPIC { self.name } else { "" }, work)
    }
}
