//! What a run lacks, of what is expected of it and of what the clean runs had.

use super::judge::{Judge, Measure};
use super::names::matches;
use super::run::Run;
use crate::model::wording::{counted, listed};
use crate::observe::finding::Finding;
use crate::observe::report::{Contents, RecordSet, Sighting};

impl Run {
    /// Each finding comes with a sentence that quotes its records, if it is known which they are.
    pub(super) fn missing(&self, judge: &Judge) -> Vec<(Finding, Option<String>)> {
        let snapshot = &self.page.snapshot;
        let identity = &judge.identity;
        let mut missing = Vec::new();
        let mut compared = Vec::new();
        for (name, (measure, clean)) in judge
            .compare
            .iter()
            .filter(|(_, it)| it.0 != Measure::Number)
        {
            let chosen = |topic: &str| matches(name, topic) && !judge.ignores(topic);
            let found = snapshot.contents(identity, chosen);
            let (operations, deleted) = self.report.holdings(chosen).unwrap_or_default();
            // Deleted records can only be counted.
            if found.operations.count() != operations + deleted {
                continue;
            }
            compared.push(name);
            if let Some((mut finding, lacking)) = compare(name, *measure, clean, &found) {
                let (why, seq) =
                    snapshot.why_missing(chosen, Some(&lacking), identity, &self.page.events);
                let quote = |it: &&Sighting| match measure {
                    Measure::Records => it.quote(identity),
                    _ => it.quote_key_and_value(),
                };
                let quotes = listed(lacking.iter().map(quote), lacking.len());
                if *measure == Measure::Records {
                    finding.explanation += &format!(" {why}");
                }
                finding.seq = seq;
                missing.push((
                    finding,
                    (!lacking.is_empty()).then(|| format!("Missing: {quotes}.")),
                ));
            }
        }
        for (name, count) in judge
            .expect
            .iter()
            .filter(|(name, _)| !compared.contains(&name))
        {
            let chosen =
                |topic: &str| matches(name, topic) && (topic == name || !judge.ignores(topic));
            if let Some(mut finding) = self.report.shortfall(name, chosen, *count) {
                let (why, seq) = snapshot.why_missing(chosen, None, identity, &self.page.events);
                finding.explanation += &format!(" {why}");
                finding.seq = seq;
                missing.push((finding, None));
            }
        }
        missing
    }
}

/// The finding if a topic falls short of the clean run's, and the records that it lacks.
fn compare<'a>(
    name: &str,
    measure: Measure,
    clean: &'a Contents,
    found: &Contents,
) -> Option<(Finding, Vec<&'a Sighting>)> {
    let none = RecordSet::default();
    let found_last = found.last_values.as_ref().unwrap_or(&none);
    let lacking = match measure {
        Measure::Records => clean.operations.lacking_in(&found.operations),
        Measure::LastValues => clean.last_values.as_ref()?.lacking_in(found_last),
        Measure::Number => return None,
        Measure::Keys => {
            let keys = clean.last_values.as_ref()?.count();
            let short = keys
                .checked_sub(found_last.count())
                .filter(|short| *short > 0)?;
            let words = format!(
                "{name} lacks {} of the {keys} that every clean run has.",
                counted(short, "key")
            );
            return Some((Finding::missing(name, short, words), Vec::new()));
        }
    };
    let count = lacking.len() as u64;
    let what = match measure {
        Measure::Records => format!(
            "lacks {} that every clean run has",
            counted(count, "record")
        ),
        _ => format!(
            "lacks the last value that every clean run has for {}",
            counted(count, "key")
        ),
    };
    let places = lacking
        .iter()
        .map(|it| format!("{} offset {}", it.partition, it.offset));
    let words = format!(
        "{name} {what}: see the clean run's {}.",
        listed(places, lacking.len())
    );
    (count > 0).then(|| (Finding::missing(name, count, words), lacking))
}
