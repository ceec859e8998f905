//! One run: what its requests show, when its services are fed and done, and the one record of what happened.
//! Nothing here has a cluster or a clock. Each time is told to it, as the time since the run began.

mod activity;
pub(super) mod hearing;
pub(super) mod known_faults;
pub(super) mod recorder;
pub(crate) mod recording;
pub(crate) mod services;

/// The two kinds of thing that a sweep can test.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// Processes, which klamm starts for each run.
    #[default]
    Command,
    /// One test, in a process that lasts through all runs.
    Test,
}

impl Form {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Test => "test",
        }
    }

    /// Where it should take its brokers from.
    pub(super) fn address(self) -> &'static str {
        match self {
            Self::Command => "$KAFKA_BOOTSTRAP_SERVERS",
            Self::Test => "the bootstrap address of its own run",
        }
    }
}

/// How a command or a check ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    Passed,
    /// `how` goes on from "the command", as in "exited with status 1". `output` is the end of what it wrote.
    Failed {
        how: String,
        output: String,
    },
    TimedOut,
}

/// What one `--output` has printed.
pub(crate) struct Printed {
    pub name: String,
    /// Or how it has failed, as that goes on from "it".
    pub text: Result<Vec<u8>, String>,
}

/// What a program tells of its own run.
#[derive(Clone, Default)]
pub(crate) struct Endings {
    pub command: Ending,
    /// A check that is not made has passed.
    pub check: Ending,
    /// The end of what was captured, indented.
    pub output: String,
}

/// The end of some output, as a sentence. The frames of a stack trace are indented in most languages, and are left out.
pub(crate) fn last_words(output: &str) -> Option<String> {
    const QUOTED_LINES: usize = 3;
    let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
    let mut quoted = lines.clone();
    quoted
        .retain(|line| !line.starts_with(char::is_whitespace) && !line.starts_with("Traceback ("));
    if quoted.is_empty() {
        quoted = lines;
    }
    let last = quoted[quoted.len().saturating_sub(QUOTED_LINES)..].iter();
    let last = last.map(|line| line.trim().chars().take(300).collect::<String>());
    Some(Vec::from_iter(last).join(" / ")).filter(|message| !message.is_empty())
}
