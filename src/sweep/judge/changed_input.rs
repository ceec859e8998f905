//! What is not held against a run whose input differs from that of the clean runs.

use super::compare::{Differences, RunOutput};
use super::demands::Promise;
use super::inputs::InputId;
use super::story::handouts;
use super::terms::Terms;
use crate::observe::finding::FindingKind::Changed;
use crate::sweep::run::recording::Recording;

const MOVED: &str =
    "It may depend on where its input lies, and a partition was added. If so, give --try=-topics.";
const SPOILT: &str =
    "What came of a bad record may have changed it. Judge an output that names each input.";

pub(super) fn has_bad_records(run: &Recording) -> bool {
    !run.input_changes.bad_records.is_empty()
}

/// Takes out what the other input explains. Gives why the rest may not be the program's doing either.
pub(super) fn excuse(
    terms: &Terms,
    promise: Promise,
    output: &RunOutput<'_>,
    found: &mut Differences<'_>,
) -> Option<&'static str> {
    let changes = &output.run.input_changes;
    if !changes.any() {
        return None;
    }
    // A record may hold its input's partition and offset. A last value stands for more than its own input.
    let is_strict = promise == Promise::LastValue || terms.demands.deny.contains(&Changed);
    let lies_elsewhere = |id: InputId| {
        let [clean, own] = [&terms.inputs, output.inputs].map(|it| it.records.get(id as usize));
        clean.map(|it| (&it.partition, it.offset)) != own.map(|it| (&it.partition, it.offset))
    };
    found
        .changed
        .retain(|(_, owed)| is_strict || !owed.input.is_some_and(lies_elsewhere));
    let mut missing = found.missing.iter();
    let is_otherwise = !found.changed.is_empty()
        || missing.any(|(owed, instead)| {
            instead.is_some() || owed.input.is_none() && !found.extra.is_empty()
        });
    if has_bad_records(output.run) {
        let is_good = |id: InputId| {
            let input = &output.inputs.records[id as usize];
            !changes
                .bad_records
                .contains(&(input.partition.clone(), input.offset))
        };
        found.extra.clear();
        found.copies.retain(|(_, input)| input.is_some_and(is_good));
        return is_otherwise.then_some(SPOILT);
    }
    // Two partitions keep no order between them.
    found.swaps.clear();
    let mut added = changes.added_partitions.iter();
    let is_read = added.all(|id| handouts(output.run).any(|it| it.begins(id)));
    (is_read && is_otherwise).then_some(MOVED)
}
