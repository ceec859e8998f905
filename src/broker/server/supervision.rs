//! What those who run a program need of the server, beyond what a test does.

use super::parked::Holder;
use super::{ConnectionId, Server};
use crate::broker::faults::Witness;
use crate::model::error::Error;
use crate::model::fault::{Action, Fault};
use crate::model::kafka::ProcessId;
use crate::model::process::{Condition, InputChanges, Standing};
use crate::model::state::TransactionState;
use crate::observe::trace::EventKind;

impl Server {
    /// While they are not armed, no rule matches or counts anything.
    /// The producers from before they are armed belong to the set-up, and are never taken for dead.
    pub(crate) fn arm_faults(&mut self, armed: bool) {
        self.faults.armed = armed;
        if armed {
            self.engine.spare_transactional_ids();
        }
    }

    pub(crate) fn watch_requests(&mut self, witness: Witness, with_deliveries: bool) {
        self.faults.witness_wants_deliveries = with_deliveries;
        self.faults.witness = Some(witness);
    }

    pub(crate) fn orphans(&self) -> Vec<TransactionState> {
        let mut transactions = self.state().transactions;
        transactions.retain(|it| self.engine.transactions().is_orphan(&it.transactional_id));
        transactions
    }

    pub(crate) fn conditions(&self) -> &[Condition] {
        self.engine.processes().conditions()
    }

    pub(crate) fn standing(&self) -> Standing {
        let mut standing = self.engine.standing();
        standing.is_disturbed = self.is_disturbed();
        standing.signed_off.clone_from(&self.signed_off);
        standing.feeds.clone_from(&self.feeder.feeds);
        standing.input_changes = self.input_changes();
        standing
    }

    pub(crate) fn input_changes(&self) -> InputChanges {
        self.feeder.changes.clone()
    }

    /// Whether a fault is still running its course.
    pub(crate) fn is_disturbed(&self) -> bool {
        self.engine.is_disturbed()
            || self.agenda.next_deadline().is_some()
            || self.parked.has_delays()
            || !self.dependencies.delayed.is_empty()
    }

    /// Why a write was refused for want of room, if one was.
    pub(crate) fn overflow(&self) -> Option<String> {
        self.engine.overflow.clone()
    }

    /// No report shows these rules unless they have struck.
    pub(crate) fn make_optional(&mut self, rules: &[u64]) {
        self.faults.optional = rules.to_vec();
    }

    /// Undoes all that faults and actions have broken, for the program's check.
    pub(crate) fn end_program(&mut self) {
        self.discard_what_waits();
        self.engine.end_program();
        if self.engine.has_paused_followers() {
            self.out().record(EventKind::action(&Action::heal(), None));
        }
        self.engine.heal();
        self.settle();
    }

    /// The program is started once more. Its requests are watched again, but no rule fires.
    pub(crate) fn resume_program(&mut self, witness: Witness) {
        self.faults.retire();
        self.faults.witness = Some(witness);
        self.faults.armed = true;
    }

    /// The rules so far fire no more, and these take their place.
    pub(crate) fn replace_faults(&mut self, faults: &[Fault]) -> Result<(), Error> {
        let witness = self.faults.witness.take();
        self.faults.retire();
        self.faults.witness = witness;
        for fault in faults {
            let id = self.add_fault(fault.clone())?.id;
            self.faults.optional.push(id);
        }
        Ok(())
    }

    /// From now on, a Fetch gets at most a third of a partition.
    pub(crate) fn ration_fetches(&mut self) {
        self.engine.rations_fetches = true;
    }

    pub(crate) fn close_connections(&mut self) {
        self.close_all(|_| true);
        self.settle();
    }

    /// Of those that a process has open, or 0. Ids rise with time, from 1.
    pub(crate) fn newest_connection(&self, process: ProcessId) -> ConnectionId {
        let newest = self
            .connections
            .iter()
            .rfind(|(_, open)| open.session.process == process);
        newest.map_or(0, |(id, _)| *id)
    }

    pub(crate) fn note_start(&mut self, process: ProcessId) {
        self.engine.record_process(process, "started", "");
        self.settle();
    }

    /// Ends the sessions of a process that has signed off, or the locks of a zombie, as their time-outs would.
    pub(crate) fn end_sessions(&mut self, process: ProcessId) {
        let is_zombie = self.engine.processes().condition(process) == Condition::Zombie;
        if self.signed_off.remove(&process) || is_zombie {
            self.engine
                .end_sessions(process, "had closed all its connections", false);
            self.settle();
        }
    }

    /// The process has died, and `how`. `next` is the condition of what takes its place.
    pub(crate) fn drop_process(&mut self, process: ProcessId, how: &str, next: Condition) {
        self.parked.take_held(Holder::Freeze(process));
        self.close_all(|open| open.session.process == process);
        self.signed_off.remove(&process);
        self.engine.forget_process(process, how, next);
        self.settle();
    }
}
