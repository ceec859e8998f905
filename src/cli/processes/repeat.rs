//! The `klamm run` line that repeats a run of the sweep.

use crate::model::config::is_secret;
use crate::model::quoting::{command_line, quote};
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
pub(super) fn run_line(added: &[Flag]) -> String {
    let given = std::env::args_os().skip(2);
    let mut given = given.map(|word| word.to_string_lossy().into_owned());
    let mut words = vec!["klamm".to_owned(), "run".to_owned()];
    while let Some(word) = given.next().filter(|word| word != "--") {
        let name = word.split('=').next();
        match DROPPED.iter().find(|(flag, _)| name == Some(flag)) {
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
    let mut line = without_passwords(&words);
    let command = Vec::from_iter(given);
    if !command.is_empty() {
        line += &format!(" -- {}", command_line(&command));
    }
    line
}

/// The line ends up in logs and pages, so it takes each password from a variable, and fails while that is unset.
fn without_passwords(words: &[String]) -> String {
    let mut passwords = 0;
    let mut earlier = "";
    let hide = |word| {
        let Some(start) = password_start(std::mem::replace(&mut earlier, word), word) else {
            return quote(word).into_owned();
        };
        passwords += 1;
        format!(r#"{}"${{PASSWORD_{passwords}:?}}""#, quote(&word[..start]))
    };
    Vec::from_iter(words.iter().map(String::as_str).map(hide)).join(" ")
}

fn password_start(earlier: &str, word: &str) -> Option<usize> {
    let (flag, value) = match word.split_once('=') {
        Some((flag @ ("--user" | "--set"), value)) => (flag, value),
        _ => (earlier, word),
    };
    let (_, password) = match flag {
        "--user" => value.split_once(':')?,
        "--set" => value.split_once('=').filter(|(name, _)| is_secret(name))?,
        _ => return None,
    };
    Some(word.len() - password.len())
}
