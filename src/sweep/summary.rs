//! What a sweep found, as a table or as JSON.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::form::Form;
use super::outcome::{CaseResult, Failure, heading};
use crate::model::error::Error;
use crate::model::table::table;
use crate::model::wording::{counted, escape, joined};

/// The variable that names the one run of a test's sweep that is to be made.
pub(crate) const ONLY: &str = "KLAMM_ONLY";

/// Why not all the planned runs were made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Only,
    Shard,
    Sample,
    FirstFailure,
    Budget,
    Interrupted,
}

pub(crate) struct Summary {
    pub(super) form: Form,
    pub(super) results: Vec<CaseResult>,
    pub(super) planned: usize,
    pub(super) points: u64,
    pub(super) stop: Option<Stop>,
    /// What a pass does not cover.
    pub(super) notes: Vec<String>,
    pub(super) overview: Option<Result<PathBuf, Error>>,
}

impl Summary {
    /// Those that are the program's `own` flakiness, or those that a fault caused.
    fn failures(&self, own: bool) -> impl Iterator<Item = (&CaseResult, &Failure)> {
        let results = self.results.iter();
        let failures = results.filter_map(|result| Some((result, result.failure.as_ref()?)));
        failures.filter(move |(_, failure)| failure.is_own == own)
    }

    /// The name of the run that is explained first, if any has failed.
    pub(crate) fn example(&self) -> Option<String> {
        let groups = [false, true].map(|own| self.groups(own)).concat();
        Some(surest(groups.first()?).0.case.to_string())
    }

    /// By their gravest offence, from which the lesser ones mostly follow.
    fn groups(&self, own: bool) -> Vec<Vec<(&CaseResult, &Failure)>> {
        let groups = grouped(self.failures(own), |(_, it)| &it.offences[0].title);
        groups.into_iter().map(|(_, group)| group).collect()
    }

    fn not_reached(&self) -> usize {
        self.results.iter().filter(|result| !result.reached).count()
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.stop == Some(Stop::Interrupted)
    }

    fn is_complete(&self) -> bool {
        !self.is_cut_short() && self.results.len() == self.planned
    }

    /// Of the runs that reached their fault and have not failed: those that gave up, or the others.
    fn survivors(&self, gave_up: bool) -> usize {
        let survivors = self
            .results
            .iter()
            .filter(|it| it.reached && it.failure.is_none());
        survivors.filter(|it| it.gave_up == gave_up).count()
    }

    /// Whether the program passed. It is an error that the runs show neither that nor the opposite.
    pub(crate) fn passed(&self) -> Result<bool, Error> {
        let runs = self.results.len();
        let reached = runs - self.not_reached();
        let noun = self.form.noun();
        let why = if self.failures(false).next().is_some() {
            return Ok(false);
        } else if self.failures(true).next().is_some() {
            "no verdict: the program sometimes fails without any fault. That is its own flakiness; mend it first".into()
        } else if self.points == 0 && self.planned == 0 {
            let advice = match self.form {
                Form::Command => " If it only consumes, give --check",
                Form::Test => "",
            };
            format!(
                "nothing was tested: the {noun} produced and committed nothing. \
                 Does it connect to {}, and get past any TLS or login?{advice}",
                self.form.address()
            )
        } else if runs == 0 && self.stop == Some(Stop::Budget) {
            "nothing was tested: the clean runs took all of --budget".into()
        } else if self.planned == 0 {
            "nothing was tested: no fault of --try can strike these requests".into()
        } else if self.stop == Some(Stop::Only) && reached == 0 {
            format!("nothing was tested: the {noun} never reached the fault of {ONLY}")
        } else if 2 * reached < runs {
            format!(
                "too little was tested: only {reached} of {runs} runs reached their fault, so the {noun}'s requests \
                 do not repeat. Use fixed topics, keys or partitions, and flush after each step"
            )
        } else {
            return Ok(true);
        };
        Err(Error::invalid(why))
    }

    pub(super) fn all_notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.notes.iter().map(|note| escape(note)));
        let excused = self.results.iter().filter_map(|it| it.excused.as_ref());
        for (cause, runs) in grouped(excused, |cause| *cause) {
            notes.push(format!(
                "{} showed {cause}, which does not count: the program's output varies in that way without a fault.",
                counted(runs.len() as u64, "run")
            ));
        }
        let gave_up = self.survivors(true);
        if gave_up > 0 {
            let advice = match self.form {
                Form::Command => "--restarts tests what comes after, and ",
                Form::Test => "",
            };
            notes.push(format!(
                "In {}, the {} gave up: it failed aloud under a fault that allows that, so only what it had \
                 written was judged. {advice}--deny gave-up makes it a failure.",
                counted(gave_up as u64, "run"),
                self.form.noun()
            ));
        }
        notes
    }

    pub(crate) fn json(&self) -> Value {
        let list =
            |own| Value::from_iter(self.failures(own).map(|(result, it)| it.json(&result.case)));
        let mut json = json!({
            "planned": self.planned,
            "runs": self.results.len(),
            "complete": self.is_complete(),
            "not_reached": self.not_reached(),
            "gave_up": self.survivors(true),
            "failures": list(false),
            "own_failures": list(true),
            "notes": self.all_notes(),
        });
        match &self.overview {
            Some(Ok(path)) => json["overview"] = path.to_string_lossy().into(),
            Some(Err(error)) => json["overview_error"] = error.to_string().into(),
            None => {}
        }
        json
    }

    pub(super) fn totals(&self) -> String {
        let mut runs = counted(self.results.len() as u64, "run");
        if let Some(stop) = self.stop.filter(|_| !self.is_complete()) {
            let why = match stop {
                Stop::Only => ONLY,
                Stop::Shard => "one shard",
                Stop::Sample => "a sample",
                Stop::FirstFailure => "stopped at the first failure",
                Stop::Budget => "the budget ran out",
                Stop::Interrupted => "cut short",
            };
            runs = format!("{runs} of the {} planned ({why})", self.planned);
        }
        let mut totals = format!("{runs}: {} passed, ", self.survivors(false));
        match self.survivors(true) {
            0 => {}
            gave_up => totals += &format!("{gave_up} gave up, "),
        }
        let failed = self.failures(false).count();
        let missed = self.not_reached();
        totals += &format!("{failed} failed, {missed} never reached their fault");
        match self.failures(false).filter(|(it, _)| !it.reached).count() {
            0 => {}
            both => totals += &format!(" ({both} of those among the failed)"),
        }
        match self.failures(true).count() {
            0 => totals,
            own => format!("{totals}; {own} failed by the program's own flakiness"),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for own in [false, true] {
            for failures in self.groups(own) {
                let (_, first) = failures[0];
                writeln!(f, "\n{}: {}", heading(first), first.offences[0].title)?;
                write_group(f, &failures)?;
            }
        }
        let notes = self.all_notes();
        if !notes.is_empty() {
            writeln!(f, "\nNotes:")?;
        }
        notes.iter().try_for_each(|note| paragraph(f, note))?;
        match &self.overview {
            Some(Ok(path)) => writeln!(f, "\noverview: {}", path.display())?,
            Some(Err(error)) => writeln!(f, "\n{error}")?,
            None => {}
        }
        write!(f, "\n{}", self.totals())
    }
}

fn surest<'a>(failures: &[(&'a CaseResult, &'a Failure)]) -> (&'a CaseResult, &'a Failure) {
    let sure = failures.iter().find(|(it, _)| it.caveat().is_empty());
    *sure.unwrap_or(&failures[0])
}

/// The failures that have one cause: the surest one explained, and a table of all.
fn write_group(f: &mut fmt::Formatter<'_>, failures: &[(&CaseResult, &Failure)]) -> fmt::Result {
    let (shown, example) = surest(failures);
    let explanations = example.explanations(&shown.case);
    // The others broke the same thing, but perhaps in another way.
    if failures.len() > 1 && !explanations.is_empty() {
        writeln!(f, "  For example at {}:", shown.case)?;
    }
    for explanation in explanations {
        paragraph(f, &explanation)?;
    }
    let lesser = failures.iter().flat_map(|(_, it)| &it.offences[1..]);
    let lesser = BTreeSet::from_iter(lesser.map(|offence| &offence.title));
    if !lesser.is_empty() {
        paragraph(f, &format!("Also found with it: {}.", joined(lesser, "; ")))?;
    }
    let results = failures.iter().map(|(result, _)| result);
    let alike = grouped(results, |it| {
        let (last, earlier) = it.case.0.split_last().expect("a case has a fault");
        let first = earlier.iter().map(|first| format!(", after {first}"));
        (
            &last.target,
            format!("{}{}{}", last.what(), joined(first, ""), it.caveat()),
        )
    });
    let rows = alike.into_iter().map(|((target, fault), results)| {
        let ordinals = BTreeSet::from_iter(results.iter().map(|it| it.case.last().ordinal));
        [
            format!("{target} #{}", ranges(&Vec::from_iter(ordinals))),
            fault,
        ]
    });
    writeln!(f)?;
    for row in table(["POINT", "FAULT"], rows).lines() {
        writeln!(f, "  {row}")?;
    }
    writeln!(f, "\n  {}", example.line)?;
    example.write_trace(f, "  ")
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
