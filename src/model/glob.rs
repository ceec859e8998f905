//! Names with wildcards.

use regex_lite::{Regex, escape};

/// `*` stands for any run of characters, and `?` for one. Neither can be escaped, and no topic has one in its name.
pub(crate) fn matches(glob: &str, name: &str) -> bool {
    let pattern = escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?s)^{pattern}$")).is_ok_and(|it| it.is_match(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_whole_names() {
        for glob in ["*", "orders-1", "orders-?", "o*s-*", "*orders*1*"] {
            assert!(matches(glob, "orders-1"), "{glob}");
        }
        for glob in ["", "orders", "rders-1", "orders-1?", "*2", "?"] {
            assert!(!matches(glob, "orders-1"), "{glob}");
        }
        assert!(matches(r"a.(\*)?", "a.(\\\n)é") && !matches("a.b", "a-b"));
    }
}
