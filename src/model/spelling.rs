//! Matches the names that people type, and points a misspelt one to the nearest known.

use std::cmp::Reverse;
use std::fmt::Display;

use crate::model::error::Error;
use crate::model::wording::quoted;

fn plain(name: &str) -> String {
    name.trim().replace(['-', '_'], "").to_ascii_lowercase()
}

/// The one of `known` that `text` names, in any letter case, with or without `-` and `_`.
pub(crate) fn choose<T: Copy + Display>(what: &str, text: &str, known: &[T]) -> Result<T, Error> {
    let wanted = plain(text);
    let found = known.iter().find(|name| plain(&name.to_string()) == wanted);
    found.copied().ok_or_else(|| unknown(what, text, known))
}

pub(crate) fn unknown(
    what: &str,
    text: &str,
    known: impl IntoIterator<Item = impl Display>,
) -> Error {
    // Comparing costs the product of the lengths, and the text may be anything.
    let text: String = text.chars().take(80).collect();
    let wanted = plain(&text);
    let likeness = |name: &str| {
        let name = plain(name);
        strsim::normalized_damerau_levenshtein(&wanted, &name)
            + strsim::jaro_winkler(&wanted, &name)
    };
    // Only the few names that begin and end most like it get the costly comparison.
    let mut known: Vec<String> = known.into_iter().map(|name| name.to_string()).collect();
    known.sort_by_cached_key(|name| Reverse(shared_ends(name, &text)));
    known.truncate(8);
    let scored = known.iter().map(|name| (likeness(name), name));
    let unknown = format!("unknown {what} {}", quoted(&text));
    Error::invalid(match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => format!("{unknown}; did you mean {}?", quoted(nearest)),
        None => unknown,
    })
}

/// The length of their common prefix plus that of their common suffix, in any letter case.
fn shared_ends(left: &str, right: &str) -> usize {
    let same = |(a, b): &(u8, u8)| a.eq_ignore_ascii_case(b);
    let forwards = left.bytes().zip(right.bytes());
    let backwards = left.bytes().rev().zip(right.bytes().rev());
    forwards.take_while(same).count() + backwards.take_while(same).count()
}

/// Lets serde go through a type's `Display` and `FromStr`, so that a name has one definition.
macro_rules! as_string {
    ($type:ty) => {
        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $type {
            type Error = $crate::model::error::Error;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    };
}
pub(crate) use as_string;
