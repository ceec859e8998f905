//! The line that repeats a run of the sweep.

use crate::model::secrets::Secrets;
use crate::model::wording::joined;
use crate::sweep::host::Flag;

/// The flags that say which runs are made and how they are told, and whether each has a value.
const OF_THE_WHOLE: [(&str, bool); 11] = [
    ("--depth", true),
    ("--budget", true),
    ("--shard", true),
    ("--junit", true),
    ("--fail-fast", false),
    ("--jobs", true),
    ("--max-runs", true),
    ("--trace", true),
    ("--json", false),
    ("--only", true),
    ("--accept", true),
];
/// The others that `run` does not take.
const OF_THE_PLAN: [(&str, bool); 3] = [("--try", true), ("--stall", true), ("--crash", false)];

pub(super) fn run_line(added: &[Flag], secrets: &Secrets) -> String {
    let replaced = added.iter().filter(|(flag, _)| *flag == "--timeout");
    let dropped = replaced.map(|(flag, _)| (*flag, true)).chain(OF_THE_PLAN);
    format!(
        "klamm run {}",
        arguments(&Vec::from_iter(dropped), added, secrets)
    )
}

/// Where a file holds the rest, or the run has laps.
pub(super) fn sweep_line(run: &str, secrets: &Secrets) -> String {
    format!(
        "klamm sweep {}",
        arguments(&[], &[("--only", Some(run.into()))], secrets)
    )
}

/// Starts from the sweep's own, so that no flag can be forgotten.
fn arguments(dropped: &[(&str, bool)], added: &[Flag], secrets: &Secrets) -> String {
    let given = std::env::args_os().skip(2);
    let mut given = given.map(|word| word.to_string_lossy().into_owned());
    let mut words = Vec::new();
    while let Some(word) = given.next().filter(|word| word != "--") {
        let name = word.split('=').next();
        match dropped
            .iter()
            .chain(&OF_THE_WHOLE)
            .find(|(flag, _)| name == Some(flag))
        {
            Some((flag, true)) if word == *flag => drop(given.next()),
            Some(_) => {}
            None => words.push(word),
        }
    }
    for (flag, value) in added {
        match value {
            // A topic's name may start with a hyphen.
            Some(value) if value.starts_with('-') => words.push(format!("{flag}={value}")),
            _ => words.extend([flag.to_string()].into_iter().chain(value.clone())),
        }
    }
    let command = Vec::from_iter(given);
    words.extend((!command.is_empty()).then(|| "--".into()));
    joined(
        words.iter().chain(&command).map(|word| secrets.quote(word)),
        " ",
    )
}
