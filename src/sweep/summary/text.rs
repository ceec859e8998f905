//! The summary for people.

use std::collections::BTreeSet;
use std::fmt;

use super::outcome::CaseResult;
use super::outputs::{HEADINGS, row};
use super::{Failed, Summary, grouped, surest};
use crate::model::table::table;
use crate::model::wording::{escape, joined, listed};
use crate::sweep::judge::verdict::Culprit;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outputs = &self.terms.outputs;
        if !outputs.is_empty() {
            let rows = outputs.iter().map(|it| row(it, &self.results));
            writeln!(f, "\n{}\nTerms:", table(HEADINGS, rows))?;
        }
        outputs
            .iter()
            .try_for_each(|it| paragraph(f, &escape(&it.words())))?;
        self.groups().iter().try_for_each(|it| write_group(f, it))?;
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

/// The failures that have one cause: the surest one explained, and a table of all.
fn write_group(f: &mut fmt::Formatter<'_>, failures: &[Failed<'_>]) -> fmt::Result {
    let (shown, example) = surest(failures);
    let gravest = failures.iter().map(|(_, it)| &it.offences[0].culprit);
    let outputs = BTreeSet::from_iter(gravest.filter_map(|culprit| match culprit {
        Culprit::Finding(_, output) => output.as_ref(),
        _ => None,
    }));
    let title = match example.offences[0].culprit {
        Culprit::Finding(kind, Some(_)) => {
            format!("{kind} in {}", listed(outputs.iter(), outputs.len()))
        }
        _ => example.offences[0].title.clone(),
    };
    writeln!(f, "\n{}: {title}", example.outcome)?;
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
    let fault_of = |it: &CaseResult| {
        let (last, earlier) = it.case.0.split_last().expect("a case has a fault");
        let first = earlier.iter().map(|first| format!(", after {first}"));
        format!("{}{}{}", last.what(), joined(first, ""), it.caveat())
    };
    let results = failures.iter().map(|(result, _)| *result);
    let alike = grouped(results, |it| {
        (&it.case.last().target, it.case.last().lap, fault_of(it))
    });
    let rows = alike.into_iter().map(|results| {
        let ordinals = BTreeSet::from_iter(results.iter().map(|it| it.case.last().ordinal));
        let (target, ordinals) = (&results[0].case.last().target, Vec::from_iter(ordinals));
        [
            format!(
                "{target} #{}{}",
                ranges(&ordinals),
                results[0].case.last().in_lap()
            ),
            fault_of(results[0]),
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

/// Such as `1-3,7`.
fn ranges(numbers: &[u64]) -> String {
    let spell = |range: &[u64]| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    };
    joined(numbers.chunk_by(|a, b| a + 1 == *b).map(spell), ",")
}
