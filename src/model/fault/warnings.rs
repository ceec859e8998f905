//! What is accepted in a rule or an action, and cannot do what was meant.

use super::Rule;
use super::action::Action;
use super::definition::{API_SELECTORS, Fault};
use crate::model::kafka::{Api, TOPIC_NAMES, is_topic_name};
use crate::model::request::Cue;

fn impossible_topic(topic: Option<&String>) -> Option<String> {
    let topic = topic.filter(|topic| !is_topic_name(topic))?;
    let advice = if topic.contains('*') {
        "; leave it out to mean any topic"
    } else if topic.contains(',') {
        "; give each topic a rule of its own"
    } else if topic.contains('/') {
        "; a partition goes in partition="
    } else {
        ""
    };
    Some(format!(
        "no topic can be called {topic:.100?}: {TOPIC_NAMES}{advice}"
    ))
}

impl Rule {
    pub(crate) fn warnings(&self) -> Vec<String> {
        let id = self.id;
        let reason = self.fault.why_never_fires();
        let mut warnings =
            Vec::from_iter(reason.map(|why| format!("fault rule {id} can never fire: {why}")));
        warnings.extend(self.fault.starred_id().map(|field| {
            format!("fault rule {id}: * is no wildcard in {field}; leave the field out to mean any")
        }));
        for action in self.fault.actions() {
            warnings.extend(
                action
                    .warnings()
                    .iter()
                    .map(|warning| format!("fault rule {id}: {warning}")),
            );
        }
        warnings
    }
}

impl Fault {
    pub(crate) fn why_never_fires(&self) -> Option<String> {
        let has_empty_id = self.transactional_id.as_deref() == Some("");
        let reasons = [
            self.foreign_selector(),
            impossible_topic(self.topic.as_ref()),
            has_empty_id.then(|| "no transactional id is empty".into()),
            (self.probability == Some(0.0)).then(|| "its probability is 0".into()),
        ];
        reasons.into_iter().flatten().next()
    }

    /// An id may have a star, but hardly ever does.
    fn starred_id(&self) -> Option<&'static str> {
        let ids = [
            ("client_id", &self.client_id),
            ("user", &self.user),
            ("group", &self.group),
            ("transactional_id", &self.transactional_id),
        ];
        let has_star = |id: &Option<String>| id.as_ref().is_some_and(|id| id.contains('*'));
        ids.into_iter()
            .find(|(_, id)| has_star(id))
            .map(|(field, _)| field)
    }

    /// One that its API lacks.
    fn foreign_selector(&self) -> Option<String> {
        let api = match self.cue() {
            Some(Cue::Rebalance) => Api::Heartbeat.to_string(),
            Some(Cue::Input) => "an instalment".into(),
            _ => self.api?.to_string(),
        };
        let selectors = self.selectors();
        let lacks = |field| API_SELECTORS.contains(field) && !selectors.contains(field);
        let given = self.given();
        let (field, _) = given.iter().find(|(field, _)| lacks(field))?;
        let all = [selectors, &["broker", "client_id", "user"]].concat();
        let all = all.join(", ");
        Some(format!("{api} names no {field}; its selectors are {all}"))
    }
}

impl Action {
    pub(crate) fn warnings(&self) -> Vec<String> {
        let verb = self.verb;
        let has_empty_id = self.transactional_id.as_deref() == Some("");
        let warnings = [
            has_empty_id
                .then(|| format!("{verb} has an empty transactional_id, which no producer has")),
            impossible_topic(self.topic.as_ref())
                .map(|why| format!("{verb} will be refused: {why}")),
        ];
        warnings.into_iter().flatten().collect()
    }
}
