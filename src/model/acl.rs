//! What ACLs speak of, numbered as on the wire.

use super::kafka::{ErrorCode, Name};

/// The name of the one resource of the type `Cluster`.
pub(crate) const CLUSTER_NAME: &str = "kafka-cluster";
pub(crate) const CLUSTER: AclResource = (ResourceType::Cluster, CLUSTER_NAME);

/// Those that klamm's APIs ask about. An ACL may name others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ResourceType {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
}

/// Those that klamm's APIs ask about, and the one that stands for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
}

pub(crate) type AclResource<'a> = (ResourceType, &'a str);

impl ResourceType {
    pub(crate) fn error(self) -> ErrorCode {
        match self {
            Self::Topic => ErrorCode::TopicAuthorizationFailed,
            Self::Group => ErrorCode::GroupAuthorizationFailed,
            Self::Cluster => ErrorCode::ClusterAuthorizationFailed,
            Self::TransactionalId => ErrorCode::TransactionalIdAuthorizationFailed,
        }
    }

    /// Those that `authorized_operations` tells of.
    #[rustfmt::skip]
    pub(crate) fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
            Self::TransactionalId => &[Write, Describe],
        }
    }
}

impl Operation {
    /// The others that allow it too. To deny one of them does not deny it.
    pub(crate) fn implied_by(self) -> &'static [Self] {
        match self {
            Self::Describe => &[Self::Read, Self::Write, Self::Delete, Self::Alter],
            Self::DescribeConfigs => &[Self::AlterConfigs],
            _ => &[],
        }
    }
}

/// Who asks, as an ACL would spell it.
pub(crate) struct Requester {
    pub principal: Name,
    pub host: Name,
}
