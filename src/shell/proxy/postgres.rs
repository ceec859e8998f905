//! Names the statements that a PostgreSQL client executes. The crates for its protocol read only the server's side.

use std::collections::HashMap;

use crate::model::records::parts::hash;
use crate::model::wording::joined;

/// So much of a message is looked at.
const HEAD_BYTES: usize = 1024;
/// So many prepared statements of one connection are remembered.
const STATEMENTS: usize = 10_000;
const KEYWORDS: [&str; 12] = [
    "SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "WITH", "COPY", "CALL", "LOCK", "CREATE",
    "ALTER", "DROP",
];
/// These say nothing more.
const OF_A_TRANSACTION: [&str; 5] = ["COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE"];
/// These concern only their connection, or are part of the statement that follows.
const NO_CALLS: [&str; 8] = [
    "",
    "BEGIN",
    "START",
    "SET",
    "SHOW",
    "RESET",
    "DISCARD",
    "DEALLOCATE",
];
const OTHER: &str = "SQL";
/// The first half of a version, and of the codes that ask for encryption or cancel a statement.
const VERSION: [u8; 2] = [0, 3];
const SPECIAL: [u8; 2] = [0x04, 0xd2];

/// `None` if it is no call.
type CallName = Option<String>;

#[derive(Default)]
pub(super) struct Frontend {
    /// Before that, messages have no tag.
    has_started: bool,
    /// The beginning of the message that is being read.
    head: Vec<u8>,
    /// How much of the last one is still to come.
    rest: usize,
    prepared: HashMap<u64, CallName>,
    bound: CallName,
    /// What the next Sync commits.
    executed: CallName,
    /// The table that the next COMMIT is for.
    written: Option<String>,
}

impl Frontend {
    pub(super) fn begins_with(bytes: &[u8]) -> bool {
        matches!(*bytes, [0, 0, _, _, a, b, _, _, ..] if [a, b] == VERSION || [a, b] == SPECIAL)
    }

    /// Gives the first call among these bytes, or `None` if they are not of this protocol, as when TLS has begun.
    pub(super) fn read(&mut self, mut bytes: &[u8]) -> Option<CallName> {
        let mut first = None;
        loop {
            let skipped = self.rest.min(bytes.len());
            (self.rest, bytes) = (self.rest - skipped, &bytes[skipped..]);
            if !self.fill(if self.has_started { 5 } else { 8 }, &mut bytes) {
                return Some(first);
            }
            let tag = usize::from(self.has_started);
            let size = tag + u32::from_be_bytes(*self.head[tag..].first_chunk()?) as usize;
            if size < self.head.len() || !self.has_started && !Self::begins_with(&self.head) {
                return None;
            }
            if !self.fill(size.min(HEAD_BYTES), &mut bytes) {
                return Some(first);
            }
            let head = std::mem::take(&mut self.head);
            self.rest = size - head.len();
            match self.has_started {
                true => first = first.or(self.take(head[0], &head[5..])),
                false => self.has_started = head[4..6] == VERSION,
            }
        }
    }

    /// Gives whether the head has that size now.
    fn fill(&mut self, size: usize, bytes: &mut &[u8]) -> bool {
        let (more, rest) = bytes.split_at(size.saturating_sub(self.head.len()).min(bytes.len()));
        self.head.extend(more);
        *bytes = rest;
        self.head.len() >= size
    }

    fn take(&mut self, tag: u8, body: &[u8]) -> CallName {
        let mut strings = body.split(|byte| *byte == 0);
        let [first, second] = [(); 2].map(|()| strings.next().unwrap_or_default());
        match tag {
            b'Q' => return self.execute(name(first)),
            b'P' if self.prepared.len() < STATEMENTS || first.is_empty() => {
                self.prepared.insert(hash(first), name(second));
            }
            b'B' => {
                self.bound = self
                    .prepared
                    .get(&hash(second))
                    .map_or(Some(OTHER.into()), Clone::clone)
            }
            b'E' => {
                let name = self.execute(self.bound.clone());
                self.executed = name.clone().or(self.executed.take());
                return name;
            }
            b'S' => return self.executed.take(),
            b'c' => return Some("COPY :done".into()),
            _ => {}
        }
        None
    }

    /// A COMMIT is named after the last write, which tells it from those of a poll.
    fn execute(&mut self, name: CallName) -> CallName {
        let mut name = name?;
        match name.split_once(' ') {
            Some((keyword, table)) if keyword != "SELECT" => self.written = Some(table.into()),
            None if name == "ROLLBACK" => self.written = None,
            None if name == "COMMIT" => {
                name = format!(
                    "COMMIT {}",
                    self.written.take().as_deref().unwrap_or(":read")
                )
            }
            _ => {}
        }
        Some(name)
    }
}

/// Of a long one, only the beginning is known.
fn name(text: &[u8]) -> CallName {
    let may_be_cut = text.len() > HEAD_BYTES / 2;
    first_call(&String::from_utf8_lossy(text).to_ascii_uppercase())
        .or(may_be_cut.then(|| OTHER.into()))
}

fn first_call(mut rest: &str) -> CallName {
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '(');
        let word = rest.split(|c: char| !c.is_ascii_alphabetic()).next()?;
        let mut is_quoted = false;
        let ends_it = |c: char| {
            is_quoted ^= c == '\'';
            c == ';' && !is_quoted
        };
        (_, rest) = match word {
            _ if rest.starts_with("--") => rest.split_once('\n')?,
            _ if rest.starts_with("/*") => rest.split_once("*/")?,
            _ if rest.trim_end_matches([';', ' ', '\n']) == "SELECT 1" => return None,
            _ if NO_CALLS.contains(&word) => rest.split_once(ends_it)?,
            _ if OF_A_TRANSACTION.contains(&word) => return Some(word.into()),
            _ if KEYWORDS.contains(&word) => return Some(full_name(word, rest)),
            _ => return Some(OTHER.into()),
        };
    }
}

/// Its keyword and its table. A SELECT, or one without a table, also gets a number for its wording. That tells it from
/// a poll, and keeps its name from being the beginning of another, which a rule would select too.
fn full_name(keyword: &str, statement: &str) -> String {
    // No value is read, since this ends where a text could begin.
    let ends = ["'", ";", "$$", "--", "/*"]
        .into_iter()
        .filter_map(|it| statement.find(it));
    let words = statement[..ends.min().unwrap_or(statement.len())]
        .split(|c: char| c.is_whitespace() || "(),".contains(c))
        .filter(|it| !it.is_empty());
    let table = table(words.clone());
    let number = (keyword == "SELECT" || table.is_none()).then(|| {
        let steady = words.filter(|it| !it.contains(|c: char| c.is_ascii_digit()));
        // People keep names in --accept, so this must not change with the compiler.
        format!(
            "{:04}",
            crc_fast::crc32_iscsi(joined(steady, " ").as_bytes()) % 10_000
        )
    });
    joined([keyword.into()].into_iter().chain(table).chain(number), " ")
}

/// Without its schema.
fn table<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<String> {
    words.find(|it| ["FROM", "INTO", "UPDATE"].contains(it))?;
    let name = words.next()?.rsplit('.').next()?.trim_matches('"');
    // One with a digit may differ from run to run.
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    (is_plain && (1..64).contains(&name.len())).then(|| name.to_ascii_lowercase())
}
