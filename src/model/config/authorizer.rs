//! The broker configs of ACLs.

use super::layers::ConfigReader;
use crate::model::kafka::Name;

pub(super) const AUTHORIZER: &str = "authorizer.class.name";
pub(super) const STANDARD_AUTHORIZER: &str =
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

#[derive(Clone, Debug)]
pub(crate) struct AuthorizerConfig {
    pub super_users: Vec<Name>,
    pub allows_everyone_if_no_acl_found: bool,
}

impl AuthorizerConfig {
    /// `None` without the standard authorizer.
    pub(super) fn resolve(read: &mut ConfigReader) -> Option<Self> {
        let listed = read.text("super.users");
        let users = listed.split(';').map(str::trim).filter(|it| !it.is_empty());
        let config = Self {
            super_users: users.map(Name::from).collect(),
            allows_everyone_if_no_acl_found: read.flag("allow.everyone.if.no.acl.found"),
        };
        (read.text(AUTHORIZER) == STANDARD_AUTHORIZER).then_some(config)
    }
}
