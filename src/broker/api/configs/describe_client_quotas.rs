//! DescribeClientQuotas v0-1.

use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, message, text};
use crate::model::config::{Entity, EntityFilter, NameFilter, Quotas};
use crate::model::kafka::{ErrorCode, Refusal};

impl Handler for DescribeClientQuotasRequest {
    type Response = DescribeClientQuotasResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let result = call.attempt(|| filter(&self.components));
        let mut response = DescribeClientQuotasResponse::default();
        let Ok(filter) = result else {
            response.error_code = code(&result);
            response.error_message = message(&result);
            return Outcome::Reply(response.with_entries(None));
        };
        let all = engine.quotas().iter();
        let wanted = all.filter(|(entity, _)| filter.matches(entity, self.strict));
        Outcome::Reply(response.with_entries(Some(wanted.map(on_wire).collect())))
    }
}

fn filter(components: &[ComponentData]) -> Result<EntityFilter<'_>, Refusal> {
    let mut filter = EntityFilter::default();
    for component in components {
        let name = match (component.match_type, component._match.as_deref()) {
            (0, Some(name)) => NameFilter::Exact(name),
            (1, None) => NameFilter::Default,
            (2, None) => NameFilter::Any,
            _ => {
                let reason = "the match type is 0 with a name, or 1 or 2 without one";
                return Err(ErrorCode::InvalidRequest.because(reason));
            }
        };
        filter.require(&component.entity_type, name)?;
    }
    Ok(filter)
}

fn on_wire((entity, quotas): (&Entity, &Quotas)) -> EntryData {
    let parts = entity.iter().map(|(kind, name)| {
        EntityData::default()
            .with_entity_type(text(kind))
            .with_entity_name(name.as_deref().map(text))
    });
    let values = quotas
        .iter()
        .map(|(key, value)| ValueData::default().with_key(text(key)).with_value(*value));
    EntryData::default()
        .with_entity(parts.collect())
        .with_values(values.collect())
}
