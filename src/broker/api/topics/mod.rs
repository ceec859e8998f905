//! What the requests about topics, their partitions and their replicas share.

mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_log_dirs;
mod describe_topic_partitions;
mod elect_leaders;
mod list_partition_reassignments;

use kafka_protocol::messages;

use crate::model::kafka::{BrokerId, ErrorCode, Refusal};

/// A broker's one directory. Only a name: nothing is written there.
pub(super) const LOG_DIR: &str = "/klamm";

/// The most that Kafka's controller creates for one request.
const PARTITIONS_PER_REQUEST: i64 = 10_000;

/// Stands for a request as a whole. No topic has this name, so a rule that selects a topic spares it.
const NO_TOPIC: Option<&str> = Some("");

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

fn wire_ids(ids: impl IntoIterator<Item = BrokerId>) -> Vec<messages::BrokerId> {
    ids.into_iter().map(messages::BrokerId).collect()
}
