//! The two kinds of thing that a sweep can test.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Processes, which klamm starts for each run.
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
