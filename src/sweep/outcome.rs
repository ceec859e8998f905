//! How one case came out.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::judge::Judge;
use super::plan::Case;
use super::verdict::{Culprit, Offence, cause};
use crate::model::error::Error;
use crate::model::wording::escape;

pub(crate) struct CaseResult {
    /// Its place in the plan, from 1.
    pub number: usize,
    pub(super) case: Case,
    pub(super) reached: bool,
    pub(super) gave_up: bool,
    pub(super) took: Duration,
    /// What looked like a failure, until runs without faults turned out to vary in the same way.
    pub(super) excused: Option<String>,
    pub failure: Option<Failure>,
    /// What is worth trying next, since it has survived.
    pub(super) pairs: Vec<Case>,
}

pub(crate) struct Failure {
    pub(super) offences: Vec<Offence>,
    pub(super) faults: Vec<String>,
    pub(super) line: String,
    pub(super) trace: Option<Result<PathBuf, Error>>,
    pub(super) output: String,
    /// Whether the program also fails like this when no fault fires.
    pub(super) is_own: bool,
    pub(super) judge: Judge,
    /// How often its case was run, and how many of those runs failed.
    pub(super) tries: u32,
    pub(super) failed: u32,
}

impl Failure {
    pub(super) fn is_sporadic(&self) -> bool {
        self.failed < self.tries
    }

    /// Whether each of its offences was judged on terms that have since become looser.
    pub(super) fn is_stale(&self, now: &Judge) -> bool {
        self.offences.iter().all(|offence| match &offence.culprit {
            Culprit::Finding(kind, Some(topic)) => !self.judge.agrees_with(now, *kind, topic),
            _ => false,
        })
    }

    pub(super) fn cause(&self) -> String {
        cause(&self.offences)
    }

    pub(super) fn explanations(&self, case: &Case) -> Vec<String> {
        let mut explanations =
            Vec::from_iter(self.offences.iter().map(|it| escape(&it.in_full(true))));
        explanations.retain(|explanation| !explanation.is_empty());
        if self
            .offences
            .iter()
            .any(|offence| offence.known_fault.is_some())
        {
            explanations.push(format!(
                "To leave this fault out of the sweep, give --try=-{}.",
                case.last().kind.name()
            ));
        }
        explanations
    }

    pub(super) fn json(&self, case: &Case) -> Value {
        let reason = match self.explanations(case).join(" ") {
            none if none.is_empty() => self.cause(),
            explanations => format!("{}: {explanations}", self.cause()),
        };
        let mut json = json!({
            "fault": case.to_string(),
            "faults": self.faults,
            "reason": reason,
            "command": self.line,
            "flaky": self.is_sporadic(),
            "tries": self.tries,
            "failed": self.failed,
        });
        match &self.trace {
            Some(Ok(path)) => json["trace"] = path.to_string_lossy().into(),
            Some(Err(error)) => json["trace_error"] = error.to_string().into(),
            None => {}
        }
        json
    }

    pub(super) fn write_trace(&self, f: &mut fmt::Formatter<'_>, indent: &str) -> fmt::Result {
        match &self.trace {
            Some(Ok(path)) => writeln!(f, "{indent}trace: {}", path.display()),
            Some(Err(error)) => writeln!(f, "{indent}{error}"),
            None => Ok(()),
        }
    }
}

impl CaseResult {
    pub(super) fn is_conviction(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| !it.is_own)
    }

    /// The word for a run that has not failed.
    pub(super) fn outcome(&self) -> &'static str {
        match (self.reached, self.gave_up) {
            (false, _) => "not reached",
            (true, true) => "gave up",
            (true, false) => "ok",
        }
    }

    pub(super) fn caveat(&self) -> String {
        match &self.failure {
            Some(_) if !self.reached => " (the fault never fired)".into(),
            Some(it) if it.is_sporadic() => format!(" (in {} of {} tries)", it.failed, it.tries),
            _ => String::new(),
        }
    }
}

/// The news of one run, as it ends.
impl fmt::Display for CaseResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.case)?;
        let Some(failure) = &self.failure else {
            return f.write_str(self.outcome());
        };
        writeln!(
            f,
            "{}: {}{}",
            heading(failure),
            failure.cause(),
            self.caveat()
        )?;
        f.write_str(&failure.output)?;
        failure.write_trace(f, "    ")?;
        write!(f, "    {}", failure.line)
    }
}

pub(super) fn heading(failure: &Failure) -> &'static str {
    if failure.is_own {
        "FAILS WITHOUT A FAULT TOO"
    } else {
        "FAILED"
    }
}
