//! How a program is laid out over groups and topics, which decides what production could do to it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::input::Feed;
use crate::model::kafka::{Api, Name, ProcessId};
use crate::model::process::Standing;
use crate::model::request::RequestSummary;
use crate::sweep::run::recording::Recording;

/// What a consumer asks before it can read.
pub(super) const PRELUDE: [Api; 4] = [
    Api::JoinGroup,
    Api::SyncGroup,
    Api::OffsetFetch,
    Api::ListOffsets,
];

#[derive(Clone, Default)]
pub(in crate::sweep) struct Topology {
    /// The requests of the [`PRELUDE`] that it sends, each with the groups that they name.
    pub(super) prelude: BTreeMap<Api, BTreeSet<Name>>,
    pub(super) asks_for_metadata: bool,
    /// The topics that those requests name.
    pub(super) looked_up: BTreeSet<Name>,
    pub(super) auto_created: Vec<Name>,
    pub(super) feeds: Vec<Feed>,
    pub(super) can_lose_a_broker: bool,
    /// Whether it has topics whose partitions go with those of its input, as a changelog's do.
    pub(super) keeps_state_by_partition: bool,
    members: BTreeMap<Name, BTreeSet<ProcessId>>,
    created: BTreeSet<Name>,
}

impl Topology {
    pub(super) fn note(&mut self, request: &RequestSummary) {
        let (api, groups) = (request.api, request.groups.iter().cloned());
        let topics = request.partitions.iter().map(|(topic, _)| topic.clone());
        if PRELUDE.contains(&api) {
            self.prelude.entry(api).or_default().extend(groups.clone());
        }
        self.asks_for_metadata |= api == Api::Metadata;
        match api {
            Api::Metadata => self.looked_up.extend(topics),
            Api::CreateTopics => self.created.extend(topics),
            _ if api.joins_a_group() => groups.for_each(|group| {
                self.members
                    .entry(group)
                    .or_default()
                    .insert(request.session.process);
            }),
            _ => {}
        }
    }

    pub(in crate::sweep) fn note_end(&mut self, standing: &Standing, run: &Recording) {
        self.auto_created.clone_from(&standing.auto_created);
        self.feeds.clone_from(&standing.feeds);
        self.can_lose_a_broker = standing.can_lose_a_broker;
        let mut written = run
            .logs
            .iter()
            .filter(|log| !log.records.is_empty() || log.deleted > 0);
        self.keeps_state_by_partition = written.any(|log| {
            let is_fetched = run.reads.positions.keys().any(|id| id.topic == log.name);
            let is_consumed = run
                .reads
                .committed
                .keys()
                .any(|(_, id)| id.topic == log.name);
            match self.created.contains(&log.name) {
                true => is_fetched || log.is_compacted,
                false => is_fetched && !is_consumed,
            }
        });
    }

    /// Keeps only the names that a `later` clean run has too.
    pub(super) fn merge(&mut self, later: &Self) {
        for (api, groups) in &mut self.prelude {
            groups.retain(|it| {
                later
                    .prelude
                    .get(api)
                    .is_some_and(|theirs| theirs.contains(it))
            });
        }
        self.looked_up = &self.looked_up & &later.looked_up;
        // Those of the first run are there from the start for services.
        self.auto_created
            .retain(|it| later.auto_created.contains(it));
    }

    /// Whether another process would take over the partitions of any member.
    pub(super) fn shares_its_groups(&self) -> bool {
        !self.members.is_empty() && self.members.values().all(|it| it.len() > 1)
    }
}
