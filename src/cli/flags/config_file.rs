//! `klamm.toml`: the flags of `run` and `sweep`, as keys. It is turned into flags, so each is defined only once.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::OsStringValueParser;
use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::de::{DeTable, DeValue};

use crate::model::error::Error;
use crate::model::spelling;

const DEFAULT: &str = "klamm.toml";
const SUBCOMMANDS: [&str; 2] = ["run", "sweep"];
/// The key of the words after `--`.
const COMMAND: &str = "command";

/// The command line, with what a file adds to it.
pub(in crate::cli) struct Expanded {
    pub words: Vec<OsString>,
    /// Each flag that came from the file, and from where in it.
    origins: Vec<(String, String)>,
}

fn key_of(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(COMMAND)
}

impl Expanded {
    pub(in crate::cli) fn of(klamm: fn() -> Command, words: Vec<OsString>) -> Result<Self, Error> {
        let mut expanded = Self {
            words,
            origins: Vec::new(),
        };
        let name = expanded
            .words
            .get(1)
            .filter(|word| SUBCOMMANDS.iter().any(|it| word == it));
        let Some(name) = name else {
            return Ok(expanded);
        };
        let mut klamm = klamm();
        // Until then a subcommand has no flags.
        klamm.build();
        let own = klamm.find_subcommand(name).expect("it is a subcommand");
        // No value is looked at yet: an --input may be a pipe, which can be read only once.
        let unread =
            own.clone()
                .ignore_errors(true)
                .mut_args(|arg| match arg.get_action().takes_values() {
                    true => arg.value_parser(OsStringValueParser::new()),
                    false => arg,
                });
        let Ok(line) = unread.try_get_matches_from(&expanded.words[1..]) else {
            return Ok(expanded);
        };
        let given = own.get_arguments().filter(|arg| {
            line.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
        });
        let given = Vec::from_iter(given.map(key_of));
        let mut flags = Vec::new();
        let path = match line.get_one::<OsString>("config") {
            Some(path) => PathBuf::from(path),
            None if given.contains(&COMMAND)
                || given.contains(&"service")
                || !Path::new(DEFAULT).exists() =>
            {
                return Ok(expanded);
            }
            None => {
                flags.push(format!("--config={DEFAULT}"));
                DEFAULT.into()
            }
        };
        let text = std::fs::read_to_string(&path);
        let text =
            text.map_err(|error| Error::io(format!("cannot read {}: {error}", path.display())))?;
        let place = |at: usize| {
            format!(
                "{}, line {}",
                path.display(),
                text[..at].matches('\n').count() + 1
            )
        };
        // The error's own text quotes its line, which may hold a password.
        let table = DeTable::parse(&text).map_err(|error| {
            Error::invalid(format!(
                "{}: {}",
                place(error.span().map_or(0, |it| it.start)),
                error.message()
            ))
        })?;
        let all = SUBCOMMANDS
            .iter()
            .flat_map(|name| klamm.find_subcommand(name))
            .flat_map(Command::get_arguments);
        let known = Vec::from_iter(
            all.map(key_of)
                .filter(|key| !["config", "help"].contains(key)),
        );
        let mut entries = Vec::from_iter(table.get_ref());
        entries.sort_by_key(|(key, _)| key.span().start);
        for (key, value) in entries {
            let place = place(key.span().start);
            let refuse = |why| Error::invalid(format!("{place}: {why}"));
            let key = spelling::choose("key", key.get_ref(), &known)
                .map_err(|it| refuse(it.to_string()))?;
            // One file serves both subcommands.
            let Some(arg) = own
                .get_arguments()
                .find(|arg| key_of(arg) == key && !given.contains(&key))
            else {
                continue;
            };
            // After a heading such as [output], TOML takes all the keys that follow for its own.
            if let DeValue::Table(table) = value.get_ref()
                && text[value.span().start..].starts_with('[')
                && let Some(stray) = stray_key(table, &known)
            {
                return Err(refuse(format!(
                    "{stray} is a flag's name, but stands under [{key}]: move it above the first [heading], or \
                     write {key}.{stray} there"
                )));
            }
            let added =
                words_of(arg, value.get_ref()).map_err(|why| refuse(format!("{key} {why}")))?;
            match key {
                COMMAND => expanded.words.extend(added.into_iter().map(OsString::from)),
                _ => flags.extend(added),
            }
            expanded.origins.push((format!("--{key}"), place));
        }
        expanded
            .words
            .splice(2..2, flags.into_iter().map(OsString::from));
        Ok(expanded)
    }

    /// Where the file has the flag that this error is about.
    pub(in crate::cli) fn origin(&self, error: &clap::Error) -> Option<&str> {
        let ContextValue::String(culprit) = error.get(ContextKind::InvalidArg)? else {
            return None;
        };
        let own = self
            .origins
            .iter()
            .find(|(flag, _)| culprit.split(' ').next() == Some(flag));
        own.map(|(_, place)| place.as_str())
    }
}

/// The first key is surely meant for its heading.
fn stray_key<'a>(table: &'a DeTable<'_>, flags: &[&str]) -> Option<&'a str> {
    let mut keys = Vec::from_iter(table.keys());
    keys.sort_by_key(|key| key.span().start);
    let mut later = keys.into_iter().skip(1).map(|key| &**key.get_ref());
    later.find(|key| flags.contains(key))
}

/// The error goes on from the key.
fn words_of(arg: &Arg, value: &DeValue<'_>) -> Result<Vec<String>, String> {
    let key = key_of(arg);
    match (value, arg.get_action()) {
        (DeValue::Array(_), _) if key == COMMAND => {
            Ok([vec!["--".into()], values("", '=', value)?].concat())
        }
        _ if key == COMMAND => Err(r#"takes a list of words, such as ["python", "app.py"]"#.into()),
        (DeValue::Boolean(is_on), ArgAction::SetTrue) => {
            Ok(Vec::from_iter(is_on.then(|| format!("--{key}"))))
        }
        (_, ArgAction::SetTrue) => Err("takes true or false".into()),
        (DeValue::Array(_) | DeValue::Table(_), ArgAction::Set) => Err("takes one value".into()),
        _ => {
            let mut forms = arg.get_value_names().into_iter().flatten();
            let link = if forms.any(|it| it.contains('=')) {
                '='
            } else {
                ':'
            };
            values(&format!("--{key}="), link, value)
        }
    }
}

/// A list gives each of its items, and a table each entry as its name, the `link` and its value.
fn values(prefix: &str, link: char, value: &DeValue<'_>) -> Result<Vec<String>, String> {
    let text = match value {
        DeValue::Array(items) => {
            let each = items.iter().map(|it| values(prefix, link, it.get_ref()));
            return each.collect::<Result<Vec<_>, _>>().map(|it| it.concat());
        }
        DeValue::Table(table) => {
            let each = table.iter().map(|(name, it)| {
                // A name with dots, as of a config, is read as tables within tables.
                let mark = if it.get_ref().is_table() { '.' } else { link };
                values(
                    &format!("{prefix}{}{mark}", name.get_ref()),
                    link,
                    it.get_ref(),
                )
            });
            return each.collect::<Result<Vec<_>, _>>().map(|it| it.concat());
        }
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(_) => return Err("takes no date".into()),
    };
    Ok(vec![format!("{prefix}{text}")])
}
