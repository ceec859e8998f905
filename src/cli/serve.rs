//! `klamm serve`.

use std::io;
use std::process::ExitCode;

use super::console::print;
use super::flags::cluster::ClusterFlags;
use super::flags::variables;
use super::ready::ReadyLine;
use crate::model::error::Error;

pub(super) fn serve(flags: &ClusterFlags) -> Result<ExitCode, Error> {
    let io = |error| Error::io(format!("cannot wait for signals: {error}"));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_io().build().map_err(io)?.block_on(async {
        // Before the ready line, so that a signal sent on seeing it is already ours to handle.
        let told_to_stop = stop_signal().map_err(io)?;
        if let Some(warning) = variables::warning(std::env::vars_os(), |config| flags.sets(config))
        {
            tracing::warn!("{warning}");
        }
        let (builder, supply) = flags.load(9092)?;
        let input = supply.once()?;
        drop(supply);
        let cluster = builder.start()?;
        cluster.load_inputs(&input.inputs, 1)?;
        cluster.feed_all()?;
        let ready = ReadyLine::of(&cluster)?;
        let printed = print(&format!("{}\n", ready.json));
        if let Err(error) = &printed {
            tracing::warn!("{error}");
        }
        // Nobody need listen, but a parent that died before klamm could learn its id shows only in this.
        if printed != Ok(false) || !flags.exit_with_parent {
            tokio::select! {
                () = told_to_stop => {}
                _ = cluster.alarm(&[]) => {}
            }
        }
        cluster.into_healthy()?.finish_trace()?;
        Ok(ExitCode::SUCCESS)
    })
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
