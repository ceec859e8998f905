//! The records that a run has in another order than the clean runs.

use super::judge::Judge;
use super::run::Run;
use crate::observe::finding::{Finding, FindingKind};

impl Run {
    /// Each finding comes with a sentence that quotes its records.
    pub(super) fn reordered(&self, judge: &Judge) -> Vec<(Finding, Option<String>)> {
        let mut findings = Vec::new();
        if !self.is_comparable(judge) {
            return findings;
        }
        for (name, order) in &judge.order {
            let found = self.page.snapshot.contents(
                &judge.identity,
                |topic| judge.is_called(name, topic),
                1,
            );
            let swaps = order.swaps(&found);
            // Where first copies may have been deleted, later ones would be taken for them.
            let Some([earlier, later]) = swaps.first().filter(|_| found.whole) else {
                continue;
            };
            let cause = match earlier.producer_id() {
                None => {
                    "The application sent one again later or, without idempotence, a retry landed behind the \
                         requests that were in flight with it."
                }
                Some(_) => {
                    "The application sent one again later; idempotence keeps the order only of the client \
                            library's own retries."
                }
            };
            let words = format!(
                "{} offsets {} and {} have one key, and every clean run has them the other way round. {cause}",
                later.partition, later.offset, earlier.offset
            );
            let mut finding = Finding::new(FindingKind::Reordered, swaps.len() as u64, words);
            finding.topic = Some(later.partition.topic.to_string());
            finding.partition = Some(later.partition.partition);
            finding.offsets = vec![later.offset, earlier.offset];
            let [earlier, later] = [earlier, later].map(|it| it.quote(&judge.identity));
            findings.push((finding, Some(format!("{later} comes before {earlier}."))));
        }
        findings
    }
}
