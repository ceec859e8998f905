//! Topics whose names vary from run to run, and the globs that stand for them.

use std::collections::BTreeSet;

use crate::model::glob::matches;

/// The whole words with which two names begin and end alike, round a `*`.
/// A word with a digit may be alike by chance, as the first part of a time is.
fn common_glob(a: &str, b: &str) -> String {
    fn words(name: &str) -> Vec<&str> {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric();
        let chunks = name.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
        chunks.flat_map(str::from_utf8).collect()
    }
    let is_steady = |(a, b): &(&&str, &&str)| a == b && !a.contains(|c: char| c.is_ascii_digit());
    let a = words(a);
    let b = words(b);
    let head = a.iter().zip(&b).take_while(is_steady).count();
    let tails = a[head..].iter().rev().zip(b[head..].iter().rev());
    let tail = tails.take_while(is_steady).count();
    let mut start = a[..head].concat();
    // A second hyphen may be the sign of a random number.
    if start.ends_with('-') && !start[..start.len() - 1].ends_with(char::is_alphanumeric) {
        start.pop();
    }
    format!("{start}*{}", a[a.len() - tail..].concat())
}

/// What each topic is called in every run: its own name, or a glob.
#[derive(Clone, Default)]
pub(super) struct TopicNames {
    steady: BTreeSet<String>,
    globs: BTreeSet<String>,
}

impl TopicNames {
    pub(super) fn of(topics: BTreeSet<String>) -> Self {
        Self {
            steady: topics,
            globs: BTreeSet::new(),
        }
    }

    /// Takes the topics of another run. One that has gone, while a new one has come, is taken to have been renamed.
    pub(super) fn learn(&mut self, topics: &BTreeSet<String>) {
        let new = Vec::from_iter(topics.difference(&self.steady).cloned());
        let is_gone = |name: &&String| !topics.iter().any(|topic| matches(name, topic));
        for gone in Vec::from_iter(self.iter().filter(is_gone).cloned()) {
            let globs = new.iter().map(|name| common_glob(&gone, name));
            if let Some(glob) = globs.max_by_key(String::len) {
                self.steady.remove(&gone);
                self.globs.remove(&gone);
                self.globs.insert(glob);
            }
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &String> {
        self.steady.union(&self.globs)
    }

    pub(super) fn name_for<'a>(&'a self, topic: &'a str) -> &'a str {
        let globs = self.globs.iter().filter(|glob| matches(glob, topic));
        let glob = globs.max_by_key(|glob| glob.len());
        glob.filter(|_| !self.steady.contains(topic))
            .map_or(topic, String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_keeps_only_what_cannot_be_alike_by_chance() {
        for (a, b, glob) in [
            ("orders-3f2a-4b1c", "orders-3f9e-4d0a", "orders-*"),
            ("test_1798200001", "test_1798200002", "test_*"),
            ("orders-2026-12-25-a", "orders-2026-12-25-b", "orders-*"),
            (
                "app-7c1-counts-changelog",
                "app-e02-counts-changelog",
                "app-*-counts-changelog",
            ),
            ("orders--17", "orders--4", "orders-*"),
            ("orders-x-*", "orders-y-4", "orders-*"),
            ("tmpab", "tmpac", "*"),
            ("a-b", "a-x-b", "a-*b"),
        ] {
            assert_eq!(common_glob(a, b), glob);
            assert!(matches(glob, a) && matches(glob, b));
        }
    }
}
