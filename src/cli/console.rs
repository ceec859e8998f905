//! Standard output and standard error. Unlike with `print!`, a reader that has gone causes no panic.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

/// A line for people, on standard error.
pub(super) fn say(line: impl Display) {
    // There is nowhere left to complain to.
    let _ = stderr().write_all(format!("{line}\n").as_bytes());
}

/// Gives whether the reader, such as `head`, is still there.
pub(super) fn print(text: &str) -> bool {
    let mut stdout = stdout().lock();
    stdout.write_all(text.as_bytes()).is_ok() && stdout.flush().is_ok()
}
