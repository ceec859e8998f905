//! The command line.

mod console;
mod flags;
#[cfg(unix)]
mod open_files;
mod outputs;
mod parent;
#[cfg(unix)]
mod processes;
mod ready;
mod remote;
mod serve;
mod sweep_test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::console::say;
use self::flags::cluster::ClusterFlags;
use self::remote::client::ControlClient;
use self::remote::faults::{self, FaultCommand};
use self::remote::{log, state, trace};
use crate::model::error::{Error, ErrorKind};
use crate::model::fault::Verb;
use crate::model::wording::escape;

/// An in-memory Kafka cluster for tests, that you can break on purpose
#[derive(Parser)]
#[command(name = "klamm", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Subcommand)]
// Building the flags of every other command would be a tenth of a start.
#[command(defer = true)]
#[allow(clippy::large_enum_variant, reason = "there is only one")]
enum Command {
    /// Serve until SIGINT or SIGTERM (the default)
    Serve(ClusterFlags),
    /// Run a command against a fresh cluster, and judge what it did
    #[cfg(unix)]
    Run(processes::run::RunArguments),
    /// Run a command once for each fault that could strike it, and show those that break it
    #[cfg(unix)]
    Sweep(processes::sweep::SweepArguments),
    /// Run or sweep a command; both need Unix
    #[cfg(not(unix))]
    #[command(visible_alias = "sweep")]
    Run {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<std::ffi::OsString>,
    },
    /// Sweep one test for a test framework, which speaks JSON Lines on standard input and output
    SweepTest(sweep_test::SweepTestArguments),
    /// Add, list, remove or wait for a running cluster's fault rules
    Fault {
        #[command(flatten)]
        client: ControlClient,
        #[command(subcommand)]
        command: FaultCommand,
    },
    /// Carry out an action on a running cluster
    #[command(after_help = format!("Actions, and the fields that each may take besides after_ms=:{}", Verb::HELP))]
    Do {
        #[command(flatten)]
        client: ControlClient,
        /// An action and field=value pairs, such as: stop-broker broker=1
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Show the brokers, partitions, transactions and groups
    State(ControlClient),
    /// Show every offset of a topic or partition, markers and aborted records included
    Log {
        #[command(flatten)]
        client: ControlClient,
        /// The topic, and optionally one of its partitions
        #[arg(value_name = "TOPIC[/PARTITION]")]
        place: String,
    },
    /// Show the cluster's decisions in order
    Trace(trace::TraceFlags),
    /// Show duplicates, losses and other findings, with the totals
    Report(trace::ReportFlags),
}

impl Command {
    fn carry_out(self) -> Result<ExitCode, Error> {
        let success = |()| ExitCode::SUCCESS;
        match self {
            Self::Serve(flags) => serve::serve(&flags),
            #[cfg(unix)]
            Self::Run(arguments) => processes::run::run(&arguments),
            #[cfg(unix)]
            Self::Sweep(arguments) => processes::sweep::sweep(&arguments),
            #[cfg(not(unix))]
            Self::Run { .. } => Err(Error::invalid(
                "`run` and `sweep` need Unix, such as WSL: they supervise processes with signals",
            )),
            Self::SweepTest(arguments) => sweep_test::sweep_test(&arguments),
            Self::Fault { client, command } => faults::fault(&client, command).map(success),
            Self::Do { client, words } => faults::act(&client, &words).map(success),
            Self::State(client) => state::state(&client).map(success),
            Self::Log { client, place } => log::log(&client, &place).map(success),
            Self::Trace(flags) => trace::trace(&flags).map(success),
            Self::Report(flags) => trace::report(&flags).map(success),
        }
    }
}

/// Exits with clap's message, and with its likely cause if a word is out of place.
fn exit_with_usage(error: &clap::Error) -> ! {
    use clap::error::ErrorKind::{ArgumentConflict, InvalidSubcommand, UnknownArgument};
    use clap::error::{ContextKind, ContextValue};
    if let Err(unwritten) = error.print()
        && unwritten.kind() != std::io::ErrorKind::BrokenPipe
    {
        say(format_args!("klamm: cannot write the output: {unwritten}"));
        std::process::exit(2);
    }
    let misplaced = [ArgumentConflict, InvalidSubcommand, UnknownArgument].contains(&error.kind());
    let subcommand = error.get(ContextKind::InvalidSubcommand);
    let culprit = subcommand.or(error.get(ContextKind::InvalidArg));
    if misplaced && let Some(ContextValue::String(word)) = culprit {
        let first = std::env::args_os().nth(1).unwrap_or_default();
        if word.contains('=') {
            say("The WORDS of --fault go in one pair of quotes.");
        } else if std::env::args_os().any(|it| it == "--service") && !word.starts_with('-') {
            say("The CMD of --service goes in one pair of quotes, and COMMAND after `--`.");
        } else if (first == "run" || first == "sweep") && !word.starts_with('-') {
            say("The command to run goes after `--`.");
        } else if Command::has_subcommand(word) {
            say(format_args!("Flags go after `{word}`."));
        }
    }
    std::process::exit(error.exit_code())
}

#[cfg(unix)]
fn parse() -> Result<Arguments, Error> {
    let line = flags::config_file::Expanded::of(
        <Arguments as clap::CommandFactory>::command,
        std::env::args_os().collect(),
    )?;
    Ok(
        Arguments::try_parse_from(&line.words).unwrap_or_else(|error| {
            line.origin(&error)
                .inspect(|place| say(format_args!("klamm: {place}:")));
            exit_with_usage(&error)
        }),
    )
}

#[cfg(not(unix))]
fn parse() -> Result<Arguments, Error> {
    Ok(Arguments::try_parse().unwrap_or_else(|error| exit_with_usage(&error)))
}

/// The whole of the `klamm` binary.
pub fn main() -> ExitCode {
    #[cfg(unix)]
    match processes::keep() {
        Some(status) => return status,
        None => open_files::raise_limit(),
    }
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .without_time()
        .init();
    let result = parse().and_then(|arguments| {
        let serve = Command::Serve(arguments.cluster);
        arguments.command.unwrap_or(serve).carry_out()
    });
    result.unwrap_or_else(|error| {
        say(format_args!("klamm: {}", escape(&error.to_string())));
        ExitCode::from(match error.kind() {
            ErrorKind::Failed => 1,
            ErrorKind::TimedOut => 124,
            ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Io => 2,
        })
    })
}
