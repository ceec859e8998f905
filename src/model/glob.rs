//! Names with wildcards.

use std::collections::BTreeSet;

/// `*` stands for any run of characters, and `?` for one. Neither can be escaped, and no topic has one in its name.
pub(crate) fn matches(glob: &str, name: &str) -> bool {
    // How much of the name the glob can have matched so far.
    let mut ends = BTreeSet::from([0]);
    for wanted in glob.bytes() {
        let fits = |end: &usize| {
            name.as_bytes()
                .get(*end)
                .is_some_and(|it| wanted == b'?' || wanted == *it)
        };
        ends = match (wanted, ends.first()) {
            (b'*', Some(&least)) => (least..=name.len()).collect(),
            _ => ends.into_iter().filter(fits).map(|end| end + 1).collect(),
        };
    }
    ends.contains(&name.len())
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
    }
}
