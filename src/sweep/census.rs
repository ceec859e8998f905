//! The points at which a clean run changed state.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::model::kafka::{Api, Name};
use crate::model::request::RequestSummary;
use crate::model::table::escape;

/// The requests that one rule counts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub api: Api,
    pub subject: Subject,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Any,
    /// A topic and a partition's number. What is left out may be any.
    Partition(Option<Name>, Option<i32>),
    Transaction(Name),
    Group(Name),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let api = self.api;
        match &self.subject {
            Subject::Any => write!(f, "{api}"),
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
    fn name(&self) -> Option<&Name> {
        match self {
            Self::Any => None,
            Self::Partition(topic, _) => topic.as_ref(),
            Self::Transaction(id) | Self::Group(id) => Some(id),
        }
    }

    /// Itself, and the wider subjects that it falls under.
    fn widenings(&self) -> Vec<Self> {
        let Self::Partition(topic, index) = self else {
            return vec![self.clone(), Self::Any];
        };
        let of_topic =
            |topic: Option<Name>| [*index, None].map(|index| Self::Partition(topic.clone(), index));
        [of_topic(topic.clone()), of_topic(None)].concat()
    }
}

/// How many points a target has.
#[derive(Clone, Copy, Default)]
pub(super) struct Points {
    pub requests: u64,
    /// Those of them that are writes with acks=all.
    pub replicated: u64,
    /// The target's place in the order of first sight.
    place: usize,
}

/// Counts the requests of a clean run, each under its own subject and again under the wider ones.
#[derive(Clone, Default)]
pub(super) struct Census {
    targets: BTreeMap<Target, Points>,
    /// The APIs whose requests a rule cannot tell apart by name.
    unnamed: BTreeSet<Api>,
    /// The topics of which each run writes to other partitions, as with random keys.
    scattered: BTreeSet<Option<Name>>,
    /// The topics that Kafka Streams has written to.
    streams_topics: BTreeSet<Name>,
}

impl Census {
    pub(super) fn note(&mut self, request: &RequestSummary) {
        let api = request.api;
        let first = |ids: &[Name], subject: fn(Name) -> Subject| {
            BTreeSet::from([ids.first().cloned().map_or(Subject::Any, subject)])
        };
        let partition = |(topic, index): &(Name, Option<i32>)| {
            index.map(|_| Subject::Partition(Some(topic.clone()), *index))
        };
        let subjects = match api {
            Api::Produce => request.partitions.iter().filter_map(partition).collect(),
            Api::OffsetCommit => first(&request.groups, Subject::Group),
            Api::InitProducerId
            | Api::AddPartitionsToTxn
            | Api::AddOffsetsToTxn
            | Api::TxnOffsetCommit
            | Api::EndTxn => first(&request.transactional_ids, Subject::Transaction),
            _ => return,
        };
        // Streams puts this into its client ids, whatever `client.id` is.
        let mut client = request.session.client_id.iter();
        if api == Api::Produce && client.any(|id| id.contains("-StreamThread-")) {
            self.streams_topics
                .extend(subjects.iter().filter_map(Subject::name).cloned());
        }
        // No selector matches only the requests without an id.
        if subjects.contains(&Subject::Any) {
            self.unnamed.insert(api);
        }
        for subject in BTreeSet::from_iter(subjects.iter().flat_map(Subject::widenings)) {
            let place = self.targets.len();
            let unseen = Points {
                place,
                ..Points::default()
            };
            let points = self
                .targets
                .entry(Target { api, subject })
                .or_insert(unseen);
            points.requests += 1;
            points.replicated += u64::from(request.acks == Some(-1));
        }
    }

    fn names(&self, api: Api) -> BTreeSet<&Name> {
        let own = self.targets.keys().filter(|target| target.api == api);
        own.filter_map(|target| target.subject.name()).collect()
    }

    /// Adds another clean run. Where its names are not the same, requests are known only by their order.
    pub(super) fn merge(&mut self, other: &Self) {
        let apis = BTreeSet::from_iter(
            self.targets
                .keys()
                .chain(other.targets.keys())
                .map(|it| it.api),
        );
        for api in apis {
            if other.unnamed.contains(&api) || self.names(api) != other.names(api) {
                self.unnamed.insert(api);
            }
        }
        let own = BTreeSet::from_iter(self.targets.keys());
        for target in &own ^ &other.targets.keys().collect() {
            if let Subject::Partition(topic, _) = &target.subject {
                self.scattered.insert(topic.clone());
            }
        }
        for (target, theirs) in &other.targets {
            let own = self.targets.entry(target.clone()).or_insert(*theirs);
            own.requests = own.requests.max(theirs.requests);
            own.replicated = own.replicated.max(theirs.replicated);
        }
    }

    /// None, unless it has written a changelog.
    pub(super) fn stateful_streams_topics(&self) -> impl Iterator<Item = &str> {
        let topics = self.streams_topics.iter().map(|name| &**name);
        let stateful = topics.clone().any(|name| name.ends_with("-changelog"));
        topics.filter(move |_| stateful)
    }

    pub(super) fn has(&self, api: Api) -> bool {
        self.targets.keys().any(|target| target.api == api)
    }

    /// Whether a name has enough digits for a time of day.
    pub(super) fn has_numbered_name(&self) -> bool {
        let mut names = self.targets.keys().filter_map(|it| it.subject.name());
        names.any(|name| name.bytes().filter(u8::is_ascii_digit).count() >= 6)
    }

    pub(super) fn topics(&self) -> BTreeSet<&str> {
        self.names(Api::Produce)
            .into_iter()
            .map(|name| &**name)
            .collect()
    }

    /// An id is named only where it tells requests apart.
    pub(super) fn targets(&self) -> Vec<(Target, Points)> {
        let is_named = |api| {
            !self.unnamed.contains(&api) && (api == Api::Produce || self.names(api).len() > 1)
        };
        let mut targets = Vec::from_iter(self.targets.clone());
        targets.retain(|(target, _)| target.subject.name().is_some() == is_named(target.api));
        targets.retain(|(target, _)| match &target.subject {
            Subject::Partition(topic, index) => index.is_none() == self.scattered.contains(topic),
            _ => true,
        });
        targets.sort_by_key(|(_, points)| points.place);
        targets
    }
}
