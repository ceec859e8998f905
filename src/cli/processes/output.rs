//! The output of one of several processes: each line gets its name, and the last few are kept.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::model::secrets::Secrets;

/// A longer line is passed on in pieces.
const LINE_BYTES: u64 = 64 << 10;
const KEPT_LINES: usize = 100;
/// The longest wait for the last words of a dead process. Its pipes close at once, unless another process holds them.
const DRAIN: Duration = Duration::from_millis(500);

type Lines = Arc<Mutex<VecDeque<String>>>;

pub(super) struct LabelledOutput {
    label: String,
    lines: Lines,
    /// Each relay holds a sender until its pipe has closed.
    relays: (Option<Sender<()>>, Receiver<()>),
}

impl LabelledOutput {
    pub(super) fn new(name: &str) -> Self {
        let (sender, receiver) = channel();
        Self {
            label: format!("{name} | "),
            lines: Lines::default(),
            relays: (Some(sender), receiver),
        }
    }

    /// What is written to the pipe goes on to `sink`.
    pub(super) fn pipe_to(&self, sink: impl Write + Send + 'static) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let (label, lines, running) = (
            self.label.clone(),
            self.lines.clone(),
            self.relays.0.clone(),
        );
        std::thread::Builder::new().spawn(move || {
            relay(reader, sink, &label, &lines);
            drop(running);
        })?;
        Ok(writer)
    }

    /// Waits until all that a dead process has written is passed on.
    pub(super) fn drain(&mut self) {
        self.relays.0 = None;
        let _ = self.relays.1.recv_timeout(DRAIN);
    }

    pub(super) fn tail(&self, secrets: &Secrets) -> String {
        let lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        lines.iter().map(|line| secrets.mask(line)).collect()
    }
}

fn relay(pipe: PipeReader, mut sink: impl Write, label: &str, kept: &Lines) {
    let mut pipe = BufReader::new(pipe);
    loop {
        let mut line = label.as_bytes().to_vec();
        let read = pipe.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line);
        if !read.is_ok_and(|size| size > 0) {
            return;
        }
        line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
        // The process must not be held up because nobody reads.
        let _ = sink.write_all(&line);
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.push_back(String::from_utf8_lossy(&line[label.len()..]).into_owned());
        if kept.len() > KEPT_LINES {
            kept.pop_front();
        }
    }
}
