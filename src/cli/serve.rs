//! `klamm serve`.

use std::io::Write;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::flags::ClusterFlags;
use crate::{Error, ErrorKind, Identity};

pub(super) fn serve(flags: &ClusterFlags) -> Result<ExitCode, Error> {
    let io = |error| Error::new(ErrorKind::Io, format!("cannot wait for signals: {error}"));
    tokio::runtime::Builder::new_current_thread().enable_io().build().map_err(io)?.block_on(async {
        // Before the ready line, so that a signal sent on seeing it is already ours to handle.
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt()).map_err(io)?, signal(SignalKind::terminate()).map_err(io)?);
        let mut cluster = flags.builder(9092).start()?;
        let ready = serde_json::json!({ "bootstrap": cluster.bootstrap(), "control": cluster.control() });
        // Whoever started us may not be listening, and that is no reason to stop.
        drop(writeln!(std::io::stdout(), "{ready}"));
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            failure = cluster.hub.failure() => {
                // Its drop would panic over the same failure.
                std::mem::forget(cluster);
                return Err(failure);
            }
        }
        cluster.finish_trace(&Identity::Record).map(|()| ExitCode::SUCCESS)
    })
}
