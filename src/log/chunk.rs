//! The memory that a log copies its batches into.

use bytes::BytesMut;

const MAX_CHUNK: usize = 32 << 20;

/// Room for at least one batch. It grows with the log, so that little lies unused or outlives its records.
pub(super) fn allocate(log_size: usize, batch_size: usize) -> BytesMut {
    let chunk = BytesMut::with_capacity((log_size / 4).min(MAX_CHUNK).max(batch_size));
    #[cfg(target_os = "linux")]
    prefer_huge_pages(&chunk);
    chunk
}

/// Faulting memory in 4 KiB at a time costs a large batch more than all its checks together.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "madvise has no safe interface")]
fn prefer_huge_pages(chunk: &BytesMut) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = chunk.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let length = chunk.capacity().saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        let start = chunk.as_ptr().wrapping_add(skipped).cast_mut();
        // SAFETY: the range lies within the chunk, and this advice changes no byte. A refusal costs only speed.
        unsafe { libc::madvise(start.cast(), length, libc::MADV_HUGEPAGE) };
    }
}
