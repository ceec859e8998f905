//! Standard output and standard error. Unlike with `print!`, a reader that has gone causes no panic.

use std::fmt::Display;
use std::io::{self, Write, stderr, stdout};

use crate::model::error::Error;

/// A line for people, on standard error.
pub(super) fn say(line: impl Display) {
    // There is nowhere left to complain to.
    let _ = stderr().write_all(format!("{line}\n").as_bytes());
}

/// Gives whether the reader, such as `head`, is still there.
pub(super) fn print(text: &str) -> Result<bool, Error> {
    match write(text) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::io(format!("cannot write the output: {error}"))),
    }
}

/// Through a file, since `Stdout` takes one that is not open for writing to have been written.
#[cfg(unix)]
fn write(text: &str) -> io::Result<()> {
    use std::os::fd::AsFd;

    std::fs::File::from(stdout().as_fd().try_clone_to_owned()?).write_all(text.as_bytes())
}

#[cfg(not(unix))]
fn write(text: &str) -> io::Result<()> {
    stdout().write_all(text.as_bytes())?;
    stdout().flush()
}
