//! The case language, which tests/conformance/README.md describes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::str::FromStr;

/// One choice from each `each` line: the defaults of every step in one run of a case.
pub type Variant = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Case {
    pub name: String,
    pub axes: Vec<(String, Vec<String>)>,
    pub steps: Vec<String>,
}

impl Case {
    /// `each` lines before the first case apply to all that have none for the same key.
    pub fn parse_all(text: &str) -> Vec<Self> {
        let mut cases = vec![Self::default()];
        for line in text.lines().map(str::trim) {
            if let Some(name) = line.strip_prefix("== ") {
                let axes = cases[0].axes.clone();
                cases.push(Self {
                    name: name.to_owned(),
                    axes,
                    steps: Vec::new(),
                });
                continue;
            }
            let case = cases.last_mut().unwrap();
            if let Some(axes) = line.strip_prefix("each ") {
                for axis in axes.split(' ') {
                    let (key, values) = axis.split_once('=').expect("each KEY=VALUE,...");
                    case.axes.retain(|(other, _)| other != key);
                    case.axes.push((
                        key.to_owned(),
                        values.split(',').map(String::from).collect(),
                    ));
                }
            } else if !line.is_empty() && !line.starts_with('#') {
                case.steps.push(line.to_owned());
            }
        }
        cases.split_off(1)
    }

    pub fn variants(&self) -> Vec<Variant> {
        self.axes
            .iter()
            .fold(vec![Variant::new()], |variants, (key, values)| {
                let with = |variant: &Variant, value: &String| {
                    variant
                        .clone()
                        .into_iter()
                        .chain([(key.clone(), value.clone())])
                        .collect()
                };
                variants
                    .iter()
                    .flat_map(|old| values.iter().map(move |value| with(old, value)))
                    .collect()
            })
    }

    /// Each step with its answers, which name their variants only by the keys that matter.
    pub fn transcript(&self, runs: &[Vec<String>]) -> String {
        let variants = self.variants();
        let mut text = format!("== {}\n", self.name);
        for (index, step) in self.steps.iter().enumerate() {
            let answers = |keys: &[&String]| {
                let mut labels = BTreeMap::new();
                let mut grouped: Vec<(&String, Vec<String>)> = Vec::new();
                for (variant, run) in variants.iter().zip(runs) {
                    let label: Vec<_> = keys
                        .iter()
                        .map(|key| format!("{key}={}", variant[*key]))
                        .collect();
                    let answer = &run[index];
                    match labels.insert(label.clone(), answer) {
                        Some(other) if other != answer => return None,
                        Some(_) => {}
                        None => match grouped.iter_mut().find(|(other, _)| *other == answer) {
                            Some((_, labels)) => labels.push(label.join(" ")),
                            None => grouped.push((answer, vec![label.join(" ")])),
                        },
                    }
                }
                Some(grouped)
            };
            let mut keys: Vec<_> = self.axes.iter().map(|(key, _)| key).collect();
            for (key, _) in &self.axes {
                let fewer: Vec<_> = keys.iter().copied().filter(|other| *other != key).collect();
                if answers(&fewer).is_some() {
                    keys = fewer;
                }
            }
            text += &format!("{step}\n");
            for (answer, labels) in answers(&keys).expect("all keys tell the variants apart") {
                let label = if keys.is_empty() {
                    String::new()
                } else {
                    format!("({}) ", labels.join(", "))
                };
                text += &format!("    {label}{answer}\n");
            }
        }
        text
    }
}

/// `verb word... key=value... +flag...`
pub struct Step {
    pub verb: String,
    pub words: Vec<String>,
    arguments: Variant,
    unread: RefCell<BTreeSet<String>>,
    /// Which of `a|b|c` an argument means just now: one for each partition or name in `words`.
    position: Cell<usize>,
}

impl Step {
    pub fn parse(line: &str, variant: &Variant) -> Self {
        let mut words = Vec::new();
        let mut arguments = Variant::new();
        for token in shlex::split(line).expect("balanced quotes") {
            match token
                .split_once('=')
                .or(token.strip_prefix('+').map(|flag| (flag, "true")))
            {
                Some((key, value)) => drop(arguments.insert(key.to_owned(), value.to_owned())),
                None => words.push(token),
            }
        }
        Self {
            verb: words.remove(0),
            words,
            unread: RefCell::new(arguments.keys().cloned().collect()),
            arguments: variant.clone().into_iter().chain(arguments).collect(),
            position: Cell::new(0),
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.unread.borrow_mut().remove(key);
        let value = self
            .arguments
            .get(key)?
            .split('|')
            .take(self.position.get() + 1)
            .last();
        value.filter(|value| *value != "_")
    }

    pub fn or<T: FromStr<Err: Debug>>(&self, key: &str, default: T) -> T {
        self.get(key)
            .map_or(default, |value| value.parse().expect(key))
    }

    pub fn flag(&self, key: &str) -> bool {
        self.or(key, false)
    }

    pub fn list<T: FromStr<Err: Debug>>(&self, key: &str) -> Option<Vec<T>> {
        let items = self.get(key)?.split(',').filter(|item| !item.is_empty());
        Some(items.map(|item| item.parse().expect(key)).collect())
    }

    /// `null` is none, and `x*100` is that many letters.
    pub fn text(&self, key: &str, default: &str) -> Option<String> {
        expand(self.get(key).unwrap_or(default))
    }

    /// The arguments with a dot in their key.
    pub fn configs(&self) -> Vec<(&str, Option<String>)> {
        let keys = self.arguments.keys().filter(|key| key.contains('.'));
        keys.map(|key| (key.as_str(), self.text(key, ""))).collect()
    }

    pub fn each<T>(&self, mut build: impl FnMut(&str) -> T) -> Vec<T> {
        let built = self.words.iter().enumerate().map(|(position, word)| {
            self.position.set(position);
            build(word)
        });
        let built = built.collect();
        self.position.set(0);
        built
    }

    /// What `build` makes of each `topic/partition` word, grouped by topic.
    pub fn partitions<T>(&self, mut build: impl FnMut(&str, i32) -> T) -> Vec<(String, Vec<T>)> {
        let mut topics: Vec<(String, Vec<T>)> = Vec::new();
        for (position, word) in self
            .words
            .iter()
            .filter(|word| word.contains('/'))
            .enumerate()
        {
            let (topic, index) = word.split_once('/').unwrap();
            self.position.set(position);
            let built = build(word, index.parse().expect("a partition"));
            match topics.last_mut() {
                Some((last, partitions)) if last == topic => partitions.push(built),
                _ => topics.push((topic.to_owned(), vec![built])),
            }
        }
        self.position.set(0);
        topics
    }

    pub fn assert_all_read(&self) {
        let unread = self.unread.borrow();
        assert!(
            unread.is_empty(),
            "`{}` does not take {unread:?}",
            self.verb
        );
    }
}

pub fn expand(value: &str) -> Option<String> {
    let repeated = value
        .split_once('*')
        .and_then(|(text, times)| Some(text.repeat(times.parse().ok()?)));
    (value != "null").then(|| repeated.unwrap_or_else(|| value.to_owned()))
}
