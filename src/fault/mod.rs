//! Fault rules, matched against a plain summary of each request.

mod action;
mod definition;
mod fields;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use action::Action;
pub(crate) use action::Verb;
pub(crate) use definition::Effect;
pub use definition::Fault;
use definition::Times;

use crate::kafka::{Api, BrokerId, Name, Refusal};
use crate::{Error, ErrorKind, limits};

/// All that a rule can know of a request.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub api: Api,
    pub broker: BrokerId,
    pub client_id: Option<Name>,
    pub transactional_ids: Vec<Name>,
    pub groups: Vec<Name>,
    /// A topic that is named without partitions has `None`.
    pub partitions: Vec<(Name, Option<i32>)>,
    /// Only for Produce.
    pub acks: Option<i16>,
}

impl Summary {
    pub(crate) fn add(&mut self, topic: Name, partitions: impl Iterator<Item = i32>) {
        self.partitions
            .extend(partitions.map(|partition| (topic.clone(), Some(partition))));
    }
}

/// A fault that a cluster has been given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// Counts from 1, in the order that rules were added.
    pub id: u64,
    /// How often it has fired.
    pub hits: u64,
    /// Its definition.
    pub fault: Arc<Fault>,
    skipped: u64,
}

impl Rule {
    pub(crate) fn drop_actions(&mut self) {
        Arc::make_mut(&mut self.fault).then = None;
    }

    pub(crate) fn injection(&self) -> Option<Injection> {
        self.fault.error.map(|_| Injection {
            after_apply: self.fault.effect == Effect::ErrorAfterApply,
            rule: self.clone(),
        })
    }
}

/// The error that a rule puts into one request's reply.
pub(crate) struct Injection {
    pub after_apply: bool,
    rule: Rule,
}

impl Injection {
    /// Fails for a part of the request that the rule selects. Without a topic, that is the request as a whole.
    pub(crate) fn strike(
        &self,
        topic: Option<&str>,
        partition: Option<i32>,
    ) -> Result<(), Refusal> {
        let Rule { id, fault, .. } = &self.rule;
        match fault.error {
            Some(error) if topic.is_none_or(|topic| fault.selects(topic, partition)) => {
                Err(error.because(format!("injected by klamm's fault rule {id}")))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) struct Faults {
    rules: Vec<Rule>,
    last_id: u64,
    chance: fastrand::Rng,
    /// While false, no rule matches or counts anything.
    pub armed: bool,
    /// Is shown each request that a rule could count.
    pub witness: Option<Witness>,
}

pub(crate) type Witness = Box<dyn FnMut(&Summary) + Send>;

impl Faults {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            rules: Vec::new(),
            last_id: 0,
            chance: fastrand::Rng::with_seed(seed),
            armed: true,
            witness: None,
        }
    }

    pub(crate) fn add(&mut self, fault: Fault) -> Result<Rule, Error> {
        fault.check()?;
        if self.rules.len() >= limits::FAULT_RULES {
            return Err(Error::invalid(format!(
                "a cluster holds at most {} fault rules; remove some",
                limits::FAULT_RULES
            )));
        }
        self.last_id += 1;
        let rule = Rule {
            id: self.last_id,
            hits: 0,
            fault: Arc::new(fault),
            skipped: 0,
        };
        self.rules.push(rule.clone());
        Ok(rule)
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub(crate) fn get(&self, id: u64) -> Result<&Rule, Error> {
        self.rules
            .iter()
            .find(|rule| rule.id == id)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no fault rule {id}")))
    }

    /// `None` while the rule exists and has fired fewer times than `hits`.
    pub(crate) fn reached(&self, id: u64, hits: u64) -> Option<Result<Rule, Error>> {
        self.get(id)
            .map(|rule| (rule.hits >= hits).then(|| rule.clone()))
            .transpose()
    }

    /// The error for a wait on [`Faults::reached`] that ran out.
    pub(crate) fn timed_out(&self, id: u64, hits: u64) -> Error {
        let explain = |rule: &Rule| {
            format!(
                "rule {id} ({}) has fired {} times, not the {hits} waited for",
                rule.fault, rule.hits
            )
        };
        self.get(id).map_or_else(
            |gone| gone,
            |rule| Error::new(ErrorKind::TimedOut, explain(rule)),
        )
    }

    pub(crate) fn remove(&mut self, id: u64) -> Result<Rule, Error> {
        let rule = self.get(id)?.clone();
        self.rules.retain(|rule| rule.id != id);
        Ok(rule)
    }

    /// The rules that fire on a request: any number that observe, and at most one that decides.
    pub(crate) fn fire(&mut self, request: &Summary) -> Vec<Rule> {
        if let Some(witness) = self.witness.as_mut().filter(|_| self.armed) {
            witness(request);
        }
        let (mut fired, mut decided) = (Vec::new(), false);
        for rule in self
            .rules
            .iter_mut()
            .filter(|rule| self.armed && rule.fault.matches(request))
        {
            let (fault, decides) = (&rule.fault, rule.fault.effect != Effect::Observe);
            let spent = matches!(fault.times.unwrap_or(Times::Count(1)), Times::Count(times) if rule.hits >= times);
            if rule.skipped < fault.skip.unwrap_or(0) {
                rule.skipped += 1;
            } else if !(spent || decides && decided)
                && fault
                    .probability
                    .is_none_or(|chance| self.chance.f64() < chance)
            {
                rule.hits += 1;
                decided |= decides;
                fired.push(rule.clone());
            }
        }
        fired
    }
}
