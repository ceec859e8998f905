//! What is in the logs, set against what the clients were told.

mod duplicates;
mod identity;
mod logs;
mod outcomes;
mod snapshot;
mod unstored;
mod view;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use identity::Identity;
pub(crate) use identity::Unhashed;
pub(crate) use logs::{Stored, TopicLog};
pub(crate) use snapshot::{Snapshot, settle_deleted_topics, settle_lost_writes};

use super::counts::Counts;
use super::finding::{Finding, FindingKind};
use crate::model::wording::counted;

/// What went wrong so far, and how much happened. `Display` is for terminals and failed assertions.
///
/// ```
/// let cluster = klamm::Cluster::builder().topic("orders", 1).start()?;
/// // Run the code under test. Then:
/// cluster.report().assert_clean();
/// # Ok::<(), klamm::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// By kind.
    pub findings: Vec<Finding>,
    /// Totals since the cluster started.
    pub counts: Counts,
}

impl Report {
    /// Panics, and shows the report, if it has any finding. A fault that never fired is one.
    #[track_caller]
    pub fn assert_clean(&self) -> &Self {
        assert!(self.findings.is_empty(), "klamm has findings:\n{self}");
        self
    }

    /// Panics, and shows the report, if it has a finding of this kind.
    #[track_caller]
    pub fn assert_no(&self, kind: FindingKind) -> &Self {
        let found = self.findings.iter().any(|finding| finding.kind == kind);
        assert!(!found, "klamm has a finding of the kind {kind}:\n{self}");
        self
    }

    /// Panics, and shows the report, unless the topic holds exactly so many distinct committed operations.
    /// Each deleted record may have been one more. Copies count once: [`Report::assert_clean`] catches those.
    ///
    /// ```should_panic
    /// let cluster = klamm::Cluster::builder().topic("orders", 1).start().unwrap();
    /// cluster.report().assert_operations("orders", 3);
    /// ```
    #[track_caller]
    pub fn assert_operations(&self, topic: &str, operations: u64) -> &Self {
        let Some(&found) = self.counts.operations.get(topic) else {
            panic!("there is no topic {topic:?}:\n{self}");
        };
        let deleted = self.counts.deleted.get(topic).unwrap_or(&0);
        let holds = counted(found, "distinct committed operation");
        let fits = (found..=found + deleted).contains(&operations);
        assert!(fits, "{topic} holds {holds}, not {operations}:\n{self}");
        self
    }

    pub(crate) fn insert(&mut self, finding: Finding) {
        let at = self.findings.partition_point(|it| it.kind <= finding.kind);
        self.findings.insert(at, finding);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.findings.is_empty() {
            writeln!(f, "No findings.")?;
        }
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        write!(f, "\n{}", self.counts)
    }
}
