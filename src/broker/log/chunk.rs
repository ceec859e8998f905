//! The memory into which a log's next batches are written.

use std::mem::MaybeUninit;

use bytes::{Bytes, BytesMut};

/// One record that is left keeps its whole chunk.
const MAX_CHUNK: usize = 8 << 20;
/// From this size on, a chunk has a memory mapping of its own. A process may have some 65,000 of those.
const MAPPED_CHUNK: usize = 64 << 10;
/// Above this size, glibc gives a block a mapping of its own, however it has tuned itself.
const ALWAYS_MAPPED: usize = 32 << 20;
/// So much is backed with one system call. Less would not pay for the call, and more would leave the cache.
const BACKED_AT_ONCE: (usize, usize) = (16 << 10, 256 << 10);

#[derive(Default)]
pub(super) struct Chunk {
    unused: BytesMut,
    /// So much of that has its pages.
    backed: usize,
}

impl Chunk {
    /// An empty buffer from which the caller must split `size` bytes.
    pub(super) fn room(&mut self, size: usize, log_size: usize) -> &mut BytesMut {
        if self.unused.capacity() < size {
            (self.unused, self.backed) = (allocate(size, log_size), 0);
        }
        let (least, most) = BACKED_AT_ONCE;
        // What is backed ahead of its use must be nothing beside the log.
        let wanted = (log_size / 1024).min(most).max(size);
        if self.backed < size && wanted >= least {
            let unused = self.unused.spare_capacity_mut();
            self.backed = wanted.min(unused.len());
            back(&mut unused[..self.backed]);
        }
        self.backed = self.backed.saturating_sub(size);
        &mut self.unused
    }
}

/// At least `size` bytes, and more for a larger log.
fn allocate(size: usize, log_size: usize) -> BytesMut {
    let is_small = log_size < 2 * MAPPED_CHUNK;
    let least = if is_small { 0 } else { MAPPED_CHUNK };
    let size = (log_size / 4).clamp(least, MAX_CHUNK).max(size);
    if size < MAPPED_CHUNK {
        return BytesMut::with_capacity(size);
    }
    // A block keeps its mapping when it shrinks, and goes back to the system when it is freed. The heap would keep it.
    let mut block = Vec::with_capacity(size.max(ALWAYS_MAPPED));
    block.shrink_to(size);
    Bytes::from(block).into()
}

/// Spares a page fault for each page. Where it fails, those do the work.
/// Huge pages would be faster still, but five times slower on a virtual machine that gives free ones back to its host.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "madvise has no safe interface")]
fn back(memory: &mut [MaybeUninit<u8>]) {
    let into_page = memory.as_ptr().addr() % 4096;
    let page = memory.as_mut_ptr().wrapping_sub(into_page).cast();
    // SAFETY: these pages are mapped, and this advice changes none of their bytes.
    unsafe { libc::madvise(page, into_page + memory.len(), libc::MADV_POPULATE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn back(_: &mut [MaybeUninit<u8>]) {}
