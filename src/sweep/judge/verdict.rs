//! The verdict on one run, and its reasons.

use super::story::FailureOrigin;
use crate::model::wording::joined;
use crate::observe::finding::FindingKind;
use crate::observe::report::Report;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Culprit {
    Command,
    Services,
    Check,
    /// With the name that its output has in every run.
    Finding(FindingKind, Option<String>),
}

/// One reason for which a run has failed, or might have.
#[derive(Clone)]
pub(crate) struct Offence {
    pub culprit: Culprit,
    pub origin: FailureOrigin,
    pub timed_out: bool,
    /// The same in every run that fails in this way.
    pub title: String,
    pub count: u64,
    pub explanation: String,
    /// Quotes the records. A saved page has it only with `--payloads`.
    pub quote: Option<String>,
    /// Set if it has the signature of a known fault in the client library.
    pub known_fault: Option<String>,
}

impl Offence {
    pub(super) fn new(culprit: Culprit, title: String, explanation: String) -> Self {
        Self {
            culprit,
            origin: FailureOrigin::Unknown,
            timed_out: false,
            title,
            count: 1,
            explanation,
            quote: None,
            known_fault: None,
        }
    }

    /// Its output, if it is a finding of one of these kinds.
    pub(crate) fn output_if(&self, kinds: &[FindingKind]) -> Option<&str> {
        match &self.culprit {
            Culprit::Finding(kind, output) if kinds.contains(kind) => output.as_deref(),
            _ => None,
        }
    }

    /// Whether neither the report nor the program's own output has explained it.
    pub(crate) fn is_untold(&self) -> bool {
        self.timed_out || self.culprit == Culprit::Services
    }

    pub(crate) fn in_full(&self, quoting: bool) -> String {
        let quote = self.quote.as_ref().filter(|_| quoting);
        let parts = [Some(&self.explanation), quote, self.known_fault.as_ref()];
        joined(parts.into_iter().flatten(), " ")
    }
}

pub(crate) struct Verdict {
    /// With what only the terms show.
    pub report: Report,
    /// The gravest comes first.
    pub offences: Vec<Offence>,
    /// What may or may not be a failure. A run with any has not passed.
    pub doubts: Vec<Offence>,
    /// What the terms allow.
    pub tolerated: Vec<Offence>,
}

impl Verdict {
    pub(super) fn doubt(&mut self, culprit: Culprit, title: String, explanation: String) {
        self.doubts.push(Offence::new(culprit, title, explanation));
    }
}

pub(crate) fn cause(offences: &[Offence]) -> String {
    joined(offences.iter().map(|it| &it.title), "; ")
}
