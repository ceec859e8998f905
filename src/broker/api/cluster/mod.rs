//! The requests by which a client finds its way round the cluster, and learns what it may do there.

mod acls;
pub(super) mod api_versions;
mod describe_cluster;
mod describe_quorum;
mod find_coordinator;
mod metadata;

/// Every operation that applies, as a bit set: there are no ACLs.
pub(super) const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;
