//! Faults and actions, in their three spellings: Rust builders, JSON and WORDS.

mod action;
mod definition;
mod fields;
mod json;
mod warnings;
mod words;

use std::sync::Arc;

pub use action::Action;
pub(crate) use action::Verb;
pub use definition::Fault;
pub(crate) use definition::{Effect, Times};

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
    pub(crate) skipped: u64,
    /// Whether any of its actions has been carried out.
    pub(crate) acted: bool,
}

impl Rule {
    /// Whether it was to act later, and has not.
    pub(crate) fn has_fired_in_vain(&self) -> bool {
        let mut actions = self.fault.actions().iter();
        self.hits > 0 && !self.has_struck() && actions.any(|it| it.after_ms.is_some())
    }

    /// Whether it has fired, and that has made a difference if it was meant to.
    pub(crate) fn has_struck(&self) -> bool {
        let waits = self.fault.ms.is_some_and(|ms| ms > 0);
        let only_acts =
            matches!(self.fault.effect, Effect::Observe | Effect::DelayRequest) && !waits;
        self.hits > 0 && (self.acted || !only_acts || self.fault.actions().is_empty())
    }
}
