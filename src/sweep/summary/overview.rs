//! A sweep on one page: its points by its faults, and the way to the timeline of each failure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Summary;
use super::outcome::CaseResult;
use super::outputs::{HEADINGS, row};
use crate::model::wording::{escape, joined, markup};
use crate::observe::page;
use crate::sweep::plan::kind::FaultKind;

/// For each outcome: a class, a sign for those who cannot tell the colours apart, and a meaning.
const SIGNS: [(&str, char, &str); 8] = [
    ("bad", '✕', "failed"),
    ("injected", '?', "fails without a fault too"),
    ("open", '≈', "cannot tell"),
    ("open", '×', "failed, not confirmed"),
    ("open", '○', "accepted"),
    ("open", '!', "gave up"),
    ("quiet", '–', "never reached its fault"),
    ("good", '✓', "passed"),
];

/// `trace` is the page of the first clean run.
pub(in crate::sweep) fn page(summary: &Summary, name: &str, trace: &Path) -> String {
    let (tone, verdict) = match summary.passed() {
        _ if summary.is_cut_short() => ("open", "Cut short".into()),
        Ok(true) => ("good", "Passed".into()),
        Ok(false) => ("bad", "Failed".into()),
        Err(why) => ("open", markup(&why.to_string())),
    };
    let entry = |(class, sign, meaning)| {
        format!("<span><span class=\"run {class}\">{sign}</span>{meaning}</span>")
    };
    let failed = summary.results.iter().filter_map(|result| {
        let cause = markup(&escape(&result.failure.as_ref()?.cause()));
        let case = markup(&format!("{}{}", result.case, result.caveat()));
        Some(format!("<li><a{}>{case}</a>: {cause}\n", href_of(result)))
    });
    let notes = summary.terms.words().into_iter().map(|it| escape(&it));
    let notes = Vec::from_iter(notes.chain(summary.all_notes()));
    let cells =
        |cells: [String; 5]| format!("<tr><td>{}\n", joined(cells.map(|it| markup(&it)), "<td>"));
    let outputs = summary
        .terms
        .outputs
        .iter()
        .map(|it| cells(row(it, &summary.results)));
    page::overview(&format!(
        "<header><h1>klamm sweep</h1><p>{}</p></header>\n\
         <p id=\"verdict\" class=\"{tone}\"><b>{verdict}</b> <span>{}</span></p>\n\
         <table id=\"outputs\"><tr><th>{}\n{}</table>\n\
         <p id=\"legend\">{}<a{}>the run without faults</a></p>\n\
         <div id=\"grid\" tabindex=\"0\">{}</div>\n<ul id=\"failures\">\n{}</ul>\n<ul id=\"notes\">\n{}</ul>\n",
        markup(&escape(name)),
        markup(&summary.totals()),
        HEADINGS.join("<th>"),
        joined(outputs, ""),
        joined(SIGNS.map(entry), ""),
        href(trace),
        grid(&summary.results),
        joined(failed, ""),
        joined(notes.iter().map(|it| format!("<li>{}\n", markup(it))), ""),
    ))
}

/// A pair of faults has a row of its own for its first.
fn grid(results: &[CaseResult]) -> String {
    let kinds = BTreeSet::from_iter(results.iter().map(|it| it.case.last().kind));
    let mut rows = BTreeMap::<_, BTreeMap<FaultKind, Vec<&CaseResult>>>::new();
    for result in results {
        let fault = result.case.last();
        let first = result.case.0.iter().rev().nth(1).map(ToString::to_string);
        let row = rows.entry((first, &fault.target, fault.ordinal, fault.in_lap()));
        let cell = row.or_default().entry(fault.kind);
        cell.or_default().push(result);
    }
    let heading = |kind| format!("<th scope=\"col\"><span>{kind}</span></th>");
    let mut table = format!(
        "<table>\n<tr><td>{}\n",
        joined(kinds.iter().map(heading), "")
    );
    for ((first, target, ordinal, lap), cells) in rows {
        let after = first.map(|first| format!(", after {first}"));
        let point = format!("{target} #{ordinal}{lap}{}", after.unwrap_or_default());
        table += &format!("<tr><th scope=\"row\">{}</th>", markup(&point));
        for kind in &kinds {
            table += "<td>";
            table.extend(cells.get(kind).into_iter().flatten().copied().map(mark));
        }
        table += "\n";
    }
    table + "</table>"
}

fn mark(result: &CaseResult) -> String {
    let (class, sign, meaning) = SIGNS[result.outcome() as usize];
    let cause = result.failure.as_ref().map(|it| escape(&it.cause()));
    let title = markup(&format!(
        "{}: {}",
        result.case,
        cause.unwrap_or(meaning.into())
    ));
    let href = href_of(result);
    format!("<a class=\"run {class}\" title=\"{title}\"{href}>{sign}</a>")
}

fn href_of(result: &CaseResult) -> String {
    match result.failure.as_ref().and_then(|it| it.trace.as_ref()) {
        Some(Ok(path)) => href(path),
        _ => String::new(),
    }
}

/// By its name alone, so that the pages can be moved together.
fn href(page: &Path) -> String {
    let name = page.file_name().unwrap_or_default().as_encoded_bytes();
    let encoded = String::from_iter(form_urlencoded::byte_serialize(name));
    format!(" href=\"{}\"", encoded.replace('+', "%20"))
}
