//! What those who run a program against a cluster need of it, beyond what a test does.

use std::time::Duration;

use super::{Cluster, block_on};
use crate::broker::faults::Witness;
use crate::broker::server::{ConnectionId, Server};
use crate::model::error::Error;
use crate::model::fault::{Fault, Rule};
use crate::model::input::Input;
use crate::model::kafka::ProcessId;
use crate::model::process::{Condition, InputChanges, Standing};
use crate::model::state::TransactionState;
use crate::observe::page::Page;

impl Cluster {
    /// While they are not armed, no rule matches or counts anything.
    pub(crate) fn arm_faults(&self, armed: bool) -> Result<(), Error> {
        self.hub.step(|server| server.arm_faults(armed))
    }

    pub(crate) fn watch_requests(
        &self,
        witness: Witness,
        with_deliveries: bool,
    ) -> Result<(), Error> {
        self.hub
            .step(|server| server.watch_requests(witness, with_deliveries))
    }

    /// Disarms the faults, and undoes what they have broken.
    pub(crate) fn end_program(&self) -> Result<(), Error> {
        self.arm_faults(false)?;
        self.hub.step(Server::end_program)
    }

    /// Watches the program's requests again, with no rule in force.
    pub(crate) fn resume_program(&self, witness: Witness) -> Result<(), Error> {
        self.hub.step(|server| server.resume_program(witness))
    }

    /// The rules so far fire no more, and these take their place.
    pub(crate) fn replace_faults(&self, faults: &[Fault]) -> Result<(), Error> {
        self.hub.step(|server| server.replace_faults(faults))?
    }

    pub(crate) fn ration_fetches(&self) -> Result<(), Error> {
        self.hub.step(Server::ration_fetches)
    }

    /// Gives the loopback port through which `process` reaches the dependency at `address`.
    #[cfg(feature = "cli")]
    pub(crate) fn open_proxy(
        &self,
        proxy: &str,
        process: ProcessId,
        address: std::net::SocketAddr,
    ) -> Result<u16, Error> {
        crate::shell::proxy::open(&self.hub, proxy.into(), process, address)
    }

    /// The URL of its Schema Registry, if it has one.
    pub(crate) fn registry(&self) -> Option<&str> {
        let schemas = self.hub.step(|server| server.schemas()).ok()?;
        schemas.0.map(|_| self.control())
    }

    /// That of the latest event.
    pub(crate) fn last_seq(&self) -> Result<u64, Error> {
        self.hub.step(|server| server.trace().last_seq())
    }

    /// Whether the program has carried out the action `heal`.
    pub(crate) fn was_healed(&self) -> Result<bool, Error> {
        self.hub.step(|server| server.faults().were_retired())
    }

    /// No report shows these rules unless they have struck.
    pub(crate) fn make_optional(&self, rules: &[u64]) -> Result<(), Error> {
        self.hub.step(|server| server.make_optional(rules))
    }

    pub(crate) fn close_connections(&self) -> Result<(), Error> {
        self.hub.step(Server::close_connections)
    }

    /// A handle that may outlive this one, and whose drop stops nothing.
    pub(crate) fn lend(&self) -> Self {
        Self {
            hub: self.hub.clone(),
            bootstraps: self.bootstraps.clone(),
            control: self.control.clone(),
            ca_pem: self.ca_pem.clone(),
            trace_file: None,
            thread: None,
        }
    }

    /// Gives the conditions of the processes once they are not the `known` ones, and fails if the core panics first.
    pub(crate) async fn alarm(&self, known: &[Condition]) -> Result<Vec<Condition>, Error> {
        self.hub.alarm(known).await
    }

    pub(crate) fn conditions(&self) -> Result<Vec<Condition>, Error> {
        self.hub.step(|server| server.conditions().to_vec())
    }

    pub(crate) fn standing(&self) -> Result<Standing, Error> {
        self.hub.step(|server| server.standing())
    }

    pub(crate) fn input_changes(&self) -> Result<InputChanges, Error> {
        self.hub.step(|server| server.input_changes())
    }

    pub(crate) fn note_start(&self, process: ProcessId) -> Result<(), Error> {
        self.hub.step(|server| server.note_start(process))
    }

    /// Closes a dead process's connections, and ends its dynamic memberships. `next` is its condition from now on.
    pub(crate) fn drop_process(
        &self,
        process: ProcessId,
        how: impl ToString,
        next: Condition,
    ) -> Result<(), Error> {
        self.hub
            .step(|server| server.drop_process(process, &how.to_string(), next))
    }

    pub(crate) fn end_sessions(&self, process: ProcessId) -> Result<(), Error> {
        self.hub.step(|server| server.end_sessions(process))
    }

    pub(crate) fn newest_connection(&self, process: ProcessId) -> Result<ConnectionId, Error> {
        self.hub.step(|server| server.newest_connection(process))
    }

    /// Waits, for at most `timeout`, until a process's connections after `older` have been read to their end.
    pub(crate) fn drain(&self, process: ProcessId, older: ConnectionId, timeout: Duration) {
        let drained = |server: &Server| {
            let is_read = server
                .conditions()
                .get(process)
                .is_none_or(|it| it.is_served());
            !is_read || server.newest_connection(process) <= older
        };
        block_on(self.hub.watch(drained), timeout);
    }

    /// Creates the topics that are missing, and refuses a record that its topic would.
    pub(crate) fn load_inputs(
        &self,
        inputs: &[Input],
        most_instalments: usize,
    ) -> Result<(), Error> {
        self.hub
            .step(|server| server.load_inputs(inputs, most_instalments))?
    }

    /// The next instalment of these inputs is due. Gives whether anything has come of that.
    pub(crate) fn feed(&self, due: &[usize]) -> Result<bool, Error> {
        self.hub.step(|server| server.feed(due))?
    }

    pub(crate) fn feed_all(&self) -> Result<(), Error> {
        self.hub.step(Server::feed_all)?
    }

    /// The transactions that dead processes have left open, and that nobody has taken over.
    pub(crate) fn orphans(&self) -> Result<Vec<TransactionState>, Error> {
        self.hub.step(|server| server.orphans())
    }

    pub(crate) fn rules(&self) -> Result<Vec<Rule>, Error> {
        self.hub.step(|server| server.faults().rules().to_vec())
    }

    pub(crate) fn page(&self) -> Result<Page, Error> {
        self.hub.step(|server| server.page())
    }

    /// Gives whether the file of [`Builder::trace`](super::Builder::trace) is complete. A page is left to the caller.
    pub(crate) fn close_trace(&mut self) -> Result<bool, Error> {
        self.trace_file.take().map_or(Ok(false), |it| it.close())
    }

    /// What klamm has run out of, if a client has felt it. A full log counts only `with_logs`.
    pub(crate) fn shortage(&self, with_logs: bool) -> Result<Option<String>, Error> {
        let full = self.hub.step(|server| server.overflow())?;
        Ok(self.hub.shortage().or(full.filter(|_| with_logs)))
    }

    /// Gives the core's panic as an error, where the drop would panic again.
    pub(crate) fn into_healthy(self) -> Result<Self, Error> {
        if let Err(failure) = self.hub.step(|_| ()) {
            std::mem::forget(self);
            return Err(failure);
        }
        Ok(self)
    }
}
