//! `klamm serve`.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use serde_json::{Map, json};
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};

use super::cluster_flags::ClusterFlags;
use super::console::print;
use super::variables;
use crate::model::error::Error;

pub(super) fn serve(flags: &ClusterFlags) -> Result<ExitCode, Error> {
    let io = |error| Error::io(format!("cannot wait for signals: {error}"));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_io().build().map_err(io)?.block_on(async {
        // Before the ready line, so that a signal sent on seeing it is already ours to handle.
        let mut interrupt = signal(SignalKind::interrupt()).map_err(io)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(io)?;
        if let Some(warning) = variables::warning(std::env::vars_os(), |config| flags.sets(config))
        {
            tracing::warn!("{warning}");
        }
        let cluster = flags.builder(9092).start()?;
        cluster.write_inputs(&flags.inputs())?;
        let unsaved = |error| Error::io(format!("cannot save the CA in a temporary file: {error}"));
        let ca = cluster.ca_pem().map(save_ca).transpose().map_err(unsaved)?;
        let mut ready = json!({ "bootstrap": cluster.bootstrap(), "control": cluster.control() });
        if let Some(ca) = &ca {
            ready["ca"] = ca.path().to_string_lossy().into();
        }
        if let [_, further @ ..] = &cluster.bootstraps[0][..]
            && !further.is_empty()
        {
            let entries = further
                .iter()
                .map(|(name, all)| (name.clone(), all.as_str().into()));
            ready["listeners"] = Map::from_iter(entries).into();
        }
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

/// It is no secret, and a client may run as another user.
fn save_ca(pem: &str) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("klamm-ca-")
        .suffix(".pem")
        .permissions(Permissions::from_mode(0o644));
    let mut file = builder.tempfile()?;
    file.write_all(pem.as_bytes())?;
    Ok(file)
}
