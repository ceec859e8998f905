//! The totals of a report.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::kafka::ErrorCode;
use crate::model::wording::counted;

/// The totals of a [`Report`](crate::Report). They stay exact when the trace has dropped events.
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
    /// Committed records that lack the [`Identity`](crate::Identity), by topic. Each counts as an operation of its own.
    pub unidentified: BTreeMap<String, u64>,
    /// Records that retention or DeleteRecords took, by topic. They can no longer be compared.
    pub deleted: BTreeMap<String, u64>,
    /// Events in the trace, dropped ones included.
    pub events: u64,
    /// The oldest events, which the trace no longer holds.
    pub dropped_events: u64,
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
            write!(
                f,
                "\nThe trace has dropped the first {} of {} events; this report covers them all.",
                self.dropped_events, self.events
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
