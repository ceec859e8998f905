//! Client quotas: whom they can be set for, their names and their valid values.

use core::net::IpAddr;
use std::collections::BTreeMap;

use crate::model::kafka::{ErrorCode, Refusal};

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";
const IP: &str = "ip";

/// Whom quotas are for: a name for each entity type, where `None` is that type's default.
pub(crate) type Entity = BTreeMap<String, Option<String>>;
pub(crate) type Quotas = BTreeMap<String, f64>;

fn invalid<T>(reason: impl Into<String>) -> Result<T, Refusal> {
    Err(ErrorCode::InvalidRequest.because(reason))
}

fn is_entity_type(name: &str) -> bool {
    matches!(name, USER | CLIENT_ID | IP)
}

/// What an entity's quotas would be after these changes, of which `None` removes one.
pub(crate) fn changed_quotas(
    entity: &Entity,
    mut quotas: Quotas,
    changes: &[(&str, Option<f64>)],
) -> Result<Quotas, Refusal> {
    check_entity(entity)?;
    for &(key, value) in changes {
        if let Some(value) = value {
            check_quota(entity, key, value)?;
            quotas.insert(key.to_owned(), value);
        } else {
            quotas.remove(key);
        }
    }
    Ok(quotas)
}

fn check_entity(entity: &Entity) -> Result<(), Refusal> {
    if entity.is_empty() || !entity.keys().all(|kind| is_entity_type(kind)) {
        return invalid("an entity is a user, a client-id, both of those, or an ip");
    }
    if entity.values().flatten().any(String::is_empty) {
        return invalid("an entity's name must not be empty");
    }
    match entity.get(IP) {
        Some(_) if entity.len() > 1 => invalid("an ip cannot go with a user or a client-id"),
        Some(Some(host)) if host != "localhost" && host.parse::<IpAddr>().is_err() => {
            invalid("an ip is an address or localhost: klamm looks up no other name")
        }
        _ => Ok(()),
    }
}

fn check_quota(entity: &Entity, key: &str, value: f64) -> Result<(), Refusal> {
    let greatest_integer = match (entity.contains_key(IP), key) {
        (true, "connection_creation_rate") => Some(f64::from(i32::MAX)),
        (false, "producer_byte_rate" | "consumer_byte_rate") => Some(i64::MAX as f64),
        (false, "request_percentage" | "controller_mutation_rate") => None,
        _ => return invalid(format!("{key} is no quota of such an entity")),
    };
    match greatest_integer {
        _ if value <= 0.0 => invalid(format!("{key} must be greater than 0")),
        // Kafka allows for this much error in a floating-point number.
        Some(most) if value > most || value.fract() > 1e-6 => {
            invalid(format!("{key} must be an integer of at most {most}"))
        }
        _ => Ok(()),
    }
}

pub(crate) enum NameFilter<'a> {
    Exact(&'a str),
    Default,
    Any,
}

/// Selects the entities that have certain entity types.
#[derive(Default)]
pub(crate) struct EntityFilter<'a> {
    names: BTreeMap<&'a str, NameFilter<'a>>,
}

impl<'a> EntityFilter<'a> {
    pub(crate) fn require(&mut self, kind: &'a str, name: NameFilter<'a>) -> Result<(), Refusal> {
        if kind.is_empty() {
            return invalid("an entity type must not be empty");
        }
        if !is_entity_type(kind) {
            let reason = "the entity types are user, client-id and ip";
            return Err(ErrorCode::UnsupportedVersion.because(reason));
        }
        if self.names.insert(kind, name).is_some() {
            return invalid(format!("the filter names {kind} twice"));
        }
        if self.names.contains_key(IP) && self.names.len() > 1 {
            return invalid("an ip cannot go with a user or a client-id");
        }
        Ok(())
    }

    /// If `strict`, the entity must have no other types.
    pub(crate) fn matches(&self, entity: &Entity, strict: bool) -> bool {
        let has = |(kind, wanted): (&&str, &NameFilter)| {
            entity.get(*kind).is_some_and(|name| match wanted {
                NameFilter::Exact(wanted) => name.as_deref() == Some(wanted),
                NameFilter::Default => name.is_none(),
                NameFilter::Any => true,
            })
        };
        self.names.iter().all(has) && (!strict || entity.len() == self.names.len())
    }
}
