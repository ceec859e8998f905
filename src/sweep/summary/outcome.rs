//! How one case came out.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use crate::model::error::Error;
use crate::model::glob;
use crate::model::wording::escape;
use crate::sweep::judge::verdict::{Offence, cause};
use crate::sweep::plan::Case;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sweep) enum RunOutcome {
    Failed,
    /// The program also fails like this when no fault fires.
    Own,
    /// It has neither passed nor failed.
    Undecided,
    /// It has failed, and the budget ran out before that was checked.
    Unconfirmed,
    /// It has not passed, in a way that `--accept` names.
    Accepted,
    GaveUp,
    NotReached,
    Passed,
}

impl fmt::Display for RunOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            "FAILED",
            "FAILS WITHOUT A FAULT TOO",
            "CANNOT TELL",
            "FAILED, NOT CONFIRMED",
            "ACCEPTED",
            "gave up",
            "not reached",
            "ok",
        ];
        f.write_str(words[*self as usize])
    }
}

pub(crate) struct CaseResult {
    /// Its place in the plan, from 1.
    pub number: usize,
    pub(in crate::sweep) case: Case,
    /// The lap that it was given, from 0.
    pub(in crate::sweep) lap: usize,
    pub(in crate::sweep) reached: bool,
    pub(in crate::sweep) gave_up: bool,
    pub(in crate::sweep) took: Duration,
    /// What the terms allow.
    pub(in crate::sweep) tolerated: Vec<Offence>,
    pub failure: Option<Failure>,
    /// What is worth trying next, since it has survived.
    pub(in crate::sweep) pairs: Vec<Case>,
}

/// Why a run has not passed.
pub(crate) struct Failure {
    pub(in crate::sweep) outcome: RunOutcome,
    pub(in crate::sweep) offences: Vec<Offence>,
    pub(in crate::sweep) faults: Vec<String>,
    pub(in crate::sweep) line: String,
    pub(in crate::sweep) trace: Option<Result<PathBuf, Error>>,
    pub(in crate::sweep) output: String,
    /// How often its case was run, and how many of those runs failed.
    pub(in crate::sweep) tries: u32,
    pub(in crate::sweep) failed: u32,
}

impl Failure {
    pub(in crate::sweep) fn is_sporadic(&self) -> bool {
        self.failed < self.tries
    }

    pub(in crate::sweep) fn has_hung(&self) -> bool {
        self.offences.iter().any(|it| it.timed_out)
    }

    /// Its checks were cut short.
    pub(in crate::sweep) fn leave_unconfirmed(&mut self) {
        if self.outcome == RunOutcome::Failed {
            self.outcome = RunOutcome::Unconfirmed;
        }
    }

    pub(in crate::sweep) fn cause(&self) -> String {
        cause(&self.offences)
    }

    /// Whether the pattern matches this reason. One that names them all may match them together.
    pub(in crate::sweep) fn matches(&self, case: &Case, offence: &Offence, pattern: &str) -> bool {
        let matches = |reason: &str| glob::matches(pattern.trim(), &format!("{case}: {reason}"));
        matches(&offence.title) || pattern.contains(&offence.title) && matches(&self.cause())
    }

    /// Each of its reasons must be known, so that a new one cannot hide behind an old.
    pub(in crate::sweep) fn accept(&mut self, case: &Case, patterns: &[String]) {
        let is_known = |offence| patterns.iter().any(|it| self.matches(case, offence, it));
        if self.outcome != RunOutcome::Own && self.offences.iter().all(is_known) {
            self.outcome = RunOutcome::Accepted;
        }
    }

    pub(in crate::sweep) fn explanations(&self, case: &Case) -> Vec<String> {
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

    pub(in crate::sweep) fn json(&self, case: &Case) -> Value {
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

    pub(in crate::sweep) fn write_trace(
        &self,
        f: &mut fmt::Formatter<'_>,
        indent: &str,
    ) -> fmt::Result {
        match &self.trace {
            Some(Ok(path)) => writeln!(f, "{indent}trace: {}", path.display()),
            Some(Err(error)) => writeln!(f, "{indent}{error}"),
            None => Ok(()),
        }
    }
}

impl CaseResult {
    pub(in crate::sweep) fn is_conviction(&self) -> bool {
        self.outcome() == RunOutcome::Failed
    }

    pub(in crate::sweep) fn outcome(&self) -> RunOutcome {
        match &self.failure {
            Some(failure) => failure.outcome,
            None if !self.reached => RunOutcome::NotReached,
            None if self.gave_up => RunOutcome::GaveUp,
            None => RunOutcome::Passed,
        }
    }

    pub(in crate::sweep) fn caveat(&self) -> String {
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
        write!(f, "{}: {}", self.case, self.outcome())?;
        let Some(failure) = &self.failure else {
            return match self.lap {
                0 => Ok(()),
                lap => write!(f, ", in lap {}", lap + 1),
            };
        };
        writeln!(f, ": {}{}", failure.cause(), self.caveat())?;
        f.write_str(&failure.output)?;
        failure.write_trace(f, "    ")?;
        write!(f, "    {}", failure.line)
    }
}
