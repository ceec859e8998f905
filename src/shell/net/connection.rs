//! One client connection. As in Kafka, it has one request in progress at a time, and replies keep their order.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use super::buffers::{Share, UNCOUNTED};
use super::hub::{Hub, Mailbox};
use super::replies::Replies;
use crate::broker::api;
use crate::broker::server::{ConnectionId, Delivery};
use crate::model::kafka::BrokerId;
use crate::model::limits;
use crate::model::request::Session;
#[cfg(feature = "security")]
use crate::shell::tls::{self, Tls};

const FIRST_READ: usize = 4 << 10;
/// The most that is read ahead of the request in progress, and the most unsent output behind which another is taken.
const BACKLOG: usize = 256 << 10;
/// How long a closing connection waits for its client to take the last replies.
const LINGER: Duration = Duration::from_secs(5);
/// Kafka reads nothing during a request, so it learns that a client has gone when its second reply cannot be written.
const REPLIES_TO_NOBODY: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ConnectionState {
    Ready,
    InProgress,
    Hung,
    Closing,
}

pub(super) struct Connection {
    hub: Arc<Hub>,
    id: ConnectionId,
    broker: BrokerId,
    state: ConnectionState,
    input: BytesMut,
    /// How much to ask of the next read; it grows while the client fills it.
    read_size: usize,
    /// The size of the allocation behind `input`, of which its capacity shows only the unused end.
    input_allocation: usize,
    /// The memory of the request in progress.
    request_bytes: usize,
    output: Replies,
    share: Share,
    mailbox: Mailbox,
    max_frame: usize,
    /// Counts down once the client has gone.
    replies_left: Option<u8>,
}

impl Connection {
    /// `None` if its broker takes no connection now.
    pub(super) fn open(hub: &Arc<Hub>, session: Session) -> Option<Self> {
        let broker = session.broker;
        let output = Replies::new(session.protocol.has_tls);
        let (id, mailbox) = hub.connect(session)?;
        Some(Self {
            hub: hub.clone(),
            id,
            broker,
            state: ConnectionState::Ready,
            input: BytesMut::new(),
            read_size: FIRST_READ,
            input_allocation: 0,
            request_bytes: 0,
            output,
            share: Share::new(&hub.buffers),
            mailbox,
            max_frame: hub.max_frame(),
            replies_left: None,
        })
    }

    pub(super) async fn serve_plaintext(self, mut stream: TcpStream) {
        let (reader, writer) = stream.split();
        self.serve(reader, writer).await;
    }

    #[cfg(feature = "security")]
    pub(super) async fn serve_tls(mut self, stream: TcpStream, tls: Tls) {
        let accepted = tokio::select! {
            accepted = timeout(self.hub.max_idle(), tls.accept(stream)) => accepted.ok(),
            // Its broker has stopped.
            _ = self.mailbox.recv() => None,
        };
        match accepted {
            Some(Ok(stream)) => {
                if let Some(subject) = tls::client_subject(&stream) {
                    // A core that has panicked serves nobody.
                    let _ = self.hub.step(|it| it.identify(self.id, subject.into()));
                }
                let (reader, writer) = tokio::io::split(stream);
                return self.serve(reader, writer).await;
            }
            Some(Err(error)) => {
                if let Some(reason) = tls::explain(&error) {
                    self.warn(format_args!("closing a connection: {reason}"));
                }
            }
            None => {}
        }
        self.hub.disconnect(self.id);
    }

    async fn serve(
        mut self,
        mut reader: impl AsyncRead + Unpin,
        mut writer: impl AsyncWrite + Unpin,
    ) {
        self.run(&mut reader, &mut writer).await;
        drop(self.input);
        self.share.set(self.output.unshared);
        self.hub.disconnect(self.id);
        if self.state == ConnectionState::Closing {
            // Closing over unread requests would reset the connection, and could destroy replies on their way.
            let flush_and_drain = async {
                writer.write_all_buf(&mut self.output).await?;
                writer.shutdown().await?;
                tokio::io::copy(&mut reader, &mut tokio::io::sink()).await
            };
            tokio::select! {
                _ = timeout(LINGER, flush_and_drain) => {}
                () = self.share.recalled() => {}
            }
        }
    }

    async fn run(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin),
        writer: &mut (impl AsyncWrite + Unpin),
    ) {
        let max_idle = self.hub.max_idle();
        let mut last_active = Instant::now();
        let mut idle = pin!(sleep_until(last_active + max_idle));
        loop {
            while !self.share.wait_for_room().await {
                if !self.give_way() {
                    return;
                }
            }
            let missing = self.take_requests();
            let is_spent = self.replies_left.is_some() && !self.has_queue();
            if self.state == ConnectionState::Closing || is_spent {
                return;
            }
            // Reading on while a request is in progress is how a client's departure is noticed.
            let reading =
                self.replies_left.is_none() && (missing > 0 || self.input.len() < BACKLOG);
            if reading {
                // Room grows with what has arrived, not with what the frame claims.
                let wanted = missing.min(self.input.len()).max(self.read_size);
                self.input.reserve(wanted);
                self.input_allocation = self.input_allocation.max(self.input.capacity());
            }
            let held = self.input_allocation + self.request_bytes + self.output.unshared;
            self.share.set(held);
            let moved = tokio::select! {
                biased;
                written = self.output.send(writer), if self.output.has_unsent() => written,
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
            // Most clients leave a TLS connection without a word.
            let has_ended = |error: &io::Error| error.kind() == io::ErrorKind::UnexpectedEof;
            match moved.or_else(|error| if has_ended(&error) { Ok(0) } else { Err(error) }) {
                Ok(1..) => last_active = Instant::now(),
                Ok(0) if self.has_queue() => self.hang_up(),
                _ => return,
            }
        }
    }

    /// Whether a whole request waits behind one in progress.
    fn has_queue(&self) -> bool {
        let next = api::frame_size(&self.input, self.max_frame);
        self.state == ConnectionState::InProgress
            && matches!(next, Ok(Some(size)) if size <= self.input.len())
    }

    fn hang_up(&mut self) {
        self.replies_left = Some(REPLIES_TO_NOBODY);
        self.output = Replies::default();
        if self.hub.step(|server| server.hang_up(self.id)).is_err() {
            self.state = ConnectionState::Closing;
        }
    }

    fn warn(&self, what: std::fmt::Arguments) {
        let broker = self.broker;
        self.hub.warn(format_args!("broker {broker}: {what}"));
    }

    fn shrink_input(&mut self) {
        self.input = BytesMut::from(&self.input[..]);
        self.input_allocation = self.input.capacity();
    }

    /// Frees the memory that it only keeps in reserve. False if it holds more than that, and must close.
    fn give_way(&mut self) -> bool {
        let held = self.input.len() + self.request_bytes + self.output.unshared;
        if held + 2 * FIRST_READ > UNCOUNTED {
            let limit = limits::CONNECTION_BYTES;
            self.warn(format_args!(
                "closing a stalled connection that holds {held} bytes: \
                 all connections together may hold {limit}"
            ));
            return false;
        }
        self.shrink_input();
        self.read_size = FIRST_READ;
        self.share.set(0);
        true
    }

    /// Hands whole frames to the server for as long as it answers them at once.
    /// Gives how many bytes the next one lacks.
    fn take_requests(&mut self) -> usize {
        while self.state == ConnectionState::Ready && self.output.remaining() < BACKLOG {
            let size = match api::frame_size(&self.input, self.max_frame) {
                Ok(Some(size)) if size <= self.input.len() => size,
                Ok(size) => return size.map_or(0, |size| size - self.input.len()),
                Err(reason) => {
                    self.warn(format_args!("closing a connection: {reason}"));
                    self.state = ConnectionState::Closing;
                    break;
                }
            };
            let mut frame = self.input.split_to(size).freeze();
            frame.advance(4);
            if size > 8 * BACKLOG {
                // Let the large buffer go with its frame.
                self.shrink_input();
            }
            // Through the mailbox, an answer that is ready at once would wake this very task again.
            let answer = self.hub.step(|server| {
                server.request(self.id, frame);
                self.request_bytes = server.request_memory(self.id);
                server.take_delivery(self.id)
            });
            match answer {
                Ok(Some(delivery)) => self.deliver(delivery),
                Ok(None) => self.state = ConnectionState::InProgress,
                Err(_) => self.state = ConnectionState::Closing,
            }
            while let Ok(delivery) = self.mailbox.try_recv() {
                self.deliver(delivery);
            }
        }
        if self.state == ConnectionState::Hung {
            self.input.clear();
        }
        0
    }

    fn deliver(&mut self, delivery: Delivery) {
        self.request_bytes = 0;
        self.state = match delivery {
            Delivery::Reply(_) if self.replies_left.is_some() => {
                self.replies_left = self.replies_left.map(|left| left.saturating_sub(1));
                match self.replies_left {
                    Some(0) => ConnectionState::Closing,
                    _ => ConnectionState::Ready,
                }
            }
            Delivery::Reply(frame) => {
                self.output.push(frame);
                ConnectionState::Ready
            }
            Delivery::NoReply => ConnectionState::Ready,
            Delivery::Hang => ConnectionState::Hung,
            Delivery::Close => ConnectionState::Closing,
        };
    }
}
