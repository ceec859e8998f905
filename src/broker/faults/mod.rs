//! A cluster's fault rules, and which of them fire on a request.

mod matching;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use matching::complete;

use crate::model::error::{Error, ErrorKind};
use crate::model::fault::{Effect, Fault, Rule, Times};
use crate::model::kafka::{Api, ErrorCode, Refusal};
use crate::model::limits::FAULT_RULES;
use crate::model::request::{Cue, RequestSummary};

/// The error that a rule puts into one request's reply.
pub(crate) struct Injection {
    rule: Rule,
    error: ErrorCode,
}

impl Injection {
    pub(crate) fn of(rule: &Rule, request: &RequestSummary) -> Option<Self> {
        let error = request.form_of(rule.fault.error?);
        let mut rule = rule.clone();
        // The records of the other partitions come beside the error.
        if request.is_delivery() {
            let mut partitions = request.partitions.iter();
            let (topic, index) =
                partitions.find(|(topic, index)| matching::selects(&rule.fault, topic, *index))?;
            let fault = Arc::make_mut(&mut rule.fault);
            (fault.topic, fault.partition) = (Some(topic.to_string()), *index);
        }
        Some(Self { rule, error })
    }

    /// If so, it spares the rest of a ShareFetch.
    pub(crate) fn is_for_acknowledgements(&self) -> bool {
        self.rule.fault.api == Some(Api::ShareAcknowledge)
    }

    pub(crate) fn is_after_apply(&self) -> bool {
        self.rule.fault.effect == Effect::ErrorAfterApply
    }

    /// Fails for a part of the request that the rule selects. Without a topic, that is the request as a whole.
    pub(crate) fn strike(
        &self,
        topic: Option<&str>,
        partition: Option<i32>,
    ) -> Result<(), Refusal> {
        let Rule { id, fault, .. } = &self.rule;
        match topic.is_none_or(|topic| matching::selects(fault, topic, partition)) {
            true => Err(self
                .error
                .because(format!("injected by klamm's fault rule {id}"))),
            false => Ok(()),
        }
    }
}

/// Is shown each request that a rule could count.
pub(crate) type Witness = Box<dyn FnMut(&RequestSummary) + Send>;

pub(crate) struct Faults {
    rules: Vec<Rule>,
    last_id: u64,
    chance: fastrand::Rng,
    /// While false, no rule matches or counts anything.
    pub(super) armed: bool,
    /// The last id of the rules that `heal` has ended.
    retired: Option<u64>,
    /// The ids of the rules that need not fire.
    pub(super) optional: Vec<u64>,
    pub(super) witness: Option<Witness>,
    pub(super) witness_wants_deliveries: bool,
}

impl Faults {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rules: Vec::new(),
            last_id: 0,
            chance: fastrand::Rng::with_seed(seed),
            armed: true,
            retired: None,
            optional: Vec::new(),
            witness: None,
            witness_wants_deliveries: false,
        }
    }

    pub(super) fn add(&mut self, fault: Fault) -> Result<Rule, Error> {
        fault.check()?;
        if let Some(id) = fault.after.filter(|id| self.get(*id).is_err()) {
            return Err(Error::invalid(format!("after={id} names no earlier rule")));
        }
        if self.rules.len() >= FAULT_RULES {
            let message = format!("a cluster holds at most {FAULT_RULES} fault rules; remove some");
            return Err(Error::invalid(message));
        }
        self.last_id += 1;
        let rule = Rule {
            id: self.last_id,
            hits: 0,
            fault: Arc::new(fault),
            skipped: 0,
            acted: false,
        };
        self.rules.push(rule.clone());
        Ok(rule)
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Those that a report is about.
    pub(super) fn reported(&self) -> Vec<Rule> {
        let is_reported = |rule: &&Rule| rule.has_struck() || !self.optional.contains(&rule.id);
        self.rules.iter().filter(is_reported).cloned().collect()
    }

    /// The rules so far fire no more, and a sweep finds no further points.
    pub(super) fn retire(&mut self) {
        self.retired = Some(self.last_id);
        self.witness = None;
    }

    pub(crate) fn were_retired(&self) -> bool {
        self.retired.is_some()
    }

    pub(crate) fn get(&self, id: u64) -> Result<&Rule, Error> {
        let rule = self.rules.iter().find(|rule| rule.id == id);
        rule.ok_or_else(|| Error::not_found(format!("there is no fault rule {id}")))
    }

    /// The rule, if it has fired `hits` times. Until then the error is a time-out.
    pub(crate) fn fired(&self, id: u64, hits: u64) -> Result<Rule, Error> {
        let rule @ Rule {
            fault,
            hits: so_far,
            ..
        } = self.get(id)?;
        if *so_far < hits {
            let message =
                format!("rule {id} ({fault}) has fired {so_far} times, not the {hits} waited for");
            return Err(Error::new(ErrorKind::TimedOut, message));
        }
        Ok(rule.clone())
    }

    /// Whether a wait for [`Faults::fired`] must go on.
    pub(crate) fn is_short_of(&self, id: u64, hits: u64) -> bool {
        self.get(id).is_ok_and(|rule| rule.hits < hits)
    }

    pub(super) fn remove(&mut self, id: u64) -> Result<Rule, Error> {
        let rule = self.get(id)?.clone();
        self.rules.retain(|rule| rule.id != id);
        Ok(rule)
    }

    pub(super) fn note_acted(&mut self, id: u64) {
        let own = self.rules.iter_mut().find(|rule| rule.id == id);
        own.into_iter().for_each(|rule| rule.acted = true);
    }

    /// Whether it is worth describing.
    pub(super) fn heeds(&self, cue: Cue) -> bool {
        let is_watched = self.witness_wants_deliveries && cue == Cue::Delivery;
        self.armed && (is_watched || self.rules.iter().any(|rule| rule.fault.cue() == Some(cue)))
    }

    /// Whether an error may take the place of records.
    pub(super) fn may_spoil_deliveries(&self) -> bool {
        let spoils = |fault: &Fault| fault.error.is_some() && fault.cue() == Some(Cue::Delivery);
        self.rules.iter().any(|rule| spoils(&rule.fault))
    }

    /// This rule without its actions, if it hangs what it selects and selects this request.
    pub(super) fn hang_again(&self, id: u64, request: &RequestSummary) -> Option<Rule> {
        let hangs =
            |it: &&Rule| it.fault.hang == Some(true) && matching::matches(&it.fault, request);
        let mut rule = self.get(id).ok().filter(hangs)?.clone();
        Arc::make_mut(&mut rule.fault).then = None;
        Some(rule)
    }

    /// The rules that fire on a request: any number that observe or throttle, and at most one that decides.
    pub(super) fn fire(&mut self, request: &RequestSummary) -> Vec<Rule> {
        let mut fired = Vec::new();
        if !self.armed {
            return fired;
        }
        if let Some(witness) = &mut self.witness {
            witness(request);
        }
        let mut decided = false;
        for index in 0..self.rules.len() {
            let Rule { id, fault, .. } = &self.rules[index];
            let has_fired_before = |id| {
                let hits_now = fired.iter().filter(|it: &&Rule| it.id == id).count() as u64;
                self.get(id).is_ok_and(|it| it.hits > hits_now)
            };
            if Some(*id) <= self.retired
                || !matching::matches(fault, request)
                || !fault.after.is_none_or(has_fired_before)
            {
                continue;
            }
            let rule = &mut self.rules[index];
            let fault = &rule.fault;
            let decides = fault.effect.decides();
            let spent = match fault.times.unwrap_or(Times::Count(1)) {
                Times::Count(times) => rule.hits >= times,
                Times::Always => false,
            };
            let is_drawn = |chance| self.chance.f64() < chance;
            if rule.skipped < fault.skip.unwrap_or(0) {
                rule.skipped += 1;
            } else if !(spent || decides && decided) && fault.probability.is_none_or(is_drawn) {
                rule.hits += 1;
                decided |= decides;
                fired.push(rule.clone());
            }
        }
        fired
    }
}
