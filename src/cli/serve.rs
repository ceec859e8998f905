//! `klamm serve`.

use std::process::ExitCode;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::cluster_flags::ClusterFlags;
use super::console::print;
use crate::model::error::Error;

pub(super) fn serve(flags: &ClusterFlags) -> Result<ExitCode, Error> {
    let io = |error| Error::io(format!("cannot wait for signals: {error}"));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_io().build().map_err(io)?.block_on(async {
        // Before the ready line, so that a signal sent on seeing it is already ours to handle.
        let mut interrupt = signal(SignalKind::interrupt()).map_err(io)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(io)?;
        let cluster = flags.builder(9092).start()?;
        cluster.write_inputs(&flags.inputs())?;
        let ready = json!({ "bootstrap": cluster.bootstrap(), "control": cluster.control() });
        // Whoever started us may not be listening, and that is no reason to stop.
        print(&format!("{ready}\n"));
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = cluster.alarm(&[]) => {}
        }
        cluster.into_healthy()?.finish_trace()?;
        Ok(ExitCode::SUCCESS)
    })
}
