//! The end of some output. However much is written, the rest takes neither memory nor disk.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::secrets::Secrets;

/// The most that is dropped of a line that was cut.
const STUB_CHARS: usize = 256;

/// Its clones share what is kept.
#[derive(Clone)]
pub(super) struct Tail {
    room: usize,
    kept: Arc<Mutex<Kept>>,
}

#[derive(Default)]
struct Kept {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Tail {
    /// It keeps so many bytes.
    pub(super) fn new(room: usize) -> Self {
        let kept = Arc::default();
        Self { room, kept }
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, bytes: &[u8]) {
        let mut kept = self.kept();
        kept.bytes.extend(bytes);
        let excess = kept.bytes.len().saturating_sub(self.room);
        kept.bytes.drain(..excess);
        kept.is_cut |= excess > 0;
    }

    pub(super) fn is_cut(&self) -> bool {
        self.kept().is_cut
    }

    pub(super) fn text(&self, secrets: &Secrets) -> String {
        let mut kept = self.kept();
        let text = secrets.mask(&String::from_utf8_lossy(kept.bytes.make_contiguous()));
        if !kept.is_cut {
            return text;
        }
        // It has lost its beginning, and may begin with the rest of a password.
        let stub = text.char_indices().take(STUB_CHARS);
        let end = stub.clone().find(|(_, c)| *c == '\n').or(stub.last());
        end.map_or("", |(at, c)| &text[at + c.len_utf8()..]).into()
    }
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.add(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
