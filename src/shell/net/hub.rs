//! The one lock around the server: every input goes in under it, and its outputs are carried out before it is let go.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

use super::buffers::Buffers;
use super::clock::Clock;
use super::port::Port;
use crate::broker::server::{ConnectionId, Delivery, Output, Server};
use crate::model::error::{Error, ErrorKind};
use crate::model::fault::Action;
use crate::model::kafka::{BrokerId, ListenerId, Name};
use crate::model::process::Condition;
use crate::model::request::Session;
use crate::model::time::Time;

/// After a failed accept, which mostly means that the process is out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// What a port is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Endpoint {
    Control,
    Broker(BrokerId, ListenerId),
    /// By its place among the proxies.
    Proxy(usize),
}

pub(super) type Mailbox = mpsc::UnboundedReceiver<Delivery>;

/// Shared by the connections, the control API and the user's handle.
pub(crate) struct Hub {
    /// Tells it from the next cluster on the same ports, which may have the same seed.
    pub id: u64,
    pub buffers: Arc<Buffers>,
    /// For how long at most a look at the cluster waits until no fault is running its course.
    pub calm_wait: Option<Duration>,
    shared: Mutex<Shared>,
    clock: Clock,
    logs_warnings: bool,
    pub runtime: Handle,
    rearm: Notify,
    /// Rung when the core panics, and when an action strikes a process.
    alarm: Notify,
}

struct Shared {
    server: Server,
    ports: BTreeMap<Endpoint, Port>,
    mailboxes: HashMap<ConnectionId, mpsc::UnboundedSender<Delivery>>,
    /// For each port of a proxy: its dependency, and its connections.
    proxies: Vec<(Name, JoinSet<()>)>,
    /// Woken after the next step.
    watchers: Vec<Waker>,
    /// When the timer will next fire.
    armed: Time,
    /// Why a broker that should have started did not.
    refused: Option<Error>,
    /// What klamm has lacked, so that a client was kept waiting.
    shortage: Option<String>,
    /// Set for good if the core panics.
    failure: Option<Error>,
}

impl Hub {
    pub(crate) fn new(
        server: Server,
        ports: BTreeMap<Endpoint, Port>,
        clock: Clock,
        logs_warnings: bool,
        calm_wait: Option<Duration>,
    ) -> Arc<Self> {
        let shared = Shared {
            server,
            ports,
            mailboxes: HashMap::new(),
            proxies: Vec::new(),
            watchers: Vec::new(),
            armed: Time(0),
            refused: None,
            shortage: None,
            failure: None,
        };
        Arc::new(Self {
            id: RandomState::new().hash_one(()),
            buffers: Arc::default(),
            calm_wait,
            shared: Mutex::new(shared),
            clock,
            logs_warnings,
            runtime: Handle::current(),
            rearm: Notify::new(),
            alarm: Notify::new(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn max_idle(&self) -> Duration {
        let ms = self.lock().server.config().connections_max_idle_ms;
        // A negative setting means never.
        Duration::from_millis(ms.try_into().unwrap_or(u32::MAX).into())
    }

    pub(super) fn max_frame(&self) -> usize {
        self.lock().server.config().socket_request_max_bytes
    }

    #[track_caller]
    pub(super) fn warn(&self, warning: std::fmt::Arguments<'_>) {
        let mut shared = self.lock();
        shared.server.warn(warning);
        // A core that has panicked has said all there is to say.
        let _ = self.step_locked(&mut shared, |_| ());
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
            shared.server.advance(self.clock.now());
            let result = input(&mut shared.server);
            self.carry_out(shared);
            result
        }));
        shared.watchers.drain(..).for_each(Waker::wake);
        result.map_err(|panic| self.fail(shared, &*panic))
    }

    fn fail(&self, shared: &mut Shared, panic: &dyn Any) -> Error {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(panic.downcast_ref::<&str>().copied());
        let cause = cause.unwrap_or("a panic");
        let message = format!("klamm has stopped on a bug of its own: {cause}");
        tracing::error!("{message}");
        // Clients must see a dead cluster at once, rather than wait on a silent one.
        let brokers = shared.ports.range_mut(Endpoint::Broker(0, 0)..);
        brokers.for_each(|(_, port)| port.stop());
        shared.mailboxes.clear();
        self.alarm.notify_one();
        let failure = Error::new(ErrorKind::Failed, message);
        shared.failure.insert(failure).clone()
    }

    fn carry_out(&self, shared: &mut Shared) {
        let mut unstarted = Vec::new();
        for output in shared.server.take_outputs() {
            match output {
                Output::Connection(id, delivery) => {
                    // Its task may just have ended.
                    let _ = shared.mailboxes.get(&id).map(|to| to.send(delivery));
                }
                Output::Broker { id, running } => {
                    let _context = self.runtime.enter();
                    let own = Endpoint::Broker(id, 0)..Endpoint::Broker(id + 1, 0);
                    let mut ports = shared.ports.range_mut(own).map(|(_, port)| port);
                    if !running {
                        ports.for_each(Port::stop);
                    } else if let Err(error) = ports.try_for_each(Port::listen) {
                        unstarted.push((id, error));
                    }
                }
                Output::Dependency { proxy, running } => {
                    let _context = self.runtime.enter();
                    let all = shared
                        .proxies
                        .iter_mut()
                        .zip(shared.ports.range_mut(Endpoint::Proxy(0)..));
                    for ((_, relays), (_, port)) in all.filter(|((name, _), _)| *name == proxy) {
                        if !running {
                            port.stop();
                            relays.abort_all();
                        } else if let Err(error) = port.listen() {
                            shared.shortage =
                                Some(format!("the proxy of {proxy} stayed stopped: {error}"));
                        }
                    }
                }
                Output::Warning(warning) if self.logs_warnings => tracing::warn!("{warning}"),
                Output::Warning(_) => {}
                Output::ProcessStruck => self.alarm.notify_one(),
            }
        }
        for (id, error) in unstarted {
            tracing::error!("broker {id} stays stopped: {error}");
            shared.shortage = Some(format!("broker {id} stayed stopped: {error}"));
            shared.refused = Some(error);
            let stop = Action::stop_broker().broker(id);
            shared.server.act(&stop).expect("any broker can be stopped");
            self.carry_out(shared);
        }
        let deadline = shared.server.next_deadline();
        if deadline < shared.armed {
            shared.armed = deadline;
            self.rearm.notify_one();
        }
    }

    /// `None` if the broker takes no connection now.
    pub(super) fn connect(&self, session: Session) -> Option<(ConnectionId, Mailbox)> {
        let mut shared = self.lock();
        let id = self.step_locked(&mut shared, |server| server.connect(session));
        let id = id.ok().flatten()?;
        let (sender, mailbox) = mpsc::unbounded_channel();
        shared.mailboxes.insert(id, sender);
        Some((id, mailbox))
    }

    pub(super) fn disconnect(&self, id: ConnectionId) {
        // A core that has panicked has no connections left to forget.
        let _ = self.step(|server| server.disconnect(id));
        self.lock().mailboxes.remove(&id);
    }

    pub(crate) fn act(&self, action: &Action) -> Result<(), Error> {
        let mut shared = self.lock();
        shared.refused = None;
        self.step_locked(&mut shared, |server| server.act(action))??;
        shared.refused.take().map_or(Ok(()), Err)
    }

    /// Waits until `holds` does, or the core has panicked. It looks at once, and then after each step.
    pub(crate) async fn watch(&self, holds: impl Fn(&Server) -> bool) {
        poll_fn(|context| {
            let mut shared = self.lock();
            if shared.failure.is_some() || holds(&shared.server) {
                return Poll::Ready(());
            }
            shared.watchers.push(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Gives the conditions of the processes once they are not the `known` ones, and fails if the core panics first.
    /// Unlike [`Hub::watch`], it costs the requests before that nothing.
    pub(crate) async fn alarm(&self, known: &[Condition]) -> Result<Vec<Condition>, Error> {
        loop {
            let conditions = self.step(|server| server.conditions().to_vec())?;
            if conditions != known {
                return Ok(conditions);
            }
            self.alarm.notified().await;
        }
    }

    pub(super) async fn keep_time(self: Arc<Self>) {
        while let Ok(wait) = self.arm_timer() {
            // Either way, it is time to look again.
            let _ = tokio::time::timeout(wait, self.rearm.notified()).await;
        }
    }

    fn arm_timer(&self) -> Result<Duration, Error> {
        let mut shared = self.lock();
        shared.armed = self.step_locked(&mut shared, |server| server.next_deadline())?;
        let ms = shared.armed.0.saturating_sub(self.clock.now().time.0);
        Ok(Duration::from_millis(ms.max(0) as u64))
    }

    pub(crate) async fn accept(&self, endpoint: Endpoint) -> TcpStream {
        loop {
            let accepted = poll_fn(|context| match self.lock().ports.get_mut(&endpoint) {
                Some(port) => port.poll_accept(context),
                None => Poll::Pending,
            });
            match accepted.await {
                Ok(stream) => return stream,
                // Its client has changed its mind.
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    let why = format!("{error}; `ulimit -n` may be too low");
                    self.warn(format_args!(
                        "cannot accept a connection, and will keep trying: {why}"
                    ));
                    self.lock().shortage =
                        Some(format!("klamm could not accept a connection: {why}"));
                }
            }
            tokio::time::sleep(ACCEPT_BACKOFF).await;
        }
    }

    pub(crate) fn add_proxy(&self, proxy: &Name, port: Port) -> Endpoint {
        let mut shared = self.lock();
        let endpoint = Endpoint::Proxy(shared.proxies.len());
        shared.proxies.push((proxy.clone(), JoinSet::new()));
        shared.ports.insert(endpoint, port);
        endpoint
    }

    /// It ends when its dependency is stopped.
    pub(crate) fn add_relay(
        &self,
        endpoint: Endpoint,
        relay: impl Future<Output = ()> + Send + 'static,
    ) {
        if let Endpoint::Proxy(index) = endpoint {
            let relays = &mut self.lock().proxies[index].1;
            while relays.try_join_next().is_some() {}
            relays.spawn(relay);
        }
    }

    pub(crate) fn shortage(&self) -> Option<String> {
        self.lock().shortage.clone()
    }

    /// Frees the ports, without waiting for the last handle to go.
    pub(crate) fn close_ports(&self) {
        self.lock().ports.values_mut().for_each(Port::close);
    }
}
