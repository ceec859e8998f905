//! The output of one process: it is passed on, and its end is kept.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::tail::Tail;

/// How much is kept.
pub(super) const TAIL_BYTES: usize = 8 << 10;
/// Of a service, enough to reach back to the message above a long stack trace.
const SERVICE_TAIL_BYTES: usize = 32 << 10;
/// A longer line is passed on in pieces.
const LINE_BYTES: u64 = 64 << 10;
/// The longest wait for the last words of a dead process. Its pipes close at once, unless another process holds them.
const DRAIN: Duration = Duration::from_millis(500);

pub(super) struct Capture {
    label: Option<String>,
    pub tail: Tail,
    /// Each relay holds a sender until its pipe has closed.
    relays: (Option<Sender<()>>, Receiver<()>),
}

impl Capture {
    /// With a `name`, it is one of several processes, and each line that is passed on begins with that.
    pub(super) fn new(name: Option<&str>) -> Self {
        let (sender, receiver) = channel();
        Self {
            label: name.map(|name| format!("{name} | ")),
            tail: Tail::new(name.map_or(TAIL_BYTES, |_| SERVICE_TAIL_BYTES)),
            relays: (Some(sender), receiver),
        }
    }

    /// What is written to the pipe goes on to `sink`.
    pub(super) fn pipe_to(&self, sink: impl Write + Send + 'static) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let (label, tail, running) = (self.label.clone(), self.tail.clone(), self.relays.0.clone());
        std::thread::Builder::new().spawn(move || {
            relay(reader, sink, label.as_deref(), &tail);
            drop(running);
        })?;
        Ok(writer)
    }

    /// The command gets no input, and one pipe for both its streams, which keeps their order.
    pub(super) fn enclose(
        &self,
        command: &mut Command,
        sink: impl Write + Send + 'static,
    ) -> io::Result<()> {
        let pipe = self.pipe_to(sink)?;
        command
            .stdin(Stdio::null())
            .stdout(pipe.try_clone()?)
            .stderr(pipe);
        Ok(())
    }

    /// Waits until all that a dead process has written is passed on.
    pub(super) fn drain(&mut self) -> &Tail {
        self.relays.0 = None;
        let _ = self.relays.1.recv_timeout(DRAIN);
        &self.tail
    }
}

fn relay(pipe: PipeReader, mut sink: impl Write, label: Option<&str>, tail: &Tail) {
    let mut pipe = BufReader::new(pipe);
    while let Ok(piece) = next_piece(&mut pipe, label.is_some())
        && !piece.is_empty()
    {
        tail.add(&piece);
        let labelled = [label.unwrap_or_default().as_bytes(), &piece].concat();
        // The process must not fail because nobody reads.
        let _ = sink.write_all(&labelled).and_then(|()| sink.flush());
    }
}

/// One whole line, or else whatever has come. It is empty at the end.
fn next_piece(pipe: &mut impl BufRead, is_a_line: bool) -> io::Result<Vec<u8>> {
    let mut piece = Vec::new();
    if !is_a_line {
        piece.extend(pipe.fill_buf()?);
        pipe.consume(piece.len());
    } else if pipe.take(LINE_BYTES).read_until(b'\n', &mut piece)? > 0 && !piece.ends_with(b"\n") {
        piece.push(b'\n');
    }
    Ok(piece)
}
