//! Quotas and ACLs.

use kafka_protocol::messages::alter_client_quotas_request::*;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::{call, map, new};
use crate::script::Step;
use crate::session::{Call, Session};
use crate::support::wire::text;

const TOPIC: i8 = 2;
const READ: i8 = 3;
const ALLOW: i8 = 3;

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
            new!(DescribeAclsRequest {
                resource_type_filter: TOPIC,
                resource_name_filter: Some(session.name(&step.words[0])),
                operation: step.or("operation", READ),
                permission_type: ALLOW,
            })
        }),
        "create-acls" => call(step, |_| {
            new!(CreateAclsRequest {
                creations: step.each(|topic| new!(AclCreation {
                    resource_type: TOPIC,
                    resource_name: session.name(topic),
                    principal: text("User:a"),
                    host: text("*"),
                    operation: step.or("operation", READ),
                    permission_type: ALLOW,
                })),
            })
        }),
        "delete-acls" => call(step, |_| {
            new!(DeleteAclsRequest {
                filters: step.each(|topic| new!(DeleteAclsFilter {
                    resource_type_filter: TOPIC,
                    resource_name_filter: Some(session.name(topic)),
                    operation: step.or("operation", READ),
                    permission_type: ALLOW,
                })),
            })
        }),
        _ => return None,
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
