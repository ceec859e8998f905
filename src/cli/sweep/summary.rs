//! What a sweep found, as a table or as JSON.

use std::fmt::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::plan::Case;
use crate::cli::judge::{self, Offence};
use crate::cli::table::{escape, table};
use crate::report::counted;

pub(super) struct Outcome<'a> {
    pub case: Case<'a>,
    pub reached: bool,
    pub failure: Option<Failure>,
}

pub(super) struct Failure {
    pub offences: Vec<Offence>,
    pub faults: Vec<String>,
    pub line: String,
    /// A second run with the same fault passed.
    pub flaky: bool,
    pub trace: Option<PathBuf>,
    pub output: String,
}

impl Failure {
    fn explanations(&self) -> impl Iterator<Item = String> {
        self.offences.iter().filter_map(|offence| match offence {
            Offence::Finding(finding) => Some(escape(&finding.explanation)),
            _ => None,
        })
    }
}

impl Outcome<'_> {
    fn caveat(&self) -> &'static str {
        match &self.failure {
            Some(_) if !self.reached => " (the fault never fired)",
            Some(failure) if failure.flaky => " (flaky: it did not fail again)",
            _ => "",
        }
    }
}

/// The news of one run, as it ends.
impl fmt::Display for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(failure) = &self.failure else {
            return write!(
                f,
                "{}: {}",
                self.case,
                if self.reached { "ok" } else { "not reached" }
            );
        };
        let Failure {
            offences,
            line,
            output,
            ..
        } = failure;
        write!(
            f,
            "{}: FAILED: {}{}\n{output}",
            self.case,
            judge::list(offences),
            self.caveat()
        )?;
        if let Some(trace) = &failure.trace {
            writeln!(f, "    trace: {}", trace.display())?;
        }
        write!(f, "    {line}")
    }
}

pub(super) struct Summary<'a>(pub Vec<Outcome<'a>>);

impl Summary<'_> {
    pub(super) fn failures(&self) -> impl Iterator<Item = (&Outcome<'_>, &Failure)> {
        self.0
            .iter()
            .filter_map(|outcome| Some((outcome, outcome.failure.as_ref()?)))
    }

    pub(super) fn not_reached(&self) -> usize {
        self.0.iter().filter(|outcome| !outcome.reached).count()
    }

    pub(super) fn json(&self) -> Value {
        let failures = self.failures().map(|(_, failure)| {
            let Failure {
                offences,
                faults,
                line,
                flaky,
                trace,
                ..
            } = failure;
            let mut reason = judge::list(offences);
            for (index, explanation) in failure.explanations().enumerate() {
                reason.extend([if index == 0 { ": " } else { " " }, &explanation]);
            }
            let mut json =
                json!({ "faults": faults, "reason": reason, "command": line, "flaky": flaky });
            if let Some(trace) = trace {
                json["trace"] = trace.to_string_lossy().into();
            }
            json
        });
        json!({ "runs": self.0.len(), "not_reached": self.not_reached(), "failures": failures.collect::<Value>() })
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (cause, failures) in grouped(self.failures(), |(_, failure)| {
            judge::list(&failure.offences)
        }) {
            let (shown, example) = failures
                .iter()
                .min_by_key(|(outcome, _)| !outcome.caveat().is_empty())
                .expect("no group is empty");
            writeln!(f, "\nFAILED: {cause}")?;
            // The others broke the same thing, but perhaps in another way.
            if failures.len() > 1 && example.explanations().next().is_some() {
                writeln!(f, "  For example at {}:", shown.case)?;
            }
            example
                .explanations()
                .try_for_each(|explanation| paragraph(f, &explanation))?;
            let outcomes = failures.iter().map(|(outcome, _)| outcome);
            let rows = grouped(outcomes, |outcome| {
                (outcome.case.target, outcome.case.blow, outcome.caveat())
            })
            .into_iter()
            .map(|((target, blow, caveat), outcomes)| {
                let ordinals: Vec<u64> = outcomes
                    .iter()
                    .map(|outcome| outcome.case.ordinal)
                    .collect();
                [
                    format!("{target} #{}", ranges(&ordinals)),
                    format!("{blow}{caveat}"),
                ]
            });
            writeln!(f)?;
            table(["POINT", "FAULT"], rows)
                .lines()
                .try_for_each(|row| writeln!(f, "  {row}"))?;
            writeln!(f, "\n  {}", example.line)?;
            if let Some(trace) = &example.trace {
                writeln!(f, "  trace: {}", trace.display())?;
            }
        }
        let passed = self
            .0
            .iter()
            .filter(|outcome| outcome.reached && outcome.failure.is_none())
            .count();
        let (runs, failed) = (counted(self.0.len() as u64, "run"), self.failures().count());
        write!(
            f,
            "\n{runs}: {passed} passed, {failed} failed, {} never reached their fault",
            self.not_reached()
        )?;
        match passed + failed + self.not_reached() - self.0.len() {
            0 => Ok(()),
            both => write!(f, " ({both} of those among the failed)"),
        }
    }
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
    let mut text = String::new();
    for range in numbers.chunk_by(|a, b| a + 1 == *b) {
        let comma = if text.is_empty() { "" } else { "," };
        match range {
            [first, .., last] => write!(text, "{comma}{first}-{last}"),
            _ => write!(text, "{comma}{}", range[0]),
        }
        .ok();
    }
    text
}
