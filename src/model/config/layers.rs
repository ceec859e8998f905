//! The places where a broker config can be set, and which of them wins.

use std::collections::BTreeMap;

use super::Settings;
use super::table::{BROKER, Definition};
use crate::model::kafka::BrokerId;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// Configs that say the same thing, with their unit in milliseconds. The first that has a value wins.
const SYNONYMS: [&[(&str, i64)]; 4] = [
    &[
        ("log.retention.ms", 1),
        ("log.retention.minutes", MINUTE),
        ("log.retention.hours", HOUR),
    ],
    &[("log.roll.ms", 1), ("log.roll.hours", HOUR)],
    &[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", HOUR)],
    &[
        ("log.flush.interval.ms", 1),
        ("log.flush.scheduler.interval.ms", 1),
    ],
];

/// Where a value comes from, numbered as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicDefault = 3,
    Static = 4,
    Default = 5,
}

/// Only values that have passed their check get here.
#[derive(Clone, Debug, Default)]
pub(super) struct Layers {
    pub per_broker: BTreeMap<BrokerId, Settings>,
    pub cluster: Settings,
    pub fixed: Settings,
}

impl Layers {
    /// Every value of a config, the winner first. Without a broker they are those of the cluster,
    /// which runs on one config: there, what is set for any broker counts.
    pub(super) fn values(
        &self,
        definition: Definition,
        broker: Option<BrokerId>,
    ) -> impl Iterator<Item = (&str, Source)> {
        let name = definition.name;
        let own = (self.per_broker.iter())
            .filter(|(id, _)| broker.is_none_or(|broker| broker == **id))
            .find_map(|(_, settings)| settings.get(name));
        let set = [
            (own, Source::DynamicBroker),
            (self.cluster.get(name), Source::DynamicDefault),
            (self.fixed.get(name), Source::Static),
        ];
        set.into_iter()
            .filter_map(|(value, source)| Some((value?.as_str(), source)))
            .chain(definition.default.map(|value| (value, Source::Default)))
    }

    /// The value in force for a config or, failing that, for a synonym, in this config's unit.
    pub(super) fn resolve(&self, name: &'static str) -> Option<(String, Source)> {
        synonyms(name).into_iter().find_map(|(definition, unit)| {
            let (value, source) = self.values(definition, None).next()?;
            let value = definition.check(value).ok()?;
            let value = match value.parse::<i64>() {
                Ok(..0) if name == "log.retention.ms" => "-1".to_owned(),
                Ok(number) if unit > 1 => number.saturating_mul(unit).to_string(),
                _ => value,
            };
            Some((value, source))
        })
    }

    pub(super) fn number(&self, name: &'static str) -> i64 {
        number(self.resolve(name))
    }

    pub(super) fn flag(&self, name: &'static str) -> bool {
        self.resolve(name).is_some_and(|(value, _)| value == "true")
    }
}

pub(super) fn number(resolved: Option<(String, Source)>) -> i64 {
    let number = resolved.and_then(|(value, _)| value.parse().ok());
    number.expect("a numeric config has a default, and takes only numbers")
}

/// A broker config and its synonyms, in order of precedence, each with its unit.
pub(super) fn synonyms(name: &'static str) -> Vec<(Definition, i64)> {
    let alone = [(name, 1)];
    let family = (SYNONYMS.into_iter()).find(|family| family.iter().any(|member| member.0 == name));
    (family.unwrap_or(&alone).iter())
        .filter_map(|&(name, unit)| Some((BROKER.get(name)?, unit)))
        .collect()
}
