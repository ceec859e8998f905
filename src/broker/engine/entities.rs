//! What is stored for names that need not be in use: the configs of groups, and the quotas of clients.

use std::collections::BTreeMap;

use super::Engine;
use crate::model::config::{Entity, GroupConfig, Quotas};
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::limits::{CONFIGURED_ENTITIES, CONFIGURED_ENTITY_BYTES};

const QUOTA_WARNING: &str = "client quotas are stored, but have no effect in klamm: \
                             only the fault effect `throttle` slows a client";

impl Engine {
    pub(crate) fn configure_group(&mut self, id: &str, config: GroupConfig) -> Result<(), Refusal> {
        if !config.overrides.is_empty() {
            let configs = self.groups.configs();
            let others = configs.len() - usize::from(configs.contains_key(id));
            let values: usize = config.overrides.values().map(String::len).sum();
            check_room("the configs of groups", others, id.len() + values)?;
        }
        self.out.warnings.once(config.warnings());
        self.groups.configure(id, config);
        Ok(())
    }

    pub(crate) fn quotas(&self) -> &BTreeMap<Entity, Quotas> {
        &self.quotas
    }

    pub(crate) fn set_quotas(&mut self, entity: &Entity, quotas: Quotas) -> Result<(), Refusal> {
        if quotas.is_empty() {
            self.quotas.remove(entity);
            return Ok(());
        }
        let others = self.quotas.len() - usize::from(self.quotas.contains_key(entity));
        let names = entity.values().flatten().map(String::len).sum();
        check_room("the quotas of entities", others, names)?;
        self.out.warnings.once([QUOTA_WARNING.to_owned()]);
        self.quotas.insert(entity.clone(), quotas);
        Ok(())
    }
}

fn check_room(what: &str, others: usize, bytes: usize) -> Result<(), Refusal> {
    if others >= CONFIGURED_ENTITIES || bytes > CONFIGURED_ENTITY_BYTES {
        return Err(ErrorCode::PolicyViolation.because(format!(
            "klamm stores {what} for at most {CONFIGURED_ENTITIES} of them, \
             each with at most {CONFIGURED_ENTITY_BYTES} bytes of names and values"
        )));
    }
    Ok(())
}
