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

use super::buffers::UNCOUNTED;
use super::{Hub, Share};
use crate::kafka::BrokerId;
use crate::server::{ConnectionId, Delivery};
use crate::{api, limits};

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
    /// The size of the allocation behind `input`, of which its capacity shows only the unused end.
    input_room: usize,
    /// The memory of the request in progress.
    waiting: usize,
    output: Output,
    share: Share,
    mailbox: mpsc::UnboundedReceiver<Delivery>,
    max_frame: usize,
}

pub(super) async fn serve(hub: Arc<Hub>, broker: BrokerId, mut stream: TcpStream) {
    let (sender, mailbox) = mpsc::unbounded_channel();
    let (id, max_frame) = {
        let mut shared = hub.lock();
        let Ok(Some(id)) = hub.step_locked(&mut shared, |server| server.connect(broker)) else {
            return;
        };
        shared.mailboxes.insert(id, sender);
        (id, shared.server.engine.config.socket_request_max_bytes)
    };
    drop(stream.set_nodelay(true));
    let (input, output) = Default::default();
    let max_idle = hub.max_idle();
    let mut connection = Connection {
        share: Share::new(&hub.buffers),
        hub,
        id,
        broker,
        phase: Phase::Ready,
        input,
        read_size: FIRST_READ,
        input_room: 0,
        waiting: 0,
        output,
        mailbox,
        max_frame,
    };
    connection.run(&mut stream, max_idle).await;
    let Connection {
        hub,
        phase,
        input,
        mut output,
        share,
        ..
    } = connection;
    drop(input);
    share.set(output.own);
    drop(hub.step(|server| server.disconnect(id)));
    hub.lock().mailboxes.remove(&id);
    if phase == Phase::Closing {
        // Closing over unread requests would reset the connection, and could destroy replies that are on their way.
        let farewell = async {
            stream.write_all_buf(&mut output).await?;
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        tokio::select! {
            _ = timeout(LINGER, farewell) => {}
            () = share.recalled() => {}
        }
    }
}

impl Connection {
    async fn run(&mut self, stream: &mut TcpStream, max_idle: Duration) {
        let (mut reader, mut writer) = stream.split();
        let mut last_active = Instant::now();
        let mut idle = pin!(sleep_until(last_active + max_idle));
        loop {
            while !self.share.room().await {
                if !self.give_way() {
                    return;
                }
            }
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
                self.input_room = self.input_room.max(self.input.capacity());
            }
            self.share
                .set(self.input_room + self.waiting + self.output.own);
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
                () = self.share.recalled(), if self.share.is_counted() => continue,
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

    fn shrink_input(&mut self) {
        self.input = BytesMut::from(&self.input[..]);
        self.input_room = self.input.capacity();
    }

    /// Frees the memory that it only keeps in reserve. False if it holds more than that, and must close.
    fn give_way(&mut self) -> bool {
        let held = self.input.len() + self.waiting + self.output.own;
        if held + 2 * FIRST_READ > UNCOUNTED {
            self.hub.warn(format_args!(
                "broker {}: closing a stalled connection that holds {held} bytes: all connections together may hold {}",
                self.broker, limits::CONNECTION_BYTES
            ));
            return false;
        }
        self.shrink_input();
        self.read_size = FIRST_READ;
        self.share.set(0);
        true
    }

    /// Hands whole frames to the server for as long as it answers them at once. Gives how many bytes the next one lacks.
    fn take_requests(&mut self) -> usize {
        while self.phase == Phase::Ready && self.output.remaining() < BACKLOG {
            let size = match api::frame_size(&self.input, self.max_frame) {
                Ok(Some(size)) if size <= self.input.len() => size,
                Ok(size) => return size.map_or(0, |size| size - self.input.len()),
                Err(reason) => {
                    self.hub.warn(format_args!(
                        "broker {}: closing a connection: {reason}",
                        self.broker
                    ));
                    self.phase = Phase::Closing;
                    break;
                }
            };
            let mut frame = self.input.split_to(size).freeze();
            frame.advance(4);
            if size > 8 * BACKLOG {
                // Let the large buffer go with its frame.
                self.shrink_input();
            }
            self.waiting = api::waiting_size(&frame);
            // Through the mailbox, an answer that is ready at once would wake this very task again.
            let answer = self.hub.step(|server| {
                server.request(self.id, frame);
                server.take_delivery(self.id)
            });
            match answer {
                Ok(Some(delivery)) => self.deliver(delivery),
                Ok(None) => self.phase = Phase::InProgress,
                Err(_) => self.phase = Phase::Closing,
            }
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
        self.waiting = 0;
        self.phase = match delivery {
            Delivery::Reply(frame) => {
                let not_own = self.output.size.saturating_sub(self.output.own) + frame.spliced;
                for piece in frame.into_pieces() {
                    self.output.size += piece.len();
                    self.output.pieces.push_back(piece);
                }
                self.output.own = self.output.size - not_own;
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
    /// The memory that it does not share with the logs. None of that is freed before the whole reply is written.
    own: usize,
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
        if self.size == 0 {
            self.own = 0;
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
