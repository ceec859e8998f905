//! What a run lacks, of what is expected of it and of what the clean runs had.

use super::judge::{Judge, Measure};
use super::run::Run;
use crate::model::wording::{counted, listed};
use crate::observe::finding::{Finding, FindingKind};
use crate::observe::report::{Contents, Identity, RecordSet, Sighting};

impl Run {
    /// Each finding comes with a sentence that quotes its records, if it is known which they are.
    pub(super) fn missing(&self, judge: &Judge) -> Vec<(Finding, Option<String>)> {
        let identity = &judge.identity;
        let mut missing = Vec::new();
        let mut compared = Vec::new();
        let is_comparable = self.is_comparable(judge);
        for (name, (measure, clean)) in &judge.compare {
            if !is_comparable {
                // The number that was learnt from the clean runs does not hold either.
                compared.push(name);
                continue;
            }
            let chosen = |topic: &str| judge.is_called(name, topic);
            // A restart may have deleted the topic and begun again, so its earlier lives do not count.
            let found = self.page.snapshot.contents(identity, chosen, clean.lives);
            if !(clean.whole && found.whole) {
                continue;
            }
            compared.push(name);
            let Some((mut finding, lacking)) = compare(name, *measure, clean, &found) else {
                continue;
            };
            let replaced = found.operations.count() >= clean.operations.count()
                && !clean.operations.lacking_in(&found.operations).is_empty();
            match measure {
                Measure::Copies | Measure::Records if replaced => {
                    finding.explanation += " It has as many operations, but other ones. If they only look different, \
                        give an --identity that stays the same, or --expect to compare their number.";
                }
                Measure::Copies | Measure::Records => {
                    self.explain(&mut finding, chosen, Some(&lacking), identity)
                }
                Measure::Number => self.explain(&mut finding, chosen, None, identity),
                Measure::LastValues | Measure::Keys => {}
            }
            let quotes = lacking.iter().map(|record| match measure {
                Measure::LastValues => record.quote_key_and_value(),
                _ => record.quote(identity),
            });
            let quotes = format!("Missing: {}.", listed(quotes, lacking.len()));
            missing.push((finding, Some(quotes).filter(|_| !lacking.is_empty())));
        }
        for (name, count) in judge.expect.iter().filter(|it| !compared.contains(&&it.0)) {
            let chosen = |topic: &str| topic == name || judge.counts(name, topic);
            if let Some(mut finding) = self.report.shortfall(name, chosen, *count) {
                self.explain(&mut finding, chosen, None, identity);
                missing.push((finding, None));
            }
        }
        missing
    }

    fn explain(
        &self,
        missing: &mut Finding,
        chosen: impl Fn(&str) -> bool,
        lacking: Option<&[&Sighting]>,
        identity: &Identity,
    ) {
        let is_loss = |it: &&Finding| {
            it.kind == FindingKind::Lost && it.topic.as_deref().is_some_and(&chosen)
        };
        let (why, seq) = match self.report.findings.iter().find(is_loss) {
            Some(lost) => ("A write to it was lost.".into(), lost.seq),
            None => self.page.snapshot.why_missing(
                &chosen,
                lacking,
                identity,
                &self.page.trace.excerpt([]).events,
            ),
        };
        missing.explanation += &format!(" {why}");
        missing.seq = seq;
    }
}

/// The finding if a topic falls short of the clean run's, and the records that it lacks if they are known.
fn compare<'a>(
    name: &str,
    measure: Measure,
    clean: &'a Contents,
    found: &Contents,
) -> Option<(Finding, Vec<&'a Sighting>)> {
    let repeats = (measure == Measure::Copies).then(|| clean.repeats_lacking_in(found));
    let none = RecordSet::default();
    let (clean, found, noun) = match measure {
        Measure::Copies | Measure::Records | Measure::Number => {
            (&clean.operations, &found.operations, "record")
        }
        Measure::LastValues | Measure::Keys => (
            clean.last_values.as_ref()?,
            found.last_values.as_ref().unwrap_or(&none),
            "key",
        ),
    };
    let mut lacking = match measure {
        Measure::Copies | Measure::Records | Measure::LastValues => clean.lacking_in(found),
        Measure::Number | Measure::Keys => Vec::new(),
    };
    lacking.extend(repeats.into_iter().flatten());
    let short = clean.count().saturating_sub(found.count());
    let count = short.max(lacking.len() as u64);
    let some = counted(count, noun);
    let places = lacking
        .iter()
        .map(|it| format!("{} offset {}", it.partition, it.offset));
    let see = format!("see the clean run's {}", listed(places, lacking.len()));
    let words = match measure {
        _ if count == 0 => return None,
        Measure::Copies | Measure::Records => {
            format!("{name} lacks {some} that every clean run has: {see}.")
        }
        Measure::LastValues => {
            format!("{name} lacks the last value that every clean run has for {some}: {see}.")
        }
        Measure::Number | Measure::Keys => format!(
            "{name} lacks {some} of the {} that every clean run has.",
            clean.count()
        ),
    };
    Some((Finding::missing(name, count, words), lacking))
}
