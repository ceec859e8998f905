//! The requests by which a client finds its way round the cluster, and learns what it may do there.

mod acls;
pub(super) mod api_versions;
mod describe_cluster;
mod describe_quorum;
mod find_coordinator;
mod metadata;
