//! Says which settings will not do what they do in Kafka.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::Settings;
use super::authorizer::{AUTHORIZER, STANDARD_AUTHORIZER};
use super::broker::{BrokerConfig, GroupConfig, MIN_ISR, Timing, klamm_defaults};
use super::layers::{Layers, synonyms};
use super::table::TOPIC;
use super::topic::{RETENTION_CHECK, TopicConfig};

/// The configs that have an effect: those that the two `resolve`s read, and the broker's defaults for the topic's.
pub(super) static EFFECTIVE: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let layers = Layers::default();
    let mut broker = layers.reader(None);
    BrokerConfig::resolve(&mut broker, 0, Timing::Prompt);
    let overrides = Settings::new();
    let mut topic = layers.reader(Some(&overrides));
    TopicConfig::resolve(&mut topic);
    let mut names = BTreeSet::from_iter(broker.names);
    names.extend(super::group::EFFECTIVE);
    names.insert(RETENTION_CHECK);
    for name in topic.names {
        names.insert(name);
        if let Some(default) = TOPIC.get(name).and_then(|it| it.broker_synonym()) {
            names.extend(synonyms(default).iter().map(|(synonym, _)| synonym.name));
        }
    }
    names
});

impl TopicConfig {
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.overrides.keys().filter_map(warning).collect()
    }
}

impl GroupConfig {
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.overrides.keys().filter_map(warning).collect()
    }
}

impl BrokerConfig {
    pub(crate) fn warnings(&self) -> Vec<String> {
        // What klamm sets has an effect, so a start without settings need not work out `EFFECTIVE`.
        let own = klamm_defaults(1, Timing::Prompt).fixed;
        let is_own = |name: &String| name == MIN_ISR || own.contains_key(name);
        let warning = |name| if is_own(name) { None } else { warning(name) };
        let mut warnings: Vec<_> = self.layers.fixed.keys().filter_map(warning).collect();
        let class = self.layers.fixed.get(AUTHORIZER);
        if self.authorizer.is_none() && class.is_some_and(|it| !it.trim().is_empty()) {
            warnings.push(format!(
                "no ACL is enforced: the only {AUTHORIZER} that klamm has is {STANDARD_AUTHORIZER}"
            ));
        }
        for (broker, settings) in &self.layers.dynamic {
            warnings.extend(settings.keys().filter_map(warning));
            for name in settings.keys() {
                if broker.is_some() && EFFECTIVE.contains(name.as_str()) {
                    warnings.push(format!(
                        "{name} is set for one broker, but in klamm it takes effect on all"
                    ));
                }
            }
        }
        warnings
    }
}

fn warning(name: &String) -> Option<String> {
    let has_effect = EFFECTIVE.contains(name.as_str());
    (!has_effect).then(|| format!("{name} is stored, but has no effect in klamm"))
}
