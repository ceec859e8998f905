//! Whether each output has kept its promise.

use super::outcome::{CaseResult, RunOutcome};
use crate::observe::finding::FindingKind::{self, *};
use crate::sweep::judge::demands::Promise;
use crate::sweep::judge::output::OutputTerms;
use crate::sweep::judge::verdict::{Culprit, Offence};

pub(super) const HEADINGS: [&str; 5] = ["OUTPUT", "PROMISE", "LOST", "DOUBLED", "ORDER"];

pub(super) fn row(output: &OutputTerms, results: &[CaseResult]) -> [String; 5] {
    let cell = |kinds: &[FindingKind], otherwise: &str| {
        let is_here = |it: &&Offence| it.output_if(kinds) == Some(&output.name);
        let first = |wanted: Option<RunOutcome>| {
            results.iter().find_map(|result| {
                let offences = match (&result.failure, wanted) {
                    (_, None) => &result.tolerated,
                    (Some(failure), Some(wanted)) if failure.outcome == wanted => &failure.offences,
                    _ => return None,
                };
                Some((
                    offences.iter().find(is_here)?,
                    result.case.last().kind.when(),
                ))
            })
        };
        if let Some((offence, when)) = first(Some(RunOutcome::Failed)) {
            let mut sequences = results
                .iter()
                .filter(|it| it.case.last_lap().is_some())
                .flat_map(|it| &it.failure);
            let has_laps =
                sequences.any(|it| it.offences.iter().any(|own| std::ptr::eq(own, offence)));
            let is = |kind| offence.output_if(&[kind]).is_some();
            return match (offence.count, output.size()) {
                _ if is(Reordered) => format!("BROKEN {when}"),
                (count, _) if is(Extra) => format!("YES: {count} extra, {when}"),
                (count, _) if has_laps => format!("YES: {count}, {when}"),
                (count, size) => format!("YES: {count} of {size}, {when}"),
            };
        }
        let open = [
            RunOutcome::Undecided,
            RunOutcome::Unconfirmed,
            RunOutcome::Own,
        ]
        .into_iter()
        .find_map(|it| first(Some(it)));
        let tolerated = first(None).and_then(|(offence, when)| match offence.culprit {
            Culprit::Finding(Changed, _) => None,
            Culprit::Finding(kind @ (Extra | Diverted), _) => Some(format!("{kind} {when}")),
            _ => Some(when.into()),
        });
        open.map(|_| "cannot tell".into())
            .or(first(Some(RunOutcome::Accepted)).map(|(_, when)| format!("accepted {when}")))
            .or(tolerated)
            .unwrap_or(otherwise.into())
    };
    let is_table = output.promise == Promise::LastValue;
    [
        output.name.clone(),
        output.promise.to_string(),
        cell(&[Lost, Missing, Stuck, Changed, Diverted], "no"),
        cell(
            &[Duplicate, Extra],
            if is_table { "not judged" } else { "no" },
        ),
        cell(
            &[Reordered],
            if output.is_ordered() {
                "kept"
            } else {
                "not judged"
            },
        ),
    ]
}
