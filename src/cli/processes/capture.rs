//! The end of what processes write. However much that is, the rest takes neither memory nor disk.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionread};

use crate::model::secrets::Secrets;

/// How much is kept.
pub(super) const TAIL_BYTES: usize = 8 << 10;
/// The most that is dropped of a line that was cut.
const STUB_CHARS: usize = 256;

pub(super) struct Capture {
    writer: PipeWriter,
    shared: Arc<Captured>,
    secrets: Secrets,
}

struct Captured {
    /// It is read only under the lock, so whoever holds that can catch up with all that has been written.
    pipe: PipeReader,
    tail: Mutex<Tail>,
}

struct Tail {
    bytes: Vec<u8>,
    total: u64,
    sink: Box<dyn Write + Send>,
}

impl Tail {
    fn add(&mut self, bytes: &[u8]) {
        // The process must not fail because nobody reads.
        let _ = self.sink.write_all(bytes).and_then(|()| self.sink.flush());
        self.total += bytes.len() as u64;
        self.bytes
            .extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.bytes
            .drain(..self.bytes.len().saturating_sub(TAIL_BYTES));
    }
}

impl Captured {
    fn catch_up(&self) -> MutexGuard<'_, Tail> {
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = vec![0; ioctl_fionread(&self.pipe).unwrap_or(0) as usize];
        if (&self.pipe).read_exact(&mut bytes).is_ok() {
            tail.add(&bytes);
        }
        tail
    }

    /// Until the last writer has gone.
    fn follow(&self) {
        loop {
            let mut pipe = [PollFd::new(&self.pipe, PollFlags::IN)];
            match poll(&mut pipe, None) {
                Err(Errno::INTR) => {}
                Ok(_) if pipe[0].revents() == PollFlags::IN => drop(self.catch_up()),
                _ => return drop(self.catch_up()),
            }
        }
    }
}

impl Capture {
    /// All that is written also goes on to `sink`.
    pub(super) fn new(sink: impl Write + Send + 'static, secrets: &Secrets) -> io::Result<Self> {
        let (pipe, writer) = io::pipe()?;
        let tail = Mutex::new(Tail {
            bytes: Vec::new(),
            total: 0,
            sink: Box::new(sink),
        });
        let shared = Arc::new(Captured { pipe, tail });
        let follower = shared.clone();
        std::thread::Builder::new().spawn(move || follower.follow())?;
        Ok(Self {
            writer,
            shared,
            secrets: secrets.clone(),
        })
    }

    /// For a process's stream.
    pub(super) fn writer(&self) -> io::Result<PipeWriter> {
        self.writer.try_clone()
    }

    pub(super) fn add(&self, text: &str) {
        self.shared.catch_up().add(text.as_bytes());
    }

    /// How much has been written.
    pub(super) fn position(&self) -> u64 {
        self.shared.catch_up().total
    }

    /// The end of what was written after `position`.
    pub(super) fn since(&self, position: u64) -> String {
        let tail = self.shared.catch_up();
        let wanted = (tail.total - position).min(tail.bytes.len() as u64) as usize;
        let text = String::from_utf8_lossy(&tail.bytes[tail.bytes.len() - wanted..]);
        let text = self.secrets.mask(&text);
        if wanted as u64 == tail.total - position {
            return text;
        }
        // It has lost its beginning, and may begin with the rest of a password.
        let stub = text.char_indices().take(STUB_CHARS);
        let end = stub.clone().find(|(_, c)| *c == '\n').or(stub.last());
        end.map_or("", |(at, c)| &text[at + c.len_utf8()..]).into()
    }
}
