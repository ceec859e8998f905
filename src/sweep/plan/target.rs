//! What tells one point's requests from another's.

use std::fmt;

use crate::model::call::{CALL_API, Callee};
use crate::model::kafka::{Api, Name};
use crate::model::wording::escape;

/// The requests that one rule counts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sweep) struct Target {
    pub api: Api,
    pub subject: Subject,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sweep) enum Subject {
    Any,
    /// A topic and a partition's number. What is left out may be any.
    Partition(Option<Name>, Option<i32>),
    Transaction(Name),
    Group(Name),
    /// The instalments of `--input`, or those of one topic. Its API is Produce.
    Input(Option<Name>),
    /// The calls of one name or, without one, all those to a dependency.
    Call(Callee),
}

impl Target {
    pub(super) fn input(topic: Option<Name>) -> Self {
        Self {
            api: Api::Produce,
            subject: Subject::Input(topic),
        }
    }

    pub(super) fn call(callee: Callee) -> Self {
        Self {
            api: CALL_API,
            subject: Subject::Call(callee),
        }
    }

    pub(super) fn callee(&self) -> Option<&Callee> {
        match &self.subject {
            Subject::Call(callee) => Some(callee),
            _ => None,
        }
    }

    pub(super) fn is_input(&self) -> bool {
        matches!(self.subject, Subject::Input(_))
    }

    /// Whether it makes a consumer's progress last.
    pub(super) fn is_commit(&self) -> bool {
        matches!(
            self.api,
            Api::OffsetCommit | Api::EndTxn | Api::ShareAcknowledge
        )
    }

    /// Polls do not repeat from run to run, so only those that deliver records are counted.
    pub(super) fn is_delivery(&self) -> bool {
        self.api == Api::Fetch
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let api = self.api;
        match &self.subject {
            Subject::Any => write!(f, "{api}"),
            Subject::Partition(topic, _) if self.is_delivery() => {
                write!(f, "Delivery {}", escape(topic.as_deref().unwrap_or("*")))
            }
            Subject::Call(callee) => callee.fmt(f),
            Subject::Input(None) => f.write_str("Input"),
            Subject::Input(Some(topic)) => write!(f, "Input {}", escape(topic)),
            Subject::Partition(Some(topic), _) if api == Api::Metadata => {
                write!(f, "{api} {}", escape(topic))
            }
            Subject::Partition(topic, index) => {
                let topic = escape(topic.as_deref().unwrap_or("*"));
                let index = index.map_or("*".into(), |index| index.to_string());
                write!(f, "{api} {topic}/{index}")
            }
            Subject::Transaction(id) | Subject::Group(id) => write!(f, "{api} {}", escape(id)),
        }
    }
}

impl Subject {
    pub(super) fn name(&self) -> Option<&Name> {
        match self {
            Self::Any => None,
            Self::Call(callee) => callee.name.as_ref(),
            Self::Partition(topic, _) | Self::Input(topic) => topic.as_ref(),
            Self::Transaction(id) | Self::Group(id) => Some(id),
        }
    }

    /// Itself, and the wider subjects that it falls under.
    pub(super) fn widenings(&self) -> Vec<Self> {
        if let Self::Call(callee) = self {
            return vec![
                self.clone(),
                Self::Call(Callee {
                    name: None,
                    ..callee.clone()
                }),
            ];
        }
        let Self::Partition(topic, index) = self else {
            return vec![self.clone(), Self::Any];
        };
        let of_topic =
            |topic: Option<Name>| [*index, None].map(|index| Self::Partition(topic.clone(), index));
        [of_topic(topic.clone()), of_topic(None)].concat()
    }
}
