//! The source keeps to the borders of ARCHITECTURE.md.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// In order: each may use only those before it. With each, what it must never mention.
const FOLDERS: [(&str, &[&[&str]]); 8] = [
    ("model", &[MACHINE, PROCESSES, WIRE]),
    ("registry", &[MACHINE, PROCESSES, WIRE]),
    ("observe", &[MACHINE, PROCESSES, WIRE]),
    ("broker", &[MACHINE, PROCESSES]),
    ("shell", &[PROCESSES, WIRE, &["engine."]]),
    ("sweep", &[PROCESSES, WIRE, &["tokio", "tracing::"]]),
    ("harness", &[WIRE, &["clap", "tokio", "std::process"]]),
    ("cli", &[WIRE, &["crate::broker"]]),
];
const MACHINE: &[&str] = &[
    "tokio",
    "tracing::",
    "std::net",
    "std::fs",
    "std::thread",
    "Instant",
    "SystemTime",
];
const PROCESSES: &[&str] = &["clap", "rustix", "libc", "std::env", "std::process"];
const WIRE: &[&str] = &["kafka_protocol"];

struct Source {
    /// As in `broker::log::store`.
    module: String,
    /// The module that `super` means.
    parent: String,
    text: String,
}

impl Source {
    /// Without comments and unit tests.
    fn code(&self) -> String {
        let is_test = |name| ["tests", "properties"].contains(&name);
        if self.module.split("::").any(is_test) {
            return String::new();
        }
        let product = self.text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = product
            .lines()
            .filter(|line| !line.trim().starts_with("//"));
        code.collect::<Vec<_>>().join("\n")
    }

    /// The paths that begin with `crate` or `super`, from the crate's root. A list in braces stays unread.
    fn paths(&self) -> Vec<String> {
        let code = self.code();
        let path = Regex::new(r"\b(crate|super)::([\w:{]+)").unwrap();
        let absolute = |found: regex_lite::Captures| match &found[1] {
            "crate" => found[2].to_owned(),
            _ => format!("{}::{}", self.parent, &found[2]),
        };
        path.captures_iter(&code).map(absolute).collect()
    }
}

fn sources(folder: &Path) -> Vec<Source> {
    let mut found = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(sources(&path));
        } else if let Some(name) = path.to_str().unwrap().strip_suffix(".rs") {
            let module = name["src/".len()..]
                .trim_end_matches("/mod")
                .replace('/', "::");
            found.push(Source {
                parent: module.rsplit_once("::").unwrap_or_default().0.into(),
                module,
                text: std::fs::read_to_string(&path).unwrap(),
            });
        }
    }
    found
}

#[test]
fn each_folder_uses_only_those_above_it_and_imports_from_where_a_thing_lives() {
    let mut breaches = Vec::new();
    for (rank, (folder, forbidden)) in FOLDERS.iter().enumerate() {
        let allowed = |path: &&String| {
            FOLDERS[..=rank]
                .iter()
                .any(|(name, _)| path.starts_with(name))
        };
        for source in sources(&Path::new("src").join(folder)) {
            let code = source.code();
            let paths = source.paths();
            let words = forbidden
                .concat()
                .into_iter()
                .filter(|word| code.contains(word));
            let strays = paths
                .iter()
                .filter(|path| !allowed(path))
                .map(String::as_str);
            breaches.extend(
                strays
                    .chain(words)
                    .map(|what| format!("{}: {what}", source.module)),
            );
        }
    }
    // That only asks for pages ahead of their use, and learns nothing from the machine.
    assert_eq!(breaches, ["broker::log::chunk: libc"]);
}

/// So that a verdict, and the end of a run, can be tested with neither a process nor a clock.
#[test]
fn the_folders_of_the_sweep_keep_to_their_jobs() {
    let impure = [MACHINE, &["crate::shell", "Mutex", "sweep::host"]].concat();
    for (folder, others) in [
        ("plan", ["judge", "summary"]),
        ("run", ["judge", "summary"]),
        ("judge", ["plan", "summary"]),
        ("summary", ["context", "trials"]),
    ] {
        for source in sources(&Path::new("src/sweep").join(folder)) {
            let (code, paths) = (source.code(), source.paths());
            for word in &impure {
                assert!(!code.contains(word), "{}: {word}", source.module);
            }
            for other in others {
                let is_used = paths
                    .iter()
                    .any(|it| it.starts_with(&format!("sweep::{other}")));
                assert!(!is_used, "{}: {other}", source.module);
            }
        }
    }
}

#[test]
fn only_the_api_knows_the_wire() {
    for source in sources(Path::new("src/broker")) {
        let is_api = source.module.starts_with("broker::api");
        assert!(
            is_api || !source.code().contains(WIRE[0]),
            "{}",
            source.module
        );
    }
}

/// A module and its own parts may, since they are one thing in several files.
#[test]
fn no_two_files_import_each_other() {
    let sources = sources(Path::new("src"));
    let is_within =
        |path: &str, module: &str| format!("{path}::").starts_with(&format!("{module}::"));
    let mut imports = BTreeSet::new();
    for source in &sources {
        for path in source.paths() {
            let homes = sources.iter().filter(|home| is_within(&path, &home.module));
            let home = homes.map(|home| &home.module).max_by_key(|home| home.len());
            imports.extend(home.map(|home| (&source.module, home)));
        }
    }
    let cycles = imports
        .iter()
        .filter(|(a, b)| a < b && !is_within(b, a) && imports.contains(&(b, a)));
    let cycles = Vec::from_iter(cycles);
    assert!(cycles.is_empty(), "{cycles:?}");
}

#[test]
fn no_name_stands_for_two_types() {
    let declaration =
        Regex::new(r"(?m)^(?:pub\S* (?:\S+\) )?)?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut homes = BTreeMap::<String, Vec<String>>::new();
    for source in sources(Path::new("src")) {
        for name in declaration.captures_iter(&source.code()) {
            homes
                .entry(name[1].into())
                .or_default()
                .push(source.module.clone());
        }
    }
    homes.retain(|_, modules| modules.len() > 1);
    assert!(homes.is_empty(), "{homes:#?}");
}

/// rustfmt leaves a whole statement alone once a string or a macro in it is too long.
#[test]
fn no_line_is_over_120_columns() {
    let mut long = Vec::new();
    for source in sources(Path::new("src")) {
        let lines = (1..).zip(source.text.lines());
        let lines = lines.filter(|(_, line)| line.chars().count() > 120);
        long.extend(lines.map(|(number, _)| format!("{}:{number}", source.module)));
    }
    assert_eq!(long, [""; 0]);
}

#[test]
fn no_folder_has_more_than_20_files() {
    let (mut folders, mut crowded) = (vec![PathBuf::from("src")], Vec::new());
    while let Some(folder) = folders.pop() {
        let entries = folder.read_dir().unwrap().map(|it| it.unwrap().path());
        let (within, files): (Vec<_>, Vec<_>) = entries.partition(|path| path.is_dir());
        folders.extend(within);
        if files.len() > 20 {
            crowded.push(format!("{}: {}", folder.display(), files.len()));
        }
    }
    assert_eq!(crowded, [""; 0]);
}
