//! What the requests that create, grow and delete topics share.

mod alter_configs;
pub(super) mod api_versions;
mod configs;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod find_coordinator;
mod incremental_alter_configs;
mod metadata;

use std::collections::BTreeSet;

use kafka_protocol::messages;

use crate::model::kafka::{BrokerId, ErrorCode, Refusal};

/// The most that Kafka's controller creates for one request.
pub(crate) const PARTITIONS_PER_REQUEST: i64 = 10_000;

/// The items that occur more than once.
pub(crate) fn repeated<T: Ord + Copy>(items: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut seen = BTreeSet::new();
    items
        .into_iter()
        .filter(|item| !seen.insert(*item))
        .collect()
}

pub(crate) fn named_twice() -> Refusal {
    ErrorCode::InvalidRequest.because("Duplicate topic name.")
}

/// Kafka's controller drops a request whose time is up when it arrives, and does nothing.
pub(crate) fn check_timeout(timeout_ms: i32) -> Result<(), Refusal> {
    if timeout_ms <= 0 {
        return Err(ErrorCode::RequestTimedOut.into());
    }
    Ok(())
}

pub(crate) fn broker_ids(ids: &[messages::BrokerId]) -> Vec<BrokerId> {
    ids.iter().map(|id| id.0).collect()
}
