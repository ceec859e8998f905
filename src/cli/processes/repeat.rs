//! The `klamm run` line that repeats a run of the sweep.

use crate::model::secrets::Secrets;
use crate::model::wording::joined;
use crate::sweep::host::Flag;

/// The flags that `run` does not take, or that would overwrite a file, and whether each has a value.
const DROPPED: [(&str, bool); 12] = [
    ("--depth", true),
    ("--budget", true),
    ("--shard", true),
    ("--junit", true),
    ("--fail-fast", false),
    ("--try", true),
    ("--jobs", true),
    ("--max-runs", true),
    ("--stall", true),
    ("--trace", true),
    ("--crash", false),
    ("--json", false),
];

/// Starts from the sweep's own arguments, so that no flag can be forgotten.
pub(super) fn run_line(added: &[Flag], secrets: &Secrets) -> String {
    let given = std::env::args_os().skip(2);
    let mut given = given.map(|word| word.to_string_lossy().into_owned());
    let mut words = Vec::new();
    let replaced = added.iter().filter(|(flag, _)| *flag == "--timeout");
    let dropped = Vec::from_iter(replaced.map(|(flag, _)| (*flag, true)).chain(DROPPED));
    while let Some(word) = given.next().filter(|word| word != "--") {
        let name = word.split('=').next();
        match dropped.iter().find(|(flag, _)| name == Some(flag)) {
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
    let words = words.iter().chain(&command).map(|word| secrets.quote(word));
    format!("klamm run {}", joined(words, " "))
}
