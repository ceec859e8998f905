//! Kafka's vocabulary: the ids, APIs and error codes that every module speaks in.

mod api;
mod error_code;

use std::fmt;
use std::sync::Arc;

use regex_lite::{Regex, RegexBuilder};

pub use api::Api;
pub use error_code::ErrorCode;

/// A topic name, group id, transactional id or client id. Cheap to clone.
pub(crate) type Name = Arc<str>;
pub(crate) type Offset = i64;
pub(crate) type BrokerId = i32;
pub(crate) type LeaderEpoch = i32;
/// Every broker has the same listeners, which count from 0.
pub(crate) type ListenerId = usize;
/// The processes of a program under test count from 0. Each has listeners of its own, by which it is known.
pub(crate) type ProcessId = usize;

/// Where clients are told to find a broker.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub host: Name,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CoordinatorType {
    Group,
    Transaction,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TopicPartition {
    pub topic: Name,
    pub partition: i32,
}

impl TopicPartition {
    pub(crate) fn new(topic: impl Into<Name>, partition: i32) -> Self {
        let topic = topic.into();
        Self { topic, partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

/// A producer id with the epoch that its holder claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    /// What the wire carries where there is no producer.
    pub(crate) const NONE: Self = Self { id: -1, epoch: -1 };

    pub(crate) fn new(id: i64, epoch: i16) -> Self {
        Self { id, epoch }
    }
}

/// No `Ord`: sequences wrap, so "less than" would mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sequence(pub i32);

impl Sequence {
    /// `i32::MAX` is itself a valid sequence; the one after it is zero.
    pub(crate) fn after(self, records: i32) -> Self {
        Self(self.0.wrapping_add(records) & i32::MAX)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    pub(crate) fn from_wire(level: i8) -> Self {
        match level {
            1 => Self::ReadCommitted,
            _ => Self::ReadUncommitted,
        }
    }
}

/// An error for a client, with the reason that its code alone would lose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub error: ErrorCode,
    pub reason: Option<String>,
}

impl ErrorCode {
    pub(crate) fn because(self, reason: impl Into<String>) -> Refusal {
        Refusal {
            error: self,
            reason: Some(reason.into()),
        }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(error: ErrorCode) -> Self {
        Self {
            error,
            reason: None,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Some(reason) => f.write_str(reason),
            None => self.error.fmt(f),
        }
    }
}

/// A client's regular expression, which the whole of a name must match.
pub(crate) fn whole_name_regex(source: &str) -> Result<Regex, regex_lite::Error> {
    // The limit bounds the work of matching it against every name.
    let compile = |text: &str| RegexBuilder::new(text).size_limit(256 * 1024).build();
    // Alone first, or the wrapping could close a stray bracket.
    compile(source).and_then(|_| compile(&format!("^(?:{source})$")))
}

/// The partition of `__consumer_offsets` or `__transaction_state` that an id belongs to.
pub(crate) fn coordinator_partition(id: &str) -> i32 {
    let java_hash = id.encode_utf16().fold(0i32, |hash, unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    });
    java_hash.checked_abs().unwrap_or(0) % COORDINATOR_PARTITIONS
}

pub(crate) const COORDINATOR_PARTITIONS: i32 = 50;
pub(crate) const METADATA_TOPIC: &str = "__cluster_metadata";
pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub(crate) const TRANSACTION_STATE_TOPIC: &str = "__transaction_state";
/// 22 characters of base64, as Kafka's own are.
pub(crate) const CLUSTER_ID: &str = "klamm-test-cluster-00A";

pub(crate) const TOPIC_NAMES: &str =
    "a topic's name is 1 to 249 ASCII letters, digits, '.', '_' and '-'";

pub(crate) fn is_topic_name(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    (1..=249).contains(&name.len()) && !matches!(name, "." | "..") && name.bytes().all(is_legal)
}
