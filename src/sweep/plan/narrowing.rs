//! The fewest of a run's faults that fail.

use super::Case;

/// Tries ever fewer of its laps' faults, until none can be left out. If they fail, `fails` gives those that had come.
pub(in crate::sweep) fn narrow<E>(
    case: &Case,
    mut fails: impl FnMut(&Case) -> Result<Option<Case>, E>,
) -> Result<(), E> {
    let mut case = case.clone();
    // First all but the last, and then halves of the rest.
    let mut size = case.laps().len().saturating_sub(1);
    while size > 0 {
        let mut start = 0;
        loop {
            let laps = case.laps();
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
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::plan::choice::Choice;

    #[test]
    fn only_the_faults_that_fail_together_are_left() {
        let names = Vec::from_iter((1..=16).map(|lap| format!("EndTxn #1 in lap {lap}, refused")));
        let case = Case::named(&names.join("; then "), &Choice::default()).unwrap();
        assert_eq!(case.to_string(), names.join("; then "));
        for (culprits, most_runs) in [
            (&[15][..], 1),
            (&[14], 8),
            (&[2, 15], 16),
            (&[0, 7, 15], 24),
        ] {
            let (mut runs, mut fewest) = (0, Vec::new());
            let outcome = narrow(&case, |fewer| {
                runs += 1;
                let fails = culprits.iter().all(|lap| fewer.laps().contains(lap));
                if fails {
                    fewest = fewer.laps();
                }
                Ok::<_, ()>(fails.then(|| fewer.clone()))
            });
            assert_eq!((outcome, &*fewest), (Ok(()), culprits));
            assert!(runs <= most_runs, "{culprits:?}: {runs}");
        }
    }
}
