//! The passwords that klamm was given, and where they stand in the user's own text.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::quoting::quote;

/// A shorter one, such as `test`, counts only as a whole word. It would otherwise be found in `pytest`.
const DISTINCT_BYTES: usize = 6;
const MASK: &str = "***";

/// In the order in which they were given.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<[String]>);

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(secrets: I) -> Self {
        Self(secrets.into_iter().collect())
    }
}

impl Secrets {
    /// Each place with its secret's number, from 1. Of two that begin together, the longer comes first.
    fn places(&self, text: &str) -> Vec<(Range<usize>, usize)> {
        let is_of_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut places = Vec::new();
        for (number, secret) in (1..).zip(&*self.0).filter(|(_, it)| !it.is_empty()) {
            for (start, _) in text.match_indices(secret) {
                let end = start + secret.len();
                let is_inside =
                    text[..start].ends_with(is_of_word) || text[end..].starts_with(is_of_word);
                if secret.len() >= DISTINCT_BYTES || !is_inside {
                    places.push((start..end, number));
                }
            }
        }
        places.sort_by_key(|(place, _)| (place.start, Reverse(place.end)));
        places
    }

    /// `plain` is given the text between the secrets, and `hidden` their numbers.
    fn rewrite(
        &self,
        text: &str,
        plain: impl Fn(&str) -> String,
        hidden: impl Fn(usize) -> String,
    ) -> String {
        let (mut written, mut done) = (String::new(), 0);
        for (place, number) in self.places(text) {
            if place.start > done {
                written += &plain(&text[done..place.start]);
            }
            if place.start >= done {
                written += &hidden(number);
                done = place.end;
            }
        }
        if done < text.len() || text.is_empty() {
            written += &plain(&text[done..]);
        }
        written
    }

    /// All that klamm keeps of a user's command, output or records goes through this.
    pub(crate) fn mask(&self, text: &str) -> String {
        self.rewrite(text, str::to_owned, |_| MASK.into())
    }

    /// One word for a shell, which takes each password from a variable, and fails while that is unset.
    #[cfg_attr(not(all(unix, feature = "cli")), allow(dead_code))]
    pub(crate) fn quote(&self, word: &str) -> String {
        let variable = |number| format!(r#""${{PASSWORD_{number}:?}}""#);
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
