//! The limits on ACLs, on the work of deleting them, and on the denials in the trace.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DeleteGroupsRequest};
use klamm::internals::Core;
use klamm::{Cluster, ErrorCode, EventKind};

use crate::refusals::{call, core};
use crate::support::requests::{AUTHORIZER, write_acl};
use crate::support::wire::text;

const REFUSED: i16 = ErrorCode::PolicyViolation as i16;

fn start(super_users: &str) -> Core {
    let builder = Cluster::builder().set("authorizer.class.name", AUTHORIZER);
    core(builder.set("super.users", super_users))
}

fn create(core: &mut Core, acls: impl IntoIterator<Item = AclCreation>) -> Vec<i16> {
    let request = CreateAclsRequest::default().with_creations(acls.into_iter().collect());
    Vec::from_iter(
        call(core, 3, &request)
            .results
            .iter()
            .map(|it| it.error_code),
    )
}

/// Gives each filter's error, and how many ACLs it matched.
fn delete(core: &mut Core, topic: Option<&str>, copies: usize) -> Vec<(i16, usize)> {
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(2)
        .with_resource_name_filter(topic.map(text))
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(1)
        .with_permission_type(1);
    let request = DeleteAclsRequest::default().with_filters(vec![filter; copies]);
    let results = call(core, 3, &request).filter_results;
    Vec::from_iter(
        results
            .iter()
            .map(|it| (it.error_code, it.matching_acls.len())),
    )
}

#[test]
fn acls_and_their_filters() {
    let mut core = start("User:ANONYMOUS");
    let acl = |number: usize| write_acl("a", &number.to_string());
    assert_eq!(
        create(&mut core, [write_acl("a", &"t".repeat(4090))]),
        [REFUSED]
    );
    assert_eq!(create(&mut core, (0..10_000).map(acl)), [0; 10_000]);
    assert_eq!(create(&mut core, [acl(10_000), acl(0)]), [REFUSED, 0]);

    assert_eq!(delete(&mut core, Some("0"), 1001), [(REFUSED, 0); 1001]);
    assert_eq!(delete(&mut core, Some("0"), 2), [(0, 1); 2]);
    assert_eq!(create(&mut core, [acl(10_000), acl(0)]), [0, REFUSED]);
    assert_eq!(
        delete(&mut core, None, 11)[9..],
        [(0, 10_000), (REFUSED, 0)]
    );
}

#[test]
fn one_request_cannot_flood_the_trace_with_denials() {
    let mut core = start("");
    let groups = (0..1000).map(|number| text(&number.to_string()));
    let request = DeleteGroupsRequest::default().with_groups_names(groups.collect());

    let results = call(&mut core, 2, &request).results;

    let is_denied = |code| code == ErrorCode::GroupAuthorizationFailed.code();
    assert_eq!(
        results.iter().filter(|it| is_denied(it.error_code)).count(),
        1000
    );
    let denials = core
        .trace(0)
        .filter(|it| matches!(it.kind, EventKind::Denial { .. }));
    assert_eq!(denials.count(), 100);
}
