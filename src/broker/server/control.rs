//! What a test can do to the server, and see of it.

use super::Server;
use super::parked::Holder;
use crate::broker::engine::BatchView;
use crate::broker::faults::Faults;
use crate::broker::partition::Partition;
use crate::model::config::BrokerConfig;
use crate::model::error::Error;
use crate::model::fault::{Fault, Rule};
use crate::model::kafka::{Offset, TopicPartition};
use crate::model::request::Cue;
use crate::model::state::State;
use crate::model::wording::joined;
use crate::observe::page::Page;
use crate::observe::report::Snapshot;
use crate::observe::trace::{Event, Trace};

impl Server {
    pub(crate) fn config(&self) -> &BrokerConfig {
        self.engine.config()
    }

    pub(crate) fn faults(&self) -> &Faults {
        &self.faults
    }

    pub(crate) fn state(&self) -> State {
        self.engine.state()
    }

    /// Rises with every input that may have changed the state.
    pub(crate) fn changes(&self) -> u64 {
        self.changes
    }

    /// The batches that hold the first `limit` records from the offset `from`.
    pub(crate) fn batches(
        &self,
        topic: &str,
        partition: Option<i32>,
        from: Offset,
        limit: usize,
    ) -> Result<Vec<BatchView>, Error> {
        let partition = self.engine.topics().find_partition(topic, partition)?;
        Ok(BatchView::of(partition, from, limit))
    }

    pub(crate) fn trace(&self) -> &Trace {
        &self.engine.outbox().trace
    }

    /// Those after the one numbered `seq` that the trace still holds.
    pub(crate) fn events(&self, seq: u64) -> Vec<Event> {
        self.trace().since(seq).collect()
    }

    /// Shows `tap` the events so far, and then each new one.
    pub(crate) fn tap_events(&mut self, tap: impl Fn(&Event) + Send + 'static) {
        self.trace().since(0).for_each(|event| tap(&event));
        self.tap = Some(Box::new(tap));
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let copy = |id: &TopicPartition| {
            let partition = self.engine.topics().partition(id);
            partition.map(Partition::copy_log).unwrap_or_default()
        };
        let timestamp = self.engine.outbox().timestamp;
        Snapshot::new(
            self.ledger.clone(),
            self.trace(),
            &self.faults.reported(),
            timestamp,
            copy,
        )
    }

    pub(crate) fn page(&self) -> Page {
        let state = self.state();
        let addresses = state.brokers.iter().map(|broker| &broker.address);
        Page {
            snapshot: self.snapshot(),
            trace: self.trace().copy(),
            bootstrap: joined(addresses, ","),
            partitions: state.partitions,
        }
    }

    pub(crate) fn add_fault(&mut self, fault: Fault) -> Result<Rule, Error> {
        let actions = fault.actions().iter();
        actions
            .clone()
            .try_for_each(|it| self.engine.processes().check(it))?;
        for action in actions.clone().filter(|it| it.verb.strikes_a_dependency()) {
            self.dependencies.check(action.proxy.as_deref())?;
        }
        if fault.cue() == Some(Cue::Call) {
            self.dependencies.check(fault.proxy.as_deref())?;
        }
        let brokers = actions.flat_map(|it| it.broker.iter().chain(it.isr.iter().flatten()));
        for broker in brokers.chain(&fault.broker) {
            self.engine.brokers().find(*broker)?;
        }
        let rule = self.faults.add(fault)?;
        for warning in rule.warnings() {
            self.warn(format_args!("{warning}"));
        }
        Ok(rule)
    }

    /// The requests that the rule holds are discarded with it.
    pub(crate) fn remove_fault(&mut self, id: u64) -> Result<Rule, Error> {
        self.parked.take_held(Holder::Rule(id));
        self.faults.remove(id)
    }
}
