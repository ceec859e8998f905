//! The fewest of a run's faults that fail.

use std::collections::BTreeSet;

use super::Case;

/// Tries ever fewer of its laps' faults, until none can be left out. If they fail, `fails` gives those that had come.
pub(in crate::sweep) fn narrow<E>(
    case: &Case,
    mut fails: impl FnMut(&Case) -> Result<Option<Case>, E>,
) -> Result<Case, E> {
    let laps_of =
        |case: &Case| Vec::from_iter(BTreeSet::from_iter(case.0.iter().filter_map(|it| it.lap)));
    let mut case = case.clone();
    // First all but the last, and then halves of the rest.
    let mut size = laps_of(&case).len().saturating_sub(1);
    while size > 0 {
        let mut start = 0;
        loop {
            let laps = laps_of(&case);
            let left_out = &laps[start.min(laps.len())..(start + size).min(laps.len())];
            if left_out.is_empty() || left_out.len() == laps.len() {
                break;
            }
            match fails(&case.within(|lap| !left_out.contains(&lap)))? {
                Some(fewer) => case = fewer,
                None => start += size,
            }
        }
        size = if size == 1 { 0 } else { size.div_ceil(2) };
    }
    Ok(case)
}
