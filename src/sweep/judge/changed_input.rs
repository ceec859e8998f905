//! What is not held against a run whose input differs from that of the clean runs.

use super::compare::{Differences, RunOutput};
use super::story::handouts;
use crate::sweep::run::recording::Recording;

pub(super) fn has_bad_records(run: &Recording) -> bool {
    !run.input_changes.bad_records.is_empty()
}

/// Whether records that no clean run has may stand for those that are missing.
fn is_otherwise(found: &Differences<'_>) -> bool {
    let mut missing = found.missing.iter();
    missing
        .any(|(owed, instead)| instead.is_some() || owed.input.is_none() && !found.extra.is_empty())
}

/// A record may hold its input's partition or offset, or depend on an order that two partitions do not keep.
/// Gives whether that leaves the output unjudged. It never does if a new partition was not read from its start.
pub(super) fn excuse_moved_input(output: &RunOutput<'_>, found: &mut Differences<'_>) -> bool {
    let added = &output.run.input_changes.added_partitions;
    if added.is_empty() {
        return false;
    }
    found.swaps.clear();
    found.changed.clear();
    let is_read = added
        .iter()
        .all(|id| handouts(output.run).any(|it| it.begins(id)));
    let is_void = is_read && is_otherwise(found);
    if is_void {
        found.missing.clear();
    }
    if is_void || !is_read {
        found.extra.clear();
    }
    is_void
}

/// Nothing is owed for a bad record, and anything may come of it. Gives why what is left may not be a failure.
pub(super) fn excuse_bad_records(
    run: &Recording,
    found: &mut Differences<'_>,
) -> Option<&'static str> {
    const UNCLEAR: &str =
        "What came of a bad record may have taken its place. Let each output name its input.";
    if !has_bad_records(run) {
        return None;
    }
    let unclear = is_otherwise(found).then_some(UNCLEAR);
    found.extra.clear();
    found.copies.retain(|(_, input)| input.is_some());
    unclear
}
