//! The command line.

mod flags;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::flags::ClusterFlags;
use crate::ErrorKind;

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
enum Command {
    /// Serve until SIGINT or SIGTERM (the default)
    Serve(ClusterFlags),
}

/// The whole of the `klamm` binary.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .without_time()
        .init();
    let result = match arguments
        .command
        .unwrap_or(Command::Serve(arguments.cluster))
    {
        Command::Serve(flags) => serve::serve(&flags),
    };
    result.unwrap_or_else(|error| {
        eprintln!("klamm: {error}");
        ExitCode::from(if error.kind() == ErrorKind::Failed {
            1
        } else {
            2
        })
    })
}
