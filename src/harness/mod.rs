//! The sweep of one test, in the process that the test lives in.

pub(crate) mod builder;
mod closure;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::model::error::Error;
use crate::model::quoting::quote;
use crate::model::secrets::Secrets;
use crate::model::wording::{escape, joined};
use crate::sweep::Planner;
use crate::sweep::dispatch::Unmeasured;
use crate::sweep::host::setup::CLEAN_RUN;
use crate::sweep::host::{Host, Program};
use crate::sweep::plan::Case;
use crate::sweep::run::{Ending, Endings, Printed};
use crate::sweep::summary::{ONLY, Summary};
use crate::sweep::trials::Progress;

/// The longest wait for a test's connections to be read to their end, since with acks=0 it can end first.
/// Those of a client that it has left open never close.
const DRAIN: Duration = Duration::from_millis(50);
/// By how much a fault can outlast its `--stall`.
const AFTERMATH: Duration = Duration::from_secs(2);
/// So many lines of a failure's message are quoted.
const QUOTED_LINES: usize = 3;

/// How a test has ended.
pub(crate) enum TestEnding {
    Passed,
    /// With its message.
    Assertion(String),
    /// `how` goes on from "the test", as in "raised KafkaException".
    Failed {
        how: String,
        message: String,
    },
    TimedOut,
}

impl TestEnding {
    /// Ends the run. An assertion stands for the check, and so does all that follows the action `heal`.
    pub(crate) fn conclude(
        self,
        host: &Host<'_>,
        outputs: impl FnOnce() -> Result<Vec<Printed>, Error>,
    ) -> Result<(), Error> {
        let is_check = matches!(self, Self::Assertion(_)) || host.cluster.was_healed()?;
        let (command, check) = match is_check {
            true => (Ending::Passed, self.ending(&host.secrets)),
            false => (self.ending(&host.secrets), Ending::Passed),
        };
        host.cluster.drain(0, 0, DRAIN);
        host.end(&command)?;
        let output = String::new();
        host.conclude(
            Endings {
                command,
                check,
                output,
            },
            &outputs()?,
        )
        .map(drop)
    }

    /// For one that came before the test had begun.
    pub(crate) fn in_set_up(self, host: &Host<'_>) -> Error {
        Error::invalid(match self.ending(&host.secrets) {
            Ending::Passed => "the test ended before it had begun".into(),
            Ending::Failed { how, output } => format!("the test's set-up {how}: {output}"),
            Ending::TimedOut => "the test's set-up did not end within --timeout".into(),
        })
    }

    fn ending(self, secrets: &Secrets) -> Ending {
        let (how, message) = match self {
            Self::Passed => return Ending::Passed,
            Self::TimedOut => return Ending::TimedOut,
            Self::Assertion(message) => ("failed an assertion".into(), message),
            Self::Failed { how, message } => (how, message),
        };
        let lines = message.lines().map(str::trim).filter(|it| !it.is_empty());
        Ending::Failed {
            how: escape(&how),
            output: secrets.mask(&joined(lines.take(QUOTED_LINES), "\n")),
        }
    }
}

/// `command` is the one that runs just this test.
pub(crate) fn repeat_line(run: &str, command: &str) -> String {
    format!("{ONLY}={} {command}", quote(run))
}

/// What became of a test's sweep.
pub(crate) struct Conclusion {
    /// Whether the test passed. It is an error that the sweep shows neither that nor the opposite.
    pub passed: Result<bool, Error>,
    /// All that a person should read.
    pub text: String,
    /// The name of the run that the text explains first.
    pub failed_run: Option<String>,
    pub summary: Option<Summary>,
}

/// `jobs` are so many ways to run the same test. `say` is told the progress.
pub(crate) fn sweep<P: Program<Abort = Error>>(
    planner: Planner,
    jobs: &mut [P],
    say: &(dyn Fn(&str) + Sync),
) -> Conclusion {
    let name = jobs[0].name();
    let opening = Mutex::new(String::new());
    let note = |line: &str| {
        say(line);
        *opening.lock().unwrap_or_else(PoisonError::into_inner) += &format!("{line}\n");
    };
    let tell = |progress: Progress<'_>| progress.line().iter().for_each(|line| say(line));
    let planned = for_a_test(planner).and_then(|planner| planner.plan(jobs, &note));
    let (summary, abort) = match planned.map(|trials| trials.try_all(jobs, &Unmeasured, tell)) {
        Ok((summary, abort)) => (Some(summary), abort),
        Err(error) => (None, Some(error)),
    };
    let passed = match abort {
        Some(error) => Err(error),
        None => summary.as_ref().map_or(Ok(false), Summary::passed),
    };
    let headline = match &passed {
        Ok(true) => format!("{name} passed its sweep"),
        Ok(false) => format!("{name} failed its sweep"),
        Err(error) => format!("{name} could not be swept: {error}"),
    };
    let opening = opening.into_inner().unwrap_or_else(PoisonError::into_inner);
    let details = summary.as_ref().map(Summary::to_string).unwrap_or_default();
    // The summary has the terms too.
    let opening = opening
        .lines()
        .filter(|line| summary.as_ref().is_none_or(|it| !it.has_term(line)));
    let opening = String::from_iter(opening.flat_map(|line| [line, "\n"]));
    let text = format!("{}\n{opening}{details}", escape(&headline));
    Conclusion {
        passed,
        text: text.trim_end().into(),
        failed_run: summary
            .as_ref()
            .map_or(Some(CLEAN_RUN.into()), Summary::example),
        summary,
    }
}

fn for_a_test(mut planner: Planner) -> Result<Planner, Error> {
    if planner
        .choice
        .kinds
        .iter()
        .any(|kind| kind.strikes_a_process())
    {
        return Err(Error::invalid(
            "a test cannot be killed or frozen within its own process: for those faults, use `klamm sweep`",
        ));
    }
    let only = std::env::var_os(ONLY).unwrap_or_default();
    let only = only.to_string_lossy();
    if !only.trim().is_empty() {
        planner.only = Some(Case::chosen(ONLY, &only, &planner.choice)?);
    }
    planner.setup.cluster.calm_wait = Some(planner.stall + AFTERMATH);
    Ok(planner)
}
