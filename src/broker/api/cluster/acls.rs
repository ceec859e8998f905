//! DescribeAcls, CreateAcls and DeleteAcls v1-3.

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    DescribeAclsRequest, DescribeAclsResponse,
};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, by_topic, code, message, text};
use crate::broker::authorizer::{ANY, Acl, AclFilter, MATCH};
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::limits::{ACL_COMPARISONS, ACL_MATCHES};

/// The code with which Kafka cannot parse a request.
const UNKNOWN: i8 = 0;
/// Tools show these, so they are Kafka's own words.
const BROKERS_REASON: &str = "No Authorizer is configured on the broker";
const CONTROLLERS_REASON: &str = "No Authorizer is configured.";

fn enabled<T>(authorizer: Option<T>, reason: &str) -> Result<T, Refusal> {
    authorizer.ok_or_else(|| ErrorCode::SecurityDisabled.because(reason))
}

fn close_if_unknown<N, R>(acls: &[Acl<N>]) -> Option<Outcome<R>> {
    let has_unknown = acls.iter().any(|acl| acl.codes().contains(&UNKNOWN));
    has_unknown.then(|| Outcome::Close("an ACL has an element of the type UNKNOWN".into()))
}

/// Two requests have the same fields under different types.
macro_rules! filter {
    ($given:expr) => {
        AclFilter {
            resource_type: $given.resource_type_filter,
            pattern_type: $given.pattern_type_filter,
            name: $given.resource_name_filter.as_deref(),
            principal: $given.principal_filter.as_deref(),
            host: $given.host_filter.as_deref(),
            operation: $given.operation,
            permission: $given.permission_type,
        }
    };
}

impl Handler for DescribeAclsRequest {
    type Response = DescribeAclsResponse;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let filter = filter!(self);
        if let Some(close) = close_if_unknown(std::slice::from_ref(&filter)) {
            return close;
        }
        let result = call.attempt(|| {
            let authorizer = enabled(engine.authorizer(), BROKERS_REASON)?;
            Ok(authorizer.find(&filter))
        });
        let response = DescribeAclsResponse::default()
            .with_error_code(code(&result))
            .with_error_message(message(&result));
        let rows = result.iter().flatten().map(|acl| {
            let row = AclDescription::default()
                .with_principal(text(&acl.principal))
                .with_host(text(&acl.host))
                .with_operation(acl.operation)
                .with_permission_type(acl.permission);
            ((acl.resource_type, acl.pattern_type, &acl.name), row)
        });
        let resources = by_topic(rows).map(|((resource_type, pattern_type, name), rows)| {
            DescribeAclsResource::default()
                .with_resource_type(resource_type)
                .with_resource_name(text(name))
                .with_pattern_type(pattern_type)
                .with_acls(rows)
        });
        Outcome::Reply(response.with_resources(resources.collect()))
    }
}

impl Handler for CreateAclsRequest {
    type Response = CreateAclsResponse;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let acls = Vec::from_iter(self.creations.iter().map(|given| Acl {
            resource_type: given.resource_type,
            pattern_type: given.resource_pattern_type,
            name: given.resource_name.as_str().into(),
            principal: given.principal.as_str().into(),
            host: given.host.as_str().into(),
            operation: given.operation,
            permission: given.permission_type,
        }));
        if let Some(close) = close_if_unknown(&acls) {
            return close;
        }
        let is_filter = |acl: &Acl| acl.codes().contains(&ANY) || acl.pattern_type == MATCH;
        let has_filter = acls.iter().any(is_filter);
        let results = acls.into_iter().map(|acl| {
            let result = call.attempt(|| {
                let authorizer = enabled(engine.authorizer_mut(), CONTROLLERS_REASON)?;
                if has_filter {
                    return Err(
                        ErrorCode::UnknownServerError.because("ANY and MATCH are for filters")
                    );
                }
                authorizer.create(acl)
            });
            AclCreationResult::default()
                .with_error_code(code(&result))
                .with_error_message(message(&result))
        });
        Outcome::Reply(CreateAclsResponse::default().with_results(results.collect()))
    }
}

impl Handler for DeleteAclsRequest {
    type Response = DeleteAclsResponse;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let filters = Vec::from_iter(self.filters.iter().map(|given| filter!(given)));
        if let Some(close) = close_if_unknown(&filters) {
            return close;
        }
        // Each filter meets the ACLs as they were before the request.
        let mut doomed = Vec::new();
        let results = Vec::from_iter(filters.iter().map(|filter| {
            let result = call.attempt(|| {
                let authorizer = enabled(engine.authorizer(), CONTROLLERS_REASON)?;
                filter.check_codes()?;
                if filters.len().saturating_mul(authorizer.count()) > ACL_COMPARISONS
                    || doomed.len() >= ACL_MATCHES
                {
                    let reason = "the request has too many filters for so many ACLs";
                    return Err(ErrorCode::PolicyViolation.because(reason));
                }
                let found = authorizer.find(filter);
                doomed.extend(found.iter().cloned());
                Ok(found)
            });
            let row = DeleteAclsFilterResult::default()
                .with_error_code(code(&result))
                .with_error_message(message(&result))
                .with_matching_acls(result.iter().flatten().map(matching).collect());
            call.count(row)
        }));
        if let Some(authorizer) = engine.authorizer_mut() {
            doomed.iter().for_each(|acl| authorizer.delete(acl));
        }
        Outcome::Reply(DeleteAclsResponse::default().with_filter_results(results))
    }
}

fn matching(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource_type)
        .with_resource_name(text(&acl.name))
        .with_pattern_type(acl.pattern_type)
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation)
        .with_permission_type(acl.permission)
}
