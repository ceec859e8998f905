//! The shell around the [`Server`]: its clock, its ports and its connections.

mod buffers;
mod connection;
mod port;

use std::collections::HashMap;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};

pub(crate) use buffers::Share;
pub(crate) use port::Port;

use crate::fault::Action;
use crate::kafka::{BrokerId, Time};
use crate::server::{Client, ConnectionId, Delivery, Output, Server};
use crate::{Error, ErrorKind};

/// After a failed accept, which mostly means that the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// The one server, shared by the connections, the control API and the user's handle.
pub(crate) struct Hub {
    pub buffers: Arc<buffers::Buffers>,
    shared: Mutex<Shared>,
    /// The wall clock is read once, so that the cluster's time never steps back.
    started: (Instant, Time),
    runtime: Handle,
    rearm: Notify,
    /// Rung when the core panics, and while the supervised command is doomed.
    alarm: Notify,
}

struct Shared {
    server: Server,
    /// The control port, then each broker's at its id.
    ports: Vec<Port>,
    mailboxes: HashMap<ConnectionId, mpsc::UnboundedSender<Delivery>>,
    /// Woken after the next step.
    watchers: Vec<Waker>,
    /// When the timer will next fire.
    armed: Time,
    /// Why a broker that should have started did not.
    refused: Option<Error>,
    /// Set for good if the core panics.
    failure: Option<Error>,
}

impl Hub {
    /// Starts serving the brokers' ports on `runtime`.
    pub(crate) fn start(server: Server, ports: Vec<Port>, runtime: &Handle) -> Arc<Self> {
        let (now, brokers) = (server.engine.out.now, server.engine.brokers.iter().len());
        let shared = Shared {
            server,
            ports,
            mailboxes: HashMap::new(),
            watchers: Vec::new(),
            armed: now,
            refused: None,
            failure: None,
        };
        let hub = Arc::new(Self {
            buffers: Arc::default(),
            shared: Mutex::new(shared),
            started: (Instant::now(), now),
            runtime: runtime.clone(),
            rearm: Notify::new(),
            alarm: Notify::new(),
        });
        runtime.spawn(hub.clone().keep_time());
        for broker in 1..=brokers {
            let hub = hub.clone();
            runtime.spawn(async move {
                loop {
                    tokio::spawn(connection::serve(
                        hub.clone(),
                        broker as BrokerId,
                        hub.accept(broker).await,
                    ));
                }
            });
        }
        hub
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn max_idle(&self) -> Duration {
        let ms = self.lock().server.engine.config.connections_max_idle_ms;
        // A negative setting means never.
        Duration::from_millis(ms.try_into().unwrap_or(u32::MAX).into())
    }

    #[track_caller]
    fn warn(&self, warning: std::fmt::Arguments<'_>) {
        let out = &mut self.lock().server.engine.out;
        out.warnings.warn(self.now(), warning);
    }

    fn now(&self) -> Time {
        self.started
            .1
            .after(self.started.0.elapsed().as_millis() as i64)
    }

    /// Gives the server one input, and carries out what follows. Fails only if the core has panicked.
    pub(crate) fn step<T>(&self, input: impl FnOnce(&mut Server) -> T) -> Result<T, Error> {
        self.step_locked(&mut self.lock(), input)
    }

    fn step_locked<T>(
        &self,
        shared: &mut Shared,
        input: impl FnOnce(&mut Server) -> T,
    ) -> Result<T, Error> {
        shared.failure.clone().map_or(Ok(()), Err)?;
        let result = catch_unwind(AssertUnwindSafe(|| {
            shared.server.advance(self.now());
            let result = input(&mut shared.server);
            self.carry_out(shared);
            result
        }));
        shared.watchers.drain(..).for_each(Waker::wake);
        result.map_err(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            let failure = Error::new(
                ErrorKind::Failed,
                format!(
                    "klamm has stopped on a bug of its own: {}",
                    message.unwrap_or("a panic")
                ),
            );
            tracing::error!("{failure}");
            // Clients must see a dead cluster at once, rather than wait on a silent one.
            shared.ports.iter_mut().skip(1).for_each(Port::stop);
            shared.mailboxes.clear();
            self.alarm.notify_one();
            shared.failure.insert(failure).clone()
        })
    }

    fn carry_out(&self, shared: &mut Shared) {
        while !shared.server.outputs.is_empty() {
            let mut failed = Vec::new();
            for output in shared.server.outputs.drain(..) {
                match output {
                    // Its task may just have ended.
                    Output::Connection(id, delivery) => drop(
                        shared
                            .mailboxes
                            .get(&id)
                            .map(|mailbox| mailbox.send(delivery)),
                    ),
                    Output::Broker { id, running: false } => shared.ports[id as usize].stop(),
                    Output::Broker { id, running: true } => {
                        let _context = self.runtime.enter();
                        failed.extend(
                            shared.ports[id as usize]
                                .listen()
                                .err()
                                .map(|error| (id, error)),
                        );
                    }
                }
            }
            for (id, error) in failed {
                tracing::error!("broker {id} stays stopped: {error}");
                shared.refused = Some(error);
                shared
                    .server
                    .act(&Action::stop_broker().broker(id))
                    .expect("any broker can be stopped");
            }
        }
        if shared.server.client == Client::Doomed {
            self.alarm.notify_one();
        }
        let deadline = shared.server.next_deadline();
        if deadline < shared.armed {
            shared.armed = deadline;
            self.rearm.notify_one();
        }
    }

    pub(crate) fn act(&self, action: &Action) -> Result<(), Error> {
        let mut shared = self.lock();
        shared.refused = None;
        self.step_locked(&mut shared, |server| server.act(action))??;
        shared.refused.take().map_or(Ok(()), Err)
    }

    /// Waits until `probe` finds something. It looks at once, and then after each step.
    pub(crate) async fn watch<T>(
        &self,
        mut probe: impl FnMut(&Server) -> Option<T>,
    ) -> Result<T, Error> {
        poll_fn(|context| {
            let mut shared = self.lock();
            shared.failure.clone().map_or(Ok(()), Err)?;
            if let Some(found) = probe(&shared.server) {
                return Poll::Ready(Ok(found));
            }
            shared.watchers.push(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Waits for the core to panic.
    #[cfg(feature = "cli")]
    pub(crate) async fn failure(&self) -> Error {
        loop {
            if let Some(failure) = self.lock().failure.clone() {
                return failure;
            }
            self.alarm.notified().await;
        }
    }

    /// Waits for `crash-client` to strike. Unlike [`Hub::watch`], it costs the requests before that nothing.
    #[cfg(feature = "cli")]
    pub(crate) async fn crash(&self) -> Result<(), Error> {
        while self.step(|server| server.client)? != Client::Doomed {
            self.alarm.notified().await;
        }
        Ok(())
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let wait = {
                let mut shared = self.lock();
                let Ok(deadline) = self.step_locked(&mut shared, |server| server.next_deadline())
                else {
                    return;
                };
                shared.armed = deadline;
                Duration::from_millis(deadline.0.saturating_sub(self.now().0).max(0) as u64)
            };
            drop(tokio::time::timeout(wait, self.rearm.notified()).await);
        }
    }

    /// The next connection to a broker's port or, for 0, to the control port.
    pub(crate) async fn accept(&self, port: usize) -> TcpStream {
        loop {
            match poll_fn(|context| self.lock().ports[port].poll_accept(context)).await {
                Ok(stream) => return stream,
                Err(error) => self.warn(format_args!(
                    "cannot accept a connection, and will keep trying: {error}; `ulimit -n` may be too low"
                )),
            }
            tokio::time::sleep(ACCEPT_BACKOFF).await;
        }
    }

    /// Frees the ports, without waiting for the last handle to go.
    pub(crate) fn close_ports(&self) {
        self.lock().ports.iter_mut().for_each(Port::close);
    }
}
