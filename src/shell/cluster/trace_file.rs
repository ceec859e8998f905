//! Saves the trace: as JSON Lines while the cluster runs, or as the timeline page.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use crate::broker::server::Server;
use crate::model::error::Error;
use crate::observe::page::{Judgement, Page};
use crate::observe::report::Identity;
use crate::observe::trace::{self, Event};

/// How far the disk may fall behind before the cluster waits for it.
const BACKLOG: usize = 16_384;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Lines,
    Page,
}

impl Format {
    fn of(path: &Path) -> Result<Self, Error> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("jsonl") => Ok(Self::Lines),
            Some("html") => Ok(Self::Page),
            _ => Err(Error::invalid(format!(
                "the trace file {path:?} must end in .jsonl or .html"
            ))),
        }
    }
}

fn failed(path: &Path, error: &io::Error) -> Error {
    let message = format!("cannot write the trace to {path:?}: {error}");
    Error::io(message)
}

pub(crate) fn write_trace(
    path: &Path,
    page: &Page,
    identity: &Identity,
    judgement: Option<&Judgement>,
) -> Result<(), Error> {
    let bytes = match Format::of(path)? {
        Format::Lines => trace::lines(&page.trace.recent),
        Format::Page => page.render(identity, None, judgement).into_bytes(),
    };
    write_file(path, &bytes)
}

pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    std::fs::write(path, bytes).map_err(|error| failed(path, &error))
}

/// With the suffix 7, `sweep.html` becomes `sweep-7.html`.
pub(crate) fn sibling(path: &Path, suffix: impl Display) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{suffix}."));
    name.push(path.extension().unwrap_or_default());
    path.with_file_name(name)
}

/// The way to the thread that writes JSON Lines, which a `None` ends.
type Writer = (SyncSender<Option<Event>>, JoinHandle<io::Result<()>>);

/// The file of `--trace`.
pub(super) struct TraceFile {
    pub path: PathBuf,
    writer: Option<Writer>,
}

impl TraceFile {
    /// Creates the file at once, so that a bad path fails before the test and not after it.
    pub(super) fn create(path: PathBuf, server: &mut Server) -> Result<Self, Error> {
        let format = Format::of(&path)?;
        let file = File::create(&path).map_err(|error| failed(&path, &error))?;
        if format == Format::Page {
            return Ok(Self { path, writer: None });
        }
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        let thread = thread::Builder::new()
            .name("klamm-trace".into())
            .spawn(move || write_lines(file, &events))
            .map_err(|error| failed(&path, &error))?;
        let tap = sender.clone();
        // A writer that has failed says why when it is joined.
        server.tap_events(move |event| drop(tap.send(Some(event.clone()))));
        let writer = Some((sender, thread));
        Ok(Self { path, writer })
    }

    pub(super) fn is_streaming(&self) -> bool {
        self.writer.is_some()
    }

    /// Gives whether it holds the trace now. A page has yet to be written.
    pub(super) fn close(self) -> Result<bool, Error> {
        let Some((sender, thread)) = self.writer else {
            return Ok(false);
        };
        drop(sender.send(None));
        let panicked = |_| Err(io::Error::other("its thread panicked"));
        let written = thread.join().unwrap_or_else(panicked);
        written.map_err(|error| failed(&self.path, &error))?;
        Ok(true)
    }
}

/// Flushes whenever it has caught up, so that the file can be followed, and survives a kill.
fn write_lines(file: File, events: &Receiver<Option<Event>>) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, file);
    loop {
        let next = match events.try_recv() {
            Ok(next) => next,
            Err(_) => file.flush().map(|()| events.recv().ok().flatten())?,
        };
        match next {
            Some(event) => file.write_all(&trace::lines(&[event]))?,
            None => return file.flush(),
        }
    }
}
