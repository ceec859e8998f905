//! One client connection. As in Kafka, it has one request in progress at a time, and replies keep their order.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::Hub;
use crate::api;
use crate::kafka::BrokerId;
use crate::server::{ConnectionId, Delivery};

const FIRST_READ: usize = 4 << 10;
/// The most that is read ahead of the request in progress, and the most unsent output behind which another is taken.
const BACKLOG: usize = 256 << 10;
/// How long a closing connection waits for its client to take the last replies.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Ready,
    InProgress,
    Hung,
    Closing,
}

struct Connection {
    hub: Arc<Hub>,
    id: ConnectionId,
    broker: BrokerId,
    phase: Phase,
    input: BytesMut,
    /// How much to ask of the next read; it grows while the client fills it.
    read_size: usize,
    output: Output,
    mailbox: mpsc::UnboundedReceiver<Delivery>,
    max_frame: usize,
}

pub(super) async fn serve(hub: Arc<Hub>, broker: BrokerId, mut stream: TcpStream) {
    let (sender, mailbox) = mpsc::unbounded_channel();
    let (id, max_frame, max_idle_ms) = {
        let mut shared = hub.lock();
        let Ok(Some(id)) = hub.step_locked(&mut shared, |server| server.connect(broker)) else {
            return;
        };
        shared.mailboxes.insert(id, sender);
        let config = &shared.server.engine.config;
        (
            id,
            config.socket_request_max_bytes,
            config.connections_max_idle_ms,
        )
    };
    drop(stream.set_nodelay(true));
    let (input, output) = Default::default();
    let mut connection = Connection {
        hub,
        id,
        broker,
        phase: Phase::Ready,
        input,
        read_size: FIRST_READ,
        output,
        mailbox,
        max_frame,
    };
    // A negative setting means never.
    connection
        .run(
            &mut stream,
            Duration::from_millis(max_idle_ms.try_into().unwrap_or(u32::MAX).into()),
        )
        .await;
    let Connection {
        hub,
        phase,
        mut output,
        ..
    } = connection;
    drop(hub.step(|server| server.disconnect(id)));
    hub.lock().mailboxes.remove(&id);
    if phase == Phase::Closing {
        // Closing over unread requests would reset the connection, and could destroy replies that are on their way.
        let farewell = async {
            stream.write_all_buf(&mut output).await?;
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        drop(timeout(LINGER, farewell).await);
    }
}

impl Connection {
    async fn run(&mut self, stream: &mut TcpStream, max_idle: Duration) {
        let (mut reader, mut writer) = stream.split();
        let mut last_active = Instant::now();
        let mut idle = pin!(sleep_until(last_active + max_idle));
        loop {
            let missing = self.take_requests();
            if self.phase == Phase::Closing {
                return;
            }
            // Reading on while a request is in progress is how a client's departure is noticed.
            let reading = missing > 0 || self.input.len() < BACKLOG;
            if reading {
                // Room grows with what has arrived, not with what the frame claims.
                self.input
                    .reserve(missing.min(self.input.len()).max(self.read_size));
            }
            let moved = tokio::select! {
                biased;
                written = writer.write_buf(&mut self.output), if self.output.has_remaining() => written,
                delivery = self.mailbox.recv() => {
                    self.deliver(delivery.unwrap_or(Delivery::Close));
                    continue;
                }
                read = reader.read_buf(&mut self.input), if reading => read.inspect(|&read| {
                    if read >= self.read_size {
                        self.read_size = (2 * read).min(BACKLOG);
                    }
                }),
                () = &mut idle => {
                    if last_active.elapsed() >= max_idle {
                        return;
                    }
                    idle.as_mut().reset(last_active + max_idle);
                    continue;
                }
            };
            if !matches!(moved, Ok(1..)) {
                return;
            }
            last_active = Instant::now();
        }
    }

    /// Hands whole frames to the server for as long as it answers them at once. Gives how many bytes the next one lacks.
    fn take_requests(&mut self) -> usize {
        while self.phase == Phase::Ready && self.output.remaining() < BACKLOG {
            let size = match api::frame_size(&self.input, self.max_frame) {
                Ok(Some(size)) if size <= self.input.len() => size,
                Ok(size) => return size.map_or(0, |size| size - self.input.len()),
                Err(reason) => {
                    tracing::warn!("broker {}: closing a connection: {reason}", self.broker);
                    self.phase = Phase::Closing;
                    break;
                }
            };
            let mut frame = self.input.split_to(size).freeze();
            frame.advance(4);
            if size > 8 * BACKLOG {
                // Let the large buffer go with its frame.
                self.input = BytesMut::from(&self.input[..]);
            }
            self.phase = match self.hub.step(|server| server.request(self.id, frame)) {
                Ok(()) => Phase::InProgress,
                Err(_) => Phase::Closing,
            };
            while let Ok(delivery) = self.mailbox.try_recv() {
                self.deliver(delivery);
            }
        }
        if self.phase == Phase::Hung {
            self.input.clear();
        }
        0
    }

    fn deliver(&mut self, delivery: Delivery) {
        self.phase = match delivery {
            Delivery::Reply(frame) => {
                for piece in frame.into_pieces() {
                    self.output.size += piece.len();
                    self.output.pieces.push_back(piece);
                }
                Phase::Ready
            }
            Delivery::NoReply => Phase::Ready,
            Delivery::Hang => Phase::Hung,
            Delivery::Close => Phase::Closing,
        };
    }
}

/// Replies not yet written. Several leave in one system call.
#[derive(Default)]
struct Output {
    pieces: VecDeque<Bytes>,
    size: usize,
}

impl Buf for Output {
    fn remaining(&self) -> usize {
        self.size
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&[], |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        slices
            .iter_mut()
            .zip(&self.pieces)
            .map(|(slice, piece)| *slice = IoSlice::new(piece))
            .count()
    }

    fn advance(&mut self, mut count: usize) {
        self.size -= count;
        while let Some(piece) = self.pieces.front_mut() {
            if count < piece.len() {
                return piece.advance(count);
            }
            count -= piece.len();
            self.pieces.pop_front();
        }
    }
}
