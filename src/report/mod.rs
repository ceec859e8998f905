//! What is in the logs, set against what the clients were told.

mod duplicates;
mod finding;
mod identity;
mod ledger;
mod outcomes;
mod page;
mod snapshot;
mod wording;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use finding::{Finding, FindingKind};
pub use identity::Identity;
pub(crate) use ledger::Ledger;
pub(crate) use page::Page;
pub(crate) use snapshot::Snapshot;
pub(crate) use wording::counted;

use crate::kafka::ErrorCode;

/// What went wrong so far, and how much happened. `Display` is for terminals and failed assertions.
///
/// ```
/// let cluster = klamm::Cluster::builder().topic("orders", 1).start()?;
/// // Run the code under test. Then:
/// let report = cluster.report();
/// assert!(report.findings.is_empty(), "{report}");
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

/// The totals of a [`Report`]. They stay exact when the trace has dropped events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Batches that a leader appended.
    pub appends: u64,
    /// The records in those batches.
    pub records: u64,
    /// Retried batches that a leader knew, and did not append again.
    pub deduplicated: u64,
    /// Refused batches and requests about transactions, by error.
    pub refusals: BTreeMap<ErrorCode, u64>,
    /// Transactions that a coordinator decided to commit.
    pub commits: u64,
    /// Transactions that a coordinator decided to abort.
    pub aborts: u64,
    /// Times that a rule fired.
    pub faults_fired: u64,
    /// Distinct committed operations in each topic's logs.
    pub operations: BTreeMap<String, u64>,
    /// Committed records that lack the [`Identity`], by topic. Each counts as an operation of its own.
    pub unidentified: BTreeMap<String, u64>,
    /// Records that retention or DeleteRecords took, by topic. They can no longer be compared.
    pub deleted: BTreeMap<String, u64>,
    /// Events in the trace, dropped ones included.
    pub events: u64,
    /// The oldest events, which the trace no longer holds.
    pub dropped_events: u64,
}

impl Report {
    /// Adds a [`FindingKind::Missing`] if the topic has fewer than `operations` distinct committed operations.
    /// Deleted records are given the benefit of the doubt.
    pub fn expect(&mut self, topic: &str, operations: u64) {
        let found = self.counts.operations.get(topic).copied();
        let deleted = self.counts.deleted.get(topic).copied().unwrap_or(0);
        let missing = operations.saturating_sub(found.unwrap_or(0) + deleted);
        if missing == 0 {
            return;
        }
        let holds = match found.map(|found| counted(found, "distinct committed operation")) {
            None => format!("There is no topic {topic:?}"),
            Some(found) if deleted == 0 => format!("{topic} holds {found}"),
            Some(found) => format!(
                "{topic} holds {found} and had {} deleted",
                counted(deleted, "record")
            ),
        };
        let explanation = format!(
            "{holds}, and {} should be there. What is missing was never sent, was given up \
             after an error, or was left in a transaction that did not commit.",
            counted(operations, "operation")
        );
        let at = self
            .findings
            .partition_point(|finding| finding.kind <= FindingKind::Missing);
        let finding = Finding {
            topic: Some(topic.into()),
            ..Finding::new(FindingKind::Missing, missing, explanation)
        };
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

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "appends: {} ({}), deduplicated retries: {}, commits: {}, aborts: {}, faults fired: {}",
            self.appends,
            counted(self.records, "record"),
            self.deduplicated,
            self.commits,
            self.aborts,
            self.faults_fired
        )?;
        tally(f, "refusals", &self.refusals)?;
        tally(f, "distinct committed operations", &self.operations)?;
        tally(f, "records without the identity", &self.unidentified)?;
        tally(f, "deleted records", &self.deleted)?;
        if self.dropped_events > 0 {
            let (dropped, events) = (self.dropped_events, self.events);
            write!(
                f,
                "\nThe trace has dropped the first {dropped} of {events} events; this report covers them all."
            )?;
        }
        Ok(())
    }
}

fn tally(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    counts: &BTreeMap<impl fmt::Display, u64>,
) -> fmt::Result {
    for (index, (name, count)) in counts.iter().enumerate() {
        match index {
            0 => write!(f, "\n{title}: {name} {count}")?,
            _ => write!(f, ", {name} {count}")?,
        }
    }
    Ok(())
}
