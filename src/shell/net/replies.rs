//! Replies not yet written. Several leave in one system call.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::broker::api::Frame;

#[derive(Default)]
pub(super) struct Replies {
    pieces: VecDeque<Bytes>,
    size: usize,
    /// The memory that it does not share with the logs. None of that is freed before the whole reply is written.
    pub unshared: usize,
    /// Whether the writer keeps bytes back until it is flushed, as TLS does when the socket is full.
    is_buffered: bool,
    needs_flush: bool,
}

impl Replies {
    pub(super) fn new(is_buffered: bool) -> Self {
        Self {
            is_buffered,
            ..Self::default()
        }
    }

    pub(super) fn push(&mut self, frame: Frame) {
        let shared = self.size.saturating_sub(self.unshared) + frame.spliced;
        for piece in frame.into_pieces() {
            self.size += piece.len();
            self.pieces.push_back(piece);
        }
        self.unshared = self.size - shared;
    }

    pub(super) fn has_unsent(&self) -> bool {
        self.size > 0 || self.needs_flush
    }

    /// Takes one step, and may be cancelled. Gives 0 only if the writer takes no more.
    pub(super) async fn send(
        &mut self,
        writer: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<usize> {
        if self.size > 0 {
            self.needs_flush = self.is_buffered;
            return writer.write_buf(self).await;
        }
        writer.flush().await?;
        self.needs_flush = false;
        Ok(1)
    }
}

impl Buf for Replies {
    fn remaining(&self) -> usize {
        self.size
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        for (slice, piece) in slices.iter_mut().zip(&self.pieces) {
            *slice = IoSlice::new(piece);
        }
        slices.len().min(self.pieces.len())
    }

    fn advance(&mut self, mut count: usize) {
        self.size -= count;
        if self.size == 0 {
            self.unshared = 0;
        }
        while let Some(piece) = self.pieces.front_mut() {
            if count < piece.len() {
                return piece.advance(count);
            }
            count -= piece.len();
            self.pieces.pop_front();
        }
    }
}
