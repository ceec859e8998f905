//! Words as a shell must be given them.

use std::borrow::Cow;

use super::wording::joined;

pub(crate) fn command_line(words: &[impl AsRef<str>]) -> String {
    joined(words.iter().map(|word| quote(word.as_ref())), " ")
}

/// Quotes less than `shlex` does, and never with `"`, inside which an interactive shell expands `!`.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,=@+".contains(c);
    if word.chars().all(plain) && !word.is_empty() && !word.starts_with('=') {
        word.into()
    } else {
        format!("'{}'", String::from_iter(word.chars().map(within_quotes))).into()
    }
}

/// A client's id may hold characters that would steer the terminal on which the line is printed.
fn within_quotes(c: char) -> String {
    match c {
        '\'' => r"'\''".into(),
        _ if c == '\n' || c == '\t' || !c.is_control() => c.into(),
        _ => {
            let octal = joined(
                c.to_string().bytes().map(|byte| format!("\\{byte:03o}")),
                "",
            );
            format!(r#"'"$(printf '{octal}')"'"#)
        }
    }
}
