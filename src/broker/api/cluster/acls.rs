//! DescribeAcls, CreateAcls and DeleteAcls v1-3, as a broker without an authorizer answers them.

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_response::DeleteAclsFilterResult;
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    DescribeAclsRequest, DescribeAclsResponse,
};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, message};
use crate::model::kafka::{ErrorCode, Refusal};

/// The resource type, pattern type, operation or permission type with which Kafka cannot parse a request.
const UNKNOWN: i8 = 0;
/// Tools show these, so they are Kafka's own words.
const BROKERS_REASON: &str = "No Authorizer is configured on the broker";
const CONTROLLERS_REASON: &str = "No Authorizer is configured.";

fn refuse<R>(
    call: &mut Call,
    reason: &str,
    mut elements: impl Iterator<Item = i8>,
    response: impl FnOnce(&Result<(), Refusal>) -> R,
) -> Outcome<R> {
    if elements.any(|element| element == UNKNOWN) {
        return Outcome::Close("an ACL has an element of the type UNKNOWN".into());
    }
    let result = call.attempt(|| Err(ErrorCode::SecurityDisabled.because(reason)));
    Outcome::Reply(response(&result))
}

impl Handler for DescribeAclsRequest {
    type Response = DescribeAclsResponse;

    fn handle(self, _: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let elements = [
            self.resource_type_filter,
            self.pattern_type_filter,
            self.operation,
            self.permission_type,
        ];
        refuse(call, BROKERS_REASON, elements.into_iter(), |result| {
            DescribeAclsResponse::default()
                .with_error_code(code(result))
                .with_error_message(message(result))
        })
    }
}

impl Handler for CreateAclsRequest {
    type Response = CreateAclsResponse;

    fn handle(self, _: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let elements = self.creations.iter().flat_map(|acl| {
            [
                acl.resource_type,
                acl.resource_pattern_type,
                acl.operation,
                acl.permission_type,
            ]
        });
        refuse(call, CONTROLLERS_REASON, elements, |result| {
            let each = AclCreationResult::default()
                .with_error_code(code(result))
                .with_error_message(message(result));
            CreateAclsResponse::default().with_results(vec![each; self.creations.len()])
        })
    }
}

impl Handler for DeleteAclsRequest {
    type Response = DeleteAclsResponse;

    fn handle(self, _: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let elements = self.filters.iter().flat_map(|acl| {
            [
                acl.resource_type_filter,
                acl.pattern_type_filter,
                acl.operation,
                acl.permission_type,
            ]
        });
        refuse(call, CONTROLLERS_REASON, elements, |result| {
            let each = DeleteAclsFilterResult::default()
                .with_error_code(code(result))
                .with_error_message(message(result));
            DeleteAclsResponse::default().with_filter_results(vec![each; self.filters.len()])
        })
    }
}
