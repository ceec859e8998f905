//! The handle through which a Rust test owns a cluster.

mod builder;
mod checks;
pub(crate) mod listener;
mod start;
mod supervision;
mod trace_file;

use std::fmt;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

pub use builder::Builder;
pub(crate) use trace_file::{sibling, write_file, write_trace};

use self::trace_file::TraceFile;
use crate::broker::engine::BatchView;
use crate::broker::server::Server;
use crate::model::error::{Error, ErrorKind};
use crate::model::fault::{Action, Fault, Rule};
use crate::model::state::{Record, State};
use crate::observe::report::{Identity, Report};
use crate::observe::trace::Event;
use crate::shell::net::Hub;

/// A running cluster. It serves from its own thread, and stops on drop.
/// It works alike in `#[test]` and `#[tokio::test]`.
///
/// ```
/// use klamm::{Action, Cluster};
///
/// let cluster = Cluster::builder().topic("orders", 1).start()?;
/// // Point a Kafka client at `cluster.bootstrap()`, then break something.
/// cluster.act(Action::stop_broker().broker(1))?;
/// assert_eq!(cluster.state().partition("orders", 0).unwrap().leader, Some(2));
/// # Ok::<(), klamm::Error>(())
/// ```
///
/// # Panics
///
/// Should klamm ever meet a bug of its own, it closes its ports. From then on the methods that return a
/// `Result` give [`ErrorKind::Failed`], and the others, like the drop, panic, so that no test passes by accident.
pub struct Cluster {
    hub: Arc<Hub>,
    /// For each process, the name and the addresses of each listener.
    pub(crate) bootstraps: Vec<Vec<(String, String)>>,
    control: String,
    ca_pem: Option<Arc<str>>,
    trace_file: Option<TraceFile>,
    /// `None` in a handle that is only lent.
    thread: Option<(tokio::sync::oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Cluster {
    /// Starts three brokers on free ports.
    pub fn start() -> Result<Self, Error> {
        Self::builder().start()
    }

    /// For any other settings.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The value for a client's `bootstrap.servers`: every broker's `host:port` in id order, with commas.
    pub fn bootstrap(&self) -> &str {
        &self.bootstraps[0][0].1
    }

    /// The same for a listener that [`Builder::listener`] has added.
    pub fn listener(&self, name: &str) -> Option<&str> {
        let own = self.bootstraps[0][1..].iter().find(|(own, _)| own == name);
        own.map(|(_, bootstrap)| bootstrap.as_str())
    }

    /// The certificate that clients must trust, as PEM text, if klamm has made one for TLS.
    pub fn ca_pem(&self) -> Option<&str> {
        self.ca_pem.as_deref()
    }

    /// The URL of the control API and the timeline.
    pub fn control(&self) -> &str {
        &self.control
    }

    pub(crate) fn look<T>(&self, look: impl FnOnce(&mut Server) -> T) -> T {
        self.hub
            .step(look)
            .unwrap_or_else(|failure| panic!("{failure}"))
    }

    /// Under a sweep, a test sees the cluster only once the fault has run its course.
    fn await_calm(&self) {
        if let Some(patience) = self.hub.calm_wait {
            block_on(self.hub.watch(|server| !server.is_disturbed()), patience);
        }
    }

    /// Adds a rule, and gives its id.
    pub fn add_fault(&self, fault: Fault) -> Result<u64, Error> {
        Ok(self.hub.step(|server| server.add_fault(fault))??.id)
    }

    /// Removes a rule, with any requests that it holds.
    pub fn remove_fault(&self, id: u64) -> Result<(), Error> {
        self.hub.step(|server| server.remove_fault(id).map(drop))?
    }

    /// The rules, in the order that they were added.
    pub fn faults(&self) -> Vec<Rule> {
        self.look(|server| server.faults().rules().to_vec())
    }

    /// How often a rule has fired.
    pub fn hits(&self, id: u64) -> Result<u64, Error> {
        self.hub.step(|server| Ok(server.faults().get(id)?.hits))?
    }

    /// Blocks until a rule has fired `hits` times.
    pub fn wait_for_hits(&self, id: u64, hits: u64, timeout: Duration) -> Result<(), Error> {
        block_on(
            self.hub
                .watch(|server| !server.faults().is_short_of(id, hits)),
            timeout,
        );
        self.hub
            .step(|server| server.faults().fired(id, hits).map(drop))?
    }

    /// Carries out an action. It has taken effect when this returns; on an error, nothing has changed.
    pub fn act(&self, action: Action) -> Result<(), Error> {
        self.hub.act(&action)
    }

    /// The brokers, partitions, transactions and groups, as they are now.
    pub fn state(&self) -> State {
        self.await_calm();
        self.look(|server| server.state())
    }

    /// Blocks until `condition` holds, and gives the state in which it did.
    pub fn wait_until(
        &self,
        timeout: Duration,
        mut condition: impl FnMut(&State) -> bool,
    ) -> Result<State, Error> {
        let started = Instant::now();
        loop {
            let (changes, state) = self.hub.step(|server| (server.changes(), server.state()))?;
            // The condition runs outside the lock, so it may use this cluster, or panic.
            if condition(&state) {
                return Ok(state);
            }
            let changed = self.hub.watch(|server| server.changes() != changes);
            let left = timeout.checked_sub(started.elapsed());
            if left.and_then(|left| block_on(changed, left)).is_none() {
                let message = format!("the cluster did not reach the awaited state in {timeout:?}");
                return Err(Error::new(ErrorKind::TimedOut, message));
            }
        }
    }

    /// Every offset of the leader's log, markers and aborted records included.
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<Record>, Error> {
        self.await_calm();
        let all = |server: &mut Server| server.batches(topic, Some(partition), 0, usize::MAX);
        let batches = self.hub.step(all)??;
        Ok(batches.iter().flat_map(BatchView::records).collect())
    }

    /// The events after the one numbered `seq`; 0 gives all.
    /// The trace holds the last 120,000, so the first may come later.
    pub fn trace(&self, seq: u64) -> Vec<Event> {
        self.look(|server| server.events(seq))
    }

    /// What went wrong so far, taking equal records for one operation.
    pub fn report(&self) -> Report {
        self.report_with(Identity::Record)
    }

    /// What went wrong so far, with `identity` to name an operation.
    pub fn report_with(&self, identity: Identity) -> Report {
        self.await_calm();
        self.look(|server| server.snapshot()).report(&identity)
    }

    /// Writes the trace as it is now: JSON Lines to a `.jsonl` file, or the timeline to a `.html` file.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        match &self.trace_file {
            // That file is already being written, and holds more than the trace does.
            Some(file) if file.is_streaming() && file.path == path => Ok(()),
            _ => write_trace(path, &self.page()?, &Identity::Record, None),
        }
    }

    /// Completes the file of [`Builder::trace`], as the drop would, but with an error to act on.
    pub(crate) fn finish_trace(&mut self) -> Result<(), Error> {
        match self.trace_file.as_ref().map(|file| file.path.clone()) {
            Some(path) if !self.close_trace()? => self.save_trace(path),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("bootstrap", &self.bootstrap())
            .field("control", &self.control)
            .finish_non_exhaustive()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.thread.take() else {
            return;
        };
        let health = self.hub.step(|_| ());
        if let Err(error) = self.finish_trace() {
            tracing::error!("{error}");
        }
        self.hub.close_ports();
        drop(stop);
        // The thread only drops its tasks, so this is brief, and no connection outlives the test.
        drop(thread.join());
        if let (Err(failure), false) = (health, thread::panicking()) {
            panic!("{failure}");
        }
    }
}

/// Unlike a runtime's own, this may be called from within any runtime. `None` on time-out.
fn block_on<T>(future: impl Future<Output = T>, timeout: Duration) -> Option<T> {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let started = Instant::now();
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(timeout.checked_sub(started.elapsed())?);
    }
}
