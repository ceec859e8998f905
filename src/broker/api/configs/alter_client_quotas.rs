//! AlterClientQuotas v0-1. The quotas are only stored.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_client_quotas_request::OpData;
use kafka_protocol::messages::alter_client_quotas_response::{EntityData, EntryData};
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, message, repeated};
use crate::model::config::{Entity, changed_quotas};
use crate::model::kafka::{ErrorCode, Refusal};

impl Handler for AlterClientQuotasRequest {
    type Response = AlterClientQuotasResponse;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut results = BTreeMap::new();
        for entry in self.entries {
            let parts = entry.entity.iter().map(|part| {
                let name = part.entity_name.as_deref().map(String::from);
                (part.entity_type.to_string(), name)
            });
            let entity: Entity = parts.collect();
            let result = call.attempt(|| {
                // As in Kafka, the first has been applied, and the reply shows only this refusal.
                if results.contains_key(&entity) {
                    return Err(ErrorCode::InvalidRequest.because("the entity is named twice"));
                }
                alter(engine, &entity, &entry.ops, self.validate_only)
            });
            results.insert(entity, result);
        }
        let entries = results.into_iter().map(|(entity, result)| {
            let parts = entity.into_iter().map(|(kind, name)| {
                EntityData::default()
                    .with_entity_type(kind.into())
                    .with_entity_name(name.map(Into::into))
            });
            EntryData::default()
                .with_entity(parts.collect())
                .with_error_code(code(&result))
                .with_error_message(message(&result))
        });
        Outcome::Reply(AlterClientQuotasResponse::default().with_entries(entries.collect()))
    }
}

fn alter(
    engine: &mut Engine,
    entity: &Entity,
    ops: &[OpData],
    validate_only: bool,
) -> Result<(), Refusal> {
    if !repeated(ops.iter().map(|op| op.key.as_str())).is_empty() {
        return Err(ErrorCode::InvalidRequest.because("a quota is named twice"));
    }
    let changes = ops
        .iter()
        .map(|op| (op.key.as_str(), (!op.remove).then_some(op.value)));
    let old = engine.quotas().get(entity).cloned().unwrap_or_default();
    let quotas = changed_quotas(entity, old, &Vec::from_iter(changes))?;
    if validate_only {
        return Ok(());
    }
    engine.set_quotas(entity, quotas)
}
