//! The places where a broker config can be set, and which of them wins.

use std::collections::BTreeMap;

use super::Settings;
use super::table::{BROKER, Definition, TOPIC};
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
    Group = 8,
}

/// Only values that have passed their check get here.
#[derive(Clone, Debug, Default)]
pub(super) struct Layers {
    /// For one broker, or under `None` the default for all.
    pub dynamic: BTreeMap<Option<BrokerId>, Settings>,
    /// Kafka's static configs.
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
        let own = (self.dynamic.iter())
            .filter(|(id, _)| id.is_some() && (broker.is_none() || broker == **id))
            .find_map(|(_, settings)| settings.get(name));
        let set = [
            (own, Source::DynamicBroker),
            (self.dynamic_default(name), Source::DynamicDefault),
            (self.fixed.get(name), Source::Static),
        ];
        set.into_iter()
            .filter_map(|(value, source)| Some((value?.as_str(), source)))
            .chain(definition.default.map(|value| (value, Source::Default)))
    }

    pub(super) fn dynamic_default(&self, name: &str) -> Option<&String> {
        self.dynamic.get(&None)?.get(name)
    }

    /// The value in force for a config or, failing that, for a synonym, in this config's unit.
    pub(super) fn broker_value(&self, name: &'static str) -> Option<(String, Source)> {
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

    /// The value of a topic or group config.
    pub(super) fn overridden_value(
        &self,
        definition: Definition,
        overrides: &Settings,
    ) -> Option<(String, Source)> {
        match (overrides.get(definition.name), definition.broker_synonym()) {
            (Some(value), _) => Some((definition.check(value).ok()?, Source::Topic)),
            (None, Some(synonym)) => self.broker_value(synonym),
            (None, None) => Some((definition.default?.to_owned(), Source::Default)),
        }
    }

    /// With a topic's overrides it reads that topic's configs, and otherwise the broker's.
    pub(super) fn reader<'a>(&'a self, overrides: Option<&'a Settings>) -> ConfigReader<'a> {
        ConfigReader {
            layers: self,
            overrides,
            names: Vec::new(),
        }
    }
}

/// Gives the values in force, by name.
pub(super) struct ConfigReader<'a> {
    pub layers: &'a Layers,
    pub overrides: Option<&'a Settings>,
    /// What it has been asked for.
    pub names: Vec<&'static str>,
}

impl ConfigReader<'_> {
    pub(super) fn value(&mut self, name: &'static str) -> Option<(String, Source)> {
        self.names.push(name);
        match self.overrides {
            Some(overrides) => self.layers.overridden_value(TOPIC.get(name)?, overrides),
            None => self.layers.broker_value(name),
        }
    }

    pub(super) fn text(&mut self, name: &'static str) -> String {
        self.value(name).map(|(text, _)| text).unwrap_or_default()
    }

    pub(super) fn number(&mut self, name: &'static str) -> i64 {
        let number = self.text(name).parse();
        number.expect("a numeric config has a default, and takes only numbers")
    }

    pub(super) fn flag(&mut self, name: &'static str) -> bool {
        self.text(name) == "true"
    }
}

/// A broker config and its synonyms, in order of precedence, each with its unit.
pub(super) fn synonyms(name: &'static str) -> Vec<(Definition, i64)> {
    let alone = [(name, 1)];
    let family = (SYNONYMS.into_iter()).find(|family| family.iter().any(|member| member.0 == name));
    (family.unwrap_or(&alone).iter())
        .filter_map(|&(name, unit)| Some((BROKER.get(name)?, unit)))
        .collect()
}
