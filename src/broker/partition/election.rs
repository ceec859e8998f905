//! Who leads: elections, and what they do to the logs.

use super::{Partition, Replica};
use crate::broker::outbox::Outbox;
use crate::model::error::Error;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};
use crate::observe::trace::EventKind;

/// What ElectLeaders asks for.
#[derive(Clone, Copy)]
pub(crate) enum ElectionType {
    Preferred,
    Unclean,
}

impl Partition {
    /// The best running replica other than the leader: in sync, else eligible, else (if `unclean`) any.
    pub(super) fn successor(&self, unclean: bool) -> Option<usize> {
        let candidates = self.replicas.iter().enumerate().filter(|(_, replica)| {
            replica.running
                && self.leader != Some(replica.broker)
                && (unclean || replica.is_clean())
        });
        let (index, _) =
            candidates.min_by_key(|(_, replica)| (!replica.in_sync, !replica.eligible))?;
        Some(index)
    }

    pub(crate) fn elect_leader(
        &mut self,
        broker: Option<BrokerId>,
        unclean: bool,
        out: &mut Outbox,
    ) -> Result<(), Error> {
        let id = &self.id;
        let isr: Vec<BrokerId> = self.isr().collect();
        let hint = format!("the ISR is {isr:?}, and only unclean=true elects from outside it");
        let index = match broker {
            Some(broker) => self.replica_index(broker)?,
            None => self.successor(unclean).ok_or_else(|| {
                Error::invalid(format!("no other running broker can lead {id}: {hint}"))
            })?,
        };
        let replica = &self.replicas[index];
        let refuse = |problem: &str| {
            let message = format!("broker {} cannot lead {id}: {problem}", replica.broker);
            Err(Error::invalid(message))
        };
        if !replica.running {
            return refuse("it is stopped");
        }
        if !(unclean || replica.in_sync || replica.eligible && self.running_leader().is_none()) {
            return refuse(&hint);
        }
        self.make_leader(index, "elect-leader", out);
        Ok(())
    }

    pub(crate) fn needs_election(&self, election: ElectionType) -> bool {
        match election {
            ElectionType::Preferred => self.leader != Some(self.replicas[0].broker),
            ElectionType::Unclean => self.leader.is_none(),
        }
    }

    pub(crate) fn hold_election(
        &mut self,
        election: ElectionType,
        out: &mut Outbox,
    ) -> Result<(), Refusal> {
        if !self.needs_election(election) {
            return Err(ErrorCode::ElectionNotNeeded.into());
        }
        let index = match election {
            // The controller goes by the ISR, so it also elects a broker whose death it has not noticed.
            ElectionType::Preferred if self.replicas[0].in_sync => 0,
            ElectionType::Preferred => return Err(ErrorCode::PreferredLeaderNotAvailable.into()),
            ElectionType::Unclean => self
                .successor(true)
                .ok_or(ErrorCode::EligibleLeadersNotAvailable)?,
        };
        self.make_leader(index, "ElectLeaders", out);
        Ok(())
    }

    /// Without `failover` the controller has not noticed yet: the broker keeps its place in the ISR, and as leader.
    pub(crate) fn broker_stopped(&mut self, broker: BrokerId, failover: bool, out: &mut Outbox) {
        let Some(index) = self.index_of(broker) else {
            return;
        };
        self.replicas[index].running = false;
        if !failover {
            return;
        }
        let reason = format!("broker {broker} stopped");
        let was_in_sync = self.replicas[index].in_sync;
        self.replicas[index].leave_isr();
        if was_in_sync {
            self.isr_changed(reason.clone(), out);
        }
        if self.leader != Some(broker) {
            return;
        }
        if let Some(successor) = self.successor(self.config.unclean_leader_election) {
            return self.make_leader(successor, &reason, out);
        }
        self.replicas[index].high_watermark = self.high_watermark;
        self.lose_leader(&reason, out);
    }

    /// As when the disks of all its replicas fail. Those that were in sync may lead once they are back.
    pub(crate) fn remove_leader(&mut self, out: &mut Outbox) -> Result<(), Error> {
        const REASON: &str = "its replicas went offline";
        let leader = self.leader.and_then(|leader| self.index_of(leader));
        let leader = leader.ok_or_else(|| Error::invalid(format!("{} has no leader", self.id)))?;
        self.replicas[leader].high_watermark = self.high_watermark;
        self.replicas.iter_mut().for_each(Replica::leave_isr);
        self.isr_changed(REASON.into(), out);
        self.lose_leader(REASON, out);
        Ok(())
    }

    /// Another replica is back before the last leader, if there is one that may lead.
    pub(crate) fn restore_leader(&mut self, out: &mut Outbox) {
        let may_lead =
            |it: &(usize, &Replica)| it.1.running && it.1.eligible && self.leader.is_none();
        let candidates = self.replicas.iter().enumerate().filter(may_lead);
        if let Some((index, _)) = candidates.min_by_key(|it| self.last_leader == Some(it.1.broker))
        {
            self.make_leader(index, "its replicas are back", out);
        }
    }

    pub(super) fn lose_leader(&mut self, reason: &str, out: &mut Outbox) {
        self.leader = None;
        self.leader_epoch += 1;
        let reason = format!("{reason}, and no running replica is in sync");
        self.record_leader(false, &reason, out);
    }

    /// It has lost all that it had only in memory.
    pub(crate) fn broker_restarted(&mut self, broker: BrokerId, was_killed: bool) {
        if let Some(index) = self.index_of(broker) {
            self.replicas[index].restart(was_killed);
            if self.last_leader == Some(broker) {
                self.log.forget_verifications();
            }
        }
    }

    pub(crate) fn broker_started(&mut self, broker: BrokerId, out: &mut Outbox) {
        if let Some(index) = self.index_of(broker) {
            self.replicas[index].running = true;
            self.elect_if_leaderless(&format!("broker {broker} started"), out);
        }
    }

    pub(super) fn elect_if_leaderless(&mut self, reason: &str, out: &mut Outbox) {
        if self.leader.is_some() {
            return;
        }
        // Once nobody is eligible, Kafka goes back to the last leader.
        if !self.replicas.iter().any(Replica::is_clean)
            && let Some(index) = self.last_leader_index()
        {
            let last = &mut self.replicas[index];
            last.eligible = last.running;
        }
        if let Some(successor) = self.successor(self.config.unclean_leader_election) {
            self.make_leader(successor, reason, out);
        }
    }

    pub(crate) fn elect_preferred(&mut self, out: &mut Outbox) {
        let preferred = &self.replicas[0];
        if preferred.in_sync && preferred.running && self.leader != Some(preferred.broker) {
            self.make_leader(0, "the imbalance check chose the preferred replica", out);
        }
    }

    pub(super) fn make_leader(&mut self, index: usize, reason: &str, out: &mut Outbox) {
        if let Some(old) = self.leader.and_then(|leader| self.index_of(leader)) {
            self.replicas[old].high_watermark = self.high_watermark;
        }
        self.adopt_log_of(index);
        let broker = self.replicas[index].broker;
        if self.last_leader.replace(broker) != Some(broker) {
            self.log.forget_verifications();
        }
        let end = self.log.end_offset();
        let elected = &self.replicas[index];
        let in_sync = elected.in_sync;
        let unclean = !elected.is_clean();
        self.leader = Some(broker);
        self.leader_epoch += 1;
        self.epoch_start_offset = end;
        self.log.begin_epoch(self.leader_epoch);
        // It knows only the high watermark that it was last sent, so that can step back.
        self.high_watermark = elected.high_watermark.clamp(self.log.start_offset(), end);
        self.log.undo_cleaning_beyond(self.high_watermark);
        for replica in &mut self.replicas {
            let leads = replica.broker == broker;
            if !in_sync {
                replica.eligible = !unclean && replica.is_clean();
                replica.in_sync = leads;
            }
            replica.known_to_leader = leads.then_some(end);
            replica.caught_up = replica.in_sync.then_some(out.now);
            replica.last_fetch = None;
        }
        self.record_leader(unclean, reason, out);
        if !in_sync {
            let reason = format!("broker {broker} was elected from outside the ISR");
            self.isr_changed(reason, out);
        }
    }

    /// Makes `self.log` what this replica really holds. Producer state is rebuilt only if that differs.
    fn adopt_log_of(&mut self, index: usize) {
        let fork = self.replicas[index].shared;
        let kept = self.replicas[index].diverged.clone();
        let cut = self.log.truncate(fork);
        for replica in &mut self.replicas {
            replica.rebase(fork, &cut, &kept);
        }
        for batch in &kept {
            self.log.push(batch);
        }
    }

    pub(super) fn record_leader(&self, unclean: bool, reason: &str, out: &mut Outbox) {
        let event = EventKind::Leader {
            leader: self.leader,
            leader_epoch: self.leader_epoch,
            replicas: self.brokers().collect(),
            log_end_offset: self.log.end_offset(),
            high_watermark: self.high_watermark,
            unclean,
            reason: reason.into(),
        };
        out.record_on(&self.id, event);
    }
}
