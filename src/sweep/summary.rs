//! What a sweep found, as a table or as JSON.

use std::fmt;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::judge::Offence;
use super::plan::Case;
use crate::model::error::Error;
use crate::model::table::{escape, table};
use crate::model::wording::{counted, joined};

pub(crate) struct CaseResult {
    /// Its place in the plan, from 1.
    pub number: usize,
    pub case: Case,
    pub reached: bool,
    pub failure: Option<Failure>,
}

pub(crate) struct Failure {
    pub offences: Vec<Offence>,
    pub faults: Vec<String>,
    pub line: String,
    /// A second run with the same fault passed.
    pub flaky: bool,
    pub trace: Option<PathBuf>,
    pub output: String,
}

impl Failure {
    fn cause(&self) -> String {
        joined(&self.offences, "; ")
    }

    fn explanations(&self) -> Vec<String> {
        let explanation = |offence: &Offence| match offence {
            Offence::Finding(finding) => Some(escape(&finding.explanation)),
            _ => None,
        };
        self.offences.iter().filter_map(explanation).collect()
    }

    fn json(&self) -> Value {
        let reason = match self.explanations().join(" ") {
            none if none.is_empty() => self.cause(),
            explanations => format!("{}: {explanations}", self.cause()),
        };
        let mut json = json!({ "faults": self.faults, "reason": reason, "command": self.line, "flaky": self.flaky });
        if let Some(trace) = &self.trace {
            json["trace"] = trace.to_string_lossy().into();
        }
        json
    }
}

impl CaseResult {
    fn caveat(&self) -> &'static str {
        match &self.failure {
            Some(_) if !self.reached => " (the fault never fired)",
            Some(failure) if failure.flaky => " (flaky: it did not fail again)",
            _ => "",
        }
    }
}

/// The news of one run, as it ends.
impl fmt::Display for CaseResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.case)?;
        let Some(failure) = &self.failure else {
            return f.write_str(if self.reached { "ok" } else { "not reached" });
        };
        writeln!(f, "FAILED: {}{}", failure.cause(), self.caveat())?;
        f.write_str(&failure.output)?;
        if let Some(trace) = &failure.trace {
            writeln!(f, "    trace: {}", trace.display())?;
        }
        write!(f, "    {}", failure.line)
    }
}

pub(crate) struct Summary(pub(super) Vec<CaseResult>);

impl Summary {
    fn failures(&self) -> impl Iterator<Item = (&CaseResult, &Failure)> {
        let results = self.0.iter();
        results.filter_map(|result| Some((result, result.failure.as_ref()?)))
    }

    fn not_reached(&self) -> usize {
        self.0.iter().filter(|result| !result.reached).count()
    }

    /// Whether every run passed. It is an error that none tested anything.
    pub(crate) fn passed(&self) -> Result<bool, Error> {
        let why = match self.0.len() {
            0 => {
                "the command produced and committed nothing. Does it connect to $KAFKA_BOOTSTRAP_SERVERS?"
            }
            runs if runs == self.not_reached() => {
                "no run reached its fault. Does the command use the same topics and ids each time?"
            }
            _ => return Ok(self.failures().next().is_none()),
        };
        Err(Error::invalid(format!("nothing was tested: {why}")))
    }

    pub(crate) fn json(&self) -> Value {
        let failures: Value = self.failures().map(|(_, failure)| failure.json()).collect();
        json!({ "runs": self.0.len(), "not_reached": self.not_reached(), "failures": failures })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (cause, failures) in grouped(self.failures(), |(_, failure)| failure.cause()) {
            writeln!(f, "\nFAILED: {cause}")?;
            write_group(f, &failures)?;
        }
        let runs = counted(self.0.len() as u64, "run");
        let failed = self.failures().count();
        let missed = self.not_reached();
        let both = self.failures().filter(|(it, _)| !it.reached).count();
        let passed = self.0.len() + both - failed - missed;
        write!(
            f,
            "\n{runs}: {passed} passed, {failed} failed, {missed} never reached their fault"
        )?;
        if both > 0 {
            write!(f, " ({both} of those among the failed)")?;
        }
        Ok(())
    }
}

/// The failures that have one cause: the surest one explained, and a table of all.
fn write_group(f: &mut fmt::Formatter<'_>, failures: &[(&CaseResult, &Failure)]) -> fmt::Result {
    let surest = failures.iter().find(|(it, _)| it.caveat().is_empty());
    let (shown, example) = surest.unwrap_or(&failures[0]);
    let explanations = example.explanations();
    // The others broke the same thing, but perhaps in another way.
    if failures.len() > 1 && !explanations.is_empty() {
        writeln!(f, "  For example at {}:", shown.case)?;
    }
    for explanation in explanations {
        paragraph(f, &explanation)?;
    }
    let results = failures.iter().map(|(result, _)| result);
    let alike = grouped(results, |it| (&it.case.target, it.case.kind, it.caveat()));
    let rows = alike.into_iter().map(|((target, kind, caveat), results)| {
        let ordinals = ranges(&Vec::from_iter(results.iter().map(|it| it.case.ordinal)));
        [format!("{target} #{ordinals}"), format!("{kind}{caveat}")]
    });
    writeln!(f)?;
    for row in table(["POINT", "FAULT"], rows).lines() {
        writeln!(f, "  {row}")?;
    }
    writeln!(f, "\n  {}", example.line)?;
    if let Some(trace) = &example.trace {
        writeln!(f, "  trace: {}", trace.display())?;
    }
    Ok(())
}

/// Indented, and broken into lines.
fn paragraph(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    const WIDTH: usize = 100;
    let mut line = String::from(" ");
    for word in text.split(' ') {
        if line.len() > 1 && line.len() + word.len() >= WIDTH {
            writeln!(f, "{line}")?;
            line.truncate(1);
        }
        line.extend([" ", word]);
    }
    writeln!(f, "{line}")
}

/// In the order of first sight.
fn grouped<T, K: PartialEq>(
    items: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let key = key(&item);
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

/// Such as `1-3,7`.
fn ranges(numbers: &[u64]) -> String {
    let spell = |range: &[u64]| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    };
    joined(numbers.chunk_by(|a, b| a + 1 == *b).map(spell), ",")
}
