//! What the requests about configs share.

use crate::broker::api::wire::{Call, RequestSummary};
use crate::broker::engine::Topics;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};

pub(super) const TOPIC: i8 = 2;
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

pub(super) enum ConfigOwner<'a> {
    Topic(&'a str),
    /// `None` is the default for all brokers.
    Broker(Option<BrokerId>),
    Loggers,
}

impl<'a> Resource<'a> {
    pub(super) fn new(kind: i8, name: &'a str) -> Self {
        Self { kind, name }
    }

    pub(super) fn check_kind(self) -> Result<(), Refusal> {
        match self.kind {
            TOPIC | BROKER | BROKER_LOGGER | CLIENT_METRICS | GROUP => Ok(()),
            kind => Err(ErrorCode::InvalidRequest.because(format!("unknown resource type {kind}"))),
        }
    }

    /// A broker answers only for itself.
    pub(super) fn owner(self, broker: BrokerId) -> Result<ConfigOwner<'a>, Refusal> {
        self.check_kind()?;
        let Self { kind, name } = self;
        let reason = match kind {
            TOPIC => return Topics::check_name(name).map(|()| ConfigOwner::Topic(name)),
            CLIENT_METRICS | GROUP => "klamm keeps no configs for groups or client metrics".into(),
            BROKER if name.is_empty() => return Ok(ConfigOwner::Broker(None)),
            _ if name != broker.to_string() => format!("this is broker {broker}, not {name:?}"),
            BROKER => return Ok(ConfigOwner::Broker(Some(broker))),
            _ => return Ok(ConfigOwner::Loggers),
        };
        Err(ErrorCode::InvalidRequest.because(reason))
    }

    /// Fault selectors know only topics.
    pub(super) fn describe(self, summary: &mut RequestSummary) {
        if self.kind == TOPIC {
            summary.add_topic(self.name);
        } else {
            summary.asks_for_more = true;
        }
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
