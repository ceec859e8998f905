//! The passwords that klamm was given, and where they stand in the user's own text.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::quoting::quote;

/// A shorter one, such as `test`, counts only as a whole word. It would otherwise be found in `pytest`.
const DISTINCT_BYTES: usize = 6;
const MASK: &str = "***";
/// How JSON, URLs, HTML, shells and klamm itself begin to write a character that they escape.
const ESCAPES: [char; 6] = ['\\', '%', '+', '&', '\'', '"'];
/// Enough for a surrogate pair that was escaped twice.
const ESCAPE_CHARS: usize = 16;
/// With fewer letters and digits, or before an earlier cut, it would be found everywhere.
const TELLING_CHARS: usize = 3;

/// How much of the start of `text` is `secret`, with any of its signs escaped, or cut short by an ellipsis.
fn disguised(text: &str, secret: &str) -> Option<usize> {
    let mut ends = BTreeSet::from([0]);
    for (seen, wanted) in secret.chars().enumerate() {
        let is_cut = |end: &&usize| seen >= TELLING_CHARS && text[**end..].starts_with('…');
        if let Some(end) = ends.iter().find(is_cut) {
            return Some(*end);
        }
        let after = |at: usize| {
            let rest = &text[at..];
            let most = match !wanted.is_ascii_alphanumeric() && rest.starts_with(ESCAPES) {
                true => ESCAPE_CHARS,
                false => rest.starts_with(wanted).into(),
            };
            let chars = rest.char_indices().take(most);
            chars.map(move |(index, c)| at + index + c.len_utf8())
        };
        ends = ends.into_iter().flat_map(after).collect();
        ends.first()?;
    }
    ends.first().copied()
}

/// In the order in which they became known. Its clones learn of later ones too.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Mutex<Vec<String>>>);

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(secrets: I) -> Self {
        Self(Arc::new(Vec::from_iter(secrets).into()))
    }
}

impl Secrets {
    fn all(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, secrets: Vec<String>) {
        let mut all = self.all();
        for secret in secrets {
            if !all.contains(&secret) {
                all.push(secret);
            }
        }
    }

    /// Each place with its secret's number, from 1. Of two that begin together, the longer comes first.
    fn places(&self, text: &str) -> Vec<(Range<usize>, usize)> {
        let is_of_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut places = Vec::new();
        for (number, secret) in (1..).zip(&*self.all()).filter(|(_, it)| !it.is_empty()) {
            let is_distinct = secret.len() >= DISTINCT_BYTES;
            let letters = secret.chars().filter(char::is_ascii_alphanumeric).count();
            let may_begin = |c: char| secret.starts_with(c) || ESCAPES.contains(&c);
            for (start, _) in text.match_indices(may_begin) {
                let rest = &text[start..];
                let length = match rest.strip_prefix(secret.as_str()) {
                    Some(after) => {
                        let is_inside =
                            text[..start].ends_with(is_of_word) || after.starts_with(is_of_word);
                        (is_distinct || !is_inside).then_some(secret.len())
                    }
                    None if is_distinct && letters > TELLING_CHARS => disguised(rest, secret),
                    None => None,
                };
                places.extend(length.map(|length| (start..start + length, number)));
            }
        }
        places.sort_by_key(|(place, _)| (place.start, Reverse(place.end)));
        places
    }

    /// `plain` is given the text between the secrets, and `hidden` each with its number.
    fn rewrite(
        &self,
        text: &str,
        plain: impl Fn(&str) -> String,
        hidden: impl Fn(&str, usize) -> String,
    ) -> String {
        let (mut written, mut done) = (String::new(), 0);
        for (place, number) in self.places(text) {
            if place.start > done {
                written += &plain(&text[done..place.start]);
            }
            if place.start >= done {
                written += &hidden(&text[place.clone()], number);
            }
            done = done.max(place.end);
        }
        if done < text.len() || text.is_empty() {
            written += &plain(&text[done..]);
        }
        written
    }

    /// All that klamm keeps of a user's command, output or records goes through this.
    pub(crate) fn mask(&self, text: &str) -> String {
        self.rewrite(text, str::to_owned, |_, _| MASK.into())
    }

    /// One word for a shell, which takes each password from a variable, and fails while that is unset.
    #[cfg_attr(not(all(unix, feature = "cli")), allow(dead_code))]
    pub(crate) fn quote(&self, word: &str) -> String {
        let variable = |form: &str, number: usize| {
            let suffix = if form == self.all()[number - 1] {
                ""
            } else {
                "_ESCAPED"
            };
            format!(r#""${{PASSWORD_{number}{suffix}:?}}""#)
        };
        self.rewrite(word, |plain| quote(plain).into(), variable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets() -> Secrets {
        Secrets::from_iter(["test", "", "sesame", "sesame too"].map(String::from))
    }

    #[test]
    fn a_password_is_masked_wherever_it_stands_and_a_short_one_as_a_word() {
        for (text, masked) in [
            ("mysql -psesame; sesame too", "mysql -p***; ***"),
            ("pytest test_a.py app:test", "pytest test_a.py app:***"),
            (
                "é{'password': 'test'}sesamesesame",
                "é{'password': '***'}******",
            ),
            ("", ""),
        ] {
            assert_eq!(secrets().mask(text), masked);
        }
    }

    #[test]
    fn it_is_known_however_it_was_escaped_or_cut() {
        let secrets = Secrets::from_iter([r#"Zq"9\ä 'x7"#.to_owned()]);
        for form in [
            r#"Zq\"9\\\u00e4 'x7"#,
            r#"Zq\\\"9\\\\\\u00e4 'x7"#,
            r#"Zq"9\\\xe4 \'x7"#,
            r#"Zq"9\ä '\''x7"#,
            "Zq%229%5C%C3%A4+%27x7",
            "Zq&quot;9\\ä &#39;x7",
        ] {
            assert_eq!(secrets.mask(&format!("a={form};b")), "a=***;b", "{form}");
            assert_eq!(secrets.quote(form), r#""${PASSWORD_1_ESCAPED:?}""#);
        }
        assert_eq!(secrets.mask(r#"Zq\"9\\\u0… Zq… Zq-9"#), "***… Zq… Zq-9");
    }

    #[test]
    fn a_shell_takes_each_from_its_variable() {
        for (word, quoted) in [
            ("app:test", r#"app:"${PASSWORD_1:?}""#),
            (
                "./app -p sesame too $X",
                r#"'./app -p '"${PASSWORD_4:?}"' $X'"#,
            ),
            ("sesame", r#""${PASSWORD_3:?}""#),
            ("", "''"),
        ] {
            assert_eq!(secrets().quote(word), quoted);
        }
    }
}
