//! Configs as a client sees them: each with its value, its origin and the values that it hides.

use super::Settings;
use super::broker::BrokerConfig;
use super::layers::{Source, synonyms};
use super::table::{BROKER, Definition, GROUP, TOPIC, Type};
use crate::model::kafka::BrokerId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub name: &'static str,
    pub value: Option<String>,
    pub kind: Type,
    pub source: Source,
    pub read_only: bool,
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Synonym {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: Source,
}

impl Entry {
    fn new(definition: Definition, value: Option<String>, synonyms: Vec<Synonym>) -> Self {
        Self {
            name: definition.name,
            value: value.filter(|_| definition.kind != Type::Password),
            kind: definition.kind,
            source: synonyms.first().map_or(Source::Default, |it| it.source),
            read_only: false,
            synonyms,
        }
    }

    /// An internal config is described only when it is set.
    fn unless_hidden(self, definition: Definition) -> Option<Self> {
        (!definition.internal || self.source != Source::Default).then_some(self)
    }
}

impl BrokerConfig {
    pub(crate) fn describe_topic(&self, overrides: &Settings) -> Vec<Entry> {
        let entry = |definition: Definition| {
            let (value, source) = self.layers.overridden_value(definition, overrides).unzip();
            let own = (source == Some(Source::Topic)).then(|| Synonym {
                name: definition.name,
                value: value.clone(),
                source: Source::Topic,
            });
            let inherited = (definition.broker_synonym()).map(|name| self.synonyms(name, None));
            let synonyms = own.into_iter().chain(inherited.into_iter().flatten());
            Entry::new(definition, value, synonyms.collect()).unless_hidden(definition)
        };
        TOPIC.all().filter_map(entry).collect()
    }

    pub(crate) fn describe_group(&self, overrides: &Settings) -> Vec<Entry> {
        let entry = |definition: Definition| {
            let value = self.layers.overridden_value(definition, overrides);
            let value = value.map(|(value, _)| value);
            let synonym = |value, source| Synonym {
                name: definition.name,
                value,
                source,
            };
            let default = definition.default.map(String::from);
            let mut synonyms = match definition.broker_synonym() {
                Some(name) => self.synonyms(name, None),
                None => vec![synonym(default, Source::Default)],
            };
            if overrides.contains_key(definition.name) {
                synonyms.insert(0, synonym(value.clone(), Source::Group));
            }
            Entry::new(definition, value, synonyms)
        };
        GROUP.all().map(entry).collect()
    }

    /// `identity` holds the settings that tell this broker from the others, such as its listeners.
    pub(crate) fn describe_broker(&self, broker: BrokerId, identity: Settings) -> Vec<Entry> {
        let mut config = self.clone();
        for (name, value) in identity {
            config.layers.fixed.entry(name).or_insert(value);
        }
        let entry = |definition: Definition| {
            let value = config.layers.values(definition, Some(broker)).next();
            let value = value.and_then(|(value, _)| definition.check(value).ok());
            let synonyms = config.synonyms(definition.name, Some(broker));
            let mut entry = Entry::new(definition, value, synonyms);
            entry.read_only = !definition.is_dynamic();
            entry.unless_hidden(definition)
        };
        BROKER.all().filter_map(entry).collect()
    }

    /// The dynamic defaults, which are all that the resource with the empty name has.
    pub(crate) fn describe_cluster(&self) -> Vec<Entry> {
        let entry = |(name, value): (&String, &String)| {
            let definition = BROKER.get(name)?;
            let mut synonyms = self.synonyms(definition.name, None);
            synonyms.retain(|synonym| synonym.source == Source::DynamicDefault);
            Some(Entry::new(definition, Some(value.clone()), synonyms))
        };
        self.dynamic(None).iter().filter_map(entry).collect()
    }

    fn synonyms(&self, name: &'static str, broker: Option<BrokerId>) -> Vec<Synonym> {
        let values = |(definition, _): (Definition, i64)| {
            let values = self.layers.values(definition, broker);
            values.map(move |(value, source)| Synonym {
                name: definition.name,
                value: (definition.kind != Type::Password).then(|| value.to_owned()),
                source,
            })
        };
        let mut all: Vec<_> = synonyms(name).into_iter().flat_map(values).collect();
        all.sort_by_key(|synonym| synonym.source as i8);
        // As in Kafka, this leaves nothing for a config that only a synonym gives a value.
        let from_own = all.into_iter().skip_while(|synonym| synonym.name != name);
        from_own.collect()
    }
}
