//! One connection to a dependency. Its bytes pass unchanged, unless a rule has fired on their call.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::{sleep, timeout};

use super::naming::Namer;
use crate::broker::server::{Server, Ticket};
use crate::model::call::{CallOutcome, Callee};
use crate::model::fault::Effect;
use crate::model::kafka::{Name, ProcessId};
use crate::model::process::Condition;
use crate::shell::net::Hub;

const BUFFER_BYTES: usize = 64 << 10;
/// How long one side is given to close after the other.
const LINGER: Duration = Duration::from_secs(5);
const UNAVAILABLE: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

/// From one process to one dependency.
#[derive(Clone)]
pub(super) struct Line {
    pub hub: Arc<Hub>,
    pub proxy: Name,
    pub process: ProcessId,
}

/// Why a connection ends before both sides have closed it.
enum Parting {
    Close,
    /// The caller hears nothing more, until it closes the connection itself.
    Hang,
    Refuse,
}

impl From<io::Error> for Parting {
    fn from(_: io::Error) -> Self {
        Self::Close
    }
}

/// It enters the trace when it is dropped, however its connection ends.
struct OpenCall<'a> {
    line: &'a Line,
    ticket: Ticket,
    outcome: CallOutcome,
}

/// The call that has had no answer yet.
#[derive(Default)]
struct Unanswered<'a>(Mutex<Option<OpenCall<'a>>>);

impl<'a> Unanswered<'a> {
    fn lock(&self) -> MutexGuard<'_, Option<OpenCall<'a>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Line {
    pub(super) async fn relay(self, mut caller: TcpStream, address: SocketAddr) {
        let Ok(mut dependency) = TcpStream::connect(address).await else {
            return;
        };
        // Without it, calls are only slower.
        let _ = (caller.set_nodelay(true), dependency.set_nodelay(true));
        let ((from_caller, to_caller), (from_dependency, to_dependency)) =
            (caller.split(), dependency.split());
        let awaited = Unanswered::default();
        let ended = tokio::try_join!(
            self.pass_calls(from_caller, to_dependency, &awaited),
            self.pass_answers(from_dependency, to_caller, &awaited)
        );
        drop(awaited);
        match ended {
            Err(Parting::Hang) => _ = tokio::io::copy(&mut caller, &mut tokio::io::sink()).await,
            Err(Parting::Refuse) => _ = caller.write_all(UNAVAILABLE).await,
            Ok(_) | Err(Parting::Close) => {}
        }
        // Closing over unread bytes would reset a connection, and undo what was already passed on.
        let _ = timeout(LINGER, async {
            tokio::join!(close(caller), close(dependency))
        })
        .await;
    }

    fn step<T>(&self, input: impl FnOnce(&mut Server) -> T) -> Result<T, Parting> {
        self.hub.step(input).or(Err(Parting::Close))
    }

    async fn pass_calls<'a>(
        &'a self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        awaited: &Unanswered<'a>,
    ) -> Result<(), Parting> {
        let (mut buffer, mut namer) = (Vec::with_capacity(BUFFER_BYTES), Namer::default());
        while from.read_buf(&mut buffer).await? > 0 {
            let is_waiting = awaited.lock().is_some();
            if let Some(name) = namer.read(&buffer, is_waiting) {
                let call = self.begin(name).await?;
                *awaited.lock() = Some(call);
            }
            to.write_all(&buffer).await?;
            buffer.clear();
        }
        Ok(to.shutdown().await?)
    }

    async fn pass_answers(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        awaited: &Unanswered<'_>,
    ) -> Result<(), Parting> {
        let mut buffer = Vec::with_capacity(BUFFER_BYTES);
        while from.read_buf(&mut buffer).await? > 0 {
            let call = awaited.lock().take();
            if let Some(mut call) = call {
                call.outcome = CallOutcome::ReplyLost;
                self.step(|server| server.answer_call(&call.ticket))?;
                call.hold(!call.ticket.is_intercepted()).await?;
                if call.ticket.effect == Effect::DropResponse {
                    return Err(call.silence());
                }
                call.outcome = CallOutcome::Answered;
            }
            to.write_all(&buffer).await?;
            buffer.clear();
        }
        Ok(to.shutdown().await?)
    }

    async fn begin(&self, name: Option<String>) -> Result<OpenCall<'_>, Parting> {
        let callee = Callee {
            proxy: self.proxy.clone(),
            name: name.map(Name::from),
        };
        let mut call = OpenCall {
            line: self,
            ticket: self.step(|server| server.begin_call(self.process, callee))?,
            outcome: CallOutcome::Lost,
        };
        call.hold(call.ticket.is_intercepted()).await?;
        match call.ticket.effect {
            Effect::DropRequest => Err(call.silence()),
            Effect::Error => {
                call.outcome = CallOutcome::Refused;
                Err(Parting::Refuse)
            }
            _ => {
                call.outcome = CallOutcome::Unanswered;
                Ok(call)
            }
        }
    }
}

impl OpenCall<'_> {
    /// Waits while its process is frozen, and with `is_due` for as long as its rules say. Fails if it goes no further.
    async fn hold(&self, is_due: bool) -> Result<(), Parting> {
        let (line, ticket) = (self.line, &self.ticket);
        if is_due && ticket.wait_ms > 0 {
            sleep(Duration::from_millis(ticket.wait_ms.into())).await;
            if !line.step(|server| server.resume_call(ticket))? {
                return Err(Parting::Close);
            }
        }
        line.hub
            .watch(|server| !server.condition(line.process).is_frozen())
            .await;
        match line.step(|server| server.condition(line.process))? {
            // It must not act on an error in the moment that it has left.
            Condition::Crashed => Err(Parting::Hang),
            _ => Ok(()),
        }
    }

    fn silence(&self) -> Parting {
        if self.ticket.hangs {
            Parting::Hang
        } else {
            Parting::Close
        }
    }
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        // A core that has panicked has no trace left to keep.
        let _ = self
            .line
            .step(|server| server.end_call(&self.ticket, self.outcome));
    }
}

async fn close(mut stream: TcpStream) -> io::Result<u64> {
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
