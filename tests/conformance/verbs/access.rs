//! Quotas, ACLs and credentials.

use kafka_protocol::messages::alter_client_quotas_request::*;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::{call, map, new};
use crate::script::Step;
use crate::session::{Call, Session};
use crate::support::wire::text;

/// The names of the codes from 1 on.
const TYPES: &str = "Any Topic Group Cluster TransactionalId DelegationToken User";
const PATTERNS: &str = "Any Match Literal Prefixed";
const PERMISSIONS: &str = "Any Deny Allow";
const OPERATIONS: &str = "Any All Read Write Create Delete Alter Describe ClusterAction DescribeConfigs \
    AlterConfigs IdempotentWrite";

pub fn build(session: &mut Session, step: &Step) -> Option<Call> {
    Some(match step.verb.as_str() {
        "alter-quotas" => call(step, |_| {
            new!(AlterClientQuotasRequest {
                validate_only: step.flag("validate"),
                entries: step.each(|entity| new!(EntryData {
                    entity: entity_data(session, entity),
                    ops: operations(step),
                })),
            })
        }),
        "describe-quotas" => call(step, |_| {
            let components = step.each(|word| {
                let (kind, name) = entity_part(session, word);
                new!(ComponentData {
                    entity_type: kind,
                    match_type: step.or("match", name.is_none().into()),
                    _match: name,
                })
            });
            new!(DescribeClientQuotasRequest {
                components: components,
                strict: step.flag("strict"),
            })
        }),
        "describe-acls" => call(step, |_| {
            let filter = filter(session, step, &step.words[0]);
            new!(DescribeAclsRequest {
                resource_type_filter: filter.resource_type_filter,
                resource_name_filter: filter.resource_name_filter,
                pattern_type_filter: filter.pattern_type_filter,
                principal_filter: filter.principal_filter,
                host_filter: filter.host_filter,
                operation: filter.operation,
                permission_type: filter.permission_type,
            })
        }),
        "create-acls" | "allow" | "deny" => call(step, |_| {
            let creations = step.each(|name| {
                let acl = filter(session, step, name);
                new!(AclCreation {
                    resource_type: acl.resource_type_filter,
                    resource_name: acl.resource_name_filter.unwrap(),
                    resource_pattern_type: acl.pattern_type_filter,
                    principal: acl.principal_filter.unwrap_or(text("User:a")),
                    host: acl.host_filter.unwrap_or(text("*")),
                    operation: acl.operation,
                    permission_type: acl.permission_type,
                })
            });
            new!(CreateAclsRequest {
                creations: creations
            })
        }),
        "delete-acls" => call(step, |_| {
            new!(DeleteAclsRequest {
                filters: step.each(|name| filter(session, step, name)),
            })
        }),
        "describe-scram" => call(step, |_| {
            let users = step.each(|user| {
                new!(UserName {
                    name: session.name(user)
                })
            });
            new!(DescribeUserScramCredentialsRequest { users: Some(users) })
        }),
        "delete-scram" => call(step, |_| {
            new!(AlterUserScramCredentialsRequest {
                deletions: step.each(|user| new!(ScramCredentialDeletion {
                    name: session.name(user),
                    mechanism: 1,
                })),
            })
        }),
        _ => return None,
    })
}

/// The word `cluster` is the cluster. A code is given by its name or its number.
fn filter(session: &Session, step: &Step, name: &str) -> DeleteAclsFilter {
    let code = |key, names: &str, default| {
        let word = step.get(key).unwrap_or(default);
        let known = names.split_whitespace().position(|name| name == word);
        known.map_or_else(|| word.parse().expect(key), |index| index as i8 + 1)
    };
    let (kind, name) = match name {
        "cluster" => ("Cluster", "!kafka-cluster"),
        _ => ("Topic", name),
    };
    let permission = if step.verb == "deny" { "Deny" } else { "Allow" };
    new!(DeleteAclsFilter {
        resource_type_filter: code("type", TYPES, kind),
        resource_name_filter: session.full_name(name).map(Into::into),
        pattern_type_filter: code("pattern", PATTERNS, "Literal"),
        principal_filter: step.get("principal").map(text),
        host_filter: step.get("host").map(text),
        operation: code("operation", OPERATIONS, "Read"),
        permission_type: code("permission", PERMISSIONS, permission),
    })
}

/// `user:a` is one user, and `user:null` the default for all.
fn entity_part(session: &Session, word: &str) -> (StrBytes, Option<StrBytes>) {
    let (kind, name) = word.split_once(':').expect("TYPE:NAME");
    (text(kind), session.full_name(name).map(Into::into))
}

/// Its parts stand between commas.
fn entity_data(session: &Session, entity: &str) -> Vec<EntityData> {
    map(entity.split_terminator(','), |part| {
        let (kind, name) = entity_part(session, part);
        new!(EntityData {
            entity_type: kind,
            entity_name: name,
        })
    })
}

/// `quotas=a:1,b` sets `a` and removes `b`.
fn operations(step: &Step) -> Vec<OpData> {
    map(step.list::<String>("quotas").unwrap_or_default(), |quota| {
        let (key, value) = quota.split_once(':').unwrap_or((&quota, "0"));
        new!(OpData {
            key: text(key),
            value: value.parse().expect("a number"),
            remove: !quota.contains(':'),
        })
    })
}
