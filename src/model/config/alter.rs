//! Changes to the configs of a running cluster.

use std::collections::BTreeSet;

use super::Settings;
use super::broker::{BrokerConfig, MIN_ISR, check_together};
use super::table::{BROKER, TOPIC, Table, Type, items};
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};

/// What to do to one config. The last two are for lists.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change<'a> {
    Set(&'a str),
    Delete,
    Append(&'a str),
    Subtract(&'a str),
}

pub(super) fn apply(
    table: Table,
    mut settings: Settings,
    changes: &[(&str, Change)],
) -> Result<Settings, Refusal> {
    for &(name, change) in changes {
        let value = match change {
            Change::Set(value) => value.to_owned(),
            Change::Delete => {
                settings.remove(name);
                continue;
            }
            Change::Append(operand) | Change::Subtract(operand) => {
                let definition = table.find(name)?;
                if definition.kind != Type::List {
                    let reason = format!("{name} is not a list, so it can only be set or deleted");
                    return Err(ErrorCode::InvalidConfig.because(reason));
                }
                let old = settings.get(name).map(String::as_str);
                let old = old.or(definition.default).unwrap_or_default();
                let mut list: Vec<_> = items(old).filter(|item| !item.is_empty()).collect();
                if let Change::Append(_) = change {
                    let mut present: BTreeSet<_> = list.iter().copied().collect();
                    list.extend(items(operand).filter(|item| present.insert(item)));
                } else {
                    let unwanted: BTreeSet<_> = items(operand).collect();
                    list.retain(|item| !unwanted.contains(item));
                }
                list.join(",")
            }
        };
        settings.insert(name.to_owned(), value);
    }
    Ok(settings)
}

/// The overrides that these changes would leave on a topic, not yet checked.
pub(crate) fn changed_overrides(
    overrides: Settings,
    changes: &[(&str, Change)],
) -> Result<Settings, Refusal> {
    apply(TOPIC, overrides, changes)
}

impl BrokerConfig {
    /// The dynamic settings of a broker, or else the cluster's.
    pub(crate) fn dynamic(&self, broker: Option<BrokerId>) -> Settings {
        let settings = self.layers.dynamic.get(&broker);
        settings.cloned().unwrap_or_default()
    }

    /// The config that would result if those settings were `base` with these changes.
    pub(crate) fn with_dynamic(
        &self,
        broker: Option<BrokerId>,
        base: Settings,
        changes: &[(&str, Change)],
    ) -> Result<Self, Refusal> {
        let settings = apply(BROKER, base, changes)?;
        // The broker checks these before the controller does, and has only one code for them.
        let invalid = |refusal: Refusal| ErrorCode::InvalidRequest.because(refusal.to_string());
        for (name, value) in &settings {
            let definition = BROKER.find(name).map_err(invalid)?;
            if !definition.is_dynamic() {
                let reason = format!("{name} cannot change while the cluster runs");
                return Err(ErrorCode::InvalidRequest.because(reason));
            }
            if definition.is_per_broker() && broker.is_none() {
                let reason = format!("{name} can only be set for one broker at a time");
                return Err(ErrorCode::InvalidRequest.because(reason));
            }
            definition.check(value).map_err(invalid)?;
        }
        let mut layers = self.layers.clone();
        layers.dynamic.insert(broker, settings);
        check_together(&layers).map_err(invalid)?;
        let per_broker = broker.is_some() && changes.iter().any(|(name, _)| *name == MIN_ISR);
        if per_broker || layers.dynamic_default(MIN_ISR).is_none() {
            let reason = format!("{MIN_ISR} must stay set for the cluster, and for no one broker");
            return Err(ErrorCode::InvalidConfig.because(reason));
        }
        let mut read = layers.reader(None);
        Ok(Self::resolve(
            &mut read,
            self.transaction_version,
            self.timing,
        ))
    }
}
