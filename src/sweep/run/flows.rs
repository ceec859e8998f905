//! Which topics can feed which, going by what each process reads and writes.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::kafka::{Api, Name, ProcessId};
use crate::model::request::RequestSummary;

#[derive(Default)]
pub(super) struct Flows(BTreeMap<ProcessId, Flow>);

/// The topics of one process.
#[derive(Default)]
struct Flow {
    fetched: BTreeSet<Name>,
    written: BTreeSet<Name>,
    shares: bool,
}

/// Where a topic's records can come from, even through other topics.
#[derive(Clone, Default)]
pub(crate) struct Lineage {
    /// Whether a share group can be on their way.
    pub is_queued: bool,
    /// The topics from which ordinary consumers alone lead here.
    pub fetched: BTreeSet<Name>,
}

impl Flows {
    pub(super) fn note(&mut self, request: &RequestSummary) {
        let flow = self.0.entry(request.session.process).or_default();
        let topics = request.partitions.iter().map(|(topic, _)| topic.clone());
        match request.api {
            Api::Fetch => flow.fetched.extend(topics),
            Api::Produce => flow.written.extend(topics),
            api => flow.shares |= api == Api::ShareFetch,
        }
    }

    /// For each topic that is written.
    pub(super) fn lineages(&self) -> BTreeMap<Name, Lineage> {
        let flows = self.0.values();
        let all = BTreeSet::from_iter(flows.clone().flat_map(|it| it.fetched.iter().cloned()));
        let mut lineages = BTreeMap::<Name, Lineage>::new();
        for flow in flows.clone().cycle().take(flows.len().pow(2)) {
            // A process that reads nothing may have its records from anywhere.
            let reads = flow.shares || !flow.fetched.is_empty();
            let mut is_queued = flow.shares || !reads;
            let mut fetched = if reads { &flow.fetched } else { &all }.clone();
            for earlier in flow.fetched.iter().filter_map(|it| lineages.get(it)) {
                is_queued |= earlier.is_queued;
                fetched.extend(earlier.fetched.iter().cloned());
            }
            for topic in &flow.written {
                let lineage = lineages.entry(topic.clone()).or_default();
                lineage.is_queued |= is_queued;
                lineage.fetched.extend(fetched.iter().cloned());
            }
        }
        lineages
    }
}
