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
mod metadata;

use kafka_protocol::messages;

use crate::model::kafka::{BrokerId, ErrorCode, Refusal};

/// The most that Kafka's controller creates for one request.
const PARTITIONS_PER_REQUEST: i64 = 10_000;

fn named_twice() -> Refusal {
    ErrorCode::InvalidRequest.because("Duplicate topic name.")
}

/// Kafka's controller drops a request whose time is up when it arrives, and does nothing.
fn check_timeout(timeout_ms: i32) -> Result<(), Refusal> {
    if timeout_ms <= 0 {
        return Err(ErrorCode::RequestTimedOut.into());
    }
    Ok(())
}

fn broker_ids(ids: &[messages::BrokerId]) -> Vec<BrokerId> {
    ids.iter().map(|id| id.0).collect()
}
